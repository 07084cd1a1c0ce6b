"""A finer grid: cells shrink where the residual is, along the axes on which the fields bend."""

from math import prod

import numpy as np

from .basis import Axis
from .fitting import Fit, Minimum
from .free_waves import free_wavenumbers
from .network import PatchFields

BENDING = 2  # the derivative that shows it; a higher one shows mostly the windows' own kinks
MOST_SHRINKING = 3.0  # of a cell in one round
FOCUS = 0.5  # the power of its score by which it shrinks: those under a ninth of the worst stay
MOST_GROWTH = 2.5  # of the number of cells in one round; a fit costs as its square
GRADING = 2.0  # between neighbouring cells; a patch spans two, and must resolve both
HELD = 0.9  # of the band: the shortest wave that a grid holds at all
SPARE = 1.2  # so that it holds it well
LONGEST_LEAP = 64  # towards that, in one round
SAMPLE = 12  # points in each cell, to see how the fields bend there


def refined_axes(fit: Fit, found: Minimum, fields: PatchFields) -> tuple[Axis, ...]:
    """New axes, for the fields that a fit has found."""
    axes = fit.basis.axes
    radians = free_wavenumbers(fit, found.point) / (HELD * fit.basis.band)
    too_wide = [own * np.diff(axis.knots) for own, axis in zip(radians, axes, strict=True)]
    if max(map(np.max, too_wide)) > 1:  # until that is mended, the residual points the wrong way
        shrinking = [np.clip(SPARE * own, 1, LONGEST_LEAP) for own in too_wide]
        return tuple(map(_respaced, axes, shrinking))
    residuals = _residual_by_cell(fit, found)
    scores = []
    bendings = _bending_by_cell(fit, fields)
    sharpest = np.max(bendings, axis=0).clip(np.finfo(float).tiny)
    for a, bending in enumerate(bendings):
        others = tuple(other for other in range(len(axes)) if other != a)
        # A miss along the sharpest axis spills onto the others, so those count for less.
        scores.append((residuals * bending * (bending / sharpest)).max(axis=others))
    worst = max(score.max() for score in scores) or 1
    shrinking = [np.maximum(1, MOST_SHRINKING * (score / worst) ** FOCUS) for score in scores]
    growth = prod(factors.mean() for factors in shrinking)
    # Where every cell is about as bad, a small gain in width is a large one in error.
    tempering = min(1, np.log(MOST_GROWTH) / np.log(max(growth, MOST_GROWTH)))
    return tuple(
        _respaced(axis, factors**tempering) for axis, factors in zip(axes, shrinking, strict=True)
    )


def _residual_by_cell(fit: Fit, found: Minimum) -> np.ndarray:
    """The root mean square of the scaled residual, of the worst term in each cell."""
    worst = np.zeros(fit.basis.cells)
    for name, term in fit.terms.items():
        squares = term.count * np.sum(
            (found.factors[name] * found.point.residuals[name]) ** 2, axis=0
        )
        cells = fit.basis.cells_at(term.points[:, : term.count])
        counts = np.bincount(cells, minlength=len(worst))
        worst = np.fmax(worst, np.bincount(cells, squares, len(worst)) / counts.clip(1))
    return np.sqrt(worst).reshape([axis.cells for axis in fit.basis.axes])


def _bending_by_cell(fit: Fit, fields: PatchFields) -> list[np.ndarray]:
    """For each axis, the size of the fields' curvature along it, in units of the cell."""
    axes = fit.basis.axes
    shape = [axis.cells for axis in axes]
    cells = np.indices(shape).reshape(len(axes), -1).repeat(SAMPLE, axis=1)
    shares = np.random.default_rng(0).random(cells.shape)
    widths = np.array([np.diff(axis.knots)[own] for axis, own in zip(axes, cells, strict=True)])
    corners = np.array([axis.knots[own] for axis, own in zip(axes, cells, strict=True)])
    indices = [(a,) * BENDING for a in range(len(axes))]
    found = fields.on_host(corners + shares * widths, indices)
    sizes = []
    for a, (axis, index) in enumerate(zip(axes, indices, strict=True)):
        reach = widths[a] / 2 if axis.nodes == 1 else widths[a]
        squares = np.sum((found[index] * reach**BENDING / fit.scales[:, None]) ** 2, axis=0)
        sizes.append(np.sqrt(squares.reshape(*shape, SAMPLE).mean(axis=-1)))
    return sizes


def _respaced(axis: Axis, shrinking: np.ndarray) -> Axis:
    """Knots that make each cell narrower by about its factor."""
    if (shrinking == 1).all():
        return axis
    widths = np.diff(axis.knots)
    wanted = widths / shrinking
    middles = axis.knots[:-1] + widths / 2
    distances = abs(middles[:, None] - middles)
    if axis.periodic:
        distances = np.minimum(distances, widths.sum() - distances)
    wanted = np.min(wanted + (GRADING - 1) / 2 * distances, axis=1)
    counted = np.append(0, np.cumsum(widths / wanted))
    cells = int(np.ceil(counted[-1]))
    knots = np.interp(np.linspace(0, counted[-1], cells + 1), counted, axis.knots)
    return Axis(knots, axis.periodic)
