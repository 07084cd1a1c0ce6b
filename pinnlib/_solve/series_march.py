"""One series over all of space, in one window of time after another, each judged at once."""

import numpy as np

from .._internal.frozen import changed
from .._methods.marching import joined
from .._methods.windows import HANDOVER_POINTS, Cutter
from .._networks.ansatz import Model
from .._patches.faces import rows_of
from .._patches.network import highest_order
from .._patches.series import Series, whole_axes
from .._patches.series_fit import SeriesFit
from .._patches.viscosity import sharp_axes
from .._problem.problem import Problem
from .._train.solution import Solution, Window
from .._verdict.contrast import evened
from .._verdict.decision import judge, judged
from .._verdict.evidence import Evidence, observed
from .._verdict.limits import FRESH
from .._verdict.scales import time_scale
from .._verdict.series_stage import series_stage
from .._verdict.stage import Stage
from .patch_fits import Mark, OutOfReach, PatchFits, batch_of
from .policy import SeriesPolicy
from .series_pace import Pace
from .series_sizing import Sizing


def suits_series(problem: Problem, policy: SeriesPolicy) -> bool:
    """Whether it can be one, and is of a kind on which a grid of patches is slow."""
    dimension = len(problem.domain.names)
    is_stiff_ring = bool(problem.domain.periodic) and highest_order(problem) > 2
    return (dimension in policy.dimensions or (dimension == 2 and is_stiff_ring)) and bool(
        rows_of(problem)
    )


class SeriesMarch:
    """Each call of ``reach`` marches anew, from the degrees with which the last one began."""

    def __init__(self, fits: PatchFits, time: str) -> None:
        trainer = fits.trainer
        problem = trainer.problem
        self.fits = fits
        self.deadline = trainer.deadline
        policy = fits.policy.series
        self.policy = policy
        self.low, self.high = problem.domain.bounds[time]
        points = HANDOVER_POINTS.of(problem.domain.at(**{time: self.low}))
        self.cutter = Cutter(problem, time, self.high - self.low, points)
        even = evened(problem)
        self.evened = even.expressions
        self.length = policy.first_span * time_scale(even, time, trainer.natural)
        self.shortest = policy.shortest * min(self.length, self.high - self.low)
        self.levels, sizes = trainer.natural.as_arrays()
        self.sizing = Sizing(problem, time, policy, sizes)
        self.degrees = self.sizing.first_degrees
        self.limit = Mark(*map(min, fits.end_of(policy.first_window), fits.end))
        self.later_limit = Mark(*map(min, fits.end_of(policy.first_march), fits.end))
        # Of the latest march.
        self.pace: Pace | None = None
        self.windows: list[Window] = []
        self.evidence: list[Evidence] = []
        self.stage: Stage | None = None  # of its last window
        self.was_capped = False  # whether some window needed more than the highest degrees

    @property
    def miss(self) -> float:
        """Its target."""
        return self.sizing.miss

    def reach(self, target: float, pace: Pace | None = None) -> Solution:
        """March with every tail under the target, as a share of its field's variation.

        With a pace, it makes do with what the time and the highest degrees allow.
        """
        sizing = self.sizing
        target = max(target, self.policy.least_miss)
        sizing.miss = target
        self.pace = pace
        self.windows = []
        self.evidence = []
        self.stage = None
        self.was_capped = False
        start = self.low
        length = self.length
        degrees = self.degrees
        earlier: Series | None = None
        kept = 0
        while start != self.high:
            earlier, ease = self._window(start, length, degrees, earlier)
            ease = min(ease, sizing.ease(self._judge_window(earlier)))
            self.limit = self.later_limit
            length = self.windows[-1].end - start
            if start == self.low:
                self.length = length
                self.degrees = earlier.degrees
            start = self.windows[-1].end
            if pace and start != self.high:
                done = (start - self.low) / (self.high - self.low)
                pace.review(done, sizing.count(earlier.degrees))
                sizing.miss = pace.miss
            most = pace.most if pace else np.inf
            degrees, stretching = sizing.following(earlier, ease, most, sizing.miss > target)
            length *= stretching
            kept += earlier.coefficients.size
            if len(self.windows) > self.fits.policy.most_windows or kept > self.policy.most_kept:
                raise OutOfReach
        self.limit = self.fits.end  # they have resolved the problem
        self.later_limit = self.fits.end
        solution = self.so_far()
        return judged(solution, judge(solution.problem, self.evidence))

    def so_far(self) -> Solution:
        return joined(self.fits.trainer.problem, self.cutter.time, self.windows)

    def _window(
        self, start: float, length: float, degrees: tuple[int, ...], earlier: Series | None
    ) -> tuple[Series, float]:
        """Adds a window that is short and rich enough. Gives its series, and its fits' ease."""
        policy = self.policy
        sizing = self.sizing
        self.fits.begin_window()
        guess: Series | None = None
        ease = 1.0
        while length >= self.shortest:
            is_last = self.high - start < (1 + self.fits.policy.stretch) * length
            end = self.high if is_last else start + length
            began = self.deadline.elapsed
            problem = self.cutter.window(
                start, end, self.windows[-1].solution if self.windows else None
            )
            fit = self._fit(problem, degrees, earlier, guess)
            found, is_settled, _ = fit.settled(fit.like, policy.settled * self.miss)
            self.fits.record(fit.losses)
            sizing.viscous = fit.viscous_axes
            length = min(length, end - start)
            ease = min(ease if guess else np.inf, sizing.ease(fit.iterations, fit.contraction))
            guess = None
            if not is_settled:
                length /= policy.longest_step
                continue
            if sizing.excess(found, sizing.time) <= sizing.excess_in_space(found):
                degrees = self._raised(found, self.deadline.elapsed - began)
            elif richer := sizing.richer_in_time(found):
                degrees = richer
            else:
                length *= min(sizing.stretching(found), policy.least_cut)
                continue
            if degrees != found.degrees:
                guess = found
                continue
            sizing.sizes = np.maximum(sizing.sizes, found.variation)
            model = Model.start(found.ansatz, {}, problem)
            batch = batch_of(problem, fit.some_points(policy.kept_points))
            solution = Solution(problem, model, "float64", batch, self.fits.history(problem))
            self.windows.append(Window(start, end, solution))
            return found, ease
        raise OutOfReach

    def _raised(self, series: Series, seconds: float) -> tuple[int, ...]:
        """Richer in space where it needs to be, if that is affordable. Its fit took ``seconds``."""
        sizing = self.sizing
        degrees, is_capped = sizing.richer_in_space(series)
        self.was_capped |= is_capped
        if not self.pace:
            if is_capped:
                raise OutOfReach
            return degrees
        count = sizing.count(degrees)
        needed = self.policy.with_verdict * seconds * count / sizing.count(series.degrees)
        share = 2 * float(series.axes[sizing.time].half) / (self.high - self.low)
        is_affordable = count <= self.pace.most and self.pace.affords(needed, share)
        return degrees if is_affordable else series.degrees

    def _judge_window(self, series: Series) -> int:
        """Now, so that the clock shows what that costs. Gives the iterations of its stage."""
        iterations = 0

        def count(operations: float) -> None:
            nonlocal iterations
            iterations += 1
            self._spend(0)

        window = self.windows[-1]
        length = window.end - window.start
        density = max(length / (self.high - self.low), FRESH.least_density)
        subject = observed(window.solution.problem, window.solution.model, length, density)
        self.stage = series_stage(subject, series, self.stage, count)
        assert self.stage
        self.evidence.append(Evidence(subject.problem, subject.survey, self.stage.estimate, length))
        return iterations

    def _fit(
        self,
        problem: Problem,
        degrees: tuple[int, ...],
        earlier: Series | None,
        guess: Series | None,
    ) -> SeriesFit:
        problem = changed(problem, expressions=problem.expressions | self.evened)
        if not guess:  # the fields stand still
            levels = self.levels.reshape(-1, *[1] * len(degrees))
            still = earlier.at_end(self.sizing.time).coefficients if earlier else levels
            guess = Series(whole_axes(problem.domain), still)
        rows = rows_of(problem)
        if not rows:
            raise OutOfReach
        guess = guess.resized(degrees)
        return SeriesFit(
            problem, rows, guess, earlier, self.sizing.sizes, self._spend, sharp_axes(guess)
        )

    def _spend(self, operations: float) -> None:
        fits = self.fits
        fits.spent += operations
        # A paced march that is nearly done is worth more than the time left to other methods.
        is_late = (
            self.deadline.left < 0 if self.pace else self.deadline.elapsed > self.limit.seconds
        )
        fits.was_cut_short |= is_late
        if is_late or (not self.pace and fits.spent > self.limit.operations):
            raise OutOfReach
