"""Cholesky's method by nested dissection, for grids on which a band would be mostly zeros.

A cut through the grid parts it into halves that no row joins, and each half is cut likewise. The
halves are eliminated first and the cut last, so each stage, a *front*, is one dense matrix: of its
own columns, and of those on the cuts around them. See Liu (1992), "The multifrontal method".

Columns are handled in *groups*: a block of coefficients, or the border's columns of one field.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from .._internal.overtime import require_time
from .banded import DAMPINGS, Rows, Step, transposed_times

LEAF = 300  # columns, under which a further cut saves less than its calls cost
CUTS = 3  # along each axis, about the middle, of which the best is taken
UNFELT = 1e-13  # of a run's rows: what rounding leaves of a window that ends at their points
RAISES = (0, *10.0 ** np.arange(1, 14))  # of the damping, in a front that rounding has spoilt


class _Front(NamedTuple):
    """Its columns of Rᵀ."""

    own: np.ndarray  # their numbers
    rest: np.ndarray  # and those of the later ones that they reach
    triangle: np.ndarray  # (own, own), lower
    below: np.ndarray  # (rest, own)


class Fronts(NamedTuple):
    """The triangle R with RᵀR = JᵀJ + μI. It serves wherever a banded ``Factor`` does."""

    fronts: list[_Front]
    coefficients: int  # the columns before the border

    def forward(self, targets: np.ndarray) -> np.ndarray:
        """R⁻ᵀ times each column."""
        found = np.array(targets, float)
        for own, rest, triangle, below in self.fronts:
            if found[own].any():  # a term on one part leaves most fronts alone
                found[own] = lapack.dtrtrs(triangle, found[own], lower=True)[0]
                found[rest] -= below @ found[own]
        return found

    def back(self, target: np.ndarray, features: int) -> Step:
        """R⁻¹ times a vector."""
        found = target.copy()
        for own, rest, triangle, below in reversed(self.fronts):
            found[own] = blas.dtrsv(triangle, found[own] - found[rest] @ below, lower=1, trans=1)
        return Step(found[: self.coefficients].reshape(-1, features), found[self.coefficients :])


class _Piece(NamedTuple):
    """Rows that touch the same groups."""

    blocks: np.ndarray
    values: np.ndarray  # (N, touched, features)
    is_felt: np.ndarray  # by touched block; on a knot, the window of the next is zero
    of_border: np.ndarray  # its other groups
    border: np.ndarray

    @property
    def groups(self) -> np.ndarray:
        return np.append(self.blocks, self.of_border)

    def add_to(self, matrix: "_Matrix") -> None:
        """Its part of JᵀJ. The border's own is left to a piece of all the runs, with no blocks."""
        require_time()
        if not len(self.blocks):
            matrix.add((self.border.T @ self.border).T, self.of_border, self.of_border)
            return
        felt = self.values if self.is_felt.all() else self.values[:, self.is_felt]
        flat = felt.reshape(len(felt), -1)
        matrix.add((flat.T @ flat).T, self.blocks, self.blocks)
        if len(self.of_border):
            coupling = flat.T @ self.border
            matrix.add(coupling.T, self.of_border, self.blocks)
            matrix.add(coupling, self.blocks, self.of_border)


def by_fronts(
    jacobian: Sequence[Rows], targets: Sequence[np.ndarray], places: np.ndarray
) -> tuple[Fronts, Step]:
    """The factor, and the step s that brings Js nearest to the targets.

    ``places`` is where each block is in the grid, shape (blocks, axes).
    """
    blocks = len(places)
    features = jacobian[0].values.shape[2]
    columns, pieces = _grouped(jacobian, blocks)
    sizes = np.array([len(own) for own in columns])
    is_joined = np.zeros((len(columns), len(columns)), bool)
    for piece in pieces:
        is_joined[np.ix_(piece.groups, piece.groups)] = True
    sets = list(_dissected(np.arange(len(columns)), is_joined, places, sizes))
    front_of = np.empty(len(columns), int)
    for k, own in enumerate(sets):
        front_of[own] = k
    # A piece waits for the front of its first group, and so does what an earlier front leaves.
    rows: list[list[_Piece]] = [[] for _ in sets]
    left: list[list[tuple[np.ndarray, np.ndarray, np.ndarray]]] = [[] for _ in sets]
    for piece in pieces:
        rows[front_of[piece.groups].min()].append(piece)
    squares = sum(one.squares.sum() for one in jacobian)
    shift = DAMPINGS[0] * (squares / sizes.sum() or 1)
    fronts = []
    for k, own in enumerate(sets):
        reached = [piece.groups for piece in rows[k]] + [groups for _, groups, _ in left[k]]
        rest = np.setdiff1d(np.concatenate([own, *reached]), own)
        rest = rest[np.argsort(front_of[rest], kind="stable")]
        matrix = _Matrix(own, rest, sizes)
        for piece in rows[k]:
            piece.add_to(matrix)
        while left[k]:
            matrix.add(*left[k].pop())
        triangle, below, complement = matrix.eliminated(shift)
        if len(rest):
            left[front_of[rest[0]]].append((complement, rest, rest))
        numbers = [np.concatenate([own[:0], *(columns[g] for g in some)]) for some in (own, rest)]
        fronts.append(_Front(numbers[0], numbers[1], triangle, below))
    factor = Fronts(fronts, blocks * features)
    slopes = np.append(*transposed_times(jacobian, targets, blocks))
    return factor, factor.back(factor.forward(slopes[:, None])[:, 0], features)


def _grouped(jacobian: Sequence[Rows], blocks: int) -> tuple[list[np.ndarray], list[_Piece]]:
    """The columns of each group, and the Jacobian in pieces."""
    features = jacobian[0].values.shape[2]
    touches = np.array([rows.touched_border for rows in jacobian])
    firsts = np.flatnonzero(np.diff(touches, prepend=~touches[:, :1]).any(axis=0))
    columns = list(np.arange(blocks * features).reshape(blocks, features))
    columns += np.split(blocks * features + np.arange(touches.shape[1]), firsts)[1:]
    pieces = []
    for rows, own in zip(jacobian, touches, strict=True):
        of_border = blocks + np.flatnonzero(own[firsts])
        for touched, (a, b) in zip(rows.blocks, pairwise(rows.edges), strict=True):
            squares: Any = np.einsum("ntf,ntf->t", rows.values[a:b], rows.values[a:b])
            is_felt = ~(squares <= UNFELT**2 * squares.sum())
            if is_felt.any():
                values = rows.values[a:b]
                pieces.append(
                    _Piece(touched[is_felt], values, is_felt, of_border, rows.border[a:b])
                )
        if len(of_border):
            none = of_border[:0]
            pieces.append(_Piece(none, rows.values, none, of_border, rows.border))
    return columns, pieces


def _dissected(
    groups: np.ndarray, is_joined: np.ndarray, places: np.ndarray, sizes: np.ndarray
) -> Iterator[np.ndarray]:
    """The groups of each front, in the order of their elimination."""
    is_block = groups < len(places)
    own = sizes[groups]
    halves = list(_halves(places[groups[is_block]], is_joined)) if own.sum() > LEAF else []

    def cost(pair: tuple[np.ndarray, np.ndarray]) -> float:
        """A cut should be small, and its halves alike."""
        low, high = (own[half].sum() for half in pair)
        return float((own.sum() - low - high) / np.sqrt(low * high))

    is_cut = np.ones(len(groups), bool)
    for half in min(halves, key=cost, default=()):
        yield from _dissected(groups[half], is_joined[half][:, half], places, sizes)
        is_cut &= ~half
    # Singular features nearly repeat the patches, and any more damping that they need is theirs.
    yield from (groups[some] for some in (is_cut & is_block, is_cut & ~is_block) if some.any())


def _halves(places: np.ndarray, is_joined: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Pairs of sets of groups that no row joins. The border's come last, and have no place."""
    is_border = np.arange(len(is_joined)) >= len(places)
    for along in places.T:
        positions = np.unique(along)[1:]
        nearest: Any = np.argsort(abs(positions - along.mean() - 1 / 2)) if len(positions) else []
        for position in positions[nearest[:CUTS]]:
            high = np.zeros(len(is_joined), bool)
            high[: len(places)] = along >= position
            is_clear: Any = ~is_joined[high].any(axis=0) & ~high
            if (is_clear & ~is_border).any():
                yield is_clear, high | (is_border & ~is_clear & ~is_joined[is_clear].any(axis=0))


class _Matrix:
    """A front while it is summed. Only its lower triangle counts.

    It is kept in three parts, so that LAPACK can work on each in place.
    """

    def __init__(self, own: np.ndarray, rest: np.ndarray, sizes: np.ndarray) -> None:
        self.sizes = sizes
        # By group, whether it is of the rest, and its first column there.
        self.spots: dict[int, tuple[int, int]] = {}
        for side, groups in enumerate([own, rest]):
            firsts = np.cumsum(sizes[groups]) - sizes[groups]
            self.spots |= {g: (side, i) for g, i in zip(groups, firsts.tolist(), strict=True)}
        widths = [sizes[own].sum(), sizes[rest].sum()]
        sides = [(0, 0), (1, 0), (1, 1)]
        self.parts = {(p, q): np.zeros((widths[p], widths[q]), order="F") for p, q in sides}

    def add(self, matrix: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> None:
        """A matrix whose rows and columns are these groups."""
        for (q, j, b, n), (p, i, a, m) in product(self._spans(columns), self._spans(rows)):
            if (p, i + m) > (q, j):
                self.parts[p, q][i : i + m, j : j + n] += matrix[a : a + m, b : b + n]

    def _spans(self, groups: np.ndarray) -> list[list[int]]:
        """Those that lie side by side here too: side, first column here and there, and width."""
        spans: list[list[int]] = []
        first = 0
        for group, size in zip(groups, self.sizes[groups].tolist(), strict=True):
            side, here = self.spots[group]
            if spans and (spans[-1][0], spans[-1][1] + spans[-1][3]) == (side, here):
                spans[-1][3] += size
            else:
                spans.append([side, here, first, size])
            first += size
        return spans

    def eliminated(self, shift: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Its own columns of Rᵀ, in two parts, and the Schur complement that they leave."""
        square, below, complement = self.parts.values()
        diagonal = square.diagonal() + shift
        for times in RAISES:
            require_time()
            np.fill_diagonal(square, diagonal + times * shift)
            triangle, has_failed = lapack.dpotrf(square, lower=True, clean=False)
            if not has_failed and np.isfinite(triangle.diagonal()).all():
                break
        else:
            raise np.linalg.LinAlgError("The Jacobian of the patches is not finite.")
        if below.size:
            below = blas.dtrsm(1, triangle, below, side=1, lower=1, trans_a=1, overwrite_b=1)
            complement = blas.dsyrk(-1, below, 1, complement, lower=1, overwrite_c=1)
        return triangle, below, complement
