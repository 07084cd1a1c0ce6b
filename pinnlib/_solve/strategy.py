"""Which method ``solve`` tries, in what order, and when it stops."""

from collections.abc import Callable
from copy import replace
from functools import partial

import numpy as np

from .._fits.roles import can_be_expanded, unknown_functions
from .._internal.overtime import dropped_when
from .._methods.stages import stage_seed
from .._methods.windows import obstacle, starting_terms
from .._networks.ansatz import Model
from .._patches.costs import costs
from .._patches.fitting import is_linear
from .._patches.levels import has_fixed_levels, normalising_term
from .._patches.network import PatchFields, obstacle_to_patches
from .._problem.problem import Problem
from .._problem.readings import equations_on_points, readings
from .._train.solution import Solution
from .._verdict.decision import error_bound, judge, judged, rank
from .._verdict.evidence import evidence_on, is_expanded, is_patches
from .._verdict.limits import STAGE, TRUST
from .._verdict.staging import is_between_points
from .compiler import done_in_time, may_be_compiled
from .fit_control import FitController
from .fit_policy import FIT_POLICY
from .last_stage import under_stage
from .network_control import NetworkController
from .patch_control import PatchController
from .patch_fits import PatchFits
from .policy import Budget
from .refusal import network_seconds, refusal
from .start import PatchStart, is_answer_to, patch_start
from .trainer import Trainer

ANY_LEVEL = (
    "This is an eigenproblem, and patches could not search its levels. A network finds some level, "
    "which need not be the one nearest your guess."
)


class Strategy:
    """Patches first, and then a deep network if they fall short, alone or under a stage of them.

    With no tolerance, they fall short unless the network could hardly do better. The better answer
    is kept.
    """

    def __init__(
        self, trainer: Trainer, tolerance: float | None = None, start: Solution | None = None
    ) -> None:
        self.trainer = trainer
        self.policy = trainer.policy
        self.tolerance = tolerance
        self.start = start
        self.time = time_to_march_in(trainer.problem)
        self.patches: PatchController | None = None
        self.fits: FitController | None = None
        self.network = NetworkController(trainer, tolerance, self.time, start)

    def work_so_far(self) -> Solution | None:
        """What Ctrl-C keeps."""
        best = self._best_on_the_host()
        if best and best.verdict.trusted:
            return best
        return self.network.work_so_far() or best or self._unjudged()

    def _best_on_the_host(self) -> Solution | None:
        found = [one.best for one in (self.fits, self.patches) if one and one.best]
        return min(found, key=rank, default=None)

    def _unjudged(self) -> Solution | None:
        return self.patches.work_so_far() if self.patches else None

    def best_effort(self) -> Solution:
        start = self.start
        found = [start] if start and is_answer_to(start, self.trainer.problem) else []
        if found and self._is_enough(found[0]):
            return found[0]
        problem = self.trainer.problem
        methods: list[Callable[[], Solution | None]] = []
        methods.append(self._by_patches if self.trainer.dimension > 1 else self._on_a_line)
        if can_be_expanded(problem) and unknown_functions(problem):
            methods.insert(0, self._by_expansion)
        elif can_be_expanded(problem) and self.trainer.dimension > 1:
            methods.append(self._by_expansion)
        for method in methods:
            if answer := self._in_time(method):
                found.append(answer)
                if self._is_enough(answer) or self._is_hopeless(answer):
                    return answer
        is_ready = self._affords_network() and done_in_time(
            self.network.compile, self.trainer.deadline
        )
        if is_ready and not self.trainer.out_of_time:
            found.append(self._judged_in_full(self.network.solve()))
        if not found:
            return refusal(self.trainer, self._unjudged())
        return self._with_time_left(found)

    def _in_time(self, method: Callable[[], Solution | None]) -> Solution | None:
        """Work on the host is begun only if it should end in time, but that is an estimate."""
        with dropped_when(lambda: self.trainer.is_overdue):
            return method()
        return self._best_on_the_host()

    def _with_time_left(self, found: list[Solution]) -> Solution:
        """An answer that will not do is no reason to stop while ``max_seconds`` allows more."""

        def best() -> Solution:
            return min(found, key=lambda one: (not self._is_enough(one), rank(one)))

        trainer = self.trainer
        for attempt in range(self.policy.more_attempts if trainer.deadline.seconds else 0):
            will_do = self._is_enough(best()) or (best().verdict.trusted and not self.tolerance)
            if will_do or self._is_hopeless(best()) or trainer.out_of_time:
                break
            if attempt == 0 and self.patches and self.patches.fits.was_cut_short:
                found += filter(None, [self._in_time(partial(self._by_patches, is_last=True))])
            elif trainer.compiling and trainer.affords_more:
                trainer.seed = stage_seed(trainer.seed, attempt + 1)
                self.network = NetworkController(trainer, self.tolerance, self.time, None)
                self.network.compile()
                found.append(self._judged_in_full(self.network.solve()))
        return _less_blind(best(), found)

    def _is_enough(self, solution: Solution) -> bool:
        verdict = solution.verdict
        if self.tolerance is not None:
            return error_bound(solution) <= self.tolerance
        is_wide_march = solution.windows and self.trainer.dimension > 1
        finest = self.policy.finest_march if is_wide_march else self.policy.finest
        return verdict.within_noise or error_bound(solution) <= finest

    def _is_hopeless(self, solution: Solution) -> bool:
        """Whether the problem itself is at fault, so that another attempt would only agree."""
        verdict = solution.verdict
        if is_expanded(solution):  # which went where its guess led, and a network may not
            return verdict.met_but_free or (verdict.fitted_but_wrong and not solution.unknowns)
        if is_patches(solution) and is_between_points(solution.problem):
            return False
        return verdict.met_but_free or verdict.fitted_but_wrong

    def _affords_network(self) -> bool:
        """If it may, its compilation is waited for as long as there is time."""
        trainer = self.trainer
        needed = network_seconds(trainer)
        least = 0 if may_be_compiled() else self.policy.surely_needed * needed.compiling
        return not trainer.out_of_time and least + needed.step < trainer.deadline.left

    def _by_expansion(self) -> Solution | None:
        """For noisy readings alone, since exact ones allow more digits than it has."""
        problem = self.trainer.problem
        is_stated = any(term.noise for term in problem.terms.values())
        count = sum(len(problem.tables[name]) for name in readings(problem))
        if not is_stated and count < FIT_POLICY.fewest_readings:
            return None
        self.fits = FitController(self.trainer, self.start)
        answer = self.fits.solve(self.tolerance)
        return answer if answer and (is_stated or answer.verdict.estimated_noise) else None

    def _on_a_line(self) -> Solution | None:
        """A fit goes where its guess leads, as a classical one does, unless the readings object.

        Then it begins again from the readings, which finds the answer from further away.
        """
        problem = self.trainer.problem
        is_small = len(problem.fields) <= FIT_POLICY.guided_fields
        is_fit = problem.unknowns and can_be_expanded(problem) and not unknown_functions(problem)
        is_guided = is_fit and is_small and not self.start and not is_linear(problem)
        path = FitController(self.trainer, None).path() if is_guided else None
        guided = self._by_patches(start=path) if path else None
        if guided and guided.verdict.trusted and not guided.verdict.estimated_noise:
            return guided
        kept = self.patches
        other = self._by_patches()
        if guided and not (other and _is_much_better(other, guided)):
            self.patches = kept
            return guided
        return other

    def _by_patches(
        self, *, is_last: bool = False, start: PatchStart | None = None
    ) -> Solution | None:
        trainer = self.trainer
        problem = trainer.problem
        policy = self.policy.patches
        is_noisy = any(term.noise for term in problem.terms.values())
        if obstacle_to_patches(problem, one_patch=True) or equations_on_points(problem):
            return None
        # Their own residual would bias the fit, and an unknown function would follow the noise.
        if is_noisy and (trainer.dimension > 1 or unknown_functions(problem)):
            return None
        needed = network_seconds(trainer)
        # A network that would have no time to gain anything need not be left any.
        least = needed.compiling + policy.fewest_steps * needed.step
        is_alone = is_last or least > trainer.deadline.left
        most = policy.most_operations if self.tolerance else policy.untimed_operations
        most = np.inf if trainer.deadline.seconds else most
        budget = Budget(most, 1 if is_alone else policy.time_share)
        exploring = budget
        if not is_alone and self.tolerance:
            exploring = replace(budget, time_share=policy.exploring_share)
        elif not is_alone:  # a time that is given is the only limit
            operations = np.inf if trainer.deadline.seconds else policy.exploring.operations
            exploring = replace(policy.exploring, operations=operations)
        fits = PatchFits(trainer, budget, exploring)
        self.patches = PatchController(fits, self.time, start or patch_start(self.start, problem))
        if self.tolerance is not None:
            return self.patches.solve(self.tolerance)
        best = self.patches.by_deadline() if trainer.deadline.seconds else None
        if best and best.verdict.trusted:
            return best
        # Rough answers first, in case a fine one is out of reach. A line is cheap at any tolerance.
        for tolerance in [*policy.tolerances * (trainer.dimension > 1), self.policy.finest]:
            best = self.patches.solve(tolerance)
            if best is None or not error_bound(best) <= tolerance:
                break
            if self._is_enough(best) and not trainer.deadline.seconds:
                break
        return best

    def _judged_in_full(self, solution: Solution) -> Solution:
        """The network's verdicts so far rest on its own step. A stage may see what that cannot."""
        problem = solution.problem
        if normalising_term(problem) and has_fixed_levels(problem):
            solution = judged(replace(solution, shortfall=ANY_LEVEL), solution.verdict)
        with dropped_when(lambda: self.trainer.is_overdue):
            evidence = evidence_on(solution, self._stage_effort(), self.network.evidence)
            solution = judged(solution, judge(problem, evidence))
            return self._improved_by(evidence[0].estimate.stage, solution)
        return solution

    def _improved_by(self, stage: Model | None, solution: Solution) -> Solution:
        """With the stage that judged it, if that is of use."""
        policy = self.policy
        is_done = self._is_enough(solution) or self._is_hopeless(solution) or solution.shortfall
        if stage is None or solution.windows or is_done:
            return solution
        assert isinstance(stage.ansatz, PatchFields)
        if costs(solution.problem, stage.ansatz.basis.value).bytes > policy.patches.most_bytes:
            return solution
        better = under_stage(solution, stage, self._stage_effort())
        if better and error_bound(better) < policy.stage_gain * error_bound(solution):
            return better
        return solution

    def _stage_effort(self) -> float:
        seconds = max(self.trainer.deadline.left, 0) + self.policy.grace
        return min(STAGE.effort, seconds / self.policy.patches.first_pace)


def _less_blind(chosen: Solution, found: list[Solution]) -> Solution:
    """A network's own step can flatter it beside a stage's doubt, so then the residuals decide."""

    def miss(one: Solution) -> float:
        return max(one.verdict.residuals.values())

    if chosen.verdict.trusted or chosen.verdict.margin == STAGE.margin:
        return chosen
    staged = [one for one in found if one.verdict.margin == STAGE.margin and not one.shortfall]
    return min([chosen, *staged], key=miss)


def _is_much_better(one: Solution, other: Solution) -> bool:
    """As fits to the same readings, each term of which may have a noise of its own."""
    if one.verdict.distance > TRUST.error or other.verdict.distance > TRUST.error:
        return rank(one) < rank(other)
    ratios = [
        one.history.losses[n][-1] / other.history.losses[n][-1] for n in readings(one.problem)
    ]
    is_nearer = np.prod(ratios) < FIT_POLICY.much_better
    return bool(is_nearer or (one.verdict.trusted and not other.verdict.trusted))


def time_to_march_in(problem: Problem) -> str | None:
    time = problem.domain.time
    if not time or obstacle(problem, time) or equations_on_points(problem):
        return None
    # With no start given, the first window would settle it from its own readings alone.
    return time if set(starting_terms(problem, time)) - set(readings(problem)) else None
