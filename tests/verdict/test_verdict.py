import jax.numpy as jnp
import numpy as np
import pytest

from pinnlib import (
    MLP,
    Box,
    Constrained,
    GaussNewton,
    Points,
    Problem,
    Term,
    check,
    diagnose,
    gallery,
    march,
    train,
)
from pinnlib._problem.problem import with_term
from pinnlib._problem.readings import equations_on_points
from pinnlib._verdict.estimate import _cholesky


def in_units(length, size, factor):
    box = Box(x=(0, length))
    k = np.pi / length
    terms = {
        "pde": Term(box, lambda u_xx, x: factor * (u_xx + size * k**2 * jnp.sin(k * x))),
        "ends": Term(Points(x=[0, length]), lambda u: u),
    }
    return Problem(box, ["u"], terms)


@pytest.mark.parametrize(("length", "size", "factor"), [(1, 1, 1), (1e-6, 1e4, 1e-20)])
@pytest.mark.parametrize(("error", "trusted"), [(1e-5, True), (1e-2, False)])
def test_the_relative_residual_is_the_same_in_any_units(
    length, size, factor, error, trusted, untrained
):
    guess = Constrained(MLP((2,)), u=lambda x: (1 + error) * size * jnp.sin(np.pi * x / length))
    verdict = untrained(in_units(length, size, factor), guess).verdict
    variation = np.sqrt(1 / 2 - 4 / np.pi**2)
    assert verdict.residuals["pde"] == pytest.approx(error / np.sqrt(2) / variation, rel=0.04)
    assert verdict.trusted is trusted
    assert "'pde'" in str(verdict)


def test_a_fit_to_too_few_points_is_caught():
    case = gallery.poisson(4)
    solution = train(case.problem, MLP((10, 10)), GaussNewton(), steps=150, points={"pde": 6})
    assert solution.history.total[-1] < 1e-10 and case.error(solution) > 0.01
    assert not solution.verdict.trusted


@pytest.mark.parametrize(("stated", "trusted"), [(0.1, True), (0.01, False), (None, True)])
def test_data_may_miss_by_its_stated_noise(stated, trusted, untrained):
    x = np.linspace(0, 1, 50)
    data = Points(x=x, y=x + np.random.default_rng(0).normal(0, 0.1, 50))
    problem = Problem(Box(x=(0, 1)), ["u"], {"data": Term(data, lambda u, y: u - y, noise=stated)})
    assert untrained(problem, Constrained(MLP((2,)), u=lambda x: x)).verdict.trusted is trusted


@pytest.mark.parametrize("steps", [10, 20, 30])
def test_the_estimate_follows_the_true_error(steps):
    case = gallery.heat()
    solution = train(
        case.problem, MLP((12,) * 3, first_gain=2), GaussNewton(scale_rows=True), steps=steps
    )
    assert 1 / 3 < solution.verdict.errors["u"] / case.varying_error(solution) < 5


def test_a_large_network_is_judged_through_some_of_its_parameters():
    case = gallery.poisson(1)
    solution = train(case.problem, MLP((60, 60)), GaussNewton(scale_rows=True), steps=8)
    assert 1 / 3 < solution.verdict.errors["u"] / case.varying_error(solution) < 5


def test_chaos_amplifies_what_each_window_hands_on():
    case = gallery.lorenz(14, gallery.lorenz_flow().series(1)[0])
    network, newton = MLP((10, 10), "sin", first_gain=2), GaussNewton(scale_rows=True, damping=1e-3)
    problem = case.problem.replace(scales=dict.fromkeys("xyz", 10))
    solution = march(problem, network, newton, windows=40, steps=40, first_steps=200)
    diagnosis = diagnose(solution)  # its verdict is the solution's, which need not be found twice
    assert case.varying_error(solution) > 0.01 and not diagnosis.solution.verdict.trusted
    assert all(window.solution.verdict.trusted for window in solution.windows[:10])
    assert diagnosis.causes[0] == "amplified errors"


def test_conditions_that_clash_along_an_edge_are_named():
    problem = gallery.heat(1).problem
    problem = with_term(problem, "other", Term(problem.terms["right"].place, lambda u: u - 1))
    verdict = train(problem, MLP((10, 10)), GaussNewton(scale_rows=True), steps=40).verdict
    assert "Term 'right' misses" in str(verdict) and "Term 'other' misses" in str(verdict)


def test_check_names_the_terms_that_a_known_solution_breaks():
    sine = lambda t, x: jnp.sin(x + t)
    assert check(gallery.nonlinear().problem, u=sine)
    wrong = check(gallery.nonlinear(consistent=False).problem, u=sine)
    assert not wrong and wrong.failed == ["left", "right", "velocity"] and "x=1" in str(wrong)


def test_check_takes_unknowns_and_refuses_what_is_missing():
    box = Box(t=(0, 1e-6))
    law = Term(box, lambda u, u_t, k: u_t + k * u)
    problem, known = Problem(box, "u", {"law": law}, unknowns={"k": 1}), lambda t: jnp.exp(-2e6 * t)
    assert check(problem, u=known, k=2e6) and not check(problem, u=known, k=2.001e6)
    with pytest.raises(ValueError, match="needs 'k'"):
        check(problem, u=known)
    with pytest.raises(ValueError, match="coordinate of 'u' called 'x'"):
        check(problem, u=lambda x: x, k=1)


@pytest.mark.parametrize("seed", range(5))
def test_a_gram_matrix_can_be_factored_after_nearly_all_of_it_is_taken_away(seed):
    rng = np.random.default_rng(seed)
    large, small = rng.normal(size=(60, 2)), 1e-5 * rng.normal(size=(60, 3))
    both = np.hstack([large, small])
    factor = _cholesky(both @ both.T, large @ large.T)
    np.testing.assert_allclose(factor @ factor.T, small @ small.T, atol=1e-12)


@pytest.mark.parametrize(
    ("u", "periodic"),
    [(jnp.exp, False), (lambda x: jnp.cosh(x - 0.5), False), (lambda x: 0 * x, True)],
)
def test_a_known_solution_must_be_periodic_on_a_periodic_box(u, periodic, untrained):
    ring = Box(x=(0, 1), periodic=["x"])
    problem = Problem(ring, "u", {"ode": Term(ring, lambda u, u_xx: u_xx - u)})
    assert check(problem, u=lambda x: u(x)).failed == ([] if periodic else ["periodic in x"])
    if not periodic:
        built_in = untrained(problem, Constrained(MLP((2,)), u=lambda x: u(x)))
        assert "'periodic in x' misses" in str(diagnose(built_in))


def test_an_equation_on_given_points_is_never_trusted():
    nodes = Points(x=np.linspace(0, 1, 60))
    problem = in_units(1, 1, 1)
    problem = problem.replace(
        terms=problem.terms | {"pde": Term(nodes, problem.terms["pde"].residual)}
    )
    solution = train(problem, MLP((6,)), GaussNewton(), steps=80)
    assert solution.history.total[-1] < 1e-8 and diagnose(solution).causes == ["no fresh points"]
    (reason,) = solution.verdict.reasons
    assert "Term 'pde' is an equation on given points" in reason


def test_readings_of_a_slope_are_not_taken_for_an_equation():
    line = Box(x=(0, 1))
    terms = {
        "law": Term(line, lambda u, u_x, k: u_x + k * u),
        "rates": Term(Points(x=[0.2, 0.4], seen=[1, 2]), lambda u_x, seen: u_x - seen),
    }
    assert not equations_on_points(Problem(line, ["u", "k"], terms))


def test_a_small_variation_on_a_high_level_is_not_taken_for_a_constant(untrained):
    box = Box(x=(0, 1))
    terms = {
        "heat": Term(box, lambda u_xx: u_xx + 2e-3),
        "ends": Term(Points(x=[0, 1]), lambda u: u - 293),
    }
    for height, trusted in ((1e-3, True), (0.95e-3, False), (0, False)):
        guess = Constrained(MLP((2,)), u=lambda x, height=height: 293 + height * x * (1 - x))
        verdict = untrained(Problem(box, "u", terms), guess).verdict
        assert verdict.trusted is trusted
