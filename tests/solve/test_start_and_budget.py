"""``start``, and what ``solve`` does with its time. The clock is a stand-in, and never read."""

import os
import subprocess
import sys
from copy import replace
from threading import Event

import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import brentq, curve_fit

from benchmarks.patch_problems import CASES, decay_readings, tanks
from pinnlib import (
    Box,
    Interrupted,
    Points,
    Problem,
    Term,
    UntrustedSolution,
    audit,
    diagnose,
    gallery,
    load,
    save,
    solve,
)
from pinnlib._methods.stages import Deadline
from pinnlib._solve.compiler import done_in_time
from pinnlib._solve.patch_fits import PatchFits
from pinnlib._solve.policy import POLICY
from pinnlib._solve.refusal import network_seconds
from pinnlib._solve.strategy import Strategy, time_to_march_in
from pinnlib._solve.trainer import Trainer

NETWORK = replace(POLICY, first_steps=60, steps=0, patches=replace(POLICY.patches, most_bytes=0))
LINE = Box(x=(0, 1))
BRATU = Problem(
    LINE,
    "u",
    {
        "law": Term(LINE, lambda u, u_xx, heat: u_xx + heat * jnp.exp(u)),
        "ends": Term(Points(x=[0, 1]), lambda u: u),
    },
    constants={"heat": 2.0},
)


def peak(heat, branch):
    theta = brentq(lambda s: s - (2 * heat) ** 0.5 * np.cosh(s / 4), *branch)
    return 2 * np.log(np.cosh(theta / 4))


@pytest.mark.parametrize("policy", [POLICY, NETWORK], ids=["patches", "network"])
def test_the_start_chooses_the_branch_and_a_nearby_problem_stays_on_it(policy, monkeypatch):
    hot = audit(BRATU, u=lambda x: 3 * np.sin(np.pi * x))
    monkeypatch.setattr("pinnlib._solve.solve.POLICY", policy)
    assert solve(BRATU, tolerance=1e-4)(x=0.5)["u"] == pytest.approx(peak(2, (0, 4.79)), rel=1e-4)
    for heat in (2, 1.8):
        hot = solve(BRATU.replace(constants={"heat": heat}), start=hot, tolerance=1e-4)
        assert hot(x=0.5)["u"] == pytest.approx(peak(heat, (4.79, 20)), rel=1e-4)


def test_a_start_that_suffices_is_returned_and_one_that_does_not_is_improved(tmp_path, monkeypatch):
    case = gallery.heat()
    rough = solve(case.problem, tolerance=1e-2)
    assert case.error(solve(case.problem, start=rough, tolerance=1e-8)) < 1e-8 < case.error(rough)
    save(rough, tmp_path / "rough.npz")
    monkeypatch.setattr(PatchFits, "fitted", None)
    again = solve(case.problem, start=load(tmp_path / "rough.npz", case.problem), tolerance=1e-2)
    np.testing.assert_array_equal(case.predicted(again), case.predicted(rough))


def test_a_bad_start_is_refused():
    with pytest.raises(TypeError, match="start must be a Solution"):
        solve(BRATU, start=np.sin)
    with pytest.raises(ValueError, match="coordinates and fields must be the same"):
        solve(gallery.heat().problem, start=solve(BRATU))


def test_an_epidemic_that_magnifies_errors_a_millionfold_is_marched_saved_and_mapped(tmp_path):
    case = CASES["epidemic"]()
    solution = solve(case.problem, tolerance=1e-6)
    assert len(solution.windows) > 1 and case.varying_error(solution) < 1e-6
    save(solution, tmp_path / "march.npz")
    loaded = load(tmp_path / "march.npz", case.problem)
    np.testing.assert_array_equal(case.predicted(loaded), case.predicted(solution))
    assert loaded.verdict.errors == pytest.approx(solution.verdict.errors, rel=0.01)
    assert abs(loaded.error(**case.grid)["i"]).max() < 1


def test_many_fields():
    case = tanks(12)  # whose band is taken field by field
    assert case.varying_error(solve(case.problem, tolerance=1e-6)) < 1e-6


def test_many_readings_give_the_classical_fit():
    problem = decay_readings(30_000).problem
    data = problem.tables["data"].columns
    curve = lambda t, k, a: a * np.exp(-k * t)
    best, covariance = curve_fit(curve, data["t"], data["seen"], sigma=0.05, absolute_sigma=True)
    solution = solve(problem)
    assert solution.standard_errors["k"] == pytest.approx(covariance[0, 0] ** 0.5, rel=0.01)
    assert solution.unknowns["k"] == pytest.approx(best[0], abs=0.01 * covariance[0, 0] ** 0.5)


def test_a_problem_with_no_start_is_not_marched():
    box = Box(t=(0, 50), x=(0, 1))
    terms = {
        "pde": Term(box, lambda u_t, u_x: u_t + u_x),
        "inlet": Term(box.at(x=0), lambda u, t: u - jnp.sin(t)),
    }
    assert time_to_march_in(Problem(box, "u", terms)) is None
    assert time_to_march_in(Problem(box, "u", terms | {"start": Term(box.at(t=0), lambda u: u)}))


def test_a_time_that_cannot_hold_one_step_is_refused_with_the_time_needed(monkeypatch):
    monkeypatch.setattr(Deadline, "elapsed", property(lambda _: 3.0))
    with pytest.raises(
        UntrustedSolution, match=r"cannot hold one step.*About \d+ seconds"
    ) as caught:
        solve(BRATU, max_seconds=3)
    assert diagnose(caught.value.solution).causes == ["no time to train"]


def test_a_compilation_that_outlasts_the_time_is_not_waited_for(monkeypatch):
    monkeypatch.setattr(Deadline, "elapsed", property(lambda _: 3.0))
    never = Event()
    assert not done_in_time(never.wait, Deadline(3))
    never.set()


def test_a_time_that_cannot_hold_a_first_compilation_is_refused_without_waiting(monkeypatch):
    monkeypatch.setattr(Deadline, "elapsed", property(lambda _: 0.0))
    monkeypatch.setattr("pinnlib._solve.solve.POLICY", NETWORK)
    monkeypatch.setattr("pinnlib._solve.strategy.may_be_compiled", lambda: False)
    monkeypatch.setattr("pinnlib._solve.strategy.done_in_time", None)
    with pytest.raises(UntrustedSolution, match=r"cannot hold one step.*About \d+ seconds"):
        solve(BRATU, max_seconds=3)


def test_a_large_systems_network_is_known_to_take_minutes_to_compile():
    """Once begun, that compilation would hold gigabytes, and keep Python from ending."""
    trainer = Trainer(tanks(30).problem, 0, Deadline(None), None)
    assert network_seconds(trainer).compiling > 60


def test_a_verdict_that_outlasts_the_time_is_dropped_and_the_fit_is_kept(monkeypatch):
    clock, finish = [0.0], PatchFits.solution

    def slowly(*arguments):
        clock[0] = 20.0
        return finish(*arguments)

    monkeypatch.setattr(Deadline, "elapsed", property(lambda _: clock[0]))
    monkeypatch.setattr(PatchFits, "solution", slowly)
    with pytest.raises(
        UntrustedSolution, match=r"too short to finish.*About \d+ seconds"
    ) as caught:
        solve(BRATU, max_seconds=10)
    solution = caught.value.solution
    assert solution(x=0.5)["u"] == pytest.approx(peak(2, (0, 4.79)), rel=1e-6)
    assert abs(solution.error(x=0.5)["u"]) < 1e-6  # outside solve, nothing is late


def test_solve_tries_again_while_it_has_time(monkeypatch):
    judge, seeds = Strategy._judged_in_full, []

    def doubting(self, solution):
        seeds.append(self.trainer.seed)
        return judge(self, replace(solution, shortfall="" if len(seeds) > 1 else "Bad luck."))

    monkeypatch.setattr("pinnlib._solve.solve.POLICY", replace(NETWORK, timed_steps=0, growths=()))
    monkeypatch.setattr(Strategy, "_judged_in_full", doubting)
    monkeypatch.setattr(Deadline, "elapsed", property(lambda _: 0.0))
    monkeypatch.setattr(Trainer, "compiling", property(lambda _: 1, lambda *_: None), False)
    assert solve(BRATU, max_seconds=1e6).verdict.trusted and len(set(seeds)) == 2


def test_ctrl_c_in_a_march_of_patches_keeps_its_windows_and_does_not_trust_them(monkeypatch):
    begin, calls = PatchFits.begin_window, []

    def impatient(self):
        calls.append(begin(self))
        if len(calls) == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(PatchFits, "begin_window", impatient)
    with pytest.raises(Interrupted) as caught:
        solve(CASES["epidemic"]().problem)
    solution = caught.value.solution
    assert len(solution.windows) == 2 and "covers only" in solution.verdict.reasons[0]


def test_the_users_compilation_cache_is_used_and_no_setting_changes(tmp_path):
    script = """
import jax
from pinnlib import gallery, solve
hits, before = [], dict(jax.config.values)
jax.monitoring.register_event_listener(lambda event, **_: hits.append(event.endswith("cache_hits")))
solve(gallery.poisson(2).problem)
assert dict(jax.config.values) == before
print(sum(hits))
"""
    settings = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path)}
    settings["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    command = [sys.executable, "-c", script]
    first, second = (int(subprocess.check_output(command, env=os.environ | settings)) for _ in "12")
    assert second >= first + 2
