"""The fast path against nested autodiff."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pinnlib import MLP, FourierFeatures, ModifiedMLP, ResidualMLP
from pinnlib._internal.indices import COMBINED, partitions
from pinnlib._internal.kernels import sin_cos
from pinnlib._internal.precision import precision
from pinnlib._networks.jets import Jet
from pinnlib._networks.mlp import ACTIVATIONS
from pinnlib._networks.network import initialize, push

POINTS = np.random.default_rng(0).uniform(-1, 1, (3, 4))


def naive_mlp(network):
    def forward(z):
        for layer in network.layers[:-1]:
            z = network.activation(layer.gain * layer.weight @ z + layer.bias)
        last = network.layers[-1]
        return last.gain * last.weight @ z + last.bias

    return forward


def nested(function, index):
    for axis in index:
        function = (lambda f, a: lambda x: jax.jacfwd(f)(x)[:, a])(function, axis)
    return jax.vmap(function, 1, 1)(POINTS)


def built(network):
    return initialize(network, np.random.default_rng(1), 3, 2)


def assert_same_derivatives(network, naive, indices):
    @jax.jit
    def both():
        jet = push(network, Jet.of_coordinates(jnp.asarray(POINTS), indices))
        return [jet[i] for i in indices], [nested(naive, i) for i in indices]

    np.testing.assert_allclose(*both(), rtol=1e-9, atol=1e-12)


def test_partitions_are_counted_by_the_bell_numbers():
    assert [partitions((0,) * k).total() for k in range(7)] == [1, 1, 2, 5, 15, 52, 203]


@settings(max_examples=8)
@given(st.lists(st.integers(0, 2), min_size=1, max_size=5).map(sorted).map(tuple))
def test_any_mixed_derivative(index):
    with precision("float64"):
        network = built(MLP((5, 4), initializer="lecun_bias", ntk_scaling=True))
        assert_same_derivatives(network, naive_mlp(network), [index])


def test_sixth_derivative_of_a_known_function(float64):
    jet = Jet.of_coordinates(jnp.asarray(POINTS), [(0,) * 6])
    square = jet.linear(lambda x: 2 * x).elementwise(jnp.sin) * jet.elementwise(jnp.exp)
    x = POINTS[0]
    np.testing.assert_allclose(square[(0,) * 6][0], ((1 + 2j) ** 6 * np.exp((1 + 2j) * x)).imag)


@pytest.mark.optimised
@given(st.floats(-1e5, 1e5))
def test_the_fast_sine_and_cosine_are_exact_to_rounding(angle):
    with precision("float64"):
        found = jax.jit(sin_cos)(Jet.of_coordinates(jnp.full((1, 1), angle), []))
    expected = [np.sin(angle), np.cos(angle)]
    np.testing.assert_allclose([jet.value[0, 0] for jet in found], expected, rtol=0, atol=5e-15)


def test_the_modified_mlp(float64):
    network = built(ModifiedMLP((4, 4, 4), "sin", initializer="lecun_bias"))
    dense = lambda layer, z: layer.weight @ z + layer.bias

    def naive(h):
        u, v = (jnp.sin(dense(encoder, h)) for encoder in network.encoders)
        for layer in network.layers[:-1]:
            z = jnp.sin(dense(layer, h))
            h = (1 - z) * u + z * v
        return dense(network.layers[-1], h)

    assert_same_derivatives(network, naive, [(), (0,), (1, 1, 1), (0, 2)])


WRITTEN = {
    "snake": lambda z: z + jnp.sin(z) ** 2,
    "mixing": lambda z: jnp.tanh(z - z.mean()),
    "indexing": lambda z: jnp.sin(z) * z[0],
}


@pytest.mark.parametrize("activation", [*ACTIVATIONS, *WRITTEN])
def test_every_activation(activation, float64):
    network = built(MLP((5, 4), WRITTEN.get(activation, activation), "lecun_bias"))
    assert_same_derivatives(network, naive_mlp(network), [(), (0, 1), (2, 2, 2)])


def test_a_user_written_network(float64):
    network = eqx.nn.MLP(3, 2, 5, 2, jnp.tanh, key=jax.random.key(0))
    assert_same_derivatives(network, network, [(1,), (0, 0, 2)])


def test_fourier_features(float64):
    network = built(FourierFeatures(MLP((5,)), features=4, scale=2))
    inner, matrix = naive_mlp(network.network), network.frequencies.value
    naive = lambda x: inner(jnp.concatenate([jnp.sin(matrix @ x), jnp.cos(matrix @ x)]))
    assert_same_derivatives(network, naive, [(0,), (1, 1)])


@pytest.mark.parametrize("activation", ["tanh", "sin", "softmax"])
def test_a_combination_and_its_gradient_in_the_parameters(activation, float64):
    network = built(MLP((5, 4), activation, "lecun_bias"))
    mix = {(0,): jnp.array(2.0), (1, 1): jnp.arange(4.0), (2, 2, 2): jnp.array(-1.0)}

    def fast(net):
        jet = net.push(Jet.of_coordinates(jnp.asarray(POINTS), list(mix), mix))
        return jnp.sum(jet[COMBINED] ** 2 * jet[2, 2])

    def slow(net):
        combined = sum(c * nested(naive_mlp(net), index) for index, c in mix.items())
        return jnp.sum(combined**2 * nested(naive_mlp(net), (2, 2)))

    ours, theirs = (eqx.filter_jit(eqx.filter_value_and_grad(f))(network) for f in (fast, slow))
    for a, b in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-9, atol=1e-13)


@pytest.mark.optimised
def test_tanh_saturates_without_overflow(float64):
    jet = Jet.of_coordinates(jnp.array([[-1e4, 1e4]]), [(0, 0)]).elementwise(jnp.tanh)
    np.testing.assert_array_equal([jet.value[0], jet[0, 0][0]], [[-1, 1], [0, 0]])


def test_residual_layers(float64):
    network = built(ResidualMLP((4, 4, 4), initializer="lecun_bias"))
    first, *middle, last = network.layers

    def naive(x):
        z = jnp.tanh(first.weight @ x + first.bias)
        for layer in middle:
            z = z + jnp.tanh(layer.weight @ z + layer.bias)
        return last.weight @ z + last.bias

    assert_same_derivatives(network, naive, [(), (0, 0, 1)])
    with pytest.raises(ValueError, match="equal widths"):
        ResidualMLP((4, 5))
