"""What a verdict rests on, and the size against which each field's error is measured."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._internal.aliases import Tables
from .._internal.frozen import changed
from .._methods.windows import HANDOVER
from .._networks.ansatz import Model
from .._patches.network import PatchFields
from .._problem.problem import Problem
from .._problem.readings import readings
from .._train.solution import Solution
from .contrast import evened
from .estimate import Estimate, estimate
from .limits import TRUST, VARIATION
from .noise import estimated_noise
from .residuals import Survey, survey, variation, with_noise, with_seams
from .scales import FieldScales, field_scales
from .stage import staged_estimate


@dataclass(frozen=True)
class Evidence:
    """What is known about one solution, or about one window, which has this ``share`` of time.

    Its ``problem`` has estimates of any noise that was not stated.
    """

    problem: Problem
    survey: Survey
    estimate: Estimate
    share: float = 1.0


def gather(
    problem: Problem,
    model: Model,
    trained: Tables,
    earlier: Evidence | None = None,
    share: float = 1.0,
) -> Evidence:
    """The evidence on one network, which goes on from the ``earlier`` window's, if any."""
    problem = changed(with_seams(evened(problem), model), estimated_noise={})
    found = survey(problem, model)
    noises = {}
    for name, stated in readings(problem).items():
        if name in found.terms and not stated.any():
            noise = estimated_noise(found.terms[name], problem.domain, found.variation)
            if noise is not None:
                noises[name] = noise
    problem = changed(problem, estimated_noise=noises)
    found = with_noise(found, noises)
    is_noisy = any(noise.any() for noise in readings(problem).values())
    if isinstance(model.ansatz, PatchFields) and not is_noisy and HANDOVER not in problem.terms:
        return Evidence(problem, found, staged_estimate(problem, model, model.ansatz, found), share)
    before = earlier.estimate if earlier else None
    return Evidence(problem, found, estimate(problem, model, found, trained, before), share)


def evidence_on(solution: Solution) -> list[Evidence]:
    """One piece, or one for each window."""
    if not solution.windows:
        return [gather(solution.problem, solution.model, solution.points)]
    found: list[Evidence] = []
    for window in solution.windows:
        own = window.solution
        earlier = None if own.problem.terms[HANDOVER].is_idle else found[-1]
        length = abs(window.end - window.start)
        found.append(gather(own.problem, own.model, own.points, earlier, length))
    return found


def overall_variation(
    problem: Problem, evidence: Sequence[Evidence], natural: FieldScales | None = None
) -> np.ndarray:
    """What each field's error is compared with: its variation, unless it has next to none."""
    mean, sizes = mean_and_variation(evidence)
    swings = np.maximum(sizes, np.max([one.survey.swings for one in evidence], axis=0))
    uncertain = np.sqrt(np.max([one.estimate.noise for one in evidence], axis=0))
    steady = VARIATION.constant_alone if len(sizes) == 1 else VARIATION.constant_among_others
    if len(sizes) == 1 and swings > steady * np.abs(mean) + TRUST.error * uncertain:
        return sizes
    _, expected = (natural or field_scales(evened(problem))).as_arrays()
    # The level of 293 K says nothing if the equations can move it by only a thousandth of one.
    level = np.minimum(np.abs(mean), expected)
    constant = swings <= steady * level + TRUST.error * uncertain
    # A level that the noise cannot tell from zero is no measure, but the range that it allows is.
    level = np.maximum(level, np.minimum(VARIATION.noise_range * uncertain, expected))
    sizes = np.where(constant, np.maximum(sizes, level), sizes)
    # Nor has a field that is zero, to within its own error, any measure but the expected one.
    squares = [one.estimate.correction + one.estimate.scatter for one in evidence]
    errors = np.sqrt(np.max(squares, axis=0))
    heights = np.maximum(np.abs(mean), sizes)
    zero = (np.maximum(heights, swings) < steady * expected) & (heights < TRUST.blur * errors)
    sizes = sizes if zero.all() else np.where(zero, expected, sizes)
    vanished = sizes < VARIATION.vanished * expected
    return (
        sizes if vanished.all() else np.where(vanished, VARIATION.vanished_size * expected, sizes)
    )


def mean_and_variation(evidence: Sequence[Evidence]) -> tuple[np.ndarray, np.ndarray]:
    shares = [one.share for one in evidence]
    fields = [one.survey.fields for one in evidence]
    mean = np.average([values.mean(axis=1) for values in fields], 0, shares)
    squares = [np.mean((values - mean[:, None]) ** 2, axis=1) for values in fields]
    return mean, variation(mean, np.average(squares, 0, shares))
