"""Patches in one short window of time after another. In each, time is a single cell.

Newton's method then always has a close guess, each window has scales of its own, and the band of
the matrix is only as wide as a grid in space makes it.
"""

from collections.abc import Iterator
from copy import replace
from itertools import chain

import numpy as np

from .._internal.frozen import changed
from .._methods.marching import joined
from .._methods.windows import HANDOVER_POINTS, Cutter
from .._patches.basis import Axis
from .._patches.fields import held
from .._patches.network import even_axes
from .._train.solution import Solution, Window
from .._verdict.contrast import evened
from .._verdict.scales import field_scales, time_scale
from .patch_fits import Attempt, Guess, Mark, OutOfReach, PatchFits
from .policy import Rung


class PatchMarch:
    """Each call of ``reach`` marches anew, from the grid with which the last one began."""

    def __init__(self, fits: PatchFits, ladder: list[Rung], time: str) -> None:
        trainer = fits.trainer
        problem = trainer.problem
        self.fits = fits
        self.policy = fits.policy
        self.ladder = ladder
        self.axis = problem.domain.names.index(time)
        self.low, self.high = problem.domain.bounds[time]
        points = HANDOVER_POINTS.of(problem.domain.at(**{time: self.low}))
        self.cutter = Cutter(problem, time, self.high - self.low, points)
        even = evened(problem)
        self.evened = even.expressions
        self.length = self.policy.first_span * time_scale(even, time, trainer.natural)
        self.shortest = self.policy.shortest * self.length
        cells = self.policy.first_cells[trainer.dimension]
        self.axes = even_axes(problem, dict.fromkeys(problem.domain.names, cells))
        self.windows: list[Window] = []
        self.miss = 0.0  # the typical window's

    def reach(self, target: float) -> Solution:
        """March with a miss under the target in each window, where that can be had."""
        if self.windows and len(self.ladder) > 1:
            del self.ladder[0]
        while len(self.ladder) > 1 and target < self.ladder[0].floor:
            del self.ladder[0]
        self.windows = []
        self.fits.unjudged = 0
        misses = []
        target = max(target, self.ladder[0].floor, self.policy.least_miss)
        for attempt in chain(self._one_way(self.high, target), self._one_way(self.low, target)):
            misses.append(attempt.miss)
            if len(misses) > self.policy.most_windows:
                raise OutOfReach
        self.miss = float(np.quantile(misses, self.policy.typical))
        return self.so_far()

    def so_far(self) -> Solution:
        return joined(self.fits.trainer.problem, self.cutter.time, self.windows)

    def _one_way(self, last: float, target: float) -> Iterator[Attempt]:
        start = self.cutter.origin
        length = self.length
        axes = self.axes
        earlier: Solution | None = None
        past: list[tuple[float, Mark]] = []  # each window's start, and the work before it
        while start != last:
            past.append((start, self.fits.now))
            self._require_hope(past, last)
            self.fits.begin_window()
            attempt, end = self._window(start, last, length, axes, earlier, target)
            axes = attempt.axes
            length = abs(end - start)
            if earlier is None:
                self.axes = axes
                self.length = length
            given = changed(attempt.problem, expressions=self.cutter.whole.expressions)
            earlier = self.fits.solution(attempt, given)
            self.windows.append(Window(start, end, earlier))
            self.fits.await_verdict(attempt)
            yield attempt
            start = end
            length *= self._growth(attempt, target)

    def _require_hope(self, past: list[tuple[float, Mark]], last: float) -> None:
        """Give up early if the windows have stopped growing, and the rest would cost too much."""
        recent = past[-1 - self.policy.steady_windows :]
        lengths = np.abs(np.diff([start for start, _ in recent]))
        if len(lengths) == self.policy.steady_windows and lengths[-1] < 2 * lengths[0]:
            rest = abs(last - recent[-1][0]) / lengths.sum()
            if not self.fits.affords(rest / self.policy.hopeless, since=recent[0][1]):
                raise OutOfReach

    def _growth(self, attempt: Attempt, target: float) -> float:
        """Longer if there is room under the target, or if the length was not what kept it above."""
        policy = self.policy
        if attempt.miss > target:
            return policy.longest_step
        room = (target / (attempt.miss or target / policy.roomy**2)) ** (1 / policy.order)
        if attempt.miss * policy.roomy < target:
            return min(room, policy.longest_step)
        is_idle = (
            attempt.shrinking[self.axis].max() == 1
            or attempt.miss < policy.least_miss * policy.roomy
        )
        return policy.idle_step if is_idle else 1.0

    def _window(
        self,
        start: float,
        last: float,
        length: float,
        axes: tuple[Axis, ...],
        earlier: Solution | None,
        target: float,
    ) -> tuple[Attempt, float]:
        """The next window and its end, shortened and refined for as long as that helps."""
        policy = self.policy
        state = held(earlier.model.ansatz.on_host, self.axis, start) if earlier else None
        guess = Guess(state, {})
        best: tuple[Attempt, float] | None = None
        idle = 0
        while True:
            is_last = abs(last - start) < (1 + policy.stretch) * length
            end = last if is_last else float(start + np.sign(last - start) * length)
            attempt = self._fitted(start, end, axes, guess, earlier)
            length = min(length, abs(end - start))
            if not attempt.is_settled and attempt.miss > max(target, policy.roomy * policy.rounded):
                if length < self.shortest:
                    raise OutOfReach
                length /= 2
                continue
            if (
                best
                and policy.rounded > best[0].miss
                and best[0].miss < policy.roomy * attempt.miss
            ):
                return best  # what shortening hardly lowers is rounding
            is_better = best is None or attempt.miss < policy.progress * best[0].miss
            idle = 0 if is_better or attempt.miss > policy.unresolved else idle + 1
            if best is None or attempt.miss < best[0].miss:
                best = (attempt, end)
            if attempt.miss <= target or idle >= policy.window_patience or length < self.shortest:
                return best
            axes = attempt.finer
            length /= attempt.shrinking[self.axis].max()
            if attempt.miss < policy.unresolved:
                guess = attempt.guess

    def _fitted(
        self,
        start: float,
        end: float,
        axes: tuple[Axis, ...],
        guess: Guess,
        earlier: Solution | None,
    ) -> Attempt:
        problem = self.cutter.window(start, end, earlier)
        problem = changed(problem, expressions=problem.expressions | self.evened)
        uncut = replace(axes[self.axis], knots=np.sort([start, end]))
        axes = (*axes[: self.axis], uncut, *axes[self.axis + 1 :])
        natural = field_scales(problem, self.policy.scale_points)
        before = earlier.model.ansatz.on_host if earlier else None
        return self.fits.fitted(problem, natural, axes, self.ladder[0], guess, before)
