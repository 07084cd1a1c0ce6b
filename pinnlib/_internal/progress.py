"""What a call shows while it runs: one bar and one warning, however many runs it is made of."""

from __future__ import annotations

import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from math import inf
from numbers import Real
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

if TYPE_CHECKING:
    from .._train.solution import Solution

DELAY = 2.0  # seconds; a shorter call shows no bar
REDRAW = 0.5  # seconds between updates
_OPEN: ContextVar[Bar | None] = ContextVar("bar", default=None)


class Bar:
    """Fills as the nearer of two budgets is spent. With neither, it only counts."""

    def __init__(self, shown: bool, steps: float | None, seconds: float | None) -> None:
        self.steps = steps
        self.seconds = seconds
        self.began = time.perf_counter()
        self.taken = 0
        shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
        in_notebook = hasattr(shell, "kernel")
        filling = "{percentage:3.0f}%|{bar:20}| {elapsed}, at most {remaining} left, {desc}"
        self.meter = tqdm(
            total=1.0,
            bar_format=filling if steps or seconds else "{elapsed}, {desc}",
            file=_CellLine() if in_notebook else None,
            disable=not shown or (False if in_notebook else None),  # None: only in a terminal
            position=0 if in_notebook else None,  # or bars side by side would move a cursor
            leave=False,
            delay=DELAY,
            mininterval=REDRAW,
            miniters=0,
            smoothing=0,
        )

    def advance(self, steps: int, loss: float) -> None:
        self.taken += steps
        elapsed = time.perf_counter() - self.began
        share = max(self.taken / (self.steps or inf), elapsed / (self.seconds or inf))
        self.meter.set_description_str(f"step {self.taken:,}, loss {loss:.2e}", refresh=False)
        self.meter.update(min(share, 1.0) - self.meter.n)


class _CellLine:
    """A line of a notebook's output that is rewritten in place.

    A widget would be saved with the notebook, and be broken when that is opened again.
    """

    encoding = "utf-8"

    def __init__(self) -> None:
        self.handle: Any = None

    def write(self, text: str) -> None:
        from IPython.display import display

        line = {"text/plain": text.strip()}
        if self.handle:
            self.handle.update(line, raw=True)
        elif text.strip():
            self.handle = display(line, raw=True, display_id=True)

    def flush(self) -> None:
        pass


@contextmanager
def progress_bar(shown: bool = True, steps: object = None, seconds: object = None) -> Iterator[Bar]:
    """The bar of the call that this one is part of, or else a new one."""
    if outer := _OPEN.get():
        yield outer
        return
    bar = Bar(shown, _as_budget(steps), _as_budget(seconds))
    token = _OPEN.set(bar)
    try:
        yield bar
    finally:
        _OPEN.reset(token)
        bar.meter.close()


def _as_budget(given: object) -> float | None:
    """What is no number is left for the call itself to refuse."""
    return float(given) if isinstance(given, Real) else None


def reported[**Arguments](fit: Callable[Arguments, Solution]) -> Callable[Arguments, Solution]:
    """Give a way of training one bar, and a warning if it is cut short, unless it is nested."""

    @wraps(fit)
    def reporting(*arguments: Arguments.args, **options: Arguments.kwargs) -> Solution:
        if _OPEN.get():
            return fit(*arguments, **options)
        # In a loop around train, steps counts one run's.
        steps = options.get("steps") if fit.__name__.startswith("train") else None
        with progress_bar(bool(options.get("progress", True)), steps, options.get("max_seconds")):
            solution = fit(*arguments, **options)
        if solution.history.cut_short:
            warnings.warn(f"{solution.history.message} That state is returned.", stacklevel=2)
        return solution

    return reporting
