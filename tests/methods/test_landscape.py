import numpy as np
import pytest

from pinnlib import MLP, Box, Problem, Term, loss_slice

LINE = Box(x=(-1, 1))
PROBLEM = Problem(
    LINE, ["u"], {"slope": Term(LINE, lambda u_x: u_x), "centre": Term(LINE.at(x=0), lambda u: u)}
)


def test_directions_are_as_long_as_the_weights_and_spare_the_biases(untrained):
    line = MLP((), initializer=lambda rng, n, m: (np.full((m, n), 3.0), np.full(m, 2.0)))
    losses = loss_slice(untrained(PROBLEM, line), [-1, 0, 1])
    np.testing.assert_allclose(np.sort(losses["slope"]), [0, 9, 36], atol=1e-12)
    np.testing.assert_allclose(losses["centre"], 4)


def test_a_surface_contains_the_curve_and_the_solution(untrained):
    solution = untrained(PROBLEM)
    surface = loss_slice(solution, [0, 0.3, 1], [0, 0.5], seed=4)["slope"]
    np.testing.assert_allclose(surface[:, 0], loss_slice(solution, [0, 0.3, 1], seed=4)["slope"])
    assert surface.shape == (3, 2) and surface[0, 0] == pytest.approx(
        solution.history.losses["slope"][0]
    )
    with pytest.raises(ValueError, match="one list"):
        loss_slice(solution)
