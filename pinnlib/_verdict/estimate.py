"""What the residuals imply for the fields.

With J the Jacobian of the residuals r and F that of the fields, one more Gauss-Newton step would
change the fields by -F J⁺ r. The same map turns any other residuals into errors: r with its signs
shuffled, the noise of measurements, or the error handed over by an earlier window.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import scipy.linalg
from numpy.random import Generator

from .._internal.aliases import Columns, Tables
from .._internal.bounds import ends_of, forces
from .._methods.row_scaling import floored, reading_divisors, row_factors
from .._methods.windows import HANDOVER
from .._networks.ansatz import Model
from .._patches.values import FIELDS, with_fields_term
from .._problem.problem import Problem
from .._problem.readings import readings
from .limits import LINEARISATION
from .linearisation import chance, chosen_points, field_variances, linearised
from .noise import unbiased
from .residuals import Survey
from .scales import noise_weights

INHERITED = " inherited"  # beside the terms' parts in an error, that of the windows before
TINY = 1e-300  # keeps a matrix of zeros positive


@dataclass(frozen=True)
class Estimate:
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
        parts: For each term, the error that its residual would cause alone.
        steps: The changes of the parameters behind all of these but the noise, for the next window.
        covariance: What the noise leaves in the unknowns, in the problem's order ...
        variances: ... and in the fields, (fields, N), at points of shape (coordinates, N).
        is_staged: Whether the step is a stage of patches, whose estimate is a close one.
        stage: That stage's own fields, with the unknowns that it finds.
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
    parts: dict[str, np.ndarray]
    steps: np.ndarray
    model: Model
    covariance: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))
    variances: Callable[[np.ndarray], np.ndarray] | None = None
    is_staged: bool = False
    stage: Model | None = None


def estimate(
    problem: Problem, model: Model, found: Survey, trained: Tables, earlier: Estimate | None
) -> Estimate:
    """Linearise on fresh points and on some that training chose, which can resolve a thin layer.

    One point next to a singularity can inflate the estimate, while a real error shows on every
    draw of points. So a doubtful estimate is the smallest of three.
    """

    def draw(seed: int) -> Estimate:
        rng = np.random.default_rng(seed)
        return _System(problem, model, found, trained, rng).estimate(earlier, rng)

    def size(one: Estimate) -> float:
        return np.max(np.sqrt(one.correction + one.scatter + one.inherited) / found.variation)

    with np.errstate(all="ignore"):  # a run that diverged overflows, and is then not trusted
        draws = [draw(0)]
        if LINEARISATION.doubtful_from < size(draws[0]) < LINEARISATION.doubtful_to:
            draws += map(draw, range(1, LINEARISATION.draws))
        return min(draws, key=size)


class _System:
    """The scaled least-squares problem on one draw of points. ``jacobian`` is Jᵀ."""

    def __init__(
        self, problem: Problem, model: Model, found: Survey, trained: Tables, rng: Generator
    ) -> None:
        self.problem = problem
        self.model = model
        self.found = found
        self.names = list(found.terms)
        self.points = {
            name: chosen_points(problem, name, found.terms.get(name), trained.get(name), rng)
            for name in problem.terms
        }
        # The first probes of each field's own points, one lot after another.
        lots = list({id(table): table for table in found.own}.values())
        count = LINEARISATION.probes
        probes: Columns = {
            c: np.concatenate([lot[c][:count] for lot in lots]) for c in found.inside
        }
        probed = with_fields_term(problem)
        self.residuals, self.gradients = linearised(probed, model, self.points | {FIELDS: probes})
        by_lot = np.split(self.gradients.pop(FIELDS), len(lots), axis=2)
        its_lot = {id(lot): own for lot, own in zip(lots, by_lot, strict=True)}
        self.fields = np.stack([its_lot[id(t)][:, row] for row, t in enumerate(found.own)], axis=1)
        self.weights = noise_weights(problem)
        self.noisy = [name for name in self.names if name in self.weights]
        self.factors = self._row_factors()
        self._factorise()
        self.factor_as_trained = self.factor
        if self.noisy:
            for name in self.noisy:
                self.factors[name] = np.sqrt(LINEARISATION.noisy_share) * self.factors[name]
            self._factorise()

    def estimate(self, earlier: Estimate | None, rng: Generator) -> Estimate:
        fitted = {name: self._degrees_of_freedom(name) for name in self.noisy}
        noises = self._noises(fitted)
        own = self._steps(rng)
        handed = 0 * own if earlier is None else self._handed_steps(earlier)
        own_squares = self._mean_squares(own)
        handed_squares = self._mean_squares(handed)
        root = np.sqrt(LINEARISATION.probes)
        whitened = [self._whiten(rows) / root for rows in np.moveaxis(self.fields, 1, 0)]
        sizes = np.sqrt(np.mean(np.sum(self.fields**2, axis=0), axis=1))
        moves = self._moves(noises)
        covariance = moves @ moves.T
        return Estimate(
            correction=own_squares[0],
            scatter=own_squares[1:].mean(axis=0),
            noise=self._noise_squares(moves, whitened),
            inherited=handed_squares[0] + handed_squares[1:].mean(axis=0),
            looseness=np.array([_norm(w) / (s or 1) for w, s in zip(whitened, sizes, strict=True)]),
            unknown_looseness=self._unknown_looseness(sizes),
            standard_errors=self._standard_errors(noises, own[:, 0]),
            left_over={name: self._left_over(name, own[:, 0]) for name in self.names},
            fitted=fitted,
            parts=self._parts() | {INHERITED: handed_squares[0]},
            steps=own + handed,
            model=self.model,
            covariance=self._of_unknowns(covariance),
            variances=partial(field_variances, self.problem, self.model, covariance),
        )

    def _row_factors(self) -> dict[str, np.ndarray]:
        """As in training with scaled rows, but for points that were not drawn uniformly."""
        noises = readings(self.problem)
        diagonals = {name: np.sum(self.gradients[name] ** 2, axis=0) for name in self.names}
        means = {name: diagonals[name].mean(axis=1) for name in self.names if name in noises}
        divisors = reading_divisors(noises, dict.fromkeys(means, 1.0) | self.weights, means)
        factors = {}
        for name, diagonal in diagonals.items():
            mask = self.problem.terms[name].mask(diagonal.shape[1])
            shares = np.where(mask, self.weights.get(name, 1), 0) / mask.sum()
            if name in self.problem.regions:  # a likelier point stands for less of the place
                shares = shares / chance(self.residuals[name], self.found.terms[name])
            divisor = divisors[name] if name in divisors else floored(diagonal, mask)
            factors[name] = np.asarray(row_factors(shares, divisor))
        return factors

    def _factorise(self) -> None:
        self.jacobian = self._stacked(self.gradients)
        self.gram = self.jacobian @ self.jacobian.T
        self.factor = _cholesky(self.gram)

    def _stacked(self, rows: Mapping[str, np.ndarray]) -> np.ndarray:
        """Scale each term's (..., components, N), or zero if it is left out, and join them."""
        parts = [self.factors[name] * rows.get(name, 0) for name in self.names]
        return np.concatenate([part.reshape(*part.shape[:-2], -1) for part in parts], axis=-1)

    def _solve(self, targets: np.ndarray) -> np.ndarray:
        return scipy.linalg.cho_solve((self.factor, True), targets, check_finite=False)

    def _whiten(self, rows: np.ndarray) -> np.ndarray:
        factor = self.factor_as_trained
        return scipy.linalg.solve_triangular(factor, rows, lower=True, check_finite=False)

    def _mean_squares(self, steps: np.ndarray) -> np.ndarray:
        """Of each field's change under each step, shape (steps, fields)."""
        return np.mean(np.tensordot(steps.T, self.fields, 1) ** 2, axis=2)

    @property
    def _sampled_share(self) -> float:
        """Of the readings of the longest table, the share that takes part."""
        tables = self.problem.tables
        shares = [self.residuals[n].shape[1] / len(tables[n]) for n in self.names if n in tables]
        return min(shares, default=1.0)

    @property
    def _unknown_directions(self) -> np.ndarray:
        """A column for each unknown. They are the last parameters, in the order of their names."""
        size = len(self.gram)
        return np.eye(size)[:, size - len(self.problem.unknowns) :]

    @property
    def _unknown_scales(self) -> np.ndarray:
        return np.array([self.model.unknown_scales.value[k] for k in sorted(self.problem.unknowns)])

    def _within_bounds(self, step: np.ndarray) -> np.ndarray:
        names = sorted(self.problem.unknowns)
        directions = self._unknown_directions
        responses = self._solve(directions)
        now = np.array([self.model.scaled_unknowns[name] for name in names])
        lower, upper = ends_of(self.problem.bounds, names) / self._unknown_scales
        wanted = now - directions.T @ step  # a step is taken off
        return step - responses @ forces(directions.T @ responses, wanted, lower, upper)

    def _steps(self, rng: Generator) -> np.ndarray:
        """One more step, and then those for the noiseless residuals with random signs."""
        exact = {name: self.residuals[name] for name in self.names if name not in self.noisy}
        signs = rng.choice([-1.0, 1.0], (LINEARISATION.shuffles, self.jacobian.shape[1]))
        targets = np.vstack([self._stacked(self.residuals), signs * self._stacked(exact)])
        steps = self._solve(self.jacobian @ targets.T)
        if self.problem.bounds and np.isfinite(steps).all():
            steps[:, 0] = self._within_bounds(steps[:, 0])
        return steps

    def _parts(self) -> dict[str, np.ndarray]:
        targets = np.array([self._stacked({name: self.residuals[name]}) for name in self.names])
        squares = self._mean_squares(self._solve(self.jacobian @ targets.T))
        return dict(zip(self.names, squares, strict=True))

    def _handed_steps(self, earlier: Estimate) -> np.ndarray:
        """The steps that follow the errors which the window before hands over."""
        share = LINEARISATION.handover_share
        before = linearised(self.problem, earlier.model, {HANDOVER: self.points[HANDOVER]})
        factors = self.factors[HANDOVER]
        shifts = np.tensordot(earlier.steps.T, before.gradients[HANDOVER], 1) * factors
        rows = (self.gradients[HANDOVER] * factors).reshape(len(self.gram), -1)
        yielding = _cholesky(self.gram, (1 - share) * rows @ rows.T)
        targets = share * rows @ shifts.reshape(len(shifts), -1).T
        return scipy.linalg.cho_solve((yielding, True), targets, check_finite=False)

    def _degrees_of_freedom(self, name: str) -> np.ndarray:
        rows = self.gradients[name] * self.factors[name]
        return np.array([np.sum(part * self._solve(part)) for part in np.moveaxis(rows, 1, 0)])

    def _noises(self, fitted: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Each noisy term's standard deviation, shape (components, 1)."""
        noises = readings(self.problem)
        for name in self.noisy:
            if name in self.problem.estimated_noise:
                noises[name] = unbiased(self.found.terms[name], fitted[name])
        return {name: noises[name][:, None] for name in self.noisy}

    def _moves(self, noises: Mapping[str, np.ndarray]) -> np.ndarray:
        """Of the parameters, as each reading changes by its noise."""
        spread = self._stacked(noises) * np.sqrt(self._sampled_share)
        return self._solve(self.jacobian[:, spread > 0] * spread[spread > 0])

    def _of_unknowns(self, covariance: np.ndarray) -> np.ndarray:
        names = sorted(self.problem.unknowns)
        order = [names.index(name) for name in self.problem.unknowns]
        directions = (self._unknown_directions * self._unknown_scales)[:, order]
        return directions.T @ covariance @ directions

    def _noise_squares(self, moves: np.ndarray, whitened: list[np.ndarray]) -> np.ndarray:
        changes = self.factor_as_trained.T @ moves
        return np.array([np.sum((rows.T @ changes) ** 2) for rows in whitened])

    def _standard_errors(self, noises: dict[str, np.ndarray], step: np.ndarray) -> dict[str, float]:
        # Readings share one spread. Elsewhere a singular corner must not speak for all points.
        tables = [name for name in self.names if name in self.problem.tables]
        pooled = {name: np.sqrt(np.mean(self.residuals[name] ** 2)) for name in tables}
        deviations = self._stacked(self.residuals | pooled | noises)
        directions = self._unknown_directions
        effects = self._solve(directions).T @ self.jacobian * deviations
        errors = np.sqrt(self._sampled_share) * np.linalg.norm(effects, axis=1)
        if noises and self._sampled_share == 1:  # narrow intervals must not hide an unfinished fit
            errors = np.hypot(errors, directions.T @ step)
        unknowns = sorted(self.problem.unknowns)
        errors *= self._unknown_scales
        return dict(zip(unknowns, errors.tolist(), strict=True))

    def _unknown_looseness(self, sizes: np.ndarray) -> dict[str, float]:
        # Rows are divided by their gradients, so a network with large ones would make all loose.
        gradient = np.clip(np.min(sizes / self.found.variation), 1, LINEARISATION.most_gradient)
        loose = np.linalg.norm(self._whiten(self._unknown_directions), axis=0) / gradient
        return dict(zip(sorted(self.problem.unknowns), loose.tolist(), strict=True))

    def _left_over(self, name: str, step: np.ndarray) -> float:
        after = self.residuals[name] - np.tensordot(step, self.gradients[name], 1)
        before = np.sum((self.factors[name] * self.residuals[name]) ** 2)
        # A term that no parameter moves has no weight here, and keeps all of its residual.
        return float(np.sum((self.factors[name] * after) ** 2) / before) if before else 1.0


def _cholesky(gram: np.ndarray, less: np.ndarray | float = 0) -> np.ndarray:
    """Of ``gram - less``, whose rounding error is that of ``gram``, however little is left."""
    rounding = LINEARISATION.rounding * np.finfo(float).eps * gram.trace() + TINY
    shifted = gram - less + rounding * np.eye(len(gram))
    return scipy.linalg.cholesky(shifted, lower=True, check_finite=False)


def _norm(matrix: np.ndarray) -> float:
    """The largest singular value, by power iteration."""
    vector = np.random.default_rng(0).normal(size=matrix.shape[1:])
    for _ in range(LINEARISATION.power_steps):
        vector = matrix.T @ (matrix @ vector)
        vector /= np.linalg.norm(vector) or 1
    return float(np.linalg.norm(matrix @ vector))
