"""The guide's recipe for a conductivity that jumps, through ``solve`` as it ships."""

import jax.numpy as jnp
import numpy as np
import pytest

from pinnlib import Box, Problem, Term, check, solve
from pinnlib._verdict.contrast import evened

WALL, X = Box(x=(0, 1)), np.linspace(0, 1, 201)


def wall(first, second, **ends):
    terms = {
        "fourier": Term(WALL, lambda q, u_x, x: q + jnp.where(x < 0.5, first, second) * u_x),
        "balance": Term(WALL, lambda q_x: q_x),
    }
    return Problem(WALL, ["u", "q"], terms | ends)


def resistance(x, first, second):
    return jnp.minimum(x, 0.5) / first + jnp.maximum(x - 0.5, 0) / second


def copper_on_silica():
    held = Term(WALL.at(x=0), lambda u: u - 293.15)
    return wall(1.38, 400, held=held, heated=Term(WALL.at(x=1), lambda q: q + 200))


def test_a_constant_flux_is_trusted():
    ends = {"hot": Term(WALL.at(x=0), lambda u: u - 1), "cold": Term(WALL.at(x=1), lambda u: u)}
    solution = solve(wall(1, 0.2, **ends))
    np.testing.assert_allclose(solution(x=X)["u"], 1 - resistance(X, 1, 0.2) / 3, atol=1e-3)
    np.testing.assert_allclose(solution(x=X)["q"], 1 / 3, rtol=1e-3)
    assert "'q' is constant" in str(solution.verdict)


def test_copper_on_silica_is_trusted():
    exact = 293.15 + 200 * resistance(X, 1.38, 400)
    np.testing.assert_allclose(
        solve(copper_on_silica())(x=X)["u"], exact, atol=1e-3 * np.ptp(exact)
    )


def test_an_evened_equation_has_the_same_solution_and_is_evened_once():
    problem = copper_on_silica()
    divided = evened(problem)
    assert divided.expressions["fourier"] != problem.expressions["fourier"]
    assert evened(divided).expressions == divided.expressions
    assert check(divided, u=lambda x: 293.15 + 200 * resistance(x, 1.38, 400), q=lambda: -200.0)


@pytest.mark.parametrize(
    "residual",
    [
        lambda u_x, u_xx, x: x * u_xx + u_x,
        lambda u_xx, x: (1 + x) * u_xx + 1,
        lambda u, u_xx, x: jnp.exp(9 * x * u) * u_xx,
    ],
)
def test_a_coefficient_that_vanishes_varies_little_or_is_not_known_is_left(residual):
    problem = Problem(WALL, "u", {"ode": Term(WALL, residual)})
    assert evened(problem) is problem
