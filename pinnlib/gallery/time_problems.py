"""Problems of advection, long times and chaos.

They come from Rout, from Krishnapriyan et al. (2021) and from Wang, Sankaran and Perdikaris (2024).
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from scipy.integrate import solve_ivp

from .._internal.inputs import require_known
from .._problem.problem import Problem, Term
from .._problem.region import Box
from .case import Case, graded
from .solvers import Field, periodic_solution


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

    def reference(x: Any) -> np.ndarray:
        x = np.asarray(x)
        return np.exp(peclet * (x - 1)) * np.expm1(-peclet * x) / np.expm1(-peclet)

    problem = Problem(domain, ["u"], terms, constants={"peclet": peclet})
    return Case(problem, reference, {"x": np.sort(1 - graded(1 / peclet, 1))})


def convection(beta: float = 40, *, exact_period: bool = True) -> Case:
    """u_t + βu_x = 0, periodic on [0, 2π], from sin x. ``exact_period=False`` makes that a term."""
    pde = lambda u_t, u_x, beta: u_t + beta * u_x
    problem = _periodic(pde, jnp.sin, 1, (0, 2 * np.pi), {"beta": beta}, exact_period)
    return Case(problem, lambda t, x: np.sin(x - beta * np.asarray(t)), {"t": 100, "x": 256})


def reaction(rho: float = 10, *, exact_period: bool = True) -> Case:
    """u_t = ρu(1 - u), periodic on [0, 2π], from a Gaussian of deviation π/4 about π."""
    bump = lambda xp, x: xp.exp(-8 * (x / np.pi - 1) ** 2)
    pde = lambda u, u_t, rho: u_t - rho * u * (1 - u)
    problem = _periodic(pde, lambda x: bump(jnp, x), 1, (0, 2 * np.pi), {"rho": rho}, exact_period)
    reference = lambda t, x: 1 / (1 + (1 / bump(np, np.asarray(x)) - 1) / np.exp(rho * np.array(t)))
    return Case(problem, reference, {"t": 100, "x": 256})


def periodic_allen_cahn(modes: int = 8192, steps: int = 400, *, exact_period: bool = True) -> Case:
    """u_t = 0.0001 u_xx + 5(u - u³), periodic on [-1, 1], from x² cos πx.

    The start has a kink where the ends meet, so the reference needs thousands of Fourier ``modes``:
    the usual 512 are 1.2e-5 off. ``steps`` is a multiple of 400.
    """
    start = lambda xp, x: x**2 * xp.cos(np.pi * x)
    pde = lambda u, u_t, u_xx: u_t - 1e-4 * u_xx - 5 * (u - u**3)
    growth = lambda u, k: 5 * np.fft.rfft(u - u * u * u)
    reference = periodic_solution(
        lambda x: start(np, x), lambda k: -1e-4 * k**2, growth, (-1, 1), modes, steps
    )
    problem = _periodic(pde, lambda x: start(jnp, x), 1, (-1, 1), {}, exact_period)
    return Case(problem, reference, {"t": 201, "x": 513})


def lorenz_rate(state: Any) -> Any:
    """The right side of Lorenz's equations with σ = 10, ρ = 28 and β = 8/3, as a tuple."""
    x, y, z = state
    return 10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z


def lorenz(span: float = 20, start: Any = (1, 1, 1), tolerance: float = 1e-13) -> Case:
    """Lorenz's equations from ``start``. The reference is DOP853, at the given ``tolerance``."""

    def equations(x: Any, y: Any, z: Any, x_t: Any, y_t: Any, z_t: Any) -> Any:
        return tuple(a - b for a, b in zip((x_t, y_t, z_t), lorenz_rate((x, y, z)), strict=True))

    domain, (x0, y0, z0) = Box(t=(0, span)), start
    terms = {
        "ode": Term(domain, equations),
        "start": Term(domain.at(t=0), lambda x, y, z: (x - x0, y - y0, z - z0)),
    }
    options = {"rtol": tolerance, "atol": tolerance, "dense_output": True}
    path = solve_ivp(lambda _, s: lorenz_rate(s), (0, span), start, "DOP853", **options).sol
    return Case(Problem(domain, ["x", "y", "z"], terms), lambda t: path(t), {"t": 2001})


class _Form(NamedTuple):
    coefficients: tuple[float, float, float]
    ends: tuple[float, float]
    start: Callable[[Any, Any], Any]
    span: float
    modes: int
    steps: int


def _two_waves(xp: Any, angle: Any) -> Any:
    return xp.cos(angle) * (1 + xp.sin(angle))


def _lopsided(xp: Any, x: Any) -> Any:
    angle = 2 * np.pi * x / 22
    return xp.cos(angle) + xp.sin(2 * angle + 1) + xp.cos(3 * angle + 2)


_SINE = lambda xp, x: -xp.sin(np.pi * x)
KS_FORMS = {
    "linear": _Form((0, 0.5, 0.005), (-1, 1), _SINE, 1, 64, 400),
    "regular": _Form((5, 0.5, 0.005), (-1, 1), _SINE, 1, 256, 16_000),
    "chaotic": _Form(
        (100 / 16, 100 / 16**2, 100 / 16**4), (0, 2 * np.pi), _two_waves, 1, 512, 16_000
    ),
    "stiff": _Form((1, 1, 1), (-1, 1), _SINE, 1, 32, 16_000),
    "unit": _Form((1, 1, 1), (0, 22), _lopsided, 50, 128, 4000),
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
    (a, b, c), ends, start, usual, modes, steps = KS_FORMS[form]
    span = usual if span is None else span
    pde = lambda u, u_t, u_x, u_xx, u_xxxx: u_t + a * u * u_x + b * u_xx + c * u_xxxx
    reference = periodic_solution(
        lambda x: start(np, x) + (nudge(x) if nudge else 0),
        lambda k: b * k**2 - c * k**4,
        lambda u, k: -0.5j * a * k * np.fft.rfft(u**2),
        ends,
        modes * refine,
        400 * int(np.ceil(steps * span / usual / 400)) * refine,
        span,
    )
    problem = _periodic(pde, lambda x: start(jnp, x), span, ends, {}, True)
    return Case(problem, reference, {"t": 101, "x": min(modes, 256) + 1})


def linear_ks(alpha: float = 1.0) -> Case:
    """u_t + αu_x + 0.5 u_xx + 0.005 u_xxxx = 0, periodic on [-1, 1], from -sin πx.

    This is Rout's linear form of Kuramoto-Sivashinsky, for which he gives no numbers. The wave
    travels at the speed α, and grows 85-fold by t = 1.
    """
    pde = lambda u_t, u_x, u_xx, u_xxxx, alpha: u_t + alpha * u_x + 0.5 * u_xx + 0.005 * u_xxxx
    problem = _periodic(pde, lambda x: _SINE(jnp, x), 1, (-1, 1), {"alpha": alpha}, True)
    rate = 0.5 * np.pi**2 - 0.005 * np.pi**4

    def reference(t: Any, x: Any) -> np.ndarray:
        return np.exp(rate * np.asarray(t)) * _SINE(np, x - alpha * np.asarray(t))

    return Case(problem, reference, {"t": 201, "x": 65})


def _periodic(
    pde: Callable[..., Any],
    start: Callable[..., Any],
    span: float,
    ends: tuple[float, float],
    constants: dict[str, float],
    exact: bool,
) -> Problem:
    domain = Box(t=(0, span), x=ends, periodic=["x"] if exact else [])
    terms = {"pde": Term(domain, pde), "start": Term(domain.at(t=0), lambda u, x: u - start(x))}
    problem = Problem(domain, ["u"], terms, constants=constants)
    if exact:
        return problem
    second_order = any(d.order > 1 for d in problem.expressions["pde"].derivatives)
    matched = (lambda u, u_x: (u, u_x)) if second_order else (lambda u: u)
    return problem.with_term("period", Term(domain.across("x"), matched))
