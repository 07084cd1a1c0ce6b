"""Functions that are singular at a corner, to be added to the patches.

In polar coordinates about the apex, a field is a sum of terms r^λ g(θ), with powers λ that depend
on the equation. So each feature is r^least · P(r^α) · Q(θ), for polynomials P and Q. With α near a
fifth, those come close to any such power; for Laplace's equation they hold the first few exactly.
Everything works on NumPy arrays and on traced JAX arrays.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from math import comb
from typing import Any

import equinox as eqx
import numpy as np
from numpy.polynomial import legendre, polynomial

from .._internal.aliases import AnyArray
from .._internal.indices import Index
from .smooth import legendre_slopes, legendre_values, smoothstep

COARSEST_POWER = 0.25  # α is at most this, and divides π/2 over the corner's angle
DECAY = 1  # the power of its degree by which a polynomial is shrunk, lest it outweigh the patches
NEAREST = 1e-7  # of the reach: how near the apex points are drawn; rounding blurs nearer ones
FARTHER = 10  # times that, where a second value shows how fast the field still changes
APEX = 1e-60  # and the distance that stands for none
MORE_RADIAL = 2  # degrees in P than the patches have
MORE_ANGULAR = 1  # and in Q


class Corner(eqx.Module):
    """The features of one field at one corner.

    θ jumps on the ray that leaves the corner. If that comes back into the region, as it does behind
    a hole, the features fade out before then, across one cell.

    Attributes:
        inward: The unit vector that halves the ``angle``.
        widest: The largest θ in the whole region. Q would grow without bound beyond its range.
        reach: The unit of r.
        least: The lowest power that the equations allow this field; at a junction, their own.
        gap: The length of that ray, or None if it never comes back.
        walls: Points that crowd the apex along its two walls, shape (2, coordinates, N).
        fade: The axis across which they fade, and the knots at which that begins and ends.
    """

    field: int
    apex: tuple[float, float]
    inward: tuple[float, float]
    angle: float
    widest: float
    reach: float
    least: float
    gap: float | None
    walls: np.ndarray
    fade: tuple[int, float, float] | None = None

    @property
    def power(self) -> float:
        return power_for(self.angle)

    def derivatives(
        self, points: AnyArray, indices: Iterable[Index], degree: int, smoothness: int
    ) -> dict[Index, AnyArray]:
        """Of each feature, shape (N, features), beside patches of this degree and smoothness."""
        xp = points.__array_namespace__()
        indices = list(indices)
        order = max(map(len, indices), default=0)
        z = points[0] - self.apex[0] + 1j * (points[1] - self.apex[1])
        nearest = self.reach * (APEX if self.least >= 0 and not order else NEAREST / 10)
        inward = complex(*self.inward)
        z = xp.where(abs(z) > nearest, z, nearest * inward)
        radial = self._radial(abs(z) / self.reach, degree + MORE_RADIAL, order)
        half = self.widest
        angles = legendre_values(xp.angle(z / inward) / half, degree + MORE_ANGULAR).T
        angular = [
            angles @ legendre_slopes(degree + MORE_ANGULAR, j, DECAY) / half**j
            for j in range(order + 1)
        ]
        found = {}
        for index in indices:
            factors: dict[tuple[int, int], Any] = defaultdict(float)
            for window, rest in self._leibniz(points, index, smoothness):
                for key, factor in polar_factors(z, rest).items():
                    factors[key] = factors[key] + window * factor
            left = [0 * radial[0]] * (len(index) + 1)  # what each derivative in θ is multiplied by
            for (i, j), own in factors.items():
                left[j] = left[j] + own[:, None] * radial[i]
            product = xp.stack(left, axis=2) @ xp.stack(angular[: len(left)], axis=1)
            found[index] = product.reshape(len(z), -1)
        return found

    @property
    def innermost(self) -> np.ndarray:
        """Two points on the bisector, shape (coordinates, 2). None nearer is fitted."""
        radii = self.reach * NEAREST * np.array([1, FARTHER])
        return np.array(self.apex)[:, None] + np.outer(self.inward, radii)

    def held_at_apex(self, points: AnyArray, values: AnyArray, ends: AnyArray) -> AnyArray:
        """Nearer than those, P is extrapolated, and may swing. No power of r moves so far."""
        xp = points.__array_namespace__()
        distances = xp.hypot(points[0] - self.apex[0], points[1] - self.apex[1])
        most = xp.abs(ends[1] - ends[0]) / (FARTHER**COARSEST_POWER - 1)
        held = xp.clip(values, ends[0] - most, ends[0] + most)
        return xp.where(distances < self.reach * NEAREST / 10, held, values)

    def _radial(self, r: AnyArray, degree: int, order: int) -> list[AnyArray]:
        """r^least P(r^α), and its derivatives in log r, each (N, degree + 1)."""
        values = legendre_values(2 * r**self.power - 1, degree).T * r[:, None] ** self.least
        step = self.least * np.eye(degree + 1) + self.power * in_logarithm(degree)
        shrunk = legendre_slopes(degree, 0, DECAY)
        return [values @ (np.linalg.matrix_power(step, i) @ shrunk) for i in range(order + 1)]

    def _leibniz(
        self, points: AnyArray, index: Index, smoothness: int
    ) -> list[tuple[AnyArray | float, Index]]:
        """Each derivative of the fading window, with what is left of the index for the rest."""
        if self.fade is None:
            return [(1.0, index)]
        xp = points.__array_namespace__()
        axis, start, end = self.fade
        share = (points[axis] - end) / (start - end)
        count = index.count(axis)
        others = [a for a in index if a != axis]
        found = []
        for m in range(count + 1):
            window = (
                xp.polyval(smoothstep(smoothness, m), xp.clip(share, 0, 1)) / (start - end) ** m
            )
            window = window * ((share > 0) & (share < 1)) if m else window
            found.append((comb(count, m) * window, tuple(sorted(others + [axis] * (count - m)))))
        return found


def power_for(angle: float) -> float:
    first = np.pi / (2 * angle)
    return float(first / np.ceil(first / COARSEST_POWER - NEAREST**0.5))


def count_features(degree: int) -> int:
    return (degree + MORE_RADIAL + 1) * (degree + MORE_ANGULAR + 1)


def polar_factors(z: AnyArray, index: Index) -> dict[tuple[int, int], AnyArray]:
    """The derivative in x and y, as a sum of those of the orders (i, j) in log r and in θ."""
    found: dict[tuple[int, int], AnyArray] = {}
    order = len(index)
    for p, weights in enumerate(_polar_weights(index.count(0), index.count(1))):
        power = z ** (-p) * z.conj() ** (p - order) if order else 1 + 0 * z
        for i in range(order + 1):
            for j in range(order + 1 - i):
                found[i, j] = found.get((i, j), 0) + (complex(weights[i, j]) * power).real
    return found


@cache
def _polar_weights(in_x: int, in_y: int) -> list[np.ndarray]:
    """With z = x + iy, ∂x = ∂z + ∂z̄ and ∂y = i(∂z - ∂z̄). Entry p has p of ∂z and the rest of ∂z̄.

    zᵖ ∂zᵖ is D(D - 1)...(D - p + 1), where D = (∂/∂log r - i ∂/∂θ)/2; and likewise for z̄.
    """
    order = in_x + in_y
    shares = polynomial.polymul(
        polynomial.polypow([1, 1], in_x), polynomial.polypow([-1j, 1j], in_y)
    )
    found = []
    for p, share in enumerate(shares):
        weights = np.zeros((order + 1, order + 1), complex)
        weights[0, 0] = share
        for sign, count in ((-1, p), (1, order - p)):
            for k in range(count):
                in_r = np.roll(weights, 1, axis=0)
                weights = (in_r + sign * 1j * np.roll(weights, 1, axis=1)) / 2 - k * weights
        found.append(weights)
    return found


@cache
def in_logarithm(degree: int) -> np.ndarray:
    """ρ d/dρ, on Legendre's polynomials in 2ρ - 1."""
    slopes = legendre_slopes(degree, 1)
    times_x = [np.pad(legendre.legmulx(one), (0, degree))[: degree + 1] for one in slopes.T]
    return slopes + np.transpose(times_x)
