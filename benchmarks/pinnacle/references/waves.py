"""Wave 2d-CG, by differences of fourth order in space, and exactly in time.

With A = -cΔ, the answer is cos(t√A) times the start. Write √A = R sin θ, where R² bounds A. Then
the leapfrog's n-th state is cos 2nθ times the start, and cos(tR sin θ) is a series in those.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import fft, sparse
from scipy.ndimage import map_coordinates

from .. import inputs
from .stepping import lagrange

SAMPLES = 8  # along each side of a cell, for its mean of 1/c
BEND = np.array([-1, 16, -30, 16, -1]) / 12


def _mirrored(index: Any, cells: int) -> Any:
    """Beyond an edge lies the mirror image, which gives u_n = 0."""
    return np.where(index < 0, -1 - index, np.minimum(index, 2 * cells - 1 - index))


def _probe(cells: int, x: Any, y: Any) -> Any:
    """The sparse matrix that interpolates cubically between the cells' centres."""
    weights, indices = [], []
    for coordinate in (x, y):
        position = (coordinate + 1) * cells / 2 - 0.5
        first = np.floor(position).astype(int) - 1
        weights.append(lagrange(np.arange(4), position - first))
        indices.append(_mirrored(first[:, None] + np.arange(4), cells))
    values = weights[0][:, :, None] * weights[1][:, None]
    columns = indices[0][:, :, None] * cells + indices[1][:, None]
    entries = values.ravel(), (np.repeat(np.arange(len(x)), 16), columns.ravel())
    return sparse.csr_array(entries, shape=(len(x), cells**2))


def released(c: Any, start: Callable[..., Any], t: Any, x: Any, y: Any) -> np.ndarray:
    """u_tt = cΔu on [-1, 1]², from rest, where c is given on square cells."""
    cells = len(c)
    rows = np.repeat(np.arange(cells), 5)
    columns = _mirrored(rows + np.tile(np.arange(-2, 3), cells), cells)
    bend = sparse.csr_array((np.tile(BEND, cells) * (cells / 2) ** 2, (rows, columns)))
    bound = 2 * c.max() * abs(BEND).sum() * (cells / 2) ** 2
    pull = sparse.diags_array(4 * c.ravel() / bound) @ sparse.kronsum(bend, bend)
    leap = (2 * sparse.eye_array(cells**2) + pull).todia()

    turns = t * np.sqrt(bound)
    terms = fft.next_fast_len(int(turns.max() / 2 + 5 * np.cbrt(turns.max())) + 10)
    sines = np.sin(np.pi / 2 * (np.arange(terms) + 0.5) / terms)
    series = np.array([fft.dct(np.cos(turn * sines)) / terms for turn in turns]).T
    series[0] /= 2

    centres = (2 * np.arange(cells) + 1) / cells - 1
    now = start(centres[:, None], centres).ravel()
    before = leap @ now / 2
    probe, total = _probe(cells, x, y), np.zeros(len(t))
    for weights in series:
        total += weights * (probe @ now)
        before, now = now, leap @ now - before
    return total


def wave_2d_cg(cells: int, t: Any, x: Any, y: Any) -> dict[str, Any]:
    fine = (np.arange(SAMPLES * cells) + 0.5) / (SAMPLES * cells) * (inputs.FIELD_POINTS - 1)
    slowness = []
    for strip in fine.reshape(cells, SAMPLES):
        g = map_coordinates(inputs.gaussian_field(), np.meshgrid(strip, fine), order=1)
        slowness.append(np.where(g > 0, 1 / 12, 1).reshape(cells, -1).mean(axis=1))
    start = lambda x, y: np.exp(-((x + 0.5) ** 2 + y**2) / 0.18)
    return {"u": released(1 / np.array(slowness), start, t, x, y)}
