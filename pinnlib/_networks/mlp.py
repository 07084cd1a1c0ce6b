"""Networks: maps from a vector of inputs to a vector of outputs, which know nothing of the PDE."""

import dataclasses
from collections.abc import Callable, Sequence
from functools import cache
from itertools import pairwise
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.random import Generator

from .._internal.closures import ByValue
from .._internal.inputs import real_number, require_known, whole_number
from .jets import Jet, sin_cos

Activation = Callable[[Array], Array]
Initializer = Callable[[Generator, int, int], tuple[Any, Any]]

ACTIVATIONS: dict[str, Activation] = {
    "tanh": jnp.tanh,
    "sin": jnp.sin,
    "sigmoid": jax.nn.sigmoid,
    "gelu": jax.nn.gelu,
    "silu": jax.nn.silu,
    "softmax": jax.nn.softmax,
    "relu": jax.nn.relu,
    "relu6": jax.nn.relu6,
}

# Each draws the weights, shape (m, n), and the biases of a layer with n inputs and m outputs.
INITIALIZERS: dict[str, Initializer] = {
    "glorot": lambda rng, n, m: (rng.normal(0, (2 / (n + m)) ** 0.5, (m, n)), np.zeros(m)),
    "he": lambda rng, n, m: (rng.normal(0, (2 / n) ** 0.5, (m, n)), np.zeros(m)),
    "lecun": lambda rng, n, m: (rng.normal(0, n**-0.5, (m, n)), np.zeros(m)),
    "lecun_bias": lambda rng, n, m: (rng.normal(0, n**-0.5, (m, n)), rng.normal(size=m)),
}


class Frozen(eqx.Module):
    """Marks a part of a network that training leaves alone."""

    value: Any


class Network(eqx.Module):
    """A network that is sized when it meets a problem, and that pushes whole jets forward."""

    def init(self, rng: Generator, inputs: int, outputs: int) -> Self:
        """A copy with freshly drawn parameters."""
        raise NotImplementedError

    def push(self, jet: Jet) -> Jet:
        """Map the jet of the inputs to the jet of the outputs."""
        raise NotImplementedError

    def __call__(self, x: Array) -> Array:
        """The outputs at one point, (inputs,) to (outputs,)."""
        if not any(map(eqx.is_array, jax.tree.leaves(self))):
            raise ValueError(
                f"This {type(self).__name__} has no parameters yet. Inside a module of your own, "
                "draw them with .init(np.random.default_rng(seed), inputs, outputs)."
            )
        return self.push(Jet.of_coordinates(x[:, None], [])).value[:, 0]


def initialize(network: Any, rng: Generator, inputs: int, outputs: int) -> Any:
    """Draw a network's parameters. One without an ``init`` method is taken as it is."""
    if not callable(network) or isinstance(network, type):
        raise TypeError(f"Expected a network such as MLP(widths=(20, 20)), not {network!r}.")
    if hasattr(network, "init"):
        return network.init(rng, inputs, outputs)
    needs = f"The problem needs a network from shape ({inputs},) to shape ({outputs},)"
    try:
        result = jax.eval_shape(lambda x: jnp.atleast_1d(network(x)), np.zeros(inputs))
    except (TypeError, ValueError) as error:
        raise ValueError(f"{needs}, but this one failed on such an input: {error}") from error
    if result.shape != (outputs,):
        raise ValueError(f"{needs}, but this one returns shape {result.shape}.")
    return network


def push(network: Any, jet: Jet) -> Jet:
    """Push a jet through any network: by its own ``push``, or else by forward-mode autodiff."""
    # A subclass that has its own __call__ means that, and not the push that it inherits.
    pushes = type(network).__call__ is Network.__call__
    return network.push(jet) if pushes else jet.through(network)


class Dense(eqx.Module):
    """The affine layer ``gain * weight @ z + bias``.

    ``probe`` serves Jacobians. It stands for a separate copy of (weight, bias) at each point, so
    that one reverse pass over the batch gives every point's own gradient.
    """

    weight: Any
    bias: Any
    gain: float = eqx.field(default=1.0, static=True)
    probe: tuple[Array, Array] | None = None

    def push(self, jet: Jet) -> Jet:
        weight = self.gain * self.weight
        result = jet.linear(lambda z: _product(weight, z)).shift(self.bias[:, None])
        if self.probe is None:
            return result
        weights, biases = self.probe
        return result + jet.linear(lambda z: _probe(weights, self.gain * z)).shift(biases)


@jax.custom_jvp
def _product(weight: Array, z: Array) -> Array:
    if len(z) <= 4:  # a sum of outer products fuses with what follows
        return sum((weight[:, i, None] * z[i] for i in range(1, len(z))), weight[:, :1] * z[0])
    return weight @ z


# Reverse mode turns the second rule into Wᵀ @ cotangent. XLA's fastest CPU kernel takes that only
# with Wᵀ stored as such, and the barrier stops it from folding the transpose back in.
_product.defjvps(
    lambda tangent, _, weight, z: tangent @ z,
    lambda tangent, _, weight, z: jnp.tensordot(
        jax.lax.optimization_barrier(weight.T), tangent, axes=(0, 0)
    ),
)


@jax.custom_jvp
def _probe(weights: Array, z: Array) -> Array:
    """Σᵢ weights[o, i, n] z[i, n] at weights = 0, where only its derivative takes any work."""
    return jnp.zeros_like(weights[:, 0])


_probe.defjvps(lambda tangent, _, weights, z: (tangent * z[None]).sum(axis=1), None)


class MLP(Network):
    """A multilayer perceptron: ``MLP(widths=(20, 20, 20))``.

    Args:
        widths: The size of each hidden layer.
        activation: One of tanh, sin, sigmoid, gelu, silu, softmax, relu and relu6, or any JAX
            function of a layer's vector.
        initializer: "glorot" (weights of variance 2/(inputs + outputs)), "he" (2/inputs), "lecun"
            (1/inputs), all normal and with zero biases; "lecun_bias", with standard normal biases;
            or a function ``(rng, inputs, outputs) -> (weight, bias)`` of a NumPy generator.
        first_gain: Multiplies the first layer's initial values. Above 1, finer detail comes sooner.
        ntk_scaling: Store each weight matrix times √inputs, and divide again in the forward pass.
            The function is the same, but its tangent kernel has a limit at infinite width.
    """

    widths: Sequence[int] = eqx.field(default=(20, 20, 20), static=True)
    activation: Any = "tanh"
    initializer: Any = "glorot"
    first_gain: float = 1.0
    ntk_scaling: bool = False
    layers: tuple[Dense, ...] = ()

    def __post_init__(self) -> None:
        if np.ndim(self.widths) != 1:
            raise ValueError(f"widths must list the layers, as in (20, 20), not {self.widths!r}.")
        self.widths = tuple(whole_number(width, "Each width") for width in self.widths)
        self.activation = _look_up(self.activation, ACTIVATIONS, "activation")
        self.initializer = _look_up(self.initializer, INITIALIZERS, "initializer")
        # As NumPy scalars, these would pass for parameters.
        self.first_gain = real_number(self.first_gain, "first_gain")
        self.ntk_scaling = bool(self.ntk_scaling)

    def __reduce__(self) -> tuple[Any, ...]:
        """Known functions go by name: a copy of one would be neither fast nor known to save."""
        names = {id(known): name for name, known in (ACTIVATIONS | INITIALIZERS).items()}
        functions = {
            part: names.get(id(getattr(self, part))) or ByValue(getattr(self, part))
            for part in ("activation", "initializer")
        }
        arguments = {part.name: getattr(self, part.name) for part in dataclasses.fields(self)}
        return _restored, (type(self), arguments | functions)

    def init(self, rng: Generator, inputs: int, outputs: int) -> Self:
        sizes = enumerate(pairwise((inputs, *self.widths, outputs)))
        layers = tuple(self.dense(rng, n, m, first=depth == 0) for depth, (n, m) in sizes)
        return dataclasses.replace(self, layers=layers)

    def widened(self, width: int, rng: Generator) -> Self:
        """The same function with more units, to which the old ones do not listen yet.

        New units of the first layer are steep and spread out, to supply finer detail.
        """
        layers = []
        for depth, old in enumerate(self.layers):
            (m, n), first = old.weight.shape, depth == 0
            rows = m if depth == len(self.widths) else width
            weight, bias = self.initializer(rng, n if first else width, rows)
            if first:
                weight, bias = rng.normal(0, 4, weight.shape), rng.normal(0, 2, rows)
            weight[:m], weight[:m, :n], bias[:m] = 0, old.weight, old.bias
            layers.append(Dense(weight, bias, old.gain))
        return dataclasses.replace(self, widths=(width,) * len(self.widths), layers=tuple(layers))

    def dense(self, rng: Generator, inputs: int, outputs: int, *, first: bool) -> Dense:
        """A freshly drawn layer."""
        weight, bias = map(np.asarray, self.initializer(rng, inputs, outputs))
        boost = self.first_gain if first else 1.0
        gain = inputs**-0.5 if self.ntk_scaling else 1.0
        return Dense(boost * weight / gain, boost * bias, gain)

    def push(self, jet: Jet) -> Jet:
        for layer in self.layers[:-1]:
            jet = self.activate(layer.push(jet))
        return self.layers[-1].push(jet)

    def activate(self, jet: Jet) -> Jet:
        """Push a jet through the activation."""
        plain = not isinstance(self.activation, eqx.Module) and _is_elementwise(self.activation)
        return jet.elementwise(self.activation) if plain else jet.through(self.activation)


class ResidualMLP(MLP):
    """An :class:`MLP` whose hidden layers after the first are residual: z + σ(Wz + b).

    It takes the same arguments, with all widths equal, and has the same parameters.
    """

    def __check_init__(self) -> None:
        if len(set(self.widths)) != 1:
            raise ValueError(f"Residual layers need equal widths, not {self.widths}.")

    def push(self, jet: Jet) -> Jet:
        jet = self.activate(self.layers[0].push(jet))
        for layer in self.layers[1:-1]:
            jet = jet + self.activate(layer.push(jet))
        return self.layers[-1].push(jet)


class ModifiedMLP(MLP):
    """An :class:`MLP` whose hidden layers blend two encodings of the input.

    With U = σ(Wᵤx + bᵤ) and V = σ(Wᵥx + bᵥ), each hidden layer computes Z = σ(Wh + b) and passes
    on h = (1 - Z) U + Z V, elementwise (Wang, Teng and Perdikaris, 2021). It takes the same
    arguments as :class:`MLP`, with all widths equal.
    """

    encoders: tuple[Dense, ...] = ()

    def __check_init__(self) -> None:
        if len(set(self.widths)) != 1:
            raise ValueError(f"The modified MLP needs equal widths, not {self.widths}.")

    def init(self, rng: Generator, inputs: int, outputs: int) -> Self:
        network = super().init(rng, inputs, outputs)
        encoders = tuple(self.dense(rng, inputs, self.widths[0], first=True) for _ in "UV")
        return dataclasses.replace(network, encoders=encoders)

    def push(self, jet: Jet) -> Jet:
        u, v = (self.activate(encoder.push(jet)) for encoder in self.encoders)
        gap = v + u.linear(jnp.negative)
        for layer in self.layers[:-1]:
            jet = u + self.activate(layer.push(jet)) * gap
        return self.layers[-1].push(jet)


class FourierFeatures(Network):
    """Feed a network sin(Bx) and cos(Bx) in place of x (Tancik et al., 2020).

    B has ``features`` rows, drawn once from a normal distribution of deviation ``scale`` and not
    trained. Inputs span [-1, 1], so k periods across the domain have the frequency kπ.
    """

    network: Any
    features: int = 32
    scale: float = 3.0
    frequencies: Frozen | None = None

    def __post_init__(self) -> None:
        self.features = whole_number(self.features, "features")
        self.scale = real_number(self.scale, "scale", positive=True)

    def init(self, rng: Generator, inputs: int, outputs: int) -> Self:
        frequencies = Frozen(rng.normal(0, self.scale, (self.features, inputs)))
        network = initialize(self.network, rng, 2 * self.features, outputs)
        return dataclasses.replace(self, network=network, frequencies=frequencies)

    def push(self, jet: Jet) -> Jet:
        assert self.frequencies is not None
        matrix = self.frequencies.value
        return push(self.network, waves(jet.linear(lambda x: matrix @ x)))


def waves(angles: Jet) -> Jet:
    """The sines, then the cosines, of a jet's features."""
    return Jet.stack(sin_cos(angles))


def is_piecewise_linear(network: Any, inputs: int) -> bool:
    """Whether a network is built of straight pieces, whose second derivatives are all zero."""
    if isinstance(network, FourierFeatures):
        return is_piecewise_linear(network.network, 2 * network.features)
    if isinstance(network, MLP):
        if network.activation is jnp.tanh or not network.widths:
            return False
        network, inputs = network.activation, network.widths[0]
    points, direction = np.random.default_rng(0).normal(size=(2, inputs, 16))
    return not _bends(network, points, direction)


@eqx.filter_jit
def _bends(function: Any, points: Any, direction: Any) -> Array:
    return jnp.any(Jet({(): points, (0,): direction}, ((), (0,), (0, 0))).through(function)[0, 0])


@cache
def _is_elementwise(function: Activation) -> bool:
    """Whether the function may be applied to a whole (features, points) array at once."""
    if function in ACTIVATIONS.values():
        return function is not jax.nn.softmax
    z = np.random.default_rng(0).normal(size=(5, 3))
    with jax.ensure_compile_time_eval():
        try:
            alone = [function(jnp.asarray(cell)) for cell in z.ravel()]
            return bool(np.allclose(function(jnp.asarray(z)).ravel(), alone, atol=1e-6))
        except (TypeError, ValueError, IndexError):  # it needs a layer's whole vector
            return False


def _restored(kind: type[MLP], parts: dict[str, Any]) -> MLP:
    parts["activation"] = _look_up(parts["activation"], ACTIVATIONS, "activation")
    parts["initializer"] = _look_up(parts["initializer"], INITIALIZERS, "initializer")
    return assembled(kind, parts)


def assembled(kind: Any, parts: dict[str, Any]) -> Any:
    """A module with just these fields, whatever arguments its constructor takes."""
    module = object.__new__(kind)
    for part in dataclasses.fields(kind):
        object.__setattr__(module, part.name, parts[part.name])
    return module


def _look_up(choice: Any, table: dict[str, Any], what: str) -> Any:
    if callable(choice):
        return choice
    require_known([choice], table, what)
    return table[choice]
