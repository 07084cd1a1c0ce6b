"""The stored studies of boosting with the chapter's own small networks and budgets."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import optax

from pinnlib import MLP, RAD, FourierFeatures, Resample, Solution, boost, gallery, train

from .boosting_protocols import four_problems

STEPS = 3_000  # for each stage
OPTIONS: dict[str, Any] = {
    "points": {"pde": 512},
    "rules": [Resample(period=10)],
    "dtype": "float32",
    "progress": False,
}
STAGES = [
    MLP((16, 16)),
    MLP((16, 16, 16), first_gain=3),
    FourierFeatures(MLP((16, 16)), features=8, scale=10),
]
SINGLES = {
    "plain": MLP((25, 25, 25)),
    "Fourier": FourierFeatures(MLP((22, 22, 22)), features=8, scale=10),
}
MILD = gallery.singular_perturbation(eps=0.01)


def adam(steps: int) -> optax.GradientTransformation:
    return optax.adam(optax.cosine_decay_schedule(5e-3, steps), b2=0.99)


def boosting_contest(study: Callable[..., Any]) -> None:
    """Four problems and three methods of about equal cost, for two weights of the conditions."""
    cases = four_problems()

    def run(seed: int, problem: str, weight: float, method: str) -> Solution:
        stated = cases[problem].problem
        weights = {name: weight for name in stated.terms if name != "pde"}
        options: dict[str, Any] = OPTIONS | {"weights": weights, "seed": seed}
        if method == "boosted":
            return boost(stated, STAGES, adam(STEPS), steps=STEPS, **options)
        return train(stated, SINGLES[method], adam(2 * STEPS), steps=2 * STEPS, **options)

    def case_of(solution: Solution) -> gallery.Case:
        return next(case for case in cases.values() if case.problem is solution.problem)

    def seconds(solution: Solution) -> float:
        """The two longest steps are left out, since later stages compile in them."""
        return np.sort(np.diff(solution.history.seconds))[:-2].sum()

    study(
        run,
        {
            "error": lambda solution: case_of(solution).error(solution),
            "largest error": lambda solution: case_of(solution).max_error(solution),
            "seconds": seconds,
        },
        seeds=3,
        workers=1,  # since the runs are timed
        problem=list(cases),
        weight=[1, 1000],
        method=[*SINGLES, "boosted"],
    )


@cache
def five_stages(seed: int) -> Solution:
    networks = STAGES + STAGES[-1:] * 2
    return boost(MILD.problem, networks, adam(STEPS), steps=STEPS, seed=seed, **OPTIONS)


def variant(
    seed: int, stages: int = 3, rho: Any = 0.5, order: str = "smooth first", points: str = "uniform"
) -> Solution:
    if (rho, order, points) == (0.5, "smooth first", "uniform"):
        return five_stages(seed).history.snapshots[stages * STEPS]
    networks = STAGES if order == "smooth first" else STAGES[::-1]
    options: dict[str, Any] = OPTIONS | ({"rules": [RAD(period=50)]} if points == "RAD" else {})
    return boost(MILD.problem, networks, adam(STEPS), rho=rho, steps=STEPS, seed=seed, **options)


def boosting_stages(study: Callable[..., Any]) -> None:
    """The number of stages, on the mild layer. Further ones repeat the third."""
    study(variant, {"error": MILD.error}, seeds=3, stages=[1, 2, 3, 5])


def boosting_rho(study: Callable[..., Any]) -> None:
    """The size of the stages."""
    study(variant, {"error": MILD.error}, seeds=3, rho=[1.0, 0.5, 0.1, "residual"])


def boosting_order(study: Callable[..., Any]) -> None:
    """The order of the stages, and where the points lie."""
    orders = ["smooth first", "sharp first"]
    study(variant, {"error": MILD.error}, seeds=3, order=orders, points=["uniform", "RAD"])


PROTOCOLS = (boosting_contest, boosting_stages, boosting_rho, boosting_order)
