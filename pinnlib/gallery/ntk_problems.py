"""Problems from Wang, Yu and Perdikaris (2022) and from its TU Delft reproduction."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from .._networks.ansatz import Scaled
from .._networks.mlp import MLP
from .._problem.problem import Problem, Term
from .._problem.region import Box, Points
from .case import Case
from .classics import poisson

SQUARE, TEST_GRID = Box(t=(0, 1), x=(0, 1)), {"t": 100, "x": 100}


def wang_network(widths: Sequence[int] = (100,), kind: type[MLP] = MLP, **options: Any) -> Scaled:
    """The network of the authors' Poisson code: standardised inputs and standard normal biases."""
    return Scaled(kind(widths, **{"initializer": "lecun_bias", **options}), inputs="standard")


def wang_poisson(a: float = 4, points: int = 100, copies: int = 1) -> Case:
    """:func:`poisson` on evenly spaced points, with both ends in the one term "ends".

    The authors repeat each end 50 times. That multiplies K_uu's eigenvalues by ``copies``, but
    leaves the loss, a mean, as it is.
    """
    case = poisson(a)
    pde, right = case.problem.terms["pde"], lambda u, x, a: u - jnp.sin(a * jnp.pi * x)
    terms = {
        "ends": Term(Points(x=np.repeat([0, 1], copies)), right),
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
    exact = lambda xp, t, x: xp.cos(a * np.pi * x) * xp.exp(-c * (a * np.pi) ** 2 * t)
    data = lambda u, t, x: u - exact(jnp, t, x)
    terms = {"pde": Term(SQUARE, lambda u_t, u_xx: u_t - c * u_xx), **_on_three_sides(data)}
    return Case(Problem(SQUARE, ["u"], terms), lambda t, x: exact(np, t, x), TEST_GRID)


def nonlinear(consistent: bool = True) -> Case:
    """u_t u_tt + u u_x = 0 on the unit square, with the data of u = sin(x + t).

    With ``consistent=False`` it has the TU Delft study's data, left over from the wave problem:
    u = 0 on both walls and u_t = 0 at the start. The reference then does not solve it.
    """
    data = lambda u, t, x: u - jnp.sin(x + t)
    terms = {
        "pde": Term(SQUARE, lambda u, u_t, u_tt, u_x: u_t * u_tt + u * u_x),
        **_on_three_sides(data if consistent else lambda u: u),
        "start": Term(SQUARE.at(t=0), data),
        "velocity": Term(SQUARE.at(t=0), lambda u_t, x: u_t - consistent * jnp.cos(x)),
    }
    return Case(Problem(SQUARE, ["u"], terms), lambda t, x: np.sin(np.add(x, t)), TEST_GRID)


def wave() -> Case:
    """u_tt = 4 u_xx on the unit square, from rest at u = sin πx + ½ sin 4πx, with zero ends."""
    terms = {
        "pde": Term(SQUARE, lambda u_tt, u_xx: u_tt - 4 * u_xx),
        **_on_three_sides(lambda u: u),
        "start": Term(
            SQUARE.at(t=0), lambda u, x: u - jnp.sin(jnp.pi * x) - jnp.sin(4 * jnp.pi * x) / 2
        ),
        "velocity": Term(SQUARE.at(t=0), lambda u_t: u_t),
    }
    mode = lambda k, t, x: np.sin(k * np.pi * np.asarray(x)) * np.cos(2 * k * np.pi * np.asarray(t))
    reference = lambda t, x: mode(1, t, x) + mode(4, t, x) / 2
    return Case(Problem(SQUARE, ["u"], terms), reference, {"t": 200, "x": 200})


def _on_three_sides(residual: Any) -> dict[str, Term]:
    places = {"start": SQUARE.at(t=0), "left": SQUARE.at(x=0), "right": SQUARE.at(x=1)}
    return {name: Term(place, residual) for name, place in places.items()}
