"""Residuals against closed forms, and Jacobians against brute force."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from jax.flatten_util import ravel_pytree

from pinnlib import (
    MLP,
    Box,
    Constrained,
    FourierFeatures,
    Objective,
    Points,
    Problem,
    Term,
    gallery,
    tangent_kernel,
)
from pinnlib._internal.precision import precision

BOX = Box(t=(0, 1), x=(1, 3))
DATA = Points(t=[0.1, 0.2], x=[1, 2], measured=[5, 6], n_x=[-1, 0.5])
SYSTEM = Problem(
    BOX,
    {"u": ("t", "x"), "k": ("x",), "v": ("t", "x")},
    {
        "heat": Term(BOX, lambda u_t, u_xx, x, nu, c: u_t - nu * x * u_xx + c),
        "pair": Term(BOX, lambda u_tx, v, k_x, c: (u_tx * v, c * k_x)),
        "robin": Term(BOX.at(x=1), lambda u, u_n, n_x: u_n + 2 * u + n_x),
        "jump": Term(BOX.across("x"), lambda u, u_x: (u, u_x)),
        "data": Term(DATA, lambda u_n, measured: u_n - measured),
        "start": Term(BOX.at(t=0), lambda v, c: v - c**2),
        "prior": Term(BOX.at(t=0, x=1), lambda c: c - 1),
    },
    unknowns={"c": 3.0},
    constants={"nu": 0.5},
)
COUNTS = {"heat": 5, "pair": 4, "robin": 3, "jump": 2, "start": 3}


def test_residuals_of_known_fields(untrained, float64):
    known = Constrained(MLP((2,)), u=lambda t, x: t**2 * x**3, k=lambda x: x**2, v=lambda t: 1 + t)
    solution = untrained(SYSTEM, known, points=COUNTS)
    objective, params = Objective.split(SYSTEM, solution.model)
    expected = {
        "heat": lambda t, x: [2 * t * x**3 - 3 * t**2 * x**2 + 3],
        "pair": lambda t, x: [6 * t * x**2 * (1 + t), 6 * x],
        "robin": lambda t, x: [-(t**2) - 1],
        "jump": lambda t, x: [26 * t**2, 24 * t**2],
        "data": lambda t, x, measured, n_x: [n_x * 3 * t**2 * x**2 - measured],
        "start": lambda t, x: [t - 8],
        "prior": lambda t, x: [t + 2],
    }
    for name, residual in eqx.filter_jit(objective.residuals)(params, solution.points).items():
        truth = np.array(expected[name](**solution.points[name]))
        np.testing.assert_allclose(residual, truth, rtol=1e-12)
        assert solution.history.losses[name][0] == pytest.approx((truth**2).sum(axis=0).mean())


@pytest.mark.parametrize(("count", "cached"), [(29, 4), (512, 2048), (2048, 512)])
def test_a_gradient_summed_over_padded_chunks_is_the_whole_one(
    count, cached, untrained, float64, monkeypatch
):
    solution = untrained(SYSTEM, MLP((3,)), points=COUNTS | {"heat": count}, weights={"pair": 3})
    objective, params = Objective.split(SYSTEM, solution.model)
    batch = solution.batch.replace(
        masks={"heat": np.arange(count) % 5 > 0}, point_weights={"pair": np.arange(4.0)}
    )
    monkeypatch.setattr("pinnlib._internal.chunks.CACHED_POINTS", cached)
    whole = jax.jit(jax.value_and_grad(lambda p: objective.loss(p, batch), has_aux=True))(params)
    chunked = jax.jit(lambda p: objective.gradient(p, batch))(params)
    np.testing.assert_allclose(ravel_pytree(chunked)[0], ravel_pytree(whole)[0], rtol=1e-10)


class Written:
    """A user's network, with parameters outside pinnlib's layers."""

    def init(self, rng, inputs, outputs):
        return eqx.nn.MLP(inputs, outputs, 3, 1, jnp.sin, key=jax.random.key(inputs))

    def __call__(self, x):
        raise AssertionError("only the initialised network is called")


@pytest.mark.parametrize(
    "network",
    [
        MLP((4, 3), ntk_scaling=True),
        Constrained(FourierFeatures(MLP((3,), "softmax"), 2), u=lambda u, v, t: t * u + v**2),
        Written(),
    ],
    ids=["mlp", "composed", "written"],
)
def test_jacobians_match_brute_force(network, untrained, float64):
    solution = untrained(SYSTEM, network, points=COUNTS)
    objective, params = Objective.split(SYSTEM, solution.model)
    flat, unravel = ravel_pytree(params)
    brute = jax.jit(jax.jacfwd(lambda p: objective.residuals(unravel(p), solution.points)))(flat)
    _, gradients = eqx.filter_jit(objective.jacobians)(params, solution.points)
    for name in SYSTEM.terms:
        np.testing.assert_allclose(np.moveaxis(gradients[name], 0, -1), brute[name], atol=1e-11)


class Wrapper(eqx.Module):
    inner: object

    def __call__(self, x):
        return jnp.sin(self.inner(x))


class Doubled(MLP):
    def __call__(self, x):
        return 2 * super().__call__(x)


def drawn(network, inputs=1, outputs=1):
    return network.init(np.random.default_rng(0), inputs, outputs)


NESTINGS = [
    lambda inner: Wrapper(drawn(inner) if hasattr(inner, "init") else inner),
    lambda inner: Wrapper(Wrapper(drawn(inner) if hasattr(inner, "init") else inner)),
    lambda inner: inner,
]
SMALL = {"widths": (2,), "initializer": "lecun_bias"}
INNERMOST = [
    MLP(**SMALL),
    Doubled(**SMALL),
    MLP(activation=drawn(MLP(**SMALL), 2, 2), **SMALL),
    FourierFeatures(Wrapper(drawn(MLP(**SMALL), 4)), 2),
]


@settings(max_examples=10)
@given(st.sampled_from(INNERMOST), st.sampled_from(NESTINGS), st.booleans())
@example(INNERMOST[0], NESTINGS[0], False)
@example(INNERMOST[1], NESTINGS[2], False)
@example(INNERMOST[2], NESTINGS[2], False)
@example(INNERMOST[3], NESTINGS[2], True)
def test_the_jacobian_and_kernel_are_the_naive_ones_however_a_network_is_nested(
    untrained, innermost, nesting, constrained
):
    line, network = Box(x=(-1, 1)), nesting(innermost)
    network = Constrained(network, u=lambda u, x: x * u) if constrained else network
    problem = Problem(line, "u", {"ode": Term(line, lambda u, u_x: u_x + u**2)})
    solution = untrained(problem, network, points={"ode": 4})
    objective, params = solution.split()
    with precision("float64"):
        flat, unravel = ravel_pytree(params)
        residuals = lambda flat: objective.residuals(unravel(flat), solution.points)["ode"][0]
        naive = np.asarray(jax.jit(jax.jacfwd(residuals))(flat))
    np.testing.assert_allclose(tangent_kernel(solution).matrix, naive @ naive.T, rtol=1e-9)


def test_a_subclass_with_its_own_call_is_called(untrained):
    problem = Problem(BOX, "u", {"fit": Term(BOX, lambda u: u)})
    plain, doubled = (untrained(problem, kind(**SMALL))(t=0, x=1)["u"] for kind in (MLP, Doubled))
    assert doubled == pytest.approx(2 * plain) and plain != 0


def test_a_float64_solution_gives_float64_residuals_outside_any_context(untrained):
    problem = Problem(BOX, "u", {"fit": Term(BOX, lambda u: u)})
    solution = untrained(problem, points={"fit": 5})
    objective, params = solution.split()
    exact = solution(**solution.points["fit"])["u"]
    found = objective.residuals(params, solution.points)["fit"][0]
    np.testing.assert_allclose(found**2, exact**2, rtol=1e-13)
    assert objective.loss(params, solution.batch)[0] == pytest.approx(np.mean(exact**2), rel=1e-13)
    assert objective.jacobians(params, solution.points)[1]["fit"].dtype == np.float64
    with pytest.raises(TypeError, match="enable_x64"):
        jax.grad(lambda params: objective.loss(params, solution.batch)[0])(params)


def test_a_float32_model_can_be_differentiated_outside_any_context(untrained):
    solution = untrained(gallery.poisson().problem, dtype="float32")
    objective, params = Objective.split(solution.problem, solution.model)
    loss, _ = jax.value_and_grad(lambda p: objective.loss(p, solution.batch)[0])(params)
    assert loss == pytest.approx(solution.history.total[0], rel=1e-4)
