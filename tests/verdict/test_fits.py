"""``solve`` as it ships, against classical weighted least squares."""

import re
from copy import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import curve_fit
from scipy.stats import binom

from benchmarks.fits import TIMES, cooling, curve, readings
from benchmarks.user_problems import decline
from pinnlib import Box, Points, Problem, Term, UntrustedSolution, diagnose, solve
from pinnlib._solve.policy import POLICY
from pinnlib._verdict.noise import estimated_noise, scatter
from pinnlib._verdict.residuals import Residuals

SPAN = Box(t=(0, 10))


def assert_classical(solution, best, covariance):
    spreads = np.sqrt(np.diag(covariance))
    assert (np.abs(np.subtract([*solution.unknowns.values()], best)) < 0.05 * spreads).all()
    np.testing.assert_allclose([*solution.standard_errors.values()], spreads, rtol=0.03)


@settings(max_examples=5)
@given(st.integers(0, 1000))
def test_a_weighted_fit_is_the_classical_one(seed):
    """Half the readings have their own deviations, and half are a term with one."""
    rng = np.random.default_rng(seed)
    deviations = np.append(10 ** rng.uniform(-2, 0.5, 25), [10 ** rng.uniform(-1.5, 0)] * 25)
    t = rng.permutation(TIMES)
    seen = curve(t, 0.3) + rng.normal(0, deviations)
    own = Points(t=t[:25], seen=seen[:25], sd=deviations[:25])
    terms = {
        "data": Term(own, lambda u, seen, sd: (u - seen) / sd, noise=1),
        "more": Term(
            Points(t=t[25:], seen=seen[25:]), lambda u, seen: u - seen, noise=deviations[-1]
        ),
    }
    problem = cooling(seen, 1)
    solution = solve(problem.replace(terms=problem.terms | terms))
    assert_classical(solution, *curve_fit(curve, t, seen, [0.3], deviations, absolute_sigma=True))


def test_one_precise_reading_outweighs_nine_rough_ones():
    data = Points(t=np.linspace(0, 10, 10), seen=[1] * 9 + [0], sd=[1] * 9 + [0.01])
    terms = {
        "law": Term(SPAN, lambda u, c: u - c),
        "data": Term(data, lambda u, seen, sd: (u - seen) / sd, noise=1),
    }
    solution = solve(Problem(SPAN, "u", terms, unknowns={"c": 0.5}))
    assert_classical(solution, [9 / 10_009], [[1 / 10_009]])


def test_intervals_cover_and_honest_noise_is_trusted_however_large():
    fits = [solve(cooling(readings(8, seed), 8)) for seed in range(10)]
    covered = sum(abs(fit.unknowns["k"] - 0.3) < fit.standard_errors["k"] for fit in fits)
    assert binom.ppf(0.01, 10, 0.683) <= covered < 10
    errors = [fit(t=TIMES)["u"] - curve(TIMES, 0.3) for fit in fits]
    promised = np.mean([fit.verdict.uncertainties["u"] for fit in fits]) * curve(TIMES, 0.3).std()
    assert 0.5 < np.sqrt(np.mean(np.square(errors))) / promised < 1.5
    assert re.search(r"leaves 'u' uncertain by [5-7]\.\d%", str(fits[0].verdict))


@pytest.mark.parametrize("noise", [0.05, 0.001])
def test_a_model_that_does_not_fit_is_not_trusted(noise):
    with pytest.raises(UntrustedSolution, match="model does not fit the data") as caught:
        solve(cooling(readings(noise, 0, room=23), noise))
    assert diagnose(caught.value.solution).causes == ["misfit"]


def test_a_misfit_is_not_taken_for_noise_that_was_not_stated(monkeypatch):
    short = replace(POLICY, first_steps=100, steps=50, growths=())  # the network is tried too
    monkeypatch.setattr("pinnlib._solve.solve.POLICY", short)
    with pytest.raises(UntrustedSolution, match="model does not fit the data"):
        solve(cooling(readings(0.05, 0, room=23), None))


@pytest.mark.parametrize("stated", [0.05, None])
def test_a_mistyped_reading_is_named(stated):
    with pytest.raises(UntrustedSolution, match=r"row 17, at t=3\.47"):
        solve(cooling(readings(0.05, 0) + 10 * (np.arange(50) == 17), stated))


def test_an_unknown_that_the_noise_hides_is_said_to_be_so():
    seen = readings(0.5, 1, room=20 + 0.02 / 0.3)
    law = Term(SPAN, lambda u, u_t, k, heat: u_t + k * (u - 20) - heat)
    problem = cooling(seen, 0.5)
    solution = solve(
        problem.replace(terms=problem.terms | {"law": law}, unknowns={"k": 1, "heat": 1})
    )
    heated = lambda t, k, heat: curve(t, k, 20 + heat / k)
    assert_classical(solution, *curve_fit(heated, TIMES, seen, [0.3, 0], [0.5] * 50, True))
    lines = str(solution.verdict).splitlines()
    assert [line[:4] for line in lines if "not determined to even one digit" in line] == ["heat"]


def test_noise_that_is_not_stated_is_estimated_as_curve_fit_does():
    problem = decline().problem
    data = problem.terms["data"].place
    unstated = {"data": Term(data, lambda D, seen: D - seen)}
    solution = solve(problem.replace(terms=problem.terms | unstated))
    hyperbola = lambda t, k, first: 1 / (1 / first + k * t)
    best, covariance = curve_fit(hyperbola, *data.columns.values(), [2e-7, 1000])
    assert_classical(solution, best[:1], covariance[:1, :1])
    assert "states no noise, so its scatter, 1.6, is taken for that" in str(solution.verdict)


def as_miss(residuals, noise):
    count = len(residuals)
    points = {"t": np.linspace(0, 10, count)}
    return Residuals(
        points, residuals[None], np.ones(count, bool), np.array([[1.0, 0]]), np.array([noise])
    )


@pytest.mark.parametrize("count", [6, 50, 2000])
@pytest.mark.parametrize("stated", [True, False])
def test_honest_noise_is_seldom_refused(count, stated):
    rng, refused = np.random.default_rng(count), 0
    for _ in range(400):
        residuals = rng.normal(0, 0.01, count)
        noise = [0.01] if stated else estimated_noise(as_miss(residuals, 0), SPAN, np.ones(1))
        zero = np.zeros(1)
        refused += noise is None or bool(
            scatter(as_miss(residuals, noise[0]), SPAN, zero, zero, stated=stated).fault
        )
    assert refused <= 4


def test_a_slight_misfit_shows_in_many_readings():
    residuals = np.random.default_rng(0).normal(size=5000) + 0.5 * np.sin(np.linspace(0, 6, 5000))
    found = scatter(as_miss(residuals, 1.0), SPAN, np.zeros(1), np.zeros(1), stated=True)
    assert found.ratio < 1.1 and "miss alike" in found.fault
