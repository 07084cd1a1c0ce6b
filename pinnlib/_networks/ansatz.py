"""From coordinates to fields: a network with its scaling, periodicity and hard constraints."""

import dataclasses
import warnings
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.random import Generator

from .._internal.formulas import Formula, Written
from .._internal.inputs import real_number, require_known, respelled, whole_number
from .._problem.problem import Problem
from .._problem.region import Region
from .jets import Jet
from .mlp import MLP, Dense, Frozen, initialize, is_piecewise_linear, push, waves


class Ansatz(eqx.Module):
    """A trial solution: it maps a problem's coordinates to its fields, both in their own units."""

    def init(self, rng: Generator, problem: Problem) -> "Ansatz":
        """A copy with fresh parameters, sized for the problem."""
        raise NotImplementedError

    def push(self, jet: Jet) -> Jet:
        """Map the jet of the coordinates to the jet of the fields."""
        raise NotImplementedError


def build(network: Any, rng: Generator, problem: Problem) -> Ansatz:
    """Fit a network to a problem, with the default scaling unless it brings its own."""
    return (network if isinstance(network, Ansatz) else Scaled(network)).init(rng, problem)


class Branch(NamedTuple):
    """The network for all the fields that depend on the same coordinates."""

    network: Any
    plain: tuple[int, ...]
    periodic: tuple[int, ...]
    fields: tuple[int, ...]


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

    network: Any
    inputs: str = "unit"
    harmonics: int = 1
    offsets: Mapping[str, float] | None = None
    scales: Mapping[str, float] | None = None

    def init(self, rng: Generator, problem: Problem) -> Ansatz:
        require_known([self.inputs], ("unit", "standard", "raw"), "input scaling")
        harmonics = whole_number(self.harmonics, "harmonics")
        offsets, scales = dict(self.offsets or {}), dict(self.scales or {})
        require_known(offsets | scales, problem.fields, "field")
        domain, scales = problem.domain, problem.scales | scales
        periodic = np.isin(domain.names, domain.periodic)
        centre, radius = (domain.upper + domain.lower) / 2, (domain.upper - domain.lower) / 2
        if self.inputs == "raw":
            centre, stretch = 0 * centre, radius
        else:
            stretch = np.sqrt(3) if self.inputs == "standard" else 1.0
        branches = []
        for names in dict.fromkeys(problem.fields.values()):
            axes = [domain.names.index(name) for name in names]
            plain, wrapped = (tuple(a for a in axes if periodic[a] == p) for p in (False, True))
            fields = tuple(i for i, on in enumerate(problem.fields.values()) if on == names)
            inputs = len(plain) + 2 * harmonics * len(wrapped)
            network = initialize(self.network, rng, inputs, len(fields))
            branches.append(Branch(network, plain, wrapped, fields))
        affine = (
            centre,
            np.where(periodic, np.pi, stretch) / radius,
            np.array([real_number(offsets.get(f, 0), "An offset") for f in problem.fields]),
            np.array([real_number(scales.get(f, 1), "A scale") for f in problem.fields]),
        )
        built = ScaledNetworks(
            tuple(branches), harmonics, Frozen(tuple(a[:, None] for a in affine))
        )
        if flat := flat_argument(built, problem):
            warnings.warn(
                f"Term {flat[0]!r} takes {flat[1]}, but the network is piecewise linear, as ReLU "
                "makes it. Its second derivative is zero wherever it exists, so training cannot "
                "see its curvature. Use a smooth activation such as tanh.",
                stacklevel=2,
            )
        return built


class ScaledNetworks(Ansatz):
    """What :class:`Scaled` becomes when it meets a problem."""

    branches: tuple[Branch, ...]
    harmonics: int
    affine: Frozen

    def push(self, jet: Jet) -> Jet:
        centre, stretch, offset, scale = self.affine.value
        jet = jet.shift(-centre).linear(lambda x: stretch * x)
        outputs = Jet.stack([push(b.network, self._inputs(b, jet)) for b in self.branches])
        order = np.argsort([field for branch in self.branches for field in branch.fields])
        return outputs.rows(order.tolist()).linear(lambda u: scale * u).shift(offset)

    def _inputs(self, branch: Branch, jet: Jet) -> Jet:
        inputs = [jet.rows(branch.plain)] if branch.plain else []
        if branch.periodic:
            multiples = lambda x: jnp.concatenate([(j + 1) * x for j in range(self.harmonics)])
            inputs.append(waves(jet.rows(branch.periodic).linear(multiples)))
        return Jet.stack(inputs)


def moved(ansatz: Ansatz, old: Region, new: Region) -> Ansatz:
    """The same networks, with inputs that range over ``new`` as they did over ``old``.

    A field that has outgrown its scale gets a larger one, so that the weights stay of order one.
    """
    ratio = ((new.upper - new.lower) / (old.upper - old.lower))[:, None]

    def move(node: Any) -> Any:
        if not isinstance(node, ScaledNetworks):
            return node
        centre, stretch, offset, scale = node.affine.value
        centre = new.lower[:, None] + ratio * (centre - old.lower[:, None])
        branches, scale = [], scale.copy()
        for branch in node.branches:
            if isinstance(branch.network, MLP):
                *hidden, last = branch.network.layers
                growth = np.maximum(1, np.linalg.norm(last.gain * last.weight, axis=1) / 3)
                last = Dense(last.weight / growth[:, None], last.bias / growth, last.gain)
                network = dataclasses.replace(branch.network, layers=(*hidden, last))
                branch = branch._replace(network=network)
                scale[list(branch.fields), 0] *= growth
            branches.append(branch)
        affine = Frozen((centre, stretch / ratio, offset, scale))
        return ScaledNetworks(tuple(branches), node.harmonics, affine)

    return jax.tree.map(move, ansatz, is_leaf=lambda node: isinstance(node, ScaledNetworks))


def widened(ansatz: Ansatz, width: int, rng: Generator) -> Ansatz:
    """The same function, with every :class:`MLP` in it grown to this width."""
    is_mlp = lambda node: type(node) is MLP
    return jax.tree.map(lambda n: n.widened(width, rng) if is_mlp(n) else n, ansatz, is_leaf=is_mlp)


def scaled_parts(ansatz: Ansatz) -> list[ScaledNetworks]:
    is_scaled = lambda node: isinstance(node, ScaledNetworks)
    return list(filter(is_scaled, jax.tree.leaves(ansatz, is_scaled)))


def constraints(ansatz: Ansatz) -> list[Formula]:
    """The different formulas of the hard constraints in it."""
    return list(dict.fromkeys(leaf for leaf in jax.tree.leaves(ansatz) if type(leaf) is Formula))


def flat_argument(ansatz: Ansatz, problem: Problem) -> tuple[str, str] | None:
    """A term and its argument, if that is a second derivative of a piecewise linear network."""
    for scaled in scaled_parts(ansatz):
        for branch in scaled.branches:
            inputs = len(branch.plain) + 2 * scaled.harmonics * len(branch.periodic)
            curved = [
                (term, d.name)
                for term, expression in problem.expressions.items()
                for d in expression.derivatives
                if d.order > 1 and d.field in branch.fields
            ]
            if curved and is_piecewise_linear(branch.network, inputs):
                return curved[0]
    return None


class Constrained(Ansatz):
    """Hard constraints: each named field is a formula in the coordinates and the network's output.

    ``Constrained(MLP(), u=lambda u, x: x * (1 - x) * u)`` vanishes at x = 0 and 1, whatever the
    parameters. In a formula, a field's name stands for what the inner network gives for it.
    """

    network: Any
    transforms: Mapping[str, Written]

    def __init__(self, network: Any, /, **transforms: Callable[..., Any]) -> None:
        self.network = network
        self.transforms = {field: Written(function) for field, function in transforms.items()}

    def init(self, rng: Generator, problem: Problem) -> Ansatz:
        transforms = respelled(self.transforms, problem.fields)
        require_known(transforms, problem.fields, "field")
        vocabulary = dataclasses.replace(problem.vocabulary, unknowns=(), constants={})
        formulas = {}
        for field, transform in transforms.items():
            label = f"The constraint on {field!r}"
            expression = vocabulary.bind(transform.function, label)
            transform.require_unchanged(label)
            if any(d.order for d in expression.derivatives) or expression.formula.is_tuple:
                raise ValueError(f"{label} must map coordinates and fields alone to one scalar.")
            formulas[field] = expression.formula
        inner = build(self.network, rng, problem)
        return ConstrainedFields(inner, formulas, problem.domain.names, tuple(problem.fields))


class ConstrainedFields(Ansatz):
    """What :class:`Constrained` becomes when it meets a problem."""

    inner: Ansatz
    formulas: dict[str, Formula]
    coordinates: tuple[str, ...]
    fields: tuple[str, ...]

    def push(self, jet: Jet) -> Jet:
        return Jet.stack([jet, self.inner.push(jet)]).through(self._transform)

    def _transform(self, row: Array) -> Array:
        values = dict(zip(self.coordinates + self.fields, row, strict=True))
        return jnp.stack(
            [
                self.formulas[f].at_point(values)[0] if f in self.formulas else values[f]
                for f in self.fields
            ]
        )


class Sum(Ansatz):
    """f + ρh."""

    # Frozen leaves are not among the parameters, so no gradient is ever taken through them.
    earlier: Frozen
    rho: Frozen
    latest: Ansatz

    def push(self, jet: Jet) -> Jet:
        correction = self.latest.push(jet).linear(lambda h: self.rho.value * h)
        return self.earlier.value.push(jet) + correction


class Model(eqx.Module):
    """All that training changes: the ansatz, and the unknowns in units of their own scales."""

    ansatz: Ansatz
    scaled_unknowns: dict[str, Any]
    unknown_scales: Frozen

    @classmethod
    def start(cls, ansatz: Ansatz, guesses: Mapping[str, float], problem: Problem) -> Self:
        scales = {k: np.array(problem.scales.get(k, abs(v) or 1.0)) for k, v in guesses.items()}
        return cls(ansatz, {k: np.array(v / scales[k]) for k, v in guesses.items()}, Frozen(scales))

    @property
    def unknowns(self) -> dict[str, Any]:
        return {k: v * self.unknown_scales.value[k] for k, v in self.scaled_unknowns.items()}
