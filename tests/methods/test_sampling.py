import numpy as np
import optax
import pytest
from scipy import stats

from pinnlib import (
    MLP,
    RAD,
    RARD,
    RARG,
    Box,
    GaussNewton,
    Points,
    Problem,
    Resample,
    Term,
    gallery,
    train,
)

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


def test_rar_d_keeps_old_points_and_adds_from_its_density():
    before = redrawn(lambda u, x: u - x, RAD(period=9))
    x = redrawn(lambda u, x: u - x, RARD(period=1, pool=50, add=1000, rounds=3))
    np.testing.assert_array_equal(x[:2000], before)
    assert len(x) == 3000 and stats.kstest(x[2000:], lambda x: x**3).pvalue > 0.01


@pytest.mark.parametrize("rule", [RARG(period=1, add=10), RARD(k=1e5, period=1, add=10)])
def test_greedy_refinement_is_the_limit_of_large_k(rule):
    assert redrawn(lambda u, x: u - x, rule)[2000:].min() > 0.999


def test_refinement_is_uniform_when_the_residual_is_zero():
    for rule in (RARD(period=1, add=500), RARG(period=1, add=500)):
        assert stats.kstest(redrawn(lambda u: u, rule)[2000:], "uniform").pvalue > 0.01


def test_refinement_stops_when_full_and_compiles_once(compilations):
    rule, problem = RARD(period=2, add=3, rounds=2), gallery.poisson().problem
    run = train(
        problem,
        MLP((13,)),
        optax.sgd(0.0),
        steps=9,
        points={"pde": 5},
        rules=[rule],
        snapshots=[2, 3, 9],
    )
    assert [len(s.points["pde"]["x"]) for s in run.history.snapshots.values()] == [5, 8, 11]
    assert sum("run" in name for name in compilations) == 1


@pytest.mark.parametrize("optimizer", [optax.adam(1e-2), GaussNewton(scale_rows=True)])
def test_reserved_room_does_not_change_training(optimizer):
    points = {"pde": Points(x=np.linspace(0.1, 0.9, 21))}
    run = lambda rules: train(
        gallery.poisson().problem, MLP((4,)), optimizer, steps=5, points=points, rules=rules
    )
    np.testing.assert_allclose(
        run([RARD(add=5, rounds=1)]).history.total, run([]).history.total, rtol=1e-7
    )
