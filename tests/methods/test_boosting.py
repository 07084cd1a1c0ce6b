import equinox as eqx
import numpy as np
import optax
import pytest

from pinnlib import (
    LBFGS,
    MLP,
    RAD,
    Boosted,
    Box,
    Constrained,
    FourierFeatures,
    GaussNewton,
    NTKWeights,
    Objective,
    Problem,
    Term,
    boost,
    gallery,
    train,
)
from pinnlib._methods.boosting import matching_rho

LINE = Box(x=(0, 1))
CASE = gallery.poisson(2)


def constant(value):
    return MLP((), initializer=lambda rng, n, m: (np.zeros((m, n)), np.full(m, value)))


def test_stages_add_with_decaying_rho():
    problem = Problem(LINE, ["u"], {"only": Term(LINE.at(x=0.5), lambda u: u)})
    run = boost(
        problem, [constant(1.0), constant(2.0), constant(4.0)], optax.sgd(0.0), rho=0.1, steps=2
    )
    sums = {step: shot(x=0.5)["u"] for step, shot in run.history.snapshots.items()}
    assert sums == pytest.approx({2: 1, 4: 1.2, 6: 1.24})
    assert matching_rho(run, constant(4.0)) == pytest.approx(1.24 / 4)


def test_earlier_stages_are_frozen_but_keep_their_derivatives():
    first = train(CASE.problem, MLP((6,)), optax.adam(1e-2), steps=20)
    second = train(CASE.problem, Boosted(first, constant(0.0), 0.5), optax.adam(1e-2), steps=20)
    x, curvature = np.linspace(0, 1, 9), lambda u_xx: u_xx
    np.testing.assert_allclose(second.evaluate(curvature, x=x), first.evaluate(curvature, x=x))
    assert [array.size for array in second.parameters] == [1, 1]
    assert np.abs(second(x=x)["u"] - first(x=x)["u"]).max() > 1e-3


def test_frozen_stages_add_no_work_to_the_reverse_pass(untrained, float64):
    def reverse_pass_products(first):
        solution = untrained(CASE.problem, Boosted(untrained(CASE.problem, first), MLP((8, 8))))
        objective, params = Objective.split(CASE.problem, solution.model)
        loss = lambda p: objective.loss(p, solution.batch)[0]
        count = lambda f: eqx.filter_jit(f).lower(params).as_text().count("dot_general")
        return count(eqx.filter_value_and_grad(loss)) - count(loss)

    assert reverse_pass_products(MLP((8,) * 5)) == reverse_pass_products(MLP((8,))) > 0


@pytest.mark.parametrize(
    ("optimizer", "rules", "steps"),
    [
        (optax.adam(1e-2), [NTKWeights()], 500),
        (LBFGS(), [], 100),
        (GaussNewton(), [RAD(period=5)], 30),
    ],
)
def test_a_second_stage_lowers_the_error(optimizer, rules, steps):
    stages = [MLP((2,)), FourierFeatures(MLP((8,)), 8)]
    run = boost(CASE.problem, stages, optimizer, rho="residual", rules=rules, steps=steps)
    first, last = map(CASE.error, run.history.snapshots.values())
    assert last < first / 3


def test_unknowns_carry_over_and_constraints_hold():
    terms = {
        "pde": Term(LINE, lambda u_xx, k: u_xx - k),
        "data": Term(LINE.at(x=0.5), lambda u: u + 1),
    }
    stage = Constrained(MLP((3,)), u=lambda u, x: x * (1 - x) * u)
    run = boost(
        Problem(LINE, ["u"], terms, unknowns={"k": 1.0}), [stage] * 2, GaussNewton(), steps=25
    )
    assert run.unknowns["k"] == pytest.approx(8, rel=1e-5) and not run(x=[0, 1])["u"].any()


@pytest.mark.parametrize(
    ("stages", "rho"), [([], 0.5), (MLP(), 0.5), ([MLP()], "auto"), ([MLP()], 0)]
)
def test_bad_options(stages, rho):
    with pytest.raises(ValueError, match=r"stages must|rho"):
        boost(CASE.problem, stages, optax.sgd(0.1), rho=rho, steps=1)
