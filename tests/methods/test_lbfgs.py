import numpy as np
import pytest

from pinnlib import LBFGS, MLP, Box, Points, Problem, Resample, Term, gallery, train

LINE = Box(x=(-1, 1))
ZERO = MLP((), initializer=lambda rng, n, m: (np.zeros((m, n)), np.zeros(m)))


def test_it_finds_the_minimum_of_rosenbrocks_function():
    valley = Term(LINE.at(x=0), lambda u, u_x: (1 - u, 10 * (u_x - u**2)))
    solution = train(Problem(LINE, ["u"], {"valley": valley}), ZERO, LBFGS(), steps=200)
    assert solution.evaluate(lambda u, u_x: (u, u_x), x=0) == pytest.approx((1, 1))
    assert (np.diff(solution.history.total) <= 0).all()


def test_it_says_why_it_stopped():
    history = train(
        gallery.poisson(1).problem, MLP((8,)), LBFGS(), steps=50_000, dtype="float32"
    ).history
    assert history.outcome == "stalled" and "line search" in history.reason
    solved = Problem(LINE, ["u"], {"zero": Term(LINE, lambda u: u)})
    assert train(solved, ZERO, LBFGS(), steps=9).history.reason == "the gradient was zero"


def test_it_restarts_on_new_points():
    problem = gallery.poisson(1).problem
    moved = train(problem, MLP((8,)), LBFGS(), steps=12, rules=[Resample(10)], snapshots=[10])
    points = {"pde": Points(**moved.points["pde"])}
    fresh = train(problem, moved.history.snapshots[10], LBFGS(), steps=2, points=points)
    np.testing.assert_allclose(moved.history.total[10:], fresh.history.total, rtol=1e-9)
