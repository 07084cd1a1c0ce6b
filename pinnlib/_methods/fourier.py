"""Fourier features, which let a network learn fine detail as soon as coarse."""

from copy import replace

import numpy as np
from numpy.random import Generator

from .._internal.aliases import AnyNetwork
from .._internal.inputs import real_number, whole_number
from .._internal.network_checks import is_piecewise_linear
from .._networks.jets import Jet, waves
from .._networks.network import Frozen, Network, initialize, push


class FourierFeatures(Network):
    """Feed a network sin(Bx) and cos(Bx) in place of x (Tancik et al., 2020).

    B has ``features`` rows, drawn once from a normal distribution of deviation ``scale`` and not
    trained. Inputs span [-1, 1], so k periods across the domain have the frequency kπ.
    """

    network: AnyNetwork
    features: int = 32
    scale: float = 3.0
    frequencies: Frozen[np.ndarray] | None = None

    def __post_init__(self) -> None:
        self.features = whole_number(self.features, "features")
        self.scale = real_number(self.scale, "scale", positive=True)

    def init(self, rng: Generator, inputs: int, outputs: int) -> "FourierFeatures":
        frequencies = Frozen(rng.normal(0, self.scale, (self.features, inputs)))
        network = initialize(self.network, rng, 2 * self.features, outputs)
        return replace(self, network=network, frequencies=frequencies)

    def push(self, jet: Jet) -> Jet:
        assert self.frequencies is not None
        matrix = self.frequencies.value
        return push(self.network, waves(jet.linear(lambda x: matrix @ x)))

    def _is_piecewise_linear(self, inputs: int) -> bool:
        return is_piecewise_linear(self.network, 2 * self.features)
