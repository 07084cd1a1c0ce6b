"""The power of r with which fields leave a point where several materials meet.

It falls towards zero as their contrast grows. No polynomial in a fixed root of r then tells r^λ
and log r apart, though that is a source. So λ is found first: with u = r^λ g(θ) in each material,
the terms at one tiny radius are an eigenproblem that is quadratic in λ.
"""

from collections.abc import Iterator, Sequence
from copy import replace
from itertools import product
from typing import Any

import numpy as np
import scipy.linalg

from .._internal.parts import has_many_parts
from .._internal.precision import precision
from .._internal.slopes import residuals_and_slopes
from .._problem.problem import Problem
from .._shapes import corners as geometry
from .enrichment import Candidate
from .network import highest_order
from .points import as_table
from .singular import MORE_ANGULAR, Corner

JUNCTION = 3  # parts with a corner at one point; two may just be where an interface meets a wall
CHEAP_JUNCTION = 2  # that too is singular, if faintly, and on a small part its features cost little
DEGREE = 12  # of g, but for MORE_ANGULAR, which gives λ to rounding
ANGLES = DEGREE + MORE_ANGULAR + 1  # polynomials in θ
POWERS = (0, 1, 2)  # at which the quadratic is sampled
CONSTANT = 1e-2  # a lower power is the constant's, blurred by a term's lower derivatives
MILD = 0.5  # where the constant is free and no power is under one: it admits r log r, but not log r
SAME_WAY = 1e-6  # radians between the walls of two wedges that touch


@precision("float64")
def with_junctions(problem: Problem, found: Sequence[Candidate]) -> list[Candidate]:
    """Each corner at a junction is surely singular, however sharp, and begins at that power."""
    apexes = np.array([complex(*one.corners[0].apex) for one in found])
    is_same = abs(apexes[:, None] - apexes) < geometry.SAME * geometry.size_of(problem.domain)
    least = CHEAP_JUNCTION if has_many_parts(problem) else JUNCTION
    found = list(found)
    for meeting in {tuple(np.flatnonzero(row)) for row in is_same if row.sum() >= least}:
        power = leading_power(problem, [corner for k in meeting for corner in found[k].corners])
        for k in meeting:
            corners = tuple(replace(one, least=one.least or power) for one in found[k].corners)
            found[k] = Candidate(corners, is_sure=True)
    return found


def leading_power(problem: Problem, corners: Sequence[Corner]) -> float:
    """The least λ under one, for the corners about one apex; or zero, if it cannot be told.

    The equations must be of second order, with as many conditions as that calls for.
    """
    if highest_order(problem) != 2 or not all(corner.walls.size for corner in corners):
        return 0
    rows = [_rows(problem, name, points, corners) for name, points in _points(problem, corners)]
    samples: Any = np.concatenate(rows, axis=1)
    size = samples.shape[2]
    if samples.shape[1] != size or not np.isfinite(samples).all():
        return 0
    samples /= abs(samples).max(axis=(0, 2), keepdims=True).clip(np.finfo(float).tiny)
    plain, linear, square = np.tensordot(np.linalg.inv(np.vander(POWERS)), samples, 1)[::-1]
    one = np.eye(size)
    companion = np.block([[0 * one, one], [-plain, -linear]])
    roots: Any = scipy.linalg.eigvals(companion, scipy.linalg.block_diag(one, square))
    otherwise = MILD if (abs(roots) < CONSTANT).any() else 0
    roots = roots.real[abs(roots.imag) < CONSTANT]
    return float(min(roots[(roots > CONSTANT) & (roots < 1 - CONSTANT)], default=otherwise))


def _points(problem: Problem, corners: Sequence[Corner]) -> Iterator[tuple[str, np.ndarray]]:
    """Of each term that applies there, as complex numbers: across a wedge, or one on a wall."""
    wedges = {corner.inward: corner for corner in corners}.values()
    apex = complex(*corners[0].apex)
    radius = min(abs(corner.walls[0, :, 0] @ [1, 1j] - apex) for corner in corners)
    across = np.cos(np.pi * (np.arange(ANGLES - 2) + 1 / 2) / (ANGLES - 2)) / 2
    for name, region in problem.regions.items():
        if region.paired or not region.free or not _fields_in(problem, name, corners):
            continue
        found: list[complex] = []
        for wedge in wedges:
            shares = across if region.fills_domain else np.array([-1 / 2, 1 / 2])
            ways = complex(*wedge.inward) * np.exp(1j * wedge.angle * shares)
            judged = np.full_like(ways, complex(*wedge.inward)) if region.fills_domain else ways
            is_own = geometry.holds(region, apex + geometry.RING * wedge.reach * judged)
            found += [way for way in ways[is_own] if not np.isclose(way, found, 0, SAME_WAY).any()]
        if found:
            yield name, apex + radius * np.array(found)


def _fields_in(problem: Problem, name: str, corners: Sequence[Corner]) -> set[int]:
    taken = {derivative.field for derivative in problem.expressions[name].derivatives}
    return taken & {corner.field for corner in corners}


def _rows(problem: Problem, name: str, points: np.ndarray, corners: Sequence[Corner]) -> np.ndarray:
    """What a term does to r^λ times each polynomial, over r^λ; shape (POWERS, rows, columns)."""
    expression = problem.expressions[name]
    place = problem.regions[name]
    table = as_table(place.expand(geometry.columns_of(place, points)))
    flat = {derivative.name: np.zeros(len(points)) for derivative in expression.derivatives}
    shared = problem.constants | {key: np.array(v) for key, v in problem.unknowns.items()}
    _, slopes = residuals_and_slopes(expression, table | flat, shared)
    found = np.zeros(
        (len(POWERS), expression.formula.components, len(points), len(corners), ANGLES)
    )
    for (k, corner), power in product(enumerate(corners), POWERS):
        own = [d for d in expression.derivatives if d.field == corner.field]
        indices = {index for d in own for index in d.indices}
        stacked = np.stack([points.real, points.imag])
        features = replace(corner, least=power).derivatives(stacked, indices, DEGREE, 1)
        sizes = (abs(points - complex(*corner.apex)) / corner.reach) ** power
        for d in own:
            factors: list[Any] = [table[key] for key in d.factors] or [1]
            for index, factor in zip(d.indices, factors, strict=True):
                slope = slopes[d.name] * factor / sizes
                found[power, :, :, k] += slope[:, :, None] * features[index][:, :ANGLES]
    return found.reshape(len(POWERS), -1, len(corners) * ANGLES)
