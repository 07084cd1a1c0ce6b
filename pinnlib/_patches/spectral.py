"""Orthonormal functions along one axis: Legendre's polynomials, or harmonics if it is periodic.

Each has a mean square of one over z from -1 to 1. Harmonics come as 1, sin πz, cos πz, sin 2πz and
so on, so their degree is even.
"""

from functools import lru_cache
from math import prod
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import legendre_p_all, roots_legendre

from .._internal.aliases import AnyArray
from .smooth import legendre_slopes

KEPT = 64  # matrices; a march comes back to the same few degrees


def functions(z: AnyArray, degree: int, periodic: bool) -> AnyArray:
    """Shape (N, degree + 1)."""
    xp = z.__array_namespace__()
    n = np.arange(degree + 1)
    if periodic:
        angles = z[:, None] * (np.pi * np.arange(degree // 2 + 1))
        pairs = xp.stack([xp.sin(angles), xp.cos(angles)], axis=2).reshape(len(z), degree + 2)
        return pairs[:, 1:] * np.where(n, np.sqrt(2), 1)
    plain = legendre_p_all(degree, z)[0] if xp is np else _looped(z, degree)
    return plain.T * np.sqrt(2 * n + 1)


def _looped(z: AnyArray, degree: int) -> AnyArray:
    """Legendre's recurrence as a loop, since a hundred unrolled steps take long to compile."""

    def step(pair: tuple[AnyArray, AnyArray], n: AnyArray) -> tuple[object, AnyArray]:
        before, now = pair
        return (now, ((2 * n + 1) * z * now - n * before) / (n + 1)), now

    first = (jnp.zeros_like(z), jnp.ones_like(z))
    return jax.lax.scan(step, first, jnp.arange(degree + 1, dtype=z.dtype))[1]  # type: ignore[arg-type]


@lru_cache(KEPT)
def differentiation(degree: int, order: int, periodic: bool) -> np.ndarray:
    """The matrix from coefficients to those of a derivative in z."""
    if not periodic:
        norms = np.sqrt(2 * np.arange(degree + 1) + 1)
        return legendre_slopes(degree, order) * norms / norms[:, None]
    first = np.zeros((degree + 1, degree + 1))
    sines = np.arange(1, degree, 2)
    first[sines + 1, sines] = np.pi * (sines + 1) / 2
    return np.linalg.matrix_power(first - first.T, order)


@lru_cache(KEPT)
def rule(degree: int, periodic: bool) -> tuple[np.ndarray, np.ndarray]:
    """As many points as functions, and the weights that give the mean of a product of two."""
    if periodic:
        return (2 * np.arange(degree + 1) + 1) / (degree + 1) - 1, np.ones(degree + 1) / (
            degree + 1
        )
    z, weights = roots_legendre(degree + 1)
    return z, weights / 2


@lru_cache(KEPT)
def exponentials(degree: int) -> tuple[np.ndarray, np.ndarray]:
    """Each k, and a column with the coefficients of exp(ikz) in harmonics."""
    return np.linalg.eigh(-1j * differentiation(degree, 1, True))


@lru_cache(KEPT)
def at_points(degree: int, order: int, periodic: bool) -> np.ndarray:
    """The matrix from coefficients to a derivative in z at the rule's points."""
    if order:
        return at_points(degree, 0, periodic) @ differentiation(degree, order, periodic)
    return np.ascontiguousarray(functions(rule(degree, periodic)[0], degree, periodic))


@lru_cache(KEPT)
def from_points(degree: int, periodic: bool) -> np.ndarray:
    """The matrix from values at the rule's points to coefficients."""
    return at_points(degree, 0, periodic).T * rule(degree, periodic)[1]


@lru_cache(KEPT)
def between_points(degree: int, order: int, periodic: bool) -> np.ndarray:
    """The matrix from values at the rule's points to a derivative in z at the same."""
    return at_points(degree, order, periodic) @ from_points(degree, periodic)


@lru_cache(KEPT)
def at_end(degree: int, order: int, end: int) -> np.ndarray:
    """The row from coefficients to a derivative at z = -1, or at z = 1 for the upper end."""
    n = np.arange(degree + 1)
    return ((2 * end - 1) ** n * np.sqrt(2 * n + 1))[None] @ differentiation(degree, order, False)


def spike(degree: int, end: int) -> np.ndarray:
    """Dirac's delta in z at one end, as a column of values at the rule's points."""
    return at_points(degree, 0, False) @ at_end(degree, 0, end).T / 2


@lru_cache(KEPT)
def from_rest(degree: int, order: int) -> np.ndarray:
    """As ``between_points``, where the derivative before this one jumps from zero at z = -1."""
    jump = at_end(degree, order - 1, 0) @ from_points(degree, False)
    return between_points(degree, order, False) + spike(degree, 0) @ jump


def as_precise(factor: Any, array: np.ndarray) -> np.ndarray:
    """The factor in single precision, if the array is."""
    if array.real.dtype != np.float32:
        return np.asarray(factor)
    return np.asarray(factor, np.complex64 if np.iscomplexobj(factor) else np.float32)


def along(matrix: np.ndarray, array: np.ndarray, axis: int) -> np.ndarray:
    """The matrix times each line of the array that runs along this axis, in its precision."""
    matrix = as_precise(matrix, array)
    before = array.shape[:axis]
    after = array.shape[axis + 1 :]
    if not after:
        return (array.reshape(-1, array.shape[-1]) @ matrix.T).reshape(*before, len(matrix))
    lines = array.reshape(prod(before), array.shape[axis], -1)
    return (matrix @ lines).reshape(*before, len(matrix), *after)
