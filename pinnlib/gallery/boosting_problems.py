"""Problems after Fang, Wang and Perdikaris (2023).

The equations of the first two and the coefficients of the last are not confirmed against the paper.
Each constant ``eps`` can be replaced without recompiling, for continuation.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from scipy.optimize import brentq

from .._problem.problem import Problem, Term
from .._problem.region import Box, Points
from .case import Case, graded
from .solvers import periodic_solution

SQUARE = Box(x=(0, 1), y=(0, 1))
EDGES = {
    "left": SQUARE.at(x=0),
    "right": SQUARE.at(x=1),
    "bottom": SQUARE.at(y=0),
    "top": SQUARE.at(y=1),
}


def singular_perturbation(eps: float = 1e-4) -> Case:
    """-ε²u'' + u = 1 on [0, 1] with zero ends: u is 1 but for a layer of width ε at each end."""
    domain = Box(x=(0, 1))
    terms = {
        "pde": Term(domain, lambda u, u_xx, eps: u - eps**2 * u_xx - 1),
        "ends": Term(Points(x=[0, 1]), lambda u: u),
    }

    def reference(x: Any) -> np.ndarray:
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
        **{name: Term(edge, lambda u: u) for name, edge in EDGES.items()},
        "left": Term(EDGES["left"], lambda u, y: u - jnp.sin(jnp.pi * y)),
    }
    fast, slow = (1 + np.array([1, -1]) * np.sqrt(1 + (2 * np.pi * eps) ** 2)) / (2 * eps)

    def reference(x: Any, y: Any) -> np.ndarray:
        profile = lambda x: np.exp(fast * (x - 1)) - np.exp(slow * (x - 1))
        return np.sin(np.pi * np.asarray(y)) * profile(np.asarray(x)) / profile(0)

    problem = Problem(SQUARE, ["u"], terms, constants={"eps": eps})
    return Case(problem, reference, {"x": np.sort(1 - graded(eps, 1)), "y": 51})


def interior_layer(eps: float = 1e-4) -> Case:
    """-εΔu + β·∇u = f on the unit square, with β = eˣ(sin y, cos y).

    f and the boundary values are those of u = arctan((1 - r)/ε), which jumps by π across the
    circle r = 1. The test points are a polar grid that resolves the jump.
    """

    def pde(u_x: Any, u_y: Any, u_xx: Any, u_yy: Any, x: Any, y: Any, eps: Any) -> Any:
        r = jnp.sqrt(x**2 + y**2 + 1e-30)
        slope = -eps / (eps**2 + (1 - r) ** 2)
        laplacian = -2 * slope**2 * (1 - r) / eps + slope / r
        along = lambda dx, dy: jnp.exp(x) * (jnp.sin(y) * dx + jnp.cos(y) * dy)
        return along(u_x, u_y) - eps * (u_xx + u_yy) - (along(x, y) * slope / r - eps * laplacian)

    data = lambda u, x, y, eps: u - jnp.arctan((1 - jnp.hypot(x, y)) / eps)
    terms = {"pde": Term(SQUARE, pde), **{name: Term(edge, data) for name, edge in EDGES.items()}}
    problem = Problem(SQUARE, ["u"], terms, constants={"eps": eps})
    reference = lambda x, y: np.arctan((1 - np.hypot(x, y)) / eps)
    return _PolarCase(problem, reference, {})


class _PolarCase(Case):
    @property
    def nodes(self) -> tuple[dict[str, np.ndarray], np.ndarray]:
        eps = float(self.problem.constants["eps"])
        r = np.union1d(1 - graded(eps, 1), 1 + graded(eps, np.sqrt(2) - 1))[:, None]
        angle = (np.arange(100) + 0.5) * np.pi / 200
        x, y, area = r * np.cos(angle), r * np.sin(angle), r * np.gradient(r, axis=0) + 0 * angle
        inside = np.maximum(x, y) <= 1
        return {"x": x[inside], "y": y[inside]}, area[inside]


def reaction_diffusion(nu: float = 10, rho: float = 6, steps: int = 1200) -> Case:
    """u_t = ν u_xx + ρu(1 - u), periodic on [0, 2π], from a Gaussian of deviation π/4 about π."""
    domain = Box(t=(0, 1), x=(0, 2 * np.pi), periodic=["x"])
    bump = lambda xp, x: xp.exp(-8 * (x / np.pi - 1) ** 2)
    terms = {
        "pde": Term(domain, lambda u, u_t, u_xx, nu, rho: u_t - nu * u_xx - rho * u * (1 - u)),
        "start": Term(domain.at(t=0), lambda u, x: u - bump(jnp, x)),
    }
    growth = lambda u, k: rho * np.fft.rfft(u * (1 - u))
    reference = periodic_solution(
        lambda x: bump(np, x), lambda k: -nu * k**2, growth, (0, 2 * np.pi), 512, steps
    )
    problem = Problem(domain, ["u"], terms, constants={"nu": nu, "rho": rho})
    return Case(problem, reference, {"t": 101, "x": 257})


def sod_tube() -> Case:
    """Euler's equations for a gas with γ = 1.4, at rest in a tube whose diaphragm bursts at t = 0.

    Density and pressure are 1 left of x = 0.5, and 0.125 and 0.1 right of it (Sod, 1978). The
    reference is the exact solution of this Riemann problem: a fan, a contact and a shock.
    """
    domain, gamma, (low_rho, low_p) = Box(t=(0, 0.2), x=(0, 1)), 1.4, (0.125, 0.1)

    def euler(
        rho: Any, u: Any, p: Any, rho_t: Any, u_t: Any, p_t: Any, rho_x: Any, u_x: Any, p_x: Any
    ) -> Any:
        mass, momentum = rho_t + u * rho_x + rho * u_x, rho * (u_t + u * u_x) + p_x
        return mass, momentum, p_t + u * p_x + gamma * p * u_x

    def at_rest(rho: Any, u: Any, p: Any, x: Any) -> Any:
        return rho - jnp.where(x < 0.5, 1, low_rho), u, p - jnp.where(x < 0.5, 1, low_p)

    places = {"start": domain.at(t=0), "left": domain.at(x=0), "right": domain.at(x=1)}
    terms = {"pde": Term(domain, euler)} | {n: Term(at, at_rest) for n, at in places.items()}

    # Between the fan and the shock, the gas has the one pressure at which both give it one speed.
    sound, ratio = np.sqrt(gamma), (gamma - 1) / (gamma + 1)
    by_fan = lambda p: 2 * sound / (gamma - 1) * (1 - p ** ((gamma - 1) / (2 * gamma)))
    by_shock = lambda p: (p - low_p) * np.sqrt((1 - ratio) / (low_rho * (p + ratio * low_p)))
    pressure = brentq(lambda p: by_fan(p) - by_shock(p), low_p, 1)
    speed = by_fan(pressure)
    shocked = low_rho * (pressure + ratio * low_p) / (ratio * pressure + low_p)

    def reference(t: Any, x: Any) -> np.ndarray:
        ray = (np.asarray(x) - 0.5) / np.maximum(t, 1e-12)
        u = np.clip((1 - ratio) * (sound + ray), 0, speed)
        rho = (1 - (gamma - 1) / 2 * u / sound) ** (2 / (gamma - 1))
        ahead = ray > speed * shocked / (shocked - low_rho)
        behind = [np.where(ray > speed, shocked, rho), u, rho**gamma]
        return np.stack(
            [np.where(ahead, *pair) for pair in zip((low_rho, 0, low_p), behind, strict=True)]
        )

    return Case(Problem(domain, ["rho", "u", "p"], terms), reference, {"t": 41, "x": 400})
