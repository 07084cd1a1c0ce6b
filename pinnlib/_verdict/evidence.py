"""What a verdict rests on, and the size against which each field's error is measured."""

from collections.abc import Sequence
from contextlib import suppress
from copy import replace
from dataclasses import dataclass

import numpy as np

from .._fits.expansion import ExpandedFields
from .._fits.roles import can_be_expanded
from .._internal.aliases import Tables
from .._internal.frozen import changed
from .._internal.parts import FEW_PARTS, distinct_homes, has_many_parts
from .._internal.precision import cast
from .._methods.windows import HANDOVER
from .._networks.ansatz import Model
from .._patches.fitting import is_linear
from .._patches.network import PatchFields, obstacle_to_patches
from .._problem.problem import Problem
from .._problem.readings import equations_on_points, readings
from .._shapes.integral import with_other_integrals
from .._train.solution import Solution
from .contrast import evened
from .estimate import Estimate, estimate
from .foreign import Foreign
from .limits import FRESH, STAGE, TRUST, VARIATION
from .noise import estimated_noise
from .refit import refit
from .residuals import Survey, survey, variation, with_noise, with_seams
from .scales import FieldScales, field_scales
from .stage import Stage, Subject
from .staging import is_usable, stages_on


@dataclass(frozen=True)
class Evidence:
    """What is known about one solution, or about one window, which has this ``share`` of time.

    Its ``problem`` has estimates of any noise that was not stated.
    """

    problem: Problem
    survey: Survey
    estimate: Estimate
    share: float = 1.0

    @property
    def subject(self) -> Subject:
        return Subject(self.problem, self.estimate.model, self.survey, self.share)


def observed(problem: Problem, model: Model, share: float = 1.0, density: float = 1.0) -> Subject:
    """An answer with its residuals on fresh points, and with any noise that they suggest."""
    problem = changed(with_seams(evened(problem), model), estimated_noise={})
    model = cast(model, np.float64)
    found = survey(problem, model, density)
    problem = with_other_integrals(problem)
    noises = {}
    for name, stated in readings(problem).items():
        if name in found.terms and not stated.any():
            noise = estimated_noise(found.terms[name], problem.domain, found.variation)
            if noise is not None:
                noises[name] = noise
    problem = changed(problem, estimated_noise=noises)
    return Subject(problem, model, with_noise(found, noises), share)


def subjects_of(solution: Solution) -> list[Subject]:
    """One, or one for each window."""
    if not solution.windows:
        is_apart = is_patches(solution) and has_many_parts(solution.problem)
        density = FEW_PARTS / len(distinct_homes(solution.problem)) if is_apart else 1
        return [observed(solution.problem, solution.model, 1, max(density, FRESH.least_density))]
    # A network's own step draws its points from the survey's, so only patches can do with fewer.
    density = max(1 / len(solution.windows), FRESH.least_density) if is_patches(solution) else 1
    return [
        observed(one.solution.problem, one.solution.model, abs(one.end - one.start), density)
        for one in solution.windows
    ]


def is_patches(solution: Solution) -> bool:
    """Whether it is made of patches, or has its derivatives from them."""
    return isinstance(parts_of(solution)[0].model.ansatz, PatchFields | Foreign)


def is_expanded(solution: Solution) -> bool:
    """Whether it is an expansion with priors, which only readings call for."""
    return isinstance(solution.model.ansatz, ExpandedFields) and can_be_expanded(solution.problem)


def parts_of(solution: Solution) -> list[Solution]:
    return [window.solution for window in solution.windows] or [solution]


def by_own_step(subject: Subject, trained: Tables, earlier: Evidence | None) -> Evidence:
    """From one more step of the answer's own network, which goes on from the earlier window's."""
    problem, model, found, share = subject
    goes_on = earlier and HANDOVER in problem.terms and not problem.terms[HANDOVER].is_idle
    before = earlier.estimate if earlier and goes_on else None
    return Evidence(problem, found, estimate(problem, model, found, trained, before), share)


def by_own_steps(solution: Solution, subjects: Sequence[Subject]) -> list[Evidence]:
    found: list[Evidence] = []
    for part, subject in zip(parts_of(solution), subjects, strict=True):
        found.append(by_own_step(subject, part.points, found[-1] if found else None))
    return found


def takes_a_stage(solution: Solution, subject: Subject) -> bool:
    """Readings pin a network down only through equations that a stage may not resolve."""
    problem = subject.problem
    if obstacle_to_patches(problem, one_patch=is_patches(solution)) or equations_on_points(problem):
        return False
    return is_patches(solution) or not any(noise.any() for noise in readings(problem).values())


def evidence_on(
    solution: Solution, effort: float = STAGE.effort, known: Sequence[Evidence] = ()
) -> list[Evidence]:
    """One piece, or one for each window. ``known`` is what the network's own steps have shown.

    Stages of patches speak alone if they leave little doubt. At a singular corner they leave much,
    and the network's own step speaks, unless they are sure of a larger error than it sees.
    """
    subjects = [one.subject for one in known] or subjects_of(solution)
    if is_expanded(solution):
        with suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
            return [Evidence(one.problem, one.survey, refit(one).estimate) for one in subjects]
    stages: list[Stage] = []
    if (effort or is_patches(solution)) and all(takes_a_stage(solution, one) for one in subjects):
        effort = 0 if isinstance(subjects[0].model.ansatz, PatchFields) else effort
        for subject, stage in zip(subjects, stages_on(subjects, effort), strict=False):
            if stage:
                stages.append(stage)
            if not stage or not (is_patches(solution) or is_usable(stage, subject)):
                break
    pairs = list(zip(stages, subjects, strict=False))
    if len(stages) == len(subjects) and (is_patches(solution) or is_usable(*pairs[-1])):
        return [Evidence(s.problem, s.survey, stage.estimate, s.share) for stage, s in pairs]
    found = list(known) or by_own_steps(solution, subjects)
    for k, stage in enumerate(stages):
        own = found[k].estimate
        # A line has no corner to excuse the doubt, and Newton's method may have found no answer.
        is_strict = len(solution.problem.domain.names) == 1 and not is_linear(solution.problem)
        seen = stage.size + stage.doubt if is_strict else np.maximum(stage.size - stage.doubt, 0)
        sure = seen**2 - own.scatter - own.inherited
        found[k] = replace(
            found[k], estimate=replace(own, correction=np.fmax(own.correction, sure))
        )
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
