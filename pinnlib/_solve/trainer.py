"""How ``solve`` makes one attempt: its scales, points and optimiser."""

from concurrent.futures import ThreadPoolExecutor
from copy import replace
from pathlib import Path
from typing import Any

import numpy as np

from .._internal.frozen import changed
from .._methods.gauss_newton import GaussNewton
from .._methods.sampling import RAD, Resample
from .._methods.settling import train_and_settle
from .._methods.stages import Deadline, stage_seed
from .._networks.ansatz import Model
from .._networks.scaling import Scaled, ScaledNetworks, build
from .._problem.problem import Problem
from .._problem.readings import readings
from .._problem.region import Box
from .._train.batch import for_dimension
from .._train.run import CHECK_EVERY
from .._train.solution import Solution
from .._train.train import train
from .._verdict.contrast import evened
from .._verdict.decision import judged, verdict_on
from .._verdict.diagnosis import SOLVE
from .._verdict.evidence import by_own_step, observed
from .._verdict.limits import SCALES
from .._verdict.scales import field_scales, noise_weights, unknown_scales
from .network import first_network, widened
from .policy import POLICY, Policy
from .start import first_unknowns, values_of


class Trainer:
    """Runs on one problem or on its windows, which share a seed, a deadline and their scales."""

    def __init__(
        self,
        problem: Problem,
        seed: int,
        deadline: Deadline,
        checkpoints: str | Path | None,
        policy: Policy = POLICY,
    ) -> None:
        self.problem = problem
        self.seed = seed
        self.deadline = deadline
        self.checkpoints = checkpoints
        self.policy = policy
        self.dimension = len(problem.domain.names)
        self.natural = field_scales(evened(problem))
        offsets, scales = self.natural
        self.network = Scaled(first_network(problem, policy), offsets=offsets, scales=scales)
        self.runs = 0
        self.compiling = 0.0  # seconds, the last time
        self.noise: dict[str, tuple[float, ...]] = {}  # estimates, for readings that state none
        self.pull = SCALES.data_pull
        self.latest: Solution | None = None  # of the whole problem, for Ctrl-C

    @property
    def out_of_time(self) -> bool:
        return self.deadline.left < self._reserve + self.policy.verdict_seconds

    @property
    def is_overdue(self) -> bool:
        policy = self.policy
        overrun = max(policy.least_overrun, policy.overrun * (self.deadline.seconds or 0))
        return self.deadline.left < -overrun

    @property
    def _reserve(self) -> float:
        """The seconds that are kept back from training, to judge it."""
        policy = self.policy
        spare = policy.spare_share * (self.deadline.seconds or 0)
        return policy.verdict_seconds + min(spare, policy.most_spare)

    @property
    def affords_more(self) -> bool:
        """Whether there is time to compile another kind of run, and to gain from it."""
        return self.deadline.left > self.policy.compilations * self.compiling

    def compile(self, problem: Problem) -> None:
        """Compile the training and the verdict side by side, so that the time left is known."""
        began = self.deadline.elapsed
        ansatz = build(self.network, np.random.default_rng(0), problem)
        model = Model.start(ansatz, problem.unknowns, problem)
        with ThreadPoolExecutor(1) as helper:
            verdict = helper.submit(lambda: by_own_step(observed(problem, model), {}, None))
            _unless_interrupted(self._run(problem, self.network, steps=0, share=1))
            verdict.result()
        self.compiling = self.deadline.elapsed - began

    def start(self, steps: int, share: float = 1.0, earlier: Solution | None = None) -> Solution:
        """Train on the whole problem, in this share of the time that is left.

        The network is a fresh one, or one that has the values of an ``earlier`` solution.
        """
        first: Scaled | Solution = self.network
        if earlier:
            first = self._imitation(earlier)
        elif self.problem.unknowns or self.problem.domain.time:
            first = self._fit_conditions()
            if first.history.cut_short:
                return self._kept(self._as_given(first, self.problem))
        return self._refitted(self._kept(self._run(self.problem, first, steps, share)))

    def go_on(self, solution: Solution, steps: int, growth: float = 1.0) -> Solution:
        """Train a solution of the whole problem further, on ``growth`` times the first points."""
        return self._refitted(self._continued(solution, steps, 1.0, growth), growth)

    def widen(self, solution: Solution, growth: float) -> Solution:
        """Go on with ``growth`` times the first width and points."""
        width = round(self.network.network.widths[0] * growth)
        ansatz = widened(
            solution.model.ansatz, width, np.random.default_rng(self.seed), self.policy
        )
        wider = replace(solution, model=replace(solution.model, ansatz=ansatz))
        return self.go_on(wider, self.policy.widened_steps, growth)

    def window(self, problem: Problem, warm: Solution | None, steps: int, share: float) -> Solution:
        """Train one window of a march."""
        return _unless_interrupted(self._run(problem, warm or self.network, steps, share))

    def _refitted(self, solution: Solution, growth: float = 1.0) -> Solution:
        """The fit with readings weighed by their noise, and too lightly to bend the equations."""
        policy = self.policy
        if not readings(self.problem) or solution.history.cut_short or self.out_of_time:
            return solution
        if solution.verdict.estimated_noise.keys() != self.noise.keys():
            self.noise = solution.verdict.estimated_noise
            solution = self._continued(solution, policy.refit_steps, policy.refit_share, growth)
        self.noise = solution.verdict.estimated_noise
        noisy = noise_weights(changed(self.problem, estimated_noise=self.noise))

        def bending(one: Solution) -> float:
            misses = one.verdict.residuals
            return max((miss for name, miss in misses.items() if name not in noisy), default=0)

        def improves(new: Solution, old: Solution) -> bool:
            error, before = (max(one.verdict.errors.values()) for one in (new, old))
            return bending(new) < bending(old) / policy.unbending and error < max(
                before, policy.good
            )

        while noisy and self.pull > policy.pull_step * policy.faintest_pull:
            is_good = self.pull < SCALES.data_pull and solution.verdict.distance < policy.good
            if is_good or solution.history.cut_short or self.out_of_time:
                break
            self.pull /= policy.pull_step
            faint = self._continued(solution, policy.refit_steps, policy.refit_share, growth)
            if faint.history.cut_short or not improves(faint, solution):
                # The equations miss for another cause, such as a corner, which would bias that fit.
                self.pull *= policy.pull_step
                break
            solution = faint
        return self._kept(solution)

    def _continued(self, earlier: Solution, steps: int, share: float, growth: float) -> Solution:
        later = self._run(self.problem, earlier, steps, share, growth, at_minimum=True)
        return self._kept(replace(later, history=earlier.history.then(later.history)))

    def _run(
        self,
        problem: Problem,
        first: Scaled | Solution,
        steps: int,
        share: float,
        growth: float = 1.0,
        *,
        at_minimum: bool = False,
    ) -> Solution:
        unknowns = (
            first.unknowns if at_minimum and isinstance(first, Solution) else problem.unknowns
        )
        scaled = self._scaled(problem, unknowns)
        damping = self.policy.warm_damping if at_minimum else self.policy.cold_damping
        solution = train_and_settle(
            scaled,
            first,
            GaussNewton(scale_rows=True, damping=damping),
            steps=steps,
            weights=noise_weights(scaled, self.pull),
            seed=stage_seed(self.seed, self.runs),
            max_seconds=self._seconds(share),
            stop=self._stalled,
            checkpoints=self.checkpoints,
            **self._sampling(growth),
        )
        if steps:
            self.runs += 1
        return self._as_given(solution, problem)

    def _fit_conditions(self) -> Solution:
        """A few steps on the conditions and data, nearly alone.

        On a random field, the equations would pull towards the nearest steady state, and could
        give an unknown the wrong sign.
        """
        policy = self.policy
        scaled = self._scaled(self.problem, self.problem.unknowns)
        return train(
            scaled,
            self.network,
            # With a memory, so that it shares its compilation with train_and_settle.
            GaussNewton(scale_rows=True, damping=policy.cold_damping, memory=0),
            steps=policy.condition_steps,
            weights=noise_weights(scaled) | dict.fromkeys(scaled.equations, policy.faint_equations),
            seed=self.seed,
            max_seconds=self._seconds(policy.condition_share),
            **self._sampling(),
        )

    def _imitation(self, earlier: Solution) -> Solution:
        """The earlier solution, if it is a network like ours; else ours, fitted to its values."""
        policy = self.policy
        is_ours = SOLVE in earlier.history.methods and isinstance(
            earlier.model.ansatz, ScaledNetworks
        )
        if is_ours and earlier.problem.domain.bounds == self.problem.domain.bounds:
            return earlier
        fitted = train(
            values_of(earlier, self.problem, policy.points.of(self.problem.domain)),
            self.network,
            GaussNewton(scale_rows=True, damping=policy.cold_damping),
            steps=policy.refit_steps,
            seed=self.seed,
            max_seconds=self._seconds(policy.condition_share),
        )
        model = Model.start(
            fitted.model.ansatz, first_unknowns(earlier, self.problem), self.problem
        )
        return _unless_interrupted(replace(fitted, problem=self.problem, model=model))

    def _scaled(self, problem: Problem, unknowns: dict[str, float]) -> Problem:
        """The problem as it is trained: evened, with its noise and the scales of its unknowns."""
        sizes = unknown_scales(problem, unknowns, self.natural) if unknowns else {}
        return changed(evened(problem), estimated_noise=self.noise, scales=sizes | problem.scales)

    def _as_given(self, solution: Solution, problem: Problem) -> Solution:
        return replace(solution, problem=problem, state=())

    def _kept(self, solution: Solution) -> Solution:
        """With a quick verdict, by the network's own step, on which the next choice is made."""
        if solution.history.steps:
            self.latest = solution
        if "verdict" in vars(_unless_interrupted(solution)):
            return solution
        return judged(solution, verdict_on(solution, effort=0))

    def _seconds(self, share: float) -> float | None:
        return self.deadline.share(share, less=self._reserve)

    def _sampling(self, growth: float = 1.0) -> dict[str, Any]:
        """``train``'s points and rules, which are the same for every window."""
        problem = self.problem
        points = dict.fromkeys(
            problem.equations, round(growth * self.policy.points.of(problem.domain))
        )
        edges = {n: one for n, one in problem.regions.items() if one.free and not one.fills_domain}
        for name, edge in edges.items():
            sides = 1 if isinstance(edge, Box) else self.policy.sides
            usual = for_dimension(self.policy.edge_points, self.dimension)
            points[name] = edge.affordable(sides * usual)
        adaptive = RAD(period=1, pool=self.policy.pool, terms=problem.equations, lattice=True)
        return {"points": points, "rules": [adaptive, Resample(1, list(edges), lattice=True)]}

    def _stalled(self, losses: np.ndarray) -> str | None:
        """Stop when, over the last half of the run, no term's typical loss has fallen much."""
        if len(losses) < self.policy.stall_checks * CHECK_EVERY:
            return None
        earlier = np.median(losses[: len(losses) // 2][-CHECK_EVERY:], axis=0)
        lately = np.median(losses[-CHECK_EVERY:], axis=0)
        is_falling = (lately < earlier / self.policy.stall_gain).any()
        return None if is_falling else "the losses had stopped falling"


def _unless_interrupted(solution: Solution) -> Solution:
    """``train`` returns on Ctrl-C, but ``solve`` must not go on to its next run."""
    if solution.history.outcome == "interrupted":
        raise KeyboardInterrupt
    return solution
