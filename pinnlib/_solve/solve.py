"""``solve``: a short recipe over the parts that ``train`` takes one by one."""

from pathlib import Path
from typing import Any

import numpy as np

from .._internal.precision import precision, require_support
from .._internal.progress import progress_bar
from .._methods.windows import obstacle, starting_terms
from .._problem.problem import Problem
from .._train.solution import SOLVE, Solution
from .._train.train import Deadline, one_blas_thread
from .._verdict.scales import time_scale
from .._verdict.verdict import ERROR_LIMIT
from .trainer import EASY, FIRST_STEPS, GOOD, STEPS, Recipe
from .window_control import Pacer

WINDOW = 8  # the first length, in units of the equations' own time scale


class UntrustedSolution(RuntimeError):
    """``solve`` could not vouch for its answer, which is in ``.solution``."""

    def __init__(self, solution: Solution) -> None:
        super().__init__(
            f"{solution.verdict}\n{solution.history.message} To look into it, catch this error and "
            "pass its .solution to diagnose; or pass throw=False."
        )
        self.solution = solution

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.solution,)


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped ``solve``. The work so far is in ``.solution``, or that is None.

    That solution may cover only part of the time, and is then not trusted.
    """

    def __init__(self, solution: Solution | None) -> None:
        super().__init__(
            "solve was interrupted. The work so far is this error's .solution; at a prompt or in a "
            "notebook, that is sys.last_value.solution."
        )
        self.solution = solution

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.solution,)


def solve(
    problem: Problem,
    *,
    seed: int = 0,
    max_seconds: float | None = None,
    throw: bool = True,
    checkpoints: str | Path | None = None,
) -> Solution:
    """Solve a problem with no tuning, in float64.

    The sizes of fields and unknowns, and the time scale, come from the equations. A small, deep
    network is trained by :class:`GaussNewton` with scaled rows, on fresh :class:`RAD` points at
    every step. Its activation is tanh, or the sine if an equation is of second order in time.
    With a time or an unknown, it meets the conditions and data before the equations.
    If the span of time is long, or one window fails, it marches, in windows whose length follows
    the verdict. A thin layer that is missed is approached from a thicker one. If the residual
    stalls, the network is widened. Readings are fitted by weighted least squares, and a noise that
    is not stated is estimated. It stops early once that noise outweighs its own error.

    Ctrl-C raises :class:`Interrupted`, a ``KeyboardInterrupt`` that carries the work so far.

    Args:
        seed: Decides the first parameters and all points.
        max_seconds: Work until progress stalls or this time is up, compilation included. If
            compilation takes over half of it, the call overruns, to train for as long as it
            compiled, up to this time again. Without it the run is deterministic, and counts its
            effort in steps.
        throw: Raise :class:`UntrustedSolution` unless ``solution.verdict.trusted``.
        checkpoints: A folder, as in :func:`train`. Without ``max_seconds``, the same call made
            again goes on from where the last one stopped.
    """
    require_support("float64")
    recipe = Recipe(problem, seed, Deadline(max_seconds), checkpoints)
    try:
        with one_blas_thread(), progress_bar(seconds=max_seconds):
            solution = _best_effort(recipe)
            verdict = solution.verdict
    except KeyboardInterrupt:
        ending = {"outcome": "interrupted", "reason": "Ctrl-C was pressed", "methods": (SOLVE,)}
        raise Interrupted(recipe.latest and recipe.latest.with_history(**ending)) from None
    seconds = solution.history.seconds
    seconds = seconds + (recipe.deadline.elapsed - seconds[-1])
    solution = solution.with_history(seconds=seconds, methods=(SOLVE,)).judged(verdict)
    if throw and not verdict.trusted:
        raise UntrustedSolution(solution)
    return solution


def _best_effort(recipe: Recipe) -> Solution:
    """One window if that works; else a march, or continuation; a wider network if it stalls."""
    problem, span = recipe.problem, 0.0
    if _can_march(problem):
        span = float(np.ptp(problem.domain.bounds["t"]))
        with precision("float64"):
            window = WINDOW * time_scale(problem, recipe.offsets, recipe.scales)
        if span > 2 * window:
            return Pacer(recipe, window).march()
    recipe.compile(problem)
    solution = recipe.fit(problem, recipe.network, FIRST_STEPS, 0.8)
    # Over a long time, a problem that amplifies errors can look undetermined.
    failed = solution.verdict.distance > GOOD or solution.verdict.undetermined
    if span and failed and recipe.affords_more and not solution.history.cut_short:
        # A sharp start is the usual trouble, and windows soon lengthen if they can.
        marched = Pacer(recipe, span / 64).march()
        if _rank(marched) < _rank(solution):
            return marched
    lost = solution.verdict.distance > ERROR_LIMIT and not _is_final(solution, recipe)
    if lost and recipe.affords_more and (reached := recipe.ease()):
        # Further steps on a smaller pool could lose the layer again.
        if reached.verdict.trusted:
            return reached
        solution = min(reached, solution, key=_rank)
    if _is_final(solution, recipe):
        return solution
    networks = len(set(problem.fields.values()))  # a step costs as their square
    steps = 10**6 if recipe.deadline.seconds else STEPS // networks**2
    first, solution = solution, recipe.fit(problem, solution, steps)
    # More steps can sharpen a kink until the verdict's points no longer pin it down.
    if first.verdict.trusted and not solution.verdict.trusted and not solution.verdict.misfits:
        return first
    for growth in (1.5, 2.0):
        enough = EASY if solution.history.outcome == "stalled" else ERROR_LIMIT
        if (
            solution.verdict.distance < enough
            or solution.verdict.within_noise
            or _is_final(solution, recipe)
            or not recipe.affords_more
        ):
            break
        before, wider = solution, recipe.widen(solution, growth)
        solution = min(wider, before, key=_rank)
        if wider.history.cut_short or 2 * wider.verdict.distance > before.verdict.distance:
            break
    return solution


def _can_march(problem: Problem) -> bool:
    if "t" not in problem.domain.names or obstacle(problem, "t") or problem.equations_on_points:
        return False
    # With no start given, the first window would settle it from its own readings alone.
    starts = set(starting_terms(problem, "t")) - set(problem.readings)
    return bool(starts) or not problem.readings


def _rank(solution: Solution) -> tuple[bool, bool, float]:
    return solution.history.cut_short, not solution.verdict.trusted, solution.verdict.distance


def _is_final(solution: Solution, recipe: Recipe) -> bool:
    """Whether more work is of no use, or there is no time for it."""
    verdict = solution.verdict
    # An estimate of the noise may yet turn out to be the network's own error.
    enough = verdict.within_noise and not verdict.estimated_noise
    useless = enough or verdict.met_but_free or verdict.fitted_but_wrong
    return useless or solution.history.cut_short or recipe.out_of_time
