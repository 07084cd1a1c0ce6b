"""Gauss-Newton for patches: one banded solve for a linear problem, and a few for any other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from .._internal.aliases import AnyArray
from .._internal.bounds import ends_of, forces, within_bounds
from .._internal.precision import precision
from .._methods.row_scaling import reading_divisors, row_factors
from .._methods.windows import HANDOVER
from .._networks.network import Frozen
from .._problem.problem import Problem
from .._problem.readings import readings
from .._shapes.integral import Integral, with_finer_integrals
from .._shapes.shape import Shape
from .banded import Rows, Step, node_ranks, transposed_times
from .basis import Basis
from .collocation import Collocation, Sums, singular_part
from .costs import costs, joined_axes, require_affordable
from .fields import Fields
from .network import PatchFields
from .points import Table, handover_points, term_points
from .solver import Normal, least_squares

HALVINGS = 5  # of a step that does not lower the loss
CORRECTIONS = 3  # with the same factor; they win back the digits that the damping cost
WORTHWHILE = 0.8  # a whole step that leaves more of the loss than this is the last
FORESEEN = 0.1  # of the loss: if the linear model was wrong by less, it has found the minimum
FAINTEST_ROW = 1e-4  # of its term's median: a row that the fields hardly move is not blown up
CLEAR = 0.05  # of a region's size from a corner, beyond which no singular feature sets a row's size
EDGE_WEIGHT = 0.02  # of a row inside; it halves a coarse grid's error, and less would raise it
SAME_ROWS = 1e-12  # Jacobians that differ by less differ by rounding

type Weights = Mapping[str, float]


def is_linear(problem: Problem) -> bool:
    for expression in problem.expressions.values():
        sought = [*(derivative.name for derivative in expression.derivatives), *problem.unknowns]
        names = [name for name in sought if name in expression.formula.names]
        if not all(expression.formula.is_linear_in(name, sought) for name in names):
            return False
    return True


class Point(NamedTuple):
    """Parameters, and by term the residuals and the slopes in their arguments that they give."""

    step: Step
    residuals: dict[str, np.ndarray]
    slopes: dict[str, Table]


@dataclass(frozen=True)
class Linearisation:
    """The Jacobian at one point, with a set of rows for each component of each term.

    Each row is divided by its norm, and each term by the root of its number of points. Readings
    share one divisor, so that theirs is a classical fit.
    """

    factors: dict[str, np.ndarray]  # of the rows, (components, N)
    jacobian: list[Rows]
    normal: Normal
    step: Step  # from that point

    @property
    def terms(self) -> list[str]:
        """The term of each set of rows."""
        return [name for name, factors in self.factors.items() for _ in factors]

    def scaled(self, residuals: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        return [row for name, factors in self.factors.items() for row in factors * residuals[name]]

    def loss(self, point: Point) -> float:
        total = sum(row @ row for row in self.scaled(point.residuals))
        return float(total) if np.isfinite(total) else np.inf

    def newton_step(self, scaled: list[np.ndarray]) -> Step:
        """-(JᵀJ + μI)⁻¹Jᵀr."""
        blocks = len(self.step.blocks)
        return self.normal.solve(transposed_times(self.jacobian, [-r for r in scaled], blocks))

    @property
    def promised(self) -> float:
        """By how much its step would lower the loss, if the problem were linear."""
        return float(sum(np.sum(rows.times(self.step) ** 2) for rows in self.jacobian))

    def surprise(self, start: Point, end: Point) -> float:
        """The squared distance of the residuals at the end from those that it foresaw."""
        step = end.step.plus(start.step, -1)
        changes = self.scaled({n: r - start.residuals[n] for n, r in end.residuals.items()})
        pairs = zip(self.jacobian, changes, strict=True)
        return float(sum(np.sum((rows.times(step) - change) ** 2) for rows, change in pairs))


class Minimum(NamedTuple):
    point: Point
    linear: Linearisation  # the last
    is_settled: bool  # whether more steps would gain nothing


class LastFactor:
    """Equal windows of a linear problem have one Jacobian, and so need only one factor."""

    def __init__(self) -> None:
        self.factor: Normal | None = None
        self.image = np.empty(0)  # of a random vector, under the Jacobian that it belongs to

    def of(self, jacobian: list[Rows], zero: Step) -> Normal | None:
        """The factor, if it is this Jacobian's. Otherwise it is dropped, to free its memory."""
        rng = np.random.default_rng(0)
        probe = Step(rng.normal(size=zero.blocks.shape), rng.normal(size=zero.border.shape))
        image = np.concatenate([rows.times(probe) for rows in jacobian])
        if image.shape != self.image.shape or not np.allclose(image, self.image, 0, SAME_ROWS):
            self.factor = None
            self.image = image
        return self.factor


class Fit:
    """The least-squares problem for patches that are added to some ``base`` fields.

    Its parameters are the coefficients of the whitened features, over their field's scale; and
    the changes of the unknowns, over theirs.

    Args:
        earlier: In a window of a march, the fields that it goes on from.
        fine: Whether to keep all digits even on a wide grid, where that costs time.
        last: Shared by fits that may have the same Jacobian.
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
        *,
        earlier: Fields | None = None,
        fine: bool = False,
        last: LastFactor | None = None,
    ) -> None:
        self.cost = costs(problem, basis, fine=fine)
        require_affordable(basis, self.cost)
        problem = with_finer_integrals(problem, [axis.knots for axis in basis.axes], basis.features)
        self.problem = problem
        self.is_linear = is_linear(problem)
        self.basis = basis
        self.operations = 0.0  # so far
        self.last = last or LastFactor()
        self.first_unknowns = dict(unknowns)
        self.scales = np.array([scales[name] for name in problem.fields])
        self.unknown_scales = {name: scales[name] for name in unknowns}
        self.ranks = node_ranks(basis, joined_axes(problem))
        self.whitening = basis.whitening()
        self.points: dict[str, Mapping[str, AnyArray]] = {}
        for name, term in problem.terms.items():
            if term.is_idle:
                continue
            if name in problem.regions:
                self.points[name] = term_points(problem.regions[name], basis, rng)
            elif name == HANDOVER and earlier:
                self.points[name] = handover_points(problem, basis, earlier, rng)
            else:
                columns = problem.tables[name].columns
                self.points[name] = {key: column[: term.used] for key, column in columns.items()}
        self.terms = {name: self.collocation(problem, name, at) for name, at in self.points.items()}
        self.base = self._arguments_of(base)
        self.excused: dict[str, np.ndarray] = {}  # of each residual, on the way to the problem
        blocks = np.zeros((basis.nodes * len(problem.fields), basis.features))
        singular = len(basis.corners) * basis.corner_features
        self.zero = Step(blocks, np.zeros(len(unknowns) + singular))

    def collocation(
        self, problem: Problem, name: str, points: Mapping[str, AnyArray]
    ) -> Collocation:
        kind = Sums if isinstance(problem.terms[name].place, Integral) else Collocation
        return kind(problem, name, points, self.basis, self.ranks, self.whitening)

    def unknowns(self, step: Step) -> dict[str, float]:
        changes = dict(zip(self.unknown_scales, step.border.tolist(), strict=False))
        found = {k: v + self.unknown_scales[k] * changes[k] for k, v in self.first_unknowns.items()}
        return within_bounds(found, self.problem) if self.problem.bounds else found  # for rounding

    def ansatz(self, step: Step, offsets: np.ndarray) -> PatchFields:
        """The patches, on these levels in place of the base."""
        step = self._in_units(step)
        plain = step.blocks
        if self.whitening is not None:
            plain = plain @ self.whitening.T
        coefficients = plain.reshape(self.basis.nodes, len(self.scales), -1)[self.ranks]
        singular = Frozen(singular_part(step, self.basis)) if self.basis.corners else None
        return PatchFields(Frozen(self.basis), coefficients, Frozen(offsets[:, None]), singular)

    def at(self, step: Step) -> Point:
        return self._evaluated(step, self._arguments_at(step))

    def without_derivatives(self, step: Step) -> Point:
        """As if the fields had these values, and yet were flat about every point."""
        arguments = {}
        for name, own in self._arguments_at(step).items():
            derivatives = self.terms[name].expression.derivatives
            arguments[name] = own | {d.name: 0 * own[d.name] for d in derivatives if d.order}
        return self._evaluated(step, arguments)

    def nearest_to(self, guess: Fields, weights: Weights | None = None) -> Point:
        """One Newton step from fields that are not of this basis, such as a coarser grid's."""
        arguments = self._arguments_of(guess)
        outside = self._evaluated(self.zero, arguments)
        at_base = dict(outside.residuals)  # as the linearisation about the guess has them
        for name, slopes in outside.slopes.items():
            for key, base in self.base[name].items():
                change = slopes[key] * (base - arguments[name][key])
                at_base[name] = at_base[name] + self.terms[name].combined(change)
        return self.at(self.linearised(outside._replace(residuals=at_base), weights).step)

    def minimised(self, point: Point, most_steps: int, weights: Weights | None = None) -> Minimum:
        """Take steps while they are worth it."""
        steps = 0
        while True:
            linear = self.linearised(point, weights)
            start = point
            point, was_whole = self._stepped(start, linear)
            steps += 1
            loss = linear.loss(point)
            rounding = self.cost.rounding**2
            if self.is_linear or loss < rounding:
                return Minimum(point, linear, True)
            # From the minimum itself a step may fail, but only where it promised next to nothing.
            if loss > WORTHWHILE * linear.loss(start) and linear.promised > (1 - WORTHWHILE) * loss:
                if point is start or steps >= most_steps:
                    return Minimum(point, linear, False)
            elif loss > WORTHWHILE * linear.loss(start) or (
                was_whole and linear.surprise(start, point) < FORESEEN * loss + rounding
            ):
                return Minimum(point, linear, True)
            elif steps >= most_steps:
                return Minimum(point, linear, False)
            del linear  # or two would be held at once

    def approached(self, shares: Sequence[float], most_steps: int) -> Point:
        """Solve r = (1 - λ) r₀ for each of these shares λ in turn, where r₀ is the base's residual.

        That turns the data up by degrees, where Newton's method would go astray from the base.
        """
        first = self.at(self.zero).residuals
        step = self.zero
        for share in shares:
            self.excused = {name: (1 - share) * residuals for name, residuals in first.items()}
            step = self.minimised(self.at(step), most_steps).point.step
        self.excused = {}
        return self.at(step)

    def linearised(
        self, point: Point, weights: Weights | None = None, *, alike: bool = False
    ) -> Linearisation:
        """Rows that are scaled ``alike`` within a term keep a symmetric operator symmetric."""
        weights = self._usual_weights() | dict(weights or {})
        rows = {}
        for name, term in self.terms.items():
            slopes = {k: np.where(np.isfinite(v), v, 0) for k, v in point.slopes[name].items()}
            components = range(len(point.residuals[name]))
            rows[name] = [
                term.rows(slopes, c, self.scales, self.unknown_scales) for c in components
            ]
        squares = {name: np.array([one.squares for one in own]) for name, own in rows.items()}
        noises = readings(self.problem)
        means = {name: own.mean(axis=1) for name, own in squares.items() if name in noises}
        shared = reading_divisors(noises, weights, means)
        factors = {}
        for name, own in squares.items():
            floor = FAINTEST_ROW**2 * np.median(own, axis=1, keepdims=True)
            if alike:
                is_clear = self.terms[name].clear_of_corners(CLEAR)
                floor = np.max(own * is_clear, axis=1, keepdims=True)
            divisors = shared[name] + 0 * own if name in shared else np.maximum(own, floor)
            factors[name] = np.asarray(row_factors(weights[name] / own.shape[1], divisors))
            for one, factor in zip(rows[name], factors[name], strict=True):
                for part in filter(None, [one, one.stand_in]):
                    part.values[:] *= factor[:, None, None]
                    part.border[:] *= factor[:, None]
        jacobian = [one for own in rows.values() for one in own]
        targets = [-row for name, own in factors.items() for row in own * point.residuals[name]]
        blocks = len(self.zero.blocks)
        self.operations += self.cost.assembling
        if factor := self.last.of(jacobian, self.zero):
            step = factor.solve(transposed_times(jacobian, targets, blocks))
            return Linearisation(factors, jacobian, factor, self._bounded(point, step, factor))
        self.operations += self.cost.factorising
        is_fine = self.cost.by_reflections
        places = self._places() if self.cost.by_fronts else None
        factor, step = least_squares(
            jacobian, targets, self.zero, len(self.scales), fine=is_fine, places=places
        )
        if not is_fine:
            self.last.factor = factor
        return Linearisation(factors, jacobian, factor, self._bounded(point, step, factor))

    def _usual_weights(self) -> dict[str, float]:
        """Terms count alike, except on a shape in three coordinates, whose grid stays coarse.

        To meet every ripple of a wall, a fit would there give up the equation's balance, and that
        errs everywhere. So the rows of conditions count for less, however many terms they make.
        """
        problem = self.problem
        domain = problem.domain
        weights = dict.fromkeys(self.terms, 1.0)
        inside = [self.terms[name].count for name in problem.equations if name in self.terms]
        is_solid = len(domain.space) + bool(domain.time) == len(domain.names) == 3
        if inside and isinstance(domain, Shape) and is_solid:
            for name, term in self.terms.items():
                edge = problem.regions.get(name)
                is_edge = edge is not None and len(edge.free) == len(domain.names) - 1
                if name == HANDOVER or (is_edge and not isinstance(term, Sums)):
                    weights[name] = EDGE_WEIGHT * term.count / max(inside)
        return weights

    def _places(self) -> np.ndarray:
        """Of each block in the grid, shape (blocks, axes)."""
        shape = [axis.nodes for axis in self.basis.axes]
        places = np.transpose(np.unravel_index(np.argsort(self.ranks), shape))
        return places.repeat(len(self.scales), axis=0)

    def _bounded(self, point: Point, step: Step, normal: Normal) -> Step:
        """The best step that keeps the unknowns within their bounds."""
        if not self.problem.bounds or not np.isfinite(step.border).all():
            return step
        names = list(self.unknown_scales)
        firsts = [self.first_unknowns[name] for name in names]
        ends = np.subtract(ends_of(self.problem.bounds, names), firsts)
        lower, upper = ends / [*self.unknown_scales.values()]
        units = np.eye(len(step.border))[: len(names)]
        responses = [normal.solve(Step(self.zero.blocks, unit)) for unit in units]
        inverse = np.array([one.border[: len(names)] for one in responses])
        wanted = point.step.plus(step).border[: len(names)]
        for response, force in zip(responses, forces(inverse, wanted, lower, upper), strict=True):
            step = step.plus(response, force)
        return step

    def _stepped(self, point: Point, linear: Linearisation) -> tuple[Point, bool]:
        """The step, shortened until it lowers the loss, and then corrected while that helps.

        It also says whether the step was taken whole.
        """
        before = linear.loss(point)
        for halvings in range(HALVINGS + 1):
            trial = self._moved(point, linear.step, linear, 2.0**-halvings)
            # A whole step may only have left a curved valley, to which a correction returns.
            if halvings == 0 or linear.loss(trial) < before:
                trial = self._corrected(trial, linear)
            if linear.loss(trial) < before:
                return trial, halvings == 0
        return point, False

    def _moved(self, point: Point, step: Step, linear: Linearisation, share: float = 1) -> Point:
        """For a linear problem the Jacobian says how the residuals change, at far less cost."""
        if not self.is_linear:
            return self.at(point.step.plus(step, share))
        rows = iter(linear.jacobian)
        residuals = {}
        for name, factors in linear.factors.items():
            changes = np.array([next(rows).times(step) for _ in factors])
            residuals[name] = point.residuals[name] + share * changes / np.where(
                factors, factors, 1
            )
        return Point(point.step.plus(step, share), residuals, point.slopes)

    def _corrected(self, trial: Point, linear: Linearisation) -> Point:
        for _ in range(CORRECTIONS):
            before = linear.loss(trial)
            if not self.cost.rounding**2 < before < np.inf:
                break
            step = linear.newton_step(linear.scaled(trial.residuals))
            corrected = self._moved(trial, self._bounded(trial, step, linear.normal), linear)
            trial = min(trial, corrected, key=linear.loss)
            if not linear.loss(trial) < WORTHWHILE * before:
                break
        return trial

    def _arguments_at(self, step: Step) -> dict[str, Table]:
        if step is self.zero:
            return self.base
        arguments = {}
        for name, term in self.terms.items():
            own = term.arguments(term.fields(self._in_units(step)))
            arguments[name] = {key: self.base[name][key] + own[key] for key in own}
        return arguments

    def _arguments_of(self, fields: Fields) -> dict[str, Table]:
        return {
            name: term.arguments(fields(term.points, term.expression.indices))
            for name, term in self.terms.items()
        }

    def _in_units(self, step: Step) -> Step:
        of_corners = self.scales[[corner.field for corner in self.basis.corners]]
        units = np.append(
            [1] * len(self.unknown_scales), of_corners.repeat(self.basis.corner_features)
        )
        return Step(
            step.blocks * np.tile(self.scales, self.basis.nodes)[:, None], step.border * units
        )

    def _evaluated(self, step: Step, arguments: dict[str, Table]) -> Point:
        shared = self.problem.constants | {k: np.array(v) for k, v in self.unknowns(step).items()}
        point = Point(step, {}, {})
        for name, term in self.terms.items():
            residuals, slopes = term.linearised(arguments[name], shared)
            sought = {*arguments[name], *self.first_unknowns}
            point.slopes[name] = {key: slope for key, slope in slopes.items() if key in sought}
            point.residuals[name] = term.combined(residuals) - self.excused.get(name, 0)
        return point
