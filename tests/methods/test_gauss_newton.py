import jax
import numpy as np
import pytest

from pinnlib import MLP, Box, GaussNewton, Points, Problem, Term, gallery, train

NAMES = [f"x{i}" for i in range(4)]
LINEAR = MLP((), initializer=lambda rng, n, m: (np.zeros((m, n)), np.zeros(m)))


def regression(rows):
    """A linear least-squares problem, with its design matrix and targets."""
    rng = np.random.default_rng(0)
    x, y = rng.uniform(-1, 1, (4, rows)), rng.normal(size=rows)
    data = Points(**dict(zip(NAMES, x, strict=True)), y=y)
    problem = Problem(
        Box(**dict.fromkeys(NAMES, (-1, 1))), ["u"], {"fit": Term(data, lambda u, y: u - y)}
    )
    return problem, np.vstack([x, np.ones(rows)]).T, y


def parameters(solution):
    layer = solution.model.ansatz.branches[0].network.layers[0]
    return np.append(layer.weight, layer.bias)


@pytest.mark.parametrize("rows", [3, 12], ids=["dual", "primal"])
@pytest.mark.parametrize("scale_rows", [False, True])
@pytest.mark.parametrize("kind", ["readings", "equation"])
def test_one_step_is_the_damped_least_squares_solution(rows, scale_rows, kind):
    """Readings share one divisor, which leaves the step as it is."""
    (problem, jacobian, y), points = regression(rows), None
    if kind == "equation":
        problem = problem.replace(terms={"fit": Term(problem.domain, lambda u, x0: u - x0**2)})
        points = {"fit": Points(**dict(zip(NAMES, jacobian.T, strict=False)))}
        y = jacobian[:, 0] ** 2
    if scale_rows and kind == "equation":
        diagonal = (jacobian**2).sum(axis=1)
        factor = np.maximum(diagonal, np.median(diagonal)) ** -0.5
        jacobian, y = factor[:, None] * jacobian, factor * y
    mu = 0.1 * (jacobian**2).sum() / min(jacobian.shape)
    expected = np.linalg.solve(jacobian.T @ jacobian + mu * np.eye(5), jacobian.T @ y)
    method = GaussNewton(scale_rows=scale_rows, damping=0.1)
    solution = train(problem, LINEAR, method, steps=1, points=points)
    np.testing.assert_allclose(parameters(solution), expected, rtol=1e-10)


def test_memory_adds_the_last_gram_matrix():
    problem, jacobian, y = regression(12)
    gram, theta = jacobian.T @ jacobian, np.zeros(5)
    for matrix, damping in [(gram, 1), (1.5 * gram, 1 / 3)]:
        damped = matrix + damping * np.trace(matrix) / 5 * np.eye(5)
        theta += np.linalg.solve(damped, jacobian.T @ (y - jacobian @ theta))
    solution = train(problem, LINEAR, GaussNewton(memory=0.5), steps=2)
    np.testing.assert_allclose(parameters(solution), theta, rtol=1e-10)


def test_it_stops_at_the_minimum_and_says_why():
    problem, jacobian, y = regression(12)
    solution = train(problem, LINEAR, GaussNewton(), steps=500)
    assert solution.history.outcome == "stalled" and "no damping" in solution.history.message
    np.testing.assert_allclose(parameters(solution), np.linalg.lstsq(jacobian, y)[0], rtol=1e-6)


def test_the_loss_never_rises_and_corrections_speed_it_down():
    problem, network = gallery.poisson(2).problem, MLP((20, 20))
    run = lambda c: train(
        problem, network, GaussNewton(corrections=c), steps=60, points={"pde": 500}
    )
    plain, corrected = run(0).history.total, run(4).history.total
    assert (np.diff(corrected) <= 0).all()
    assert corrected[-1] < plain[-1] / 10


def test_a_jacobian_too_large_is_refused():
    with pytest.raises(MemoryError, match=r"GiB.*fewer points"):
        train(gallery.burgers().problem, MLP((500, 500)), GaussNewton(), steps=1)


@pytest.mark.parametrize("scale_rows", [False, True])
def test_summing_over_chunks_changes_nothing(scale_rows, monkeypatch):
    def run():
        jax.clear_caches()
        optimizer = GaussNewton(scale_rows=scale_rows, memory=0.5)
        return train(
            gallery.burgers().problem, MLP((4, 4)), optimizer, steps=6, points={"pde": 301}
        )

    whole = run().history.total
    monkeypatch.setattr("pinnlib._methods.gauss_newton.WHOLE_ENTRIES", 0)
    monkeypatch.setattr("pinnlib._methods.gauss_newton.CHUNK_ENTRIES", 3000)
    np.testing.assert_allclose(run().history.total, whole, rtol=1e-7)
