import numpy as np
import optax
import pytest

from pinnlib import (
    MLP,
    Box,
    Constrained,
    GradientNormWeights,
    NTKWeights,
    Points,
    Problem,
    ResidualAttention,
    Term,
    gallery,
    tangent_kernel,
    train,
)

LINE = Box(x=(-1, 1))


def test_ntk_weights_are_the_ratios_of_traces():
    problem = gallery.wang_poisson(copies=50).problem
    run = train(
        problem, MLP((9,)), optax.adam(0.05), steps=6, rules=[NTKWeights(5)], snapshots=[0, 5]
    )
    for weights, shot in [(run.history.snapshots[0].weights, 0), (run.weights, 5)]:
        kernel = tangent_kernel(run.history.snapshots[shot])
        expected = {name: kernel.matrix.trace() / kernel.block(name).trace() for name in weights}
        assert weights == pytest.approx(expected)


def test_gradient_norm_weights_and_their_smoothing():
    terms = {"a": Term(LINE.at(x=0), lambda u: u - 1), "b": Term(LINE.at(x=0), lambda u_x: u_x - 3)}
    zero = MLP((), initializer=lambda rng, n, m: (np.zeros((m, n)), np.zeros(m)))
    rule = GradientNormWeights(period=1, smoothing=0.75)
    run = train(Problem(LINE, ["u"], terms), zero, optax.sgd(1 / 16), steps=2, rules=[rule])
    # The gradients are 2 and 6 at first, so the weights are 4 and 4/3; one step later, 1 and 5.
    assert run.weights == pytest.approx(
        {"a": 0.75 * 4 + 0.25 * 6, "b": 0.75 * 4 / 3 + 0.25 * 6 / 5}
    )


@pytest.mark.parametrize("rule", [NTKWeights(1), GradientNormWeights(1)])
def test_a_term_under_a_hard_constraint_keeps_its_weight(rule):
    network = Constrained(MLP((4,)), u=lambda u, x: x * (1 - x) * u)
    run = train(gallery.poisson(1).problem, network, optax.adam(1e-3), steps=3, rules=[rule])
    assert run.weights == pytest.approx({"pde": 1, "left": 1, "right": 1})


def test_attention_follows_the_residuals():
    problem = Problem(LINE, ["u"], {"fit": Term(Points(x=0, y=[1, 2]), lambda u, y: u - y)})
    run = train(problem, MLP(()), optax.sgd(0.0), steps=3, rules=[ResidualAttention(1, memory=0.5)])
    np.testing.assert_allclose(run.batch.point_weights["fit"], np.array([0.4375, 0.875]) ** 2)


def test_attention_leaves_the_conditions_alone():
    terms = {"law": Term(LINE, lambda u_x: u_x - 1), "end": Term(LINE.at(x=0), lambda u: u - 1)}
    run = train(
        Problem(LINE, ["u"], terms), MLP(()), optax.sgd(0.0), steps=1, rules=[ResidualAttention()]
    )
    assert run.batch.point_weights["end"] == 1
    np.testing.assert_allclose(run.batch.point_weights["law"], 0.01**2)
