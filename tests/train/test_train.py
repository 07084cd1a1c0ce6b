import subprocess
import sys

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from pinnlib import (
    MLP,
    RAD,
    Box,
    GaussNewton,
    Points,
    Problem,
    Resample,
    Rule,
    Term,
    boost,
    gallery,
    march,
    train,
    train_and_settle,
)
from pinnlib._internal.precision import precision
from pinnlib._methods.stages import Deadline

CASE = gallery.poisson(1)
NET, LINE = MLP((8, 8)), Box(x=(0, 1))
CONSTANT = MLP((), initializer=lambda rng, n, m: (np.zeros((m, n)), np.ones(m)))


def at_centre(residual, **options):
    """A problem in one number: the bias of CONSTANT, which starts at 1."""
    return Problem(LINE, ["u"], {"only": Term(LINE.at(x=0.5), residual, **options)})


def test_gradient_descent_follows_its_closed_form():
    options = {"steps": 1500, "weights": {"only": 2}, "snapshots": [0, 7, 1500]}
    solution = train(at_centre(lambda u: u), CONSTANT, optax.sgd(1e-3), **options)
    expected = (1 - 4e-3) ** np.arange(1501)
    np.testing.assert_allclose(solution.history.losses["only"], expected**2, rtol=1e-10)
    for step, snapshot in solution.history.snapshots.items():
        assert snapshot(x=0.5)["u"] == pytest.approx(expected[step])
    assert list(solution.history.snapshots) == [0, 7, 1500]
    assert solution.history.outcome == "finished"


def test_noise_sets_the_default_weight():
    solution = train(at_centre(lambda u: u, noise=0.5), CONSTANT, optax.sgd(0.01), steps=1)
    assert solution(x=0.5)["u"] == pytest.approx(1 - 0.01 * 2 * 4)


@pytest.mark.parametrize(
    ("optimizer", "dtype"),
    [
        (optax.adamw(optax.cosine_decay_schedule(1e-2, 600)), "float32"),
        (optax.chain(optax.clip_by_global_norm(1), optax.sgd(1e-2, momentum=0.9)), "float64"),
        (optax.lbfgs(), "float64"),
    ],
)
def test_any_optax_optimizer(optimizer, dtype):
    solution = train(CASE.problem, NET, optimizer, steps=600, dtype=dtype)
    assert CASE.error(solution) < 0.05
    assert solution(x=0.5)["u"].dtype == np.float64


def test_a_user_written_network_trains():
    network = eqx.nn.MLP(1, "scalar", 8, 2, jnp.tanh, key=jax.random.key(0))
    assert CASE.error(train(CASE.problem, network, GaussNewton(), steps=40)) < 1e-4


def test_the_seed_decides_the_run_and_chunking_does_not(monkeypatch):
    run = lambda seed: train(
        CASE.problem, NET, optax.adam(1e-2), steps=60, rules=[RAD(period=7)], seed=seed
    )
    first, other = run(0), run(1)
    monkeypatch.setattr("pinnlib._train.run.CHUNK_SECONDS", 1e-9)
    np.testing.assert_array_equal(run(0).history.total, first.history.total)
    assert other.history.total[-1] != first.history.total[-1]


def test_new_constants_weights_seeds_and_steps_do_not_recompile(compilations):
    def run(a, seed):
        options = {"weights": {"left": a}, "rules": [RAD(k=a)], "seed": seed}
        return train(
            gallery.poisson(a).problem, MLP((7,)), optax.adam(1e-3), steps=5 * a, **options
        )

    run(1, 0)
    assert any("run" in name for name in compilations)
    compilations.clear()
    run(2, 1)
    assert compilations == []


def test_a_changed_outer_variable_is_not_served_from_the_cache():
    outer = {}

    def residual(u):
        return u - outer["target"]

    for target in (2.0, np.array(3.0), 3.0 + 1e-9):
        outer["target"] = target
        problem = at_centre(residual)
        outer["target"] = None  # the problem has captured it already
        assert train(problem, CONSTANT, optax.sgd(0.5), steps=1)(x=0.5)["u"] == target


def test_an_outer_table_serves_both_precisions_in_full():
    table = np.array([0.1, 0.3])
    problem = at_centre(lambda u, x: u - jnp.interp(x, np.array([0, 1]), table))
    for dtype, tolerance in [("float32", 1e-6), ("float64", 1e-15), ("float32", 1e-6)]:
        solution = train(problem, CONSTANT, optax.sgd(0.5), steps=1, dtype=dtype)
        assert abs(solution(x=0.5)["u"] - 0.2) < tolerance


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.optimised
def test_elementary_functions_are_right_inside_the_compiled_loop(dtype, untrained):
    x, names = np.linspace(0.01, 0.99, 333), ["arctan", "arcsin", "tan", "exp", "log", "sinh"]
    term = lambda f: Term(
        Points(x=x, y=getattr(np, f)(x)), lambda u, x, y: u + getattr(jnp, f)(x) - y - 1
    )
    problem = Problem(LINE, ["u"], {name: term(name) for name in names})
    assert untrained(problem, CONSTANT, dtype=dtype).history.total[0] < 1e-12


def test_going_on_from_a_solution():
    half = train(CASE.problem, NET, optax.sgd(1e-3), steps=10)
    rest = train(CASE.problem, half, optax.sgd(1e-3), steps=10)
    whole = train(CASE.problem, NET, optax.sgd(1e-3), steps=20)
    np.testing.assert_allclose(half.history.then(rest.history).total, whole.history.total)


def test_a_user_written_rule_runs_on_its_period():
    class Double(Rule):
        period: int = 2

        def update(self, objective, params, batch, state, key):
            return batch.replace(term_weights={"only": 2 * batch.term_weights["only"]}), state

    solution = train(at_centre(lambda u: u), CONSTANT, optax.sgd(0.05), steps=5, rules=[Double()])
    assert solution(x=0.5)["u"] == pytest.approx(0.9**2 * 0.8**2 * 0.6)


@pytest.mark.parametrize("steps", [4, 100])
@pytest.mark.parametrize("chunk_seconds", [1e-9, 10])
def test_divergence_keeps_the_last_good_state(steps, chunk_seconds, monkeypatch):
    monkeypatch.setattr("pinnlib._train.run.CHUNK_SECONDS", chunk_seconds)
    with pytest.warns(UserWarning, match="step 3: one step later the loss of 'only'"):
        solution = train(at_centre(lambda u: jnp.sqrt(u)), CONSTANT, optax.sgd(0.3), steps=steps)
    assert solution.history.outcome == "diverged"
    assert solution(x=0.5)["u"] == pytest.approx(0.1)
    np.testing.assert_allclose(solution.history.total, [1, 0.7, 0.4, 0.1])


def test_ctrl_c_keeps_the_state():
    def press(losses):
        raise KeyboardInterrupt

    with pytest.warns(UserWarning, match="step 50: Ctrl-C"):
        solution = train(at_centre(lambda u: u), CONSTANT, optax.sgd(0.01), steps=999, stop=press)
    assert solution(x=0.5)["u"] == pytest.approx(0.98**50)


def test_a_time_limit_ends_the_run():
    solution = train(CASE.problem, NET, optax.sgd(1e-3), steps=10**9, max_seconds=1e-6)
    assert solution.history.outcome == "timed out"


@pytest.mark.parametrize(
    ("residual", "where"),
    [(lambda u, x: u / x, "x=0 is inf"), (lambda u, x: u + jnp.log(0.75 - x), "x=1 is nan")],
)
def test_a_residual_that_is_not_finite_at_the_start(residual, where):
    problem = Problem(LINE, ["u"], {"odd": Term(Points(x=[0.5, 0, 1]), residual)})
    with pytest.raises(ValueError, match=f"Term 'odd'.*{where}"):
        train(problem, CONSTANT, optax.sgd(0.1), steps=10)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"points": {"ped": 10}}, "Did you mean 'pde'"),
        ({"points": {"pde": 0}}, "at least 1"),
        ({"points": {"pde": Points(x=[2])}}, "outside"),
        ({"points": 100}, "points must map"),
        ({"weights": {"pde": -1}}, "negative"),
        ({"steps": 2.5}, "whole number"),
        ({"dtype": "float16"}, "float32"),
        ({"rules": RAD()}, "list of rules"),
        ({"rules": [RAD(terms=["left"])]}, "'left'"),
        ({"optimizer": optax.adam}, "Expected an optimiser"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        train(CASE.problem, NET, **{"optimizer": optax.sgd(0.1), "steps": 1, **options})


def test_a_device_without_float64_is_named(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
    with pytest.raises(RuntimeError, match=r"float64.*tpu.*JAX_PLATFORMS=cpu"):
        train(CASE.problem, NET, optax.sgd(0.1), steps=1)


def test_matrix_products_on_an_accelerator_ask_for_full_precision(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    with precision("float32"):
        network = NET.init(np.random.default_rng(0), 5, 1)
        program = jax.jit(jax.grad(lambda x: network(x)[0])).lower(np.ones(5)).as_text()
    products = [line for line in program.splitlines() if "dot_general" in line]
    assert products and all("HIGHEST" in line for line in products)


def test_importing_changes_no_setting_and_loads_no_plotting():
    script = (
        "import sys, jax, optax, equinox; before = dict(jax.config.values); import pinnlib;"
        "assert before == dict(jax.config.values); assert 'matplotlib' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("shape", [(1, 300), (200, 300)])
@pytest.mark.optimised
def test_matrix_products_have_full_precision_whatever_jax_was_told(shape):
    rng = np.random.default_rng(0)
    a, b = np.float32(rng.random(shape)), np.float32(rng.random((300, 500)))
    with jax.default_matmul_precision("bfloat16"), precision("float32"):
        np.testing.assert_allclose(jax.jit(jnp.matmul)(a, b), np.float64(a) @ b, rtol=5e-6)


@pytest.mark.parametrize(
    "optimizer",
    [
        optax.noisy_sgd(0.1, key=0),
        optax.chain(optax.add_noise(0.01, 0.55, key=jax.random.key(1)), optax.sgd(0.1)),
        optax.MultiSteps(optax.sgd(0.1), 2).gradient_transformation(),
        optax.sgd(0.1, momentum=0.5, accumulator_dtype=jnp.bfloat16),
    ],
)
def test_transformations_with_random_keys_or_inner_states_train_and_resume(optimizer):
    go = lambda **more: train(at_centre(lambda u: u), CONSTANT, optimizer, **more)
    whole, resumed = go(steps=60), go(steps=60, resume=go(steps=25))
    assert abs(whole(x=0.5)["u"]) < 0.05 and resumed(x=0.5) == whole(x=0.5)


@pytest.mark.parametrize(
    ("optimizer", "message"),
    [
        (optax.lookahead(optax.sgd(0.1), 5, 0.5), "lookahead"),
        (optax.contrib.sophia(0.1), "sophia"),
        (optax.MultiSteps(optax.sgd(0.1), 2), "gradient_transformation"),
    ],
)
def test_transformations_with_another_calling_convention_are_refused(optimizer, message):
    with pytest.raises(TypeError, match=message):
        train(CASE.problem, NET, optimizer, steps=1)


def test_numpy_scalars_among_a_networks_settings_are_not_parameters(untrained):
    network = MLP((3,), first_gain=np.float64(2), ntk_scaling=np.False_)
    assert len(untrained(CASE.problem, network).parameters) == 4


def test_the_last_loss_is_on_the_solutions_own_points():
    problem = Problem(LINE, ["u"], {"fit": Term(LINE, lambda u, x: u - x)})
    options = {"steps": 4, "snapshots": [2], "points": {"fit": 3}, "rules": [Resample(2)]}
    whole = train(problem, NET, optax.sgd(0.1), **options)
    for solution in (whole, whole.history.snapshots[2]):
        x = solution.points["fit"]["x"]
        assert solution.history.total[-1] == pytest.approx(np.mean((solution(x=x)["u"] - x) ** 2))


def test_settling_keeps_the_given_memory():
    newton, options = GaussNewton(memory=0.7), {"rules": [Resample(1)], "points": {"pde": 20}}
    settled = train_and_settle(CASE.problem, MLP((3,)), newton, steps=10, **options)
    plain = train(CASE.problem, MLP((3,)), newton, steps=8, **options)
    np.testing.assert_allclose(settled.history.total[:8], plain.history.total[:8])


def test_the_stages_of_boosted_windows_share_the_time(monkeypatch):
    given = []

    def spy(*arguments, max_seconds, **options):
        given.append(max_seconds)
        return train(*arguments, **options)

    monkeypatch.setattr("pinnlib._methods.boosting.train", spy)
    monkeypatch.setattr(Deadline, "elapsed", property(lambda self: 0.0))
    options = {"windows": 2, "steps": 1, "fit": boost, "warm_start": False, "max_seconds": 60}
    span = Box(t=(0, 1))
    terms = {"law": Term(span, lambda u_t: u_t), "start": Term(span.at(t=0), lambda u: u)}
    march(Problem(span, ["u"], terms), [CONSTANT] * 3, optax.sgd(0), **options)
    assert given[:3] == [10, 15, 30]
