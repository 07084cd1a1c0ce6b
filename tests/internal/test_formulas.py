"""A residual means what it meant where it was written, and shares code only with its equals."""

import copy
import multiprocessing
import pickle
import subprocess
import sys
import types
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pinnlib import (
    MLP,
    Box,
    Constrained,
    GaussNewton,
    Problem,
    Term,
    boost,
    check,
    load,
    march,
    save,
    train,
)
from pinnlib._internal.formulas import Formula

LINE = Box(x=(0, 1))


def problem_of(residual, **options):
    return Problem(LINE, "u", {"only": Term(LINE, residual)}, **options)


def at_zero(problem, name="only"):
    formula = problem.expressions[name].formula
    return float(formula.at_point(dict.fromkeys(formula.names, jnp.zeros(())))[0])


def with_slope(slope):
    """The identity, whose derivative is said to be ``slope``."""
    same = jax.custom_jvp(lambda u: u)
    same.defjvps(lambda tangent, _, u: slope * tangent)
    return same


def with_curvature(curvature):
    """u² / 2, whose second derivative is said to be ``curvature``."""
    half_square = jax.custom_jvp(lambda u: u * u / 2)
    half_square.defjvps(lambda tangent, _, u: with_slope(curvature)(u) * tangent)
    return half_square


def with_reverse_slope(slope):
    same = jax.custom_vjp(lambda u: u)
    same.defvjp(lambda u: (u, None), lambda _, cotangent: (slope * cotangent,))
    return same


def from_table(value):
    table = np.where(np.arange(2000) == 1000, value, 1.0)
    return lambda u: jnp.asarray(table)[jnp.asarray(1000 + 0 * u, int)] * u


PIECES = [
    lambda n: lambda u: u * (jax.lax.stop_gradient(u) if n == 1 else u),
    lambda n: lambda u: (1 + n * 1e-13) * u,
    lambda n: jax.jit(from_table(n)),
    lambda n: jax.nn.softplus if n == 1 else jax.nn.relu,
    from_table,
    with_slope,
    with_curvature,
    with_reverse_slope,
]


@pytest.mark.parametrize("piece", PIECES)
@given(st.sampled_from([jnp.sin, jnp.exp, jnp.negative]), st.integers(1, 2), st.integers(1, 2))
def test_code_is_shared_only_if_values_and_derivatives_are_equal(piece, outer, first, second):
    def formula(n):
        inner = piece(n)
        return Formula(lambda u: outer(inner(u)), {"u": ()}, "It")

    assert (formula(first) == formula(second)) is (first == second)


def test_stop_gradient_changes_the_training_whichever_came_first():
    constant = MLP((), initializer=lambda rng, n, m: (np.zeros((m, n)), np.ones(m)))
    for residual, slope in [(lambda u: u * u, 2), (lambda u: u * jax.lax.stop_gradient(u), 1)]:
        problem = Problem(LINE, "u", {"only": Term(LINE.at(x=0.5), residual)})
        found = train(problem, constant, optax.sgd(0.1), steps=1)(x=0.5)["u"]
        assert found == pytest.approx(1 - 0.2 * slope)


def test_tables_count_when_jax_leaves_them_out_of_the_program(monkeypatch):
    monkeypatch.setenv("JAX_USE_SIMPLIFIED_JAXPR_CONSTANTS", "1")
    script = """
import jax.numpy as jnp, numpy as np
from pinnlib._internal.formulas import Formula
x = np.linspace(0, 1, 500)
made = [Formula(lambda u: jnp.interp(u, x, n * x), {"u": ()}, "It") for n in (1, 2, 1)]
assert made[0] != made[1] and made[0] == made[2]
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_loop_variable_is_named_and_a_default_keeps_each_value():
    late, kept = {}, {}
    for end, temp in ((0, 100), (1, 20)):
        late[f"x={end}"] = Term(LINE.at(x=end), lambda u: u - temp)  # noqa: B023
        kept[f"x={end}"] = Term(LINE.at(x=end), lambda u, temp=temp: u - temp)
    with pytest.raises(ValueError, match=r"Term 'x=0' reads the outer variable 'temp'.*temp=temp"):
        Problem(LINE, "u", late)
    assert [at_zero(Problem(LINE, "u", kept), name) for name in kept] == [-100, -20]


@pytest.mark.parametrize(
    ("residual", "change", "named"),
    [
        ("lambda u: u - level", "level = 2", "'level'"),
        ("lambda u: helper(u)", "level = 2", "'level'"),
        ("lambda u: u - table['a']", "table['a'] = 2", "'table'"),
        ("lambda u: u - array[0]", "array[0] = 2", "'array'"),
        ("lambda u: u - settings.level", "settings.level = 2", "something outside"),
        ("lambda u, c: u - c[1] * level", "level = 2", "'level'"),
    ],
)
def test_any_kind_of_outer_change_is_refused_at_first_and_ignored_later(residual, change, named):
    names = {"level": 1, "table": {"a": 1}, "array": np.ones(1), "__name__": "notebook"}
    names["settings"] = types.SimpleNamespace(level=1)
    exec("def helper(u): return u - level", names)
    terms, constants = {"only": Term(LINE, eval(residual, names))}, {"c": [1, 1]}
    problem = Problem(LINE, "u", terms, constants=constants)
    exec(change, names)
    with pytest.raises(ValueError, match=f"Term 'only' reads .*{named}"):
        Problem(LINE, "u", terms, constants=constants)
    changed = problem.replace(terms=terms | {"end": Term(LINE.at(x=0), lambda u: u)})
    assert changed.expressions["only"] == problem.expressions["only"]


def test_a_variable_may_be_defined_later_or_change_without_effect():
    seen, table = [], {"a": 1}
    late = Term(LINE, lambda u: u - level)
    counting = Term(LINE, lambda u: (seen.append(0), u - table["a"])[1])
    level, table["b"] = 3, 2
    assert at_zero(Problem(LINE, "u", {"only": late, "other": counting})) == -3


def test_a_hard_constraint_in_a_loop_is_refused_too(untrained):
    networks = [Constrained(MLP((2,)), u=lambda u, x: x * u + end) for end in (1, 2)]  # noqa: B023
    with pytest.raises(ValueError, match="constraint on 'u' reads the outer variable 'end'"):
        untrained(problem_of(lambda u: u), networks[0])


def test_boosting_keeps_the_equation_after_an_outer_variable_has_changed():
    level = 1.0
    terms = {"only": Term(LINE, lambda u: u - level), "k": Term(LINE, lambda u, k: k - u)}
    problem = Problem(LINE, "u", terms, unknowns={"k": 0})
    level = 50.0
    solution = boost(problem, [MLP((2,))] * 2, optax.adam(0.05), steps=300, points={"only": 9})
    assert solution.unknowns["k"] == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(
    ("residual", "message"),
    [
        (lambda u: u - np.random.normal(), "random number.*column of Points"),  # noqa: NPY002
        (lambda u: u - np.random.default_rng().random(3).sum(), "random number"),
        (lambda u: jnp.mean(u**2) - 1, "mean, sum.*For an integral"),
        (lambda u: u.max() - 1, "single number"),
        (lambda u_x: jnp.linalg.norm(u_x), "single number"),
        (lambda u: jnp.std(u) - 1, "single number"),
    ],
)
def test_what_cannot_hold_point_by_point_is_refused(residual, message):
    with pytest.raises(ValueError, match=f"Term 'only'.*{message}"):
        problem_of(residual)


def test_a_sum_over_a_table_is_welcome():
    assert at_zero(problem_of(lambda u, x: u - jnp.sum(jnp.cos(np.arange(3) * x)))) == -3


@pytest.mark.parametrize("kind", ["constants", "unknowns"])
def test_the_micro_sign_is_a_name(kind):
    micro = "\N{MICRO SIGN}"
    problem = problem_of(eval(f"lambda u, {micro}: u - {micro}"), **{kind: {micro: 2.0}})
    assert list(getattr(problem, kind)) == [micro]
    values = {"\N{GREEK SMALL LETTER MU}": 2.0} if kind == "unknowns" else {}
    assert check(problem, u=lambda x: 2 + 0 * x, **values)


def test_a_field_may_have_the_micro_sign_too():
    micro, time = "\N{MICRO SIGN}", Box(t=(0, 1))
    terms = {"law": Term(time, eval(f"lambda {micro}, {micro}_t: {micro}_t + {micro}"))}
    solution = march(Problem(time, [micro], terms), MLP((2,)), optax.sgd(0), windows=2, steps=1)
    assert list(solution(t=0.7)) == [micro] and solution.verdict.errors[micro] > 0


def work(problem, network):
    return train(problem, network, optax.adam(1e-2), steps=5)


def test_problems_and_solutions_cross_to_a_worker_and_back(tmp_path):
    problems = [problem_of(lambda u_x, x: u_x - level * jnp.sin(x)) for level in (1, 2)]  # noqa: B023
    network = Constrained(MLP((3,)), u=lambda u, x: x * u)
    call = partial(train, problems[0], network, GaussNewton(), steps=5)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        there = pool.submit(call).result()
    assert there(x=0.3)["u"] == pytest.approx(call()(x=0.3)["u"], rel=1e-9)
    save(there, tmp_path / "there.npz")
    assert load(tmp_path / "there.npz", problems[0], network)(x=0.3) == there(x=0.3)


def test_copies_and_pickles_are_the_same_solution(tmp_path):
    network = Constrained(MLP((3,), lambda z: z * jnp.tanh(z)), u=lambda u, x: x * u)
    solution = work(problem_of(lambda u_x, x: u_x - jax.nn.softplus(x)), network)
    for twin in (copy.deepcopy(solution), pickle.loads(pickle.dumps(solution))):
        assert twin(x=0.3)["u"] == solution(x=0.3)["u"]
        assert twin.problem.expressions == solution.problem.expressions
        assert twin.problem.replace().expressions == solution.problem.expressions
        save(twin, tmp_path / "twin.npz")


def test_a_pickle_refuses_to_become_another_equation():
    settings = types.SimpleNamespace(level=1)
    problem = problem_of(lambda u: u - settings.level)
    settings.level = 2
    with pytest.raises(ValueError, match="Term 'only' is not what it was"):
        pickle.loads(pickle.dumps(problem))
