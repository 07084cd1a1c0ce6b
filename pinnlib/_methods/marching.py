"""Two ways to reach a hard problem by easy steps: windows of time, and a path of coefficients."""

import copy
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from itertools import pairwise
from typing import Any

import jax
import numpy as np

from .._internal.inputs import by_term, real_array, real_number, require_known, whole_number
from .._internal.progress import reported
from .._networks.ansatz import Model, moved
from .._problem.problem import HANDOVER, ROW, Problem
from .._problem.region import Points, Region
from .._train.objective import Batch
from .._train.solution import History, Solution, Window
from .._train.train import Deadline, stage_seed, train
from .windows import Cutter, Piecewise, origin, partial_span, starting_terms

OVERLAP = 0.05


@reported
def march(
    problem: Problem,
    network: Any,
    optimizer: Any,
    *,
    windows: int | Sequence[float],
    time: str = "t",
    overlap: float = OVERLAP,
    warm_start: bool = True,
    first_steps: int | None = None,
    stop_after: int | None = None,
    resume: Solution | None = None,
    fit: Callable[..., Solution] = train,
    seed: int = 0,
    max_seconds: float | None = None,
    **options: Any,
) -> Solution:
    """Solve one window of time after another, and join them into one solution.

    Each window after the first has the term ``"handover"`` in place of the initial conditions.
    It holds each field, and each time derivative below the highest in the equations, to its value
    in the window before. If the conditions lie inside the range, the march goes both ways.
    All windows share one compilation. The result keeps them in ``.windows``.

    Args:
        windows: How many, of equal length; or the times at which they meet.
        time: The coordinate to march along.
        overlap: Train this share of its length beyond each window's end, since a network is at
            its worst at the edge of its points.
        warm_start: Begin each window with the parameters of the one before, and not afresh.
        first_steps: In place of ``steps`` for the first window, which has no warm start.
        stop_after: Stop when this many windows are done. The solution covers only those, as it
            does after Ctrl-C or a window that diverges, and so is not trusted.
        resume: Such a partial solution, to go on from with the same arguments.
        fit: What trains a window: :func:`train`, :func:`train_and_settle`, :func:`continuation`,
            or :func:`boost`, which needs ``warm_start=False``.
        max_seconds: For the whole march. Each window gets an equal share of what is left.
        options: Passed to ``fit`` for each window, so ``steps`` counts one window's. The
            handover's weight defaults to the largest of the initial conditions', and its points
            to 192 in one dimension of space and 400 in more. As many again are taken from the
            last points of the window before.
    """
    deadline = Deadline(max_seconds)
    require_known([time], problem.domain.names, "coordinate")
    if real_number(overlap, "overlap") < 0:
        raise ValueError(f"overlap must not be negative; it is {overlap}.")
    spans = _spans(problem, time, windows)
    points = dict(by_term(options.pop("points", None), [*problem.terms, HANDOVER], "points"))
    weights = dict(by_term(options.pop("weights", None), [*problem.terms, HANDOVER], "weights"))
    starts = [weights[name] for name in starting_terms(problem, time) if name in weights]
    weights.setdefault(HANDOVER, max(starts, default=1.0))
    longest = (1 + overlap) * max(abs(end - start) for start, end in spans)
    cutter = Cutter(problem, time, longest, points.pop(HANDOVER, None))
    done = _resumed(resume, problem, spans)
    count = len(spans) if stop_after is None else whole_number(stop_after, "stop_after")
    for k, (start, end) in list(enumerate(spans))[len(done) : count]:
        earlier = None if start == cutter.origin else done[-1].solution
        window = cutter.window(start, overshoot(problem, time, start, end, overlap), earlier)
        first = carried(earlier, window) if earlier and warm_start else network
        solution = fit(
            window,
            first,
            optimizer,
            seed=stage_seed(seed, k),
            points=points,
            weights=weights,
            max_seconds=deadline.share(1 / (min(count, len(spans)) - k)),
            **options | ({"steps": first_steps} if first_steps and not earlier else {}),
        )
        if solution.history.cut_short:
            return joined(problem, time, done or [Window(start, end, solution)], solution.history)
        done.append(Window(start, end, dataclasses.replace(solution, state=())))
    return joined(problem, time, done)


def overshoot(problem: Problem, time: str, start: float, end: float, overlap: float) -> float:
    """Where a window's training ends."""
    return float(np.clip(end + overlap * (end - start), *problem.domain.bounds[time]))


def carried(earlier: Solution, window: Problem) -> Solution:
    """A start for a window: the same network, with its inputs scaled to the new times."""
    ansatz = moved(earlier.model.ansatz, earlier.problem.domain, window.domain)
    return dataclasses.replace(earlier, model=dataclasses.replace(earlier.model, ansatz=ansatz))


def joined(
    problem: Problem, time: str, windows: Sequence[Window], ending: History | None = None
) -> Solution:
    """One solution over the span of the windows, which come in the order they were trained."""
    ordered = sorted(windows, key=lambda window: window.start + window.end)
    edges = np.unique([(window.start, window.end) for window in windows])
    shortfall = windows[-1].solution.shortfall
    if (edges[0], edges[-1]) != problem.domain.bounds[time]:
        shortfall = partial_span(problem, time, edges[0], edges[-1])
        problem = copy.copy(problem)
        problem.domain = problem.domain.clipped(time, edges[0], edges[-1])
    axis, last = problem.domain.names.index(time), windows[-1].solution
    ansatz = Piecewise(axis, [window.solution.model.ansatz for window in ordered], edges[1:-1])
    history = reduce(History.then, [window.solution.history for window in windows])
    if ending is not None:
        history = dataclasses.replace(history, outcome=ending.outcome, reason=ending.reason)
    batches = [_joinable(window.solution.batch) for window in windows]
    batch: Batch = jax.tree.map(lambda *parts: np.concatenate(parts), *batches)
    batch = batch.replace(term_weights=last.batch.term_weights)
    model = Model.start(ansatz, {}, problem)
    return Solution(problem, model, last.dtype, batch, history, tuple(windows), shortfall=shortfall)


def _joinable(batch: Batch) -> Batch:
    """A window's points and their weights, with only the user's own columns."""
    points = {
        name: {key: column for key, column in table.items() if key != ROW}
        for name, table in batch.points.items()
    }
    return dataclasses.replace(batch, points=points, term_weights={})


def _spans(problem: Problem, time: str, windows: Any) -> list[tuple[float, float]]:
    """Each window's start and end, in the order of training: forward in time, then backward."""
    (low, high), first = problem.domain.bounds[time], origin(problem, time)
    if np.ndim(windows):
        inner = real_array(windows, "windows")
        if len(outside := inner[(inner < low) | (inner > high)]):
            raise ValueError(f"windows holds {outside[0]:g}, outside [{low:g}, {high:g}].")
    else:
        inner = np.linspace(low, high, whole_number(windows, "windows") + 1)
    fixed = np.array([low, first, high])
    distinct = np.abs(inner[:, None] - fixed).min(axis=1) > 1e-9 * (high - low)
    edges = np.union1d(inner[distinct], fixed)
    forward, backward = edges[edges >= first].tolist(), edges[edges <= first][::-1].tolist()
    return [*pairwise(forward), *pairwise(backward)]


def _resumed(
    resume: Solution | None, problem: Problem, spans: list[tuple[float, float]]
) -> list[Window]:
    if resume is None:
        return []
    resume.require_layout(problem)
    done = [window for window in resume.windows if not window.solution.history.cut_short]
    if not resume.windows or [(w.start, w.end) for w in done] != spans[: len(done)]:
        raise ValueError("resume must come from a march whose windows are the first of this one's.")
    return done


@reported
def continuation(
    problem: Problem,
    network: Any,
    optimizer: Any,
    *,
    path: Mapping[str, Any],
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
    if len(lengths := {len(values) for values in path.values()}) != 1 or 0 in lengths:
        raise ValueError(
            "path must give each of its constants the same number of values, not none."
        )
    stages = [dict(zip(path, values, strict=True)) for values in zip(*path.values(), strict=True)]
    whole = None
    for k, stage in enumerate([problem.with_constants(constants) for constants in stages]):
        options |= {
            "seed": stage_seed(seed, k),
            "max_seconds": deadline.share(1 / (len(stages) - k)),
        }
        latest = fit(stage, whole or network, optimizer, **options).with_end_kept()
        history = whole.history.then(latest.history) if whole else latest.history
        whole = dataclasses.replace(latest, history=history)
        if history.cut_short:
            if k < len(stages) - 1:
                reached = ", ".join(f"{name} = {value}" for name, value in stages[k].items())
                shortfall = f"It stopped at {reached}, before the end of its path."
                whole = dataclasses.replace(whole, shortfall=shortfall)
            break
        regions = [name for name, term in problem.terms.items() if isinstance(term.place, Region)]
        options["points"] = {n: Points(**whole.points[n]) for n in regions if n not in stage.used}
    assert whole is not None
    return whole
