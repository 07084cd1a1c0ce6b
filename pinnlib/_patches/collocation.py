"""A term on the host: its points in every cell, and its rows of the Jacobian.

A residual depends on the coefficients only through its arguments, such as u and u_xx. So a row is
Σ (∂r/∂argument) × (that derivative of the basis), and only those slopes are ever compiled.
"""

from collections.abc import Callable, Iterable, Mapping
from itertools import pairwise
from math import prod

import numpy as np
from numpy.random import Generator

from .._internal.aliases import AnyArray
from .._internal.indices import Index
from .._internal.lattice import lattice
from .._internal.slopes import residuals_and_slopes
from .._problem.problem import Problem
from .._problem.region import Region
from .._shapes.shape import Surface
from .._train.evaluation import read
from .banded import Rows
from .basis import Basis

type Table = dict[str, np.ndarray]
type Fields = Callable[[np.ndarray, Iterable[Index]], Mapping[Index, np.ndarray]]
"""From points, shape (coordinates, N), to these derivatives of the fields, each (fields, N)."""

OVERSAMPLING = 2.5  # points for each coefficient, so that a fit cannot hide between them
EDGE_POINTS = 2  # times as dense on an edge, where a fit has no neighbours to hold it
SURFACE_POINTS = 4  # times those of an edge, since a surface can be all sides at once


def points_in_cells(
    region: Region, basis: Basis, rng: Generator, oversampling: float = OVERSAMPLING
) -> Table:
    """As many points in each cell that the region meets, however small the cell is."""
    names = region.names
    free = [names.index(name) for name in region.free]
    if not free:
        return _as_table(region.sample(1, rng))
    crossed = prod(basis.axes[a].nodes for a in free)
    along = (oversampling * basis.features) ** (len(free) / len(names))
    count = int(crossed * along * (1 if region.fills_domain else EDGE_POINTS))
    unit = np.zeros((len(names), count * (SURFACE_POINTS if isinstance(region, Surface) else 1)))
    unit[free] = (lattice(len(free), unit.shape[1]) + rng.random((len(free), 1))) % 1
    if isinstance(region, Surface):
        return _as_table(region.from_unit(unit))
    for a in free:
        low, high = region.bounds[names[a]]
        knots = np.unique(np.clip(basis.axes[a].knots, low, high))
        unit[a] = np.interp(unit[a], np.linspace(0, 1, len(knots)), (knots - low) / (high - low))
    points, belongs = region.candidates(unit)
    if not belongs.any():
        return _as_table(region.sample(count, rng))
    return dict(zip(names, np.asarray(points)[:, belongs], strict=True))


def _as_table(columns: Mapping[str, object]) -> Table:
    return {name: np.asarray(column, np.float64) for name, column in columns.items()}


class Collocation:
    """One term at fixed points, sorted by cell.

    Attributes:
        points: Shape (coordinates, copies × N). A term across two edges has two copies.
        features: By derivative, the whitened basis there, shape (copies × N, patches, features).
    """

    def __init__(
        self,
        problem: Problem,
        name: str,
        points: Mapping[str, AnyArray],
        basis: Basis,
        ranks: np.ndarray,
        whitening: np.ndarray,
    ) -> None:
        self.expression = problem.expressions[name]
        self.place = problem.terms[name].place
        self.field_count = len(problem.fields)
        self.width = basis.features
        self.count = len(points[problem.domain.names[0]])
        table = _as_table(self.place.expand(dict(points)))
        stacked = np.stack([table[name] for name in problem.domain.names])
        self.copies = stacked.shape[1] // self.count
        nodes = self._side_by_side(ranks[basis.nodes_at(stacked)])
        order = np.lexsort(nodes.T)
        nodes = nodes[order]
        changes = np.flatnonzero(np.diff(nodes, axis=0).any(axis=1))
        self.edges = np.concatenate([[0], changes + 1, [self.count]])
        self.nodes = nodes[self.edges[:-1]]
        order = np.concatenate([order + copy * self.count for copy in range(self.copies)])
        self.table = {name: column[order] for name, column in table.items()}
        self.points = stacked[:, order]
        self.features = {
            index: (plain.reshape(-1, self.width) @ whitening).reshape(plain.shape)
            for index, plain in basis.derivatives(self.points, self.expression.indices).items()
        }

    def arguments(self, fields: Mapping[Index, np.ndarray]) -> Table:
        """The residual's arguments, given the derivatives of the fields at the points."""
        return {d.name: read(d, fields, self.table) for d in self.expression.derivatives}

    def fields(self, blocks: np.ndarray) -> dict[Index, np.ndarray]:
        """The derivatives of the fields that these coefficients, (blocks, features), give."""
        by_node = blocks.reshape(-1, self.field_count, blocks.shape[1])
        found = {index: np.empty((self.field_count, len(f))) for index, f in self.features.items()}
        for copy, own in enumerate(np.split(self.nodes, self.copies, axis=1)):
            edges = self.edges + copy * self.count
            for nodes, (first, last) in zip(own, pairwise(edges), strict=True):
                coefficients = np.swapaxes(by_node[nodes], 0, 1).reshape(self.field_count, -1)
                for index, features in self.features.items():
                    flat = features[first:last].reshape(last - first, -1)
                    found[index][:, first:last] = coefficients @ flat.T
        return found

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
        by_field: dict[int, np.ndarray] = {}
        signs = np.repeat([1, -1][: self.copies], self.count)
        for d in self.expression.derivatives:
            slope = signs * scales[d.field] * slopes[d.name][component]
            if not slope.any():
                continue
            factors = [self.table[name] for name in d.factors] or [np.ones(())]
            for index, factor in zip(d.indices, factors, strict=True):
                part = (factor * slope)[:, None, None] * self.features[index]
                part += by_field.get(d.field, 0)
                by_field[d.field] = part
        border = np.zeros((self.count, len(unknowns)))
        for k, (name, scale) in enumerate(unknowns.items()):
            if name in slopes:
                border[:, k] = scale * self.combined(slopes[name][component])
        if not by_field:
            return Rows(
                np.zeros((self.count, 0, self.width)), self.nodes[:, :0], self.edges, border
            )
        values = [self._side_by_side(part) for part in by_field.values()]
        blocks = np.hstack([self.field_count * self.nodes + field for field in by_field])
        return Rows(
            values[0] if len(values) == 1 else np.hstack(values), blocks, self.edges, border
        )

    def _side_by_side(self, array: np.ndarray) -> np.ndarray:
        return array if self.copies == 1 else np.hstack(np.split(array, self.copies))
