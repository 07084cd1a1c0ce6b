"""Which method ``solve`` tries, in what order, and when it stops."""

import numpy as np

from .._methods.windows import obstacle, starting_terms
from .._patches.network import obstacle_to_patches
from .._problem.problem import Problem
from .._problem.readings import equations_on_points, readings
from .._train.solution import Solution
from .._verdict.decision import error_bound
from .._verdict.limits import TRUST
from .._verdict.scales import time_scale
from .patch_control import PatchController
from .trainer import Trainer
from .window_control import WindowController


class Strategy:
    """Patches first, if there is a tolerance to refine them to; and then a deep network.

    That has one window if it works; else a march, or continuation; and is widened if it stalls.
    """

    def __init__(self, trainer: Trainer, tolerance: float | None = None) -> None:
        self.tolerance = tolerance
        self.patches: PatchController | None = None
        self.trainer = trainer
        self.policy = trainer.policy
        self.marching: WindowController | None = None  # while its result is the latest work

    def work_so_far(self) -> Solution | None:
        """What Ctrl-C keeps."""
        if self.marching and self.marching.accepted:
            return self.marching.so_far()
        return self.trainer.latest or (self.patches.best if self.patches else None)

    def best_effort(self) -> Solution:
        patched = self._by_patches()
        if patched is None:
            return self._by_network()
        if self._suffices(patched) or self.trainer.out_of_time:
            return patched
        deep = self._by_network()
        return deep if self._suffices(deep) else min(deep, patched, key=_rank)

    def _suffices(self, solution: Solution) -> bool:
        return self.tolerance is not None and error_bound(solution) <= self.tolerance

    def _by_patches(self) -> Solution | None:
        problem = self.trainer.problem
        is_noisy = any(term.noise for term in problem.terms.values())
        if (
            self.tolerance is None
            or is_noisy
            or obstacle_to_patches(problem)
            or equations_on_points(problem)
        ):
            return None
        self.patches = PatchController(self.trainer, self.tolerance, _time_to_march_in(problem))
        return self.patches.solve()

    def _by_network(self) -> Solution:
        trainer = self.trainer
        policy = self.policy
        problem = trainer.problem
        time = _time_to_march_in(problem)
        span = float(np.ptp(problem.domain.bounds[time])) if time else 0.0
        if time:
            window = policy.window * time_scale(problem, time, trainer.natural)
            if span > policy.fewest_windows * window:
                return self._march(time, window)
        trainer.compile(problem)
        solution = trainer.start(policy.first_steps, policy.first_share)
        if self._suffices(solution):
            return solution
        # Over a long time, a problem that amplifies errors can look undetermined.
        failed = solution.verdict.distance > policy.good or solution.verdict.undetermined
        if time and failed and trainer.affords_more and not solution.history.cut_short:
            marched = self._march(time, span / policy.retry_windows)
            if _rank(marched) < _rank(solution):
                return marched
            self.marching = None
        lost = solution.verdict.distance > TRUST.error and not self._is_final(solution)
        if lost and trainer.affords_more and (reached := trainer.through_layers()):
            if reached.verdict.trusted:  # further steps on a smaller pool could lose the layer
                return reached
            solution = min(reached, solution, key=_rank)
        return solution if self._is_final(solution) else self._improved(solution)

    def _march(self, time: str, first_length: float) -> Solution:
        self.marching = WindowController(self.trainer, time, first_length)
        return self.marching.march()

    def _improved(self, first: Solution) -> Solution:
        """More steps, and then wider networks while they help."""
        trainer = self.trainer
        policy = self.policy
        networks = len(set(trainer.problem.fields.values()))
        steps = policy.timed_steps if trainer.deadline.seconds else policy.steps // networks**2
        best = trainer.go_on(first, steps)
        # More steps can sharpen a kink until the verdict's points no longer pin it down.
        if first.verdict.trusted and not best.verdict.trusted and not best.verdict.misfits:
            return first
        for growth in policy.growths:
            enough = policy.easy if best.history.outcome == "stalled" else TRUST.error
            is_good = best.verdict.distance < enough or best.verdict.within_noise
            is_good = is_good and self.tolerance is None
            if is_good or self._is_final(best) or not trainer.affords_more:
                break
            before = best.verdict.distance
            wider = trainer.widen(best, growth)
            best = min(wider, best, key=_rank)
            if wider.history.cut_short or policy.widening_gain * wider.verdict.distance > before:
                break
        return best

    def _is_final(self, solution: Solution) -> bool:
        """Whether more work is of no use, or there is no time for it."""
        verdict = solution.verdict
        # An estimate of the noise may yet turn out to be the network's own error.
        enough = verdict.within_noise and not verdict.estimated_noise
        useless = (
            enough or self._suffices(solution) or verdict.met_but_free or verdict.fitted_but_wrong
        )
        return useless or solution.history.cut_short or self.trainer.out_of_time


def _time_to_march_in(problem: Problem) -> str | None:
    time = problem.domain.time
    if not time or obstacle(problem, time) or equations_on_points(problem):
        return None
    # With no start given, the first window would settle it from its own readings alone.
    measured = set(readings(problem))
    return time if set(starting_terms(problem, time)) - measured or not measured else None


def _rank(solution: Solution) -> tuple[bool, bool, float]:
    return solution.history.cut_short, not solution.verdict.trusted, solution.verdict.distance
