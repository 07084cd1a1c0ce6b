"""Least squares for any rows of patches, by a sparse factor of those that allow one.

Blocks that no row touches, as outside a shape, are left out. An integral's row touches every
block, and would fill the band. It is put in afterwards, by Woodbury's identity. Meanwhile its part
in one cell stands in for it, so that the band is not singular, and that is taken out likewise.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._internal.overtime import require_time
from .banded import Factor, Rows, Step, by_cholesky, by_reflections, reach_of
from .fronts import Fronts, by_fronts

NARROWER = 2  # times, for a band to be taken field by field, as suits a long chain on few nodes


class Normal(NamedTuple):
    """JᵀJ + μI = RᵀR + U S Uᵀ, where S is 1 for an integral and -1 for what stood in for it."""

    factor: Factor | Fronts
    live: np.ndarray  # the blocks that it holds
    whitened: np.ndarray  # W = R⁻ᵀU, shape (parameters, columns)
    core: np.ndarray  # (S + WᵀW)⁻¹

    def solve(self, target: Step) -> Step:
        """Its inverse, times the target."""
        require_time()
        half = self.factor.forward(self._flat(target)[:, None])[:, 0]
        return self._step(half - self.whitened @ (self.core @ (half @ self.whitened)), target)

    def _flat(self, step: Step) -> np.ndarray:
        return np.append(step.blocks[self.live], step.border)

    def _step(self, half: np.ndarray, like: Step) -> Step:
        own = self.factor.back(half, like.blocks.shape[1])
        blocks = np.zeros_like(like.blocks)
        blocks[self.live] = own.blocks
        return Step(blocks, own.border)


def least_squares(
    jacobian: Sequence[Rows],
    targets: Sequence[np.ndarray],
    zero: Step,
    fields: int,
    *,
    fine: bool,
    places: np.ndarray | None = None,
) -> tuple[Normal, Step]:
    """The step s that brings Js nearest to the targets. A ``fine`` one is by reflections.

    Given each block's ``places`` in the grid, it is by fronts, and not by a band.
    """
    narrow = [rows.stand_in or rows for rows in jacobian]
    own_targets = [t * (rows.stand_in is None) for rows, t in zip(jacobian, targets, strict=True)]
    live = np.unique(np.concatenate([rows.blocks.ravel() for rows in narrow]))
    wide = [(rows, t) for rows, t in zip(jacobian, targets, strict=True) if rows.stand_in]
    for rows, _ in wide:
        live = np.union1d(live, np.flatnonzero(rows.values.any(axis=(0, 2))))
    if not len(live):
        live = np.arange(len(zero.blocks))
    by_field = live[np.argsort(live % fields, kind="stable")]
    if NARROWER * reach_of(_packed(narrow, by_field)) < reach_of(_packed(narrow, live)):
        live = by_field
    packed = _packed(narrow, live)
    packed = [rows.with_whole_border() for rows in packed] if places is None else packed
    factor: Factor | Fronts
    if places is not None:
        factor, own = by_fronts(packed, own_targets, places[live])
    elif fine:
        stride = fields if np.array_equal(live, np.arange(len(zero.blocks))) else 1
        factor, own = by_reflections(packed, own_targets, len(live), stride)
    else:
        factor, own = by_cholesky(packed, own_targets, len(live))
    step = Step(np.zeros_like(zero.blocks), own.border)
    step.blocks[live] = own.blocks
    size = own.blocks.size + own.border.size
    if not wide:
        return Normal(factor, live, np.empty((size, 0)), np.empty((0, 0))), step
    stand_ins = [rows.stand_in for rows, _ in wide if rows.stand_in]
    columns = np.vstack(
        [_dense(rows, live) for rows in [*(rows for rows, _ in wide), *stand_ins]]
    ).T
    whitened = factor.forward(columns)
    signs = np.repeat([1, -1], columns.shape[1] // 2)
    normal = Normal(
        factor, live, whitened, np.linalg.pinv(np.diag(signs) + whitened.T @ whitened, 0)
    )
    wanted = np.concatenate([t for _, t in wide])
    misses = np.append(wanted, 0 * wanted) - normal._flat(step) @ columns
    return normal, step.plus(normal._step(whitened @ (normal.core @ misses), zero))


def _packed(jacobian: Sequence[Rows], order: np.ndarray) -> list[Rows]:
    """With each block known by its position in this order."""
    positions = np.zeros(order.max() + 1, int)
    positions[order] = np.arange(len(order))
    return [rows._replace(blocks=positions[rows.blocks]) for rows in jacobian]


def _dense(rows: Rows, live: np.ndarray) -> np.ndarray:
    """Shape (N, parameters)."""
    count, _, features = rows.values.shape
    touched = rows.blocks.repeat(np.diff(rows.edges), axis=0)
    values = np.zeros((count, max(touched.max(initial=0), live.max()) + 1, features))
    np.add.at(values, (np.arange(count)[:, None], touched), rows.values)
    return np.hstack([values[:, live].reshape(count, -1), rows.border])
