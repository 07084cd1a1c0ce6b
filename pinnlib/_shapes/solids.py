"""Boxes and balls with others cut out: what lies inside them, and points on their surfaces.

Points have shape (coordinates, N). Everything works on NumPy arrays and on traced JAX arrays.
"""

import dataclasses
from collections.abc import Sequence
from functools import reduce
from typing import Any

import equinox as eqx
import numpy as np

RAREST = 1e-3  # the least share of its bounding box that a place may fill
TRIALS = 2**15


def lattice(dimension: int, count: int) -> np.ndarray:
    """Evenly spread points of the unit cube, from a generalised golden ratio (Roberts, 2018)."""
    root = np.roots([1, *[0] * (dimension - 1), -1, -1]).real.max()
    return np.outer(root ** -np.arange(1.0, dimension + 1), np.arange(count)) % 1


class Wall(eqx.Module):
    """A plane across one axis. Outside is above it if ``side`` is 1, and below it if -1."""

    axes: tuple[int]
    side: int
    position: Any

    @property
    def area(self) -> float:
        return 1.0

    def height(self, points: Any) -> Any:
        """How far outside each point lies."""
        return self.side * (points[self.axes[0]] - self.position)

    def normal(self, points: Any) -> Any:
        return 0 * points + self.side * (np.arange(len(points)) == self.axes[0])[:, None]

    def spread(self, unit: Sequence[Any]) -> list[Any]:
        """Coordinates along ``axes``, from one fewer uniform numbers."""
        return [self.position]


class Sphere(eqx.Module):
    """A circle or a sphere in two or three ``axes``. It extends unchanged along the others."""

    axes: tuple[int, ...]
    centre: Any
    radius: Any

    @property
    def area(self) -> float:
        return 2 * np.pi * self.radius * (2 * self.radius) ** (len(self.axes) - 2)

    def height(self, points: Any) -> Any:
        return (self._offset(points) ** 2).sum(axis=0) ** 0.5 - self.radius

    def normal(self, points: Any) -> Any:
        return self._offset(points) / self.radius

    def spread(self, unit: Sequence[Any]) -> list[Any]:
        xp, angle = unit[0].__array_namespace__(), 2 * np.pi * unit[0]
        direction = [xp.cos(angle), xp.sin(angle)]
        if len(self.axes) == 3:
            z = 2 * unit[1] - 1
            direction = [*(part * xp.sqrt(1 - z * z) for part in direction), z]
        return [self.centre[i] + self.radius * part for i, part in enumerate(direction)]

    def _offset(self, points: Any) -> Any:
        embed = np.eye(len(points))[:, list(self.axes)]
        return embed @ (embed.T @ points - self.centre[:, None])


class Solid(eqx.Module):
    """What lies inside all of some faces, and a box that holds it."""

    faces: tuple[Wall | Sphere, ...]
    lower: Any
    upper: Any

    @classmethod
    def of(cls, axes: Sequence[int], lower: Any, upper: Any, spheres: Sequence[Sphere]) -> "Solid":
        """The spheres, and walls at the bounds along ``axes``, except where they only touch one."""
        reach = {
            (axis, side): s.centre[i] + side * s.radius
            for s in spheres
            for i, axis in enumerate(s.axes)
            for side in (-1, 1)
        }
        walls = [
            Wall((axis,), side, np.array(end[axis]))
            for axis in axes
            for side, end in ((-1, lower), (1, upper))
            if reach.get((axis, side)) != end[axis]
        ]
        return cls((*walls, *spheres), lower, upper)

    def height(self, points: Any) -> Any:
        heights = [face.height(points) for face in self.faces]
        return reduce(points.__array_namespace__().maximum, heights, 0 * points[0] - np.inf)


class Shape(eqx.Module):
    """The first solid less the others; or, if there is a ``surface``, part of its boundary.

    Uniform points come by rejection. The share that is kept is measured once, so that a fixed
    number of candidates is enough, as compiled code needs.
    """

    solids: tuple[Solid, ...]
    space: tuple[int, ...]
    surface: tuple[tuple[int, int], ...] = ()  # (solid, face)
    areas: Any = None  # where each face's part of [0, 1] begins and ends
    kept: float = 1.0

    def height(self, points: Any) -> Any:
        outer, *holes = (solid.height(points) for solid in self.solids)
        return reduce(points.__array_namespace__().maximum, (-hole for hole in holes), outer)

    def contains(self, points: Any) -> Any:
        """Whether each point is inside, allowing for data rounded to float32."""
        return self.height(points) <= 1e-2 * self._thickness

    def on_surface(self, points: Any) -> Any:
        return abs(self.height(points)) <= self._thickness

    def with_surface(self, parts: Sequence[Solid]) -> "Shape":
        """The boundary; only where it runs along one of the ``parts``, if any are given."""
        surface = tuple(
            (s, f)
            for s, solid in enumerate(self.solids)
            for f, face in enumerate(solid.faces)
            if not parts or any(self._runs_along(s, face, part) for part in parts)
        )
        if not surface:
            raise ValueError("That place has no points: no part of the boundary lies there.")
        areas = []
        for s, f in surface:
            solid, face = self.solids[s], self.solids[s].faces[f]
            along = [axis for axis in self.space if axis not in face.axes]
            areas.append(face.area * np.prod((solid.upper - solid.lower)[along]))
        return dataclasses.replace(self, surface=surface, areas=np.cumsum([0, *areas]) / sum(areas))

    def measured(self, lower: np.ndarray, upper: np.ndarray) -> "Shape":
        """The same shape, knowing what share of the candidates within these bounds it keeps."""
        kept = self.candidates(lattice(len(lower), TRIALS), lower, upper)[1].mean()
        if kept < RAREST:
            raise ValueError(
                f"That place has no points, or fills under {RAREST:.1%} of the box around it."
            )
        return dataclasses.replace(self, kept=2 ** (np.floor(2 * np.log2(kept)) / 2).item())

    def from_unit(self, unit: Any, lower: Any, upper: Any) -> Any:
        """As many uniform points of the shape as ``unit`` has of the unit cube."""
        xp, (dimension, count) = unit.__array_namespace__(), unit.shape
        shifts = np.random.default_rng(0).random((dimension, int((1 + 50 / count) / self.kept) + 1))
        shifted = (unit[:, None, :] + shifts[:, 1:, None]) % 1
        more = xp.concatenate([unit, shifted.reshape(dimension, -1)], axis=1)
        points, good = self.candidates(more, lower, upper)
        rank = xp.cumsum(good)
        return points[:, xp.searchsorted(rank, xp.arange(count) % rank[-1] + 1)]

    def normal(self, points: Any) -> Any:
        """The outward normal at points of the surface."""
        xp = points.__array_namespace__()
        gaps = [
            abs(self.solids[s].faces[f].height(points)) + abs(self.solids[s].height(points))
            for s, f in self.surface
        ]
        nearest = xp.argmin(xp.stack(gaps), axis=0)
        return sum((nearest == k) * self._outward(k, points) for k in range(len(gaps)))

    def _runs_along(self, s: int, face: Wall | Sphere, part: Solid) -> bool:
        """Whether a face of solid ``s`` belongs to the part, and does not just share its plane."""
        if same := [k for k, solid in enumerate(self.solids) if self._is_same(solid, part)]:
            return s == same[0]
        if not any(eqx.tree_equal(face, other) for other in part.faces):
            return False
        along = [axis for axis in self.space if axis not in face.axes]
        own, shared = self._extent(self.solids[s]), self._extent(self.solids[s], part)
        if (shared[0] >= shared[1])[along].any():
            return False
        if (own != shared)[:, along].any():
            raise ValueError(
                "That shape runs along only a piece of a wall, and the domain was not made from "
                "it. Narrow the boundary with at, as in domain.boundary().at(x=(0, 0.5))."
            )
        return True

    def _is_same(self, solid: Solid, part: Solid) -> bool:
        """Whether two solids are one and the same, within the box that holds the shape."""
        spheres = [[f for f in one.faces if isinstance(f, Sphere)] for one in (solid, part)]
        same_box = (self._extent(solid) == self._extent(part))[:, self.space].all()
        return bool(same_box and eqx.tree_equal(*spheres))

    def _extent(self, *solids: Solid) -> np.ndarray:
        """The lower and the upper corner of the box that the solids share with the whole shape."""
        boxes = (self.solids[0], *solids)
        return np.array([np.max([b.lower for b in boxes], 0), np.min([b.upper for b in boxes], 0)])

    @property
    def _thickness(self) -> Any:
        box = self.solids[0]
        return 1e-4 * (box.upper - box.lower)[np.array(self.space)].min()

    def _outward(self, k: int, points: Any) -> Any:
        solid, face = self.surface[k]
        return (-1 if solid else 1) * self.solids[solid].faces[face].normal(points)

    def candidates(self, unit: Any, lower: Any, upper: Any) -> tuple[Any, Any]:
        """Points in the bounds or on the faces, and whether each belongs to the shape."""
        xp, points = unit.__array_namespace__(), lower[:, None] + (upper - lower)[:, None] * unit
        if not self.surface:
            return points, self.contains(points)
        good, choice = xp.zeros(unit.shape[1], bool), unit[self.space[0]]
        for k, (s, f) in enumerate(self.surface):
            start, end = self.areas[k], self.areas[k + 1]
            numbers = [(choice - start) / (end - start), *(unit[a] for a in self.space[1:-1])]
            on_face = self._on_face(self.solids[s], self.solids[s].faces[f], points, numbers)
            inward = on_face - self._thickness * self._outward(k, on_face)
            real = (self.height(inward) < -self._thickness / 2) & (start <= choice) & (choice < end)
            real &= abs(self.height(on_face)) < self._thickness / 2
            points, good = xp.where(real, on_face, points), good | real
        margin = 1e-2 * self._thickness
        within = (lower[:, None] - margin <= points) & (points <= upper[:, None] + margin)
        return xp.clip(points, lower[:, None], upper[:, None]), good & within.all(axis=0)

    def _on_face(self, solid: Solid, face: Wall | Sphere, points: Any, unit: list[Any]) -> Any:
        rows, used = list(points), len(face.axes) - 1
        for axis, values in zip(face.axes, face.spread(unit[:used]), strict=True):
            rows[axis] = values + 0 * rows[axis]
        along = [axis for axis in self.space if axis not in face.axes]
        for axis, share in zip(along, unit[used:], strict=True):
            rows[axis] = solid.lower[axis] + (solid.upper - solid.lower)[axis] * share
        return points.__array_namespace__().stack(rows)
