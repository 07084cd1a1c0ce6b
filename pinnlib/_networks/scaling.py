"""The plainest ansatz: a network whose inputs and outputs are scaled, and periodic where asked."""

from collections.abc import Mapping
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.random import Generator

from .._internal.aliases import AnyNetwork
from .._internal.inputs import real_number, require_known, whole_number
from .._internal.network_checks import warn_if_flat
from .._problem.problem import Problem
from .ansatz import Ansatz
from .jets import Jet, waves
from .network import Frozen, initialize, push


class Branch(NamedTuple):
    """The network for all the fields that depend on the same coordinates, with their axes."""

    network: AnyNetwork
    plain: tuple[int, ...]
    periodic: tuple[int, ...]
    fields: tuple[int, ...]

    def count_inputs(self, harmonics: int) -> int:
        return len(self.plain) + 2 * harmonics * len(self.periodic)


class Affine(NamedTuple):
    """Inputs are stretch · (x - centre), fields offset + scale · output. All are columns."""

    centre: np.ndarray
    stretch: np.ndarray
    offset: np.ndarray
    scale: np.ndarray


class Scaled(Ansatz):
    """A network with scaled inputs and outputs: u = offset + scale · N((x - centre) / radius).

    ``train`` wraps a bare network in ``Scaled(network)``. Fields that depend on different
    coordinates get separate networks. A periodic coordinate enters, after the others, as the
    sines and then the cosines of its first ``harmonics`` multiples.

    Args:
        inputs: "unit" maps each range to [-1, 1]; "standard" gives uniform points zero mean and
            unit variance; "raw" leaves coordinates as they are.
        offsets: By field; zero by default.
        scales: By field; by default the problem's ``scales``, or else one.
    """

    network: AnyNetwork
    inputs: str = "unit"
    harmonics: int = 1
    offsets: Mapping[str, float] | None = None
    scales: Mapping[str, float] | None = None

    def init(self, rng: Generator, problem: Problem) -> Ansatz:
        affine = self._affine(problem)
        harmonics = whole_number(self.harmonics, "harmonics")
        domain = problem.domain
        branches = []
        for names in dict.fromkeys(problem.fields.values()):
            branch = Branch(
                self.network,
                plain=tuple(domain.names.index(n) for n in names if n not in domain.periodic),
                periodic=tuple(domain.names.index(n) for n in names if n in domain.periodic),
                fields=tuple(i for i, own in enumerate(problem.fields.values()) if own == names),
            )
            drawn = initialize(
                self.network, rng, branch.count_inputs(harmonics), len(branch.fields)
            )
            branches.append(branch._replace(network=drawn))
        built = ScaledNetworks(tuple(branches), harmonics, Frozen(affine))
        warn_if_flat(built, problem)
        return built

    def _affine(self, problem: Problem) -> Affine:
        require_known([self.inputs], ("unit", "standard", "raw"), "input scaling")
        offsets = dict(self.offsets or {})
        require_known([*offsets, *(self.scales or {})], problem.fields, "field")
        scales = problem.scales | dict(self.scales or {})
        domain = problem.domain
        middle = (domain.upper + domain.lower) / 2
        radius = (domain.upper - domain.lower) / 2
        centre = 0 * middle if self.inputs == "raw" else middle
        reach = {"unit": 1.0, "standard": np.sqrt(3), "raw": radius}[self.inputs]
        stretch = np.where(np.isin(domain.names, domain.periodic), np.pi, reach) / radius
        offset = np.array([real_number(offsets.get(f, 0), "An offset") for f in problem.fields])
        scale = np.array([real_number(scales.get(f, 1), "A scale") for f in problem.fields])
        return Affine(centre[:, None], stretch[:, None], offset[:, None], scale[:, None])


class ScaledNetworks(Ansatz):
    """What :class:`Scaled` becomes when it meets a problem."""

    branches: tuple[Branch, ...]
    harmonics: int
    affine: Frozen[Affine]

    def push(self, jet: Jet) -> Jet:
        centre, stretch, offset, scale = self.affine.value
        jet = jet.shift(-centre).linear(lambda x: stretch * x)
        outputs = Jet.stack([push(one.network, self._inputs(one, jet)) for one in self.branches])
        order = np.argsort([field for branch in self.branches for field in branch.fields])
        return outputs.rows(order.tolist()).linear(lambda u: scale * u).shift(offset)

    def _inputs(self, branch: Branch, jet: Jet) -> Jet:
        inputs = [jet.rows(branch.plain)] if branch.plain else []
        if branch.periodic:
            inputs.append(waves(jet.rows(branch.periodic).linear(self._multiples)))
        return Jet.stack(inputs)

    def _multiples(self, angles: Array) -> Array:
        return jnp.concatenate([k * angles for k in range(1, self.harmonics + 1)])


def build(network: AnyNetwork, rng: Generator, problem: Problem) -> Ansatz:
    """Fit a network to a problem, with the default scaling unless it brings its own."""
    return (network if isinstance(network, Ansatz) else Scaled(network)).init(rng, problem)
