import dataclasses

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from pinnlib import MLP, Box, Constrained, FourierFeatures, Problem, Scaled, Term, gallery, train
from pinnlib._methods.marching import moved
from pinnlib._solve.network import widened
from pinnlib._solve.policy import POLICY

POISSON = gallery.poisson(1).problem
IDENTITY = MLP((), initializer=lambda rng, n, m: (np.eye(m, n), np.zeros(m)))


@pytest.mark.parametrize(
    ("inputs", "ends"), [("unit", [-1, 1]), ("standard", [-(3**0.5), 3**0.5]), ("raw", [0, 1])]
)
def test_input_and_output_scaling(inputs, ends, untrained):
    network = Scaled(IDENTITY, inputs, offsets={"u": 293})
    solution = untrained(POISSON.replace(scales={"u": 1e-3}), network)
    np.testing.assert_allclose(solution(x=[0, 1])["u"] - 293, 1e-3 * np.array(ends), atol=1e-12)


def test_periodicity_is_exact_in_every_derivative(untrained):
    box = Box(t=(0, 1), x=(2, 5), periodic=["x"])
    problem = Problem(box, ["u"], {"pde": Term(box, lambda u_t, u_x: u_t + u_x)})
    solution = untrained(problem, Scaled(MLP((6,), initializer="lecun_bias"), harmonics=3))
    for values in solution.evaluate(lambda u, u_x, u_xxx: (u, u_x, u_xxx), t=0.3, x=[2, 5, 3.5]):
        assert values[0] == pytest.approx(values[1], abs=1e-10)
        assert abs(values[0] - values[2]) > 1e-4
    np.testing.assert_allclose(solution(t=0, x=[-0.5, 8.5])["u"], solution(t=0, x=2.5)["u"])


def test_a_field_ignores_coordinates_that_it_does_not_depend_on(untrained):
    box = Box(t=(0, 1), x=(0, 1))
    terms = {"pde": Term(box, lambda u, k, v: u - k * v)}
    values = untrained(Problem(box, {"u": ("t", "x"), "k": "x", "v": ("x", "t")}, terms))(
        t=[0, 1], x=0.3
    )
    assert [np.ptp(values[name]) > 0 for name in "ukv"] == [True, False, True]


def test_constraints_hold_and_frequencies_stay_while_training():
    network = Constrained(FourierFeatures(MLP((8,)), 4), u=lambda u, x: 2 + x * (1 - x) * u)
    solution = train(POISSON, network, optax.adamw(1e-2), steps=20, snapshots=[0])
    np.testing.assert_array_equal(solution(x=[0, 1])["u"], [2, 2])
    first, last = (
        s.model.ansatz.inner.branches[0].network for s in (solution.history.snapshots[0], solution)
    )
    np.testing.assert_array_equal(first.frequencies.value, last.frequencies.value)
    assert not np.allclose(first.network.layers[0].weight, last.network.layers[0].weight)


@pytest.mark.parametrize(
    ("name", "variance"), [("glorot", 2 / 500), ("he", 2 / 200), ("lecun", 1 / 200)]
)
def test_initial_variances(name, variance):
    layer = (
        MLP((300,), initializer=name, first_gain=2).init(np.random.default_rng(0), 200, 1).layers[0]
    )
    assert layer.weight.var() == pytest.approx(4 * variance, rel=0.03)


@pytest.mark.parametrize(
    "network",
    [
        MLP((8,), "relu"),
        FourierFeatures(MLP((8,), jax.nn.leaky_relu)),
        eqx.nn.MLP(1, 1, 8, 1, key=jax.random.key(0)),
    ],
)
def test_relu_under_a_second_derivative_runs_with_a_warning(network):
    with pytest.warns(UserWarning, match="'pde' takes u_xx.*second derivative is zero"):
        solution = train(POISSON, network, optax.adam(1e-3), steps=3)
    assert solution.history.steps == 3


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: MLP(20), "list the layers"),
        (lambda: MLP((20, 0)), "width"),
        (lambda: MLP(activation="tahn"), "Did you mean 'tanh'"),
        (lambda: MLP, "Expected a network"),
        (lambda: eqx.nn.Linear(1, 2, key=jax.random.key(0)), r"returns shape \(2,\)"),
        (lambda: lambda x: jnp.sin(x), "no parameters"),
        (lambda: Constrained(MLP(), v=lambda v: v), "no field 'v'"),
        (lambda: Constrained(MLP(), u=lambda u_x: u_x), "coordinates and fields alone"),
        (lambda: Constrained(MLP(), u=lambda u, x: np.sin(x) * u), "constraint on 'u'.*jnp.sin"),
    ],
)
def test_bad_networks(make, message, untrained):
    with pytest.raises((TypeError, ValueError), match=message):
        untrained(POISSON, make())


def test_widening_and_moving_keep_the_function(untrained):
    problem = Problem(Box(t=(0, 1)), ["u"], {"fit": Term(Box(t=(0, 1)), lambda u: u)})
    large = MLP((3, 3), initializer=lambda rng, n, m: (9 * rng.normal(size=(m, n)), np.ones(m)))
    solution, later, t = untrained(problem, large), Box(t=(5, 7)), np.linspace(0, 1, 9)
    ansatz = moved(
        widened(solution.model.ansatz, 6, np.random.default_rng(0), POLICY), problem.domain, later
    )
    changed = dataclasses.replace(
        solution, model=dataclasses.replace(solution.model, ansatz=ansatz)
    )
    np.testing.assert_allclose(
        changed(t=5 + 2 * t, extrapolate=True)["u"], solution(t=t)["u"], 1e-9
    )
    assert len(changed.parameters[1]) == 6 and np.linalg.norm(changed.parameters[-2]) < 3.001
