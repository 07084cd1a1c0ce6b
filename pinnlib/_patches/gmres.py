"""GMRES for a matrix that is near the identity, in the precision of the vector that it is given.

Unlike SciPy's, it says by how much the error may exceed the residual.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

MOST_BYTES = 2**30  # of the vectors that it keeps


class Iterated(NamedTuple):
    solution: np.ndarray
    gain: float  # the largest ratio of an error to its residual that it has met


def gmres(
    times: Callable[[np.ndarray], np.ndarray],
    target: np.ndarray,
    share: float,
    enough: float,
    most: int,
    gain: float = 1.0,
) -> Iterated:
    """Until the error is under ``enough``, or this share of the solution, or ``most`` times.

    The target must not be zero. ``gain`` is what an earlier solve with this matrix has met.
    """
    most = min(most, max(MOST_BYTES // target.nbytes, 2))
    size = np.linalg.norm(target)
    basis = np.empty((most, target.size), target.dtype)
    basis[0] = target / size
    reduced = np.eye(most + 1, most)  # the matrix, in that basis
    wanted = float(size) * reduced[:, 0]
    for k in range(1, most + 1):
        new = times(basis[k - 1]) - basis[k - 1]  # so that little cancels below
        overlaps = basis[:k] @ new
        new -= overlaps @ basis[:k]
        length = np.linalg.norm(new)
        if length < np.linalg.norm(overlaps):  # so much has cancelled that rounding is left in it
            more = basis[:k] @ new
            new -= more @ basis[:k]
            overlaps += more
            length = np.linalg.norm(new)
        if not np.isfinite(length):
            return Iterated(np.full_like(target, np.nan), np.inf)
        reduced[: k + 1, k - 1] += [*overlaps, length]
        weights, _, _, singular = np.linalg.lstsq(reduced[: k + 1, :k], wanted[: k + 1])
        gain = max(1 / singular[-1], gain)
        error = gain * np.linalg.norm(reduced[: k + 1, :k] @ weights - wanted[: k + 1])
        if error <= max(enough, share * np.linalg.norm(weights)) or k == most or not length:
            break
        np.divide(new, length, out=basis[k])
    return Iterated(weights.astype(target.dtype) @ basis[:k], float(gain))
