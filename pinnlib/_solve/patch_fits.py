"""One fit of patches after another, each on a finer grid, within a budget."""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from .._internal.aliases import Columns
from .._internal.indices import Index
from .._networks.ansatz import Model
from .._patches.basis import Axis, Basis
from .._patches.collocation import Fields
from .._patches.costs import costs
from .._patches.fitting import Fit
from .._patches.network import PatchFields, even_axes, highest_order, new_basis
from .._patches.refinement import refined_axes
from .._problem.problem import Problem
from .._problem.readings import readings
from .._train.batch import Batch
from .._train.history import History
from .._train.solution import Solution
from .._verdict.contrast import evened
from .._verdict.scales import unknown_scales
from .trainer import Trainer


class Attempt(NamedTuple):
    fields: PatchFields
    unknowns: dict[str, float]
    miss: float  # the scaled residual, which is about the error that one cell makes
    finer: tuple[Axis, ...]  # the grid to try next
    batch: Batch


class OutOfReach(Exception):
    """Patches cannot go on: the next grid is too large, the time is up, or a residual overflows."""


class PatchFits:
    """Fits to one problem, or to its first part, which share a budget and a history."""

    def __init__(self, trainer: Trainer, tolerance: float) -> None:
        self.trainer = trainer
        self.policy = trainer.policy.patches
        self.problem = evened(trainer.problem)
        self.offsets, _ = trainer.natural.as_arrays()
        self.scales = dict(trainer.natural.scales)
        if self.problem.unknowns:
            sizes = unknown_scales(self.problem, self.problem.unknowns, trainer.natural)
            self.scales |= sizes | self.problem.scales
        self.ladder = list(self.policy.rungs[trainer.dimension])
        rough = self.policy.rough_rungs.get(trainer.dimension)
        if rough and tolerance >= self.policy.rough_tolerance and highest_order(self.problem) <= 2:
            self.ladder.insert(0, rough)
        self.rng = np.random.default_rng(trainer.seed)
        self.losses: list[dict[str, float]] = []  # of each fit
        self.seconds: list[float] = []
        self.operations = 0.0
        self.pace = 0.0  # of the last fit, in seconds for each operation

    def enriched(self, problem: Problem, attempt: Attempt) -> Attempt:
        """With more features on the same grid, if there are more."""
        if len(self.ladder) == 1:
            return attempt
        del self.ladder[0]
        axes = attempt.fields.basis.value.axes
        return self.fitted(problem, axes, attempt.fields.on_host, attempt.unknowns)

    def first(self, problem: Problem) -> Attempt:
        cells = dict.fromkeys(problem.domain.names, self.policy.first_cells[self.trainer.dimension])
        return self.fitted(problem, even_axes(problem, cells), None, problem.unknowns)

    def refined(self, problem: Problem, attempt: Attempt, target: float) -> Attempt:
        """Refine until the miss is under the target, or has stopped falling."""
        policy = self.policy
        best = attempt
        idle = 0
        while best.miss > target and idle < policy.patience:
            if best.miss < self.ladder[0].floor:
                if len(self.ladder) == 1:
                    break
                attempt = self.enriched(problem, best)
                best = attempt
                continue
            attempt = self.fitted(problem, attempt.finer, attempt.fields.on_host, attempt.unknowns)
            # Until a grid holds the shortest wave, a finer one gains nothing. Nor does it on noise.
            is_coarse = attempt.miss > policy.unresolved and not readings(problem)
            idle = 0 if is_coarse or attempt.miss < policy.progress * best.miss else idle + 1
            best = min(attempt, best, key=lambda one: one.miss)
        return best

    def fitted(
        self,
        problem: Problem,
        axes: tuple[Axis, ...],
        guess: Fields | None,
        unknowns: dict[str, float],
    ) -> Attempt:
        began = self.trainer.deadline.elapsed
        basis = new_basis(
            problem, axes, self.ladder[0].richness, np.random.default_rng(self.trainer.seed)
        )
        operations = self._affordable_operations(problem, basis)
        fit = Fit(problem, basis, partial(_level, self.offsets), unknowns, self.scales, self.rng)
        if guess and not is_linear(problem):
            point = fit.nearest_to(guess)
        elif unknowns:  # on a flat field, the equations could give an unknown the wrong sign
            faint = dict.fromkeys(problem.equations, self.trainer.policy.faint_equations)
            point = fit.minimised(fit.at(fit.zero), 1, faint).point
        else:
            point = fit.at(fit.zero)
        found = fit.minimised(point, self.policy.most_steps)
        if not np.isfinite(found.loss):
            raise OutOfReach
        fields = fit.ansatz(found.point.step, self.offsets)
        finer = refined_axes(fit, found, fields)
        squares = {name: np.sum(r**2, axis=0).mean() for name, r in found.point.residuals.items()}
        self.losses.append(dict.fromkeys(self.problem.terms, 0.0) | squares)
        self.seconds.append(self.trainer.deadline.elapsed)
        self.operations += found.steps * operations
        self.pace = (self.seconds[-1] - began) / max(operations, self.policy.least_operations)
        return Attempt(
            fields, fit.unknowns(found.point.step), np.sqrt(found.loss), finer, _batch(fit)
        )

    def solution(self, attempt: Attempt) -> Solution:
        """Of the whole problem. Each fit is one step of its history."""
        problem = self.trainer.problem
        losses = {name: np.array([one[name] for one in self.losses]) for name in problem.terms}
        reason = "the patches had been refined as far as was needed, or of use"
        history = History(losses, np.array(self.seconds), "finished", reason, {}, "GaussNewton")
        model = Model.start(attempt.fields, attempt.unknowns, problem)
        return Solution(problem, model, "float64", attempt.batch, history)

    def _affordable_operations(self, problem: Problem, basis: Basis) -> float:
        policy = self.policy
        cost = costs(problem, basis)
        deadline = self.trainer.deadline
        done_at = deadline.elapsed + self.pace * cost.operations
        if deadline.seconds and done_at > policy.time_share * deadline.seconds:
            raise OutOfReach
        if self.operations + cost.operations > policy.most_operations:
            raise OutOfReach
        if cost.bytes > policy.most_bytes or len(self.seconds) >= policy.most_fits:
            raise OutOfReach
        if max(axis.cells for axis in basis.axes) > policy.most_cells:
            raise OutOfReach
        return cost.operations


def is_linear(problem: Problem) -> bool:
    for expression in problem.expressions.values():
        sought = [*(derivative.name for derivative in expression.derivatives), *problem.unknowns]
        names = [name for name in sought if name in expression.formula.names]
        if not all(expression.formula.is_linear_in(name, sought) for name in names):
            return False
    return True


def _batch(fit: Fit) -> Batch:
    ones: Columns = {name: np.ones(term.count) for name, term in fit.terms.items()}
    masks: Columns = {name: np.ones(term.count, bool) for name, term in fit.terms.items()}
    return Batch(fit.points, ones, {name: np.array(1.0) for name in ones}, masks)


def _level(
    offsets: np.ndarray, points: np.ndarray, indices: Iterable[Index]
) -> dict[Index, np.ndarray]:
    """Fields that are constant."""
    zero = np.zeros((len(offsets), points.shape[1]))
    return {index: zero if index else zero + offsets[:, None] for index in indices}
