"""Patches as a network: a sum of the basis, whose coefficients are its only parameters."""

from collections.abc import Iterable, Mapping
from copy import replace
from functools import reduce
from math import prod
from operator import add
from typing import TYPE_CHECKING, Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from numpy.random import Generator

from .._internal.aliases import AnyArray, Tables
from .._internal.chunks import divide_up, require_room
from .._internal.indices import COMBINED, Index
from .._internal.inputs import by_name, require_known, whole_number
from .._networks.ansatz import Ansatz, Model
from .._networks.jets import Jet
from .._networks.network import Frozen
from .._problem.coordinates import Role
from .._problem.problem import Problem
from .._problem.region import Region
from .._train.objective import Objective
from .basis import Axis, Basis, Polynomials, Waves, spread_frequencies
from .singular import Corner

if TYPE_CHECKING:
    from .sparse_jacobian import SparseJacobian


class Richness(NamedTuple):
    """The features of each patch, and the highest frequency among them, in radians for a cell."""

    features: int
    band: float


# By the number of coordinates. A narrower band holds fewer waves in a cell. A wider one leaves too
# few features for each wave, and the error then stops falling sooner.
RICHNESS = {1: Richness(20, 11.0), 2: Richness(64, 6.5), 3: Richness(200, 5.0)}
CELLS = {1: 6, 2: 3, 3: 1}  # so that train's default points are twice the coefficients, or more
LIGHTER = 2  # degrees fewer where a parameter's count half, which keeps the features about as many
MOST_FOR_ONE = 7  # coordinates of a single patch; with more, only a low degree can be afforded
FEWEST_POINTS = 256  # at a time, or the calls would cost more than the work
POINTS_BY_AXIS = 1024  # at a time for polynomials, which are summed without forming the features
ENTRIES = 2**16  # of the basis at a time on the host, which stay in the cache


class Patches(Ansatz):
    """Fixed waves in overlapping patches: u = Σ over a grid's nodes of w(z) Σ c sin(k · z + φ).

    z is the distance from a node, in cells. The windows w are smoothsteps that add up to one, so a
    point sees only the patches at the corners of its cell. The frequencies k are drawn once, and
    are the same in every patch. Only the coefficients c are trained, from zero, so a linear
    equation is a linear least-squares problem. This is the random feature method of Chen, Chi, E
    and Yang (2022). They draw each k independently; here they
    form a randomly shifted grid, with a sine and a cosine for each.

    It takes up to three coordinates, with every field depending on all of them. A patch has 20, 64
    or 200 features. Train it with :class:`GaussNewton`, whose matrix is then a band; with
    ``damping=1e-14``, one step solves a linear problem. :func:`solve` chooses and refines the grid
    by itself. Unless the field has many waves, it takes polynomials for the features, which are
    what waves span as they grow longer.

    Args:
        cells: By coordinate. The default, 6 for one coordinate, 3 each for two and 1 each for
            three, suits ``train``'s default points. Give at least two points for each coefficient.

    >>> from pinnlib import GaussNewton, Patches, gallery, train
    >>> case = gallery.poisson(a=4)
    >>> solution = train(case.problem, Patches(), GaussNewton(scale_rows=True), steps=40)
    >>> case.error(solution) < 1e-6
    True
    """

    cells: Mapping[str, int] | None = None

    def init(self, rng: Generator, problem: Problem) -> Ansatz:
        if reason := obstacle_to_patches(problem):
            raise ValueError(f"This problem cannot have patches: {reason}.")
        names = problem.domain.names
        given = by_name(self.cells, "cells")
        require_known(given, names, "coordinate")
        usual = CELLS[len(names)]
        cells = {name: whole_number(given.get(name, usual), f"cells[{name!r}]") for name in names}
        count = prod(own + 1 for own in cells.values()) * len(problem.fields)
        richness = RICHNESS[len(names)]
        require_room(count, richness.features, "The patches' coefficients", "Use fewer cells.")
        basis = new_basis(problem, even_axes(problem, cells), richness, rng)
        coefficients = np.zeros((basis.nodes, len(problem.fields), basis.features))
        return PatchFields(Frozen(basis), coefficients, Frozen(np.zeros((len(problem.fields), 1))))


class ClosedForm(Ansatz):
    """Fields whose every derivative has a formula, so that no jet need be carried through them."""

    def derivatives(self, points: AnyArray, indices: Iterable[Index]) -> Mapping[Index, AnyArray]:
        """These derivatives of the fields, each (fields, N)."""
        raise NotImplementedError

    def push(self, jet: Jet) -> Jet:
        found = self.derivatives(jet.value, [*jet.indices, *jet.mix])
        parts = {index: jnp.asarray(found[index]) for index in jet.indices}
        if jet.mix:
            parts[COMBINED] = reduce(add, (c * found[index] for index, c in jet.mix.items()))
        return replace(jet, parts=parts)


class PatchFields(ClosedForm):
    """What :class:`Patches` becomes when it meets a problem: offset + Σ coefficient · feature."""

    basis: Frozen[Basis]
    coefficients: np.ndarray  # (nodes, fields, features)
    offsets: Frozen[np.ndarray]  # (fields, 1)
    singular: Frozen[np.ndarray] | None = None  # (corners, features); training leaves them alone

    @property
    def knots(self) -> list[np.ndarray]:
        return [axis.knots for axis in self.basis.value.axes]

    def derivatives(self, points: AnyArray, indices: Iterable[Index]) -> dict[Index, AnyArray]:
        """These derivatives of the fields, each (fields, N)."""
        basis = self.basis.value
        indices = list(indices)
        found = basis.sums(points, self.coefficients, indices)
        if () in found:
            found[()] = found[()] + self.offsets.value
        for corner, own in zip(
            basis.corners, self.singular.value if self.singular else (), strict=True
        ):
            is_its = np.arange(self.coefficients.shape[1])[:, None] == corner.field
            for index, features in basis.at_corner(corner, points, indices).items():
                values = features @ own
                if not index and isinstance(corner, Corner) and corner.least >= 0:
                    ends = basis.at_corner(corner, corner.innermost, [()])[()] @ own
                    values = corner.held_at_apex(points, values, ends)
                found[index] = found[index] + is_its * values
        return found

    def on_host(
        self, points: np.ndarray, indices: Iterable[Index], among: Iterable[Index] = ()
    ) -> dict[Index, np.ndarray]:
        """The same by NumPy, since patches take longer to compile than to evaluate."""
        indices = list(indices)
        if not points.size:
            return {index: np.zeros((len(self.offsets.value), 0)) for index in indices}
        basis = self.basis.value
        size = max(ENTRIES // (self.coefficients[0].size * 2 ** len(points)), FEWEST_POINTS)
        if isinstance(basis, Polynomials) and isinstance(basis.degree, int):
            size = max(size, POINTS_BY_AXIS)
        order = np.argsort(
            basis.cells_at(points).astype(np.min_scalar_type(basis.cells)), stable=True
        )
        found = {index: np.empty((len(self.offsets.value), len(order))) for index in indices}
        for rows in np.array_split(order, divide_up(len(order), size)):
            for index, values in self.derivatives(points[:, rows], indices).items():
                found[index][:, rows] = values
        return found

    def only(self, rows: list[int]) -> "PatchFields":
        """Just the fields in these rows."""
        basis = self.basis.value
        kept = [k for k, corner in enumerate(basis.corners) if corner.field in rows]
        corners: list[Any] = [basis.corners[k] for k in kept]
        renumbered = tuple(replace(corner, field=rows.index(corner.field)) for corner in corners)
        return PatchFields(
            Frozen(replace(basis, corners=renumbered)),
            self.coefficients[:, rows],
            Frozen(self.offsets.value[rows]),
            Frozen(self.singular.value[kept]) if self.singular else None,
        )

    def sparse_jacobian(
        self, objective: Objective, model: Model, points: Tables
    ) -> "SparseJacobian":
        """:class:`GaussNewton` asks for this, where an ansatz has it."""
        from .sparse_jacobian import SparseJacobian

        return SparseJacobian(
            objective, model, self.basis.value, self.coefficients.shape[1], points
        )

    def _moved(self, old: Region, new: Region) -> "PatchFields":
        """The same patches, over another range: the first guess for a march's next window."""
        basis = self.basis.value
        ratios = (new.upper - new.lower) / (old.upper - old.lower)
        axes = tuple(
            replace(axis, knots=new.lower[a] + ratios[a] * (axis.knots - old.lower[a]))
            for a, axis in enumerate(basis.axes)
        )
        return replace(self, basis=Frozen(replace(basis, axes=axes)))


def highest_order(problem: Problem) -> int:
    orders = (d.order for one in problem.expressions.values() for d in one.derivatives)
    return max(orders, default=0)


def obstacle_to_patches(problem: Problem, *, one_patch: bool = False) -> str | None:
    """Why the problem cannot have a grid of patches, or even just ``one_patch``, if it cannot."""
    if len(problem.domain.names) > (MOST_FOR_ONE if one_patch else max(RICHNESS)):
        return f"a grid in over {max(RICHNESS)} coordinates would be too large"
    for name, own in problem.fields.items():
        if own != problem.domain.names:
            return f"field {name!r} depends on only some of the coordinates"
    return None


def new_basis(
    problem: Problem, axes: tuple[Axis, ...], richness: Richness | int, rng: Generator
) -> Basis:
    """Of waves, or of polynomials up to a degree.

    Its windows are just smooth enough for the problem's derivatives to have no spikes.
    """
    smoothness = max(1, highest_order(problem) - 1)
    if isinstance(richness, int):
        roles = [one.role for one in problem.domain.coordinates]
        has_grid = 1 < len(axes) <= max(RICHNESS)
        light = tuple(a for a, role in enumerate(roles) if has_grid and role is Role.PARAMETER)
        return Polynomials(axes, smoothness, richness - LIGHTER * bool(light), light)
    frequencies, choices = spread_frequencies(richness.features // 2, richness.band, len(axes), rng)
    return Waves(axes, smoothness, frequencies, choices)


def even_axes(problem: Problem, cells: Mapping[str, int]) -> tuple[Axis, ...]:
    axes = []
    for name, (low, high) in problem.domain.bounds.items():
        periodic = name in problem.domain.periodic
        count = max(cells[name], 2) if periodic else cells[name]
        axes.append(Axis(np.linspace(low, high, count + 1), periodic))
    return tuple(axes)
