"""The eigenvectors of a constant operator along one axis, among series that meet its conditions.

Everything is in z, from -1 to 1, and acts on values at the points of Gauss's rule.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from .spectral import at_end, at_points, differentiation, exponentials, from_points

KEPT = 24  # a march and its verdict come back to the same few
SYMMETRIC = (
    1e-9  # of its largest entry: a matrix that is nearer to symmetric is so but for rounding
)

type Operator = tuple[tuple[int, float], ...]
"""The order and the coefficient of each of its derivatives."""


class Modes(NamedTuple):
    operator: np.ndarray
    lift: np.ndarray  # from the conditions' values to a series that has them
    free: np.ndarray  # the projection on series for which they are zero
    rates: np.ndarray  # the operator's eigenvalues on those
    into: np.ndarray  # from values to modes
    back: np.ndarray
    skew: float  # the condition number of that


def end_row(degree: int, end: int, condition: Operator) -> np.ndarray:
    """From coefficients to the value of a condition at one end."""
    return sum((c * at_end(degree, m, end) for m, c in condition), np.zeros((1, degree + 1)))


@lru_cache(KEPT)
def modes_of(
    degree: int, periodic: bool, operator: Operator, conditions: tuple[tuple[int, Operator], ...]
) -> Modes:
    """Each condition comes with its end."""
    values = at_points(degree, 0, periodic)
    tests = from_points(degree, periodic)
    size = degree + 1
    parts = (c * differentiation(degree, m, periodic) for m, c in operator)
    matrix = sum(parts, np.zeros((size, size)))
    lift = np.empty((size, 0))
    free = np.eye(size)
    skew = 1.0
    if periodic and any(m % 2 for m, _ in operator):
        k, back = exponentials(degree)
        rates: Any = sum(c * (1j * k) ** m for m, c in operator)
        into = back.conj().T
    elif not conditions:  # then harmonics are the modes already, or there is no operator
        rates = matrix.diagonal()
        back = free
        into = free
    else:
        rows = np.vstack([end_row(degree, *condition) for condition in conditions])
        turned, triangle = np.linalg.qr(rows.T, "complete")
        held, free = np.hsplit(turned, [len(rows)])
        lift = held @ np.linalg.inv(triangle[: len(rows)].T)
        rates, vectors, skew = _eigen(free.T @ matrix @ free)
        into = np.linalg.solve(vectors, free.T)
        back = free @ vectors
    projection = values @ free @ free.T @ tests
    operated = values @ matrix @ tests
    return Modes(operated, values @ lift, projection, rates, into @ tests, values @ back, skew)


def _eigen(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    if np.abs(matrix - matrix.T).max() <= SYMMETRIC * np.abs(matrix).max():
        rates, vectors = np.linalg.eigh(matrix)
        return rates, vectors, 1.0
    found: Any = np.linalg.eig(matrix)
    rates, vectors = found if found.eigenvalues.imag.any() else (part.real for part in found)
    return rates, vectors, float(np.linalg.cond(vectors))
