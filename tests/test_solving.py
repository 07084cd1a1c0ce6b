import jax
import jax.numpy as jnp
import numpy as np
import pytest

from pinnlib import Box, Points, Problem, Term, UntrustedSolution, gallery, solve, solving
from pinnlib.precision import precision
from pinnlib.scaling import field_scales


@pytest.fixture(autouse=True)
def short_runs(monkeypatch):
    """Counted in steps, so that no test depends on the machine's speed."""
    monkeypatch.setattr(solving, "SEARCH_STEPS", 160)


def test_poisson_is_accurate_and_deterministic():
    case = gallery.poisson(4)
    first, second = solve(case.problem), solve(case.problem)
    assert case.error(first) < 1e-7 and first.verdict.trusted
    np.testing.assert_array_equal(first(**case.grid)["u"], second(**case.grid)["u"])
    assert len(first.history.total) == len(first.history.seconds) == 201
    assert not jax.config.jax_enable_x64


def test_burgers():
    case = gallery.burgers()
    assert case.error(solve(case.problem)) < 1e-4


def heated_film():
    box = Box(x=(0, 2e-6))
    terms = {
        "heat": Term(box, lambda temp_xx: 150 * temp_xx + 3e11),
        "cold": Term(box.at(x=0), lambda temp: temp - 293),
        "insulated": Term(box.at(x=2e-6), lambda temp_n: temp_n),
    }
    return Problem(box, ["temp"], terms)


def test_physical_units():
    with precision():
        offsets, scales = field_scales(heated_film())
    assert offsets["temp"] == 293 and 4e-4 < scales["temp"] < 4e-2
    assert solve(heated_film())(x=2e-6)["temp"] - 293 == pytest.approx(4e-3, rel=1e-6)


def test_a_system_with_fields_of_very_different_size():
    box = Box(t=(0, 3))
    terms = {
        "motion": Term(box, lambda a, b, a_t, b_t: (a_t - 1e6 * b, b_t + 1e-6 * a)),
        "start": Term(box.at(t=0), lambda a, b: (a - 1, b)),
    }
    end = solve(Problem(box, ["a", "b"], terms))(t=3)
    assert (end["a"], 1e6 * end["b"]) == pytest.approx((np.cos(3), -np.sin(3)), rel=1e-6)


@pytest.mark.parametrize("guess", [0.0, 5.0])
def test_an_unknown_from_noisy_data(guess):
    box, t = Box(t=(0, 2)), np.linspace(0, 2, 100)
    data = Points(t=t, seen=np.exp(-1.5 * t) + np.random.default_rng(0).normal(0, 0.01, 100))
    terms = {
        "decay": Term(box, lambda u, u_t, k: u_t + k * u),
        "data": Term(data, lambda u, seen: u - seen, noise=0.01),
    }
    solution = solve(Problem(box, ["u"], terms, unknowns={"k": guess}))
    assert solution.unknowns["k"] == pytest.approx(1.5, rel=0.01)


def test_a_periodic_problem():
    box = Box(x=(0, 2 * np.pi), periodic=["x"])
    problem = Problem(
        box, ["u"], {"pde": Term(box, lambda u, u_xx, x: u - u_xx - 5 * jnp.cos(2 * x))}
    )
    assert solve(problem)(x=1)["u"] == pytest.approx(np.cos(2), rel=1e-6)


def test_an_impossible_problem_raises_and_carries_the_solution():
    box = Box(x=(0, 1))
    terms = {"flat": Term(box, lambda u_x: u_x), "ends": Term(Points(x=[0, 1]), lambda u, x: u - x)}
    problem = Problem(box, ["u"], terms)
    with pytest.raises(UntrustedSolution, match="Term 'ends' misses") as caught:
        solve(problem)
    assert 0 < caught.value.solution(x=0.5)["u"] < 1
    assert not solve(problem, max_seconds=1e-3, throw=False).verdict.trusted
