"""Boxes and discs with others cut out of them, and their boundaries."""

from collections.abc import Sequence
from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np

from .._internal.aliases import AnyArray, Columns
from .._internal.frozen import assembled
from .._internal.inputs import require_known
from .._problem.region import Box, Region
from .shape import Shape, Surface, measured, thickness_of
from .solids import Face, Solid, Sphere, Wall, carved_height


class Carved(Shape):
    """The first solid less the others."""

    solids: tuple[Solid, ...]

    def height(self, points: Columns) -> AnyArray:
        return carved_height(self.solids, self._stacked(points))

    def boundary(self, *parts: Region) -> Region:
        return boundary_of(self, parts)


class FaceIndex(NamedTuple):
    solid: int
    face: int


class Boundary(Surface):
    """Some faces of such solids, where they bound what is left."""

    solids: tuple[Solid, ...]
    faces: tuple[FaceIndex, ...]
    stops: np.ndarray  # where each face's part of [0, 1] begins and ends, by its area

    def height(self, points: Columns) -> AnyArray:
        return carved_height(self.solids, self._stacked(points))

    @property
    def area(self) -> float:
        return sum(_area(self, self.solids[solid], face) for solid, face in self.faces)

    def place(self, points: Columns, unit: AnyArray) -> tuple[Columns, AnyArray]:
        moved = self._stacked(points)
        xp = unit.__array_namespace__()
        choice = unit[0]
        kept = xp.zeros(unit.shape[1], bool)
        for k, index in enumerate(self.faces):
            start = self.stops[k]
            end = self.stops[k + 1]
            on_face = self._on_face(index, moved, [(choice - start) / (end - start), *unit[1:]])
            inward = on_face - self.thickness * self._outward(index, on_face)
            # Parts of a face lie in another hole, or outside the whole.
            real = (start <= choice) & (choice < end)
            real &= carved_height(self.solids, inward) < -self.thickness / 2
            real &= abs(carved_height(self.solids, on_face)) < self.thickness / 2
            moved = xp.where(real, on_face, moved)
            kept = kept | real
        return self._by_name(moved), kept

    def normals(self, points: Columns) -> Columns:
        stacked = jnp.stack([points[name] for name in self.names])
        gaps = []
        for index in self.faces:
            solid = self.solids[index.solid]
            from_face = solid.faces[index.face].height(stacked)
            gaps.append(jnp.abs(from_face) + jnp.abs(solid.height(stacked)))
        nearest = jnp.argmin(jnp.stack(gaps), axis=0)
        normal = jnp.zeros_like(stacked)
        for k, index in enumerate(self.faces):
            normal = jnp.where(nearest == k, self._outward(index, stacked), normal)
        return {name: normal[self.names.index(name)] for name in self.space}

    def _outward(self, index: FaceIndex, points: AnyArray) -> AnyArray:
        normal = self.solids[index.solid].faces[index.face].normal(points)
        return -normal if index.solid else normal

    def _on_face(self, index: FaceIndex, points: AnyArray, unit: list[AnyArray]) -> AnyArray:
        solid = self.solids[index.solid]
        face = solid.faces[index.face]
        rows = list(points)
        used = len(face.axes) - 1
        for axis, values in zip(face.axes, face.spread(unit[:used]), strict=True):
            rows[axis] = values + 0 * rows[axis]
        for axis, share in zip(_axes_along(self, face), unit[used:], strict=True):
            rows[axis] = solid.lower[axis] + (solid.upper - solid.lower)[axis] * share
        return points.__array_namespace__().stack(rows)


def carved(region: Region, hole: Region) -> Carved:
    """``region - hole``."""
    solids = _solids_of(region)
    cut = _as_solid(hole, region)

    def is_inside(wall: Wall) -> bool:
        edge = (region.upper if wall.side > 0 else region.lower)[wall.axes]
        return bool(wall.side * (wall.position - edge) < 0)

    # Without the walls that only close it off outside, a notch leaves no false edge.
    faces = tuple(face for face in cut.faces if isinstance(face, Sphere) or is_inside(face))
    lower = np.clip(cut.lower, region.lower, region.upper)
    upper = np.clip(cut.upper, region.lower, region.upper)
    if (lower >= upper).any():
        raise ValueError(f"The shape to cut out, {hole.bounds}, lies outside the region.")
    return measured(of_solids(Carved, region, (*solids, Solid(faces, lower, upper))))


def boundary_of(region: Region, parts: Sequence[Region]) -> Boundary:
    """``region.boundary(*parts)``."""
    solids = _solids_of(region)
    if len(region.space) < 2:
        raise ValueError("In one dimension of space, name each end with at.")
    wanted = [_as_solid(part, region) for part in parts]
    faces = []
    areas = []
    for s, solid in enumerate(solids):
        for f, face in enumerate(solid.faces):
            if not wanted or any(_runs_along(region, solids, s, face, one) for one in wanted):
                faces.append(FaceIndex(s, f))
                areas.append(_area(region, solid, f))
    if not faces:
        raise ValueError("That place has no points: no part of the boundary lies there.")
    stops = np.cumsum([0, *areas]) / sum(areas)
    return measured(of_solids(Boundary, region, solids, faces=tuple(faces), stops=stops))


def of_solids[Kind: Shape](
    kind: type[Kind], box: Region, solids: tuple[Solid, ...], **more: object
) -> Kind:
    """A shape made of these solids, within a region's ranges. It has yet to be measured."""
    sides = (solids[0].upper - solids[0].lower)[space_axes(box)]
    ranges = {"coordinates": box.coordinates, "lower": box.lower, "upper": box.upper}
    own = {"solids": solids, "thickness": thickness_of(sides), "kept": 1.0}
    return assembled(kind, ranges | own | more)


def space_axes(region: Region) -> list[int]:
    return [region.names.index(name) for name in region.space]


def _axes_along(region: Region, face: Face) -> list[int]:
    return [axis for axis in space_axes(region) if axis not in face.axes]


def _area(region: Region, solid: Solid, index: int) -> float:
    face = solid.faces[index]
    return float(face.area * np.prod((solid.upper - solid.lower)[_axes_along(region, face)]))


def _solids_of(region: Region) -> tuple[Solid, ...]:
    """The region as solids, the first of which has a wall at each of its present bounds."""
    if not set(region.space) <= set(region.free):
        raise ValueError("Only a region that fills its space has holes or a boundary.")
    if not isinstance(region, Box | Carved):
        raise TypeError(f"Only a Box or a Disc can be cut, not {type(region).__name__}.")
    outer, *holes = region.solids if isinstance(region, Carved) else [None]
    walled = [region.names.index(name) for name in region.space if name not in region.periodic]
    whole = Solid.of(walled, region.lower, region.upper, outer.spheres if outer else [])
    return (whole, *filter(None, holes))


def _as_solid(part: Region, region: Region) -> Solid:
    """A box or a disc, in the region's coordinates."""
    is_whole = isinstance(part, Box) or (isinstance(part, Carved) and len(part.solids) == 1)
    if not is_whole or any(one.fixed for one in part.coordinates):
        kind = type(part).__name__
        raise TypeError(
            f"Expected a whole Box or Disc with nothing cut out of it, not this {kind}."
        )
    require_known(part.names, region.names, "coordinate")
    time = part.time
    if time and part.bounds[time] != region.bounds[time] and region.moment(time) is None:
        raise ValueError(f"A shape cannot change in time: leave {time} out of it.")
    lower = region.lower.copy()
    upper = region.upper.copy()
    axes = [region.names.index(name) for name in part.space]
    lower[axes] = part.lower[space_axes(part)]
    upper[axes] = part.upper[space_axes(part)]
    spheres = []
    for sphere in part.solids[0].spheres if isinstance(part, Carved) else []:
        own_axes = tuple(region.names.index(part.names[axis]) for axis in sphere.axes)
        spheres.append(Sphere(own_axes, sphere.centre, sphere.radius))
    return Solid.of(axes, lower, upper, spheres)


def _runs_along(region: Region, solids: Sequence[Solid], s: int, face: Face, part: Solid) -> bool:
    """Whether a face of solid ``s`` belongs to the part, and does not just share its plane."""

    def extent(*others: Solid) -> np.ndarray:
        """The lower and the upper corner of the box that these share with the whole shape."""
        boxes = (solids[0], *others)
        return np.array([np.max([b.lower for b in boxes], 0), np.min([b.upper for b in boxes], 0)])

    for k, solid in enumerate(solids):
        same_box = (extent(solid) == extent(part))[:, space_axes(region)].all()
        if same_box and eqx.tree_equal(solid.spheres, part.spheres):
            return s == k
    if not any(eqx.tree_equal(face, other) for other in part.faces):
        return False
    along = _axes_along(region, face)
    shared = extent(solids[s], part)
    if (shared[0] >= shared[1])[along].any():
        return False
    if (extent(solids[s]) != shared)[:, along].any():
        raise ValueError(
            "That shape runs along only a piece of a wall, and the domain was not made from "
            "it. Narrow the boundary with at, as in domain.boundary().at(x=(0, 0.5))."
        )
    return True
