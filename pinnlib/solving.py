"""``solve``: a short recipe over the parts that ``train`` takes one by one."""

import dataclasses
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .ansatz import Scaled
from .checks import real_number
from .domains import Points, Region
from .gauss_newton import GaussNewton
from .networks import MLP
from .precision import precision, require_support
from .problem import Problem
from .sampling import RAD, Resample
from .scaling import field_scales
from .solution import Solution
from .training import CHECK_EVERY, train

SEARCH_STEPS = 1500
SETTLE_SHARE = 0.2
VERDICT_SECONDS = 0.3


class UntrustedSolution(RuntimeError):
    """``solve`` could not vouch for its answer, which is in ``.solution``."""

    def __init__(self, solution: Solution) -> None:
        super().__init__(
            f"{solution.verdict}\n{solution.history.message} To look at the solution, catch this "
            "error and take its .solution, or pass throw=False."
        )
        self.solution = solution


def solve(
    problem: Problem, *, seed: int = 0, max_seconds: float | None = None, throw: bool = True
) -> Solution:
    """Solve a problem with no tuning, in float64.

    A small, deep tanh network with scaled inputs and outputs is trained by :class:`GaussNewton`
    with scaled rows, on fresh :class:`RAD` points at every step. The last fifth of the run
    remembers earlier points, so that the answer settles.

    Args:
        seed: Decides the first parameters and all points.
        max_seconds: Work until progress stalls or this time is up, compilation included; the few
            seconds of compilation cannot be cut short. Without it the run is deterministic, and
            stops when progress stalls or after 1,875 steps.
        throw: Raise :class:`UntrustedSolution` unless ``solution.verdict.trusted``.
    """
    began, deadline = time.perf_counter(), None
    if max_seconds is not None:
        deadline = began + real_number(max_seconds, "max_seconds", positive=True)
    require_support("float64")
    with precision("float64"):
        offsets, scales = field_scales(problem)
    widths = (12,) * (3 if len(problem.domain.names) == 1 else 5)
    network = Scaled(MLP(widths, first_gain=2.0), offsets=offsets, scales=scales)
    run: Callable[..., Solution] = partial(train, problem, **_recipe(problem, scales))
    optimizer = partial(GaussNewton, scale_rows=True)

    # Compile everything first, the verdict too, so that the time left is known.
    solution = run(network, optimizer(memory=0), steps=0, seed=seed)
    _ = solution.verdict

    def share(part: float) -> float | None:
        if deadline is None:
            return None
        return max(1e-9, part * (deadline - time.perf_counter() - VERDICT_SECONDS))

    steps = SEARCH_STEPS if deadline is None else 10**6
    search = run(
        solution,
        optimizer(memory=0),
        steps=steps,
        seed=seed,
        max_seconds=share(1 - SETTLE_SHARE),
        stop=_stalled,
    )
    history = solution.history.then(search.history)
    solution = search
    if search.history.outcome not in ("diverged", "interrupted"):
        steps = round(search.history.steps * SETTLE_SHARE / (1 - SETTLE_SHARE))
        settle = optimizer(memory=0.95, damping=1e-10)
        solution = run(search, settle, steps=steps, seed=seed + 1, max_seconds=share(1))
        history = history.then(solution.history)
        if history.outcome == "finished":  # what ended the search is what ended the run
            why = search.history
            history = dataclasses.replace(history, outcome=why.outcome, reason=why.reason)
    seconds = history.seconds + (time.perf_counter() - began - history.seconds[-1])
    solution = dataclasses.replace(solution, history=dataclasses.replace(history, seconds=seconds))
    if not solution.verdict.trusted and throw:
        raise UntrustedSolution(solution)
    return solution


def _recipe(problem: Problem, scales: dict[str, float]) -> dict[str, Any]:
    """Points, weights and rules."""
    dimension = len(problem.domain.names)
    regions = {n: t.place for n, t in problem.terms.items() if isinstance(t.place, Region)}
    inside = [name for name, region in regions.items() if len(region.free) == dimension]
    edges = [name for name, region in regions.items() if 0 < len(region.free) < dimension]
    points = dict.fromkeys(inside, 512 if dimension == 1 else 2048)
    rules = [RAD(period=1, pool=8, terms=inside, lattice=True), Resample(1, edges, lattice=True)]
    # Noisy data must yield to the equations, and count by their precision among themselves.
    fields, precisions = list(problem.fields), {}
    for name, term in problem.terms.items():
        if term.noise:
            sizes = [scales[fields[d.field]] for d in problem.expressions[name].derivatives]
            count = len(term.place) if isinstance(term.place, Points) else 1
            precisions[name] = count * (max(sizes, default=1) / term.noise) ** 2
    weights = {name: 1e-2 * p / max(precisions.values()) for name, p in precisions.items()}
    return {"points": points, "weights": weights, "rules": rules}


def _stalled(losses: np.ndarray) -> str | None:
    """Stop when, over the last half of the run, no term's typical loss has fallen by half."""
    if len(losses) < 4 * CHECK_EVERY:
        return None
    earlier = np.median(losses[: len(losses) // 2][-CHECK_EVERY:], axis=0)
    lately = np.median(losses[-CHECK_EVERY:], axis=0)
    return None if (lately < earlier / 2).any() else "the losses had stopped falling"
