"""Narrow features are found wherever they lie, and a solution that ignores one is not trusted."""

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jax.scipy.special import erf

from pinnlib import MLP, Box, Constrained, Disc, Problem, Term, check, diagnose
from pinnlib._internal.precision import precision
from pinnlib._internal.programs import trace
from pinnlib._verdict.features import find_features
from pinnlib._verdict.intervals import Interval, enclose

SQUARE, DAY = Box(x=(0, 1), y=(0, 1)), Box(t=(0, 24))
HOURS = np.linspace(0, 24, 2401)

FUNCTIONS = [
    lambda a, b: jnp.sin(3 * a) * jnp.cos(b) - a * a,
    lambda a, b: jnp.exp(-(a**2) - jnp.abs(b)),
    lambda a, b: jnp.where((a < b) | (a > 1), a, jnp.maximum(b, 0)),
    lambda a, b: a % 1.5 - 1 / (1 + b**2),
    lambda a, b: jnp.sum(jnp.tanh(a - np.arange(3.0) * b)) + (jnp.floor(a) == 1),
]


@pytest.mark.parametrize("function", FUNCTIONS)
@settings(max_examples=10)
@given(st.integers(0, 1000))
def test_a_range_holds_every_value_in_its_box(function, seed):
    rng = np.random.default_rng(seed)
    ends = np.sort(rng.uniform(-3, 3, (2, 2)))
    with precision("float64"):
        box = [Interval(jnp.array(low), jnp.array(high)) for low, high in ends]
        ((low, high),) = enclose(trace(function, 0.0, 0.0), box, [])
        values = np.asarray(jnp.vectorize(function)(*rng.uniform(*ends.T, (500, 2)).T))
    assert float(low) - 1e-12 <= values.min() and values.max() <= float(high) + 1e-12


def integral(domain, place, residual, **constants):
    """Of the residual's magnitude with its field at zero, over the features that are found."""
    problem = Problem(domain, "u", {"a": Term(place, residual)}, constants=constants)
    formula = problem.expressions["a"].formula
    found = find_features(formula, place, domain, problem.constants, 10_000)
    if found is None:
        return None
    with precision("float64"):
        values = formula(found.points, {"u": 0.0, **problem.constants})
    return np.abs(np.asarray(values[0])) @ found.shares


SOURCES = {
    "square": (lambda u, x, y, a, b, w: u + ((abs(x - a) < w) & (abs(y - b) < w)), 4),
    "bell": (lambda u, x, y, a, b, w: u + jnp.exp(-((x - a) ** 2 + (y - b) ** 2) / w**2), np.pi),
    "cone": (lambda u, x, y, a, b, w: u + jnp.maximum(1 - jnp.hypot(x - a, y - b) / w, 0), 1.047),
}


@pytest.mark.optimised
@pytest.mark.parametrize("kind", SOURCES)
@settings(max_examples=8)
@given(st.floats(0.01, 0.99), st.floats(0.01, 0.99), st.floats(-8, -3))
def test_a_small_source_is_found_anywhere(kind, a, b, exponent):
    (residual, area), width = SOURCES[kind], 10**exponent
    found = integral(SQUARE, SQUARE, residual, a=a, b=b, w=width)
    assert found == pytest.approx(area * width**2, rel=0.25, abs=0)


@pytest.mark.parametrize(
    ("residual", "hours"),
    [
        (lambda u, t: u + ((t + 1) % 8 < 1e-4), 3e-4),
        (lambda u, t: u + jnp.tanh((t - 5) / 1e-6) - jnp.tanh((t - 5.0001) / 1e-6), 2e-4),
        (
            lambda u, t: u + jnp.where(t < 3, 0, jnp.where(t < 3.002, 1, jnp.where(t < 9, 0, 1))),
            2e-3,
        ),
        (lambda u, t: u + jnp.piecewise(t, [(t > 5) & (t < 5.0001)], [1.0, 0.0]), 1e-4),
        (lambda u, t: u + jnp.interp(t, HOURS, 1.0 * (np.arange(2401) == 700)), 1e-2),
    ],
)
def test_a_short_pulse_is_found_however_it_is_written(residual, hours):
    assert 24 * integral(DAY, DAY, residual) == pytest.approx(hours, rel=0.1)


def test_a_spot_on_a_curved_boundary_is_found():
    disc = Disc(x=0, y=0, radius=1)
    found = integral(disc, disc.boundary(), lambda u, x, y: u + ((x > 0) & (abs(y) < 1e-4)))
    assert 2 * np.pi * found == pytest.approx(2e-4, rel=0.1)


@pytest.mark.parametrize(
    "residual",
    [lambda u, x, y: u + jnp.where(x + y < 1, 1, 3), lambda u, x, y: u + jnp.exp(x * y) / (1 + x)],
)
def test_broad_features_are_left_to_the_points(residual):
    assert integral(SQUARE, SQUARE, residual) is None


@pytest.mark.parametrize("level", [0, 293])
def test_a_solution_that_ignores_a_small_source_is_not_trusted(level, untrained):
    spot = lambda x, y: jnp.where((abs(x - 0.5) < 1e-3) & (abs(y - 0.5) < 1e-3), 2.5e5, 0)
    terms = {
        "pde": Term(SQUARE, lambda u_xx, u_yy, x, y: u_xx + u_yy + spot(x, y)),
        "edge": Term(SQUARE.boundary(), lambda u, x: u - (level or x)),
    }
    problem, plane = Problem(SQUARE, "u", terms), lambda x: level + x * (not level)
    diagnosis = diagnose(untrained(problem, Constrained(MLP((2,)), u=plane)))
    assert "'pde' has a narrow feature at x=0." in diagnosis.solution.verdict.reasons[0]
    assert diagnosis.causes == ["a narrow feature"] and check(problem, u=plane).failed == ["pde"]


@pytest.mark.parametrize("length", [1e-3, 0.015])
def test_a_pulse_in_a_corner_is_the_reason(length, untrained):
    rod = Box(t=(0, 1), x=(0, 1))
    terms = {
        "heat": Term(rod, lambda u_t, u_xx: u_t - 0.1 * u_xx),
        "start": Term(rod.at(t=0), lambda u, x: u - jnp.cos(jnp.pi * x)),
        "heated": Term(rod.at(x=0), lambda u_n, t: 0.1 * u_n - jnp.where(t < length, 50, 0)),
        "insulated": Term(rod.at(x=1), lambda u_n: u_n),
    }
    unheated = lambda t, x: jnp.cos(jnp.pi * x) * jnp.exp(-0.1 * jnp.pi**2 * t)
    solution = untrained(Problem(rod, "u", terms), Constrained(MLP((2,)), u=unheated))
    assert "'heated' has a narrow feature at t=0.0" in solution.verdict.reasons[0]


@pytest.mark.parametrize(("height", "trusted"), [(1.001, True), (0.9, False)])
def test_a_narrow_feature_that_is_met_is_no_reason(height, trusted, untrained):
    bell = lambda t: jnp.exp(-(((t - 5) / 1e-3) ** 2))
    terms = {
        "law": Term(DAY, lambda u_t, t: u_t - 1 - 1e3 * bell(t)),
        "start": Term(DAY.at(t=0), lambda u: u),
    }
    step = lambda t: np.pi**0.5 / 2 * (1 + erf((t - 5) / 1e-3))
    guess = Constrained(MLP((2,)), u=lambda t: t + height * step(t))
    assert untrained(Problem(DAY, "u", terms), guess).verdict.trusted is trusted


@pytest.mark.parametrize("step", [jnp.sqrt, jnp.log, jnp.abs, lambda z: 1 / z, lambda z: z * z])
def test_a_formula_may_pass_through_complex_numbers(step):
    line = Box(x=(0, 1))
    known = lambda x: step(1 + 1j * x).real
    problem = Problem(line, "u", {"fit": Term(line, lambda u, x: u - known(x))})
    assert check(problem, u=known) and not check(problem, u=lambda x: known(x) + x)
