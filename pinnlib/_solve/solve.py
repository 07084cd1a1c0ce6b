"""``solve``: an answer that the verdict vouches for, or an error that carries the best attempt."""

from copy import replace
from pathlib import Path

from .._internal.devices import one_blas_thread
from .._internal.inputs import real_number
from .._internal.precision import require_support
from .._internal.progress import progress_bar
from .._methods.stages import Deadline
from .._problem.problem import Problem
from .._train.solution import Solution, with_history
from .._verdict.decision import error_bound, judged
from .._verdict.diagnosis import SOLVE
from .._verdict.verdict import Verdict
from .policy import POLICY
from .start import require_start
from .strategy import Strategy
from .trainer import Trainer


class UntrustedSolution(RuntimeError):
    """``solve`` could not vouch for its answer, which is in ``.solution``."""

    def __init__(self, solution: Solution) -> None:
        super().__init__(
            f"{solution.verdict}\n{solution.history.message} To look into it, catch this error and "
            "pass its .solution to diagnose; or pass throw=False."
        )
        self.solution = solution

    def __reduce__(self) -> tuple[object, ...]:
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

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.solution,)


def solve(
    problem: Problem,
    *,
    tolerance: float | None = None,
    start: Solution | None = None,
    seed: int = 0,
    max_seconds: float | None = None,
    throw: bool = True,
    checkpoints: str | Path | None = None,
) -> Solution:
    """Solve a problem with no tuning, in float64.

    The sizes of fields and unknowns, and the time scale, come from the equations. It first tries
    :class:`Patches`, on a grid that it refines until the verdict is good enough, and in windows of
    time if the problem is non-linear or large. That takes seconds, and can hold many waves. It
    needs fields that depend on all coordinates. From four coordinates to seven there is one patch,
    and in a box with time, that may be a Legendre or Fourier series for each field. In a steady
    problem in a plane, it adds singular features at corners. For an eigenproblem, it returns the
    level nearest the guess.

    Otherwise, or if the patches fall short, as at a singular edge, a small, deep network takes
    over. It is trained by :class:`GaussNewton` with scaled rows, on fresh :class:`RAD` points at
    every step. Its activation is tanh, or the sine if an equation is of second order in time.
    It marches if the span of time is long or one window fails, and is widened if it stalls. If a
    stage of patches can resolve the error of one that has not marched, the stage is added to it.
    The better of the two answers is returned.

    Readings are fitted by weighted least squares from the guess, within the problem's bounds, and a
    noise that is not stated is estimated. With noise and an unknown function, or several
    coordinates, each field is one expansion over the domain, whose smoothness is chosen from the
    data. It stops early once the noise outweighs its own error.

    Ctrl-C raises :class:`Interrupted`, a ``KeyboardInterrupt`` that carries the work so far.

    Args:
        tolerance: Return as soon as the verdict bounds each field's error, over its variation, by
            this or 1%, whichever is smaller. An answer that it cannot so bound is not trusted.
            Without one, it goes on while it gains, down to 1e-9 at best.
        start: An earlier solution, of this problem or of one with the same coordinates and fields.
            Its fields and unknowns are the first guess, and so choose among several solutions.
        seed: Decides the first parameters and all points.
        max_seconds: Work until progress stalls or this time is up, compilation included. If it
            cannot hold one step, the verdict says what time is needed. Without it the run is
            deterministic, and counts its effort in steps.
        throw: Raise :class:`UntrustedSolution` unless ``solution.verdict.trusted``.
        checkpoints: A folder, as in :func:`train`. Without ``max_seconds``, the same call made
            again goes on from where the last one's network stopped. Patches are fitted anew.
    """
    require_support("float64")
    if tolerance is not None:
        tolerance = real_number(tolerance, "tolerance", positive=True)
    require_start(start, problem)
    deadline = Deadline(max_seconds)
    strategy = Strategy(Trainer(problem, seed, deadline, checkpoints, POLICY), tolerance, start)
    try:
        with one_blas_thread(), progress_bar(seconds=max_seconds):
            solution = strategy.best_effort()
            verdict = _held_to(solution, tolerance)
    except KeyboardInterrupt:
        work = strategy.work_so_far()
        ending = {"outcome": "interrupted", "reason": "Ctrl-C was pressed", "methods": (SOLVE,)}
        raise Interrupted(work and with_history(work, **ending)) from None
    seconds = solution.history.seconds
    seconds = seconds + (deadline.elapsed - seconds[-1])
    solution = judged(with_history(solution, seconds=seconds, methods=(SOLVE,)), verdict)
    if throw and not verdict.trusted:
        raise UntrustedSolution(solution)
    return solution


def _held_to(solution: Solution, tolerance: float | None) -> Verdict:
    """Its verdict, which speaks against it too if it cannot promise the tolerance."""
    verdict = solution.verdict
    bound = error_bound(solution)
    if tolerance is None or not verdict.trusted or bound <= tolerance:
        return verdict
    reason = f"Its error may be {bound:.1e} of the variation, and the tolerance is {tolerance:g}."
    return replace(verdict, reasons=(reason,))
