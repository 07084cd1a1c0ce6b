"""Least squares whose normal matrix is a band, with a border for the unknowns."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
import scipy.linalg
from numpy.lib.stride_tricks import as_strided
from scipy.linalg import lapack

from .._internal.overtime import require_time
from .basis import Basis

DAMPINGS = (1e-14, 1e-13, 1e-11, 1e-8)  # of the mean diagonal; the first is just above its rounding
FINE_DAMPING = 1e-21  # with reflections; less would let rounding swell the coefficients
PANEL = 32  # columns that LAPACK reflects at a time, at most
FEW_COLUMNS = 8  # of a border, up to which a substitution takes them one at a time
STRIP = 128  # and otherwise so many columns of the band at a time
BATCH = 1024  # and about so many rows, which stay in the cache


class Rows(NamedTuple):
    """Rows of a Jacobian, sorted into runs that touch the same few blocks of coefficients.

    A block is the features of one field in one patch.
    """

    values: np.ndarray  # (N, touched, features)
    blocks: np.ndarray  # (runs, touched)
    edges: np.ndarray  # where each run begins, and the last ends
    border: np.ndarray  # (N, unknowns and singular features)
    stand_in: "Rows | None" = None  # for integrals, which touch every block: a part of each
    touches: np.ndarray | None = None  # which columns of the border it holds, if not all

    @property
    def touched_border(self) -> np.ndarray:
        return np.ones(self.border.shape[1], bool) if self.touches is None else self.touches

    def with_whole_border(self) -> "Rows":
        if self.touched_border.all():
            return self
        border = np.zeros((len(self.border), len(self.touched_border)))
        border[:, self.touched_border] = self.border
        return self._replace(border=border, touches=None)

    @property
    def squares(self) -> np.ndarray:
        """Each row's squared norm."""
        of_border = np.einsum("nk,nk->n", self.border, self.border)
        return np.einsum("ntf,ntf->n", self.values, self.values) + of_border

    def times(self, step: "Step") -> np.ndarray:
        product = self.border @ step.border[self.touched_border]
        for touched, (a, b) in zip(self.blocks, pairwise(self.edges), strict=True):
            product[a:b] += self.values[a:b].reshape(b - a, -1) @ step.blocks[touched].ravel()
        return product


class Step(NamedTuple):
    """A vector over all parameters."""

    blocks: np.ndarray  # (blocks, features)
    border: np.ndarray  # the unknowns, and then the singular features

    def plus(self, other: "Step", times: float = 1.0) -> "Step":
        return Step(self.blocks + times * other.blocks, self.border + times * other.border)


def runs_of(touched: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The order that sorts rows into runs, the edges of those, and what each run touches."""
    order = np.lexsort(touched.T)
    touched = touched[order]
    changes = np.flatnonzero(np.diff(touched, axis=0).any(axis=1))
    edges = np.concatenate([[0], changes + 1, [len(order)]])
    return order, edges, touched[edges[:-1]]


def slowest_first(basis: Basis, joined: Sequence[bool]) -> list[int]:
    """The axes, longest first. One whose ends are ``joined`` counts as folded in half."""
    lengths = [
        axis.nodes / (2 if fold else 1) for axis, fold in zip(basis.axes, joined, strict=True)
    ]
    return sorted(range(len(lengths)), key=lambda a: -lengths[a])


def node_ranks(basis: Basis, joined: Sequence[bool]) -> np.ndarray:
    """Each patch's position in an order that keeps neighbours close, and so the band narrow.

    An axis whose ends are ``joined`` is taken from both ends in turn.
    """
    along = []
    for axis, fold in zip(basis.axes, joined, strict=True):
        nodes = np.arange(axis.nodes)
        along.append(np.minimum(2 * nodes, 2 * (axis.nodes - nodes) - 1) if fold else nodes)
    grids = np.meshgrid(*along, indexing="ij")
    ranks = np.zeros_like(grids[0])
    for a in slowest_first(basis, joined):
        ranks = ranks * len(along[a]) + grids[a]
    return ranks.ravel()


def transposed_times(
    jacobian: Sequence[Rows], residuals: Sequence[np.ndarray], blocks: int
) -> Step:
    """Jᵀr."""
    total = Step(
        np.zeros((blocks, jacobian[0].values.shape[2])), np.zeros(len(jacobian[0].touched_border))
    )
    for rows, r in zip(jacobian, residuals, strict=True):
        if not r.any():
            continue
        _, touched, features = rows.values.shape
        flat = rows.values.reshape(len(r), -1)
        sums = [r[a:b] @ flat[a:b] for a, b in pairwise(rows.edges)]
        np.add.at(total.blocks, rows.blocks, np.reshape(sums, (len(sums), touched, features)))
        total.border[rows.touched_border] += r @ rows.border
    return total


class Factor(NamedTuple):
    """The triangle R with RᵀR = JᵀJ + μI. The unknowns are its last columns."""

    band: np.ndarray  # of Rᵀ, as LAPACK stores it: entry (i, j) is at [i - j, j]
    border: np.ndarray  # (coefficients, unknowns)
    corner: np.ndarray  # (unknowns, unknowns)

    def forward(self, targets: np.ndarray) -> np.ndarray:
        """R⁻ᵀ times each column."""
        half = _substituted(self.band, targets[: len(self.border)])
        rest = targets[len(self.border) :] - self.border.T @ half
        return np.vstack([half, _triangular(self.corner, rest, trans="T")])

    def back(self, target: np.ndarray, features: int) -> Step:
        """R⁻¹ times a vector."""
        border = _triangular(self.corner, target[len(self.border) :])
        rest = target[: len(self.border)] - self.border @ border
        blocks, _ = lapack.dtbtrs(self.band, rest[:, None], uplo="L", trans="T")
        return Step(blocks.reshape(-1, features), border)


def _triangular(matrix: np.ndarray, targets: np.ndarray, **options: object) -> np.ndarray:
    if not targets.size:
        return targets
    return scipy.linalg.solve_triangular(matrix, targets, check_finite=False, **options)


def _substituted(band: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The band's inverse times each column. LAPACK would take many columns one at a time."""
    if targets.shape[1] <= FEW_COLUMNS:
        return lapack.dtbtrs(band, targets, uplo="L")[0] if targets.size else targets
    height, size = band.shape
    found = np.vstack([targets, np.zeros((height, targets.shape[1]))])
    for first in range(0, size, STRIP):
        width = min(STRIP, size - first)
        strip = np.zeros((height + width, width), order="F")
        steps = (strip.itemsize, strip.itemsize * (height + width + 1))
        as_strided(strip, (height, width), steps)[:] = band[:, first : first + width]
        rows = slice(first, first + width)
        found[rows] = _triangular(strip[:width], found[rows], lower=True)
        found[first + width : first + width + height] -= strip[width:] @ found[rows]
    return found[:size]


def by_cholesky(
    jacobian: Sequence[Rows],
    targets: Sequence[np.ndarray],
    blocks: int,
    dampings: Sequence[float] = DAMPINGS,
) -> tuple[Factor, Step]:
    """The factor, and the step s that brings Js nearest to the targets.

    They come from JᵀJ, with μ just large enough to keep that positive despite rounding.
    Overlapping patches are nearly dependent. JᵀJ squares that, and so costs half of the digits.
    """
    unknowns = jacobian[0].border.shape[1]
    features = jacobian[0].values.shape[2]
    coupling: np.ndarray = np.zeros((blocks, features, unknowns))
    for rows in jacobian if unknowns else ():
        for touched, (a, b) in zip(rows.blocks, pairwise(rows.edges), strict=True):
            parts = rows.values[a:b].reshape(b - a, -1).T @ rows.border[a:b]
            for block, part in zip(touched, parts.reshape(-1, features, unknowns), strict=True):
                coupling[block] += part
    coupling = coupling.reshape(blocks * features, unknowns)
    corner = np.sum([rows.border.T @ rows.border for rows in jacobian], axis=0)
    for damping in dampings:
        band = _gram_band(jacobian, blocks)  # anew, since a copy would double the memory
        shift = damping * (np.append(band[0], corner.diagonal()).mean() or 1)
        band[0] += shift
        with suppress(np.linalg.LinAlgError):
            band = scipy.linalg.cholesky_banded(
                band, overwrite_ab=True, lower=True, check_finite=False
            )
            border = _substituted(band, coupling)
            complement = corner + shift * np.eye(unknowns) - border.T @ border
            factor = Factor(band, border, _corner_factor(complement))
            slopes = np.append(*transposed_times(jacobian, targets, blocks))
            return factor, factor.back(factor.forward(slopes[:, None])[:, 0], features)
        del band
    raise np.linalg.LinAlgError("The Jacobian of the patches is not finite.")


def _corner_factor(complement: np.ndarray) -> np.ndarray:
    """Singular features nearly repeat the patches. What rounding then takes from them is put back.

    That is far cheaper than to damp the whole band more, and costs no digits elsewhere.
    """
    if len(complement) > FEW_COLUMNS and np.isfinite(complement).all():
        (least,) = scipy.linalg.eigvalsh(complement, subset_by_index=(0, 0), check_finite=False)
        complement = complement + max(-2 * least, 0) * np.eye(len(complement))
    return np.linalg.cholesky(complement).T


class _Run(NamedTuple):
    """Rows that touch the same blocks."""

    values: np.ndarray  # (N, touched, features)
    starts: list[int]  # the first column of each block
    last: np.ndarray  # (N, unknowns + 1): the border, and then the target


def by_reflections(
    jacobian: Sequence[Rows], targets: Sequence[np.ndarray], blocks: int, fields: int
) -> tuple[Factor, Step]:
    """The same from J itself, by Householder's QR: four more digits, at a few times the cost.

    A triangular front moves along the band. At each node it takes in the rows that begin there,
    and gives up that node's rows of R. The targets travel as one more column.
    """
    features = jacobian[0].values.shape[2]
    stride = fields * features
    runs = _runs_by_node(jacobian, targets, blocks, fields)
    furthest = max((start for own in runs for run in own for start in run.starts), default=0)
    width = max(stride, furthest + features)
    size = width + jacobian[0].border.shape[1] + 1
    squares = sum(np.vdot(rows.values, rows.values) for rows in jacobian)
    root = np.sqrt(FINE_DAMPING * (squares or 1) / (blocks * features))
    band = np.zeros((width, blocks * features), order="F")
    last = np.zeros((blocks * features, size - width))
    front = np.diag(np.full(size, root)).T
    kept = width - stride
    panel = min(PANEL, 1 + size // 8)
    for node, own in enumerate(runs):
        for some in _batches(own):
            require_time()
            front = lapack.dtpqrt(0, panel, front, _spread(some, size), True, True)[0]
        for k in range(stride):
            band[: width - k, node * stride + k] = front[k, k:width]
        last[node * stride : (node + 1) * stride] = front[:stride, width:]
        moved = np.diag(np.full(size, root)).T
        moved[:kept, :kept] = front[stride:width, stride:width]
        moved[:kept, width:] = front[stride:width, width:]
        moved[width:, width:] = front[width:, width:]
        front = moved
    factor = Factor(band, last[:, :-1], front[width:-1, width:-1])
    return factor, factor.back(np.append(last[:, -1], front[width:-1, -1]), features)


def _runs_by_node(
    jacobian: Sequence[Rows], targets: Sequence[np.ndarray], blocks: int, fields: int
) -> list[list[_Run]]:
    """Each run, under the first node that it touches, from which its columns are counted."""
    runs: list[list[_Run]] = [[] for _ in range(blocks // fields)]
    for rows, target in zip(jacobian, targets, strict=True):
        last = np.column_stack([rows.border, target])
        for touched, (first, end) in zip(rows.blocks.tolist(), pairwise(rows.edges), strict=True):
            node = min(touched, default=blocks - 1) // fields
            starts = [rows.values.shape[2] * (block - fields * node) for block in touched]
            for a in range(first, end, BATCH):
                part = slice(a, min(a + BATCH, end))
                runs[node].append(_Run(rows.values[part], starts, last[part]))
    return runs


def _batches(runs: list[_Run]) -> Iterator[list[_Run]]:
    batch: list[_Run] = []
    for run in runs:
        batch.append(run)
        if run is runs[-1] or sum(len(one.last) for one in batch) >= BATCH:
            yield batch
            batch = []


def _spread(runs: list[_Run], size: int) -> np.ndarray:
    """These runs as one dense matrix."""
    edges = np.cumsum([0, *(len(run.last) for run in runs)])
    dense = np.zeros((edges[-1], size), order="F")
    for run, (a, b) in zip(runs, pairwise(edges), strict=True):
        for k, start in enumerate(run.starts):
            dense[a:b, start : start + run.values.shape[2]] += run.values[:, k]
        dense[a:b, -run.last.shape[1] :] = run.last
    return dense


def reach_of(jacobian: Sequence[Rows]) -> int:
    """How far apart the blocks of one row lie, at most."""
    spans = [np.ptp(rows.blocks, axis=1).max() for rows in jacobian if rows.blocks.size]
    return max(spans, default=0)


def _gram_band(jacobian: Sequence[Rows], blocks: int) -> np.ndarray:
    """The lower band of JᵀJ, as LAPACK stores it."""
    features = jacobian[0].values.shape[2]
    # With a spare row, no block overlaps itself below.
    height = (reach_of(jacobian) + 1) * features + 1
    size = blocks * features
    band = np.zeros((height, size), order="F")
    # The same memory, indexed as the whole matrix. Only entries within the band may be changed.
    whole = as_strided(band, (size, size), (band.itemsize, band.itemsize * (height - 1)))
    lower = np.tri(features)
    for rows in jacobian:
        touched = rows.blocks.shape[1]
        flat = rows.values.reshape(len(rows.values), -1)
        for starts, (first, last) in zip(features * rows.blocks, pairwise(rows.edges), strict=True):
            require_time()
            run = flat[first:last]
            gram = (run.T @ run).reshape(touched, features, touched, features)
            for (p, i), (q, j) in product(enumerate(starts.tolist()), repeat=2):
                if i >= j:
                    part = gram[q, :, p].T
                    whole[i : i + features, j : j + features] += part if i > j else lower * part
    return band
