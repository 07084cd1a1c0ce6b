import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pinnlib import (
    MLP,
    RAD,
    RARD,
    Boosted,
    Box,
    Constrained,
    GaussNewton,
    NTKWeights,
    Points,
    Problem,
    Term,
    boost,
    continuation,
    gallery,
    march,
    train,
)
from pinnlib._methods.windows import Cutter

NETWORK, NEWTON = MLP((8, 8)), GaussNewton(scale_rows=True, damping=1e-3)


def oscillator(span=(0, 12), **extra):
    domain = Box(t=span)
    terms = {
        "ode": Term(domain, lambda y, y_tt: y_tt + y),
        "start": Term(domain.at(t=0), lambda y, y_t: (y - 1, y_t)),
    }
    return Problem(domain, ["y"], terms | {n: make(domain) for n, make in extra.items()})


def run(problem, **options):
    return march(problem, NETWORK, NEWTON, **{"windows": 6, "steps": 60} | options)


def test_second_order_in_time_hands_over_the_velocity_too():
    solution, t = run(oscillator()), np.random.default_rng(0).uniform(0, 12, 5000)
    np.testing.assert_allclose(solution(t=t)["y"], np.cos(t), atol=1e-5)
    np.testing.assert_allclose(solution.evaluate(lambda y_t: y_t, t=t), -np.sin(t), atol=1e-5)
    assert [(w.start, w.end) for w in solution.windows] == [(k, k + 2) for k in range(0, 12, 2)]
    assert solution.verdict.trusted


def test_conditions_inside_the_range_are_marched_both_ways():
    solution, t = run(oscillator((-5, 7)), windows=[-3, 2.5, 5]), np.linspace(-5, 7, 99)
    np.testing.assert_allclose(solution(t=t)["y"], np.cos(t), atol=1e-5)
    assert [w.end for w in solution.windows] == [2.5, 5, 7, -3, -5]


def test_a_system():
    case = gallery.lorenz(1.0)
    problem = case.problem.replace(scales=dict.fromkeys("xyz", 10))
    assert case.error(march(problem, MLP((10, 10), "sin"), NEWTON, windows=5, steps=100)) < 1e-4


def test_another_name_for_time_and_a_hard_constraint_that_varies_with_it():
    domain = Box(x=(0, 1), z=(0, 2))
    terms = {
        "pde": Term(domain, lambda u_z, u_xx: u_z - u_xx),
        "start": Term(domain.at(z=0), lambda u, x: u - x**2 / 2),
    }
    network = Constrained(NETWORK, u=lambda u, x, z: z + x / 2 + x * (1 - x) * u)
    options = {"windows": 3, "time": "z", "steps": 30, "points": {"pde": 200, "handover": 32}}
    solution = march(Problem(domain, ["u"], terms), network, NEWTON, **options)
    x, z = np.linspace(0, 1, 9)[:, None], np.linspace(0, 2, 11)
    np.testing.assert_allclose(solution(x=x, z=z)["u"], z + x**2 / 2, atol=1e-5)


def test_all_windows_share_one_compilation_whatever_their_data(compilations):
    times = np.array([0.5, 0.7, 0.9, 9.0])
    data = lambda _: Term(Points(t=times, seen=np.cos(times)), lambda y, seen: y - seen)
    options = {"windows": [1, 4, 8], "steps": 80, "rules": [RAD(period=1)]}
    solution = march(oscillator(data=data), MLP((7, 5)), NEWTON, **options)
    assert sum("run" in name for name in compilations) == 1
    assert [len(w.solution.points["data"]["t"]) for w in solution.windows] == [3, 0, 0, 1]
    assert abs(solution(t=11)["y"] - np.cos(11)) < 1e-3


def test_a_resumed_march_equals_an_unbroken_one():
    whole, part = run(oscillator()), run(oscillator(), stop_after=2)
    with pytest.raises(ValueError, match="outside the range"):
        part(t=5)
    resumed, t = run(oscillator(), resume=part), np.linspace(0, 12, 50)
    np.testing.assert_array_equal(resumed(t=t)["y"], whole(t=t)["y"])
    np.testing.assert_array_equal(resumed.history.total, whole.history.total)
    with pytest.raises(ValueError, match="resume must come from"):
        run(oscillator(), resume=part, windows=5)


def test_ctrl_c_keeps_the_finished_windows():
    calls = []

    def impatient(losses):
        calls.append(0)
        if len(calls) == 3:
            raise KeyboardInterrupt

    with pytest.warns(UserWarning, match="Ctrl-C"):
        solution = run(oscillator(), stop=impatient)
    assert len(solution.windows) == 2 and solution.history.outcome == "interrupted"
    assert solution.problem.domain.bounds == {"t": (0, 4)}


def test_rules_leave_absent_terms_absent():
    rules = [NTKWeights(5), RARD(period=5, add=4, rounds=2)]
    solution = march(oscillator(), NETWORK, optax.adam(1e-3), windows=2, steps=20, rules=rules)
    first, second = (w.solution for w in solution.windows)
    assert np.isfinite(solution.history.total).all()
    assert not len(first.points["handover"]["t"]) and not len(second.points["start"]["t"])


def test_marching_and_boosting_nest():
    problem, t = oscillator((0, 4)), np.linspace(0, 4, 50)
    options = {"windows": 2, "steps": 40, "fit": boost, "warm_start": False, "rho": "residual"}
    inner = march(problem, [NETWORK, NETWORK], NEWTON, **options)
    np.testing.assert_allclose(inner(t=t)["y"], np.cos(t), atol=1e-4)
    with pytest.raises(ValueError, match="is a march"):
        train(problem, inner, optax.adam(1e-3), steps=5)
    outer = train(problem, Boosted(inner, NETWORK, 1e-6), optax.adam(1e-3), steps=5)
    np.testing.assert_allclose(outer(t=t)["y"], np.cos(t), atol=1e-4)


@given(st.lists(st.floats(0, 12), min_size=1, max_size=30), st.floats(0, 9), st.floats(0.1, 3))
def test_a_window_holds_just_the_measurements_inside_it(times, start, length):
    data = lambda _: Term(Points(t=times), lambda y: y)
    window = Cutter(oscillator(data=data), "t", 3).window(start, start + length)
    kept = window.terms["data"].place.columns["t"][: window.terms["data"].used]
    assert kept.tolist() == [t for t in times if start <= t <= start + length]


@pytest.mark.parametrize(
    ("problem", "options", "message"),
    [
        (oscillator(end=lambda d: Term(d.at(t=12), lambda y: y)), {}, "condition at t = 12"),
        (oscillator(handover=lambda d: Term(d, lambda y: y)), {}, "rename yours"),
        (oscillator(), {"windows": [13]}, "outside"),
        (oscillator(), {"windows": 0}, "windows"),
        (oscillator(), {"time": "s"}, "no coordinate 's'"),
        (gallery.kdv(modes=64, steps=400).problem, {}, "unknowns"),
        (gallery.poisson().problem, {"time": "x"}, "cannot be marched"),
    ],
)
def test_what_cannot_be_marched_is_refused(problem, options, message):
    with pytest.raises(ValueError, match=message):
        run(problem, **options)


def test_continuation_reaches_a_thin_layer_with_one_compilation(compilations):
    case, path = gallery.advection_diffusion(300), {"peclet": np.geomspace(3, 300, 5)}
    options = {"steps": 40, "rules": [RAD(period=1)]}
    solution = continuation(case.problem, MLP((6, 7, 6)), NEWTON, path=path, **options)
    assert sum("run" in name for name in compilations) == 1
    assert case.max_error(solution) < 1e-3
    stages = [float(s.problem.constants["peclet"]) for s in solution.history.snapshots.values()]
    np.testing.assert_allclose(stages, path["peclet"])


def test_continuation_keeps_the_outer_variables_that_the_problem_captured():
    domain, height = Box(x=(0, 1)), 1.0
    terms = {"fit": Term(domain, lambda u, a, x: u - a * height * jnp.sin(x))}
    problem = Problem(domain, ["u"], terms, constants={"a": 1})
    height = 5.0
    solution = continuation(problem, NETWORK, NEWTON, path={"a": [1, 2]}, steps=30)
    assert abs(solution(x=1)["u"] - 2 * np.sin(1)) < 1e-3


@pytest.mark.parametrize("path", [{"pe": [1]}, {"peclet": []}, {"peclet": 3}, {"peclet": [[1, 2]]}])
def test_a_bad_path_is_refused(path):
    with pytest.raises((ValueError, TypeError), match=r"path|onstant"):
        continuation(gallery.advection_diffusion().problem, NETWORK, NEWTON, path=path, steps=1)
