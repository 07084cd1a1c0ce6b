"""The problems of Wu, Zhu, Tan, Kartha and Lu (2023), besides Burgers and the wave equation."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike
from scipy.fft import dst, idst
from scipy.integrate import solve_bvp

from .._problem.place import Points
from .._problem.problem import Problem
from .._problem.region import Box
from .._problem.term import Term
from .case import Case
from .solvers import etdrk4, interpolated, periodic_solution

STRIP = Box(t=(0, 1), x=(-1, 1))

_BVP_TOLERANCE = 1e-8  # far below the errors that the reference is used to measure
_BVP_MAX_NODES = 10**5  # so that the tolerance, and not this, ends the mesh's refinement


def diffusion() -> Case:
    """u_t = u_xx + (π² - 1) e⁻ᵗ sin πx on [0, 1] × [-1, 1], solved by e⁻ᵗ sin πx."""

    def pde(u_t: Array, u_xx: Array, t: Array, x: Array) -> Array:
        return u_t - u_xx - (jnp.pi**2 - 1) * jnp.exp(-t) * jnp.sin(jnp.pi * x)

    def reference(t: ArrayLike, x: ArrayLike) -> np.ndarray:
        return np.exp(-np.asarray(t)) * np.sin(np.pi * np.asarray(x))

    problem = _on_strip(pde, start=lambda x: jnp.sin(jnp.pi * x), wall=0)
    return Case(problem, reference, {"t": 101, "x": 201})


def allen_cahn(modes: int = 2000, steps: int = 1200) -> Case:
    """u_t = 0.001 u_xx + 5(u - u³) on [0, 1] × [-1, 1], from x² cos πx, with u = -1 at the ends.

    The reference expands u + 1 in ``modes`` sines, and takes ``steps`` steps, a multiple of 400.
    """

    def pde(u: Array, u_t: Array, u_xx: Array) -> Array:
        return u_t - 1e-3 * u_xx - 5 * (u - u**3)

    problem = _on_strip(pde, start=lambda x: x**2 * jnp.cos(jnp.pi * x), wall=-1)
    return Case(problem, _allen_cahn_solution(modes, steps), {"t": 101, "x": 201})


def _allen_cahn_solution(modes: int, steps: int) -> Callable[..., np.ndarray]:
    """Solve for the sine coefficients v of u + 1, which is zero at both ends."""
    x = np.linspace(-1, 1, modes + 1)
    decay = -1e-3 * (np.pi / 2 * np.arange(1, modes)) ** 2

    def reaction(v: np.ndarray) -> np.ndarray:
        u = idst(v, type=1) - 1
        return dst(5 * (u - u * u * u), type=1)

    start = x**2 * np.cos(np.pi * x) + 1
    states = etdrk4(decay, reaction, dst(start[1:-1], type=1), span=1, steps=steps, keep=400)
    interior = idst(states, type=1)
    u = np.pad(interior, ((0, 0), (1, 1))) - 1
    return interpolated(x, u)


def true_rate(x: ArrayLike) -> np.ndarray:
    """The k(x) that :func:`reaction_rate` hides: a bump on a constant."""
    return 0.1 + np.exp(-((np.asarray(x) - 0.5) ** 2) / (2 * 0.15**2))


def reaction_rate(readings: int = 8, noise: float = 0.0, seed: int = 0) -> Case:
    """Find k(x) in 0.01 u'' - k u = sin 2πx on [0, 1], with zero ends, from readings of u.

    The readings are evenly spaced, ends included, with normal errors of deviation ``noise``.
    """
    reference = _reaction_rate_solution()
    domain = Box(x=(0, 1))
    terms = {
        "pde": Term(domain, lambda u, u_xx, k, x: 0.01 * u_xx - k * u - jnp.sin(2 * jnp.pi * x)),
        "ends": Term(Points(x=[0, 1]), lambda u: u),
        "data": _readings(reference, domain.grid(x=readings), noise, seed),
    }
    return Case(Problem(domain, ["u", "k"], terms), reference, {"x": 1001})


def _reaction_rate_solution() -> Callable[..., np.ndarray]:
    """u for the true k, by SciPy's collocation on the first-order system for (u, u')."""

    def slope(x: np.ndarray, state: np.ndarray) -> list[np.ndarray]:
        u, u_x = state
        return [u_x, 100 * (true_rate(x) * u + np.sin(2 * np.pi * x))]

    def ends(left: np.ndarray, right: np.ndarray) -> list[float]:
        u_left, _ = left
        u_right, _ = right
        return [u_left, u_right]

    mesh = np.linspace(0, 1, 500)
    guess = np.zeros((2, len(mesh)))
    spline = solve_bvp(slope, ends, mesh, guess, tol=_BVP_TOLERANCE, max_nodes=_BVP_MAX_NODES).sol

    def reference(x: ArrayLike) -> np.ndarray:
        u, _ = spline(x)
        return u

    return reference


KDV_COEFFICIENTS = {"lambda1": 1.0, "lambda2": 0.0025}


def kdv(noise: float = 0.0, seed: int = 0, modes: int = 1024, steps: int = 4000) -> Case:
    """Find λ₁ = 1 and λ₂ = 0.0025 in u_t + λ₁ u u_x + λ₂ u_xxx = 0, from the guess 3 for both.

    x is periodic on [-1, 1], u starts as cos πx, and it is read at 65 places at t = 0.2 and 0.8.
    """
    advection = KDV_COEFFICIENTS["lambda1"]
    dispersion = KDV_COEFFICIENTS["lambda2"]
    reference = periodic_solution(
        start=lambda x: np.cos(np.pi * x),
        linear=lambda k: 1j * dispersion * k**3,
        nonlinear=lambda u, k: -0.5j * advection * k * np.fft.rfft(u**2),
        ends=(-1, 1),
        modes=modes,
        steps=steps,
    )

    def pde(
        u: Array, u_t: Array, u_x: Array, u_xxx: Array, lambda1: Array, lambda2: Array
    ) -> Array:
        return u_t + lambda1 * u * u_x + lambda2 * u_xxx

    domain = Box(t=(0, 1), x=(-1, 1), periodic=["x"])
    terms = {
        "pde": Term(domain, pde),
        "start": Term(domain.at(t=0), lambda u, x: u - jnp.cos(jnp.pi * x)),
        "data": _readings(reference, domain.at(t=(0.2, 0.8)).grid(t=2, x=65), noise, seed),
    }
    problem = Problem(domain, ["u"], terms, unknowns=dict.fromkeys(KDV_COEFFICIENTS, 3.0))
    return Case(problem, reference, {"t": 101, "x": 257})


def _on_strip(pde: Callable[..., Array], start: Callable[[Array], Array], wall: float) -> Problem:
    terms = {
        "pde": Term(STRIP, pde),
        "start": Term(STRIP.at(t=0), lambda u, x: u - start(x)),
        "left": Term(STRIP.at(x=-1), lambda u: u - wall),
        "right": Term(STRIP.at(x=1), lambda u: u - wall),
    }
    return Problem(STRIP, ["u"], terms)


def _readings(reference: Callable[..., np.ndarray], where: Points, noise: float, seed: int) -> Term:
    errors = np.random.default_rng(seed).normal(0, noise, len(where))
    data = Points(**where.columns, measured=reference(**where.columns) + errors)
    return Term(data, lambda u, measured: u - measured, noise=noise or None)
