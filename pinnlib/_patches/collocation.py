"""A term on the host: its residuals, and its rows of the Jacobian.

A residual depends on the coefficients only through its arguments, such as u and u_xx. So a row is
Σ (∂r/∂argument) × (that derivative of the basis), and only those slopes are ever compiled.
"""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .._internal.aliases import AnyArray
from .._internal.indices import Index
from .._internal.slopes import residuals_and_slopes
from .._problem.problem import Problem
from .._shapes.integral import Integral
from .._train.evaluation import read
from .banded import Rows, Step, runs_of
from .basis import Basis
from .network import ENTRIES, FEWEST_POINTS
from .points import Table, as_table
from .singular import Corner

KEPT_ENTRIES = 2**26  # of a term's basis, 512 MiB; a larger one is worked out anew at each use


class _Piece(NamedTuple):
    """Points in one cell, and by derivative the whitened basis there, (N, patches, features)."""

    run: int
    rows: slice
    features: dict[Index, AnyArray]


class Collocation:
    """One term at fixed points, sorted by cell.

    Attributes:
        points: Shape (coordinates, copies × N). A term across two edges has two copies.
    """

    def __init__(
        self,
        problem: Problem,
        name: str,
        points: Mapping[str, AnyArray],
        basis: Basis,
        ranks: np.ndarray,
        whitening: np.ndarray | None,
    ) -> None:
        self.expression = problem.expressions[name]
        self.field_count = len(problem.fields)
        self.width = basis.features
        table = as_table(problem.terms[name].place.expand(dict(points)))
        stacked = np.stack([table[name] for name in problem.domain.names])
        is_paired = getattr(problem.terms[name].place, "paired", None)
        self.count = stacked.shape[1] // (2 if is_paired else 1)
        self.copies = stacked.shape[1] // self.count
        nodes = self._side_by_side(ranks[basis.nodes_at(stacked)])
        order, self.edges, self.nodes = runs_of(nodes)
        order = np.concatenate([order + copy * self.count for copy in range(self.copies)])
        self.table = {name: column[order] for name, column in table.items()}
        self.order = order
        self.points = stacked[:, order]
        self.basis = basis
        self.whitening = whitening
        self.patches = nodes.shape[1] // self.copies  # that cover each point
        entries = len(order) * self.patches * self.width * len(set(self.expression.indices))
        self.kept = list(self._made_anew()) if entries <= KEPT_ENTRIES else None
        self.singular: dict[int, dict[Index, AnyArray]] = {}  # by corner, while there is room

    def _of_corner(self, k: int, *, keep: bool = False) -> dict[Index, AnyArray]:
        """Those derivatives of its features that the term takes."""
        if k in self.singular:
            return self.singular[k]
        corner = self.basis.corners[k]
        own = [d for d in self.expression.derivatives if d.field == corner.field]
        indices = {index for d in own for index in d.indices}
        found = self.basis.at_corner(corner, self.points, indices) if own else {}
        kept = sum(part.size for one in self.singular.values() for part in one.values())
        if keep and kept < KEPT_ENTRIES:
            self.singular[k] = found
        return found

    def clear_of_corners(self, share: float) -> np.ndarray | bool:
        """Whether each row's point is over this share of its region's size from every corner."""
        found: np.ndarray | bool = True
        for corner in (one for one in self.basis.corners if isinstance(one, Corner)):
            offsets = self.points[:, : self.count] - np.array(corner.apex)[:, None]
            found = found & (np.linalg.norm(offsets, axis=0) > share * corner.reach)
        return found

    def arguments(self, fields: Mapping[Index, np.ndarray]) -> Table:
        """The residual's arguments, given the derivatives of the fields at the points."""
        return {d.name: read(d, fields, self.table) for d in self.expression.derivatives}

    def fields(self, step: Step) -> dict[Index, np.ndarray]:
        """The derivatives of the fields that these parameters give."""
        by_node = step.blocks.reshape(-1, self.field_count, self.width)
        by_copy = np.vstack(np.split(self.nodes, self.copies, axis=1))
        shape = (self.field_count, self.points.shape[1])
        found = {index: np.empty(shape) for index in self.expression.indices}
        for run, rows, features in self.kept or self._made_anew():
            coefficients = np.swapaxes(by_node[by_copy[run]], 0, 1).reshape(self.field_count, -1)
            for index, own in features.items():
                found[index][:, rows] = coefficients @ own.reshape(len(own), -1).T
        of_corners = singular_part(step, self.basis)
        for k, (corner, own) in enumerate(zip(self.basis.corners, of_corners, strict=True)):
            for index, values in self._of_corner(k, keep=True).items():
                found[index][corner.field] += values @ own
        return found

    def _made_anew(self) -> Iterator[_Piece]:
        """The basis at the points. It is worked out for as many at a time as stay in the cache."""
        shifts = self.count * np.arange(self.copies)[:, None]
        edges = np.append(self.edges[:-1] + shifts, self.points.shape[1])
        size = max(ENTRIES // (self.patches * self.width), FEWEST_POINTS)
        for first in range(0, edges[-1], size):
            last = min(first + size, edges[-1])
            found = self.basis.derivatives(self.points[:, first:last], self.expression.indices)
            if self.whitening is not None:
                found = {index: plain @ self.whitening for index, plain in found.items()}
            cuts = [first, *edges[(first < edges) & (edges < last)], last]
            for a, b in pairwise(cuts):
                run = int(np.searchsorted(edges, a, "right")) - 1
                parts = {index: own[a - first : b - first] for index, own in found.items()}
                yield _Piece(run, slice(a, b), parts)

    def linearised(
        self, arguments: Table, shared: Mapping[str, np.ndarray]
    ) -> tuple[np.ndarray, Table]:
        """The residuals and their slopes at each copy, all of shape (components, copies × N)."""
        return residuals_and_slopes(self.expression, self.table | arguments, shared)

    def combined(self, values: np.ndarray) -> np.ndarray:
        """One value for each point, along the last axis."""
        if self.copies == 1:
            return values
        upper, lower = np.split(values, 2, axis=-1)
        return upper - lower

    def rows(
        self, slopes: Table, component: int, scales: np.ndarray, unknowns: Mapping[str, float]
    ) -> Rows:
        """One component's rows, in parameters that are divided by these scales."""
        signs = np.repeat([1, -1][: self.copies], self.count)
        by_field: dict[int, list[tuple[Index, np.ndarray]]] = {}
        for d in self.expression.derivatives:
            if slopes[d.name][component].any():
                slope = signs * scales[d.field] * slopes[d.name][component]
                factors = [self.table[name] for name in d.factors] or [np.ones(())]
                for index, factor in zip(d.indices, factors, strict=True):
                    by_field.setdefault(d.field, []).append((index, factor * slope))
        values = np.zeros((self.points.shape[1], len(by_field), self.patches, self.width))
        for _, rows, features in self.kept or self._made_anew():
            for k, own in enumerate(by_field.values()):
                for index, slope in own:
                    values[rows, k] += slope[rows, None, None] * features[index]
        if self.copies > 1:
            values = np.concatenate(np.split(values, self.copies), axis=2)
        size = self.basis.corner_features
        is_taken = np.array([corner.field in by_field for corner in self.basis.corners], bool)
        border = np.zeros((self.points.shape[1], len(unknowns) + size * is_taken.sum()))
        for k, (name, scale) in enumerate(unknowns.items()):
            if name in slopes:
                border[:, k] = scale * signs * slopes[name][component]
        for k, taken in enumerate(np.flatnonzero(is_taken).tolist()):
            first = len(unknowns) + k * size
            features = self._of_corner(taken)
            for index, slope in by_field[self.basis.corners[taken].field]:
                border[:, first : first + size] += slope[:, None] * features[index]
        if self.copies > 1:
            border = np.add(*np.split(border, 2))
        blocks = np.hstack(
            [self.nodes[:, :0], *(self.field_count * self.nodes + f for f in by_field)]
        )
        values = values.reshape(self.count, blocks.shape[1], self.width)
        touches = np.append(np.ones(len(unknowns), bool), is_taken.repeat(size))
        return Rows(values, blocks, self.edges, border, touches=touches)

    def _side_by_side(self, array: np.ndarray) -> np.ndarray:
        return array if self.copies == 1 else np.hstack(np.split(array, self.copies))


class Sums(Collocation):
    """A term that is an integral. Each of its rows is a weighted sum of the integrand's."""

    def __init__(
        self,
        problem: Problem,
        name: str,
        points: Mapping[str, AnyArray],
        basis: Basis,
        ranks: np.ndarray,
        whitening: np.ndarray | None,
    ) -> None:
        super().__init__(problem, name, points, basis, ranks, whitening)
        place = problem.terms[name].place
        assert isinstance(place, Integral)
        self.sums = len(points[problem.domain.names[0]])
        node, self.owner = np.divmod(self.order, self.sums)
        self.weights = place.weights[node]

    def clear_of_corners(self, share: float) -> bool:
        return True

    def combined(self, values: np.ndarray) -> np.ndarray:
        return np.array([np.bincount(self.owner, self.weights * row) for row in values])

    def rows(
        self, slopes: Table, component: int, scales: np.ndarray, unknowns: Mapping[str, float]
    ) -> Rows:
        plain = super().rows(slopes, component, scales, unknowns).with_whole_border()
        every = np.arange(self.basis.nodes * self.field_count)
        values = np.zeros((self.sums, len(every), self.width))
        border = np.zeros((self.sums, plain.border.shape[1]))
        # Each integral's largest part in one cell.
        largest = np.full(self.sums, -1.0)
        part = Rows(
            np.zeros((self.sums, *plain.values.shape[1:])),
            np.zeros((self.sums, plain.blocks.shape[1]), int),
            np.arange(self.sums + 1),
            border.copy(),
        )
        for touched, (a, b) in zip(plain.blocks, pairwise(plain.edges), strict=True):
            owners = np.unique(self.owner[a:b])
            weights = (self.owner[a:b] == owners[:, None]) * self.weights[a:b]
            sums = np.tensordot(weights, plain.values[a:b], 1)
            own_border = weights @ plain.border[a:b]
            np.add.at(values, (owners[:, None], touched), sums)
            border[owners] += own_border
            sizes = np.sum(sums**2, axis=(1, 2))
            is_larger = sizes > largest[owners]
            rows = owners[is_larger]
            largest[rows] = sizes[is_larger]
            part.values[rows] = sums[is_larger]
            part.blocks[rows] = touched
            part.border[rows] = own_border[is_larger]
        return Rows(values, every[None], np.array([0, self.sums]), border, part)


def singular_part(step: Step, basis: Basis) -> np.ndarray:
    """The end of the border, shape (corners, features)."""
    shape = (len(basis.corners), basis.corner_features)
    return step.border[len(step.border) - shape[0] * shape[1] :].reshape(shape)
