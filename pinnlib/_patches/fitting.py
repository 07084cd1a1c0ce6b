"""Gauss-Newton for patches: one banded solve for a linear problem, and a few for any other."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from .._internal.aliases import AnyArray
from .._internal.precision import precision
from .._methods.row_scaling import row_factors
from .._networks.network import Frozen
from .._problem.problem import Problem
from .banded import NormalEquations, Rows, Step, node_ranks, transposed_times
from .basis import Basis
from .collocation import Collocation, Fields, Table, points_in_cells
from .costs import joined_axes, require_affordable
from .network import PatchFields

HALVINGS = 5  # of a step that does not lower the loss
CORRECTIONS = 3  # with the same factor; they win back the digits that the damping cost
WORTHWHILE = 0.8  # a whole step that leaves more of the loss than this is the last
FAINTEST_ROW = 1e-4  # of its term's median: a row that the fields hardly move is not blown up


class Point(NamedTuple):
    """Parameters, and by term the residuals and the slopes in their arguments that they give."""

    step: Step
    residuals: dict[str, np.ndarray]
    slopes: dict[str, Table]


@dataclass(frozen=True)
class Linearisation:
    """The Jacobian at one point, with a set of rows for each component of each term.

    Each row is divided by its norm, and each term by the root of its number of points.
    """

    slopes: dict[str, Table]
    factors: dict[str, np.ndarray]  # of the rows, (components, N)
    jacobian: list[Rows]
    normal: NormalEquations

    def scaled(self, residuals: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        return [row for name, factors in self.factors.items() for row in factors * residuals[name]]

    def loss(self, point: Point) -> float:
        total = sum(row @ row for row in self.scaled(point.residuals))
        return float(total) if np.isfinite(total) else np.inf

    def newton_step(self, scaled: list[np.ndarray]) -> Step:
        """-(JᵀJ + μI)⁻¹Jᵀr."""
        target = transposed_times(self.jacobian, [-row for row in scaled], self.normal.blocks)
        return self.normal.solve(target)

    def holds_at(self, point: Point) -> bool:
        """Whether the Jacobian is the same there, as that of a linear problem always is."""
        return all(
            np.array_equal(slope, point.slopes[name][argument], equal_nan=True)
            for name, slopes in self.slopes.items()
            for argument, slope in slopes.items()
        )


class Minimum(NamedTuple):
    point: Point
    loss: float
    factors: dict[str, np.ndarray]  # of the rows, as in the last linearisation
    steps: int


class Fit:
    """The least-squares problem for patches that are added to some ``base`` fields.

    Its parameters are the coefficients of the whitened features, over their field's scale; and
    the changes of the unknowns, over theirs.
    """

    @precision("float64")
    def __init__(
        self,
        problem: Problem,
        basis: Basis,
        base: Fields,
        unknowns: Mapping[str, float],
        scales: Mapping[str, float],
        rng: Generator,
    ) -> None:
        require_affordable(problem, basis)
        self.problem = problem
        self.basis = basis
        self.first_unknowns = dict(unknowns)
        self.scales = np.array([scales[name] for name in problem.fields])
        self.unknown_scales = {name: scales[name] for name in unknowns}
        self.ranks = node_ranks(basis, joined_axes(problem))
        self.whitening = basis.whitening()
        self.points = {name: table.columns for name, table in problem.tables.items()}
        for name, region in problem.regions.items():
            self.points[name] = dict(points_in_cells(region, basis, rng))
        self.terms = {
            name: self.collocation(problem, name, self.points[name]) for name in problem.terms
        }
        self.base = self._arguments_of(base)
        blocks = np.zeros((basis.nodes * len(problem.fields), basis.features))
        self.zero = Step(blocks, np.zeros(len(unknowns)))

    def collocation(
        self, problem: Problem, name: str, points: Mapping[str, AnyArray]
    ) -> Collocation:
        return Collocation(problem, name, points, self.basis, self.ranks, self.whitening)

    def unknowns(self, step: Step) -> dict[str, float]:
        changes = dict(zip(self.unknown_scales, step.border.tolist(), strict=True))
        return {k: v + self.unknown_scales[k] * changes[k] for k, v in self.first_unknowns.items()}

    def ansatz(self, step: Step, offsets: np.ndarray) -> PatchFields:
        """The patches, on these levels in place of the base."""
        plain = self._in_units(step) @ self.whitening.T
        coefficients = plain.reshape(self.basis.nodes, len(self.scales), -1)[self.ranks]
        return PatchFields(Frozen(self.basis), coefficients, Frozen(offsets[:, None]))

    def at(self, step: Step) -> Point:
        arguments = {}
        for name, term in self.terms.items():
            own = term.arguments(term.fields(self._in_units(step)))
            arguments[name] = {key: self.base[name][key] + own[key] for key in own}
        return self._evaluated(step, arguments)

    def nearest_to(self, guess: Fields) -> Point:
        """One Newton step from fields that are not of this basis, such as a coarser grid's."""
        arguments = self._arguments_of(guess)
        outside = self._evaluated(self.zero, arguments)
        at_base = dict(outside.residuals)  # as the linearisation about the guess has them
        for name, slopes in outside.slopes.items():
            for key, base in self.base[name].items():
                change = slopes[key] * (base - arguments[name][key])
                at_base[name] = at_base[name] + self.terms[name].combined(change)
        linear = self.linearised(outside)
        return self.at(linear.newton_step(linear.scaled(at_base)))

    def minimised(
        self, point: Point, most_steps: int, weights: Mapping[str, float] | None = None
    ) -> Minimum:
        """Take steps while they are worth it."""
        for steps in range(1, most_steps + 1):
            linear = self.linearised(point, weights)
            before = linear.loss(point)
            point, was_whole = self._stepped(point, linear)
            found = Minimum(point, linear.loss(point), linear.factors, steps)
            is_slow = was_whole and found.loss > WORTHWHILE * before
            if is_slow or not found.loss < before or linear.holds_at(point):
                break
            del linear  # or two would be held at once
        return found

    def linearised(self, point: Point, weights: Mapping[str, float] | None = None) -> Linearisation:
        jacobian = []
        factors = {}
        for name, term in self.terms.items():
            slopes = {
                k: np.nan_to_num(v, posinf=0, neginf=0) for k, v in point.slopes[name].items()
            }
            share = (weights or {}).get(name, 1) / term.count
            components = range(len(point.residuals[name]))
            rows = [term.rows(slopes, c, self.scales, self.unknown_scales) for c in components]
            factors[name] = np.array([_scale_in_place(one, share) for one in rows])
            jacobian += rows
        normal = NormalEquations(jacobian, len(self.zero.blocks))
        return Linearisation(point.slopes, factors, jacobian, normal)

    def _stepped(self, point: Point, linear: Linearisation) -> tuple[Point, bool]:
        """The step, shortened until it lowers the loss, and then corrected while that helps.

        It also says whether the step was taken whole.
        """
        direction = linear.newton_step(linear.scaled(point.residuals))
        for halvings in range(HALVINGS + 1):
            trial = self.at(point.step.plus(direction, 2.0**-halvings))
            if linear.loss(trial) < linear.loss(point):
                break
        else:
            return point, False
        for _ in range(CORRECTIONS):
            before = linear.loss(trial)
            corrected = self.at(trial.step.plus(linear.newton_step(linear.scaled(trial.residuals))))
            trial = min(trial, corrected, key=linear.loss)
            if not linear.loss(trial) < WORTHWHILE * before:
                break
        return trial, halvings == 0

    def _arguments_of(self, fields: Fields) -> dict[str, Table]:
        return {
            name: term.arguments(fields(term.points, term.expression.indices))
            for name, term in self.terms.items()
        }

    def _in_units(self, step: Step) -> np.ndarray:
        return step.blocks * np.tile(self.scales, self.basis.nodes)[:, None]

    def _evaluated(self, step: Step, arguments: dict[str, Table]) -> Point:
        shared = self.problem.constants | {k: np.array(v) for k, v in self.unknowns(step).items()}
        point = Point(step, {}, {})
        for name, term in self.terms.items():
            residuals, slopes = term.linearised(arguments[name], shared)
            sought = [*arguments[name], *self.first_unknowns]
            point.slopes[name] = {key: slope for key, slope in slopes.items() if key in sought}
            point.residuals[name] = term.combined(residuals)
        return point


def _scale_in_place(rows: Rows, share: float) -> np.ndarray:
    """Give each row the squared norm ``share``, and return what it was multiplied by."""
    squares = np.einsum("ntf,ntf->n", rows.values, rows.values) + np.sum(rows.border**2, axis=1)
    factors = np.asarray(
        row_factors(share, np.maximum(squares, FAINTEST_ROW**2 * np.median(squares)))
    )
    rows.values[:] *= factors[:, None, None]
    rows.border[:] *= factors[:, None]
    return factors
