"""Which corners and holes get singular features, and the knots and points that those need."""

from collections.abc import Sequence
from copy import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from .._internal.lattice import lattice
from .._internal.parts import distinct_homes
from .._internal.place_checks import trial_points, within_bounds
from .._internal.precision import precision
from .._problem.problem import Problem
from .._problem.region import Region
from .._shapes import corners as geometry
from .._shapes.bodies import Sphere
from .._shapes.boundary import Boundary
from .._shapes.integral import Integral
from .._shapes.shape import Surface
from .basis import Axis, Basis, Singular
from .holes import Hole
from .singular import NEAREST, Corner, power_for

WALL_POINTS = 48  # along each wall, about four for each degree in r
FARTHEST = 0.05  # of the reach, up to where points crowd the apex
INNER_POINTS = 2  # for each feature
OBTUSE = 2.0  # radians, from where a change of condition makes the slope infinite
MOST_FEATURES = 2500  # over all corners; each is a dense column
SMALL_HOLE = 0.1  # of the longer side, for its radius; a few cells can follow a larger one
MOST_FOR_HOLES = 3200  # features, enough for thirty at a rough degree
CROWDED = 6  # radii from a hole's centre, up to where points crowd it
FADE = (0.45, 0.9)  # of the way to where θ jumps: the knots that are added if none will do
LEAST_WHOLE = 0.25  # of that way, before fading begins
NEAR_KNOT = 0.15  # of it: such a knot is moved, and no sliver is made beside it


class Candidate(NamedTuple):
    """One corner, with its features for each field that lives there."""

    corners: tuple[Corner, ...]
    is_sure: bool  # whether it is singular for nearly any data


@precision("float64")
def candidates(problem: Problem) -> list[Candidate]:
    """The widest first. Only a steady problem in a plane has any."""
    domain = problem.domain
    if len(domain.names) != 2 or domain.space != domain.names or domain.periodic:
        return []
    least = _least_powers(problem)
    found = []
    for home, fields in distinct_homes(problem):
        reach = geometry.size_of(home)
        inside = np.dot([1, 1j], [*trial_points(home).values()])
        for wedge in geometry.wedges(home, _edges(problem, fields)):
            first = Corner(
                field=fields[0],
                apex=(wedge.apex.real, wedge.apex.imag),
                inward=(wedge.inward.real, wedge.inward.imag),
                angle=wedge.angle,
                widest=max(
                    wedge.angle / 2,
                    float(abs(np.angle((inside - wedge.apex) / wedge.inward)).max()),
                ),
                reach=reach,
                least=0,
                gap=wedge.gap if np.isfinite(wedge.gap) else None,
                walls=_wall_points(home, wedge),
            )
            own = tuple(replace(first, field=field, least=least[field]) for field in fields)
            is_sure = wedge.angle > (OBTUSE if wedge.changes else np.pi)
            found.append(Candidate(own, is_sure))
    return sorted(found, key=lambda one: -one.corners[0].angle)


def small_holes(problem: Problem) -> tuple[Hole, ...]:
    """The smallest first, for each field. Only a plane with time needs any."""
    domain = problem.domain
    if len(domain.names) != 3 or len(domain.space) != 2 or not domain.time or domain.periodic:
        return ()
    first, second = map(domain.names.index, domain.space)
    span = np.array(domain.bounds[domain.time])
    found: dict[object, Hole] = {}
    for home, fields in distinct_homes(problem):
        walls = [place for place in problem.regions.values() if isinstance(place, Boundary)]
        faces = [one.face for wall in walls for one in wall.sides]
        side = (home.upper - home.lower)[[first, second]].max()
        for face in (one for one in faces if isinstance(one, Sphere) and len(one.names) == 2):
            x, y = (float(face.centre[face.names.index(name)]) for name in domain.space)
            centre = np.array([[x], [y], span[:1]])
            columns = dict(zip([*domain.space, domain.time], centre, strict=True))
            is_small = face.radius < SMALL_HOLE * side
            if is_small and within_bounds(home, columns)[0] and not home.contains(columns)[0]:
                hole = Hole(0, (first, second), (x, y), float(face.radius), span)
                found |= {(field, x, y): replace(hole, field=field) for field in fields}
    return tuple(sorted(found.values(), key=lambda hole: hole.radius))


def _edges(problem: Problem, fields: Sequence[int]) -> list[Region]:
    """The curves on which these fields have conditions, each once."""
    found = {}
    for name, place in problem.regions.items():
        is_curve = len(place.free) == 1 and not (place.paired or isinstance(place, Integral))
        if is_curve and any(d.field in fields for d in problem.expressions[name].derivatives):
            found[id(place)] = place
    return list(found.values())


def _least_powers(problem: Problem) -> list[int]:
    """A field of an equation of order 2m keeps m - 1 derivatives bounded; a pressure, one fewer.

    Lower powers would let in solutions of infinite energy, and so make the answer not unique.
    """
    orders = np.zeros(len(problem.fields), int)
    for name in problem.equations:
        for d in problem.expressions[name].derivatives:
            orders[d.field] = max(orders[d.field], d.order)
    highest = max(orders.max() // 2 - 1, 0)
    return np.maximum(highest - (orders.max() - orders), -1).tolist()


def _wall_points(home: Region, wedge: geometry.Wedge) -> np.ndarray:
    """They are even in r^α. Those that miss the wall, where another comes near, are left out."""
    reach = geometry.size_of(home)
    power = power_for(wedge.angle)
    farthest = min(FARTHEST, wedge.gap / reach / 2)
    radii = reach * np.linspace(NEAREST**power, farthest**power, WALL_POINTS) ** (1 / power)
    heights = geometry.heights_of(home)
    points = geometry.arms(heights, wedge.apex, wedge.inward, radii)
    points = points[:, (abs(heights(points)) < geometry.CLEAR * reach).all(axis=0)]
    return np.stack([points.real, points.imag], axis=1)


def enriched(basis: Basis, corners: Sequence[Singular], *, are_apart: bool = False) -> Basis:
    """With as many of these corners as it can afford, and the knots between which they fade.

    It can afford all if they ``are_apart``, on many small parts.
    """
    if not corners:
        return basis
    if holes := [one for one in corners if isinstance(one, Hole)]:
        span = basis.axes[holes[0].time].knots[[0, -1]]
        holes = holes[: MOST_FOR_HOLES // basis.corner_features]
        return replace(basis, corners=tuple(replace(hole, span=span) for hole in holes))
    corners = [one for one in corners if isinstance(one, Corner)]
    corners = corners if are_apart else corners[: MOST_FEATURES // basis.corner_features]
    axes = list(basis.axes)
    for corner in corners:
        if corner.gap and not _fade(corner, axes):
            axis, start, way = _way_out(corner)
            for share in FADE:
                knots = axes[axis].knots
                is_near = abs(knots - start - share * way) < NEAR_KNOT * abs(way)
                is_near[[0, -1]] = False
                axes[axis] = Axis(np.union1d(knots[~is_near], [start + share * way]))
    fades = [_fade(corner, axes) for corner in corners]
    kept = [replace(c, fade=f) for c, f in zip(corners, fades, strict=True) if f or not c.gap]
    return replace(basis, axes=tuple(axes), corners=tuple(kept))


def _way_out(corner: Corner) -> tuple[int, float, float]:
    """The axis along which the ray runs most, where it starts on that, and how far it goes."""
    axis = int(np.argmax(np.abs(corner.inward)))
    return axis, corner.apex[axis], -corner.inward[axis] * (corner.gap or 0)


def _fade(corner: Corner, axes: Sequence[Axis]) -> tuple[int, float, float] | None:
    """The last whole cell before the ray comes back in."""
    if not corner.gap:
        return None
    axis, start, way = _way_out(corner)
    shares = (axes[axis].knots - start) / way
    knots = axes[axis].knots[(shares > LEAST_WHOLE) & (shares <= 1)][:: int(np.sign(way))]
    return (axis, float(knots[-2]), float(knots[-1])) if len(knots) > 1 else None


def near_holes(region: Region, basis: Basis, rng: Generator) -> np.ndarray:
    """The region's points that crowd each hole, evenly in log r, shape (coordinates, N)."""
    found = [np.empty((len(region.names), 0))]
    holes = {one.apex: one for one in basis.corners if isinstance(one, Hole)}.values()
    for hole in () if isinstance(region, Surface) or region.paired else holes:
        count = basis.corner_features * (INNER_POINTS if region.fills_domain else 1)
        shares, turns, times = (lattice(3, count) + rng.random((3, 1))) % 1
        z = complex(*hole.apex) + hole.radius * CROWDED**shares * np.exp(2j * np.pi * turns)
        points = np.empty((3, count))
        points[list(hole.plane)] = [z.real, z.imag]
        points[hole.time] = np.interp(times, [0, 1], region.bounds[region.names[hole.time]])
        columns = dict(zip(region.names, points, strict=True))
        found.append(points[:, within_bounds(region, columns) & region.contains(columns)])
    return np.hstack(found)


def near_corners(region: Region, basis: Basis, rng: Generator) -> np.ndarray:
    """The region's points that crowd each apex, shape (coordinates, N)."""
    found = [np.empty(0, complex)]
    corners = [one for one in basis.corners if isinstance(one, Corner)]
    for corner in {(one.apex, one.inward): one for one in corners}.values():
        walls = corner.walls[:, 0] + 1j * corner.walls[:, 1]
        apex = complex(*corner.apex)
        radii = abs(walls[0] - apex)
        beyond = corner.apex - np.clip(corner.apex, region.lower, region.upper)
        if not len(radii) or np.linalg.norm(beyond) > radii[-1]:
            continue
        if region.fills_domain:
            count = INNER_POINTS * basis.corner_features
            shares, turns = (lattice(2, count) + rng.random((2, 1))) % 1
            rows = shares * (len(radii) - 1)
            r = np.interp(rows, range(len(radii)), radii**corner.power) ** (1 / corner.power)
            sides = np.angle((walls - apex) / complex(*corner.inward))
            first, last = (np.interp(r, radii, side) for side in sides)
            points = apex + complex(*corner.inward) * r * np.exp(
                1j * (first + turns * (last - first))
            )
            found.append(points[geometry.heights_of(region)(points) < 0])
        elif len(region.free) == 1 and not region.paired:
            # So near the apex, a point would pass for one of either wall. Farther ones decide.
            ring = min(int(np.searchsorted(radii, geometry.RING * corner.reach)), len(radii) - 1)
            judged = walls[:, np.maximum(np.arange(len(radii)), ring)]
            found.append(walls.ravel()[geometry.holds(region, judged.ravel())])
    points = np.concatenate(found)
    return np.stack([points.real, points.imag])
