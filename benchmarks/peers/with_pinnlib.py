"""pinnlib's ``solve``, with the conditions as ordinary terms; and the references for all."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any
from unittest import mock

import jax.numpy as jnp
import numpy as np
import optax

from pinnlib import MLP, Box, Points, Problem, Term, gallery, solve, train
from pinnlib._methods.windows import HANDOVER
from pinnlib._solve import trainer
from pinnlib.gallery import Case

from . import unseen
from .problems import FIRST_GUESS, RACES, SENSORS, beam_source, bump, heat_source
from .timing import Stopwatch, serve

SNAPSHOTS = sorted({round(1.15**k) for k in range(10, 38)})


def fourth_order() -> Case:
    box, clamped = Box(t=(0, 1), x=(0, 1)), lambda u, u_x: (u, u_x)
    terms = {
        "pde": Term(box, lambda u_t, u_xxxx, t, x: u_t + 1e-3 * u_xxxx - beam_source(jnp, t, x)),
        "start": Term(box.at(t=0), lambda u, x: u - bump(jnp, x)),
        "left": Term(box.at(x=0), clamped),
        "right": Term(box.at(x=1), clamped),
    }
    return Case(
        Problem(box, ["u"], terms), lambda t, x: np.exp(-t) * bump(np, x), {"t": 51, "x": 101}
    )


def inverse() -> Case:
    known, (t, x) = gallery.diffusion(), SENSORS.T
    terms = known.problem.terms | {
        "pde": Term(
            known.problem.domain, lambda u_t, u_xx, t, x, c: u_t - c * u_xx - heat_source(jnp, t, x)
        ),
        "data": Term(Points(t=t, x=x, seen=known.reference(t, x)), lambda u, seen: u - seen),
    }
    problem = known.problem.replace(terms=terms, unknowns={"c": FIRST_GUESS})
    return Case(problem, known.reference, known.resolution)


CASES: dict[str, Callable[[], Case]] = {
    **{name: getattr(gallery, name) for name in ("poisson", "burgers", "wave", "allen_cahn")},
    "fourth_order": fourth_order,
    "inverse": inverse,
    **unseen.CASES,
}


def race(name: str, solver: str, seed: int, watch: Stopwatch) -> None:
    """One call, which also keeps the early states of its first run, as the peers' callbacks do."""
    problem, fit = CASES[name]().problem, trainer.train_and_settle
    early: list[tuple[float, Any]] = []

    def keeping(own: Problem, *arguments: Any, **options: Any) -> Any:
        marks = SNAPSHOTS if options["steps"] and not early and HANDOVER not in own.terms else ()
        offset = time.perf_counter() - began
        solution = fit(own, *arguments, snapshots=marks, **options)
        early.extend(
            (offset + s.history.seconds[-1], s) for s in solution.history.snapshots.values()
        )
        return solution

    with mock.patch.object(trainer, "train_and_settle", keeping):
        began = time.perf_counter()
        if watch.goal:
            final = solve(problem, seed=seed, tolerance=watch.goal)
        else:
            final = solve(problem, seed=seed, max_seconds=watch.limit, throw=False)
    for seconds, state in [*early, (time.perf_counter() - began, final)]:
        values = state(**dict(zip(RACES[name].ranges, watch.points.T, strict=True)))["u"]
        watch.note(seconds, values, state.unknowns.get("c", 1.0))


def step(name: str, widths: tuple[int, ...], count: int) -> float:
    options: dict[str, Any] = {"points": {"pde": count}, "dtype": "float32", "progress": False}
    run = partial(train, CASES[name]().problem, MLP(widths), optax.adam(1e-3), **options)
    steps = 1 + int(50 / run(steps=50).history.seconds[[0, -1]].dot([-1, 1]))  # about a second
    return float(1e3 * np.median([run(steps=steps).history.seconds[-1] for _ in range(3)]) / steps)


if __name__ == "__main__":
    serve(race, step)
