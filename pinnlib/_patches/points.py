"""Where a term is taken, so that every cell and every corner has its share of points."""

from collections.abc import Iterable, Mapping
from math import prod
from typing import Any

import numpy as np
from numpy.random import Generator

from .._internal.lattice import lattice
from .._methods.windows import HANDOVER, handed_over, lives
from .._problem.problem import Problem
from .._problem.region import Region
from .._shapes.boundary import Boundary
from .._shapes.shape import Surface
from .._train.evaluation import read
from .basis import MANY_AXES, Basis
from .enrichment import near_corners, near_holes
from .fields import Fields
from .ridged import Ridged

type Table = dict[str, np.ndarray]

OVERSAMPLING = 2.5  # points for each coefficient, so that a fit cannot hide between them
EDGE_POINTS = 2  # times as dense on an edge, where a fit has no neighbours to hold it
SURFACE_POINTS = 1.5  # times those of an edge, since a surface crosses its cells at any slant
ONE_PATCH = 0.6  # of the usual points, in many coordinates, where the edges hold much of the fit
EDGE_SHARE = 0.6  # and of those on each edge
POOL = 2**12  # points of a surface, which show the cells that it crosses
MORE_DRAWS = 4  # times as many, in the cells that a wall cuts
CROSSING = 6  # points on an edge for each degree across a layer, which may cross it twice
LAYER_POOL = 4  # even points for each that is wanted in a layer; about one is near enough


def term_points(region: Region, basis: Basis, rng: Generator) -> Table:
    table = points_in_cells(region, basis, rng)
    if isinstance(basis, Ridged) and region.free:
        crowd = _in_layer(region, basis, rng)
    elif basis.corners:
        crowd = (near_corners if len(basis.axes) == 2 else near_holes)(region, basis, rng)
    else:
        return table
    return {
        name: np.append(table[name], own) for name, own in zip(region.names, crowd, strict=True)
    }


def _in_layer(region: Region, basis: Ridged, rng: Generator) -> np.ndarray:
    """Points at every scale of the distance from its curve."""
    count = int(OVERSAMPLING * basis.features if region.fills_domain else CROSSING * basis.across)
    pool = as_table(region.sample(LAYER_POOL * count, rng))
    _, points, _ = basis.drawn_in(np.stack([pool[name] for name in region.names]))
    return points[:, :count]


def points_in_cells(region: Region, basis: Basis, rng: Generator) -> Table:
    """As many points in each cell that the region meets, however small the cell is."""
    names = region.names
    free = [names.index(name) for name in region.free]
    if not free:
        return as_table(region.sample(1, rng))
    along = (OVERSAMPLING * basis.features) ** (len(free) / len(names))
    along *= 1 if region.fills_domain else EDGE_POINTS
    if basis.cells == 1 and len(names) >= MANY_AXES:
        share = OVERSAMPLING * (1 if region.fills_domain else EDGE_SHARE) * ONE_PATCH
        return as_table(region.sample(int(share * basis.features), rng))
    if isinstance(region, Surface):
        return _on_surface(region, basis, SURFACE_POINTS * along, rng)
    count = int(along * nodes_along(region, basis, free))
    return _inside(region, basis, free, count, rng)


def nodes_along(region: Region, basis: Basis, axes: Iterable[int]) -> int:
    """How many patches the box around a region meets, along these axes."""
    count = 1
    for a in axes:
        knots = basis.axes[a].knots
        cells = np.sum((knots[1:] > region.lower[a]) & (knots[:-1] < region.upper[a]))
        count *= min(int(cells) + 1, basis.axes[a].nodes)
    return count


def even_in_cells(region: Region, basis: Basis, count: int, rng: Generator) -> Table:
    """About ``count`` points over the cells, less those that fall outside the region."""
    unit = _by_cell(region, basis, list(range(len(region.names))), count, rng)
    points, belongs = _drawn(region, unit)
    return dict(zip(region.names, points[:, belongs], strict=True))


def _inside(region: Region, basis: Basis, free: list[int], count: int, rng: Generator) -> Table:
    """A cell that a wall cuts has all the features of a whole one, so it is given more draws."""
    points, belongs = _drawn(region, _by_cell(region, basis, free, count, rng))
    if belongs.all():
        return dict(zip(region.names, points, strict=True))
    cells = basis.cells_at(points)
    lacking: Any = np.bincount(cells, ~belongs, basis.cells)
    unit = _by_cell(region, basis, free, MORE_DRAWS * count, rng)
    in_box, _ = Region.candidates(region, unit)
    is_wanted = lacking[basis.cells_at(np.asarray(in_box))] > 0
    more, is_kept = _drawn(region, unit[:, is_wanted])
    more = more[:, is_kept]
    if getattr(region, "cover", None) or not belongs.any():  # so thin that those hardly meet it
        some = as_table(region.sample(count, rng))
        more = np.hstack([more, [*some.values()]])
    cells = basis.cells_at(more)
    order: Any = np.argsort(cells, kind="stable")
    earlier_in_cell = np.arange(len(order)) - np.searchsorted(cells[order], cells[order])
    more = more[:, order[earlier_in_cell < lacking[cells[order]]]]
    return dict(zip(region.names, np.hstack([points[:, belongs], more]), strict=True))


def _drawn(region: Region, unit: np.ndarray) -> tuple[Any, Any]:
    """Its candidates, and which of them belong, on the host."""
    points, belongs = region.candidates(unit)
    return np.asarray(points), np.asarray(belongs)


def _by_cell(
    region: Region, basis: Basis, axes: list[int], count: int, rng: Generator
) -> np.ndarray:
    """Points of the unit cube that are even among the cells along these axes."""
    unit: Any = np.zeros((len(region.names), count))
    if axes:
        unit[axes] = (lattice(len(axes), count) + rng.random((len(axes), 1))) % 1
    for a in axes:
        low, high = region.bounds[region.names[a]]
        knots: Any = np.unique(basis.axes[a].knots.clip(low, high))
        shares = (knots - low) / (high - low)
        unit[a] = np.interp(unit[a], np.linspace(0, 1, len(knots)), shares)
    return unit


def _on_surface(surface: Surface, basis: Basis, each: float, rng: Generator) -> Table:
    """About ``each`` points for every cell that it crosses, drawn near those of an even pool."""
    names = surface.names
    first, *rest = (names.index(name) for name in surface.space if name in surface.free)
    others = [names.index(name) for name in surface.free if name not in surface.space]
    size = POOL * 4 ** len(rest)
    # However small a face is, as a hole may be, it is in the pool and counts for one cell more.
    stops = surface.stops if isinstance(surface, Boundary) else np.array([0, 1])
    edges: Any = np.union1d(np.linspace(0, 1, size + 1), stops)
    pool: Any = np.zeros((len(names), len(edges) - 1))
    pool[first] = (edges[1:] + edges[:-1]) / 2
    pool[rest] = lattice(1 + len(rest), len(edges) - 1)[1:]
    points, belongs = _drawn(surface, pool)
    areas: Any = surface.area * np.diff(edges)
    cells: Any = np.where(belongs, areas * _crossed(surface, basis, points), 0)
    face: Any = np.searchsorted(stops[1:-1], pool[first], "right")
    cells += belongs / np.bincount(face, belongs).clip(1)[face]
    counted: Any = np.append(0, np.cumsum(cells))
    count = int(each * counted[-1] * prod(basis.axes[a].nodes for a in others))
    shares: Any = (np.arange(count) + 1 / 2) / count * counted[-1]
    unit = _by_cell(surface, basis, others, count, rng)
    unit[first] = np.interp(shares, counted, edges)
    aside: Any = (rng.random((len(rest), count)) - 1 / 2) / size ** (1 / (1 + len(rest)))
    unit[rest] = (pool[rest][:, np.searchsorted(counted, shares) - 1] + aside) % 1
    points, belongs = _drawn(surface, unit)
    return dict(zip(names, points[:, belongs], strict=True))


def _crossed(surface: Surface, basis: Basis, points: np.ndarray) -> np.ndarray:
    """Cells for each unit of its area: Σₐ |nₐ| over a cell's area across axis a."""
    normals = surface.normals(dict(zip(surface.names, points, strict=True)))
    widths: dict[str, Any] = {
        name: np.diff(axis.knots)[axis.cell_of(x)]
        for name, axis, x in zip(surface.names, basis.axes, points, strict=True)
        if name in surface.space
    }
    lengths: list[Any] = [np.abs(normals[name]) * width for name, width in widths.items()]
    return np.sum(lengths, axis=0) / np.prod([*widths.values()], axis=0)


def handover_points(problem: Problem, basis: Basis, earlier: Fields, rng: Generator) -> Table:
    """The table by which a window goes on from the earlier fields, with points in every cell."""
    time = str(problem.domain.time)
    moment = problem.tables[HANDOVER].columns[time][0]
    table = term_points(problem.domain.at(**{time: moment}), basis, rng)
    state = problem.expressions[HANDOVER]
    parts = earlier(np.stack([table[name] for name in problem.domain.names]), state.indices)
    values = {handed_over(d.name): read(d, parts, table) for d in state.derivatives}
    return table | values | lives(problem, table)


def as_table(columns: Mapping[str, object]) -> Table:
    return {name: np.asarray(column, np.float64) for name, column in columns.items()}
