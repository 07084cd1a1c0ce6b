"""What the noise of readings leaves open in a fit of patches.

With H the normal matrix and J the readings' rows, noise ξ moves the fit by H⁻¹Jᵀξ.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from .._patches.banded import Rows, Step, transposed_times
from .._patches.fitting import Fit, Linearisation
from .._patches.network import PatchFields
from .._problem.readings import readings
from .limits import STAGE
from .noise import unbiased
from .residuals import Survey


class NoiseEffects(NamedTuple):
    fields: np.ndarray  # the mean square of each one's change
    covariance: np.ndarray  # of the unknowns
    fitted: dict[str, np.ndarray]  # by noisy term, the degrees of freedom that the fit uses
    modes: list[PatchFields]  # independent changes of the fields, each by one standard deviation

    def variances(self, points: np.ndarray) -> np.ndarray:
        total = np.zeros((len(self.fields), points.shape[1]))
        for mode in self.modes:
            total += mode.on_host(points, [()])[()] ** 2
        return total


def noise_effects(
    fit: Fit,
    linear: Linearisation,
    survey: Survey,
    mean_squares: Callable[[Step], np.ndarray],
    rng: Generator,
) -> NoiseEffects:
    scales = np.array([*fit.unknown_scales.values()])
    covariance = np.zeros((len(scales), len(scales)))
    fitted = {}
    moves = []
    noisy = {
        n: noise for n, noise in readings(fit.problem).items() if n in fit.terms and noise.any()
    }
    units = np.eye(len(fit.zero.border))[: len(scales) if noisy else 0]
    responses = [linear.normal.solve(Step(fit.zero.blocks, unit)) for unit in units]
    for name, noise in noisy.items():
        pairs = zip(linear.terms, linear.jacobian, strict=True)
        own = [_condensed(rows) for term, rows in pairs if term == name]
        fitted[name] = np.zeros(len(own))
        steps: list[list[Step]] = [[] for _ in own]
        for component, rows in enumerate(own):
            for draw in _unit_noise(len(rows.values), rng):
                step = linear.normal.solve(transposed_times([rows], [draw], len(fit.zero.blocks)))
                steps[component].append(step)
                fitted[name][component] += draw @ rows.times(step)
        if name in fit.problem.estimated_noise:
            noise = unbiased(survey.terms[name], fitted[name])
        for rows, size, some in zip(own, noise * linear.factors[name][:, 0], steps, strict=True):
            moves += [size * np.append(*step) for step in some]
            effects = np.reshape([rows.times(one) for one in responses], (-1, len(rows.values)))
            covariance += size**2 * effects @ effects.T
    modes = _principal(moves, fit.zero)
    squares = sum((mean_squares(mode) for mode in modes), 0 * fit.scales)
    fields = [fit.ansatz(mode, 0 * fit.scales) for mode in modes]
    return NoiseEffects(squares, scales[:, None] * covariance * scales, fitted, fields)


def _principal(moves: list[np.ndarray], like: Step) -> list[Step]:
    """As few steps as have the same covariance. Mostly that is one for each unknown."""
    stacked = np.array(moves)
    if not moves or not np.isfinite(stacked).all():
        return []
    sizes, mixtures = np.linalg.eigh(stacked @ stacked.T)
    rows = mixtures[:, sizes > STAGE.faintest_mode**2 * sizes.max()].T @ stacked
    return [
        Step(r[: like.blocks.size].reshape(like.blocks.shape), r[like.blocks.size :]) for r in rows
    ]


def _condensed(rows: Rows) -> Rows:
    """Fewer rows with the same JᵀJ, so that a million readings cost no more than a few."""
    flat = rows.values.reshape(len(rows.values), -1)
    columns = flat.shape[1]
    if len(flat) <= len(rows.blocks) * columns:
        return rows
    roots = []
    for a, b in pairwise(rows.edges):
        run = np.hstack([flat[a:b], rows.border[a:b]])
        sizes, directions = np.linalg.eigh(run.T @ run)
        roots.append((directions * np.sqrt(sizes.clip(0))).T)
    values, border = np.split(np.vstack(roots), [columns], axis=1)
    edges = len(roots[0]) * np.arange(len(roots) + 1)
    values = values.reshape(len(values), *rows.values.shape[1:])
    return rows._replace(values=values, edges=edges, border=border)


def _unit_noise(count: int, rng: Generator) -> Iterator[np.ndarray]:
    """Vectors whose outer products add up to the identity: exactly if few, and else on average."""
    if count <= STAGE.exact_readings:
        return iter(np.eye(count))
    draws = STAGE.noise_draws
    return (rng.choice([-1.0, 1.0], count) / np.sqrt(draws) for _ in range(draws))
