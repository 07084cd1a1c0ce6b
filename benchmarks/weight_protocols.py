"""The stored studies of the two chapters on weights, with their own networks and budgets."""

from collections.abc import Callable
from typing import Any

import optax

from pinnlib import MLP, FourierFeatures, Grid, Resample, Solution, gallery, train

OPTIONS: dict[str, Any] = {"dtype": "float32", "progress": False}

PLATE = gallery.hot_edge()
EDGES = ["top", "bottom", "left", "right"]
PLATE_MEASURES: dict[str, Callable[[Solution], Any]] = {
    "L_DE": lambda s: s.history.losses["pde"][-1],
    "L_DBC": lambda s: sum(s.history.losses[edge][-1] for edge in EDGES),
    "error": PLATE.error,
}


def plate_run(seed: int, weight: float, rate: float | None = None) -> Solution:
    inner = PLATE.problem.domain.at(x=(1 / 30, 29 / 30), y=(1 / 30, 29 / 30)).grid(x=29, y=29)
    points: dict[str, Any] = {"pde": inner, **dict.fromkeys(EDGES, Grid(31))}
    return train(
        PLATE.problem,
        MLP((20, 20, 20)),
        optax.adam(rate or (1e-5 if weight == 10_000 else 5e-5)),
        steps=30_000,
        points=points,
        weights=dict.fromkeys(EDGES, weight),
        seed=seed,
        **OPTIONS,
    )


def plate_weights(study: Callable[..., Any]) -> None:
    """The five boundary weights of the note "tune loss weight", at its learning rates."""
    study(plate_run, PLATE_MEASURES, seeds=3, weight=[1, 25, 50, 100, 10_000])


def plate_control(study: Callable[..., Any]) -> None:
    """The largest weight, at the learning rate of the others."""
    study(plate_run, PLATE_MEASURES, seeds=3, weight=[10_000], rate=[5e-5])


def wave_weights(study: Callable[..., Any]) -> None:
    """One fixed weight on all four conditions of the wave equation."""
    case, steps = gallery.wave(), 14_400
    conditions = ["start", "velocity", "left", "right"]

    def run(seed: int, weight: float) -> Solution:
        return train(
            case.problem,
            FourierFeatures(MLP((24, 24)), features=32, scale=5),
            optax.adam(optax.cosine_decay_schedule(5e-3, steps), b2=0.99),
            steps=steps,
            points={"pde": 192, **dict.fromkeys(conditions, 48)},
            weights=dict.fromkeys(conditions, weight),
            rules=[Resample(period=1)],
            seed=seed,
            **OPTIONS,
        )

    study(run, {"error": case.error}, seeds=3, weight=[1, 1e3, 1e4, 1e5])


PROTOCOLS = (plate_weights, plate_control, wave_weights)
