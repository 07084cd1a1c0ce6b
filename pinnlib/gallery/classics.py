"""The two problems on which most PINN papers begin."""

import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax

from .._problem.problem import Problem
from .._problem.region import Box
from .._problem.term import Term
from .case import Case

_NEGLIGIBLE_EXPONENT = 40  # a weight of exp(-40) times the largest is lost in rounding
_NODE_SPACING = 0.25  # in widths of the weight's narrowest peak, so that it is resolved
_BLOCK = 4096  # points at a time, since each needs a whole row of nodes in memory
_STRIP_PAIRS = 7  # each is exp(-2π) times the last, so the rest are lost in rounding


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


def cole_hopf(t: ArrayLike, x: ArrayLike, nu: float) -> np.ndarray:
    """The solution of :func:`burgers` by the Cole-Hopf transform.

    u is the mean of -sin(πy) over y = x - √(4νt) s, under the weight exp(-s² - cos(πy)/(2πν)).
    The trapezoidal rule converges geometrically on it; the nodes resolve its narrowest peak.
    """
    t, x = np.broadcast_arrays(np.asarray(t, float), np.asarray(x, float))
    reach = np.sqrt(_NEGLIGIBLE_EXPONENT + 1 / (np.pi * nu))
    spacing = _NODE_SPACING / np.sqrt(1 + np.pi * t.max(initial=0) * max(1, 10 * nu))
    s = np.arange(-reach, reach, spacing)

    def block(t: np.ndarray, x: np.ndarray) -> np.ndarray:
        angle = np.pi * (x[:, None] - np.sqrt(4 * nu * t)[:, None] * s)
        weight = softmax(-(s**2) - np.cos(angle) / (2 * np.pi * nu), axis=1)
        return -(weight * np.sin(angle)).sum(axis=1)

    count = 1 + t.size // _BLOCK
    t_blocks = np.array_split(t.ravel(), count)
    x_blocks = np.array_split(x.ravel(), count)
    u_blocks = [block(times, places) for times, places in zip(t_blocks, x_blocks, strict=True)]
    return np.concatenate(u_blocks).reshape(t.shape)


def hot_edge() -> Case:
    """Laplace's equation on the unit square, with u = 1 on y = 1 and 0 on the other sides.

    The test points are the 29 × 29 inner nodes of a 31 × 31 grid. The reference sums the series
    Σ over odd n of 4 sin(nπx) sinh(nπy) / (nπ sinh nπ), whose slowest part has a closed form.
    """
    square = Box(x=(0, 1), y=(0, 1))
    terms = {
        "pde": Term(square, lambda u_xx, u_yy: u_xx + u_yy),
        "top": Term(square.at(y=1), lambda u: u - 1),
        "bottom": Term(square.at(y=0), lambda u: u),
        "left": Term(square.at(x=0), lambda u: u),
        "right": Term(square.at(x=1), lambda u: u),
    }

    def strip(x: np.ndarray, depth: np.ndarray) -> np.ndarray:
        """u in an endless strip with cold sides, at this depth from its hot end."""
        return 2 / np.pi * np.arctan2(np.sin(np.pi * x), np.sinh(np.pi * depth))

    def reference(x: ArrayLike, y: ArrayLike) -> np.ndarray:
        # 1/sinh nπ is a geometric series, and each of its terms sums over n to an arctangent.
        x = np.asarray(x)
        y = np.asarray(y)
        pairs = [strip(x, 2 * m + 1 - y) - strip(x, 2 * m + 1 + y) for m in range(_STRIP_PAIRS)]
        return np.sum(pairs, axis=0)

    inner = np.linspace(0, 1, 31)[1:-1]
    return Case(Problem(square, ["u"], terms), reference, {"x": inner, "y": inner})
