"""The linearised equations of a series, solved with no Jacobian ever formed.

GMRES does it, on values at the points of Gauss's rule. Its preconditioner is each field's exact
inverse for its own mean coefficients, so only what that leaves out need ever be multiplied.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np

from .faces import Row
from .gmres import gmres
from .multiplier import Multiplier
from .separable import Separable
from .series import norms
from .series_grid import Grid, Slopes
from .spectral import along, from_rest

MANY_VALUES = 30_000  # from which single precision saves time; Newton's method mends its rounding
MILD_SKEW = 100  # modes that are worse conditioned need double precision, as do ...
MILD_ORDER = 2  # ... higher derivatives, unless they are constant on a ring, and ...
DECADES = 9  # ... fields or coefficients that are further from one, whose products could overflow

type Residuals = Sequence[np.ndarray | None]
"""Each row's, at its points. None stands for zero."""


class SeriesStep:
    """``grids`` and ``slopes`` are those of each row. Fields count over their ``scales``.

    Each has one of these ``orders`` in time, which is zero for a multiplier.

    Attributes:
        gain: By how much a true response has been seen to exceed a rough one.
    """

    def __init__(
        self,
        time: int,
        orders: Sequence[int],
        rows: Sequence[Row],
        grids: Sequence[Grid],
        slopes: Sequence[Slopes],
        scales: np.ndarray,
    ) -> None:
        self.time = time
        self.grids = grids
        self.slopes = slopes
        self.scales = scales
        self.roots = np.sqrt(grids[0].weights)
        self.gain = 1.0
        self.members = [[k for k, r in enumerate(rows) if r.field == f] for f in range(len(scales))]
        self.inverses: dict[int, Separable] = {}
        rests = [dict(own) for own in slopes]
        for f, members in enumerate(self.members):
            if not orders[f]:
                continue
            if (f, (time,) * orders[f]) not in slopes[f]:
                raise np.linalg.LinAlgError("An equation has lost its derivative in time.")
            own = [{i: slope for (g, i), slope in slopes[k].items() if g == f} for k in members]
            self.inverses[f] = Separable(time, [grids[k] for k in members], own)
            for k, rest in zip(members, self.inverses[f].rests, strict=True):
                others = {use: slope for use, slope in slopes[k].items() if use[0] != f}
                rests[k] = others | {(f, index): slope for index, slope in rest.items()}
        self.multiplier: Multiplier | None = None
        for f in set(range(len(scales))) - self.inverses.keys():
            self.multiplier = Multiplier(f, rows, grids, slopes, self.inverses)
        self.rests = rests

    def rough(self, residuals: Residuals, dtype: Any = np.float64) -> np.ndarray:
        """About the change in the fields' values that would cause these residuals."""
        residuals = [None if own is None else own.astype(dtype, copy=False) for own in residuals]
        return self._constrained(self._solved(residuals, dtype), residuals)

    def sizes(self, values: np.ndarray) -> np.ndarray:
        """Each field's root mean square."""
        return norms(values * self.roots)

    def refined(
        self, rough: np.ndarray, share: float, enough: float, most: int, count: Callable[[], None]
    ) -> np.ndarray:
        """The true change, to within about this share of itself, or ``enough`` of the scales."""
        if not any(self.rests):
            return rough
        metric = np.multiply.outer(1 / self.scales, self.roots)
        target = (rough * metric).ravel()
        size = np.linalg.norm(target)
        if not size:
            return rough
        dtype = self.cheapest
        rests = [{use: np.asarray(own, dtype) for use, own in row.items()} for row in self.rests]
        weights: np.ndarray = metric.astype(dtype)

        def times(flat: np.ndarray) -> np.ndarray:
            count()
            change = flat.reshape(rough.shape) / weights
            residuals = self._times(rests, change)
            found = self._solved(residuals, dtype)
            found += change
            found = self._constrained(found, residuals)
            found *= weights
            return found.ravel()

        unit = (target / size).astype(dtype)
        found, self.gain = gmres(times, unit, share, float(enough / size), most, self.gain)
        return found.reshape(rough.shape) * (size / metric)

    @cached_property
    def cheapest(self) -> type:
        """The precision that will do for a few digits of a change."""
        skews = [modes.skew for one in self.inverses.values() for modes in one.modes.values()]
        walls = [a for a, axis in enumerate(self.grids[0].axes) if not axis.periodic]
        orders = [index.count(a) for row in self.slopes for _, index in row for a in walls]
        orders += [len(index) for row in self.rests for _, index in row]
        is_mild = max(skews) <= MILD_SKEW and max(orders) <= MILD_ORDER and not self.multiplier
        is_large = len(self.scales) * self.roots.size >= MANY_VALUES
        leads = [np.abs(one.lead).max() for one in self.inverses.values()]
        is_in_range = np.abs(np.log10([*self.scales, *leads])).max() < DECADES
        return np.float32 if is_mild and is_large and is_in_range else np.float64

    def _times(self, slopes: Sequence[Slopes], change: np.ndarray) -> Residuals:
        """The residuals that a change causes through these slopes."""
        found: list[np.ndarray | None] = []
        for grid, own in zip(self.grids, slopes, strict=True):
            parts = (slope * self._derivative(grid, change, *use) for use, slope in own.items())
            found.append(reduce(np.add, parts) if own else None)
        return found

    def _derivative(self, grid: Grid, change: np.ndarray, field: int, index: Any) -> np.ndarray:
        time = self.time
        order = self.inverses[field].order if field in self.inverses else 0
        if grid.face.axis is None and order and index == (time,) * order:  # the start is weak
            matrix = from_rest(grid.degrees[time], order) / grid.axes[time].half ** order
            return along(matrix, change[field], time)
        return grid.derivative(change[field], index)

    def _solved(self, residuals: Residuals, dtype: Any) -> np.ndarray:
        """Each field by its own inverse, and the multiplier at zero."""
        residuals = self.multiplier.weakened(residuals) if self.multiplier else residuals
        found = np.zeros((len(self.members), *self.roots.shape), dtype)
        for f, inverse in self.inverses.items():
            own = [residuals[k] for k in self.members[f]]
            if any(one is not None for one in own):
                found[f] = inverse.solve(own, dtype)
        return found

    def _constrained(self, found: np.ndarray, residuals: Residuals) -> np.ndarray:
        """With the multiplier that mends the constraint, and the flow that it drives."""
        if not self.multiplier:
            return found
        field = self.multiplier.field
        found[field] = 0
        constraint = [own if k == field else {} for k, own in enumerate(self.slopes)]
        caused = self._times(constraint, found)[field]
        wanted = residuals[field]
        assert caused is not None
        found[field] = self.multiplier.solve(-caused if wanted is None else wanted - caused)
        pushes = [{use: s for use, s in own.items() if use[0] == field} for own in self.slopes]
        return found - self._solved(self._times(pushes, found), found.dtype)
