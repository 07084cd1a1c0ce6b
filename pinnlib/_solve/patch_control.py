"""How ``solve`` uses patches: a grid that is extended in time, and refined until it suffices."""

from collections.abc import Iterable
from contextlib import suppress
from copy import replace
from functools import partial

import numpy as np

from .._internal.frozen import changed
from .._internal.indices import Index
from .._methods.windows import clipped, origin
from .._patches.basis import Axis
from .._patches.network import PatchFields
from .._problem.place import Points
from .._problem.problem import Problem
from .._train.solution import Solution
from .._verdict.decision import error_bound
from .._verdict.limits import STAGE
from .._verdict.scales import time_scale
from .patch_fits import Attempt, OutOfReach, PatchFits, is_linear
from .trainer import Trainer


class PatchController:
    """Fits patches until their verdict meets the tolerance. ``time`` is one to march in, if any."""

    def __init__(self, trainer: Trainer, tolerance: float, time: str | None) -> None:
        self.fits = PatchFits(trainer, tolerance)
        self.problem = self.fits.problem
        self.natural = trainer.natural
        self.policy = trainer.policy.patches
        self.tolerance = tolerance
        self.time = time
        self.best: Solution | None = None

    def solve(self) -> Solution | None:
        """The best answer that was judged, if any."""
        problem = self.problem
        time = self.time
        # A step that overflows is shortened, and a matrix that does cannot be factorised.
        with suppress(OutOfReach, np.linalg.LinAlgError), np.errstate(all="ignore"):
            if (
                time
                and origin(problem, time) == problem.domain.bounds[time][0]
                and not is_linear(problem)
            ):
                self._polish(self._through(time))
            else:
                self._polish(self.fits.first(problem))
        return self.best

    def _polish(self, attempt: Attempt) -> None:
        """A verdict costs several fits, so the residual says when to ask for one."""
        policy = self.policy
        target = policy.first_target * self.tolerance
        for _ in range(policy.most_verdicts):
            attempt = self.fits.refined(self.problem, attempt, target)
            solution = self.fits.solution(attempt)
            verdict = solution.verdict
            if error_bound(solution) <= self.tolerance:
                self.best = solution
                return
            if self.best and not verdict.distance < policy.progress * self.best.verdict.distance:
                return
            self.best = solution
            if verdict.undetermined or verdict.estimated_noise:
                return
            gap = self.tolerance / (STAGE.margin * max(verdict.errors.values()) or 1)
            target = attempt.miss * np.clip(gap, policy.most_gap, 1) / 2
            attempt = self.fits.enriched(self.problem, attempt)

    def _through(self, time: str) -> Attempt:
        """Newton's method needs a close guess, so a non-linear problem is extended bit by bit."""
        policy = self.policy
        domain = self.problem.domain
        axis = domain.names.index(time)
        low, high = domain.bounds[time]
        length = min(high - low, policy.first_span * time_scale(self.problem, time, self.natural))
        shortest = policy.shortest * length
        # With one coordinate fits cost little, and an early error may put the rest out of phase.
        target = policy.rough if domain.space else policy.first_target * self.tolerance
        reached = low
        growth = 1.0
        done: Attempt | None = None
        while done is None or reached < high:
            end = high if reached + (1 + policy.stretch) * length >= high else reached + length
            part = _until(self.problem, time, end)
            if done is None:
                attempt = self.fits.first(part)
            else:
                axes = list(done.fields.basis.value.axes)
                axes[axis] = _extended(axes[axis], end, growth)
                guess = partial(_held, done.fields, axis, reached)
                attempt = self.fits.fitted(part, tuple(axes), guess, {})
            lost = min(policy.lost, policy.relapse * done.miss) if done else policy.lost
            if attempt.miss > lost and length > shortest:
                length /= 2
                continue
            if attempt.miss < policy.easy:
                length *= 2
            done = self.fits.refined(part, attempt, target)
            growth = policy.growth if done is attempt else 1
            reached = end
        return done


def _held(
    fields: PatchFields, axis: int, end: float, points: np.ndarray, indices: Iterable[Index]
) -> dict[Index, np.ndarray]:
    """The fields up to the end of their time, and from then on as they are at that end."""
    is_later = points[axis] > end
    earlier = points.copy()
    earlier[axis, is_later] = end
    found = fields.on_host(earlier, indices)
    return {i: np.where(is_later, 0, part) if axis in i else part for i, part in found.items()}


def _extended(axis: Axis, end: float, growth: float) -> Axis:
    """With more cells, each about ``growth`` times as wide as the one before."""
    last = axis.knots[-1]
    widths = [growth * (last - axis.knots[-2])]
    while sum(widths) + widths[-1] / 2 < end - last:
        widths.append(growth * widths[-1])
    knots = np.interp(np.cumsum(widths), [0, sum(widths)], [last, end])
    return replace(axis, knots=np.append(axis.knots, knots))


def _until(problem: Problem, time: str, end: float) -> Problem:
    """The problem from its start to an earlier end."""
    span = (problem.domain.bounds[time][0], end)
    terms = {}
    for name, table in problem.tables.items():
        early = table.columns[time] <= end
        if early.any():
            place = Points(**{key: column[early] for key, column in table.columns.items()})
            terms[name] = changed(problem.terms[name], place=place)
    for name, region in problem.regions.items():
        if region.bounds[time][0] < end:
            terms[name] = changed(problem.terms[name], place=clipped(region, time, span))
    in_order = {name: terms[name] for name in problem.terms if name in terms}
    return changed(problem, domain=clipped(problem.domain, time, span), terms=in_order)
