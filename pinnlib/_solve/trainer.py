"""How ``solve`` trains once: its scales, network, points and optimiser."""

import dataclasses
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from .._internal.precision import precision
from .._methods.gauss_newton import GaussNewton
from .._methods.marching import continuation
from .._methods.sampling import RAD, Resample
from .._methods.settling import train_and_settle
from .._methods.windows import time_orders
from .._networks.ansatz import Model, Scaled, build, widened
from .._networks.mlp import MLP
from .._problem.problem import Problem
from .._problem.region import Region
from .._train.run import CHECK_EVERY
from .._train.solution import Solution
from .._train.train import Deadline, stage_seed, train
from .._verdict.contrast import evened
from .._verdict.evidence import Evidence
from .._verdict.scales import DATA_PULL, field_scales, noise_weights, unknown_scales
from .layers import FACTOR, eased

FIRST_STEPS, STEPS = 250, 750
GOOD, EASY = 1e-4, 1e-6  # estimated errors
VERDICT_SECONDS = 0.3
REFIT_STEPS = 60  # from a good fit, after the weight of its data has changed
PULL_STEP, FAINTEST_PULL = 100, 1e-7  # by how much that weight falls at a time, and its floor


class Recipe:
    """Runs on one problem or on its windows, which share a seed, a deadline and their scales."""

    def __init__(
        self, problem: Problem, seed: int, deadline: Deadline, checkpoints: str | Path | None
    ) -> None:
        self.problem, self.seed, self.deadline = problem, seed, deadline
        self.checkpoints, self.dimension = checkpoints, len(problem.domain.names)
        with precision("float64"):
            self.offsets, self.scales = field_scales(evened(problem))
        self.network = Scaled(_network(problem), offsets=self.offsets, scales=self.scales)
        self.runs, self.compiling = 0, 0.0
        self.latest: Solution | None = None
        self.noise: dict[str, Any] = {}  # estimates, for readings that state none
        self.pull = DATA_PULL

    @property
    def out_of_time(self) -> bool:
        return self.deadline.left < 2 * VERDICT_SECONDS

    @property
    def affords_more(self) -> bool:
        """Whether there is time to compile another kind of run, and to gain from it."""
        return self.deadline.left > 3 * self.compiling

    def compile(self, problem: Problem) -> None:
        """Compile the training and the verdict side by side, so that the time left is known."""
        began, ansatz = (
            self.deadline.elapsed,
            build(self.network, np.random.default_rng(0), problem),
        )
        model = Model.start(ansatz, problem.unknowns, problem)
        with ThreadPoolExecutor(1) as helper:
            verdict = helper.submit(Evidence.gather, problem, model, {})
            self.fit(problem, self.network, 0)
            verdict.result()
        self.compiling = self.deadline.elapsed - began
        if not self.runs:  # or a slow machine would compile, and then never train
            self.deadline.leave(self.compiling)

    def widen(self, solution: Solution, growth: float) -> Solution:
        """Go on with ``growth`` times the first width and points."""
        rng, model = np.random.default_rng(self.seed), solution.model
        ansatz = widened(model.ansatz, round(self.network.network.widths[0] * growth), rng)
        start = dataclasses.replace(solution, model=dataclasses.replace(model, ansatz=ansatz))
        return self.fit(self.problem, start, FIRST_STEPS, growth=growth)

    def ease(self) -> Solution | None:
        """Reach a thin layer by continuation, if the equations suggest one."""
        with precision("float64"):
            found = eased(self.problem, self.offsets, self.scales)
        if found is None:
            return None
        solution = continuation(
            found[0],
            self.network,
            GaussNewton(scale_rows=True, damping=0.1),
            path={FACTOR: found[1]},
            fit=train_and_settle,
            steps=60,
            weights=noise_weights(self.problem),
            seed=self.seed,
            max_seconds=self.deadline.share(0.8, less=VERDICT_SECONDS),
            checkpoints=self.checkpoints,
            **self._sampling(self.problem, pool=64 if self.dimension == 1 else 24),
        )
        solution = solution.with_history(snapshots={})
        return self._kept(dataclasses.replace(solution, shortfall=""), self.problem)

    def fit(
        self, problem: Problem, start: Any, steps: int, share: float = 1.0, growth: float = 1.0
    ) -> Solution:
        """One run, which may take this share of the time that is left, and any short refits."""
        solution = self._run(problem, start, steps, share, growth)
        if steps and problem is self.problem and problem.readings:
            self.latest = solution = self._refitted(solution, growth)
        return solution

    def _refitted(self, solution: Solution, growth: float) -> Solution:
        """The fit with readings weighed by their noise, and too lightly to bend the equations."""
        if solution.history.cut_short or self.out_of_time:
            return solution
        if solution.verdict.estimated_noise.keys() != self.noise.keys():
            self.noise = solution.verdict.estimated_noise
            solution = self._run(self.problem, solution, REFIT_STEPS, 0.5, growth)
        self.noise = solution.verdict.estimated_noise
        noisy = noise_weights(self.problem.with_noise(self.noise))

        def bending(one: Solution) -> float:
            misses = one.verdict.residuals
            return max((miss for name, miss in misses.items() if name not in noisy), default=0)

        def improves(new: Solution, old: Solution) -> bool:
            error, before = (max(one.verdict.errors.values()) for one in (new, old))
            return bending(new) < bending(old) / 3 and error < max(before, GOOD)

        while noisy and self.pull > PULL_STEP * FAINTEST_PULL and not solution.history.cut_short:
            if self.out_of_time or (self.pull < DATA_PULL and solution.verdict.distance < GOOD):
                break
            self.pull /= PULL_STEP
            faint = self._run(self.problem, solution, REFIT_STEPS, 0.5, growth)
            if faint.history.cut_short or not improves(faint, solution):
                # The equations miss for another cause, such as a corner, which would bias that fit.
                self.pull *= PULL_STEP
                break
            solution = faint
        return solution

    def _run(
        self, problem: Problem, start: Any, steps: int, share: float, growth: float
    ) -> Solution:
        going_on = isinstance(start, Solution) and start.problem is problem
        scaled = evened(problem).with_noise(self.noise)
        if problem.unknowns:
            values = start.unknowns if going_on else problem.unknowns
            with precision("float64"):
                sizes = unknown_scales(problem, values, self.offsets, self.scales)
            scaled = scaled.with_scales(sizes)
        can_stray = problem.unknowns or "t" in problem.domain.names
        if steps and can_stray and start is self.network and problem is self.problem:
            start = self._fit_conditions(scaled)
            if start.history.cut_short:
                return self._kept(start, problem)
        solution = train_and_settle(
            scaled,
            start,
            GaussNewton(scale_rows=True, damping=1e-8 if going_on else 0.1),
            steps=steps,
            weights=noise_weights(scaled, self.pull),
            seed=stage_seed(self.seed, self.runs),
            max_seconds=self.deadline.share(share, less=VERDICT_SECONDS),
            stop=_stalled,
            checkpoints=self.checkpoints,
            **self._sampling(problem, growth),
        )
        self.runs += steps > 0
        history = start.history.then(solution.history) if going_on else solution.history
        return self._kept(dataclasses.replace(solution, history=history), problem)

    def _kept(self, solution: Solution, problem: Problem) -> Solution:
        """A run's result, as a solution of the problem as given. Ctrl-C goes on from here."""
        solution = dataclasses.replace(solution, problem=problem, state=())
        if problem is self.problem and solution.history.steps:
            self.latest = solution
        if solution.history.outcome == "interrupted":
            raise KeyboardInterrupt
        return solution

    def _fit_conditions(self, problem: Problem) -> Solution:
        """A few steps on the conditions and data, nearly alone.

        On a random field, the equations would pull towards the nearest steady state, and could
        give an unknown the wrong sign.
        """
        faint = dict.fromkeys(problem.equations, 1e-6)
        return train(
            problem,
            self.network,
            GaussNewton(scale_rows=True, damping=0.1, memory=0),  # as train_and_settle compiles it
            steps=10,
            weights=noise_weights(problem) | faint,
            seed=self.seed,
            max_seconds=self.deadline.share(0.2, less=VERDICT_SECONDS),
            **self._sampling(problem),
        )

    def _sampling(self, problem: Problem, growth: float = 1.0, pool: int = 8) -> dict[str, Any]:
        regions = {n: t.place for n, t in problem.terms.items() if isinstance(t.place, Region)}
        inside = problem.equations
        edges = [name for name, place in regions.items() if 0 < len(place.free) < self.dimension]
        points = dict.fromkeys(inside, round(growth * (512 if self.dimension == 1 else 2048)))
        for name in edges:  # a shape's boundary is all of its sides together
            points[name] = (80 if self.dimension == 2 else 200) * (5 if regions[name].shape else 1)
        adaptive = RAD(period=1, pool=pool, terms=inside, lattice=True)
        return {"points": points, "rules": [adaptive, Resample(1, edges, lattice=True)]}


def _network(problem: Problem) -> MLP:
    """Deep tanh layers, which can make fronts and corners; or sines, for what swings in time."""
    names = problem.domain.names
    if "t" in names and time_orders(problem, "t").max() > 1:
        return MLP((12 if len(names) == 1 else 16,) * 3, "sin", first_gain=4.0)
    return MLP((12,) * (3 if len(names) == 1 else 5), first_gain=2.0)


def _stalled(losses: np.ndarray) -> str | None:
    """Stop when, over the last half of the run, no term's typical loss has fallen by half."""
    if len(losses) < 4 * CHECK_EVERY:
        return None
    earlier = np.median(losses[: len(losses) // 2][-CHECK_EVERY:], axis=0)
    lately = np.median(losses[-CHECK_EVERY:], axis=0)
    return None if (lately < earlier / 2).any() else "the losses had stopped falling"
