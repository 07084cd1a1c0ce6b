"""The two problems on which most PINN papers begin."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from scipy.special import softmax

from .._problem.problem import Problem, Term
from .._problem.region import Box
from .case import Case


def poisson(a: float = 4) -> Case:
    """u'' = -(aπ)² sin(aπx) on [0, 1], solved by sin(aπx) (Wang, Yu and Perdikaris, 2022)."""
    domain = Box(x=(0, 1))
    terms = {
        "pde": Term(domain, lambda u_xx, x, a: u_xx + (a * jnp.pi) ** 2 * jnp.sin(a * jnp.pi * x)),
        "left": Term(domain.at(x=0), lambda u: u),
        "right": Term(domain.at(x=1), lambda u, a: u - jnp.sin(a * jnp.pi)),
    }
    problem = Problem(domain, ["u"], terms, constants={"a": a})
    return Case(problem, lambda x: np.sin(a * np.pi * np.asarray(x)), {"x": 1000})


def burgers(nu: float = 0.01 / np.pi) -> Case:
    """u_t + u u_x = ν u_xx on [0, 1] × [-1, 1], from u = -sin(πx), with zero ends."""
    domain = Box(t=(0, 1), x=(-1, 1))
    terms = {
        "pde": Term(domain, lambda u, u_t, u_x, u_xx, nu: u_t + u * u_x - nu * u_xx),
        "start": Term(domain.at(t=0), lambda u, x: u + jnp.sin(jnp.pi * x)),
        "left": Term(domain.at(x=-1), lambda u: u),
        "right": Term(domain.at(x=1), lambda u: u),
    }
    problem = Problem(domain, ["u"], terms, constants={"nu": nu})
    return Case(problem, lambda t, x: cole_hopf(t, x, nu), {"t": 101, "x": 256})


def cole_hopf(t: Any, x: Any, nu: float) -> np.ndarray:
    """The solution of :func:`burgers` by the Cole-Hopf transform.

    u is the mean of -sin(πy) over y = x - √(4νt) s, under the weight exp(-s² - cos(πy)/(2πν)).
    The trapezoidal rule converges geometrically on it; the nodes resolve its narrowest peak.
    """
    t, x = np.broadcast_arrays(np.asarray(t, float), np.asarray(x, float))
    reach = np.sqrt(40 + 1 / (np.pi * nu))
    spacing = 0.25 / np.sqrt(1 + np.pi * t.max(initial=0) * max(1, 10 * nu))
    s = np.arange(-reach, reach, spacing)

    def block(t: np.ndarray, x: np.ndarray) -> np.ndarray:
        angle = np.pi * (x[:, None] - np.sqrt(4 * nu * t)[:, None] * s)
        weight = softmax(-(s**2) - np.cos(angle) / (2 * np.pi * nu), axis=1)
        return -(weight * np.sin(angle)).sum(axis=1)

    pieces = [np.array_split(a.ravel(), 1 + a.size // 4096) for a in (t, x)]
    return np.concatenate(list(map(block, *pieces))).reshape(t.shape)


def hot_edge() -> Case:
    """Laplace's equation on the unit square, with u = 1 on y = 1 and 0 on the other sides.

    The test points are the 29 × 29 inner nodes of a 31 × 31 grid. The reference sums the series
    Σ over odd n of 4 sin(nπx) sinh(nπy) / (nπ sinh nπ), whose slowest part has a closed form.
    """
    square, cold = Box(x=(0, 1), y=(0, 1)), lambda u: u
    terms = {
        "pde": Term(square, lambda u_xx, u_yy: u_xx + u_yy),
        "top": Term(square.at(y=1), lambda u: u - 1),
        "bottom": Term(square.at(y=0), cold),
        "left": Term(square.at(x=0), cold),
        "right": Term(square.at(x=1), cold),
    }

    def reference(x: Any, y: Any) -> np.ndarray:
        # 1/sinh nπ is a geometric series, and each of its terms sums over n to an arctangent.
        x, y = np.asarray(x), np.asarray(y)
        strip = lambda depth: 2 / np.pi * np.arctan2(np.sin(np.pi * x), np.sinh(np.pi * depth))
        return np.sum([strip(2 * m + 1 - y) - strip(2 * m + 1 + y) for m in range(7)], axis=0)

    inner = np.linspace(0, 1, 31)[1:-1]
    return Case(Problem(square, ["u"], terms), reference, {"x": inner, "y": inner})
