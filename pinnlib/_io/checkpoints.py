"""``train(checkpoints=...)``: a run that is saved as it goes, and goes on from what was saved."""

import hashlib
from pathlib import Path
from typing import NamedTuple

import equinox as eqx
import jax
import numpy as np

from .._internal.programs import Fingerprinted
from .._internal.progress import Bar
from .._train.history import History
from .._train.loop import Loop
from .._train.run import CHECK_EVERY, Ending, Run, Stop
from .._train.solution import Solution, with_history
from .storage import load, write

SAVE_SECONDS = 30  # little to lose, and long beside the time that saving takes
NAME_LENGTH = 16  # hexadecimal digits; two runs will not share them by chance


class _Checkpoint(NamedTuple):
    file: Path
    saved: Solution | None
    is_over: bool  # whether that is the whole run


def complete_with_checkpoints(
    run: Run, folder: str | Path, resume: Solution | None, bar: Bar
) -> Solution:
    Path(folder).mkdir(parents=True, exist_ok=True)
    file, saved, is_over = _look_in(Path(folder, f"{_name(run)}.npz"), run)
    if saved and is_over:
        return saved
    if earlier := saved or resume:
        run.take_up(earlier)
    last_saved: float | None = None

    def save_if_due(now: float) -> None:
        nonlocal last_saved
        if last_saved is None:
            last_saved = now
        if now - last_saved >= SAVE_SECONDS:
            write(run.result(Ending("interrupted", "this is a checkpoint")), file)
            last_saved = now

    solution = run.complete(bar, save_if_due)
    write(solution, file)
    return solution


def _name(run: Run) -> str:
    """It depends on all that decides the run: its program and its numbers."""
    program = Loop.run.lower(run.loop, run.state, np.int32(0)).as_text()  # type: ignore[attr-defined]
    settings = (run.plan.steps, sorted(run.plan.snapshots), run.plan.stop is None)
    digest = hashlib.sha256(f"{program}{settings}{[*run.problem.terms]}".encode())
    formulas = [expression.formula for expression in run.problem.expressions.values()]
    for leaf in jax.tree.leaves((run.loop, run.state, formulas)):
        if eqx.is_array(leaf):
            digest.update(np.asarray(leaf).tobytes())
        elif isinstance(leaf, Fingerprinted):  # JAX can leave its tables out of the text
            digest.update(leaf.digest.encode())
    return digest.hexdigest()[:NAME_LENGTH]


def _look_in(file: Path, run: Run) -> _Checkpoint:
    """No name can tell one ``stop`` from another, so it is asked again about the saved losses."""
    if not file.exists():
        return _Checkpoint(file, None, is_over=False)
    try:
        saved = load(file, run.problem, run.result(Ending("finished", "")))
    except ValueError as error:
        raise ValueError(f"{error} Delete this checkpoint, and the run starts afresh.") from error
    history = saved.history
    if run.plan.stop and (early := _stopping_step(run.plan.stop, history)):
        step, reason = early
        if step < history.steps:  # the saved run went on, so this is another one
            return _look_in(file.with_stem(f"{file.stem}-{step}"), run)
        return _Checkpoint(
            file, with_history(saved, outcome="stalled", reason=reason), is_over=True
        )
    is_stuck = history.reason in run.loop.optimizer.stop_reasons
    return _Checkpoint(file, saved, is_over=history.outcome == "finished" or is_stuck)


def _stopping_step(stop: Stop, history: History) -> tuple[int, str] | None:
    """The step at which ``stop`` would have ended a run with this history, and its reason."""
    losses = np.transpose(list(history.losses.values()))
    for step in range(CHECK_EVERY, history.steps + 1, CHECK_EVERY):
        if reason := stop(losses[:step]):
            return step, reason
    return None
