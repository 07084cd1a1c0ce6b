"""Continuation: a hard problem, reached along a path of easier values of its constants."""

from collections.abc import Callable, Mapping, Sequence
from copy import replace
from typing import Any

import numpy as np

from .._internal.aliases import AnyNetwork, AnyOptimizer
from .._internal.frozen import changed
from .._internal.inputs import require_known, respelled
from .._internal.problem_checks import as_constants
from .._internal.progress import reported
from .._problem.place import Points
from .._problem.problem import Problem
from .._train.solution import Solution
from .._train.train import train
from .stages import Deadline, stage_seed, with_end_kept


@reported
def continuation(
    problem: Problem,
    network: AnyNetwork,
    optimizer: AnyOptimizer,
    *,
    path: Mapping[str, Sequence[Any] | np.ndarray],
    fit: Callable[..., Solution] = train,
    seed: int = 0,
    max_seconds: float | None = None,
    **options: Any,
) -> Solution:
    """Train on ever harder values of a constant, each from the solution for the one before.

    This is the curriculum of Krishnapriyan et al. (2021). Each stage also starts on the last
    points of the one before, so that what a sampler has found is kept. All stages share one
    compilation, unless a rule adds points. The history covers them all, and its ``snapshots``
    include the end of each.

    Args:
        path: The values that constants take in turn, as in ``{"beta": [1, 10, 40]}``. The result
            solves the problem with the last of them.
        fit: What trains a stage: :func:`train` or :func:`train_and_settle`.
        max_seconds: For the whole path. Each stage gets an equal share of what is left.
        options: Passed to ``fit`` for each stage, so ``steps`` counts one stage's.
    """
    deadline = Deadline(max_seconds)
    if not isinstance(path, Mapping) or not all(np.ndim(values) for values in path.values()):
        raise TypeError(f"path must map constants to lists, as in {{'nu': [1, 0.1]}}: {path!r}.")
    lengths = {len(values) for values in path.values()}
    if len(lengths) != 1 or 0 in lengths:
        raise ValueError(
            "path must give each of its constants the same number of values, not none."
        )
    stops = [dict(zip(path, values, strict=True)) for values in zip(*path.values(), strict=True)]
    stages = [_with_constants(problem, constants) for constants in stops]
    drawn = [name for name in problem.regions if not problem.terms[name].is_idle]
    whole = None
    for k, stage in enumerate(stages):
        options["seed"] = stage_seed(seed, k)
        options["max_seconds"] = deadline.share(1 / (len(stages) - k))
        latest = with_end_kept(fit(stage, whole or network, optimizer, **options))
        history = whole.history.then(latest.history) if whole else latest.history
        whole = replace(latest, history=history)
        if history.cut_short and k < len(stages) - 1:
            reached = ", ".join(f"{name} = {value}" for name, value in stops[k].items())
            return replace(whole, shortfall=f"It stopped at {reached}, before the end of its path.")
        options["points"] = {name: Points(**whole.points[name]) for name in drawn}
    assert whole is not None
    return whole


def _with_constants(problem: Problem, values: Mapping[str, object]) -> Problem:
    """A copy with other values for some constants, of the same shapes."""
    values = respelled(values, problem.constants)
    require_known(values, problem.constants, "constant")
    constants = as_constants(values)
    for name, new in constants.items():
        old = problem.constants[name]
        if new.shape != old.shape:
            raise ValueError(f"Constant {name!r} has shape {old.shape}, not {new.shape}.")
    return changed(problem, constants=problem.constants | constants)
