"""How ``solve`` marches: in windows whose length follows the verdict on each."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._methods.marching import OVERLAP, carried, joined, overshoot
from .._methods.windows import Cutter
from .._train.solution import Solution, Window
from .._verdict.decision import judge
from .._verdict.evidence import Evidence, overall_variation
from .._verdict.verdict import ERROR_LIMIT, Verdict
from .trainer import EASY, FIRST_STEPS, GOOD, STEPS, Recipe

LOST = 0.1  # an estimated error after which no later window can be trusted
# For one, two and more coordinates: the most runs, and the steps to share out in units of STEPS.
BUDGETS: tuple[tuple[int, float], ...] = ((600, 12), (60, 1.5), (20, 0.2))


class _Try(NamedTuple):
    window: Window
    evidence: Evidence
    verdict: Verdict  # on this window alone
    sizes: np.ndarray  # the largest variation of each field so far
    worst: float  # the largest distance so far

    @property
    def length(self) -> float:
        return abs(self.window.end - self.window.start)

    @property
    def distance(self) -> float:
        return self.verdict.distance


class Pacer:
    """Halves a window while that helps, and lengthens the next after an easy one."""

    def __init__(self, recipe: Recipe, first_length: float) -> None:
        self.recipe, self.problem, self.first_length = recipe, recipe.problem, first_length
        self.low, self.high = self.problem.domain.bounds["t"]
        self.cutter = Cutter(self.problem, "t", self.high - self.low)
        self.most_runs, self.effort = BUDGETS[min(recipe.dimension, 3) - 1]

    def march(self) -> Solution:
        self.recipe.compile(self.cutter.window(self.low, self.high))
        tries: list[_Try] = []
        try:
            for one in (one for last in (self.high, self.low) for one in self._one_way(last)):
                tries.append(one)
                if one.window.solution.history.cut_short:
                    break
        finally:  # so that Ctrl-C keeps the finished windows
            if tries:
                self.recipe.latest = joined(self.problem, "t", [one.window for one in tries])
        assert self.recipe.latest is not None
        return self.recipe.latest.judged(judge(self.problem, [one.evidence for one in tries]))

    @property
    def _must_finish(self) -> bool:
        spent = self.recipe.runs >= self.most_runs and not self.recipe.deadline.seconds
        return spent or self.recipe.out_of_time

    def _one_way(self, last: float) -> Iterator[_Try]:
        start, length, earlier = self.cutter.origin, self.first_length, None
        first: _Try | None = None
        while start != last:
            best = self._attempt(start, last, length, earlier)
            # A singular start is no easier in a shorter window, so it sets the bar for the rest.
            bar = max(GOOD, min(first.distance, ERROR_LIMIT)) if first else None
            while best.distance > (bar or self._allowed(best)) and self._may_halve(best):
                shorter = self._attempt(start, last, best.length / 2, earlier)
                if shorter.distance > 0.7 * best.distance and best.distance < 1:
                    break
                best = shorter
            yield best
            start, earlier, first = best.window.end, best, first or best
            if best.verdict.met_but_free or best.distance > LOST:
                length = np.inf
            elif 10 * best.distance < first.distance:
                length = 4 * best.length
            elif best.distance < max(first.distance / 2, EASY / 10):
                length = 2 * best.length
            else:
                length = best.length

    def _allowed(self, one: _Try) -> float:
        """The error at which a window would take up half of what the whole may have."""
        return min(ERROR_LIMIT / 2 * np.sqrt((self.high - self.low) / one.length), 10 * ERROR_LIMIT)

    def _may_halve(self, best: _Try) -> bool:
        useless = best.window.solution.history.cut_short or best.verdict.met_but_free
        return best.length > self.first_length / 100 and not (useless or self._must_finish)

    def _attempt(self, start: float, last: float, length: float, earlier: _Try | None) -> _Try:
        """Train the next window, of about this length."""
        count = 1 if self._must_finish else np.ceil(abs(last - start) / length - 0.2)
        end = last if count <= 1 else start + (last - start) / count
        before = earlier.window.solution if earlier else None
        window = self.cutter.window(
            start, overshoot(self.problem, "t", start, end, OVERLAP), before
        )
        backward = self.cutter.origin - self.low if last == self.high else 0
        share = abs(end - start) / (abs(last - start) + backward)
        if earlier is None:
            solution = self.recipe.fit(window, self.recipe.network, FIRST_STEPS, max(share, 0.25))
        else:
            steps = int(np.clip(STEPS * self.effort * share, 100, FIRST_STEPS))
            if earlier.worst > 100 * earlier.distance:  # more digits would be wasted
                steps = 60
            solution = self.recipe.fit(
                window, carried(earlier.window.solution, window), steps, share
            )
        inherited = earlier.evidence if earlier else None
        found = Evidence.gather(
            window, solution.model, solution.points, inherited, abs(end - start)
        )
        sizes = overall_variation(window, [found], self.recipe.scales)
        sizes = np.maximum(sizes, earlier.sizes if earlier else 0)
        verdict = judge(window, [found], sizes)
        worst = max(verdict.distance, earlier.worst if earlier else 0)
        return _Try(Window(start, float(end), solution), found, verdict, sizes, worst)
