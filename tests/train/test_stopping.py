"""Whatever stops a solve, what comes back covers the whole domain or is not trusted."""

import pickle
import sys
import types
from copy import replace

import numpy as np
import optax
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from pinnlib import (
    MLP,
    Box,
    GaussNewton,
    Interrupted,
    Problem,
    Term,
    UntrustedSolution,
    continuation,
    march,
    save,
    solve,
)
from pinnlib._internal import progress
from pinnlib._methods.stages import Deadline
from pinnlib._solve.policy import POLICY
from pinnlib._train import run
from pinnlib._train.batch import PointCounts
from pinnlib._train.solution import with_history

SPAN = Box(t=(0, 60))
TERMS = {
    "ode": Term(SPAN, lambda u, u_tt, k: u_tt + k * u),
    "start": Term(SPAN.at(t=0), lambda u, u_t: (u - 1, u_t)),
}
SWING = Problem(SPAN, "u", TERMS, constants={"k": 1})
# No patches, and a network that is just large enough to be trusted.
NETWORK = replace(
    POLICY,
    patches=replace(POLICY.patches, most_bytes=0),
    sine_widths={1: (8, 8)},
    points=PointCounts(inside={1: 150}, on_edges={}),
    most_window_steps=100,
    fewest_window_steps=60,
)


def whole_and_right_or_untrusted(solution):
    if solution is not None and solution.verdict.trusted:
        t = np.linspace(0, 60, 200)
        np.testing.assert_allclose(solution(t=t)["u"], np.cos(t), atol=0.02)


@settings(max_examples=5)
@given(st.sampled_from(["Ctrl-C", "divergence", "time"]), st.integers(1, 9))
@example("Ctrl-C", 5)
@example("divergence", 5)
@example("time", 5)
def test_a_stopped_solve_is_whole_or_not_trusted(cause, last_run):
    until, finish, count = run.Run._take_steps, run.Run.result, 0

    def stopping(self, *arguments):
        nonlocal count
        count += 1
        if count == last_run and cause == "Ctrl-C":
            raise KeyboardInterrupt
        return until(self, *arguments)

    def diverging(self, *arguments):
        solution = finish(self, *arguments)
        return with_history(solution, outcome="diverged") if count == last_run else solution

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("pinnlib._solve.solve.POLICY", NETWORK)
        patch.setattr(run.Run, "_take_steps", stopping)
        if cause == "divergence":
            patch.setattr(run.Run, "result", diverging)
        if cause == "time":
            elapsed = property(lambda _: 1e9 * (count > last_run))
            patch.setattr(Deadline, "elapsed", elapsed)
        try:
            solution = solve(SWING, max_seconds=1e6 if cause == "time" else None)
            assert cause != "Ctrl-C" or count < last_run
        except (Interrupted, UntrustedSolution) as error:
            assert isinstance(error, KeyboardInterrupt) is (cause == "Ctrl-C")
            solution = pickle.loads(pickle.dumps(error)).solution
    whole_and_right_or_untrusted(solution)
    if (cause, last_run) == ("Ctrl-C", 5):
        assert solution(t=3)["u"] == pytest.approx(np.cos(3), abs=1e-4)
        assert "covers only t from 0 to" in str(solution.verdict)


def test_an_interrupted_path_is_not_the_answer(tmp_path):
    line, calls = Box(x=(0, 1)), []
    terms = {"fit": Term(line, lambda u, x, k: u - k * x)}

    def impatient(losses):
        calls.append(0)
        if len(calls) == 2:
            raise KeyboardInterrupt

    problem = Problem(line, "u", terms, constants={"k": 3})
    options = {"path": {"k": [1, 2, 3]}, "steps": 50}
    whole = continuation(problem, MLP((3,)), GaussNewton(), **options)
    with pytest.warns(UserWarning, match="Ctrl-C"):
        part = continuation(problem, MLP((3,)), GaussNewton(), stop=impatient, **options)
    assert whole.verdict.trusted
    assert part.verdict.reasons == ("It stopped at k = 2, before the end of its path.",)
    save(whole, tmp_path / "path.npz")
    with pytest.raises(FileExistsError):
        save(part, tmp_path / "path.npz")


@pytest.fixture
def cell_lines(monkeypatch):
    """What each line of a notebook's output has shown, in turn."""
    lines = []

    def display(bundle, **_):
        lines.append(shown := [bundle["text/plain"]])
        return types.SimpleNamespace(update=lambda new, **_: shown.append(new["text/plain"]))

    shell = types.SimpleNamespace(kernel=None)
    monkeypatch.setitem(sys.modules, "IPython", types.SimpleNamespace(get_ipython=lambda: shell))
    monkeypatch.setitem(sys.modules, "IPython.display", types.SimpleNamespace(display=display))
    monkeypatch.setattr(progress, "DELAY", 0)
    return lines


def test_a_call_of_many_runs_has_one_bar_and_leaves_nothing(cell_lines, monkeypatch):
    monkeypatch.setattr("pinnlib._solve.solve.POLICY", NETWORK)
    assert len(solve(SWING).windows) > 1
    (line,) = cell_lines
    assert line[-1] == "" and not any("%" in text for text in line)
    march(SWING, MLP((2,)), optax.sgd(0), windows=3, steps=2, progress=False)
    assert len(cell_lines) == 1


def test_the_bar_follows_the_budget_of_time(cell_lines, monkeypatch):
    with progress.progress_bar(steps=800_000, seconds=40) as bar:
        bar.began -= 20
        bar.advance(30, 1.0)
        assert bar.meter.n >= 0.5


def test_bars_side_by_side_leave_nothing(cell_lines):
    bars = [progress.Bar(True, 10, None) for _ in range(2)]
    for bar in bars:
        bar.advance(1, 1.0)
    for bar in reversed(bars):
        bar.meter.close()
    assert [line[-1] for line in cell_lines] == ["", ""]
