"""The error of patches, from one more stage of them with a richer basis of its own.

The stage is fitted to the residual that the answer leaves, so it is minus the answer's error. It
does not depend on what the answer's own basis can express.
"""

from functools import reduce

import numpy as np
from numpy.random import Generator

from .._internal.precision import cast
from .._networks.ansatz import Model
from .._patches.banded import Step, transposed_times
from .._patches.collocation import Collocation, points_in_cells
from .._patches.fitting import Fit, Linearisation, Point
from .._patches.free_waves import free_wavenumbers
from .._patches.network import PatchFields, Richness, new_basis
from .._problem.problem import Problem
from .estimate import FIELDS, Estimate, with_fields_term
from .limits import FRESH, STAGE, TRUST
from .residuals import Survey
from .scales import field_scales, unknown_scales


def staged_estimate(problem: Problem, model: Model, fields: PatchFields, found: Survey) -> Estimate:
    rng = np.random.default_rng(FRESH.seed)
    fit = _stage(problem, model, cast(fields, np.float64), rng)
    start = fit.at(fit.zero)
    linear = fit.linearised(start)
    before = linear.scaled(start.residuals)
    step = linear.newton_step(before)
    after = [r + rows.times(step) for r, rows in zip(before, linear.jacobian, strict=True)]
    # What the stage leaves could as well have had other signs, and would then have moved it thus.
    shuffled = [
        linear.newton_step([rng.choice([-1.0, 1.0], len(r)) * r for r in after])
        for _ in range(STAGE.shuffles)
    ]
    probes = _probes(fit, rng)
    widths = [np.diff(axis.knots) for axis in fit.basis.axes]
    volumes = reduce(np.multiply.outer, widths).ravel()[fit.basis.cells_at(probes.points)]

    def mean_squares(one: Step) -> np.ndarray:
        return np.average(probes.fields(one.blocks)[()] ** 2, 1, volumes) * fit.scales**2

    looseness = _looseness(fit, linear, probes, rng)
    loose_unknowns = np.sqrt(np.abs(np.diag(np.linalg.inv(linear.normal.complement))))
    unresolved = _unresolved(before, after)
    chance = np.mean([mean_squares(one) for one in shuffled], axis=0)
    variances = step.border**2 + np.mean([one.border**2 for one in shuffled], axis=0)
    spreads = np.sqrt(variances + (loose_unknowns * unresolved) ** 2)
    spreads *= [*fit.unknown_scales.values()]
    to_limit = TRUST.looseness / STAGE.looseness
    none = np.zeros(len(problem.fields))
    return Estimate(
        correction=mean_squares(step),
        scatter=chance
        + (looseness * unresolved * fit.scales) ** 2
        + _ringing(fit, start, found) ** 2,
        noise=none,
        inherited=none,
        looseness=to_limit * looseness,
        unknown_looseness=dict(
            zip(problem.unknowns, (to_limit * loose_unknowns).tolist(), strict=True)
        ),
        standard_errors=dict(zip(problem.unknowns, spreads.tolist(), strict=True)),
        left_over=_left_over(linear, before, after),
        fitted={},
        steps=np.empty(0),
        model=model,
    )


def _stage(problem: Problem, model: Model, fields: PatchFields, rng: Generator) -> Fit:
    unknowns = {name: float(model.unknowns[name]) for name in problem.unknowns}
    natural = field_scales(problem)
    scales = natural.scales | (unknown_scales(problem, unknowns, natural) if unknowns else {})
    own = fields.basis.value
    richer = Richness(round(STAGE.more_features * own.features), STAGE.wider_band * own.band)
    return Fit(
        problem, new_basis(problem, own.axes, richer, rng), fields.on_host, unknowns, scales, rng
    )


def _probes(fit: Fit, rng: Generator) -> Collocation:
    """The fields at as many points in each cell, so that an error in a thin layer is not missed."""
    problem = fit.problem
    points = points_in_cells(problem.domain, fit.basis, rng, STAGE.probes)
    return fit.collocation(with_fields_term(problem), FIELDS, points)


def _unresolved(before: list[np.ndarray], after: list[np.ndarray]) -> float:
    """How much of the residual that the stage leaves may yet drive the loosest mode.

    An exact stage would leave only what moves nothing. One that leaves the share ρ of
    the residual is far from exact, and further ones would add up to ρ/(1 - ρ).
    """
    left = np.linalg.norm(np.concatenate(after))
    share = np.fmin(left / (np.linalg.norm(np.concatenate(before)) or 1), STAGE.most_left)
    return float(share / (1 - share) * np.maximum(left - STAGE.rounding, 0))


def _ringing(fit: Fit, start: Point, found: Survey) -> np.ndarray:
    """The error that may hide in free waves too short for the stage, by field.

    A residual that is in step with such a wave adds its own size to it in every radian.
    """
    wavenumbers = free_wavenumbers(fit, start)
    widths = [np.diff(axis.knots) for axis in fit.basis.axes]
    is_hidden = wavenumbers * [own.max() for own in widths] > STAGE.seen_band * fit.basis.band
    radians = np.max(wavenumbers * [own.sum() for own in widths], where=is_hidden, initial=0)
    misses = [found.terms[name].relative(found.variation) for name in fit.problem.equations]
    return radians * max(misses) * found.variation if radians else 0 * found.variation


def _looseness(fit: Fit, linear: Linearisation, probes: Collocation, rng: Generator) -> np.ndarray:
    """How far each field moves for a unit of scaled residual, in the loosest mode of all.

    That mode is found by inverse iteration.
    """
    names = [derivative.name for derivative in probes.expression.derivatives]
    slopes = dict(zip(names, np.eye(len(names))[:, :, None], strict=True))
    ones = np.ones(len(names))
    rows = [probes.rows(slopes, field, ones, fit.unknown_scales) for field in range(len(names))]
    values = rng.normal(size=(len(names), probes.count))
    for _ in range(STAGE.power_steps):
        values /= np.linalg.norm(values) or 1
        mode = linear.normal.solve(transposed_times(rows, list(values), linear.normal.blocks))
        values = np.array([one.times(mode) for one in rows])
    size = np.linalg.norm(values)
    return np.sqrt(size / probes.count) * np.linalg.norm(values, axis=1) / (size or 1)


def _left_over(
    linear: Linearisation, before: list[np.ndarray], after: list[np.ndarray]
) -> dict[str, float]:
    """For each term, the share of its squared residual that the stage leaves."""
    names = np.repeat(list(linear.factors), [len(rows) for rows in linear.factors.values()])
    shares = {}
    for name in linear.factors:
        own = np.flatnonzero(names == name)
        total = sum(before[k] @ before[k] for k in own)
        shares[name] = float(sum(after[k] @ after[k] for k in own) / total) if total else 1.0
    return shares
