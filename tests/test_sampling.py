import numpy as np
import optax
import pytest
from scipy import stats

from pinnlib import MLP, RAD, Box, Problem, Resample, Term, gallery, train

LINE = Box(x=(0, 1))
ZERO = MLP((), initializer=lambda rng, n, m: (np.zeros((m, n)), np.zeros(m)))


def redrawn(residual, rule):
    problem = Problem(LINE, ["u"], {"pde": Term(LINE, residual)})
    solution = train(problem, ZERO, optax.sgd(0.0), steps=2, points={"pde": 2000}, rules=[rule])
    return solution.points["pde"]["x"]


@pytest.mark.parametrize("lattice", [False, True])
@pytest.mark.parametrize(("k", "c"), [(1, 1), (2, 0), (0, 0), (1, 100)])
def test_rad_draws_from_its_density(k, c, lattice):
    x = redrawn(lambda u, x: u - x, RAD(k, c, period=1, pool=100, lattice=lattice))
    assert stats.kstest(x, lambda x: (x ** (k + 1) + c * x) / (1 + c)).pvalue > 0.01
    assert len(np.unique(x)) == len(x)


def test_rad_is_uniform_when_the_residual_is_zero():
    x = redrawn(lambda u: u, RAD(2, 0, period=1))
    assert stats.kstest(x, "uniform").pvalue > 0.01


def test_a_lattice_leaves_smaller_gaps():
    gap = lambda rule: np.diff(np.sort(redrawn(lambda u: u, rule))).max()
    assert gap(Resample(1, lattice=True)) < 2 / 2000 < gap(Resample(1))


def test_rad_moves_the_interior_and_resample_the_edges_too():
    problem = gallery.burgers().problem
    for rule, moved in [(RAD(period=1), ["pde"]), (Resample(1), list(problem.terms))]:
        end = train(problem, MLP((3,)), optax.sgd(0.0), steps=2, rules=[rule], snapshots=[0])
        first = end.history.snapshots[0].points
        changed = lambda n: any((first[n][c] != end.points[n][c]).any() for c in "tx")  # noqa: B023
        assert [name for name in problem.terms if changed(name)] == moved
        assert (end.points["left"]["x"] == -1).all()
