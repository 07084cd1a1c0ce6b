import numpy as np
import optax
import pytest

from pinnlib import (
    LBFGS,
    MLP,
    RARD,
    Box,
    CausalWeights,
    GaussNewton,
    Problem,
    Resample,
    Term,
    gallery,
    march,
    train,
)

PROBLEM, NETWORK = gallery.convection(1).problem, MLP((8, 8))


def by_definition(solution, epsilon, bins, start_weight):
    points = solution.points["pde"]
    squares = solution.evaluate(lambda u_t, u_x: u_t + u_x, **points) ** 2
    which = np.minimum((points["t"] * bins).astype(int), bins - 1)
    losses = [squares[which == k].mean() if (which == k).any() else 0 for k in range(bins)]
    start = solution.points["start"]
    first = start_weight * np.mean((solution(**start)["u"] - np.sin(start["x"])) ** 2)
    return np.array([np.exp(-epsilon * (first + sum(losses[:k]))) for k in which])


@pytest.mark.parametrize(("start", "bins", "count"), [(True, 4, 100), (False, 32, 20)])
def test_the_weights_are_the_papers(untrained, start, bins, count):
    options = {"points": {"pde": count}, "weights": {"start": 3}}
    solution = untrained(PROBLEM, rules=[CausalWeights(0.5, bins, start=start)], **options)
    expected = by_definition(solution, 0.5, bins, 3 * start)
    np.testing.assert_allclose(solution.batch.point_weights["pde"], expected, rtol=1e-10)


@pytest.mark.parametrize("sampler", [Resample(7), RARD(period=7, add=10, rounds=3)])
def test_the_weights_follow_new_points_at_once(sampler):
    rules = [CausalWeights(0.5, 4, period=1000), sampler]
    solution = train(PROBLEM, NETWORK, optax.sgd(0.0), steps=8, points={"pde": 50}, rules=rules)
    expected = by_definition(solution, 0.5, 4, 1)
    np.testing.assert_allclose(solution.batch.point_weights["pde"], expected, rtol=1e-10)


@pytest.mark.parametrize(
    ("optimizer", "period"), [(GaussNewton(), 1), (LBFGS(), 50), (optax.adam(5e-3), 10)]
)
def test_training_stops_when_all_weights_pass_at_the_last_epsilon(optimizer, period):
    rules, options = [CausalWeights([0.1, 1, 10], 8, period)], {"points": {"pde": 200}}
    solution = train(PROBLEM, NETWORK, optimizer, steps=20_000, rules=rules, **options)
    assert solution.history.steps < 20_000 and "causal weight" in solution.history.reason
    assert 0.99 < solution.batch.point_weights["pde"].min() < 1
    assert by_definition(solution, 10, 8, 1).min() > 0.95


def test_one_epsilon_never_stops_and_patience_moves_a_schedule_on():
    still = {"optimizer": optax.sgd(0.0), "steps": 10, "points": {"pde": 50}}
    assert train(PROBLEM, NETWORK, rules=[CausalWeights(0, 4, 1)], **still).history.steps == 10
    solution = train(PROBLEM, NETWORK, rules=[CausalWeights([1, 2], 4, 1, patience=2)], **still)
    expected = by_definition(solution, 2, 4, 1)
    np.testing.assert_allclose(solution.batch.point_weights["pde"], expected, rtol=1e-10)


def test_bad_settings_are_refused(untrained):
    for settings in ({"epsilon": -1}, {"epsilon": []}, {"bins": 0}, {"threshold": 1}):
        with pytest.raises(ValueError, match=next(iter(settings))):
            CausalWeights(**settings)
    with pytest.raises(ValueError, match="no coordinate 't'"):
        untrained(gallery.poisson().problem, rules=[CausalWeights()])


@pytest.mark.parametrize("origin", [0, 1, 4])
def test_weights_fall_away_from_the_start_in_either_direction(untrained, origin):
    time = Box(t=(0, 4))
    terms = {
        "law": Term(time, lambda u_t: u_t - 5),
        "start": Term(time.at(t=origin), lambda u: u),
    }
    problem, rules = Problem(time, "u", terms), [CausalWeights(0.01, 8, start=False)]
    windows = march(problem, NETWORK, optax.sgd(0), windows=4, steps=0, rules=rules).windows
    runs = [(origin, untrained(problem, rules=rules)), *((w.start, w.solution) for w in windows)]
    for start, solution in runs:
        times, weights = solution.points["law"]["t"], solution.batch.point_weights["law"]
        for side in (times < start, times > start):
            if side.mean() > 0.2:
                ordered = weights[side][np.argsort(abs(times[side] - start))]
                assert ordered[0] == 1 > ordered[-1] and (np.diff(ordered) <= 0).all()
