from copy import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import brentq, curve_fit

from benchmarks.peers.with_pinnlib import CASES as RACES
from benchmarks.user_problems import CASES
from pinnlib import (
    MLP,
    Box,
    GaussNewton,
    Points,
    Problem,
    Scaled,
    Term,
    UntrustedSolution,
    gallery,
    load,
    save,
    solve,
    train,
)
from pinnlib._methods.stages import Deadline
from pinnlib._solve.network_control import NetworkController
from pinnlib._solve.policy import POLICY
from pinnlib._solve.strategy import Strategy
from pinnlib._solve.trainer import Trainer
from pinnlib._verdict.scales import field_scales

SHORT = replace(POLICY, first_steps=100, steps=100, most_window_steps=100, widened_steps=60)
NETWORK = replace(SHORT, patches=replace(POLICY.patches, most_bytes=0))
either_way = pytest.mark.parametrize("policy", [SHORT, NETWORK], ids=["patches first", "network"])


@pytest.fixture
def policy():
    return NETWORK


@pytest.fixture(autouse=True)
def short_runs(monkeypatch, policy):
    """Counted in steps, so that no test depends on the machine's speed."""
    monkeypatch.setattr("pinnlib._solve.solve.POLICY", policy)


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


@pytest.mark.parametrize("name", ["allen_cahn", "inverse"])
def test_the_conditions_come_first_or_these_would_settle_on_a_wrong_solution(name):
    case = RACES[name]()
    trainer = Trainer(case.problem, 0, Deadline(None), None)
    assert case.error(trainer.start(80)) < 0.01


def test_a_wave_is_accurate_in_few_steps():
    case = gallery.wave()
    trainer = Trainer(case.problem, 0, Deadline(None), None)
    assert case.error(trainer.start(120)) < 5e-5


def heated_film():
    box = Box(x=(0, 2e-6))
    terms = {
        "heat": Term(box, lambda temp_xx: 150 * temp_xx + 3e11),
        "cold": Term(box.at(x=0), lambda temp: temp - 293),
        "insulated": Term(box.at(x=2e-6), lambda temp_n: temp_n),
    }
    return Problem(box, ["temp"], terms)


@either_way
def test_physical_units():
    offsets, scales = field_scales(heated_film())
    assert offsets["temp"] == 293 and 4e-4 < scales["temp"] < 4e-2
    assert solve(heated_film())(x=2e-6)["temp"] - 293 == pytest.approx(4e-3, rel=1e-6)


@either_way
def test_a_system_with_fields_of_very_different_size():
    box = Box(t=(0, 3))
    terms = {
        "motion": Term(box, lambda a, b, a_t, b_t: (a_t - 1e6 * b, b_t + 1e-6 * a)),
        "start": Term(box.at(t=0), lambda a, b: (a - 1, b)),
    }
    end = solve(Problem(box, ["a", "b"], terms))(t=3)
    assert (end["a"], 1e6 * end["b"]) == pytest.approx((np.cos(3), -np.sin(3)), rel=1e-6)


@pytest.mark.parametrize("guess", [0.0, 5.0])
@either_way
def test_an_unknown_from_noisy_data(guess):
    box, t = Box(t=(0, 2)), np.linspace(0, 2, 100)
    data = Points(t=t, seen=np.exp(-1.5 * t) + np.random.default_rng(0).normal(0, 0.01, 100))
    terms = {
        "decay": Term(box, lambda u, u_t, k: u_t + k * u),
        "data": Term(data, lambda u, seen: u - seen, noise=0.01),
    }
    solution = solve(Problem(box, ["u"], terms, unknowns={"k": guess}))
    assert solution.unknowns["k"] == pytest.approx(1.5, rel=0.01)


@either_way
def test_a_periodic_problem():
    box = Box(x=(0, 2 * np.pi), periodic=["x"])
    problem = Problem(
        box, ["u"], {"pde": Term(box, lambda u, u_xx, x: u - u_xx - 5 * jnp.cos(2 * x))}
    )
    assert solve(problem)(x=1)["u"] == pytest.approx(np.cos(2), rel=1e-6)


@pytest.mark.parametrize("policy", [replace(one, growths=()) for one in (SHORT, NETWORK)])
def test_an_impossible_problem_raises_and_carries_the_solution():
    box = Box(x=(0, 1))
    terms = {"flat": Term(box, lambda u_x: u_x), "ends": Term(Points(x=[0, 1]), lambda u, x: u - x)}
    problem = Problem(box, ["u"], terms)
    with pytest.raises(UntrustedSolution, match=r"Term '(ends|flat)' misses") as caught:
        solve(problem)
    assert 0 < caught.value.solution(x=0.5)["u"] < 1
    assert not solve(problem, max_seconds=1e-3, throw=False).verdict.trusted


def test_a_long_time_is_marched_both_ways_and_a_loaded_copy_gets_the_same_verdict(tmp_path):
    box = Box(t=(-15, 25))
    terms = {
        "ode": Term(box, lambda y, y_tt: y_tt / 2 + y),
        "start": Term(box.at(t=0), lambda y, y_t: (y - 1, y_t)),
    }
    solution, t = solve(Problem(box, ["y"], terms)), np.linspace(-15, 25, 200)
    np.testing.assert_allclose(solution(t=t)["y"], np.cos(np.sqrt(2) * t), atol=1e-4)
    assert len(solution.windows) > 3
    save(solution, tmp_path / "marched.npz")
    again = load(tmp_path / "marched.npz", solution.problem).verdict
    assert again.errors == pytest.approx(solution.verdict.errors, rel=0.01)


@either_way
def test_stiff_kinetics_whose_scales_come_from_nonlinear_terms():
    case = CASES["robertson"]()
    assert case.varying_error(solve(case.problem)) < 1e-4


def test_a_stalled_network_is_widened(monkeypatch):
    monkeypatch.setattr("pinnlib._solve.solve.POLICY", replace(NETWORK, tanh_widths={1: (2, 2, 2)}))
    case = gallery.poisson(8)
    solution = solve(case.problem, throw=False)
    assert len(solution.parameters[1]) > 2


@either_way
def test_a_field_that_vanishes():
    box = Box(x=(0, 1))
    terms = {
        "u": Term(box, lambda u_xx, v: u_xx + v + 1),
        "v": Term(box, lambda v_x: v_x),
        "ends": Term(Points(x=[0, 1]), lambda u, v: (u, v)),
    }
    found = solve(Problem(box, ["u", "v"], terms))(x=0.5)
    assert (found["u"], found["v"]) == pytest.approx((1 / 8, 0), abs=1e-7)


def decay(law, noise=None, **unknowns):
    box, t = Box(t=(0, 2)), np.linspace(0, 2, 100)
    seen = np.exp(-1.5 * t) + np.random.default_rng(0).normal(0, noise or 0, 100)
    data = Term(Points(t=t, seen=seen), lambda u, seen: u - seen, noise=noise)
    return Problem(box, ["u"], {"law": Term(box, law), "data": data}, unknowns=unknowns)


@either_way
def test_a_tiny_unknown_from_a_guess_of_zero():
    solution = solve(decay(lambda u, u_t, k: u_t + 1e9 * k * u, k=0))
    assert solution.unknowns["k"] == pytest.approx(1.5e-9, rel=1e-6)


@either_way
def test_standard_errors_are_those_of_classical_least_squares():
    problem = decay(lambda u, u_t, k, c: u_t + k * u - c, 0.005, k=1, c=0)
    data, solution = problem.terms["data"].place.columns, solve(problem)
    curve = lambda t, k, c, a: c / k + a * np.exp(-k * t)
    best, covariance = curve_fit(
        curve, data["t"], data["seen"], sigma=[0.005] * 100, absolute_sigma=True
    )
    spreads = np.sqrt(np.diag(covariance))[:2]
    np.testing.assert_allclose([*solution.standard_errors.values()], spreads, rtol=0.1)
    assert (np.abs([*solution.unknowns.values()] - best[:2]) < spreads).all()


def test_noise_does_not_leak_through_a_singular_corner():
    """A slab cooled through one face, whose heat transfer b is fitted from the other."""
    box, t = Box(t=(0, 2), x=(0, 1)), np.linspace(0.07, 2, 30)

    def centre(t, b):
        root = lambda n: brentq(lambda m: m * np.tan(m) - b, n * np.pi, (n + 0.4999) * np.pi)
        roots = np.array([root(n) for n in range(20)])
        heights = 4 * np.sin(roots) / (2 * roots + np.sin(2 * roots))
        return np.exp(-np.outer(t, roots**2)) @ heights

    seen = centre(t, 1) + np.random.default_rng(0).normal(0, 1e-3, 30)
    terms = {
        "heat": Term(box, lambda u_t, u_xx: u_t - u_xx),
        "start": Term(box.at(t=0), lambda u: u - 1),
        "centre": Term(box.at(x=0), lambda u_n: u_n),
        "face": Term(box.at(x=1), lambda u, u_n, b: u_n + b * u),
        "data": Term(Points(t=t, x=0, seen=seen), lambda u, seen: u - seen, noise=1e-3),
    }
    trainer = Trainer(Problem(box, ["u"], terms, unknowns={"b": 0.3}), 0, Deadline(None), None)
    solution = trainer.start(150)
    (best,), [[variance]] = curve_fit(centre, t, seen, sigma=[1e-3] * 30, absolute_sigma=True)
    assert abs(solution.unknowns["b"] - best) < 2 * variance**0.5
    assert 0.8 < solution.standard_errors["b"] / variance**0.5 < 2.2
    assert solution.verdict.trusted


@pytest.mark.parametrize("scale", [1, 300, 1000])
def test_which_unknowns_are_free_does_not_depend_on_the_network(scale):
    problem = decay(lambda u, u_t, a, b, c: u_t + a * b * u - c, a=1, b=2, c=0)
    network = Scaled(MLP((8, 8)), scales={"u": scale})
    solution = train(problem, network, GaussNewton(scale_rows=True), steps=100)
    assert solution.verdict.undetermined == ("a", "b")


def test_work_stops_once_the_noise_outweighs_the_error():
    law = lambda u, u_t, k: u_t + k * u
    noisy, clean = (solve(decay(law, noise, k=1)) for noise in (0.005, None))
    assert noisy.verdict.within_noise and not clean.verdict.within_noise
    assert noisy.history.steps < clean.history.steps


LINE, ENDS = Box(x=(0, 1)), Term(Points(x=[0, 1]), lambda u: u)


@pytest.mark.parametrize(
    ("problem", "message"),
    [
        (decay(lambda u, u_t, a, b: u_t + a * b * u, a=1, b=2), "do not determine 'a' and 'b'"),
        (
            Problem(
                LINE, "u", {"ode": Term(LINE, lambda u, u_xx: u_xx + np.pi**2 * u), "ends": ENDS}
            ),
            "not unique",
        ),
        (
            Problem(
                LINE,
                "u",
                {"ode": Term(LINE, lambda u_xx: u_xx + 1), "left": Term(LINE.at(x=0), lambda u: u)},
            ),
            "not unique",
        ),
    ],
)
@either_way
def test_problems_with_no_one_answer_are_not_trusted(problem, message):
    with pytest.raises(UntrustedSolution, match=message):
        solve(problem)


def test_ctrl_c_between_runs_carries_the_last_solution(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(NetworkController, "_is_final", interrupt)
    with pytest.raises(KeyboardInterrupt) as caught:
        solve(gallery.poisson(4).problem)
    history = caught.value.solution.history
    assert history.outcome == "interrupted" and history.steps == 100


@pytest.mark.parametrize("policy", [POLICY])
def test_thin_layers():
    case = gallery.advection_diffusion(2000)
    assert case.max_error(solve(case.problem)) < 1e-3
    terms = {
        "front": Term(LINE, lambda u, u_x, u_xx: 1e-3 * u_xx + u * u_x),
        "ends": Term(LINE.boundary(), lambda u, x: u - x),
    }
    x = np.geomspace(1e-5, 1, 50)
    found = solve(Problem(LINE, "u", terms), tolerance=1e-6)(x=x)["u"]
    np.testing.assert_allclose(found, np.tanh(x / 2e-3), atol=1e-5)


@pytest.mark.parametrize("policy", [replace(POLICY, first_steps=20, steps=0, growths=())])
def test_a_stage_of_patches_takes_away_a_networks_error(monkeypatch, tmp_path):
    monkeypatch.setattr(Strategy, "_by_patches", lambda *_, **__: None)
    problem = decay(lambda u, u_t, k: u_t + k * u, k=1)
    solution, t = solve(problem), np.linspace(0, 2, 77)
    network = replace(solution.model, ansatz=solution.model.ansatz.earlier.value)
    error = lambda one: np.std(one(t=t)["u"] - np.exp(-1.5 * t)) / np.std(np.exp(-1.5 * t))
    assert error(solution) < min(1e-9, error(replace(solution, model=network)) / 100)
    assert solution.unknowns["k"] == pytest.approx(1.5, rel=1e-9)
    save(solution, tmp_path / "staged.npz")
    loaded = load(tmp_path / "staged.npz", problem)
    assert error(loaded) == error(solution) and max(loaded.verdict.errors.values()) < 1e-9
