"""A march that finishes with what it can afford, where a grid that met any target is too dear.

If the start clashes with a wall, no grid resolves the first moments. But they are short, and
diffusion forgets them. So a window may miss by more, the less of the time has passed by its end,
and each is several times longer than the last.
"""

from math import log

import numpy as np

from .._patches.basis import Axis
from .._patches.fields import held
from .._train.solution import Solution
from .patch_fits import Attempt, Guess, OutOfReach, PatchFits
from .patch_march import PatchMarch


class RoughMarch(PatchMarch):
    """Each call of ``reach`` marches anew, with richer patches."""

    def __init__(self, fits: PatchFits, time: str) -> None:
        super().__init__(fits, list(fits.policy.rough_march_rungs), time)
        self.length = min(self.length, self.policy.rough_span * (self.high - self.low))
        self.target = self.policy.rough_target
        self.was_shortened = False  # the latest window, unless it was the first

    def reach(self, target: float) -> Solution:
        if self.windows and len(self.ladder) == 1:
            raise OutOfReach
        self.fits.stop_exploring()
        found = super().reach(self.target)
        self.target /= self.policy.rough_gain
        return found

    def _growth(self, attempt: Attempt, target: float) -> float:
        return 1.0 if self.was_shortened else self.policy.rough_step

    def _window(
        self,
        start: float,
        last: float,
        length: float,
        axes: tuple[Axis, ...],
        earlier: Solution | None,
        target: float,
    ) -> tuple[Attempt, float]:
        """On a finer grid while that can be afforded, and then shortened while that helps."""
        policy = self.policy
        state = held(earlier.model.ansatz.on_host, self.axis, start) if earlier else None
        before: tuple[float, Attempt, float] | None = None  # if this one is only shorter
        self.was_shortened = False
        while True:
            is_last = abs(last - start) < (1 + policy.rough_stretch) * length
            end = last if is_last else float(start + np.sign(last - start) * length)
            attempt = self._fitted(start, end, axes, Guess(state, {}), earlier)
            passed = abs(end - self.cutter.origin) / (self.high - self.low)
            excess = attempt.miss * np.sqrt(passed) / target if attempt.is_settled else np.inf
            if excess <= 1:
                return attempt, end
            if before and np.isfinite(excess) and excess > policy.progress * before[0]:
                return before[1:]
            length = abs(end - start)
            shorter = length / (2 if earlier else policy.rough_step)
            finer = self._affordable(attempt, abs(last - start) / length)
            if finer and attempt.is_settled:
                axes = finer
                before = None
            elif shorter > self.shortest and self._affords(attempt, axes, (last - start) / shorter):
                length = shorter
                before = (excess, attempt, end)
                self.was_shortened = earlier is not None
            elif attempt.is_settled:
                return attempt, end
            else:
                raise OutOfReach

    def _affordable(self, attempt: Attempt, lengths: float) -> tuple[Axis, ...] | None:
        """A finer grid in space, if the miss comes from there."""
        if attempt.shrinking[self.axis].max() >= max(own.max() for own in attempt.shrinking):
            return None
        for axes in attempt.finer_grids(self.policy.tempering):
            grid = (*axes[: self.axis], attempt.axes[self.axis], *axes[self.axis + 1 :])
            if self._affords(attempt, grid, self.policy.rough_step * lengths):
                return grid
        return None

    def _affords(self, attempt: Attempt, axes: tuple[Axis, ...], lengths: float) -> bool:
        """Windows on this grid that grow as usual, to cover so many times the first's length."""
        windows = 1 + log(abs(lengths), self.policy.rough_step)
        return self.fits.affords_windows(attempt.problem, axes, self.ladder[0], windows)
