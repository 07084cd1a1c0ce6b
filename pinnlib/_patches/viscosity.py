"""A viscosity for the finest harmonics alone, where a flow steepens beyond what they can follow.

Without it, what a shock passes to those harmonics piles up there, and Newton's method fails. It
is Tadmor's spectral viscosity, as one high derivative along a periodic axis.
"""

from collections.abc import Sequence

import numpy as np

from .separable import mean_of
from .series import Series
from .series_grid import Grid, Slopes

SHARP = 0.01  # of its variation: a field with more in the upper half of its harmonics needs it ...
PECLET = 2.0  # ... if the flow is this many times its own higher derivatives, for the finest one
ORDER = 8  # of the derivative, which leaves the lower half all but alone ...
UNDAMPED = 0.7  # ... and about this share of the harmonics as they would be
STRENGTH = 12.0  # the finest one's decay, over the rate at which the flow passes it; 2 is unstable


def sharp_axes(series: Series) -> list[int]:
    """The periodic ones along which it is far from resolved."""
    periodic = [a for a, axis in enumerate(series.axes) if axis.periodic]
    halves = {a: series.tail(a, series.degrees[a] // 2) for a in periodic}
    return [a for a in periodic if (halves[a] > SHARP * series.variation).any()]


def viscosities(grid: Grid, slopes: Slopes, field: int, time: int, axes: Sequence[int]) -> Slopes:
    """What to add to a field's equation, which has these slopes, along some of these axes."""
    if (field, (time,)) not in slopes or (field, (time, time)) in slopes:
        return {}
    sign = np.sign(mean_of(slopes[field, (time,)], grid.weights))
    found: Slopes = {}
    for a in axes:
        finest = np.pi * grid.degrees[a] / 2 / grid.axes[a].half
        own = {i: slope for (f, i), slope in slopes.items() if f == field and set(i) == {a}}
        rates = {
            len(index): np.abs(slope).max() * finest ** len(index) for index, slope in own.items()
        }
        flow = rates.pop(1, 0.0)
        if np.ndim(own.get((a,), 0.0)) and flow > PECLET * sum(rates.values()):
            rate = 2 ** np.round(np.log2(STRENGTH * flow))  # so that windows share their modes
            found[field, (a,) * ORDER] = float(sign * rate / finest**ORDER)
    return found
