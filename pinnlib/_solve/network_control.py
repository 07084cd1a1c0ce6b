"""How ``solve`` uses a deep network, for the fronts and corners that are too much for patches."""

import numpy as np

from .._train.solution import Solution
from .._verdict.decision import error_bound, rank
from .._verdict.evidence import Evidence
from .._verdict.limits import TRUST
from .._verdict.scales import time_scale
from .trainer import Trainer
from .window_control import WindowController


class NetworkController:
    """One window if that works; else a march. It is widened if it stalls."""

    def __init__(
        self, trainer: Trainer, tolerance: float | None, time: str | None, start: Solution | None
    ) -> None:
        self.trainer = trainer
        self.policy = trainer.policy
        self.tolerance = tolerance
        self.time = time
        self.start = start
        self.marching: WindowController | None = None  # while its result is the latest work

    def work_so_far(self) -> Solution | None:
        if self.marching and self.marching.accepted:
            return self.marching.so_far()
        return self.trainer.latest

    @property
    def evidence(self) -> list[Evidence]:
        """What a march has gathered on its way, which need not be worked out again."""
        return [one.evidence for one in self.marching.accepted] if self.marching else []

    def compile(self) -> None:
        """Choose whether to begin with a march, and compile that, or else the whole."""
        trainer = self.trainer
        if self.time and not (self.start and not self.start.windows):
            window = self.policy.window * time_scale(trainer.problem, self.time, trainer.natural)
            if self._span > self.policy.fewest_windows * window:
                self.marching = WindowController(trainer, self.time, window)
                return
        trainer.compile(trainer.problem)

    @property
    def _span(self) -> float:
        return float(np.ptp(self.trainer.problem.domain.bounds[str(self.time)]))

    def _suffices(self, solution: Solution) -> bool:
        return self.tolerance is not None and error_bound(solution) <= self.tolerance

    def solve(self) -> Solution:
        """After ``compile``."""
        trainer = self.trainer
        policy = self.policy
        time = self.time
        if self.marching:
            return self.marching.march()
        solution = trainer.start(policy.first_steps, policy.first_share, self.start)
        if self._suffices(solution):
            return solution
        # Over a long time, a problem that amplifies errors can look undetermined.
        failed = solution.verdict.distance > policy.good or solution.verdict.undetermined
        if time and failed and trainer.affords_more and not solution.history.cut_short:
            self.marching = WindowController(trainer, time, self._span / policy.retry_windows)
            marched = self.marching.march()
            if rank(marched) < rank(solution):
                return marched
            self.marching = None
        return solution if self._is_final(solution) else self._improved(solution)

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
            best = min(wider, best, key=rank)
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
