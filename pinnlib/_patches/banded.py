"""Normal equations whose matrix is a band, with a narrow border for the unknowns."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
import scipy.linalg
from numpy.lib.stride_tricks import as_strided

from .basis import Basis

DAMPINGS = (1e-14, 1e-13, 1e-11, 1e-8)  # of the mean diagonal; the first is just above its rounding


class Rows(NamedTuple):
    """Rows of a Jacobian, sorted into runs that touch the same few blocks of coefficients.

    A block is the features of one field in one patch.
    """

    values: np.ndarray  # (N, touched, features)
    blocks: np.ndarray  # (runs, touched)
    edges: np.ndarray  # where each run begins, and the last ends
    border: np.ndarray  # (N, unknowns)

    def times(self, step: "Step") -> np.ndarray:
        touched = step.blocks[np.repeat(self.blocks, np.diff(self.edges), axis=0)]
        return np.einsum("ntf,ntf->n", self.values, touched) + self.border @ step.border


class Step(NamedTuple):
    """A vector over all parameters."""

    blocks: np.ndarray  # (blocks, features)
    border: np.ndarray  # (unknowns,)

    def plus(self, other: "Step", times: float = 1.0) -> "Step":
        return Step(self.blocks + times * other.blocks, self.border + times * other.border)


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
        np.zeros((blocks, jacobian[0].values.shape[2])), np.zeros(jacobian[0].border.shape[1])
    )
    for rows, r in zip(jacobian, residuals, strict=True):
        _, touched, features = rows.values.shape
        flat = rows.values.reshape(len(r), -1)
        sums = [r[a:b] @ flat[a:b] for a, b in pairwise(rows.edges)]
        np.add.at(total.blocks, rows.blocks, np.reshape(sums, (len(sums), touched, features)))
        total.border[:] += r @ rows.border
    return total


class NormalEquations:
    """JᵀJ + μI, factorised, with μ just large enough to keep it positive despite rounding."""

    def __init__(self, jacobian: Sequence[Rows], blocks: int) -> None:
        self.blocks = blocks
        self.factor, shift = _damped_factor(jacobian, blocks)
        # The unknowns are eliminated last, by their Schur complement.
        unknowns = jacobian[0].border.shape[1]
        self.coupling = np.zeros((self.factor.shape[1], unknowns))
        corner = shift * np.eye(unknowns)
        for k in range(unknowns):
            column = transposed_times(jacobian, [rows.border[:, k] for rows in jacobian], blocks)
            self.coupling[:, k] = column.blocks.ravel()
            corner[:, k] += column.border
        self.response = self._banded_solve(self.coupling) if unknowns else self.coupling
        self.complement = corner - self.coupling.T @ self.response

    def solve(self, target: Step) -> Step:
        held = self._banded_solve(target.blocks.ravel())
        border = np.linalg.solve(self.complement, target.border - self.coupling.T @ held)
        return Step((held - self.response @ border).reshape(target.blocks.shape), border)

    def _banded_solve(self, target: np.ndarray) -> np.ndarray:
        return scipy.linalg.cho_solve_banded((self.factor, True), target, check_finite=False)


def _damped_factor(jacobian: Sequence[Rows], blocks: int) -> tuple[np.ndarray, float]:
    for damping in DAMPINGS:
        band = _gram_band(jacobian, blocks)  # anew, since a copy would double the memory
        shift = damping * (band[0].mean() or 1)
        band[0] += shift
        with suppress(np.linalg.LinAlgError):
            factor = scipy.linalg.cholesky_banded(
                band, overwrite_ab=True, lower=True, check_finite=False
            )
            return factor, shift
    raise np.linalg.LinAlgError("The Jacobian of the patches is not finite.")


def _gram_band(jacobian: Sequence[Rows], blocks: int) -> np.ndarray:
    """The lower band of JᵀJ, as LAPACK stores it: entry (i, j) is at [i - j, j]."""
    features = jacobian[0].values.shape[2]
    spans = [np.ptp(rows.blocks, axis=1).max() for rows in jacobian if rows.blocks.size]
    reach = max(spans, default=0)
    height = (reach + 1) * features + 1  # with a spare row, no block overlaps itself below
    size = blocks * features
    band = np.zeros((height, size), order="F")
    # The same memory, indexed as the whole matrix. Only entries within the band may be changed.
    whole = as_strided(band, (size, size), (band.itemsize, band.itemsize * (height - 1)))
    lower = np.tri(features)
    for rows in jacobian:
        touched = rows.blocks.shape[1]
        flat = rows.values.reshape(len(rows.values), -1)
        for starts, (first, last) in zip(features * rows.blocks, pairwise(rows.edges), strict=True):
            run = flat[first:last]
            gram = (run.T @ run).reshape(touched, features, touched, features)
            for (p, i), (q, j) in product(enumerate(starts.tolist()), repeat=2):
                if i >= j:
                    part = gram[q, :, p].T
                    whole[i : i + features, j : j + features] += part if i > j else lower * part
    return band
