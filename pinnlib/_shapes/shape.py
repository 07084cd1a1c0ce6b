"""Regions that are not boxes, and their surfaces. A new kind says what it keeps of a box."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from .._internal.aliases import AnyArray, Columns
from .._internal.frozen import changed
from .._internal.lattice import lattice
from .._problem.place import Points
from .._problem.region import Region

RAREST = 1e-3  # the least share of its box that a place may fill; fewer would take too many draws
TRIALS = 2**15  # points, with which that share is measured to about a thousandth
SPARE_POINTS = 50  # so that even a few points are almost surely found among the candidates
THICKNESS = 1e-4  # of the box's shortest side: a point this near a surface is on it
MARGIN = 1e-2  # of that thickness: a point no farther outside is inside, as float32 may leave it


class Shape(Region):
    """The part of a box where :meth:`height` is negative. Its points come by rejection.

    A subclass defines ``height``. Its constructor sets its own fields, and then calls this one
    with the ranges of the box, as for a :class:`Box`. ``at``, ``across`` and ``grid`` then work.
    To have a boundary, it overrides ``boundary`` to return a :class:`Surface`.
    """

    thickness: np.ndarray
    # The share of the candidates that belong, so that a fixed number is enough, as compiled code
    # needs. It is rounded down to a power of √2, so that similar shapes share their code.
    kept: float

    def __init__(self, *, periodic: Sequence[str] = (), **ranges: ArrayLike) -> None:
        super().__init__(periodic=periodic, **ranges)
        self.thickness = thickness_of((self.upper - self.lower)[np.isin(self.names, self.space)])
        self.kept = _rounded_share(self)

    def height(self, points: AnyArray) -> AnyArray:
        """About how far outside each point lies: (coordinates, N) to (N,). It is negative inside.

        It gets NumPy arrays and traced JAX arrays, so use arithmetic alone, or the functions of
        ``points.__array_namespace__()``.
        """
        raise NotImplementedError

    @property
    def measure(self) -> float:
        return super().measure * _share(self)

    def candidates(self, unit: AnyArray) -> tuple[AnyArray, AnyArray]:
        points, _ = super().candidates(unit)
        return points, self.height(points) <= MARGIN * self.thickness

    def from_unit(self, unit: AnyArray) -> Columns:
        xp = unit.__array_namespace__()
        dimension, count = unit.shape
        copies = int((1 + SPARE_POINTS / count) / self.kept) + 1
        shifts = np.random.default_rng(0).random((dimension, copies))
        shifted = (unit[:, None, :] + shifts[:, 1:, None]) % 1
        more = xp.concatenate([unit, shifted.reshape(dimension, -1)], axis=1)
        points, belongs = self.candidates(more)
        rank = xp.cumsum(belongs)
        chosen = xp.searchsorted(rank, xp.arange(count) % rank[-1] + 1)
        return dict(zip(self.names, points[:, chosen], strict=True))

    def contains(self, columns: Mapping[str, AnyArray]) -> np.ndarray:
        points = np.stack(np.broadcast_arrays(*(columns[name] for name in self.names)))
        heights = np.asarray(self.height(points.reshape(len(points), -1)))
        return heights.reshape(points.shape[1:]) <= MARGIN * self.thickness

    def on_boundary(self, columns: Mapping[str, AnyArray]) -> np.ndarray:
        heights = np.asarray(self.height(np.stack([columns[name] for name in self.names])))
        return super().on_boundary(columns) | (abs(heights) <= self.thickness)

    def _changed(self, **changes: object) -> Self:
        return measured(changed(self, **changes))


class Surface(Shape):
    """A curve in a plane, or a surface in space, with normals. It lasts through all of time.

    A subclass defines :meth:`place`, :meth:`normals` and :attr:`area`. Its constructor sets its
    own fields, and then calls this one with the ranges of a box that holds it, such as
    ``**domain.bounds``. ``at`` can then narrow it.
    """

    def place(self, points: AnyArray, unit: AnyArray) -> tuple[AnyArray, AnyArray | bool]:
        """Move points of the box onto the surface, and say which of them are to be kept.

        ``points`` has shape (coordinates, N); keep its row of time. ``unit`` has a row of uniform
        numbers in [0, 1) for each dimension of the surface. The points that are kept must be
        uniform by area. As in :meth:`Shape.height`, the arrays are NumPy's or JAX's.
        """
        raise NotImplementedError

    def normals(self, points: Columns) -> Columns:
        """The outward unit normal at these points: a column for each coordinate of space."""
        raise NotImplementedError

    @property
    def area(self) -> float:
        """The length or area in space that :meth:`place` covers, before any point is dropped."""
        raise NotImplementedError

    def height(self, points: AnyArray) -> AnyArray:
        return 0 * points[0]  # unless a subclass knows better, any given point passes

    @property
    def free(self) -> tuple[str, ...]:
        return tuple(name for name in super().free if name != self.space[-1])

    @property
    def measure(self) -> float:
        others = np.isin(self.names, [name for name in self.free if name not in self.space])
        return self.area * float(np.prod(self.upper - self.lower, where=others)) * _share(self)

    def normal_names(self, space: Sequence[str]) -> tuple[str, ...]:
        return self.space

    def candidates(self, unit: AnyArray) -> tuple[AnyArray, AnyArray]:
        in_box, _ = Region.candidates(self, unit)
        rows = np.array([self.names.index(name) for name in self.space[:-1]])
        points, kept = self.place(in_box, unit[rows])
        lower = self.lower[:, None]
        upper = self.upper[:, None]
        margin = MARGIN * self.thickness
        within = ((lower - margin <= points) & (points <= upper + margin)).all(axis=0)
        return unit.__array_namespace__().clip(points, lower, upper), kept & within

    def at(self, **where: ArrayLike) -> Self:
        for name, value in where.items():
            if name in self.space and not np.ndim(value):
                raise ValueError(f"On a boundary, give {name!r} a range; or use the domain's at.")
        return super().at(**where)

    def grid(self, **counts: int) -> Points:
        raise ValueError("A boundary has no grid. Give train a design, such as Grid(100).")


def thickness_of(sides: np.ndarray) -> np.ndarray:
    return np.array(THICKNESS * sides.min())


def measured[Kind: Shape](shape: Kind) -> Kind:
    """The same shape, knowing what share of its candidates it keeps."""
    return changed(shape, kept=_rounded_share(shape))


def _share(shape: Shape) -> float:
    _, belongs = shape.candidates(lattice(len(shape.names), TRIALS))
    return float(np.mean(np.asarray(belongs)))


def _rounded_share(shape: Shape) -> float:
    share = _share(shape)
    if share < RAREST:
        raise ValueError(
            f"That place has no points, or fills under {RAREST:.1%} of the box around it."
        )
    return 2 ** (np.floor(2 * np.log2(share)) / 2).item()
