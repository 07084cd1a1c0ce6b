"""What ``solve`` gives when its time cannot hold one step, or one verdict."""

import os
from copy import replace
from math import ceil
from typing import NamedTuple

import numpy as np

from .._internal.chunks import count_parameters
from .._networks.ansatz import Model
from .._networks.scaling import build
from .._train.history import History
from .._train.objective import Objective
from .._train.solution import Solution
from .._verdict.decision import judged
from .._verdict.verdict import Verdict
from .patch_fits import batch_of
from .trainer import Trainer


class Seconds(NamedTuple):
    compiling: float
    step: float


def network_seconds(trainer: Trainer) -> Seconds:
    """About what the network will take, on ordinary cores."""
    problem = trainer.problem
    policy = trainer.policy
    equations = [problem.expressions[name] for name in problem.equations]
    parts = len(problem.terms) + len({index for one in equations for index in one.indices})
    rows = policy.points.of(problem.domain) * sum(one.formula.components for one in equations)
    rows += sum(map(len, problem.tables.values()))
    _, params = Objective.split(problem, _untrained(trainer))
    step = rows * count_parameters(params) ** 2 * policy.patches.first_pace
    slower = policy.one_core if os.process_cpu_count() == 1 else 1
    pairs = len(problem.terms) * len(problem.fields)
    compiling = policy.compiling + policy.compiling_each * parts + policy.compiling_pair * pairs
    return Seconds(slower * compiling, step)


def refusal(trainer: Trainer, unjudged: Solution | None) -> Solution:
    """The work so far, or else an untrained network. Its verdict says what time is needed."""
    problem = trainer.problem
    seconds = network_seconds(trainer)
    given = trainer.deadline.seconds or 0
    steps = trainer.policy.patches.fewest_steps
    needed = ceil(2 * max(seconds.compiling + steps * seconds.step, given))
    advice = f"About {needed} seconds are needed."
    if unjudged:
        reason = f"max_seconds={given:g} is too short to finish and judge this answer. {advice}"
        solution = replace(unjudged, shortfall=f"{unjudged.shortfall} {reason}".strip())
    else:
        reason = f"max_seconds={given:g} cannot hold one step on this problem. {advice}"
        losses = {name: np.full(1, np.nan) for name in problem.terms}
        history = History(losses, np.zeros(1), "timed out", "the time was up")
        batch = batch_of(problem, {})
        solution = Solution(
            problem, _untrained(trainer), "float64", batch, history, shortfall=reason
        )
    unknown = dict.fromkeys(problem.fields, np.inf)
    return judged(solution, Verdict(dict.fromkeys(problem.terms, np.inf), (), errors=unknown))


def _untrained(trainer: Trainer) -> Model:
    ansatz = build(trainer.network, np.random.default_rng(0), trainer.problem)
    return Model.start(ansatz, trainer.problem.unknowns, trainer.problem)
