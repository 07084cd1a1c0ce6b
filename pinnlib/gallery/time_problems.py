"""Problems of advection, long times and chaos.

They come from Rout, from Krishnapriyan et al. (2021) and from Wang, Sankaran and Perdikaris (2024).
"""

from collections.abc import Callable, Iterable, Sequence
from types import ModuleType
from typing import NamedTuple, Protocol

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike
from scipy.integrate import solve_ivp

from .._internal.inputs import require_known
from .._problem.problem import Problem, with_term
from .._problem.region import Box
from .._problem.term import Term
from .case import Case, graded
from .solvers import Field, periodic_solution

_STEP_MULTIPLE = 400  # periodic_solution keeps this many evenly spaced states
_MOST_TEST_INTERVALS = 256  # in x, so that measuring an error stays cheap


# The starts. Each is computed by xp: jax.numpy for a residual, and NumPy for a reference.


def _bump[Values: (np.ndarray, Array)](xp: ModuleType, x: Values) -> Values:
    return xp.exp(-8 * (x / np.pi - 1) ** 2)


def _kinked[Values: (np.ndarray, Array)](xp: ModuleType, x: Values) -> Values:
    return x**2 * xp.cos(np.pi * x)


def _sine[Values: (np.ndarray, Array)](xp: ModuleType, x: Values) -> Values:
    return -xp.sin(np.pi * x)


def _two_waves[Values: (np.ndarray, Array)](xp: ModuleType, x: Values) -> Values:
    return xp.cos(x) * (1 + xp.sin(x))


def _lopsided[Values: (np.ndarray, Array)](xp: ModuleType, x: Values) -> Values:
    angle = 2 * np.pi * x / 22
    return xp.cos(angle) + xp.sin(2 * angle + 1) + xp.cos(3 * angle + 2)


def advection_diffusion(peclet: float = 100) -> Case:
    """αu_x = u_xx on [0, 1], from u = 0 to u = 1, with a layer of width 1/α at x = 1.

    The Péclet number α is the constant ``peclet``.
    """
    domain = Box(x=(0, 1))
    terms = {
        "pde": Term(domain, lambda u_x, u_xx, peclet: peclet * u_x - u_xx),
        "left": Term(domain.at(x=0), lambda u: u),
        "right": Term(domain.at(x=1), lambda u: u - 1),
    }

    def reference(x: ArrayLike) -> np.ndarray:
        x = np.asarray(x)
        return np.exp(peclet * (x - 1)) * np.expm1(-peclet * x) / np.expm1(-peclet)

    problem = Problem(domain, ["u"], terms, constants={"peclet": peclet})
    return Case(problem, reference, {"x": np.sort(1 - graded(1 / peclet, 1))})


def convection(beta: float = 40, *, exact_period: bool = True) -> Case:
    """u_t + βu_x = 0, periodic on [0, 2π], from sin x. ``exact_period=False`` makes that a term."""

    def pde(u_t: Array, u_x: Array, beta: Array) -> Array:
        return u_t + beta * u_x

    def reference(t: ArrayLike, x: ArrayLike) -> np.ndarray:
        return np.sin(x - beta * np.asarray(t))

    problem = _periodic(
        pde, jnp.sin, ends=(0, 2 * np.pi), constants={"beta": beta}, exact=exact_period
    )
    return Case(problem, reference, {"t": 100, "x": 256})


def reaction(rho: float = 10, *, exact_period: bool = True) -> Case:
    """u_t = ρu(1 - u), periodic on [0, 2π], from a Gaussian of deviation π/4 about π."""

    def pde(u: Array, u_t: Array, rho: Array) -> Array:
        return u_t - rho * u * (1 - u)

    def reference(t: ArrayLike, x: ArrayLike) -> np.ndarray:
        start = _bump(np, np.asarray(x))
        return 1 / (1 + (1 / start - 1) / np.exp(rho * np.asarray(t)))

    problem = _periodic(
        pde,
        lambda x: _bump(jnp, x),
        ends=(0, 2 * np.pi),
        constants={"rho": rho},
        exact=exact_period,
    )
    return Case(problem, reference, {"t": 100, "x": 256})


def periodic_allen_cahn(modes: int = 8192, steps: int = 400, *, exact_period: bool = True) -> Case:
    """u_t = 0.0001 u_xx + 5(u - u³), periodic on [-1, 1], from x² cos πx.

    The start has a kink where the ends meet, so the reference needs thousands of Fourier ``modes``:
    the usual 512 are 1.2e-5 off. ``steps`` is a multiple of 400.
    """

    def pde(u: Array, u_t: Array, u_xx: Array) -> Array:
        return u_t - 1e-4 * u_xx - 5 * (u - u**3)

    reference = periodic_solution(
        start=lambda x: _kinked(np, x),
        linear=lambda k: -1e-4 * k**2,
        nonlinear=lambda u, k: 5 * np.fft.rfft(u - u * u * u),
        ends=(-1, 1),
        modes=modes,
        steps=steps,
    )
    problem = _periodic(pde, lambda x: _kinked(jnp, x), ends=(-1, 1), exact=exact_period)
    return Case(problem, reference, {"t": 201, "x": 513})


def lorenz_rate[Number: (float, Array)](state: Iterable[Number]) -> tuple[Number, Number, Number]:
    """The right side of Lorenz's equations with σ = 10, ρ = 28 and β = 8/3, as a tuple."""
    x, y, z = state
    return 10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z


def lorenz(
    span: float = 20, start: Sequence[float] | np.ndarray = (1, 1, 1), tolerance: float = 1e-13
) -> Case:
    """Lorenz's equations from ``start``. The reference is DOP853, at the given ``tolerance``."""

    def equations(
        x: Array, y: Array, z: Array, x_t: Array, y_t: Array, z_t: Array
    ) -> tuple[Array, Array, Array]:
        x_rate, y_rate, z_rate = lorenz_rate((x, y, z))
        return x_t - x_rate, y_t - y_rate, z_t - z_rate

    domain = Box(t=(0, span))
    x0, y0, z0 = start
    terms = {
        "ode": Term(domain, equations),
        "start": Term(domain.at(t=0), lambda x, y, z: (x - x0, y - y0, z - z0)),
    }
    path = solve_ivp(
        lambda t, state: lorenz_rate(state),
        (0, span),
        start,
        method="DOP853",
        rtol=tolerance,
        atol=tolerance,
        dense_output=True,
    ).sol
    return Case(Problem(domain, ["x", "y", "z"], terms), lambda t: path(t), {"t": 2001})


class _Start(Protocol):
    def __call__[Values: (np.ndarray, Array)](self, xp: ModuleType, x: Values) -> Values: ...


class _Form(NamedTuple):
    """A form of Kuramoto-Sivashinsky, with the modes and steps that solve it over ``span``."""

    coefficients: tuple[float, float, float]
    ends: tuple[float, float]
    start: _Start
    span: float
    modes: int
    steps: int


KS_FORMS = {
    "linear": _Form((0, 0.5, 0.005), ends=(-1, 1), start=_sine, span=1, modes=64, steps=400),
    "regular": _Form((5, 0.5, 0.005), ends=(-1, 1), start=_sine, span=1, modes=256, steps=16_000),
    "chaotic": _Form(
        (100 / 16, 100 / 16**2, 100 / 16**4),
        ends=(0, 2 * np.pi),
        start=_two_waves,
        span=1,
        modes=512,
        steps=16_000,
    ),
    "stiff": _Form((1, 1, 1), ends=(-1, 1), start=_sine, span=1, modes=32, steps=16_000),
    "unit": _Form((1, 1, 1), ends=(0, 22), start=_lopsided, span=50, modes=128, steps=4000),
}


def kuramoto_sivashinsky(
    form: str = "regular", span: float | None = None, *, refine: int = 1, nudge: Field | None = None
) -> Case:
    """u_t + a u u_x + b u_xx + c u_xxxx = 0 on a periodic range, by ETDRK4 on Fourier modes.

    Args:
        form: "regular" has (a, b, c) = (5, 0.5, 0.005) on [-1, 1], from -sin πx; "linear" is the
            same with a = 0. "chaotic" has (100/16, 100/16², 100/16⁴) on [0, 2π], from
            cos x (1 + sin x). "unit" has all three equal to 1 on [0, 22], from a sum of three
            waves with no symmetry. "stiff" is the regular form with all three equal to 1.
        span: The last time; by default 50 for "unit", and otherwise 1.
        refine: Multiplies the reference's modes and steps, to test its convergence.
        nudge: A function of x, added to the start of the reference alone.
    """
    require_known([form], KS_FORMS, "form")
    chosen = KS_FORMS[form]
    a, b, c = chosen.coefficients
    start = chosen.start
    if span is None:
        span = chosen.span

    def pde(u: Array, u_t: Array, u_x: Array, u_xx: Array, u_xxxx: Array) -> Array:
        return u_t + a * u * u_x + b * u_xx + c * u_xxxx

    def nudged_start(x: np.ndarray) -> np.ndarray:
        return start(np, x) + (nudge(x) if nudge else 0)

    least_steps = chosen.steps * span / chosen.span
    steps = _STEP_MULTIPLE * int(np.ceil(least_steps / _STEP_MULTIPLE))
    reference = periodic_solution(
        start=nudged_start,
        linear=lambda k: b * k**2 - c * k**4,
        nonlinear=lambda u, k: -0.5j * a * k * np.fft.rfft(u**2),
        ends=chosen.ends,
        modes=chosen.modes * refine,
        steps=steps * refine,
        span=span,
    )
    problem = _periodic(pde, lambda x: start(jnp, x), ends=chosen.ends, span=span)
    return Case(problem, reference, {"t": 101, "x": min(chosen.modes, _MOST_TEST_INTERVALS) + 1})


def linear_ks(alpha: float = 1.0) -> Case:
    """u_t + αu_x + 0.5 u_xx + 0.005 u_xxxx = 0, periodic on [-1, 1], from -sin πx.

    This is Rout's linear form of Kuramoto-Sivashinsky, for which he gives no numbers. The wave
    travels at the speed α, and grows 85-fold by t = 1.
    """
    rate = 0.5 * np.pi**2 - 0.005 * np.pi**4

    def pde(u_t: Array, u_x: Array, u_xx: Array, u_xxxx: Array, alpha: Array) -> Array:
        return u_t + alpha * u_x + 0.5 * u_xx + 0.005 * u_xxxx

    def reference(t: ArrayLike, x: ArrayLike) -> np.ndarray:
        t = np.asarray(t)
        return np.exp(rate * t) * _sine(np, x - alpha * t)

    problem = _periodic(pde, lambda x: _sine(jnp, x), ends=(-1, 1), constants={"alpha": alpha})
    return Case(problem, reference, {"t": 201, "x": 65})


def _periodic(
    pde: Callable[..., Array],
    start: Callable[[Array], Array],
    *,
    ends: tuple[float, float],
    span: float = 1,
    constants: dict[str, float] | None = None,
    exact: bool = True,
) -> Problem:
    """A problem periodic in x: by construction if ``exact``, and otherwise by a term."""
    domain = Box(t=(0, span), x=ends, periodic=["x"] if exact else [])
    terms = {
        "pde": Term(domain, pde),
        "start": Term(domain.at(t=0), lambda u, x: u - start(x)),
    }
    problem = Problem(domain, ["u"], terms, constants=constants or {})
    if exact:
        return problem
    # An equation of second order needs the slopes at the two ends to match as well.
    derivatives = problem.expressions["pde"].derivatives
    if any(derivative.order > 1 for derivative in derivatives):
        period = Term(domain.across("x"), lambda u, u_x: (u, u_x))
    else:
        period = Term(domain.across("x"), lambda u: u)
    return with_term(problem, "period", period)
