"""Networks: maps from a vector of inputs to a vector of outputs, which know nothing of the PDE."""

import equinox as eqx
from jax import Array
from numpy.random import Generator

from .._internal.aliases import AnyNetwork
from .._internal.network_checks import require_parameters, require_shapes
from .jets import Jet


class Network(eqx.Module):
    """A network that is sized when it meets a problem, and that pushes whole jets forward.

    Its floating-point arrays are its parameters.
    """

    def init(self, rng: Generator, inputs: int, outputs: int) -> "Network":
        """A copy with freshly drawn parameters."""
        raise NotImplementedError

    def push(self, jet: Jet) -> Jet:
        """Map the jet of the inputs to the jet of the outputs."""
        raise NotImplementedError

    def __call__(self, x: Array) -> Array:
        """The outputs at one point, (inputs,) to (outputs,)."""
        require_parameters(self)
        return self.push(Jet.of_coordinates(x[:, None], [])).value[:, 0]


class Frozen[Value](eqx.Module):
    """Marks a part of a network that training leaves alone. It is read as ``.value``."""

    value: Value


def initialize(network: AnyNetwork, rng: Generator, inputs: int, outputs: int) -> AnyNetwork:
    """Draw a network's parameters. One without an ``init`` method is taken as it is."""
    if not callable(network) or isinstance(network, type):
        raise TypeError(f"Expected a network such as MLP(widths=(20, 20)), not {network!r}.")
    if hasattr(network, "init"):
        return network.init(rng, inputs, outputs)
    require_shapes(network, inputs, outputs)
    return network


def push(network: AnyNetwork, jet: Jet) -> Jet:
    """Push a jet through any network: by its own ``push``, or else by forward-mode autodiff."""
    # A subclass that has its own __call__ means that, and not the push that it inherits.
    pushes = type(network).__call__ is Network.__call__
    return network.push(jet) if pushes else jet.through(network)
