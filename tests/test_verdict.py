import jax.numpy as jnp
import numpy as np
import pytest

from pinnlib import MLP, Box, Constrained, GaussNewton, Points, Problem, Term, gallery, train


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


@pytest.mark.parametrize(("stated", "trusted"), [(0.1, True), (0.01, False), (None, False)])
def test_data_may_miss_by_its_stated_noise(stated, trusted, untrained):
    x = np.linspace(0, 1, 50)
    data = Points(x=x, y=x + np.random.default_rng(0).normal(0, 0.1, 50))
    problem = Problem(Box(x=(0, 1)), ["u"], {"data": Term(data, lambda u, y: u - y, noise=stated)})
    assert untrained(problem, Constrained(MLP((2,)), u=lambda x: x)).verdict.trusted is trusted
