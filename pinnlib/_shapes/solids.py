"""Walls and spheres, and the solids that they enclose: the parts from which shapes are carved.

Points have shape (coordinates, N). Everything works on NumPy arrays and on traced JAX arrays.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Self

import equinox as eqx
import numpy as np

from .._internal.aliases import AnyArray


class Wall(eqx.Module):
    """A plane across one axis. Outside is above it if ``side`` is 1, and below it if -1."""

    axes: tuple[int]
    side: int
    position: np.ndarray

    @property
    def area(self) -> float:
        return 1.0

    def height(self, points: AnyArray) -> AnyArray:
        """How far outside each point lies."""
        return self.side * (points[self.axes[0]] - self.position)

    def normal(self, points: AnyArray) -> AnyArray:
        return 0 * points + self.side * np.eye(len(points), dtype=int)[:, list(self.axes)]

    def spread(self, unit: Sequence[AnyArray]) -> list[AnyArray]:
        """Coordinates along ``axes``, from one fewer uniform numbers."""
        return [self.position]


class Sphere(eqx.Module):
    """A circle or a sphere in two or three ``axes``. It extends unchanged along the others."""

    axes: tuple[int, ...]
    centre: np.ndarray
    radius: np.ndarray

    @property
    def area(self) -> float:
        return float(2 * np.pi * self.radius * (2 * self.radius) ** (len(self.axes) - 2))

    def height(self, points: AnyArray) -> AnyArray:
        return (self._offset(points) ** 2).sum(axis=0) ** 0.5 - self.radius

    def normal(self, points: AnyArray) -> AnyArray:
        return self._offset(points) / self.radius

    def spread(self, unit: Sequence[AnyArray]) -> list[AnyArray]:
        xp = unit[0].__array_namespace__()
        angle = 2 * np.pi * unit[0]
        direction = [xp.cos(angle), xp.sin(angle)]
        if len(self.axes) == 3:
            z = 2 * unit[1] - 1
            direction = [*(part * xp.sqrt(1 - z * z) for part in direction), z]
        return [self.centre[i] + self.radius * part for i, part in enumerate(direction)]

    def _offset(self, points: AnyArray) -> AnyArray:
        embed = np.eye(len(points))[:, list(self.axes)]
        return embed @ (embed.T @ points - self.centre[:, None])


type Face = Wall | Sphere


class Solid(eqx.Module):
    """What lies inside all of some faces, and a box that holds it."""

    faces: tuple[Face, ...]
    lower: np.ndarray
    upper: np.ndarray

    @classmethod
    def of(
        cls, axes: Sequence[int], lower: np.ndarray, upper: np.ndarray, spheres: Sequence[Sphere]
    ) -> Self:
        """The spheres, and walls at the bounds along ``axes``, except where they only touch one."""
        reach = {
            (axis, side): sphere.centre[i] + side * sphere.radius
            for sphere in spheres
            for i, axis in enumerate(sphere.axes)
            for side in (-1, 1)
        }
        walls = [
            Wall((axis,), side, np.array(end[axis]))
            for axis in axes
            for side, end in ((-1, lower), (1, upper))
            if reach.get((axis, side)) != end[axis]
        ]
        return cls((*walls, *spheres), lower, upper)

    @property
    def spheres(self) -> list[Sphere]:
        return [face for face in self.faces if isinstance(face, Sphere)]

    def height(self, points: AnyArray) -> AnyArray:
        heights = [face.height(points) for face in self.faces]
        return reduce(points.__array_namespace__().maximum, heights, 0 * points[0] - np.inf)


def carved_height(solids: Sequence[Solid], points: AnyArray) -> AnyArray:
    """How far each point lies outside the first solid less the others."""
    outer, *holes = (solid.height(points) for solid in solids)
    return reduce(points.__array_namespace__().maximum, (-hole for hole in holes), outer)
