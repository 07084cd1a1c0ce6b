"""What a verdict rests on, and the size against which each field's error is measured."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._internal.precision import precision
from .._networks.ansatz import Model
from .._problem.problem import Problem
from .._train.objective import Table
from .contrast import evened
from .estimate import Sensitivity, sensitivity
from .noise import estimated_noise
from .residuals import Survey, survey, variation, with_seams
from .scales import field_scales
from .verdict import ERROR_LIMIT

BLUR_FACTOR = 3.0  # how far the solver's true error may exceed its estimate
# A field counts as constant if it varies by less than this share of its level. One field among
# several is held less tightly, since its error shows in the others too.
CONSTANT_ALONE, CONSTANT_AMONG_OTHERS = 1e-4, 3e-3
NOISE_RANGE = 10.0  # in standard deviations, from end to end
VANISHED, VANISHED_SIZE = 1e-5, 1e-3  # of the size that the equations suggest


@dataclass(frozen=True)
class Evidence:
    """What is known about one solution, or about one window, which has this ``share`` of time.

    Its ``problem`` has estimates of any noise that was not stated.
    """

    problem: Problem
    survey: Survey
    sensitivity: Sensitivity
    share: float = 1.0

    @classmethod
    def gather(
        cls,
        problem: Problem,
        model: Model,
        trained: Table,
        earlier: "Evidence | None" = None,
        share: float = 1.0,
    ) -> "Evidence":
        problem = with_seams(evened(problem), model).with_noise({})
        found = survey(problem, model)
        estimates: dict[str, np.ndarray] = {}
        for name, stated in problem.readings.items():
            if name in found.misses and not stated.any():
                noise = estimated_noise(found.misses[name], problem.domain, found.variation)
                estimates |= {} if noise is None else {name: noise}
        noisy = {name: replace(found.misses[name], noise=n) for name, n in estimates.items()}
        problem, found = problem.with_noise(estimates), replace(found, misses=found.misses | noisy)
        before = earlier.sensitivity if earlier else None
        return cls(problem, found, sensitivity(problem, model, found, trained, before), share)


def overall_variation(
    problem: Problem, evidence: Sequence[Evidence], natural: Mapping[str, float] | None = None
) -> np.ndarray:
    """What each field's error is compared with. ``natural`` are its :func:`field_scales`."""
    mean, sizes = mean_and_variation(evidence)
    swings = np.maximum(sizes, np.max([e.survey.swings for e in evidence], axis=0))
    uncertain = np.sqrt(np.max([e.sensitivity.noise for e in evidence], axis=0))
    steady = CONSTANT_ALONE if len(sizes) == 1 else CONSTANT_AMONG_OTHERS
    if len(sizes) == 1 and swings > steady * np.abs(mean) + ERROR_LIMIT * uncertain:
        return sizes
    with precision("float64"):
        expected = np.array([*(natural or field_scales(evened(problem))[1]).values()])
    # The level of 293 K says nothing if the equations can move it by only a thousandth of one.
    level = np.minimum(np.abs(mean), expected)
    constant = swings <= steady * level + ERROR_LIMIT * uncertain
    # A level that the noise cannot tell from zero is no measure, but the range that it allows is.
    level = np.maximum(level, np.minimum(NOISE_RANGE * uncertain, expected))
    sizes = np.where(constant, np.maximum(sizes, level), sizes)
    # Nor has a field that is zero, to within its own error, any measure but the expected one.
    errors = np.sqrt(
        np.max([e.sensitivity.correction + e.sensitivity.scatter for e in evidence], 0)
    )
    heights = np.maximum(np.abs(mean), sizes)
    zero = (np.maximum(heights, swings) < steady * expected) & (heights < BLUR_FACTOR * errors)
    sizes = sizes if zero.all() else np.where(zero, expected, sizes)
    vanished = sizes < VANISHED * expected
    return sizes if vanished.all() else np.where(vanished, VANISHED_SIZE * expected, sizes)


def mean_and_variation(evidence: Sequence[Evidence]) -> tuple[np.ndarray, np.ndarray]:
    shares, fields = [e.share for e in evidence], [e.survey.fields for e in evidence]
    mean = np.average([f.mean(axis=1) for f in fields], 0, shares)
    squares = [np.mean((f - mean[:, None]) ** 2, axis=1) for f in fields]
    return mean, variation(mean, np.average(squares, 0, shares))
