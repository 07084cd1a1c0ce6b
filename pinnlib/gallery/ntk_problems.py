"""Problems from Wang, Yu and Perdikaris (2022) and from its TU Delft reproduction."""

from collections.abc import Sequence
from types import ModuleType
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from .._networks.mlp import MLP
from .._networks.scaling import Scaled
from .._problem.place import Points
from .._problem.problem import Problem
from .._problem.region import Box
from .._problem.term import Term
from .case import Case
from .classics import poisson

SQUARE = Box(t=(0, 1), x=(0, 1))
TEST_GRID = {"t": 100, "x": 100}


def wang_network(widths: Sequence[int] = (100,), kind: type[MLP] = MLP, **options: Any) -> Scaled:
    """The network of the authors' Poisson code: standardised inputs and standard normal biases."""
    options.setdefault("initializer", "lecun_bias")
    return Scaled(kind(widths, **options), inputs="standard")


def wang_poisson(a: float = 4, points: int = 100, copies: int = 1) -> Case:
    """:func:`poisson` on evenly spaced points, with both ends in the one term "ends".

    The authors repeat each end 50 times. That multiplies K_uu's eigenvalues by ``copies``, but
    leaves the loss, a mean, as it is.
    """
    case = poisson(a)
    pde = case.problem.terms["pde"]
    ends = Points(x=np.repeat([0, 1], copies))
    terms = {
        "ends": Term(ends, lambda u, x, a: u - jnp.sin(a * jnp.pi * x)),
        "pde": Term(case.problem.domain.grid(x=points), pde.residual),
    }
    return Case(case.problem.replace(terms=terms), case.reference, case.resolution)


def cubic(a: float = 1) -> Case:
    """u'' = 6ax on [0, 1] with u(0) = 0 and u(1) = a, solved by ax³. Points as in Poisson's."""
    domain = Box(x=(0, 1))
    terms = {
        "ends": Term(Points(x=[0, 1]), lambda u, x, a: u - a * x),
        "pde": Term(domain.grid(x=100), lambda u_xx, x, a: u_xx - 6 * a * x),
    }
    problem = Problem(domain, ["u"], terms, constants={"a": a})
    return Case(problem, lambda x: a * np.asarray(x) ** 3, {"x": 1000})


def heat(a: float = 3, c: float = 0.05) -> Case:
    """u_t = c u_xx on the unit square, with the data of u = cos(aπx) exp(-c(aπ)²t)."""

    def exact[Values: (np.ndarray, Array)](xp: ModuleType, t: Values, x: Values) -> Values:
        return xp.cos(a * np.pi * x) * xp.exp(-c * (a * np.pi) ** 2 * t)

    def data(u: Array, t: Array, x: Array) -> Array:
        return u - exact(jnp, t, x)

    terms = {
        "pde": Term(SQUARE, lambda u_t, u_xx: u_t - c * u_xx),
        "start": Term(SQUARE.at(t=0), data),
        "left": Term(SQUARE.at(x=0), data),
        "right": Term(SQUARE.at(x=1), data),
    }
    return Case(Problem(SQUARE, ["u"], terms), lambda t, x: exact(np, t, x), TEST_GRID)


def nonlinear(consistent: bool = True) -> Case:
    """u_t u_tt + u u_x = 0 on the unit square, with the data of u = sin(x + t).

    With ``consistent=False`` it has the TU Delft study's data, left over from the wave problem:
    u = 0 on both walls and u_t = 0 at the start. The reference then does not solve it.
    """

    def data(u: Array, t: Array, x: Array) -> Array:
        return u - jnp.sin(x + t)

    def zero(u: Array) -> Array:
        return u

    wall = data if consistent else zero
    speed = 1.0 if consistent else 0.0
    terms = {
        "pde": Term(SQUARE, lambda u, u_t, u_tt, u_x: u_t * u_tt + u * u_x),
        "start": Term(SQUARE.at(t=0), data),
        "left": Term(SQUARE.at(x=0), wall),
        "right": Term(SQUARE.at(x=1), wall),
        "velocity": Term(SQUARE.at(t=0), lambda u_t, x: u_t - speed * jnp.cos(x)),
    }
    return Case(Problem(SQUARE, ["u"], terms), lambda t, x: np.sin(np.add(x, t)), TEST_GRID)


def wave() -> Case:
    """u_tt = 4 u_xx on the unit square, from rest at u = sin πx + ½ sin 4πx, with zero ends."""

    def start(u: Array, x: Array) -> Array:
        return u - jnp.sin(jnp.pi * x) - jnp.sin(4 * jnp.pi * x) / 2

    def mode(k: int, t: ArrayLike, x: ArrayLike) -> np.ndarray:
        return np.sin(k * np.pi * np.asarray(x)) * np.cos(2 * k * np.pi * np.asarray(t))

    def reference(t: ArrayLike, x: ArrayLike) -> np.ndarray:
        return mode(1, t, x) + mode(4, t, x) / 2

    terms = {
        "pde": Term(SQUARE, lambda u_tt, u_xx: u_tt - 4 * u_xx),
        "start": Term(SQUARE.at(t=0), start),
        "left": Term(SQUARE.at(x=0), lambda u: u),
        "right": Term(SQUARE.at(x=1), lambda u: u),
        "velocity": Term(SQUARE.at(t=0), lambda u_t: u_t),
    }
    return Case(Problem(SQUARE, ["u"], terms), reference, {"t": 200, "x": 200})
