"""``solution.error``: the answer less the truth, at every point, with no reference."""

import warnings
from collections.abc import Mapping, Sequence
from itertools import takewhile

import numpy as np
from numpy.typing import ArrayLike

from .._internal.devices import one_blas_thread
from .._internal.parts import distinct_homes, presence
from .._internal.place_checks import as_points
from .._methods.piecewise import by_window
from .._methods.stages import Deadline
from .._patches.enrichment import candidates
from .._patches.fields import Fields, added, fields_of, level
from .._patches.fitting import is_linear
from .._patches.network import PatchFields
from .._train.solution import Solution
from .._verdict.evidence import (
    by_own_steps,
    is_expanded,
    is_patches,
    parts_of,
    subjects_of,
    takes_a_stage,
)
from .._verdict.limits import STAGE, TRUST
from .._verdict.linearisation import moved
from .._verdict.refit import refit
from .._verdict.stage import Stage, Subject
from .._verdict.staging import is_usable, stages_on
from .patch_control import PatchController
from .patch_fits import PatchFits
from .policy import POLICY
from .start import first_fields, patch_start
from .strategy import time_to_march_in
from .trainer import Trainer

NUDGE = 1e-4  # of a network's own step: short enough to be linear, and far above rounding
CALLER = 3  # frames up, past solution.error
ROUGH = (
    "This map of the error is a rough one. The residual could not be resolved, as at a singular "
    "corner, a very sharp front or a narrow source; or the solution is not unique."
)


class ErrorMap:
    """The first of these that can be had:

    1. Minus a stage of patches that leaves little doubt.
    2. The answer less one that patches find anew. Newton's method goes astray from an
       answer that is far off, and a march resolves a front sooner than one grid does.
    3. Minus a stage that leaves more doubt, with a warning.
    4. Where there can be no patches, what one more step of the answer's own network would change.

    For an expansion, it is the answer less the same fit with more features.

    Attributes:
        stages: One for each window, or none.
        is_anew: Whether it is of the second kind.
    """

    def __init__(self, solution: Solution) -> None:
        self.domain = solution.problem.domain
        self.problem = solution.problem
        self.fields = list(solution.problem.fields)
        self.is_anew = False
        self.is_doubtful = False
        spans = [sorted((one.start, one.end)) for one in solution.windows]
        order = np.argsort([span[0] for span in spans]) if spans else [0]
        self.edges = np.unique(spans)[1:-1]
        with one_blas_thread(), np.errstate(all="ignore"):  # a run that diverged overflows
            if known := _from_verdict(solution):
                self.pieces = [known[k] for k in order]
                return
            self.subjects = subjects_of(solution)
            self.stages = self._stages(solution)
            pieces = self._pieces(solution)
        self.pieces = [pieces[k] for k in order]
        if not self.is_anew and not isinstance(solution.model.ansatz, PatchFields):
            # Such a stage has no singular features, and its doubt need not show what that costs.
            self.is_doubtful |= any(corner.is_sure for corner in candidates(solution.problem))
        for one in self.subjects:  # a feature that the answer has missed, a stage may miss too
            misses = [term.unseen(one.survey.variation) for term in one.survey.terms.values()]
            self.is_doubtful |= max(misses) > TRUST.narrow

    def __call__(
        self, coordinates: Mapping[str, ArrayLike], extrapolate: bool
    ) -> dict[str, np.ndarray]:
        points, shape = as_points(self.domain, coordinates, extrapolate)
        if self.is_doubtful:
            warnings.warn(ROUGH, stacklevel=CALLER)
        values = self.at(points)
        present = presence(self.problem, dict(zip(self.domain.names, points, strict=True)))
        if present is not None and not extrapolate:
            values[~present] = np.nan
        return dict(zip(self.fields, values.reshape(len(values), *shape), strict=True))

    def at(self, points: np.ndarray) -> np.ndarray:
        """Shape (fields, N)."""
        values = np.empty((len(self.fields), points.shape[1]))
        axis = self.domain.names.index(self.domain.time) if self.domain.time else 0
        for window, rows in by_window(self.edges, points[axis]):
            values[:, rows] = self.pieces[window](points[:, rows], [()])[()]
        return values

    def _stages(self, solution: Solution) -> list[Stage]:
        if not all(takes_a_stage(solution, subject) for subject in self.subjects):
            return []
        can_march = time_to_march_in(solution.problem)
        effort = STAGE.effort if can_march else STAGE.map_effort
        stages = [one for one in takewhile(bool, stages_on(self.subjects, effort)) if one]
        return stages if len(stages) == len(self.subjects) else []

    def _pieces(self, solution: Solution) -> list[Fields]:
        if is_expanded(solution):
            return [refit(self.subjects[0]).error]
        if not self.stages and is_patches(solution) and takes_a_stage(solution, self.subjects[0]):
            raise ValueError(
                "The error cannot be mapped, since the residuals are not finite on this answer. "
                "Look for a logarithm, root, power or division that fails on its values."
            )
        if not self.stages:
            return _own_steps(solution, self.subjects)
        pairs = list(zip(self.stages, self.subjects, strict=True))
        staged = [stage.error for stage in self.stages]
        if isinstance(self.subjects[0].model.ansatz, PatchFields) and solution.verdict.trusted:
            return staged
        if all(is_usable(stage, subject, STAGE.decisive) for stage, subject in pairs):
            return staged
        may_differ = time_to_march_in(solution.problem) or not is_linear(solution.problem)
        if may_differ and (anew := _anew(solution, pairs)):
            self.is_anew = True
            return [anew] * len(pairs)
        doubts = [np.max(stage.doubt / subject.survey.variation) for stage, subject in pairs]
        self.is_doubtful = max(doubts) > STAGE.rounded
        return staged


def _from_verdict(solution: Solution) -> list[Fields]:
    """Patches that are trusted owe that to a stage, which need not be fitted again."""
    parts = parts_of(solution)
    if not isinstance(parts[0].model.ansatz, PatchFields) or not solution.verdict.trusted:
        return []
    stages = solution.verdict._stages
    zero = level(np.zeros(len(solution.problem.fields)))
    found = [added(zero, fields_of(solution.problem, one.ansatz), -1) for one in stages]
    return found if len(found) == len(parts) else []


def _anew(solution: Solution, pairs: Sequence[tuple[Stage, Subject]]) -> Fields | None:
    """The answer less that of patches, if theirs is far the better."""
    problem = solution.problem
    policy = POLICY.patches
    sizes = [np.max(one.size / own.survey.variation) for one, own in pairs]
    is_telling = all(one.left < policy.telling_stage for one, _ in pairs)
    tolerance = min(policy.map_share * max(sizes) if is_telling else np.inf, policy.map_tolerance)
    trainer = Trainer(problem, 0, Deadline(None), None)
    fits = PatchFits(trainer, policy.mapping, policy.mapping)
    controller = PatchController(fits, time_to_march_in(problem), patch_start(solution, problem))
    better = controller.solve(tolerance)
    if better is None or not better.verdict.trusted:
        return None
    error = added(first_fields(solution, problem), first_fields(better, problem), -1)
    gap = np.zeros(len(problem.fields))
    for home, rows in distinct_homes(problem):
        points = np.stack([*home.sample(policy.map_points, np.random.default_rng(0)).values()])
        truth = first_fields(better, problem)(points, [()])[()]
        sizes = np.sqrt(np.mean(error(points, [()])[()] ** 2, axis=1))
        gap[rows] = sizes[rows] / truth[rows].std(axis=1)
    is_better = max(better.verdict.errors.values()) < policy.map_share * np.nanmax(gap)
    return error if is_better else None


def _own_steps(solution: Solution, subjects: Sequence[Subject]) -> list[Fields]:
    pieces = []
    for one in by_own_steps(solution, subjects):
        model = one.estimate.model
        nudged = moved(one.problem, model, NUDGE * one.estimate.steps[:, 0])
        change = added(
            fields_of(one.problem, nudged.ansatz), fields_of(one.problem, model.ansatz), -1
        )
        pieces.append(added(level(np.zeros(len(one.problem.fields))), change, 1 / NUDGE))
    return pieces
