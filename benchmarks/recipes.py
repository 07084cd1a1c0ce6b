"""Tuned runs for the accuracy benchmark. Each sees a problem and a seed, and never a reference."""

from collections.abc import Iterable
from typing import Any

import jax
import numpy as np

from pinnlib import (
    MLP,
    RAD,
    Boosted,
    Constrained,
    GaussNewton,
    Points,
    Problem,
    Resample,
    Solution,
    train,
)
from pinnlib.boosting import matching_rho


def sampling(problem: Problem, points: int, pool: int, period: int = 1) -> dict[str, Any]:
    edges = [n for n, t in problem.terms.items() if n != "pde" and not isinstance(t.place, Points)]
    rules = [RAD(period=period, pool=pool, lattice=True), Resample(1, edges, lattice=True)]
    return {"points": {"pde": points}, "rules": rules, "progress": False}


def gauss_newton(problem: Problem, seed: int, network: Any, points: int, steps: int) -> Solution:
    """RAD at every step, with the last fifth of the steps settling, as in ``solve``."""
    options = sampling(problem, points, pool=8)
    search = GaussNewton(scale_rows=True, memory=0)
    rough = train(problem, network, search, steps=steps * 4 // 5, seed=seed, **options)
    settle = GaussNewton(scale_rows=True, memory=0.95, damping=1e-10)
    return train(problem, rough, settle, steps=steps // 5, seed=seed + 100, **options)


def positive_rate(problem: Problem, seed: int) -> Solution:
    """Eight readings do not determine k(x). Knowing that a rate is positive narrows it down."""
    network = Constrained(MLP((12, 12)), k=lambda k: jax.nn.softplus(k))
    return train(
        problem, network, GaussNewton(), steps=200, seed=seed, **sampling(problem, 128, 20)
    )


def continued_then_boosted(
    problem: Problem, seed: int, network: MLP, name: str, values: Iterable[float], **options: Any
) -> Solution:
    """Follow the solution as a constant moves to its value, then add one boosting stage."""
    solution: Any = network
    for i, value in enumerate(values):
        eased = problem.replace(constants=problem.constants | {name: value})
        optimizer = GaussNewton(scale_rows=True, damping=1e-6 if i else 1)
        solution = train(eased, solution, optimizer, seed=100 * seed + i, **options)
    stage = Boosted(solution, network, min(1, matching_rho(solution, network, seed + 1000)))
    optimizer = GaussNewton(scale_rows=True)
    boosted = train(problem, stage, optimizer, seed=seed + 1000, **options)
    boosted.history.snapshots[0] = solution  # so that the stage's own gain can be reported
    return boosted


def singular_perturbation(problem: Problem, seed: int) -> Solution:
    network, path = MLP((8, 8), first_gain=2), np.geomspace(0.1, 1e-4, 7)
    options = sampling(problem, 512, pool=100)
    return continued_then_boosted(problem, seed, network, "eps", path, steps=60, **options)


def boundary_layer(problem: Problem, seed: int) -> Solution:
    network, path = MLP((10,) * 3, first_gain=2), np.geomspace(0.1, 1e-3, 5)
    options = sampling(problem, 1200, pool=30)
    return continued_then_boosted(problem, seed, network, "eps", path, steps=60, **options)


def interior_layer(problem: Problem, seed: int) -> Solution:
    network, path = MLP((10,) * 4, first_gain=2), np.geomspace(0.1, 1e-4, 16)
    options = sampling(problem, 2000, pool=200, period=4)
    return continued_then_boosted(problem, seed, network, "eps", path, steps=48, **options)


def reaction_diffusion(problem: Problem, seed: int) -> Solution:
    network, options = MLP((10,) * 3, first_gain=2), sampling(problem, 1000, pool=8)
    return continued_then_boosted(problem, seed, network, "rho", [0, 2, 4, 6], steps=60, **options)
