"""Functions that are singular at the centre of a round hole, to be added to patches in time.

About a hole of radius a, a field goes as log r and as powers of a/r. Patches can follow that only
on cells as small as the hole, which in three coordinates are too many. So each feature is
(a/r)ⁿ P(√(a/r)) T(t), times cos nθ or sin nθ, for polynomials P and T.
Everything works on NumPy arrays and on traced JAX arrays.
"""

from collections.abc import Iterable
from functools import cache
from itertools import product
from typing import Any

import equinox as eqx
import numpy as np

from .._internal.aliases import AnyArray
from .._internal.indices import Index
from .singular import DECAY, in_logarithm, polar_factors
from .smooth import legendre_slopes, legendre_values

ROOT = 0.5  # of a/r: its polynomials come close to log r, and to a thin layer on the wall
HARMONIC = 2  # degrees that each step of n counts for, since those features fall off so fast
DEEPEST = 0.5  # of the radius: nearer the centre, where no field lives, they are not worked out


class Hole(eqx.Module):
    """The features of one field about one hole. They serve wherever a ``Corner``'s do.

    Attributes:
        plane: The two axes of space. The other is time.
        apex: The centre, along those.
        span: Of time. It is an array, as knots are, since a march stacks its windows.
    """

    field: int
    plane: tuple[int, int]
    apex: tuple[float, float]
    radius: float
    span: np.ndarray

    @property
    def time(self) -> int:
        (axis,) = {0, 1, 2} - set(self.plane)
        return axis

    def derivatives(
        self, points: AnyArray, indices: Iterable[Index], degree: int, smoothness: int
    ) -> dict[Index, AnyArray]:
        """Of each feature, shape (N, features), up to this total degree."""
        xp = points.__array_namespace__()
        z = points[self.plane[0]] - self.apex[0] + 1j * (points[self.plane[1]] - self.apex[1])
        z = xp.where(abs(z) > DEEPEST * self.radius, z, DEEPEST * self.radius)
        radial = legendre_values(2 * (self.radius / abs(z)) ** ROOT - 1, degree).T
        start, end = self.span
        times = legendre_values(2 * (points[self.time] - start) / (end - start) - 1, degree).T
        of_space, of_time = _degrees(degree)
        found = {}
        for index in indices:
            order = index.count(self.time)
            in_plane = tuple(self.plane.index(a) for a in index if a != self.time)
            factors = polar_factors(z, in_plane)
            harmonics = []
            for n in range(degree // HARMONIC + 1):
                # On (a/z)ⁿ P, a derivative in log r is that of P less nP, and one in θ is -in P.
                step = -ROOT * in_logarithm(degree) - n * np.eye(degree + 1)
                shrunk = legendre_slopes(degree, 0, DECAY)[:, : degree + 1 - HARMONIC * n]
                total: Any = 0
                for i in range(len(in_plane) + 1):
                    own = sum(f * (-1j * n) ** j for (k, j), f in factors.items() if k == i)
                    slopes = radial @ (np.linalg.matrix_power(step, i) @ shrunk)
                    total = total + (own * (self.radius / z) ** n)[:, None] * slopes
                harmonics += [total.real, total.imag] if n else [total.real]
            in_time = times @ legendre_slopes(degree, order, DECAY) * (2 / (end - start)) ** order
            found[index] = xp.hstack(harmonics).take(of_space, 1) * in_time.take(of_time, 1)
        return found


def count_hole_features(degree: int) -> int:
    return _degrees(degree).shape[1]


@cache
def _degrees(degree: int) -> np.ndarray:
    """For each feature, the number of its function of space, and its degree in time."""
    harmonics = [0, *np.repeat(range(1, degree // HARMONIC + 1), 2)]
    used = [HARMONIC * n + j for n in harmonics for j in range(degree + 1 - HARMONIC * n)]
    pairs = product(range(len(used)), range(degree + 1))
    return np.transpose([(own, k) for own, k in pairs if used[own] + k <= degree])
