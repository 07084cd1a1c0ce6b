"""Tuned runs for the problems of advection, long times and chaos. None sees a reference."""

from typing import Any

import numpy as np

from pinnlib import (
    MLP,
    RAD,
    GaussNewton,
    Problem,
    Resample,
    Scaled,
    Solution,
    Term,
    continuation,
    march,
    train_and_settle,
)
from pinnlib._problem.problem import with_term
from pinnlib._problem.region import Region

NEWTON = GaussNewton(scale_rows=True, damping=1e-2)


def marched(
    problem: Problem, seed: int, network: Any, windows: Any, steps: int, points: int
) -> Solution:
    """RAD on the equation and the start at every step, and five times the steps in window one."""
    equation, *conditions = problem.terms
    counts = {equation: points} | ({"start": 256} if len(problem.domain.names) > 1 else {})
    ends = {name: 300 for name in conditions if name.endswith("end")}
    rules = [
        RAD(period=1, pool=6, terms=list(counts), lattice=True),
        Resample(1, conditions[1:], lattice=True),
    ]
    options: dict[str, Any] = {
        "points": counts | ends,
        "rules": rules,
        "seed": seed,
        "progress": False,
    }
    options |= {"windows": windows, "steps": steps, "first_steps": 5 * steps}
    return march(problem, network, NEWTON, fit=train_and_settle, **options)


def advection_diffusion(problem: Problem, seed: int) -> Solution:
    return continuation(
        problem,
        MLP((8, 8, 8), first_gain=2),
        GaussNewton(scale_rows=True, damping=1e-6),
        path={"peclet": np.geomspace(1, problem.constants["peclet"], 17)},
        fit=train_and_settle,
        steps=100,
        points={"pde": 512},
        rules=[RAD(period=1, pool=100, lattice=True)],
        seed=seed,
        progress=False,
    )


def convection(problem: Problem, seed: int) -> Solution:
    return marched(problem, seed, MLP((10, 10), "sin"), 8, 100, 500)


def reaction(problem: Problem, seed: int) -> Solution:
    return marched(problem, seed, MLP((10,) * 3), 5, 100, 800)


def allen_cahn(problem: Problem, seed: int) -> Solution:
    """The start has a kink at the ends, so they get more points and the first windows are short."""
    for name, ends in {"left end": (-1, -0.97), "right end": (0.97, 1)}.items():
        for kind in ("pde", "start"):
            place, residual = problem.terms[kind].place, problem.terms[kind].residual
            assert isinstance(place, Region)
            problem = with_term(problem, f"{kind}, {name}", Term(place.at(x=ends), residual))
    edges = [0.005, 0.03, 0.15, 0.3, 0.5, 0.75]
    return marched(problem, seed, MLP((12,) * 5, first_gain=2), edges, 120, 1200)


def lorenz(problem: Problem, seed: int) -> Solution:
    network = Scaled(MLP((12, 12), "sin", first_gain=2), scales=dict.fromkeys("xyz", 10))
    return marched(problem, seed, network, 50, 150, 256)


def kuramoto_sivashinsky(problem: Problem, seed: int, width: int, **budget: Any) -> Solution:
    return marched(problem, seed, Scaled(MLP((width,) * 3, "sin"), harmonics=3), **budget)
