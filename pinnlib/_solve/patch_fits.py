"""One fit of patches after another, within a budget."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from .._internal.aliases import AnyArray, Columns
from .._internal.frozen import changed
from .._internal.parts import has_many_parts
from .._methods.windows import HANDOVER
from .._networks.ansatz import Model
from .._patches.banded import Step
from .._patches.basis import MANY_AXES, Axis, Basis, Waves
from .._patches.collocation import singular_part
from .._patches.costs import MAX_BYTES, costs
from .._patches.enrichment import candidates, enriched, small_holes
from .._patches.fields import Fields, fields_of, level
from .._patches.fitting import Fit, LastFactor, Minimum, is_linear
from .._patches.free_waves import free_wavenumbers
from .._patches.holes import Hole
from .._patches.junctions import with_junctions
from .._patches.levels import has_fixed_levels, nearest_level, normalising_term
from .._patches.network import PatchFields, new_basis
from .._patches.refinement import respaced, share_near, shrinking
from .._patches.singular import Corner
from .._problem.problem import Problem
from .._problem.readings import readings
from .._train.batch import Batch
from .._train.history import History
from .._train.solution import Solution
from .._verdict.scales import FieldScales, all_scales
from .._verdict.stage import reading_weights
from .._verdict.staging import richer
from .policy import Budget, Rung
from .start import Guess
from .trainer import Trainer


class Attempt(NamedTuple):
    problem: Problem
    fields: PatchFields
    unknowns: dict[str, float]
    miss: float  # the scaled residual, which is about the error that one cell makes
    is_settled: bool  # whether Newton's method came to rest
    shrinking: list[np.ndarray]  # by axis, how much narrower each cell should be
    radians: float  # across the domain, of the shortest wave that the equations carry
    batch: Batch
    step: Step
    corners: tuple[Corner, ...]  # those that the next fit should have

    @property
    def axes(self) -> tuple[Axis, ...]:
        return self.fields.basis.value.axes

    @property
    def finer(self) -> tuple[Axis, ...]:
        return tuple(map(respaced, self.axes, self.shrinking))

    def finer_grids(self, powers: Iterable[float]) -> Iterator[tuple[Axis, ...]]:
        """With each of these powers of the shrinking, for when all of it may be too dear."""
        for power in powers:
            yield tuple(map(respaced, self.axes, [own**power for own in self.shrinking]))

    @property
    def guess(self) -> Guess:
        return Guess(fields_of(self.problem, self.fields), self.unknowns)


class Mark(NamedTuple):
    """How much has been spent, or may be."""

    operations: float
    seconds: float


class OutOfReach(Exception):
    """Patches cannot go on: the next grid is too large, or the budget is spent."""


class PatchFits:
    """Fits to one problem or its windows, which share a budget and a history."""

    def __init__(self, trainer: Trainer, budget: Budget, exploring: Budget) -> None:
        """``exploring`` is what they may spend on fits that leave their problem unresolved."""
        self.trainer = trainer
        self.policy = trainer.policy.patches
        self.spent = 0.0  # operations
        self.end = self.end_of(budget)
        self.end_of_exploring = self.end_of(exploring)
        self.is_exploring = True
        self.last_miss = 0.0
        self.was_cut_short = False  # by their budget
        self.losses: list[dict[str, float]] = []  # of each fit since the last solution
        self.seconds = [trainer.deadline.elapsed]
        self.pace = self.policy.first_pace  # seconds for each operation
        self.unjudged = 0.0  # operations of the windows that still await their verdict
        self.last_factor = LastFactor()
        self.candidates = with_junctions(trainer.problem, candidates(trainer.problem))
        self.holes = small_holes(trainer.problem)
        self.normalising = normalising_term(trainer.problem)
        self.level: float | None = None  # in an eigenproblem, the first guess

    def affords(self, times: float, since: Mark) -> bool:
        """Whether so many times the work since then would fit into what is left."""
        pairs = zip(self.now, since, self.end, strict=True)
        is_in_reach = all(now + times * (now - then) <= end for now, then, end in pairs)
        self.was_cut_short |= not is_in_reach
        return is_in_reach

    @property
    def now(self) -> Mark:
        return Mark(self.spent, self.trainer.deadline.elapsed)

    def put_off_exploring(self, since: Mark) -> None:
        """So that the work since then does not count against that."""
        marks = zip(self.end_of_exploring, self.now, since, self.end, strict=True)
        self.end_of_exploring = Mark(*(min(own + now - then, end) for own, now, then, end in marks))

    def stop_exploring(self) -> None:
        """A rough answer is the aim, so with a given time it may take what a fine one could."""
        if self.trainer.deadline.seconds:
            self.end_of_exploring = self.end

    def operations_of(self, problem: Problem, axes: tuple[Axis, ...], rung: Rung) -> float:
        basis = self._basis(problem, axes, rung, np.random.default_rng(0))
        return costs(problem, basis).operations

    def affords_windows(
        self, problem: Problem, axes: tuple[Axis, ...], rung: Rung, count: float
    ) -> bool:
        """Whether so many more can be fitted on this grid, and all be judged by the usual stage."""
        policy = self.policy
        basis = self._basis(problem, axes, rung, np.random.default_rng(0))
        cost = costs(problem, basis)
        stage = costs(problem, richer(problem, basis))
        effort = count * (cost.effort + policy.stage_cost * stage.effort)
        seconds = self.pace * (effort + policy.verdict_cost * self.unjudged)
        needed = np.add(self.now, Mark(count * cost.operations, seconds))
        has_room = cost.bytes <= policy.most_bytes and stage.bytes <= MAX_BYTES
        return has_room and bool(np.all(needed <= self.end))

    def await_verdict(self, attempt: Attempt) -> None:
        """On a window. The dense columns of holes make its stage far dearer than its rows."""
        problem = attempt.problem
        basis = attempt.fields.basis.value
        if basis.corners:
            stage = costs(problem, richer(problem, basis))
            self.unjudged += stage.effort * self.policy.stage_cost / self.policy.verdict_cost
        else:
            self.unjudged += costs(problem, basis).assembling

    def end_of(self, budget: Budget) -> Mark:
        deadline = self.trainer.deadline
        seconds = deadline.elapsed + budget.time_share * deadline.left
        return Mark(self.spent + budget.operations, seconds)

    def fitted(
        self,
        problem: Problem,
        natural: FieldScales,
        axes: tuple[Axis, ...],
        rung: Rung,
        guess: Guess,
        earlier: Fields | None = None,
        most: float = np.inf,
        corners: tuple[Corner | Hole, ...] = (),
        spared: Collection[int] = (),
    ) -> Attempt:
        """``earlier`` is the window before, if any. A step may take ``most`` operations."""
        # The same points for the same grid, so that equal windows share one factor.
        rng = np.random.default_rng(self.trainer.seed)
        basis = self._basis(problem, axes, rung, rng, corners)
        return self.fitted_on(problem, natural, basis, guess, rng, rung.fine, earlier, most, spared)

    def fitted_on(
        self,
        problem: Problem,
        natural: FieldScales,
        basis: Basis,
        guess: Guess,
        rng: Generator,
        fine: bool = False,
        earlier: Fields | None = None,
        most: float = np.inf,
        spared: Collection[int] = (),
    ) -> Attempt:
        """The same on any basis."""
        began = self.trainer.deadline.elapsed
        self._require_budget(problem, basis, fine, most)
        offsets, _ = natural.as_arrays()
        offsets = 0 * offsets if self.normalising else offsets
        scales = all_scales(problem, guess.unknowns, natural)
        options = {"earlier": earlier, "fine": fine, "last": self.last_factor}
        fit = Fit(problem, basis, level(offsets), guess.unknowns, scales, rng, **options)  # type: ignore[arg-type]
        found = self._on_a_level(fit, guess) if self.normalising else self._minimum(fit, guess)
        self.spent += fit.operations
        self._record(found, began, fit.operations * fit.cost.effort / fit.cost.operations)
        fields = fit.ansatz(found.point.step, offsets)
        misses = zip(found.linear.terms, found.linear.scaled(found.point.residuals), strict=True)
        faint = reading_weights(problem)
        miss = np.sqrt(sum(r @ r for name, r in misses if name not in faint))
        wavenumbers = free_wavenumbers(fit, found.point)
        radians = float(np.max(wavenumbers * (problem.domain.upper - problem.domain.lower)))
        # One patch has no grid to refine, so a miss that falls fast shows that it is on its way.
        is_converging = (
            len(basis.axes) >= MANY_AXES and miss < self.policy.converging * self.last_miss
        )
        self.last_miss = miss
        is_resolved = miss < self.policy.unresolved or radians > self.policy.rich
        self.is_exploring = not (is_resolved or is_converging)
        if not self.is_exploring:  # an easy window must not let a hopeless one take all the time
            operations, seconds = self.end_of_exploring
            later = Mark(operations + fit.operations, seconds + self.seconds[-1] - self.seconds[-2])
            self.end_of_exploring = Mark(*map(min, later, self.end))
        return Attempt(
            problem,
            fields,
            fit.unknowns(found.point.step),
            float(np.nan_to_num(miss, nan=np.inf)),
            found.is_settled,
            shrinking(fit, found, fields_of(problem, fields), wavenumbers, faint, spared),
            radians,
            batch_of(problem, fit.points),
            found.point.step,
            self._corners_after(fit, found),
        )

    def solution(self, attempt: Attempt, problem: Problem) -> Solution:
        """Of this problem, as it was given. Each fit since the last solution is one step."""
        model = Model.start(attempt.fields, attempt.unknowns, problem)
        return Solution(problem, model, "float64", attempt.batch, self.history(problem))

    def history(self, problem: Problem) -> History:
        rows = [self.losses[0], *self.losses]
        losses = {name: np.array([one.get(name, 0.0) for one in rows]) for name in problem.terms}
        seconds = np.array(self.seconds) - self.seconds[0]
        reason = "the patches had been refined as far as was needed, or of use"
        return History(losses, seconds, "finished", reason, {}, "GaussNewton")

    def record(self, losses: dict[str, float]) -> None:
        """One step of the history."""
        self.losses.append(losses)
        self.seconds.append(self.trainer.deadline.elapsed)

    def begin_window(self) -> None:
        """Each window has a history of its own."""
        self.losses = []
        self.seconds = self.seconds[-1:]

    def _basis(
        self,
        problem: Problem,
        axes: tuple[Axis, ...],
        rung: Rung,
        rng: Generator,
        corners: tuple[Corner | Hole, ...] = (),
    ) -> Basis:
        basis = new_basis(problem, axes, rung.richness, rng)
        return enriched(basis, corners or self.holes, are_apart=has_many_parts(problem))

    def _on_a_level(self, fit: Fit, guess: Guess) -> Minimum:
        """It is sought on each grid anew, since a finer one may hold a nearer level."""
        assert self.normalising
        ((name, value),) = guess.unknowns.items()
        aim = value if self.level is None else self.level
        self.level = aim
        nearest = nearest_level(fit, self.normalising, aim, self.policy.most_steps)
        if has_fixed_levels(fit.problem):
            if nearest is None:
                raise OutOfReach
            return nearest
        # A front's speed is such an unknown too, and its front is no small mode grown large.
        plain = self._minimum(fit, guess)
        # At zero, no parameter moves a norm, and so the loss leaves it out.
        is_lost = not plain.linear.factors[self.normalising].any()
        if nearest is None or is_lost:
            return nearest or plain
        found = [nearest, plain]
        losses = [one.linear.loss(one.point) for one in found]
        enough = max(self.policy.unresolved**2, min(losses))
        good = [one for one, loss in zip(found, losses, strict=True) if loss <= enough]
        return min(good, key=lambda one: abs(fit.unknowns(one.point.step)[name] - aim))

    def _minimum(self, fit: Fit, guess: Guess) -> Minimum:
        policy = self.policy
        problem = fit.problem
        weights = reading_weights(problem)
        if guess.step is not None:
            border = np.append([0] * len(problem.unknowns), singular_part(guess.step, fit.basis))
            point = fit.at(Step(guess.step.blocks, border))
            return fit.minimised(point, policy.most_steps, weights)
        if guess.by_degrees:
            point = fit.approached(policy.shares, policy.steps_on_the_way)
            return fit.minimised(point, policy.most_steps, weights)
        if guess.fields and not is_linear(problem):
            return fit.minimised(fit.nearest_to(guess.fields, weights), policy.most_steps, weights)
        point = fit.at(fit.zero)
        if problem.unknowns:  # on a flat field, the equations could give an unknown the wrong sign
            faint = dict.fromkeys(problem.equations, self.trainer.policy.faint_equations)
            point = fit.minimised(point, 1, faint).point
        if weights and not is_linear(problem):  # the readings lead, and then yield by degrees
            for pull in policy.pulls:
                point = fit.minimised(
                    point, policy.most_steps, reading_weights(problem, pull)
                ).point
        found = fit.minimised(point, policy.most_steps, weights)
        if found.is_settled or HANDOVER in problem.terms:  # a window can be shortened instead
            return found
        again = fit.minimised(
            fit.approached(policy.shares, policy.most_steps), policy.most_steps, weights
        )
        return again if again.is_settled else found

    def _corners_after(self, fit: Fit, found: Minimum) -> tuple[Corner, ...]:
        """With any other corner that holds much of the loss. Waves or few cells hide that."""
        policy = self.policy
        corners = tuple(one for one in fit.basis.corners if isinstance(one, Corner))
        if isinstance(fit.basis, Waves) or fit.basis.cells < policy.telling_cells:
            return corners
        known = {(corner.field, corner.apex) for corner in corners}
        for candidate in self.candidates:
            first = candidate.corners[0]
            is_new = (first.field, first.apex) not in known
            if is_new and share_near(fit, found, first.apex) > policy.corner_share:
                corners += candidate.corners
        return corners

    def _record(self, found: Minimum, began: float, operations: float) -> None:
        residuals: Mapping[str, np.ndarray] = found.point.residuals
        self.record({name: np.sum(r**2, axis=0).mean() for name, r in residuals.items()})
        if operations > self.policy.telling_operations:
            self.pace = (self.seconds[-1] - began) / operations

    def _require_budget(self, problem: Problem, basis: Basis, fine: bool, most: float) -> None:
        policy = self.policy
        cost = costs(problem, basis, fine=fine)
        steps = 1 if is_linear(problem) else policy.usual_steps
        deadline = self.trainer.deadline
        done_at = deadline.elapsed + self.pace * cost.effort * steps
        own = policy.verdict_cost * (
            (costs(problem, basis) if fine else cost).effort + self.unjudged
        )
        stage = costs(problem, richer(problem, basis))
        judging = self.pace * max(own, policy.stage_cost * stage.effort)
        end = self.end_of_exploring if self.is_exploring else self.end
        is_late = done_at > end.seconds or done_at + judging > (deadline.seconds or np.inf)
        is_large = cost.bytes > policy.most_bytes or cost.operations > most
        is_large |= stage.bytes > MAX_BYTES
        widths = [np.diff(axis.knots) / np.ptp(axis.knots) for axis in basis.axes]
        is_fine = any(len(own) > policy.most_cells or own.min() < policy.thinnest for own in widths)
        self.was_cut_short |= is_late and not is_large
        if is_late or is_large or is_fine or self.spent + cost.operations > end.operations:
            raise OutOfReach


def thinned(problem: Problem, most: int) -> Problem:
    """With at most so many of each term's readings, which are enough to choose the grid."""
    terms = dict(problem.terms)
    for name in readings(problem).keys() & problem.tables.keys():
        table = problem.tables[name]
        if len(table) > most:
            rows = np.random.default_rng(0).choice(len(table), most, replace=False)
            place = changed(table, columns={k: column[rows] for k, column in table.columns.items()})
            terms[name] = changed(terms[name], place=place, is_reading=True)
    return (
        problem
        if all(terms[n] is problem.terms[n] for n in terms)
        else changed(problem, terms=terms)
    )


def batch_of(problem: Problem, given: Mapping[str, Mapping[str, AnyArray]]) -> Batch:
    """These points, with even weights. A term that is not among them has none."""
    points = dict(given)
    for name in problem.terms.keys() - points.keys():
        table = problem.tables.get(name)
        points[name] = dict.fromkeys(table.columns if table else problem.domain.names, np.empty(0))
    counts = {name: len(table[problem.domain.names[0]]) for name, table in points.items()}
    ones: Columns = {name: np.ones(count) for name, count in counts.items()}
    masks: Columns = {name: np.ones(count, bool) for name, count in counts.items()}
    tables = {name: dict(table) for name, table in points.items()}
    return Batch(tables, ones, {name: np.array(1.0) for name in ones}, masks)
