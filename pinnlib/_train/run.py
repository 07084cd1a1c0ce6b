"""The bookkeeping between chunks of steps: losses, times, snapshots and the last good state."""

import dataclasses
import hashlib
import threading
import time
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import numpy as np

from .._internal.devices import agreed
from .._internal.precision import cast
from .._internal.programs import Fingerprinted
from .._internal.progress import Bar
from .._io.storage import write
from .._problem.problem import Problem
from .loop import MAX_CHUNK, Loop, State
from .solution import History, Outcome, Solution

CHUNK_SECONDS = 0.25
CHECK_EVERY = 50
SAVE_SECONDS = 30
_COMPILING = threading.Lock()  # so that the threads of a study share one compilation


def stopping_step(stop: Any, history: History) -> tuple[int, str] | None:
    """The step at which ``stop`` would have ended a run with this history, and its reason."""
    losses = np.transpose(list(history.losses.values()))
    for step in range(CHECK_EVERY, history.steps + 1, CHECK_EVERY):
        if reason := stop(losses[:step]):
            return step, reason
    return None


class Run:
    """One call of ``train``."""

    def __init__(
        self, problem: Problem, loop: Loop, state: State, dtype: str, began: float
    ) -> None:
        self.problem, self.loop, self.dtype, self.began = problem, loop, dtype, began
        self.state = self.previous = state
        self.losses = [np.empty((0, len(problem.terms)))]
        self.clock = {0: time.perf_counter() - began}
        self.kept: dict[int, State] = {}
        self.earlier: dict[int, Solution] = {}

    def file_in(self, folder: str | Path, *settings: Any) -> Path:
        """A name that depends on all that decides the run: its program and its numbers."""
        compiled: Any = Loop.run
        program = compiled.lower(self.loop, self.state, np.int32(0)).as_text()
        digest = hashlib.sha256(f"{program}{settings}{[*self.problem.terms]}".encode())
        parts = (self.loop, self.state, [vars(e) for e in self.problem.expressions.values()])
        for leaf in jax.tree.leaves(parts):
            if eqx.is_array(leaf):
                digest.update(np.asarray(leaf).tobytes())
            elif isinstance(leaf, Fingerprinted):  # JAX can leave its tables out of the text
                digest.update(leaf.digest.encode())
        Path(folder).mkdir(parents=True, exist_ok=True)
        return Path(folder, f"{digest.hexdigest()[:16]}.npz")

    def take_up(self, saved: Solution) -> None:
        """Go on from where a solution's training stopped."""
        leaves, structure = jax.tree.flatten(self.state)
        form = lambda arrays: [(a.shape, a.dtype) for a in arrays]
        same = saved.state and form(saved.state) == form(leaves)
        placed = jax.device_put(list(saved.state), self.loop.objective.placement)
        state = jax.tree.unflatten(structure, placed) if same else None
        if state is None or state.seed != self.state.seed or state.step != saved.history.steps:
            raise ValueError(
                "resume needs the result of one call of train with the same network, optimiser, "
                "points, rules, dtype and seed. To go on in another way, pass it as the network."
            )
        self.state = self.previous = state
        history, self.earlier = saved.history, saved.history.snapshots
        self.losses = [np.transpose([history.losses[name] for name in self.problem.terms])[:-1]]
        self.clock = dict(enumerate(history.seconds))
        self.began -= history.seconds[-1]

    def until(
        self, steps: int, marks: set[int], limit: float, stop: Any, bar: Bar, file: Path | None
    ) -> tuple[Outcome, str]:
        """Run chunks. Their lengths follow the clock, which never changes the result."""
        with _COMPILING:
            self.loop.run(self.state, np.int32(0))
        done, pace = int(self.state.step), CHUNK_SECONDS
        first, limit = done, limit + (self.clock[done] if done else 0)
        self.clock[done] = saved = self.now()
        bar.taken += done
        while done < steps:
            if done in marks:
                self.kept[done] = self.state
            left = limit - self.clock[done] - 2 * pace * (done > first)
            if left <= 0:
                return "timed out", "the time was up"
            ends = [steps, done + MAX_CHUNK, done + 1 + int(min(CHUNK_SECONDS, left / 2) / pace)]
            ends += [mark for mark in marks if mark > done]
            ends += [(done // CHECK_EVERY + 1) * CHECK_EVERY] if stop else []
            state, record, status = self.loop.run(self.state, np.int32(min(ends) - done))
            reached, now = int(state.step), self.now()
            losses = np.asarray(record, np.float64)[: reached - done]
            self.losses.append(losses)
            self.clock[reached], pace = now, max(now - self.clock[done], 1e-6) / (reached - done)
            if not np.isfinite(losses).all():
                return "diverged", ""
            self.previous, self.state = self.state, state
            bar.advance(reached - done, losses[-1].sum())
            done = reached
            if status < 0:
                return "finished", self.loop.rules[-1 - int(status)].stop_reason
            if status:
                return "stalled", self.loop.optimizer.stop_reasons[int(status) - 1]
            if stop and done % CHECK_EVERY == 0 and (reason := stop(np.concatenate(self.losses))):
                return "stalled", reason
            if file and now - saved > SAVE_SECONDS:
                write(self.finish("interrupted", "this is a checkpoint"), file)
                saved = now
        if done in marks:
            self.kept[done] = self.state
        return "finished", "all steps were taken"

    def now(self) -> float:
        return agreed(time.perf_counter() - self.began, self.loop.objective.placement)

    def finish(self, outcome: Outcome, reason: str) -> Solution:
        """The solution at the last step whose losses are finite."""
        state, losses = self.state, np.concatenate(self.losses)
        if outcome != "diverged":
            last = np.asarray(self.loop.losses(state), np.float64)
            losses = np.vstack([losses[: int(state.step)], last])
        if not np.isfinite(losses[-1]).all():
            term = list(self.problem.terms)[np.argmin(np.isfinite(losses[-1]))]
            if len(losses) == 1:
                raise ValueError(self._bad_start(term))
            outcome, reason = "diverged", f"one step later the loss of {term!r} was not finite"
            losses = losses[:-1]
            # Replaying a chunk costs less than keeping a copy of the state at every step.
            start = state if state.step < len(losses) else self.previous
            state = self.loop.run(start, np.int32(len(losses) - 1 - int(start.step)))[0]
        seconds = np.interp(np.arange(len(losses)), list(self.clock), list(self.clock.values()))
        snapshots = self.earlier | {
            step: self._solution(kept, losses, seconds, "finished", "this is a snapshot", {})
            for step, kept in self.kept.items()
            if step < len(losses)
        }
        solution = self._solution(state, losses, seconds, outcome, reason, snapshots)
        return dataclasses.replace(solution, state=tuple(map(np.array, jax.tree.leaves(state))))

    def _solution(
        self,
        state: State,
        losses: np.ndarray,
        seconds: np.ndarray,
        outcome: Outcome,
        reason: str,
        snapshots: dict[int, Solution],
    ) -> Solution:
        step = int(state.step)
        losses = losses[: step + 1].copy()
        if self.loop.rules and (outcome == "diverged" or state is not self.state):
            losses[-1] = self.loop.losses(state)  # on its own points, and not the next step's
        by_term = dict(zip(self.problem.terms, losses.T, strict=True))
        optimizer = type(self.loop.optimizer).__name__.lstrip("_")
        rules = tuple(type(rule).__name__ for rule in self.loop.rules)
        times = seconds[: step + 1]
        history = History(by_term, times, outcome, reason, snapshots, optimizer, rules)
        model = cast(self.loop.objective.model(state.params), self.dtype)
        return Solution(
            self.problem,
            model,
            self.dtype,
            cast(jax.device_get(state.batch), np.float64).trimmed(),
            history,
        )

    def _bad_start(self, term: str) -> str:
        points = self.state.batch.points[term]
        residuals = self.loop.objective.residuals(self.state.params, {term: points})[term]
        sizes = np.nan_to_num(np.abs(residuals).max(axis=0), nan=np.inf, posinf=np.inf)
        row = int(np.argmax(sizes))
        where = ", ".join(f"{c}={float(points[c][row]):g}" for c in self.problem.domain.names)
        return (
            f"Term {term!r} has no finite loss before training: its residual at {where} is "
            f"{np.asarray(residuals[:, row]).squeeze()}. Look for a logarithm, root or division "
            "that fails there. A field starts near zero, with either sign."
        )
