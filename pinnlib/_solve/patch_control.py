"""How ``solve`` uses patches: on one grid or in windows, refined until the verdict is met."""

from contextlib import suppress

import numpy as np

from .._internal.parts import has_many_parts
from .._patches.fitting import is_linear
from .._patches.network import highest_order, obstacle_to_patches
from .._problem.readings import readings
from .._problem.region import Box
from .._train.batch import for_dimension
from .._train.solution import Solution
from .._verdict.decision import error_bound, rank
from .patch_fits import Guess, OutOfReach, PatchFits, thinned
from .patch_grid import PatchGrid
from .patch_march import PatchMarch
from .patch_ridge import PatchRidge
from .policy import Rung
from .ridge_finding import ridge_of
from .rough_march import RoughMarch
from .series_ladder import ever_finer
from .series_march import SeriesMarch, suits_series
from .start import PatchStart

type Method = PatchGrid | PatchMarch | PatchRidge | SeriesMarch


class PatchController:
    """Fits patches until their verdict meets a tolerance. ``time`` is one to march in, if any."""

    def __init__(self, fits: PatchFits, time: str | None, start: PatchStart | None = None) -> None:
        self.fits = fits
        self.trainer = fits.trainer
        self.policy = fits.policy
        has_grid = not obstacle_to_patches(fits.trainer.problem)
        self.time = time if has_grid and not readings(fits.trainer.problem) else None
        self.start = start or PatchStart(Guess(None, fits.trainer.problem.unknowns), None)
        self.special = self._special(time)
        self.best: Solution | None = None
        self.source: Method | None = None  # of that
        self.method: Method | None = None  # the latest

    def work_so_far(self) -> Solution | None:
        method = self.method
        if not self.best and isinstance(method, PatchMarch | SeriesMarch) and method.windows:
            return method.so_far()
        if not self.best and isinstance(method, PatchGrid) and method.best:
            return self.fits.solution(method.best, self.trainer.problem)
        return self.best

    def solve(self, tolerance: float) -> Solution | None:
        """The best answer that was judged, if any. A second call goes on from the first.

        In time, it marches, unless one small grid will do for a linear problem.
        """
        fits = self.fits
        if self._meets(tolerance):
            return self.best
        if self.special and self._by_special(self.special, tolerance):
            return self.best
        if self.source:
            self._polish(self.source, tolerance)
            return self.best
        grid = PatchGrid(
            fits,
            self._ladder(tolerance),
            *self.start,
            can_march=bool(self.time) and self.trainer.dimension > 1,
        )
        if not self.time:
            self._polish(grid, tolerance)
            return self.best
        if is_linear(self.trainer.problem) and self.trainer.dimension <= 2:
            self._polish(grid, tolerance)
        if fits.holes:
            self._polish(RoughMarch(fits, self.time), tolerance)
        if not (self._meets(tolerance) or isinstance(self.source, RoughMarch)):
            self._polish(PatchMarch(fits, self._ladder(tolerance), self.time), tolerance)
        return self.best

    def by_deadline(self) -> Solution | None:
        """With a deadline and no tolerance: the best series that the time allows, if one suits."""
        method = self.special
        if not isinstance(method, SeriesMarch):
            return None
        self.method = method
        self.special = None
        began = self.fits.now
        with suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
            for solution in ever_finer(method):
                # Of two that are lost, the finer is the likelier to be near.
                is_lost = self.best and self.best.verdict.distance > self.policy.series.lost
                if not self.best or is_lost or rank(solution) < rank(self.best):
                    self.best = solution
                if self._meets(self.trainer.policy.finest):
                    break
        self.fits.put_off_exploring(began)
        return self.best

    def _special(self, time: str | None) -> PatchRidge | SeriesMarch | None:
        """The method to try before any grid, for a problem on which those are slow."""
        problem = self.trainer.problem
        if time and suits_series(problem, self.policy.series):
            return SeriesMarch(self.fits, time)
        began = self.trainer.deadline.elapsed
        has_time = self.trainer.deadline.left > self.policy.ridge_seconds
        if has_time and (ridge := ridge_of(problem)):
            searching = self.trainer.deadline.elapsed - began
            return PatchRidge(self.fits, ridge, self.start.guess, searching)
        return None

    def _by_special(self, method: PatchRidge | SeriesMarch, tolerance: float) -> bool:
        """Whether it meets the tolerance. If not, grids begin as if it had not been tried."""
        began = self.fits.now
        self._polish(method, tolerance)
        self.fits.put_off_exploring(began)
        if not self._meets(tolerance):
            self.special = None
            self.source = None
            self.fits.is_exploring = True
        return bool(self.special)

    def _meets(self, tolerance: float) -> bool:
        return self.best is not None and error_bound(self.best) <= tolerance

    def _is_astray(self, solution: Solution) -> bool:
        problem = solution.problem
        is_steady = self.trainer.dimension == len(problem.domain.space) == 2
        is_plain = not (problem.unknowns or readings(problem) or self.start.guess.fields)
        is_far = max(solution.verdict.errors.values()) > self.policy.astray
        return is_steady and is_plain and is_far and not is_linear(problem)

    def _ladder(self, tolerance: float) -> list[Rung]:
        policy = self.policy
        ladder = list(policy.rungs[self.trainer.dimension])
        problem = self.trainer.problem
        has_many = thinned(problem, policy.most_readings) is not problem
        if self.trainer.dimension == 1 and has_many:
            return [policy.lean_rung]
        if highest_order(problem) > 2:  # each derivative costs a degree
            return list(policy.high_order_rungs.get(self.trainer.dimension, ladder))
        if problem.parts or not isinstance(problem.domain, Box):
            ladder = list(policy.shaped_rungs.get(self.trainer.dimension, ladder))
        if has_many_parts(problem):
            return list(policy.many_parts_rungs.get(self.trainer.dimension, ladder))
        if tolerance >= policy.rough_tolerance:
            ladder[:0] = for_dimension(policy.rough_rungs, self.trainer.dimension)
        return ladder

    def _first_target(self, method: Method) -> float:
        policy = self.policy
        if isinstance(method, SeriesMarch):
            series = policy.series
            return series.linear_target if is_linear(self.trainer.problem) else series.other_target
        if has_many_parts(self.trainer.problem) and self.trainer.dimension > 1:
            return policy.many_parts_target
        if self.trainer.problem.parts and self.trainer.dimension > 1:
            return policy.parts_target
        if self.trainer.dimension > 1 or len(self.trainer.problem.fields) > policy.many_fields:
            return policy.first_target
        return policy.line_march_target if isinstance(method, PatchMarch) else policy.line_target

    def _polish(self, method: Method, tolerance: float) -> None:
        """A verdict costs several fits, so the residual says when to ask for one."""
        policy = self.policy
        target = self._first_target(method) * tolerance
        self.method = method
        before = np.inf
        is_weighed = len(readings(self.trainer.problem)) < 2
        # A step that overflows is shortened, and a matrix that does cannot be factorised.
        with suppress(OutOfReach, np.linalg.LinAlgError), np.errstate(all="ignore"):
            for _ in range(policy.most_verdicts):
                solution = method.reach(target)
                verdict = solution.verdict
                if not self.best or rank(solution) < rank(self.best):
                    self.best = solution
                    self.source = method
                if verdict.estimated_noise and not is_weighed and isinstance(method, PatchGrid):
                    method.weigh_by(verdict.estimated_noise)
                    is_weighed = True
                    continue
                is_useless = (
                    verdict.met_but_free
                    or verdict.fitted_but_wrong
                    or (verdict.within_noise and tolerance <= self.trainer.policy.finest)
                )
                may_restart = not is_useless and self._is_astray(solution)
                if may_restart and isinstance(method, PatchGrid) and not method.guess.by_degrees:
                    method.begin_again()
                    continue
                # Where a singular corner sets the doubt, the estimate lags behind the miss.
                has_corners = isinstance(method, PatchGrid) and method.corners
                distance = method.miss if has_corners else verdict.distance
                if self._meets(tolerance) or is_useless or not distance < policy.progress * before:
                    return
                before = distance
                gap = tolerance / (verdict.margin * max(verdict.errors.values()) or 1)
                target = min(method.miss, target) * np.clip(gap, policy.most_gap, 1) / 2
