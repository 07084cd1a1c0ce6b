"""What the residuals imply for the fields: the problem, linearised about a solution.

With J the Jacobian of the residuals r and F that of the fields, one more Gauss-Newton step would
change the fields by -F J⁺ r. The same map turns any other residuals into errors: r with its signs
shuffled, the noise of measurements, or the error handed over by an earlier window.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import equinox as eqx
import jax
import numpy as np
import scipy.linalg

from .._internal.formulas import taking
from .._internal.precision import cast, precision
from .._methods.gauss_newton import reading_divisors
from .._networks.ansatz import Model
from .._problem.problem import HANDOVER, Problem, Term
from .._problem.region import Columns, Points, Region
from .._train.objective import CHUNK_ENTRIES, Objective, Params, Table, count_parameters, in_chunks
from .noise import unbiased
from .residuals import Miss, Survey
from .scales import noise_weights

DIRECTIONS = 1500  # parameters that take part; more add little but cost
PROBES, SHUFFLES, MOST_DATA = 512, 8, 20_000
HANDOVER_SHARE, NOISY_SHARE = 1e-6, 1e-2
DOUBTFUL = (3e-4, 0.1)
_FIELDS = " fields"


@dataclass(frozen=True)
class Sensitivity:
    """Mean squares of the errors in each field, shape (fields,), from each source.

    Attributes:
        correction: One more step.
        scatter: Residuals of the same sizes with random signs, which stand for the part of the
            residual that the network cannot take up.
        noise: The noise of measurements.
        inherited: The errors of all earlier windows.
        looseness: For each field, the largest ratio of a change in it to the change in the
            residuals, both in units of their rows of the Jacobian.
        unknown_looseness: The same for each unknown.
        standard_errors: Of the unknowns.
        left_over: For each term, the share of its squared residual that the step would leave.
        fitted: For each noisy term, the degrees of freedom that the fit uses, by component.
        steps: The changes of the parameters behind all of these but the noise, for the next window.
    """

    correction: np.ndarray
    scatter: np.ndarray
    noise: np.ndarray
    inherited: np.ndarray
    looseness: np.ndarray
    unknown_looseness: dict[str, float]
    standard_errors: dict[str, float]
    left_over: dict[str, float]
    fitted: dict[str, np.ndarray]
    steps: np.ndarray
    model: Model


def sensitivity(
    problem: Problem, model: Model, found: Survey, trained: Table, earlier: Sensitivity | None
) -> Sensitivity:
    """Linearise on fresh points and on some that training chose, which can resolve a thin layer.

    One point next to a singularity can inflate the estimate, while a real error shows on every
    draw of points. So a doubtful estimate is the smallest of three.
    """
    size = lambda one: np.max(
        np.sqrt(one.correction + one.scatter + one.inherited) / found.variation
    )
    with np.errstate(all="ignore"):  # a run that diverged overflows, and is then not trusted
        draws = [_once(problem, model, found, trained, earlier, 0)]
        if DOUBTFUL[0] < size(draws[0]) < DOUBTFUL[1]:
            draws += [_once(problem, model, found, trained, earlier, seed) for seed in (1, 2)]
        return min(draws, key=size)


def _once(
    problem: Problem,
    model: Model,
    found: Survey,
    trained: Table,
    earlier: Sensitivity | None,
    seed: int,
) -> Sensitivity:
    rng, names = np.random.default_rng(seed), list(found.misses)
    points = {
        n: _choose(problem, n, found.misses.get(n), trained.get(n), rng) for n in problem.terms
    }
    points[_FIELDS] = {name: column[:PROBES] for name, column in found.inside.items()}
    probe = Term(problem.domain, taking(list(problem.fields), lambda *fields: fields))
    residuals, gradients = _linearized(problem.with_term(_FIELDS, probe), model, points)
    fields = gradients.pop(_FIELDS)
    weights, readings = noise_weights(problem), problem.readings
    means = {n: np.sum(gradients[n] ** 2, axis=0).mean(axis=1) for n in names if n in readings}
    divisors = reading_divisors(readings, dict.fromkeys(means, 1.0) | weights, means)
    factors, shrink = {}, 1.0
    for name in names:
        used, norms = problem.used.get(name), np.sum(gradients[name] ** 2, axis=0)
        real = np.arange(norms.shape[1]) < (used or np.inf)
        norms = np.maximum(norms, np.median(norms[:, real], axis=1, keepdims=True))
        norms, share = divisors.get(name, norms), weights.get(name, 1) * real / real.sum()
        if isinstance(place := problem.terms[name].place, Points):
            shrink = min(shrink, len(real) / len(place))
        else:  # a point that was likelier to be chosen stands for less of the place
            share = share / _chance(residuals[name], found.misses[name])
        factors[name] = np.sqrt(share / np.where(norms > 0, norms, np.inf))

    def stacked(rows: Mapping[str, Any]) -> np.ndarray:
        parts = [factors[name] * rows.get(name, 0) for name in names]
        return np.concatenate([p.reshape(*p.shape[:-2], -1) for p in parts], axis=-1)

    noises = {name: readings[name][:, None] for name in names if name in weights}
    jacobian, exact = stacked(gradients), {n: residuals[n] for n in names if n not in noises}
    gram = jacobian @ jacobian.T
    factor = as_trained = _cholesky(gram)
    if noises:  # one draw of points leaves the equations slack, which noise must not take up
        factors |= {name: np.sqrt(NOISY_SHARE) * factors[name] for name in noises}
        jacobian = stacked(gradients)
        factor = _cholesky(gram := jacobian @ jacobian.T)
    whiten = lambda a: scipy.linalg.solve_triangular(as_trained, a, lower=True, check_finite=False)
    solve = lambda b: scipy.linalg.cho_solve((factor, True), b, check_finite=False)
    fitted = {}
    for name in noises:
        rows = gradients[name] * factors[name]
        fitted[name] = np.array([np.sum(c * solve(c)) for c in np.moveaxis(rows, 1, 0)])
        if name in problem.estimated:
            noises[name] = unbiased(found.misses[name], fitted[name])[:, None]
    signs = rng.choice([-1.0, 1.0], (SHUFFLES, jacobian.shape[1]))
    own = solve(jacobian @ np.vstack([stacked(residuals), signs * stacked(exact)]).T)
    handed = 0 * own
    if earlier is not None:
        before = _linearized(problem, earlier.model, {HANDOVER: points[HANDOVER]})[1][HANDOVER]
        shifts = np.tensordot(earlier.steps.T, before, 1) * factors[HANDOVER]
        rows = (gradients[HANDOVER] * factors[HANDOVER]).reshape(len(gram), -1)
        # What is handed on must obey the equations first, so that they can damp it.
        yielding = _cholesky(gram, (1 - HANDOVER_SHARE) * rows @ rows.T)
        targets = HANDOVER_SHARE * rows @ shifts.reshape(len(shifts), -1).T
        handed = scipy.linalg.cho_solve((yielding, True), targets, check_finite=False)

    squares = lambda steps: np.mean(np.tensordot(steps.T, fields, 1) ** 2, axis=2)
    spread = stacked(noises) * np.sqrt(shrink)
    noisy = as_trained.T @ solve(jacobian[:, spread > 0] * spread[spread > 0])
    whitened = [whiten(rows) / np.sqrt(PROBES) for rows in np.moveaxis(fields, 1, 0)]
    sizes = np.sqrt(np.mean(np.sum(fields**2, axis=0), axis=1))

    def left_over(name: str) -> float:
        after = residuals[name] - np.tensordot(own[:, 0], gradients[name], 1)
        before = np.sum((factors[name] * residuals[name]) ** 2)
        # A term that no parameter moves has no weight here, and keeps all of its residual.
        return float(np.sum((factors[name] * after) ** 2) / before) if before else 1.0

    # The unknowns are the last parameters, in the order of their names.
    unknowns = sorted(problem.unknowns)
    last = np.eye(len(gram))[:, len(gram) - len(unknowns) :]
    # Readings share one spread. Elsewhere a singular corner must not speak for all points.
    tables = [n for n in names if isinstance(problem.terms[n].place, Points)]
    pooled = {n: np.sqrt(np.mean(residuals[n] ** 2)) for n in tables}
    deviations = stacked(residuals | pooled | noises)
    errors = np.sqrt(shrink) * np.linalg.norm(solve(last).T @ jacobian * deviations, axis=1)
    if noises and shrink == 1:  # an unfinished fit must not hide behind narrow intervals
        errors = np.hypot(errors, last.T @ own[:, 0])
    errors *= [model.unknown_scales.value[name] for name in unknowns]
    # Rows are divided by their gradients, so a network with large ones would make all look loose.
    # Rounding holds a free unknown near 1e7, which must stay above the limit.
    loose = np.linalg.norm(whiten(last), axis=0) / np.clip(np.min(sizes / found.variation), 1, 1e3)
    return Sensitivity(
        correction=squares(own)[0],
        scatter=squares(own)[1:].mean(axis=0),
        noise=np.array([np.sum((rows.T @ noisy) ** 2) for rows in whitened]),
        inherited=squares(handed)[0] + squares(handed)[1:].mean(axis=0),
        looseness=np.array([_norm(w) / (s or 1) for w, s in zip(whitened, sizes, strict=True)]),
        unknown_looseness=dict(zip(unknowns, loose.tolist(), strict=True)),
        standard_errors=dict(zip(unknowns, errors.tolist(), strict=True)),
        left_over={name: left_over(name) for name in names},
        fitted=fitted,
        steps=own + handed,
        model=model,
    )


def _choose(
    problem: Problem, name: str, miss: Miss | None, trained: Columns | None, rng: Any
) -> Columns:
    """A term's points. Their number depends on its place alone, so that windows compile once."""
    place, names = problem.terms[name].place, problem.domain.names
    if isinstance(place, Points):
        rows = np.sort(rng.permutation(len(place))[:MOST_DATA])
        return {column: values[rows] for column, values in place.columns.items()}
    assert isinstance(place, Region)
    count = (1, 256, 768)[min(len(place.free), 2)] * (3 if place.free == names else 1)
    if miss is None:
        return place.from_unit(rng.random((len(names), count)))
    chance = _chance(miss.residuals, miss)
    old = rng.permutation(len(trained[names[0]]))[: count // 3] if trained else np.zeros(0, int)
    new = rng.choice(len(chance), count - len(old), replace=False, p=chance / chance.sum())
    return {c: np.append(miss.points[c][new], (trained or miss.points)[c][old]) for c in names}


def _cholesky(gram: np.ndarray, less: Any = 0) -> np.ndarray:
    """Of ``gram - less``, whose rounding error is that of ``gram``, however little is left."""
    rounding = 8 * np.finfo(float).eps * gram.trace() + 1e-300
    shifted = gram - less + rounding * np.eye(len(gram))
    return scipy.linalg.cholesky(shifted, lower=True, check_finite=False)


def _chance(residuals: np.ndarray, miss: Miss) -> np.ndarray:
    """RAD's density, kept within bounds."""
    ratio = np.linalg.norm(residuals, axis=0) / np.sqrt(miss.squares).mean()
    return 1 + np.nan_to_num(ratio).clip(max=1e6)


def _linearized(problem: Problem, model: Model, points: Table) -> Any:
    """Each term's residuals, and their gradients in up to ``DIRECTIONS`` of the parameters."""
    with precision("float64"):
        objective, params = cast(Objective.split(problem, model), np.float64)
        size = count_parameters(params)
        # Always the last ones, which are the output layer and the unknowns.
        others = np.random.default_rng(0).permutation(max(size - 100, 0))[: DIRECTIONS - 100]
        chosen = np.append(np.sort(others), np.arange(size)[-100:]) if size > DIRECTIONS else None
        found = jax.device_get(_rows(objective, params, dict(points), chosen))
    return jax.tree.map(lambda a: a if np.isfinite(a.sum()) else np.nan_to_num(a, posinf=0), found)


@eqx.filter_jit
def _rows(objective: Objective, params: Params, points: Table, chosen: Any) -> Any:
    if chosen is None:
        return objective.jacobians(params, points)
    gradients, size = {}, max(1, CHUNK_ENTRIES // count_parameters(params))
    for name, table in points.items():

        def some(part: Columns, name: str = name) -> Any:
            rows = objective.jacobians(params, {name: part})[1][name][chosen]
            return rows.reshape(-1, rows.shape[-1])

        rows = in_chunks(some, table, size)
        gradients[name] = rows.reshape(len(chosen), -1, rows.shape[-1])
    return objective.residuals(params, points), gradients


def _norm(matrix: np.ndarray) -> float:
    """The largest singular value, by power iteration."""
    vector = np.random.default_rng(0).normal(size=matrix.shape[1:])
    for _ in range(10):
        vector = matrix.T @ (matrix @ vector)
        vector /= np.linalg.norm(vector) or 1
    return float(np.linalg.norm(matrix @ vector))
