import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from pinnlib import (
    MLP,
    Box,
    Problem,
    Term,
    drift,
    gallery,
    kernel_traces,
    tangent_kernel,
    train,
)

BOX = Box(x=(-1, 1))
SYSTEM = Problem(
    BOX,
    ["u", "v"],
    {
        "pde": Term(BOX, lambda u, u_xx, v_x, k: (u_xx + k * u**2, v_x - u)),
        "end": Term(BOX.at(x=1), lambda v: v),
    },
    unknowns={"k": 1.0},
)


def brute_force(solution):
    def residuals(params):
        w1, b1, w2, b2, k = params
        u, v = (lambda x, i=i: (w2 @ jnp.tanh(w1[:, 0] * x + b1) + b2)[i] for i in (0, 1))
        x = solution.points["pde"]["x"]
        first = jax.vmap(lambda x: jax.grad(jax.grad(u))(x) + k * u(x) ** 2)(x)
        return jnp.hstack([first, jax.vmap(lambda x: jax.grad(v)(x) - u(x))(x), v(1.0)])

    r, parts = jax.jit(lambda p: (residuals(p), jax.jacrev(residuals)(p)))(solution.parameters)
    jacobian = np.hstack([part.reshape(len(r), -1) for part in parts])
    return jacobian @ jacobian.T, r


def test_kernel_blocks_spectra_and_traces_match_brute_force(untrained, float64, monkeypatch):
    monkeypatch.setattr(
        "pinnlib._methods.ntk.CHUNK_ENTRIES", 100
    )  # several chunks, the last one padded
    network = MLP((6,), initializer="lecun_bias")
    solution = untrained(SYSTEM, network, points={"pde": 7}, weights={"end": 3})
    (matrix, residuals), kernel = brute_force(solution), tangent_kernel(solution)
    np.testing.assert_allclose(kernel.matrix, matrix, atol=1e-12)
    np.testing.assert_allclose(kernel.residuals, residuals)
    np.testing.assert_allclose(kernel.weights, [1 / 7] * 14 + [3])
    np.testing.assert_allclose(kernel.block("end", "pde"), matrix[14:, :14], atol=1e-12)
    np.testing.assert_allclose(
        kernel.spectrum("pde"), np.linalg.svdvals(matrix[:14, :14]), atol=1e-12
    )
    assert kernel_traces(solution) == pytest.approx(
        {"pde": matrix[:14, :14].trace(), "end": matrix[14, 14]}
    )


@pytest.mark.parametrize(("multiple", "stable"), [(0.98, True), (1.02, False)])
def test_the_step_limit_is_exact_for_a_linear_model(multiple, stable, untrained):
    problem = Problem(
        BOX, ["u"], {"a": Term(BOX, lambda u: u - 1), "b": Term(BOX, lambda u_x: u_x)}
    )
    rate = multiple * tangent_kernel(untrained(problem, MLP(()), weights={"a": 5})).step_limit
    run = train(problem, MLP(()), optax.sgd(rate), steps=300, weights={"a": 5}, snapshots=[0, 300])
    assert (run.history.total[-1] < run.history.total[0]) == stable
    moved = drift(run)
    assert moved.kernel.max() < 1e-12 and moved.parameters[0] == 0 < moved.parameters[1]


def test_drift_is_the_relative_change_in_the_spectral_norm(float64):
    run = train(SYSTEM, MLP((6,)), optax.adam(0.1), steps=5, points={"pde": 7}, snapshots=[0, 5])
    before, after = (brute_force(shot)[0] for shot in run.history.snapshots.values())
    expected = np.linalg.norm(after - before, 2) / np.linalg.norm(before, 2)
    assert drift(run).kernel[1] == pytest.approx(expected)


def test_a_kernel_too_large_is_refused_but_its_traces_are_not(untrained):
    solution = untrained(gallery.poisson().problem, points={"pde": 20_000})
    with pytest.raises(MemoryError, match=r"20,002 by 20,002.*kernel_traces"):
        tangent_kernel(solution)
    assert kernel_traces(solution)["pde"] > 0
    with pytest.raises(ValueError, match="no snapshots"):
        drift(solution)
