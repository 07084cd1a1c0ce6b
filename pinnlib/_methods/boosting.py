"""Gradient boosting: a sum of networks, each trained to correct those before it."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Literal

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from numpy.random import Generator

from .._internal.inputs import real_number
from .._internal.precision import precision
from .._internal.progress import reported
from .._networks.ansatz import Ansatz, Sum, build
from .._networks.mlp import Frozen
from .._problem.problem import Problem
from .._train.objective import Objective
from .._train.solution import Solution
from .._train.train import Deadline, stage_seed, train, untrained


class Boosted(Ansatz):
    """The network f + ρh, where f is an ``earlier`` solution, frozen, and h is a new ``network``.

    If f obeys hard constraints, h must be constrained to zero where they apply.
    """

    earlier: Solution
    network: Any
    rho: float = 1.0

    def init(self, rng: Generator, problem: Problem) -> Ansatz:
        self.earlier.require_layout(problem)
        rho = np.array(real_number(self.rho, "rho"))
        return Sum(
            Frozen(self.earlier.model.ansatz), Frozen(rho), build(self.network, rng, problem)
        )


@reported
def boost(
    problem: Problem,
    stages: Sequence[Any],
    optimizer: Any,
    *,
    rho: float | Literal["residual"] = 0.5,
    seed: int = 0,
    max_seconds: float | None = None,
    **options: Any,
) -> Solution:
    """Train f_m = f_(m-1) + ρ_m h_m, stage by stage, after Fang, Wang and Perdikaris (2023).

    Each stage minimises the ordinary loss of the sum, on new points. Unknowns stay trainable. The
    history covers all stages, and its ``snapshots`` include the sum at the end of each.

    Args:
        stages: The networks h_0, h_1, ...
        optimizer: As in :func:`train`; it starts afresh in each stage.
        rho: A decay, so that ρ_m = rhoᵐ. Or "residual": choose ρ_m so that the untrained stage
            changes the weighted residuals by as much as is left of them, but at most 1. This is
            in the spirit of Wang and Lai (2023).
        max_seconds: For all stages together. Each gets an equal share of what is left.
        options: Passed to :func:`train` for each stage, so ``steps`` counts one stage's.
    """
    if not isinstance(stages, Sequence) or not stages:
        raise ValueError("stages must list at least one network, as in [MLP(), MLP()].")
    decay = (
        None if rho == "residual" else real_number(rho, "rho, unless 'residual',", positive=True)
    )
    deadline = Deadline(max_seconds)
    options["max_seconds"] = deadline.share(1 / len(stages))
    whole = train(problem, stages[0], optimizer, seed=seed, **options).with_end_kept()
    for m, network in enumerate(stages[1:], start=1):
        if whole.history.cut_short:
            break
        own_seed = stage_seed(seed, m)
        resumed = problem.replace(unknowns=whole.unknowns) if problem.unknowns else problem
        step = decay**m if decay else min(1, matching_rho(whole, network, own_seed))
        options["max_seconds"] = deadline.share(1 / (len(stages) - m))
        stage = train(resumed, Boosted(whole, network, step), optimizer, seed=own_seed, **options)
        history = whole.history.then(stage.with_end_kept().history)
        whole = dataclasses.replace(stage, problem=problem, history=history)
    return whole


def matching_rho(solution: Solution, network: Any, seed: int = 0) -> float:
    """The ρ at which a new stage, as ``seed`` starts it, moves the residuals by their size."""
    problem, batch, small = solution.problem, solution.batch, 1e-8

    def weighted(rho: float) -> np.ndarray:
        ansatz = untrained(problem, Boosted(solution, network, rho), seed=seed).model.ansatz
        model = dataclasses.replace(solution.model, ansatz=ansatz)
        with precision("float64"):
            parts = dataclasses.replace(solution, model=model).split()
            found = eqx.filter_jit(Objective.residuals)(*parts, batch.points)
            return np.hstack([(jnp.sqrt(batch.weights(n)) * r).ravel() for n, r in found.items()])

    left = weighted(0.0)
    change = np.linalg.norm(weighted(small) - left) / small
    return float(np.linalg.norm(left) / change) if change else 1.0
