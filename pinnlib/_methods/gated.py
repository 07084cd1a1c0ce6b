"""Two variants of the MLP, whose hidden layers carry something past the activation."""

from copy import replace

import jax.numpy as jnp
from numpy.random import Generator

from .._networks.jets import Jet
from .._networks.mlp import MLP, Dense


class ResidualMLP(MLP):
    """An :class:`MLP` whose hidden layers after the first are residual: z + σ(Wz + b).

    It takes the same arguments, with all widths equal, and has the same parameters.
    """

    def __check_init__(self) -> None:
        if len(set(self.widths)) != 1:
            raise ValueError(f"Residual layers need equal widths, not {self.widths}.")

    def push(self, jet: Jet) -> Jet:
        jet = self._activate(self.layers[0].push(jet))
        for layer in self.layers[1:-1]:
            jet = jet + self._activate(layer.push(jet))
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

    def init(self, rng: Generator, inputs: int, outputs: int) -> "ModifiedMLP":
        layers = super().init(rng, inputs, outputs).layers
        u = self._dense(rng, inputs, self.widths[0], first=True)
        v = self._dense(rng, inputs, self.widths[0], first=True)
        return replace(self, layers=layers, encoders=(u, v))

    def push(self, jet: Jet) -> Jet:
        u, v = (self._activate(encoder.push(jet)) for encoder in self.encoders)
        gap = v + u.linear(jnp.negative)
        for layer in self.layers[:-1]:
            jet = u + self._activate(layer.push(jet)) * gap
        return self.layers[-1].push(jet)
