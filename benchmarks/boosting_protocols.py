"""The stored study of boosting, after Fang, Wang and Perdikaris (2023).

The widths are what we believe theirs to be, and the list of stages is our own.
They may have drawn 10,000 points a step. With a tenth of that, a run takes minutes on a CPU.
"""

from collections.abc import Callable
from typing import Any

import optax

from pinnlib import MLP, FourierFeatures, Resample, Solution, boost, gallery, train

STEPS, POINTS = 5_000, 1_000  # for each stage, and at each step


def gelu(width: int, depth: int) -> MLP:
    return MLP((width,) * depth, "gelu")


def fourier(width: int, depth: int) -> FourierFeatures:
    return FourierFeatures(gelu(width, depth), features=32, scale=10)


STAGES = [gelu(50, 2), gelu(100, 2), gelu(200, 2), gelu(100, 3), fourier(100, 2)]
# A parameter costs three products a step while it trains, and one when it is frozen. By that
# count each of these, given as many steps as all the stages, costs what they do to within 6%.
SINGLES = {"plain": gelu(120, 3), "Fourier": fourier(100, 3)}


def adam(steps: int) -> optax.GradientTransformation:
    return optax.adam(optax.exponential_decay(1e-3, steps, decay_rate=0.1))


def four_problems() -> dict[str, gallery.Case]:
    return {
        "A": gallery.singular_perturbation(),
        "B": gallery.boundary_layer(),
        "C": gallery.interior_layer(),
        "D": gallery.reaction_diffusion(),
    }


def boosting(study: Callable[..., Any]) -> None:
    """Four problems and three methods, for two readings of the weight of the conditions."""
    cases = four_problems()

    def run(seed: int, problem: str, weight: float, method: str) -> Solution:
        stated = cases[problem].problem
        options: dict[str, Any] = {
            "points": {"pde": POINTS},
            "weights": {name: weight for name in stated.terms if name != "pde"},
            "rules": [Resample(period=1)],
            "dtype": "float32",
            "seed": seed,
            "progress": False,
        }
        if method == "boosted":
            return boost(stated, STAGES, adam(STEPS), rho=0.5, steps=STEPS, **options)
        steps = len(STAGES) * STEPS
        return train(stated, SINGLES[method], adam(steps), steps=steps, **options)

    def case_of(solution: Solution) -> gallery.Case:
        return next(case for case in cases.values() if case.problem is solution.problem)

    study(
        run,
        {
            "error": lambda solution: case_of(solution).error(solution),
            "largest error": lambda solution: case_of(solution).max_error(solution),
        },
        seeds=1,
        problem=list(cases),
        weight=[1, 1000],
        method=["boosted", *SINGLES],
    )


PROTOCOLS = (boosting,)
