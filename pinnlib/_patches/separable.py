"""The exact inverse, on a series, of one field's equation and conditions with mean coefficients.

In space it is Galerkin's method, on the series that meet the walls' conditions. The equation is a
sum over the axes, so their eigenvectors turn it into one small system in time for each mode: the
fast diagonalisation method. In time the last initial condition is weak, as in the discontinuous
Galerkin method, which damps whatever a window is too long to follow.
"""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
import scipy.linalg

from .._internal.indices import Index
from .modes import Modes, Operator, end_row, modes_of
from .series_grid import Grid
from .spectral import (
    along,
    as_precise,
    at_end,
    at_points,
    between_points,
    from_points,
    from_rest,
    spike,
)

SKEW = 1e8  # a worse condition of the eigenvectors, as in a strong flow, leaves too few digits
EVEN = 1e-12  # of a coefficient: one that varies by less is constant but for rounding
DAMPING = 3.0  # of a window's highest frequency, for each unit of relative spread in inertia ...
MOST_DAMPING = 1.5  # ... up to this; at a contrast of 20, it saves two thirds of the iterations

type OwnSlopes = Mapping[Index, Any]
"""A residual's slope in each derivative of its own field: at the points, or as one number."""


class Separable:
    """``grids`` and ``slopes`` are for the equation, and then for each condition.

    Attributes:
        rests: What it leaves out of each one's slopes: their variation, mixed and tangential
            derivatives, and a flow that is too strong or too uneven for its mean to help.
    """

    triangles: list[np.ndarray]

    def __init__(self, time: int, grids: Sequence[Grid], slopes: Sequence[OwnSlopes]) -> None:
        inside = grids[0]
        self.axes = inside.axes
        self.degrees = inside.degrees
        self.time = time
        self.faces = [grid.face for grid in grids]
        self.order = max(len(index) for index in slopes[0] if set(index) <= {time})
        self.lead = slopes[0].get((time,) * self.order, 0.0)
        self.divisor = self._divisor(slopes[0])
        self.means = [self._equation_means(slopes[0], inside.weights)]
        for grid, own in zip(grids[1:], slopes[1:], strict=True):
            pure = [index for index in own if set(index) <= {grid.face.axis}]
            self.means.append({index: mean_of(own[index], grid.weights) for index in pure})
        self.modes = {a: self._modes(a) for a in range(len(self.axes)) if a != time}
        self.rests = [_less(slopes[0], self.means[0], self.divisor)]
        self.rests += map(_less, slopes[1:], self.means[1:])
        self._prepare_time()

    def solve(self, residuals: Sequence[np.ndarray | None], dtype: Any) -> np.ndarray:
        """The values that have these residuals at the points. None stands for zero."""
        time = self.time
        inside = residuals[0]
        if inside is None:
            inside = np.zeros(np.add(self.degrees, 1), dtype)
        state = self._joined(residuals, time, dtype)
        if state is not None:
            state = along(self.misses, state, time)
            jump = along(self.jump, state.take([-1], time), time)
            inside = inside + as_precise(self.lead, jump) * jump
        if np.ndim(self.divisor):
            inside = inside / as_precise(self.divisor, inside)
        first = None if state is None or self.order == 1 else state.take([0], time)
        lifts = []
        for a, modes in self.modes.items():
            given = self._joined(residuals, a, dtype)
            if given is None:
                continue
            for b in self.modes.keys() & range(a):  # along an edge, the earlier wall holds
                given = along(self.modes[b].free, given, b)
            lifts.append(along(modes.lift, given, a))
            inside = inside - self._on_lift(given, a)
            if self.order == 2:
                own = along(modes.lift, along(self.start, given, time), a)
                first = -own if first is None else first - own
        targets = along(self.tests, inside, time)
        if first is not None:
            targets += along(self.last_test, first, time)
        return reduce(np.add, lifts, self._inverted(targets))

    def _on_lift(self, given: np.ndarray, a: int) -> np.ndarray:
        """The equation's residual for the series that has these conditions along an axis."""
        modes = self.modes[a]
        across = along(self.in_time, given, self.time)
        for b in self.modes.keys() - {a}:
            across += along(self.modes[b].operator, given, b)
        both = np.hstack([modes.lift, modes.operator @ modes.lift])
        return along(both, np.concatenate([across, given], a), a)

    def _inverted(self, targets: np.ndarray) -> np.ndarray:
        """Each mode's system in time, by substitution in the triangles that they share."""
        targets = np.moveaxis(targets, self.time, 0)
        for k, modes in enumerate(self.modes.values(), start=1):
            targets = along(modes.into, targets, k)
        if targets.real.dtype != self.triangles[0].real.dtype:
            self.triangles = [as_precise(own, targets) for own in self.exact_triangles]
        pencil, left, right, rates, pivots = self.triangles
        found = left @ targets.reshape(len(targets), -1)
        for i in reversed(range(len(found))):
            if i + 1 < len(found):
                found[i] -= pencil[0, i, i + 1 :] @ found[i + 1 :]
                found[i] -= rates * (pencil[1, i, i + 1 :] @ found[i + 1 :])
            found[i] *= pivots[i]
        found = (right @ found).reshape(targets.shape)
        if not np.iscomplexobj(targets):
            found = found.real.copy()
        for k, modes in enumerate(self.modes.values(), start=1):
            found = along(modes.back, found, k)
        return np.ascontiguousarray(np.moveaxis(found.real, 0, self.time))

    def _prepare_time(self) -> None:
        time = self.time
        degree = self.degrees[time]
        half = self.axes[time].half
        values = at_points(degree, 0, False)
        self.tests = from_points(degree, False).copy()
        self.start = at_end(degree, 0, 0) @ self.tests
        self.jump = spike(degree, 0) / half
        self.in_time = self.means[0].get((), 0.0) * np.eye(degree + 1)
        for m, mean in self._along(self.means[0], time, 1):
            weak = m == self.order
            self.in_time += mean * (
                from_rest(degree, m) if weak else between_points(degree, m, False)
            )
        # From the initial conditions' residuals to the misses of u and u_t.
        state = np.vstack([at_end(degree, m, 0) / half**m for m in range(self.order)])
        conditions = np.vstack([end_row(degree, *one) for one in self._conditions(time)])
        self.misses = np.linalg.inv(conditions @ np.linalg.pinv(state))
        system = self.tests @ self.in_time @ values
        self.last_test = np.abs(system).max() * np.eye(degree + 1)[:, -1:]
        if self.order == 2:  # the highest test function gives way to the start's value
            system[-1] = self.last_test[-1] * state[0]
            self.tests[-1] = 0
        *pencil, left, right = scipy.linalg.qz(
            system, self.tests @ values, "complex", check_finite=False
        )
        rates = reduce(np.add.outer, [modes.rates for modes in self.modes.values()]).ravel()
        pivots = 1 / (pencil[0].diagonal()[:, None] + np.outer(pencil[1].diagonal(), rates))
        self.exact_triangles = [np.array(pencil), left.conj().T, values @ right, rates, pivots]
        self.triangles = self.exact_triangles

    def _joined(
        self, residuals: Sequence[np.ndarray | None], axis: int, dtype: Any
    ) -> np.ndarray | None:
        """The conditions at both ends of an axis, side by side along it; None if all are zero."""
        own = [r for face, r in zip(self.faces, residuals, strict=True) if face.axis == axis]
        shapes = [r.shape for r in own if r is not None]
        if not shapes:
            return None
        return np.concatenate([np.zeros(shapes[0], dtype) if r is None else r for r in own], axis)

    def _divisor(self, slopes: OwnSlopes) -> Any:
        """The coefficient of the part that is largest for the finest waves, in space or in time.

        Divided by it, the equation is near its mean for all those waves, however that varies.
        """
        highest = max((len(index) for index in slopes if self.time not in index), default=0)
        in_space = [i for i in slopes if len(i) == highest and len(set(i) - {self.time}) == 1]
        parts = [in_space, [(self.time,) * self.order]]
        if highest < 2 or not any(np.ndim(slopes[i]) for part in parts for i in part):
            return 1.0
        finest = [degree / axis.half for degree, axis in zip(self.degrees, self.axes, strict=True)]
        sizes = [sum(np.abs(slopes[i]) * finest[i[0]] ** len(i) for i in part) for part in parts]
        largest: Any = max(sizes, key=np.mean)
        return largest / largest.mean() if np.ndim(largest) and largest.min() > 0 else 1.0

    def _equation_means(self, slopes: OwnSlopes, weights: np.ndarray) -> dict[Index, float]:
        found = {}
        for index, slope in slopes.items():
            if len(set(index)) > 1:
                continue
            own = slope / self.divisor if np.ndim(self.divisor) else slope
            mean = mean_of(own, weights)
            # A flow makes the modes complex, which pays only if its mean is most of it.
            is_flow = len(index) == 1 and self.time not in index
            if not is_flow or 2 * mean**2 >= mean_of(own**2, weights):
                found[index] = mean
        if self.order == 2:
            # Where speeds differ, the mean medium's resonances are false, so they are damped.
            inertia = found[self.time, self.time]
            spread = np.sqrt(mean_of((self.lead / self.divisor / inertia - 1) ** 2, weights))
            if spread > EVEN:
                finest = self.degrees[self.time] / self.axes[self.time].half
                damping = min(DAMPING * spread, MOST_DAMPING) * finest * inertia
                found[self.time,] = found.get((self.time,), 0.0) + float(damping)
        return found

    def _along(self, means: Mapping[Index, float], a: int, least: int = 0) -> Operator:
        """In z, the derivatives along this axis alone, from the ``least`` order on."""
        half = float(self.axes[a].half)
        own = [index for index in means if set(index) <= {a} and len(index) >= least]
        return tuple(sorted((len(index), means[index] / half ** len(index)) for index in own))

    def _conditions(self, a: int) -> tuple[tuple[int, Operator], ...]:
        pairs = zip(self.faces, self.means, strict=True)
        return tuple((face.end, self._along(means, a)) for face, means in pairs if face.axis == a)

    def _modes(self, a: int) -> Modes:
        operator = self._along(self.means[0], a, 1)
        size = (operator[-1][1] if operator else 0) or 1.0  # so that all its multiples share them
        unit = tuple((m, c / size) for m, c in operator)
        modes = modes_of(self.degrees[a], self.axes[a].periodic, unit, self._conditions(a))
        odd = [(a,) * m for m, _ in operator if m % 2]
        if modes.skew > SKEW and odd:  # the flow is then left to the iteration
            self.means[0] = {index: own for index, own in self.means[0].items() if index not in odd}
            return self._modes(a)
        return modes._replace(operator=size * modes.operator, rates=size * modes.rates)


def mean_of(slope: Any, weights: np.ndarray) -> float:
    if not np.ndim(slope):
        return float(slope)
    first = slope.flat[0]  # so that a constant one comes out exactly
    return float(first + np.vdot(slope - first, weights))


def _less(slopes: OwnSlopes, means: Mapping[Index, float], divisor: Any = 1.0) -> dict[Index, Any]:
    """The slopes less those of the means, where anything is left."""
    found = dict(slopes)
    for index, mean in means.items():
        found[index] = slopes.get(index, 0.0) - mean * divisor
        if np.all(np.abs(found[index]) <= EVEN * abs(mean) * divisor):
            del found[index]
    return found
