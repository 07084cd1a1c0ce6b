"""Problems after Fang, Wang and Perdikaris (2023).

The equations of the first two and the coefficients of the last are not confirmed against the paper.
Each constant ``eps`` can be replaced without recompiling, for continuation.
"""

from collections.abc import Callable
from types import ModuleType

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike
from scipy.optimize import brentq

from .._problem.place import Points
from .._problem.problem import Problem
from .._problem.region import Box
from .._problem.term import Term
from .case import Case, graded
from .solvers import periodic_solution

SQUARE = Box(x=(0, 1), y=(0, 1))
EDGES = {
    "left": SQUARE.at(x=0),
    "right": SQUARE.at(x=1),
    "bottom": SQUARE.at(y=0),
    "top": SQUARE.at(y=1),
}

_TINY_SQUARE = 1e-30  # added to r², so that nothing is divided by zero at the origin
_POLAR_ANGLES = 100  # test directions in the quarter circle

# Sod's tube. Left of the diaphragm, the density and the pressure are both 1.
_GAMMA = 1.4
_DIAPHRAGM = 0.5
_LOW_RHO = 0.125
_LOW_P = 0.1
_EARLIEST = 1e-12  # stands for t = 0, where the solution's variable x/t has no value


def singular_perturbation(eps: float = 1e-4) -> Case:
    """-ε²u'' + u = 1 on [0, 1] with zero ends: u is 1 but for a layer of width ε at each end."""
    domain = Box(x=(0, 1))
    terms = {
        "pde": Term(domain, lambda u, u_xx, eps: u - eps**2 * u_xx - 1),
        "ends": Term(Points(x=[0, 1]), lambda u: u),
    }

    def reference(x: ArrayLike) -> np.ndarray:
        x = np.asarray(x)
        return 1 - (np.exp(-x / eps) + np.exp((x - 1) / eps)) / (1 + np.exp(-1 / eps))

    half = graded(eps, 0.5)
    problem = Problem(domain, ["u"], terms, constants={"eps": eps})
    return Case(problem, reference, {"x": np.union1d(half, 1 - half)})


def boundary_layer(eps: float = 1e-3) -> Case:
    """-εΔu + u_x = 0 on the unit square, with u = sin πy at x = 0 and zero on the other sides.

    This is Eriksson and Johnson's problem, with a layer of width ε at x = 1.
    """
    terms = {
        "pde": Term(SQUARE, lambda u_x, u_xx, u_yy, eps: u_x - eps * (u_xx + u_yy)),
        "left": Term(EDGES["left"], lambda u, y: u - jnp.sin(jnp.pi * y)),
        "right": Term(EDGES["right"], lambda u: u),
        "bottom": Term(EDGES["bottom"], lambda u: u),
        "top": Term(EDGES["top"], lambda u: u),
    }
    # The two rates λ at which exp(λx) sin πy solves the equation.
    root = np.sqrt(1 + (2 * np.pi * eps) ** 2)
    fast = (1 + root) / (2 * eps)
    slow = (1 - root) / (2 * eps)

    def profile(x: np.ndarray) -> np.ndarray:
        return np.exp(fast * (x - 1)) - np.exp(slow * (x - 1))

    def reference(x: ArrayLike, y: ArrayLike) -> np.ndarray:
        return np.sin(np.pi * np.asarray(y)) * profile(np.asarray(x)) / profile(np.asarray(0.0))

    problem = Problem(SQUARE, ["u"], terms, constants={"eps": eps})
    return Case(problem, reference, {"x": np.sort(1 - graded(eps, 1)), "y": 51})


def interior_layer(eps: float = 1e-4) -> Case:
    """-εΔu + β·∇u = f on the unit square, with β = eˣ(sin y, cos y).

    f and the boundary values are those of u = arctan((1 - r)/ε), which jumps by π across the
    circle r = 1. The test points are a polar grid that resolves the jump.
    """

    def pde(
        u_x: Array, u_y: Array, u_xx: Array, u_yy: Array, x: Array, y: Array, eps: Array
    ) -> Array:
        def along_beta(dx: Array, dy: Array) -> Array:
            return jnp.exp(x) * (jnp.sin(y) * dx + jnp.cos(y) * dy)

        # The exact solution's derivative in r, and its Laplacian.
        r = jnp.sqrt(x**2 + y**2 + _TINY_SQUARE)
        slope = -eps / (eps**2 + (1 - r) ** 2)
        laplacian = -2 * slope**2 * (1 - r) / eps + slope / r

        left_side = along_beta(u_x, u_y) - eps * (u_xx + u_yy)
        source = along_beta(x, y) * slope / r - eps * laplacian
        return left_side - source

    def data(u: Array, x: Array, y: Array, eps: Array) -> Array:
        return u - jnp.arctan((1 - jnp.hypot(x, y)) / eps)

    def reference(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.arctan((1 - np.hypot(x, y)) / eps)

    terms = {"pde": Term(SQUARE, pde)}
    for name, edge in EDGES.items():
        terms[name] = Term(edge, data)
    problem = Problem(SQUARE, ["u"], terms, constants={"eps": eps})
    return _PolarCase(problem, reference, {})


class _PolarCase(Case):
    @property
    def nodes(self) -> tuple[dict[str, np.ndarray], np.ndarray]:
        eps = float(self.problem.constants["eps"])
        inner = 1 - graded(eps, 1)
        outer = 1 + graded(eps, np.sqrt(2) - 1)
        r = np.union1d(inner, outer)[:, None]
        angle = (np.arange(_POLAR_ANGLES) + 0.5) * np.pi / (2 * _POLAR_ANGLES)
        x = r * np.cos(angle)
        y = r * np.sin(angle)
        area = np.broadcast_to(r * np.gradient(r, axis=0), x.shape)
        inside = np.maximum(x, y) <= 1
        return {"x": x[inside], "y": y[inside]}, area[inside]


def _bump[Values: (np.ndarray, Array)](xp: ModuleType, x: Values) -> Values:
    """A Gaussian of deviation π/4 about π, by ``xp``, which is NumPy or jax.numpy."""
    return xp.exp(-8 * (x / np.pi - 1) ** 2)


def reaction_diffusion(nu: float = 10, rho: float = 6, steps: int = 1200) -> Case:
    """u_t = ν u_xx + ρu(1 - u), periodic on [0, 2π], from a Gaussian of deviation π/4 about π."""
    domain = Box(t=(0, 1), x=(0, 2 * np.pi), periodic=["x"])
    terms = {
        "pde": Term(domain, lambda u, u_t, u_xx, nu, rho: u_t - nu * u_xx - rho * u * (1 - u)),
        "start": Term(domain.at(t=0), lambda u, x: u - _bump(jnp, x)),
    }
    reference = periodic_solution(
        start=lambda x: _bump(np, x),
        linear=lambda k: -nu * k**2,
        nonlinear=lambda u, k: rho * np.fft.rfft(u * (1 - u)),
        ends=(0, 2 * np.pi),
        modes=512,
        steps=steps,
    )
    problem = Problem(domain, ["u"], terms, constants={"nu": nu, "rho": rho})
    return Case(problem, reference, {"t": 101, "x": 257})


def sod_tube() -> Case:
    """Euler's equations for a gas with γ = 1.4, at rest in a tube whose diaphragm bursts at t = 0.

    Density and pressure are 1 left of x = 0.5, and 0.125 and 0.1 right of it (Sod, 1978). The
    reference is the exact solution of this Riemann problem: a fan, a contact and a shock.
    """
    domain = Box(t=(0, 0.2), x=(0, 1))

    def euler(
        rho: Array,
        u: Array,
        p: Array,
        rho_t: Array,
        u_t: Array,
        p_t: Array,
        rho_x: Array,
        u_x: Array,
        p_x: Array,
    ) -> tuple[Array, Array, Array]:
        mass = rho_t + u * rho_x + rho * u_x
        momentum = rho * (u_t + u * u_x) + p_x
        energy = p_t + u * p_x + _GAMMA * p * u_x
        return mass, momentum, energy

    def at_rest(rho: Array, u: Array, p: Array, x: Array) -> tuple[Array, Array, Array]:
        rho_miss = rho - jnp.where(x < _DIAPHRAGM, 1, _LOW_RHO)
        p_miss = p - jnp.where(x < _DIAPHRAGM, 1, _LOW_P)
        return rho_miss, u, p_miss

    terms = {
        "pde": Term(domain, euler),
        "start": Term(domain.at(t=0), at_rest),
        "left": Term(domain.at(x=0), at_rest),
        "right": Term(domain.at(x=1), at_rest),
    }
    problem = Problem(domain, ["rho", "u", "p"], terms)
    return Case(problem, _sod_solution(), {"t": 41, "x": 400})


def _sod_solution() -> Callable[..., np.ndarray]:
    """The exact density, speed and pressure in Sod's tube, as a function of t and x."""
    sound = np.sqrt(_GAMMA)
    ratio = (_GAMMA - 1) / (_GAMMA + 1)

    def speed_by_fan(p: float) -> float:
        return 2 * sound / (_GAMMA - 1) * (1 - p ** ((_GAMMA - 1) / (2 * _GAMMA)))

    def speed_by_shock(p: float) -> float:
        return (p - _LOW_P) * np.sqrt((1 - ratio) / (_LOW_RHO * (p + ratio * _LOW_P)))

    # Between the fan and the shock, the gas has the one pressure at which both give it one speed.
    pressure = brentq(lambda p: speed_by_fan(p) - speed_by_shock(p), _LOW_P, 1)
    speed = speed_by_fan(pressure)
    shocked_rho = _LOW_RHO * (pressure + ratio * _LOW_P) / (ratio * pressure + _LOW_P)
    shock_speed = speed * shocked_rho / (shocked_rho - _LOW_RHO)

    def reference(t: ArrayLike, x: ArrayLike) -> np.ndarray:
        ray = (np.asarray(x) - _DIAPHRAGM) / np.maximum(t, _EARLIEST)

        # Behind the shock. Across the contact, only the density jumps.
        u = np.clip((1 - ratio) * (sound + ray), 0, speed)
        expanded_rho = (1 - (_GAMMA - 1) / 2 * u / sound) ** (2 / (_GAMMA - 1))
        rho = np.where(ray > speed, shocked_rho, expanded_rho)
        p = expanded_rho**_GAMMA

        # Ahead of it, the gas is still at rest.
        ahead = ray > shock_speed
        return np.stack(
            [np.where(ahead, _LOW_RHO, rho), np.where(ahead, 0, u), np.where(ahead, _LOW_P, p)]
        )

    return reference
