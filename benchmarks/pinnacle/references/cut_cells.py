"""Poisson 3d-CG, by cubic splines on a grid that ignores the balls.

No flux is the natural condition, so it is enough to integrate over the solid part of each cell.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy import exp, pi, sin
from scipy.interpolate import BSpline
from scipy.linalg import solveh_banded

from .. import inputs
from .lines import gauss

SPLINES = BSpline(np.arange(-3, 5), np.eye(4), 3)  # the four that reach into the cell [0, 1]
UNIT = np.array([0.0, 1.0])
CHORDS = 12  # along each side of a cut cell
FAINT = 1e-10  # the weight of the balls' insides, which keeps the matrix definite


def _splines(local: Any, slope: int | None = None) -> Any:
    """A cell's 64 splines at points (3, N), or their slopes along one axis, as (N, 64)."""
    x, y, z = (SPLINES(local[axis], int(axis == slope)) for axis in range(3))
    return (x[:, :, None, None] * y[:, None, :, None] * z[:, None, None, :]).reshape(len(x), 64)


def _solid_rule(corner: Any, sides: Any, balls: Any) -> tuple[Any, Any]:
    """Points and weights in a cell's own coordinates, on chords that end at the balls."""
    offsets = (corner + sides / 2) - balls[:, :3]
    nearest = (np.linalg.norm(offsets, axis=1) - balls[:, 3]).argmin()
    axis = abs(offsets[nearest] * sides).argmax()  # the chords meet its surface squarely
    others = np.delete(np.arange(3), axis)
    line, widths = gauss(UNIT, CHORDS)
    feet = np.array([np.repeat(line, CHORDS), np.tile(line, CHORDS)])
    gaps = corner[others] + sides[others] * feet.T - balls[:, None, others]
    halves = np.sqrt(np.maximum(balls[:, 3:] ** 2 - (gaps**2).sum(axis=2), 0))
    middles = np.where(halves > 0, balls[:, axis, None] - corner[axis], 0)
    ends = np.sort(np.r_[middles - halves, middles + halves] / sides[axis], axis=0)
    ends = np.pad(ends.clip(0, 1), [(1, 1), (0, 0)], constant_values=(0, 1))
    lengths = ends[1::2] - ends[::2]
    part, chord = np.nonzero(lengths)
    along, shares = gauss(UNIT, 4)
    local = np.empty((3, len(chord), 4))
    local[others] = feet[:, chord, None]
    local[axis] = ends[::2][part, chord, None] + lengths[part, chord, None] * along
    weights = (np.outer(widths, widths).ravel()[chord] * lengths[part, chord])[:, None] * shares
    return local.reshape(3, -1), weights.ravel()


def screened(
    cells: Sequence[int], source: Callable[..., Any], balls: Any, points: Any
) -> np.ndarray:
    """-Δu + k²u = source, in the unit cube less the balls, with k = 8 below z = ½ and 10 above."""
    sides = 1 / np.array(cells)
    # The longest axis varies slowest, which keeps the band narrow.
    strides = np.array([cells[2] + 3, (cells[0] + 3) * (cells[2] + 3), 1])
    reach = np.indices((4, 4, 4)).reshape(3, -1).T @ strides
    rows, columns = np.nonzero(reach[:, None] >= reach)
    index = np.indices(cells).reshape(3, -1).T
    first, corners = index @ strides, index * sides
    squares = np.where(corners[:, 2] + sides[2] / 2 < 0.5, 8, 10) ** 2
    gaps = abs(corners + sides / 2 - balls[:, None, :3])
    is_cut = (np.linalg.norm(np.maximum(gaps - sides / 2, 0), axis=2) < balls[:, 3:]).any(axis=0)
    is_void = (np.linalg.norm(gaps + sides / 2, axis=2) < balls[:, 3:]).any(axis=0)

    def matrices(local: Any, weights: Any) -> tuple[Any, Any]:
        form = lambda values: values.T @ (weights[:, None] * values)
        stiffness = sum(form(_splines(local, axis) / sides[axis]) for axis in range(3))
        return stiffness, form(_splines(local))

    size = first.max() + reach.max() + 1
    band, load = np.zeros((reach.max() + 1, size), order="F"), np.zeros(size)
    line, widths = gauss(UNIT, 4)
    local, weights = (one[np.indices((4, 4, 4)).reshape(3, -1)] for one in (line, widths))
    weights = weights.prod(axis=0)
    stiffness, mass = matrices(local, weights)
    loads = source(*(corners[:, :, None] + sides[:, None] * local).swapaxes(0, 1))
    loads = (weights * loads) @ _splines(local) * ~is_cut[:, None]
    for cell in range(len(index)):
        matrix = (stiffness + squares[cell] * mass) * (FAINT if is_cut[cell] else 1)
        if is_cut[cell] and not is_void[cell]:
            local, weights = _solid_rule(corners[cell], sides, balls)
            own_stiffness, own_mass = matrices(local, weights)
            matrix += own_stiffness + squares[cell] * own_mass
            strengths = source(*(corners[cell] + sides * local.T).T)
            loads[cell] = (weights * strengths) @ _splines(local)
        band[reach[rows] - reach[columns], first[cell] + reach[columns]] += matrix[rows, columns]
        load[first[cell] + reach] += loads[cell]
    u = solveh_banded(band, load, overwrite_ab=True, lower=True, check_finite=False)

    index = np.minimum((points.T / sides).astype(int), np.array(cells) - 1)
    values = _splines((points.T / sides - index).T)
    return (values * u[(index @ strides)[:, None] + reach]).sum(axis=1)


def poisson_3d_cg(count: int, x: Any, y: Any, z: Any) -> dict[str, Any]:
    """With ``count`` cells along y, half as many along x, and two thirds as many along z."""

    def source(x: Any, y: Any, z: Any) -> Any:
        a, b, c = sin(pi * x), sin(10 * pi * y), sin(5 * pi * z)
        square = x**2 + y**2 + z**2
        return 20 * exp(a + b + c) * (square - 1) / (square + 1) + 100 * a * b * c

    cells = count // 2, count, 2 * (count // 3)
    return {"u": screened(cells, source, np.array(inputs.BALLS), np.array([x, y, z]))}
