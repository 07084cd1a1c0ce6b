"""Places where a residual should vanish: shapes, their parts, and given points."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array

from .._internal.inputs import real_array, real_number, require_aligned, require_known, whole_number
from .._shapes.solids import Shape, Solid, Sphere

Columns = dict[str, Any]
"""Points as a table: one array of shape (N,) for each coordinate and data column."""


class Place(eqx.Module):
    """Where a term applies."""

    @property
    def data_names(self) -> tuple[str, ...]:
        """The columns that :meth:`expand` supplies, other than a region's coordinates."""
        raise NotImplementedError

    @property
    def fills_domain(self) -> bool:
        """Whether every coordinate varies freely here, as for an equation."""
        return False

    def expand(self, points: Columns) -> Columns:
        """The table on which the residual is evaluated, for these points of the place."""
        return points

    def combine(self, values: Array) -> Array:
        """Map values on the expanded table (last axis) linearly back to one for each point."""
        return values


class Points(Place):
    """Given points with data columns: ``Points(t=times, x=0.5, measured=values)``.

    Columns may be lists, arrays of shape (N,) or (N, 1), pandas Series, or grids of one shape.
    Series must share their index. A single number stands for every row. Columns ``n_x``, ``n_y``,
    ... give the outward normal, and so make ``u_n`` available.
    """

    columns: Columns

    def __init__(self, **columns: Any) -> None:
        require_aligned(columns)
        arrays = {name: real_array(values, f"Column {name!r}") for name, values in columns.items()}
        sized = {name: np.atleast_1d(a.squeeze()) for name, a in arrays.items() if a.ndim}
        longest = max(sized, key=lambda name: sized[name].size, default="")
        shape = sized[longest].shape if sized else (1,)
        for name, array in sized.items():
            if array.shape != shape:
                missing = f": its row {array.size} is missing" * (array.size < sized[longest].size)
                clash = f"Column {name!r} has shape {array.shape}, but {longest!r} has {shape}"
                raise ValueError(f"{clash}{missing}.")
        if not arrays or 0 in shape:
            raise ValueError("Points has no points: give it at least one column with one row.")
        self.columns = {
            name: np.broadcast_to(sized.get(name, array), shape).flatten()
            for name, array in arrays.items()
        }

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    @property
    def data_names(self) -> tuple[str, ...]:
        return tuple(self.columns)


class Region(Place):
    """A :class:`Box` or a :class:`Disc`, one less another, or a part of any of these."""

    names: tuple[str, ...]
    lower: Any
    upper: Any
    periodic: tuple[str, ...] = ()
    fixed: tuple[str, ...] = ()
    sides: tuple[tuple[str, int], ...] = ()  # the edges that the region lies on: (name, ±1)
    paired: str | None = None
    shape: Shape | None = None  # what is left of the box, if not all

    @property
    def free(self) -> tuple[str, ...]:
        """The coordinates that vary over the region."""
        return tuple(n for n in self.names if n not in self.fixed and n != self.paired)

    @property
    def fills_domain(self) -> bool:
        return self.free == self.names

    @property
    def bounds(self) -> dict[str, tuple[float, float]]:
        """The range of each coordinate."""
        return {n: (float(self.lower[i]), float(self.upper[i])) for i, n in enumerate(self.names)}

    @property
    def normal(self) -> dict[str, int]:
        """The outward normal in space, if the region lies on just one edge in space.

        On a :meth:`boundary` it varies, and each component is given as 1.
        """
        if self.shape and self.shape.surface:
            return {self.names[axis]: 1 for axis in self.shape.space}
        sides = {name: side for name, side in self.sides if name != "t"}
        if len(sides) != 1:
            return {}
        return {name: sides.get(name, 0) for name in self.names if name != "t"}

    @property
    def data_names(self) -> tuple[str, ...]:
        return tuple(f"n_{name}" for name in self.normal)

    def at(self, **where: Any) -> "Region":
        """Fix coordinates, as in ``at(x=0)``, or narrow them, as in ``at(x=(0, 0.5))``."""
        on_boundary = [name for name in self.normal if self.shape and self.shape.surface]
        require_known(where, [*self.free, *on_boundary], "free coordinate")
        lower, upper, fixed, sides = self.lower.copy(), self.upper.copy(), self.fixed, self.sides
        for name, value in where.items():
            axis, (low, high) = self.names.index(name), self.bounds[name]
            if np.ndim(value):
                start, end = _range(name, value)
            elif name in on_boundary:
                raise ValueError(f"On a boundary, give {name!r} a range; or use the domain's at.")
            else:
                start = end = real_number(value, f"at({name}=...)")
                fixed += (name,)
            rounding = 1e-12 * (high - low) + 4e-16 * max(abs(low), abs(high))
            if start < low - rounding or end > high + rounding:
                raise ValueError(f"at({name}={value}) is outside the range [{low:g}, {high:g}].")
            if start == end and name not in self.periodic:
                edges = ((low, -1), (high, 1))
                sides += tuple((name, side) for e, side in edges if abs(start - e) <= rounding)
            lower[axis], upper[axis] = np.clip((start, end), low, high)
        periodic = tuple(name for name in self.periodic if name not in where)
        return self._changed(lower=lower, upper=upper, periodic=periodic, fixed=fixed, sides=sides)

    def __sub__(self, hole: "Region") -> "Region":
        """This region without a box or a disc, which may leave out coordinates such as ``t``."""
        shape, cut = self._as_shape(), self._solid(hole)
        # Without the walls that only close it off outside, a notch leaves no false edge.
        inner = lambda w: w.side * (w.position - (self.upper if w.side > 0 else self.lower)[w.axes])
        faces = tuple(face for face in cut.faces if isinstance(face, Sphere) or inner(face) < 0)
        lower, upper = (np.clip(end, self.lower, self.upper) for end in (cut.lower, cut.upper))
        if (lower >= upper).any():
            raise ValueError(f"The shape to cut out, {hole.bounds}, lies outside the region.")
        return self._changed(shape=Shape((*shape.solids, Solid(faces, lower, upper)), shape.space))

    def boundary(self, *parts: "Region") -> "Region":
        """The whole boundary in space, or only where it runs along the given boxes or discs."""
        shape = self._as_shape()
        if len(shape.space) < 2:
            raise ValueError("In one dimension of space, name each end with at.")
        surface = shape.with_surface([self._solid(part) for part in parts])
        # A surface has one free coordinate fewer; the last stands for the one that it lacks.
        return self._changed(shape=surface, fixed=(*self.fixed, self.names[shape.space[-1]]))

    def contains(self, columns: Mapping[str, np.ndarray]) -> np.ndarray:
        """For points within the bounds, whether each is in the shape too."""
        points = np.stack(np.broadcast_arrays(*(columns[name] for name in self.names)))
        if self.shape is None:
            return np.ones(points.shape[1:], bool)
        return self.shape.contains(points.reshape(len(points), -1)).reshape(points.shape[1:])

    def _changed(self, **changes: Any) -> "Region":
        parts = {part.name: getattr(self, part.name) for part in fields(self)} | changes
        shape = parts["shape"] and parts["shape"].measured(parts["lower"], parts["upper"])
        return Region(**parts | {"shape": shape})

    def _as_shape(self) -> Shape:
        """The region as solids, the first of which has a wall at each of its present bounds."""
        if {*self.fixed, self.paired} - {"t", None}:
            raise ValueError("Only a region that fills its space has holes or a boundary.")
        outer, *holes = self.shape.solids if self.shape else [None]
        space = tuple(axis for axis, name in enumerate(self.names) if name != "t")
        walled = [axis for axis in space if self.names[axis] not in self.periodic]
        spheres = [face for face in (outer.faces if outer else ()) if isinstance(face, Sphere)]
        return Shape((Solid.of(walled, self.lower, self.upper, spheres), *holes), space)

    def _solid(self, part: "Region") -> Solid:
        """A box or a disc, in this region's coordinates."""
        if not isinstance(part, Region) or part.fixed or (part.shape and part.shape.solids[1:]):
            raise TypeError(f"Expected a Box or a Disc with nothing cut out of it, not {part!r}.")
        require_known(part.names, self.names, "coordinate")
        lower, upper = self.lower.copy(), self.upper.copy()
        axes = {i: self.names.index(name) for i, name in enumerate(part.names) if name != "t"}
        lower[[*axes.values()]], upper[[*axes.values()]] = part.lower[[*axes]], part.upper[[*axes]]
        if "t" in part.names and part.bounds["t"] != self.bounds["t"] and "t" not in self.fixed:
            raise ValueError("A shape cannot change in time: leave t out of it.")
        spheres = [
            Sphere(tuple(axes[axis] for axis in face.axes), face.centre, face.radius)
            for face in (part.shape.solids[0].faces if part.shape else ())
            if isinstance(face, Sphere)
        ]
        return Solid.of([*axes.values()], lower, upper, spheres)

    def clipped(self, name: str, low: float, high: float) -> "Region":
        """The same kind of place, with one coordinate pushed into a range."""
        chosen, ends = np.array(self.names) == name, lambda region: [region.lower, region.upper]
        pushed = [np.where(chosen, np.clip(end, low, high), end) for end in ends(self)]
        return eqx.tree_at(ends, self, pushed)

    def across(self, name: str) -> "Region":
        """Pair opposite edges: a term there is its value at the upper edge less that at the lower.

        ``Term(domain.across("x"), lambda u, u_x: (u, u_x))`` states periodicity as a penalty.
        """
        require_known([name], self.free, "free coordinate")
        if self.paired:
            raise ValueError(f"This place is already paired across {self.paired!r}.")
        return self._changed(paired=name)

    def grid(self, **counts: int) -> Points:
        """Evenly spaced points, ends included: ``grid(t=100, x=256)``."""
        require_known(counts, self.free, "free coordinate")
        if self.shape and self.shape.surface:
            raise ValueError("A boundary has no grid. Give train a design, such as Grid(100).")
        if missing := [name for name in self.free if name not in counts]:
            raise ValueError(f"grid needs a number of points for {missing[0]!r}.")
        axes = [
            np.linspace(low, high, whole_number(counts.get(name, 1), f"grid({name}=...)"))
            for name, (low, high) in self.bounds.items()
        ]
        columns = dict(zip(self.names, np.meshgrid(*axes, indexing="ij"), strict=True))
        inside = self.contains(columns)
        return Points(**{name: column[inside] for name, column in columns.items()})

    def from_unit(self, unit: Any) -> Columns:
        """Map points of the unit cube, shape (coordinates, N), onto the region."""
        if self.shape:
            points = self.shape.from_unit(unit, self.lower, self.upper)
        else:
            points = self.lower[:, None] + (self.upper - self.lower)[:, None] * unit
        return dict(zip(self.names, points, strict=True))

    def candidates(self, unit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each point's own image, shape (coordinates, N), and whether the region holds it."""
        if self.shape:
            return self.shape.candidates(unit, self.lower, self.upper)
        return np.stack([*self.from_unit(unit).values()]), np.ones(unit.shape[1], bool)

    def on_boundary(self, columns: Mapping[str, np.ndarray]) -> np.ndarray:
        """Whether each point lies on the boundary in space, or at the earliest time."""
        points = np.stack([columns[name] for name in self.names])
        unit = (points - self.lower[:, None]) / (self.upper - self.lower)[:, None]
        rounding = 1e-6  # of data kept in float32
        in_space = np.array(self.names)[:, None] != "t"
        found = ((unit < rounding) | ((unit > 1 - rounding) & in_space)).any(axis=0)
        return found | self.shape.on_surface(points) if self.shape else found

    def require_inside(self, columns: Mapping[str, np.ndarray], advice: str = "") -> None:
        """Refuse the first point outside the region, allowing for data rounded to float32."""
        self.require_within_bounds(columns, advice)
        if self.shape and (outside := np.flatnonzero(~self.contains(columns))).size:
            where = ", ".join(f"{name}={columns[name][outside[0]]:g}" for name in self.names)
            raise ValueError(f"Row {outside[0]}, at {where}, is outside the shape.{advice}")

    def require_within_bounds(self, columns: Mapping[str, np.ndarray], advice: str = "") -> None:
        for name, (low, high) in self.bounds.items():
            slack = 1e-6 * min(max(abs(low), abs(high)), 100 * (high - low) or np.inf)
            outside = np.flatnonzero((columns[name] < low - slack) | (columns[name] > high + slack))
            if outside.size:
                raise ValueError(
                    f"Column {name!r} holds {columns[name][outside[0]]} in row {outside[0]}, "
                    f"outside the range [{low:g}, {high:g}].{advice}"
                )

    def expand(self, points: Columns) -> Columns:
        if self.paired:
            axis, size = self.names.index(self.paired), len(points[self.paired])
            edges = jnp.repeat(jnp.stack([self.upper[axis], self.lower[axis]]), size)
            points = {name: jnp.tile(c, 2) for name, c in points.items()} | {self.paired: edges}
        if self.shape and self.shape.surface:
            normal = self.shape.normal(jnp.stack([points[name] for name in self.names]))
            return points | {f"n_{self.names[axis]}": normal[axis] for axis in self.shape.space}
        ones = jnp.ones_like(points[self.names[0]])
        return points | {f"n_{name}": side * ones for name, side in self.normal.items()}

    def combine(self, values: Array) -> Array:
        return jnp.subtract(*jnp.split(values, 2, axis=-1)) if self.paired else values


class Box(Region):
    """A product of ranges: ``Box(t=(0, 1), x=(-1, 1), periodic=["x"])``.

    The coordinate ``t`` is time. Periodic coordinates are built into the network exactly.
    """

    def __init__(self, *, periodic: Sequence[str] = (), **ranges: Any) -> None:
        if not ranges:
            raise ValueError("A Box needs at least one range, as in Box(x=(0, 1)).")
        self.periodic = (periodic,) if isinstance(periodic, str) else tuple(periodic)
        require_known(self.periodic, ranges, "coordinate")
        self.names = tuple(ranges)
        self.lower, self.upper = np.array([_range(name, r) for name, r in ranges.items()]).T


class Disc(Region):
    """A disc about a centre: ``Disc(x=0.25, y=0.5, radius=0.125)``.

    Three numbers make a ball. A coordinate that is given a range, as in ``t=(0, 1)`` or
    ``z=(0, 2)``, extends the shape along it. Cut one shape out of another with ``-``.

    >>> from pinnlib import Disc
    >>> ring = Disc(x=0, y=0, radius=2) - Disc(x=0, y=0, radius=0.5)
    >>> len(ring.grid(x=5, y=5))
    12
    """

    def __init__(self, *, radius: float, **coordinates: Any) -> None:
        radius = real_number(radius, "radius", positive=True)
        centre = {n: real_number(v, f"{n!r}") for n, v in coordinates.items() if not np.ndim(v)}
        if len(centre) not in (2, 3) or "t" in centre:
            raise ValueError("A Disc needs a centre in two or three coordinates of space.")
        coordinates |= {name: (c - radius, c + radius) for name, c in centre.items()}
        box = Box(**coordinates)
        self.names, self.lower, self.upper = box.names, box.lower, box.upper
        axes = tuple(map(box.names.index, centre))
        sphere = Sphere(axes, np.array([*centre.values()]), np.array(radius))
        shape = Shape((Solid((sphere,), box.lower, box.upper),), box._as_shape().space)
        self.shape = shape.measured(box.lower, box.upper)


def _range(name: str, value: Any) -> tuple[float, float]:
    if np.shape(value) != (2,):
        raise ValueError(f"The range of {name!r} must be a pair (lower, upper), not {value!r}.")
    if any(isinstance(end, float | np.floating) and np.isinf(end) for end in value):
        raise ValueError(
            f"The range of {name!r} is infinite. Cut it where the solution has settled, or map it "
            f"onto a finite one, as s = {name} / (1 + |{name}|) does, and state the equation in s."
        )
    low, high = (real_number(end, f"Each end of the range of {name!r}") for end in value)
    if low >= high:
        fault = "empty" if low == high else "reversed"
        raise ValueError(f"The range of {name!r}, ({low:g}, {high:g}), is {fault}.")
    return low, high
