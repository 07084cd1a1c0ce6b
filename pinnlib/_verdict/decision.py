"""From evidence to a verdict."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .._problem.problem import Problem
from .._problem.region import Points
from .evidence import BLUR_FACTOR, Evidence, mean_and_variation, overall_variation
from .noise import Scatter, scatter, unexplained
from .reasons import reasons, uncertainty
from .verdict import ERROR_LIMIT, Verdict

# These limits were set on the gallery, by `python -m benchmarks.calibration`.
LOOSENESS_LIMIT = 3e3
INHERITED_FACTOR = 3.0
STUBBORN_FACTOR = 0.3

NARROW_LIMIT = 1e-4  # so that an equation may amplify a missed feature a hundredfold


def judge(
    problem: Problem, evidence: Sequence[Evidence], sizes: np.ndarray | None = None
) -> Verdict:
    """Weigh the evidence. Given the fields' ``sizes``, leave out what windows inherit."""
    alone = sizes is not None
    sizes = overall_variation(problem, evidence) if sizes is None else sizes
    found, shares = [e.sensitivity for e in evidence], [e.share for e in evidence]

    def relative(squares: list[np.ndarray]) -> dict[str, float]:
        total = np.sqrt(np.average(squares, 0, shares))
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = np.nan_to_num(
                np.where(total == 0, 0, total / sizes), nan=np.inf, posinf=np.inf
            )
        return dict(zip(problem.fields, ratios.tolist(), strict=True))

    passed_on = 0 if alone else INHERITED_FACTOR**2
    errors = relative([s.correction + s.scatter + passed_on * s.inherited for s in found])
    # The step says nothing of a residual that it cannot remove, so that counts as it stands.
    left = lambda one, name: np.sqrt(np.fmin(one.sensitivity.left_over[name], 1))
    stubborn = [
        max(miss.typical(sizes) * left(one, name) for name, miss in one.survey.misses.items())
        for one in evidence
    ]
    floor = STUBBORN_FACTOR * np.sqrt(np.average(np.square(stubborn), weights=shares))
    errors = {name: float(np.fmax(error, floor)) for name, error in errors.items()}
    residuals: dict[str, float] = {}
    for one in evidence:
        for name, miss in one.survey.misses.items():
            residuals[name] = float(np.maximum(miss.relative(sizes), residuals.get(name, 0)))
    looseness = dict(zip(problem.fields, np.max([s.looseness for s in found], 0), strict=True))
    looseness |= found[0].unknown_looseness
    free = tuple(name for name, value in looseness.items() if value > LOOSENESS_LIMIT)
    spreads = {k: np.inf if k in free else found[0].standard_errors[k] for k in problem.unknowns}

    # A feature that was missed can leave a field flat, so its true variation is the measure here.
    own_sizes = mean_and_variation(evidence)[1]
    missed = {
        name: miss
        for one in evidence
        for name, miss in one.survey.misses.items()
        if miss.unseen(own_sizes) > NARROW_LIMIT
    }
    with np.errstate(all="ignore"):  # a run that diverged overflows
        scatters = _scatters(evidence, sizes, sizes * [*errors.values()])
    verdict = Verdict(
        residuals,
        (),
        errors,
        relative([s.noise for s in found]),
        free,
        spreads,
        {name: one.noise for name, one in scatters.items() if one.noise},
        {name: one.fault for name, one in scatters.items() if one.fault},
        {name: miss.unseen(own_sizes) for name, miss in missed.items()},
    )
    flat = [
        name for name, is_flat in zip(problem.fields, sizes > own_sizes, strict=True) if is_flat
    ]
    notes = [f"{name!r} is constant, or nearly, so it is judged by its size." for name in flat]
    notes += uncertainty(verdict, found[0].model.unknowns, scatters)
    return replace(verdict, reasons=tuple(reasons(problem, verdict, missed)), notes=tuple(notes))


def _scatters(
    evidence: Sequence[Evidence], sizes: np.ndarray, errors: np.ndarray
) -> dict[str, Scatter]:
    """How each term's readings scatter; in a march, in the first window that shows a fault."""
    found: dict[str, Scatter] = {}
    for one in evidence:
        problem = one.problem
        for name in problem.readings:
            miss, term = one.survey.misses.get(name), problem.terms[name]
            if miss is None or not isinstance(term.place, Points):
                continue
            if name in found and found[name].fault:
                continue
            blur = BLUR_FACTOR * miss.stiffness[:, :-1] @ errors
            if miss.noise.any():
                fitted = one.sensitivity.fitted[name]
                found[name] = scatter(miss, problem.domain, fitted, blur, stated=bool(term.noise))
            elif miss.relative(sizes) > ERROR_LIMIT and one.sensitivity.left_over[name] > 0.5:
                found |= {name: pattern} if (pattern := unexplained(miss, problem.domain)) else {}
    return found
