import copy
import math

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

from pinnlib import Box, Points, Problem, Term

BOX = Box(t=(0, 1), x=(0, 1))


def problem_with(residual, place=BOX, **options):
    terms = {"wall": Term(BOX.at(x=0), lambda u: u), "suspect": Term(place, residual)}
    return Problem(BOX, options.pop("fields", ["u"]), terms, **options)


@pytest.mark.parametrize(
    ("residual", "message"),
    [
        (lambda u_xy: u_xy, "'u_xy'.*Did you mean 'u_x'"),
        (lambda ux: ux, "'ux'.*Did you mean 'u_x'"),
        (lambda u_n: u_n, "no normal"),
        (lambda u, x=1: u - x, "default to 'x'"),
        (lambda x: x, "no field and no unknown"),
        (lambda *values: values[0], "name each argument"),
        (lambda u: u * jnp.ones(3), r"array of shape \(3,\)"),
        (lambda u: None, "returned None"),
        (lambda u: (u, None), "returned None"),
        (lambda u: (), "returned a tuple"),
        (lambda u: 1j * u, "complex"),
        (lambda u: u == 0, "boolean"),
        (lambda u, x: u - np.sin(x), "jnp.sin"),
        (lambda u, x: u - math.exp(x), "jnp.exp"),
        (lambda u, x: u if x > 0 else -u, "jnp.where"),
        (0.0, "needs a function"),
    ],
)
def test_slips_in_a_residual_name_the_term(residual, message):
    with pytest.raises((TypeError, ValueError), match=f"Term 'suspect'.*{message}"):
        problem_with(residual)


@pytest.mark.parametrize(
    ("residual", "options", "message"),
    [
        (lambda u: u, {"fields": ["u", "v"]}, "No term takes 'v'"),
        (lambda u: u, {"unknowns": {"k": 1}}, "No term takes 'k'"),
        (lambda u_x: u_x, {"fields": ["u", "u_x"]}, "reads two ways"),
        (lambda u: u, {"constants": {"x": 1}}, "reads two ways"),
        (lambda u: u, {"place": Points(t=0, x=0, u=1)}, "a data column and as a field"),
        (lambda k_t: k_t, {"fields": {"u": ("t", "x"), "k": ("x",)}}, "'k_t'"),
        (lambda u: u, {"place": Points(t=0, x=[0, 1, 2])}, "'suspect'.*'x' holds 2.0 in row 2"),
        (lambda u: u, {"place": Points(x=[0])}, "no column for the coordinate 't'"),
        (lambda u: u, {"place": Box(t=(0, 2), x=(0, 1))}, "outside"),
        (lambda u: u, {"scales": {"v": 1}}, "no field or unknown 'v'"),
        (lambda u: u, {"scales": {"u": 0}}, "positive"),
    ],
)
def test_slips_in_a_problem(residual, options, message):
    with pytest.raises(ValueError, match=message):
        problem_with(residual, **options)


def test_long_names_and_defaults():
    box = Box(r=(1, 2), theta=(0, 1))
    residual = lambda temp_theta, temp_r_theta, temp_thetar, gain=3: gain * temp_theta
    expression = Problem(box, ["temp"], {"a": Term(box, residual)}).expressions["a"]
    assert [d.index for d in expression.derivatives] == [(1,), (0, 1), (0, 1)]


def test_a_suffix_that_splits_two_ways_is_refused():
    box = Box(x=(0, 1), xx=(0, 1))
    with pytest.raises(ValueError, match="reads two ways"):
        Problem(box, ["u"], {"a": Term(box, lambda u_xx: u_xx)})


def test_data_rounded_to_float32_is_still_inside():
    box = Box(x=(0, 0.1))
    problem = Problem(box, ["u"], {"a": Term(Points(x=np.float32([0.1])), lambda u: u)})
    assert problem.terms["a"].place.columns["x"][0] > 0.1


@pytest.mark.parametrize(
    ("residual", "combined"),
    [
        (lambda u, u_t, u_x, u_xx: u_t + u * u_x - u_xx / 3, ["u_t", "u_xx"]),
        (lambda u_t, u_xx, x: -(u_t - jnp.sin(x) * u_xx) + 1, ["u_t", "u_xx"]),
        (lambda u, u_t, u_xx: u_t - u * u_xx, []),
        (lambda u_t, u_xx: u_t * u_xx, []),
        (lambda u_t, u_xx: u_t + 1 / u_xx, []),
        (lambda u_t, u_xx: u_t + u_xx + jnp.sign(u_xx), []),
        (lambda u_t, u_xx: (u_t, u_xx), []),
    ],
)
def test_only_derivatives_with_known_coefficients_are_combined(residual, combined):
    assert [d.name for d in problem_with(residual).expressions["suspect"].combined] == combined


@pytest.mark.parametrize("option", ["unknowns", "constants", "scales"])
def test_a_list_of_names_is_refused(option):
    with pytest.raises(TypeError, match=f"{option} must map names to values"):
        problem_with(lambda u, k: u - k, **{option: ["k"]})


def test_an_infinite_range_says_what_to_do():
    with pytest.raises(ValueError, match=r"'x' is infinite. Cut it.*or map it"):
        Box(x=(0, np.inf))


def test_series_with_different_indexes_are_refused(untrained):
    table = pd.DataFrame({"t": [0.1, 0.2, 0.3], "x": [0.9, 0.5, 0.1]})
    shuffled = table.sort_values("x")
    solution = untrained(problem_with(lambda u: u))
    for use in (Points, solution):
        with pytest.raises(ValueError, match="'t' and 'x' have different indexes"):
            use(t=table["t"], x=shuffled["x"])
    assert list(Points(t=shuffled["t"], x=shuffled["x"]).columns["t"]) == [0.3, 0.2, 0.1]


def test_a_problem_is_frozen_and_copy_replace_checks_the_new_one():
    line = Box(x=(0, 1))
    problem = Problem(line, "u", {"fit": Term(line, lambda u, k: u - k)}, constants={"k": 1})
    with pytest.raises(AttributeError):
        problem.constants = {"k": 2}
    assert copy.replace(problem, constants={"k": 2}).constants["k"] == 2
    assert problem.constants["k"] == 1
    with pytest.raises(ValueError, match="takes 'k'"):
        copy.replace(problem, constants={})
