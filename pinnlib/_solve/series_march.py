"""One series over all of space, in one window of time after another, each judged at once.

Its last coefficients show which degree to raise, and whether the window is too long.
"""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from .._internal.frozen import changed
from .._methods.marching import joined
from .._methods.windows import HANDOVER_POINTS, Cutter, time_orders
from .._networks.ansatz import Model
from .._patches.faces import rows_of
from .._patches.fitting import is_linear
from .._patches.network import highest_order
from .._patches.series import Series, whole_axes
from .._patches.series_fit import SeriesFit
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
from .series_pace import Marched, Pace, next_miss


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
        self.axis = problem.domain.names.index(time)
        self.space = [a for a in range(trainer.dimension) if a != self.axis]
        self.low, self.high = problem.domain.bounds[time]
        points = HANDOVER_POINTS.of(problem.domain.at(**{time: self.low}))
        self.cutter = Cutter(problem, time, self.high - self.low, points)
        even = evened(problem)
        self.evened = even.expressions
        self.length = policy.first_span * time_scale(even, time, trainer.natural)
        self.shortest = policy.shortest * min(self.length, self.high - self.low)
        self.levels, self.sizes = trainer.natural.as_arrays()
        self.is_linear = is_linear(problem)
        degrees = [policy.degrees[0]] * trainer.dimension
        degrees[self.axis] = policy.time_degrees[-1 if self.is_linear else 0]
        self.degrees = tuple(degrees)
        order = highest_order(problem)
        is_first_order = bool(time_orders(problem, time).max() == 1)
        self.is_diffusion = is_first_order and order == 2 and self.is_linear
        self.most_degree = policy.most_degrees[order > 2]
        self.limit = Mark(*map(min, fits.end_of(policy.first_window), fits.end))
        self.later_limit = Mark(*map(min, fits.end_of(policy.first_march), fits.end))
        # Of the latest march.
        self.target = 0.0
        self.pace: Pace | None = None
        self.windows: list[Window] = []
        self.evidence: list[Evidence] = []
        self.stage: Stage | None = None  # of its last window
        self.was_capped = False  # whether some window had to do with too low a degree

    @property
    def miss(self) -> float:
        """What a tail may now be, as a share of its field's variation."""
        return self.pace.miss if self.pace else self.target

    def ever_finer(self) -> Iterator[Solution]:
        """A rough answer, and then finer ones for as long as they gain and the time allows."""
        policy = self.policy
        end = self.fits.end.seconds
        self.limit = self.fits.end
        self.later_limit = self.fits.end
        marches: list[Marched] = []
        target: float | None = policy.rough_miss
        share = policy.rough_share
        before = np.inf
        while target:
            began = self.deadline.elapsed
            pace = Pace(policy, self.deadline, began + share * (end - began), target)
            solution = self.reach(target, pace)
            yield solution
            distance = solution.verdict.distance
            # In chaos, rough marches are all lost alike, and yet a finer one may not be.
            is_lost = distance > policy.lost and not self.was_capped
            if not (is_lost or distance < self.fits.policy.progress * before):
                return
            before = distance
            marches.append(Marched(self.miss, self.deadline.elapsed - began))
            share = policy.later_share
            target = next_miss(policy, marches, policy.planned * (end - self.deadline.elapsed))

    def reach(self, target: float, pace: Pace | None = None) -> Solution:
        """March with every tail under the target, as a share of its field's variation.

        With a pace, it makes do with what the time and the highest degrees allow.
        """
        policy = self.policy
        self.target = max(target, policy.least_miss)
        self.pace = pace
        self.windows = []
        self.evidence = []
        self.stage = None
        self.was_capped = False
        start = self.low
        length = self.length
        degrees = self.degrees
        earlier: Series | None = None
        while start != self.high:
            earlier, ease = self._window(start, length, degrees, earlier)
            self._judge_window(earlier)
            self.limit = self.later_limit
            length = self.windows[-1].end - start
            if start == self.low:
                self.length = length
                self.degrees = earlier.degrees
            start = self.windows[-1].end
            if pace and start != self.high:
                pace.review((start - self.low) / (self.high - self.low))
            degrees, stretching = self._following(earlier, ease)
            length *= stretching
            if len(self.windows) > self.fits.policy.most_windows:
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
        """Adds a window that is short and rich enough. Gives its series, and its ``_ease``."""
        policy = self.policy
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
            is_settled = False
            with suppress(np.linalg.LinAlgError):  # a step that overflows was too long
                found, is_settled, _ = fit.settled(fit.like, policy.settled * self.miss)
            if not fit.last:
                raise OutOfReach
            self.fits.record(fit.losses)
            length = min(length, end - start)
            ease = min(ease if guess else np.inf, self._ease(fit))
            guess = None
            if not is_settled:
                length /= policy.longest_step
                continue
            in_time = self._excess(found, self.axis)
            in_space = max(self._excess(found, a) for a in self.space)
            if in_space > max(in_time, 1):
                degrees = self._raised(found, self.deadline.elapsed - began)
                guess = found
                if degrees != found.degrees:
                    continue
            elif in_time > 1 and (richer := self._richer_in_time(found)):
                degrees = richer
                guess = found
                continue
            elif in_time > 1:
                length *= min(self._stretching(found), policy.least_cut)
                continue
            self.sizes = np.maximum(self.sizes, found.variation)
            model = Model.start(found.ansatz, {}, problem)
            batch = batch_of(problem, fit.some_points(policy.kept_points))
            solution = Solution(problem, model, "float64", batch, self.fits.history(problem))
            self.windows.append(Window(start, end, solution))
            return found, ease
        raise OutOfReach

    def _judge_window(self, series: Series) -> None:
        """Now, so that the clock shows what the verdict costs, and no stage need be kept."""
        window = self.windows[-1]
        length = window.end - window.start
        density = max(length / (self.high - self.low), FRESH.least_density)
        subject = observed(window.solution.problem, window.solution.model, length, density)
        self.stage = series_stage(subject, series, self.stage, lambda _: self._spend(0))
        assert self.stage
        self.evidence.append(Evidence(subject.problem, subject.survey, self.stage.estimate, length))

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
            still = earlier.at_end(self.axis).coefficients if earlier else levels
            guess = Series(whole_axes(problem.domain), still)
        rows = rows_of(problem)
        if not rows:
            raise OutOfReach
        return SeriesFit(problem, rows, guess.resized(degrees), earlier, self.sizes, self._spend)

    def _excess(self, series: Series, axis: int, degree: int | None = None) -> float:
        """The worst field's tail along an axis, over what it may be."""
        rounding = self.policy.rounding * series.size
        allowed = np.maximum(self.miss * np.maximum(self.sizes, series.variation), rounding)
        if self.is_diffusion:
            # A sharp start is soon forgotten, so its error counts only for as long as it lasts.
            elapsed = series.axes[self.axis].knots[-1] - self.low
            allowed *= np.sqrt((self.high - self.low) / elapsed)
        return float(np.max(series.tail(axis, degree) / allowed))

    def _stretching(self, series: Series) -> float:
        """The factor on the window's length that would bring its tail in time to the target."""
        policy = self.policy
        # Where the degrees in space fall short, there is no use in being finer in time.
        allowed = policy.aim * max(1, *(self._excess(series, a) for a in self.space))
        excess = self._excess(series, self.axis)
        order = policy.order * series.degrees[self.axis]
        room = (allowed / excess) ** (1 / order) if excess else np.inf
        return float(np.clip(room, 1 / policy.longest_step**2, policy.longest_step))

    def _raised(self, series: Series, seconds: float) -> tuple[int, ...]:
        """With the next degree along each axis of space whose tail is too large, if it may be.

        Its fit took these ``seconds``.
        """
        policy = self.policy
        degrees = list(series.degrees)
        is_capped = False
        for a in self.space:
            if self._excess(series, a) > 1:
                most = policy.degrees[-1] if series.axes[a].periodic else self.most_degree
                is_capped |= degrees[a] >= most
                degrees[a] = next((d for d in policy.degrees if degrees[a] < d <= most), most)
        count = len(series.coefficients) * np.prod(np.add(degrees, 1))
        is_large = count > policy.most_coefficients
        if not self.pace and (is_capped or is_large):
            raise OutOfReach
        self.was_capped |= bool(is_capped or is_large)
        needed = policy.with_verdict * seconds * count / series.coefficients.size
        is_dear = self.pace and not self.pace.affords(needed)
        return series.degrees if is_large or is_dear else tuple(degrees)

    def _richer_in_time(self, series: Series) -> tuple[int, ...] | None:
        """With the next degree in time, if there is one and there is room for it."""
        degrees = list(series.degrees)
        now = degrees[self.axis]
        degrees[self.axis] = next((d for d in self.policy.time_degrees if d > now), now)
        count = len(series.coefficients) * np.prod(np.add(degrees, 1))
        is_possible = degrees[self.axis] > now and count <= self.policy.most_coefficients
        return tuple(degrees) if is_possible else None

    def _ease(self, fit: SeriesFit) -> float:
        """The factor on the window's length with which its fit would still settle well."""
        policy = self.policy
        # Diffusion through a varied medium takes many iterations in a window of any length.
        by_iterations = np.sqrt(policy.iterations[self.is_diffusion] / fit.iterations)
        by_iterations = float(max(by_iterations, 1 if self.is_diffusion else policy.least_cut))
        if not fit.contraction:
            return by_iterations
        room = (policy.contraction / fit.contraction) ** (1 / policy.contraction_order)
        return min(by_iterations, room)

    def _following(self, series: Series, ease: float) -> tuple[tuple[int, ...], float]:
        """The next window's degrees, and the factor on its length."""
        policy = self.policy
        stretching = self._stretching(series)
        richer = (
            self._richer_in_time(series) if stretching < min(ease, 1 / policy.least_cut) else None
        )
        degrees = list(richer or series.degrees)
        spare = policy.spare if self.is_linear or self.miss > self.target else policy.wary_spare
        for a in self.space:
            degrees[a] = self._lowest(series, a, policy.degrees, spare)
        if ease < min(stretching, 1 / policy.least_cut):
            degrees[self.axis] = self._lowest(series, self.axis, policy.time_degrees, policy.spare)
        return tuple(degrees), min(ease, 1 / policy.least_cut if richer else stretching)

    def _lowest(self, series: Series, axis: int, degrees: tuple[int, ...], spare: float) -> int:
        """Of these, the lowest that would easily have done along an axis."""
        found = series.degrees[axis]
        for lower in reversed([d for d in degrees if d < found]):
            if self._excess(series, axis, lower) > spare:
                break
            found = lower
        return found

    def _spend(self, operations: float) -> None:
        fits = self.fits
        fits.spent += operations
        is_late = self.deadline.elapsed > self.limit.seconds
        fits.was_cut_short |= is_late
        if is_late or fits.spent > self.limit.operations:
            raise OutOfReach
