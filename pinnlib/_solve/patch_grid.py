"""Patches over the whole domain, on a grid that is refined until the residual is small."""

from contextlib import suppress
from math import ceil

import numpy as np

from .._internal.frozen import changed
from .._internal.parts import distinct_homes, has_many_parts
from .._patches.basis import Axis
from .._patches.fields import fields_of
from .._patches.fitting import is_linear
from .._patches.network import even_axes
from .._patches.refinement import respaced
from .._problem.coordinates import Role
from .._problem.readings import readings
from .._train.batch import for_dimension
from .._train.solution import Solution
from .._verdict.contrast import evened
from .._verdict.scales import with_own_variations
from .patch_fits import Attempt, Guess, OutOfReach, PatchFits, thinned
from .policy import Rung


class PatchGrid:
    """Each call of ``reach`` goes on from the last."""

    def __init__(
        self,
        fits: PatchFits,
        ladder: list[Rung],
        guess: Guess,
        axes: tuple[Axis, ...] | None,
        *,
        can_march: bool = False,
    ) -> None:
        self.fits = fits
        self.policy = fits.policy
        self.ladder = ladder
        self.whole = evened(fits.trainer.problem)
        self.guess = guess
        self.most = self.policy.before_marching if can_march else np.inf  # operations of one fit
        cells = for_dimension(self.policy.first_cells, fits.trainer.dimension)
        if has_many_parts(self.whole):  # a patch that spans several has few features for each
            cells = ceil(len(distinct_homes(self.whole)) ** (1 / fits.trainer.dimension))
        if axes and any(axis.periodic and axis.cells == 1 for axis in axes):
            axes = None  # those of a series; patches need two cells to close a ring
        self.axes = axes or even_axes(self.whole, dict.fromkeys(self.whole.domain.names, cells))
        self.natural = fits.trainer.natural
        # To cut a parameter's one cell would triple the patches, so that waits for a stall.
        roles = [one.role for one in self.whole.domain.coordinates]
        self.spared = [
            a for a, role in enumerate(roles) if role is Role.PARAMETER and self.axes[a].cells == 1
        ]
        self.best: Attempt | None = None
        self.is_judged = False
        self.corners = tuple(c for one in fits.candidates if one.is_sure for c in one.corners)

    @property
    def miss(self) -> float:
        assert self.best
        return self.best.miss

    @property
    def _is_timed(self) -> bool:
        """Whether to make the most of a given time, with no march to fall back on."""
        return bool(self.fits.trainer.deadline.seconds) and self.most == np.inf

    def reach(self, target: float) -> Solution:
        """Refine until the miss is under the target, or has stopped falling."""
        before = self.best
        try:
            self._refine(self._enriched(before) if before else self._first(), target)
        except OutOfReach:
            worst = self.policy.rough if self._is_timed else self.policy.unresolved
            if self.best is before or self.miss > worst:
                raise
        if self.best is before:
            raise OutOfReach
        assert self.best
        best = self.best
        self.is_judged = True
        if thinned(self.whole, self.policy.most_readings) is not self.whole:
            same = best.guess._replace(step=best.step)
            corners = best.fields.basis.value.corners
            best = self.fits.fitted(
                self.whole, self.natural, best.axes, self.ladder[0], same, corners=corners
            )
        return self.fits.solution(best, self.fits.trainer.problem)

    def begin_again(self) -> None:
        """On a finer grid, by degrees. A coarse one can settle on a flow that is far too slow."""
        assert self.best
        cells = self.policy.afresh * max(axis.cells for axis in self.best.axes)
        self.axes = tuple(respaced(a, np.full(a.cells, cells / a.cells)) for a in self.best.axes)
        self.guess = Guess(None, self.guess.unknowns, by_degrees=True)
        self.best = None

    def weigh_by(self, noise: dict[str, tuple[float, ...]]) -> None:
        """From now on, fit readings that state no noise as if they had this."""
        self.whole = changed(self.whole, estimated_noise=noise)

    def _first(self) -> Attempt:
        attempt = self._fitted(self.axes, self.guess)
        if has_many_parts(self.whole):  # again, since only now has each field its own scale
            attempt = self._fitted(self.axes, attempt.guess)
        waves = self.policy.wave_rungs.get(self.fits.trainer.dimension)
        if waves and attempt.radians > self.policy.rich and not self.guess.by_degrees:
            self.ladder[:] = waves
            self.most = np.inf
            return self._fitted(self.axes, self.guess)
        return attempt

    def _refine(self, attempt: Attempt, target: float) -> None:
        policy = self.policy
        self.best = attempt
        idle = 0  # rounds in a row in which the miss has not fallen
        blind = 0  # such rounds, with those on grids too coarse to tell
        while self.miss > target and idle < policy.patience and blind < policy.blind_rounds:
            if self._needs_a_look():
                break
            is_low = self.miss < self.ladder[0].floor
            if len(self.ladder) > 1 and (is_low or idle > 1):
                attempt = self._enriched(self.best)
                self.best = attempt
                idle = 0
                continue
            if is_low:
                break
            attempt = self._finer(attempt, blind)
            # Until a grid holds the shortest wave, a finer one gains nothing. Nor does it on noise.
            is_coarse = attempt.miss > policy.unresolved and not readings(self.whole)
            has_fallen = attempt.miss < policy.progress * self.miss
            idle = 0 if is_coarse or has_fallen else idle + 1
            blind = 0 if has_fallen else blind + 1
            self.best = min(attempt, self.best, key=lambda one: one.miss)

    def _needs_a_look(self) -> bool:
        """Singular features can leave a small miss on a wrong flow, which only a verdict shows."""
        is_open = not (self.is_judged or self.guess.by_degrees or is_linear(self.whole))
        return is_open and bool(self.corners) and self.miss < self.policy.first_look

    def _finer(self, attempt: Attempt, stalls: int) -> Attempt:
        """With new corners, or else on a finer grid."""
        if len(attempt.corners) > len(self.corners):
            self.corners = attempt.corners
            return self._fitted(attempt.axes, attempt.guess)
        policy = self.policy
        low = policy.coarse_rungs.get(len(attempt.axes))
        if low and low not in self.ladder and attempt.miss > policy.coarse:
            operations = self.fits.operations_of(self.whole, attempt.finer, self.ladder[0])
            if operations > policy.dear:
                self.ladder.insert(0, low)
        cut = {}
        if stalls:
            cut = {a: respaced(attempt.axes[a], np.full(1, 2)) for a in self.spared}
            self.spared = []
        for axes in attempt.finer_grids(policy.tempering if self._is_timed else [1]):
            with suppress(OutOfReach):
                grid = tuple(cut.get(a, axis) for a, axis in enumerate(axes))
                return self._fitted(grid, attempt.guess)
        raise OutOfReach

    def _enriched(self, attempt: Attempt) -> Attempt:
        """With more features on the same grid, if there are more."""
        if len(self.ladder) > 1:
            self.corners = max(self.corners, attempt.corners, key=len)
            richer = self._fitted(attempt.axes, attempt.guess, self.ladder[1])
            del self.ladder[0]
            return richer
        is_weighed = attempt.problem.estimated_noise == self.whole.estimated_noise
        return attempt if is_weighed else self._fitted(attempt.axes, attempt.guess)

    def _fitted(self, axes: tuple[Axis, ...], guess: Guess, rung: Rung | None = None) -> Attempt:
        problem = thinned(self.whole, self.policy.most_readings)
        rung = rung or self.ladder[0]
        attempt = self.fits.fitted(
            problem,
            self.natural,
            axes,
            rung,
            guess,
            most=self.most,
            corners=self.corners,
            spared=self.spared,
        )
        if has_many_parts(problem) or (problem.parts and attempt.miss < self.policy.unresolved):
            suggested = self.fits.trainer.natural
            self.natural = with_own_variations(
                problem, suggested, fields_of(problem, attempt.fields)
            )
        return attempt
