"""``train``: a Python loop over compiled chunks of steps."""

import dataclasses
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import numpy as np
from threadpoolctl import ThreadpoolController

from .._internal.devices import replicated
from .._internal.inputs import by_term, real_number, whole_number
from .._internal.precision import cast, precision, require_support
from .._internal.progress import progress_bar, reported
from .._io.storage import load, write
from .._methods.designs import Choice, draw_points
from .._networks.ansatz import Model, build
from .._problem.problem import Problem
from .loop import Loop, State
from .objective import Batch, Objective, count_parameters
from .optimizers import Still, as_optimizer
from .rules import Rule
from .run import Run, stopping_step
from .solution import Solution


@reported
def train(
    problem: Problem,
    network: Any,
    optimizer: Any,
    *,
    steps: int,
    points: Mapping[str, Choice] | None = None,
    weights: Mapping[str, float] | None = None,
    rules: Sequence[Rule] = (),
    dtype: Any = "float64",
    seed: int = 0,
    snapshots: Iterable[int] = (),
    max_seconds: float | None = None,
    stop: Callable[[np.ndarray], str | None] | None = None,
    resume: Solution | None = None,
    checkpoints: str | Path | None = None,
    devices: Sequence[jax.Device] | None = None,
    progress: bool = True,
) -> Solution:
    """Minimise Σ over terms of weight · mean(‖residual‖²), just as told.

    It never raises over accuracy. If the loss stops being finite, or you press Ctrl-C, it warns
    and returns the last good state; ``solution.history`` says why any run ended.

    Args:
        network: Such as :class:`MLP` or :class:`Constrained`; any Equinox module from one point's
            inputs, scaled to [-1, 1], to its fields; or a :class:`Solution` to go on from.
        optimizer: Any Optax transformation, or an :class:`Optimizer` such as :class:`GaussNewton`.
        steps: The number of steps.
        points: By term, a number of uniform random points, a design such as ``Sobol(1024)``,
            or the :class:`Points` themselves.
            The default is 256, 2,048 or 4,096 inside a domain of one, two or more coordinates,
            and 1, 80 or 512 on a boundary of zero, one or more.
        weights: By term. The default is 1, or 1/noise² for a term that states its noise.
        rules: Rules such as :class:`RAD`, which change points or weights between steps.
        dtype: "float64" or "float32".
        seed: Decides the first parameters and all points.
        snapshots: Steps at which to keep the solution, in ``history.snapshots``.
        max_seconds: Stop after this long, compilation included.
        stop: Called every 50 steps with the losses so far, shape (steps, terms). It returns a
            reason to stop, or None.
        resume: What an earlier call with the same arguments returned, perhaps saved and loaded
            since. Training goes on from there to ``steps`` in all, as if it had never stopped.
        checkpoints: A folder, in which the run is saved every 30 seconds and at its end. The same
            call, made again, goes on from there. Any other run gets a file of its own, so the
            stages of :func:`boost` or :func:`march` can share the folder. ``stop`` is asked again
            about the saved losses.
        devices: Share the points out among these, such as ``jax.devices()``. To span machines,
            call ``jax.distributed.initialize`` first, and make the same call in every process.
        progress: Show a bar, in a terminal or a notebook, once a run has lasted two seconds.

    >>> from pinnlib import MLP, GaussNewton, gallery, train
    >>> case = gallery.poisson(a=1)
    >>> solution = train(case.problem, MLP((12,)), GaussNewton(), steps=100)
    >>> case.error(solution) < 1e-5
    True
    """
    began = time.perf_counter()
    steps = whole_number(steps, "steps", least=0)
    marks = {whole_number(step, "Each snapshot", least=0) for step in snapshots}
    limit = (
        np.inf if max_seconds is None else real_number(max_seconds, "max_seconds", positive=True)
    )
    require_support(dtype)
    with precision(dtype), one_blas_thread():
        loop, state = _start(problem, network, optimizer, points, weights, rules, dtype, seed)
        loop, state = _placed(loop, state, replicated(devices))
        run = Run(problem, loop, state, np.dtype(dtype).name, began)
        file = None
        if checkpoints is not None:
            settings = (steps, sorted(marks), stop is None)
            file, saved, is_over = _checkpoint(run, run.file_in(checkpoints, *settings), stop)
            if saved and is_over:
                return saved
            resume = saved or resume
        if resume is not None:
            run.take_up(resume)
        try:
            with progress_bar(progress) as bar:
                outcome, reason = run.until(steps, marks, limit, stop, bar, file)
        except KeyboardInterrupt:
            outcome, reason = "interrupted", "Ctrl-C was pressed"
        solution = run.finish(outcome, reason)
        if file:
            write(solution, file)
    return solution


def untrained(problem: Problem, network: Any, **options: Any) -> Solution:
    """The solution from which :func:`train` would start, given the same options."""
    return train(problem, network, Still(), steps=0, **options)


class Deadline:
    """A limit on time, or none, for several runs to share."""

    def __init__(self, seconds: float | None) -> None:
        self.began, self.seconds = time.perf_counter(), seconds
        if seconds is not None:
            real_number(seconds, "max_seconds", positive=True)

    @property
    def elapsed(self) -> float:
        return time.perf_counter() - self.began

    @property
    def left(self) -> float:
        return np.inf if self.seconds is None else self.seconds - self.elapsed

    def leave(self, seconds: float) -> None:
        """Move the limit, if need be, so that this long is left, or else the whole of it."""
        if self.seconds is not None:
            self.seconds = max(self.seconds, self.elapsed + min(seconds, self.seconds))

    def share(self, part: float, less: float = 0.0) -> float | None:
        """``max_seconds`` for a run that may take this part of what is left."""
        return None if self.seconds is None else max(1e-9, part * (self.left - less))


def stage_seed(seed: int, stage: int) -> int:
    """The seed for one of several runs that make up a whole; the first has the whole's own."""
    whole_number(seed, "seed", least=0)
    return int(np.random.default_rng([seed, stage]).integers(2**31)) if stage else seed


def one_blas_thread() -> AbstractContextManager[Any]:
    """After each small factorisation, BLAS threads would spin on the cores that XLA needs."""
    return _thread_pools().limit(limits=1, user_api="blas")


@cache
def _thread_pools() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (loads the LAPACK that JAX will call)

    return ThreadpoolController()


def _checkpoint(run: Run, file: Path, stop: Any) -> tuple[Path, Solution | None, bool]:
    """The run's file, what it holds so far, and whether that is the whole run.

    No name can tell one ``stop`` from another, so it is asked again about the saved losses.
    """
    if not file.exists():
        return file, None, False
    try:
        saved = load(file, run.problem, run.finish("finished", ""))
    except ValueError as error:
        raise ValueError(f"{error} Delete this checkpoint, and the run starts afresh.") from error
    history = saved.history
    if early := stop and stopping_step(stop, history):
        step, reason = early
        if step < history.steps:  # the saved run went on, so this is another one
            return _checkpoint(run, file.with_stem(f"{file.stem}-{step}"), stop)
        return file, saved.with_history(outcome="stalled", reason=reason), True
    is_stuck = history.reason in run.loop.optimizer.stop_reasons
    return file, saved, history.outcome == "finished" or is_stuck


def _start(
    problem: Problem,
    network: Any,
    optimizer: Any,
    points: Mapping[str, Choice] | None,
    weights: Mapping[str, float] | None,
    rules: Sequence[Rule],
    dtype: Any,
    seed: int,
) -> tuple[Loop, State]:
    # Separate streams give networks of different sizes the same points for the same seed.
    for_network, for_points = np.random.default_rng(whole_number(seed, "seed", least=0)).spawn(2)
    if isinstance(network, Solution):
        model = _resume(problem, network)
    else:
        model = Model.start(build(network, for_network, problem), problem.unknowns, problem)
    objective, params = cast(Objective.split(problem, model), dtype)
    if not count_parameters(params):
        raise ValueError("The network has no parameters: keep its arrays in an equinox.Module.")
    drawn = draw_points(problem, by_term(points, problem.terms, "points"), for_points)
    ones = {name: np.ones(len(table[problem.domain.names[0]])) for name, table in drawn.items()}
    masks = {n: np.arange(len(w)) < problem.used.get(n, len(w)) for n, w in ones.items()}
    batch = cast(Batch(drawn, ones, _term_weights(problem, weights), masks), dtype)
    if not isinstance(rules, Sequence) or not all(isinstance(rule, Rule) for rule in rules):
        raise TypeError(f"rules must be a list of rules, as in [RAD()], not {rules!r}.")
    rules, states = tuple(sorted(rules, key=lambda rule: rule.stage)), []
    for rule in rules:
        batch, own = rule.init(objective, params, batch)
        states.append(own)
    optimizer = as_optimizer(optimizer, params)
    inner = optimizer.init(objective, params, batch)
    word = for_points.integers(2**31, dtype=np.uint32)
    state = State(np.int32(0), word, params, batch, inner, tuple(states))
    return cast((Loop(objective, optimizer, rules), jax.tree.map(np.asarray, state)), dtype)


def _placed(loop: Loop, state: State, placement: Any) -> tuple[Loop, State]:
    loop = dataclasses.replace(
        loop, objective=dataclasses.replace(loop.objective, placement=placement)
    )
    arrays, rest = eqx.partition((loop, state), eqx.is_array)
    return eqx.combine(jax.device_put(arrays, placement), rest)


def _resume(problem: Problem, earlier: Solution) -> Model:
    earlier.require_layout(problem)
    earlier.require_one_network()
    guesses = {name: earlier.unknowns.get(name, guess) for name, guess in problem.unknowns.items()}
    return Model.start(earlier.model.ansatz, guesses, problem)


def _term_weights(problem: Problem, weights: Mapping[str, float] | None) -> dict[str, Any]:
    weights, found = by_term(weights, problem.terms, "weights"), {}
    for name, term in problem.terms.items():
        weight = real_number(weights.get(name, (term.noise or 1.0) ** -2), f"weights[{name!r}]")
        if weight < 0:
            raise ValueError(f"weights[{name!r}] must not be negative; it is {weight}.")
        found[name] = np.array(weight)
    return found
