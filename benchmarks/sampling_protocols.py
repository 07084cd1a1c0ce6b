"""The stored studies of the chapter on sampling, with its own network and budgets."""

from collections.abc import Callable
from functools import cache
from typing import Any

import jax.numpy as jnp
import optax

from pinnlib import (
    LHS,
    MLP,
    RAD,
    RARD,
    RARG,
    Constrained,
    Grid,
    Halton,
    Hammersley,
    Random,
    Resample,
    Sobol,
    Solution,
    gallery,
    train,
)

NET = MLP((12,) * 4, first_gain=2)
CASES = {"sharp": gallery.burgers(nu=0.01), "smooth": gallery.diffusion()}
NETWORKS = {
    "sharp": Constrained(NET, u=lambda u, t, x: -jnp.sin(jnp.pi * x) + t * (1 - x**2) * u),
    "smooth": Constrained(NET, u=lambda u, t, x: jnp.sin(jnp.pi * x) + t * (1 - x**2) * u),
}
POINTS = {"sharp": 400, "smooth": 50}
STEPS = {"sharp": 15_000, "smooth": 4_000}
FIXED = {kind.__name__: kind for kind in (Grid, Random, LHS, Halton, Hammersley, Sobol)}
MOVING = ["Random-R", "RAR-G", "RAD", "RAR-D"]
SWEEPS = {"k": [0, 1, 2, 4], "c": [0, 1, 3], "period": [75, 375, 7500]}
USUAL = {"k": 1, "c": 1, "period": 375}


def sampler(name: str, count: int, steps: int, **options: Any) -> tuple[Any, list[Any]]:
    """The first points, and the rules, for a run that ends with ``count`` points."""
    if name in FIXED:
        return FIXED[name](count), []
    every: dict[str, Any] = {"period": steps // 40, "pool": 50}
    growth: dict[str, Any] = {"add": count // 50, "rounds": 25}
    moving: dict[str, tuple[Any, list[Any]]] = {
        "Random-R": (count, [Resample(period=100)]),
        "RAR-G": (count // 2, [RARG(**every, **growth)]),
        "RAD": (count, [RAD(**every | options)]),
        "RAR-D": (count // 2, [RARD(**every, **growth)]),
    }
    return moving[name]


@cache  # each sweep passes through the usual settings
def fit(seed: int, problem: str, name: str, **options: Any) -> Solution:
    stated = CASES[problem].problem
    steps = STEPS[problem]
    points, rules = sampler(name, POINTS[problem], steps, **options)
    return train(
        stated.replace(terms={"pde": stated.terms["pde"]}),
        NETWORKS[problem],
        optax.adam(optax.cosine_decay_schedule(5e-3, steps), b2=0.99),
        steps=steps,
        points={"pde": points},
        rules=rules,
        dtype="float32",
        seed=seed,
        progress=False,
    )


def seconds(solution: Solution) -> float:
    return solution.history.seconds[-1] - solution.history.seconds[0]


def samplers(study: Callable[..., Any]) -> None:
    """Ten samplers on two problems. One runs at a time, since they are timed."""
    for problem, case in CASES.items():
        measures = {"error": case.error, "seconds": seconds}
        study(fit, measures, seeds=3, workers=1, problem=[problem], name=[*FIXED, *MOVING])


def rad_settings(study: Callable[..., Any]) -> None:
    """RAD's k, c and period, one at a time, on the sharp problem."""

    def run(seed: int, varied: str, value: int) -> Solution:
        changed = {} if value == USUAL[varied] else {varied: value}
        return fit(seed=seed, problem="sharp", name="RAD", **changed)

    for varied, values in SWEEPS.items():
        study(run, {"error": CASES["sharp"].error}, seeds=3, varied=[varied], value=values)


PROTOCOLS = (samplers, rad_settings)
