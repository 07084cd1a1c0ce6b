"""Gauss-Newton on ever fresh points, and the averaging that lets it come to rest."""

from copy import replace
from functools import partial
from typing import Any

from .._internal.aliases import AnyNetwork
from .._internal.progress import reported
from .._problem.problem import Problem
from .._train.run import Stop
from .._train.solution import Solution
from .._train.train import train
from .gauss_newton import GaussNewton
from .stages import Deadline, stage_seed

SETTLE_SHARE = 0.2  # of the steps; enough for the average to forget its start
SETTLE_MEMORY = 0.95  # remembers about twenty steps' points
SETTLE_DAMPING = 1e-10  # next to none, since it starts at the minimum


@reported
def train_and_settle(
    problem: Problem,
    network: AnyNetwork,
    optimizer: GaussNewton,
    *,
    steps: int,
    seed: int = 0,
    max_seconds: float | None = None,
    stop: Stop | None = None,
    **options: Any,
) -> Solution:
    """:func:`train`, with the last fifth of the run remembering earlier points.

    On fresh points at every step, Gauss-Newton jitters about the minimum. A ``memory`` of 0.95
    averages that away, and often gains a digit. The first part has the optimiser's own memory,
    which the last keeps if it is longer. ``stop`` can end the first part early.
    """
    if not isinstance(optimizer, GaussNewton):
        raise TypeError(f"Only GaussNewton can settle, not {optimizer!r}.")
    deadline = Deadline(max_seconds)
    alike = partial(GaussNewton, scale_rows=optimizer.scale_rows, corrections=optimizer.corrections)
    memory = float(optimizer.memory or 0)  # never None, so that both parts share their code
    search = train(
        problem,
        network,
        alike(damping=float(optimizer.damping), memory=memory),
        steps=round((1 - SETTLE_SHARE) * steps),
        seed=seed,
        max_seconds=deadline.share(1 - SETTLE_SHARE),
        stop=stop,
        **options,
    )
    if search.history.cut_short:
        return search
    options["snapshots"] = ()
    settled = train(
        problem,
        search,
        alike(damping=SETTLE_DAMPING, memory=max(memory, SETTLE_MEMORY)),
        steps=round(search.history.steps * SETTLE_SHARE / (1 - SETTLE_SHARE)),
        seed=stage_seed(seed, 1),
        max_seconds=deadline.share(1),
        **options,
    )
    history = search.history.then(settled.history)
    if not history.cut_short:  # what ended the search is what ended the run
        history = replace(history, outcome=search.history.outcome, reason=search.history.reason)
    return replace(settled, history=history)
