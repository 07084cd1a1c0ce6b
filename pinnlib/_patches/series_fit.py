"""Newton's method for a series in one window of time."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from .._methods.windows import HANDOVER, handed_over, time_orders
from .._problem.problem import Problem
from .faces import Face, Row
from .fitting import is_linear
from .points import Table
from .series import POORER, Series
from .series_grid import Grid, Slopes
from .series_step import Residuals, SeriesStep
from .viscosity import viscosities

MOST_STEPS = 8  # if it needs more, the window is too long
MOST_ITERATIONS = 60  # of GMRES; each costs more than the last, so it is then better to begin again
FAR_ITERATIONS = 30  # for a large step, after which the window is too long
FORCING = 1.5e-3  # of a step, that its linear solve may leave to the next ...
FAR_FORCING = 0.05  # ... and up to this of a large one, which the curvature spoils anyway
PROGRESS = 0.5  # steps that shrink more slowly cost more than a shorter window does ...
PATIENT_PROGRESS = 0.8  # ... but one that mends an answer has no such choice
BESIDE_TAIL = 0.01  # of a series' last terms: a smaller step is lost in what it leaves out
ROUNDING = 1e-14  # of the field: no step can be trusted to be finer
STALLED = 1e-10  # of the field: a step this small that does not shrink is rounding too
PER_COEFFICIENT = 1000  # operations that take as long as one iteration does for each ...
PER_ITERATION = 1e7  # ... and as its calls do


class Settled(NamedTuple):
    series: Series
    is_settled: bool
    rest: np.ndarray  # about the size of each field's next step


class SeriesFit:
    """The equations for series that are ``like`` one, which go on from an ``earlier`` one.

    A later window that is given none keeps its own start.

    Args:
        scales: Of the fields, in which the sizes of steps are measured.
        spend: Is told the operations of each iteration, and may raise to end the fit.
        sharp: The axes along which a non-linear flow may be given a viscosity.
    """

    def __init__(
        self,
        problem: Problem,
        rows: Sequence[Row],
        like: Series,
        earlier: Series | None,
        scales: np.ndarray,
        spend: Callable[[float], None] = lambda operations: None,
        sharp: Sequence[int] = (),
    ) -> None:
        self.problem = problem
        self.rows = rows
        self.like = like
        self.scales = scales
        self.spend = spend
        self.time = problem.domain.names.index(str(problem.domain.time))
        self.orders = time_orders(problem, str(problem.domain.time)).tolist()
        self.is_linear = is_linear(problem)
        self.grids = {
            face: Grid(problem, face, like) for face in dict.fromkeys(r.face for r in rows)
        }
        for face, grid in self.grids.items():
            if face.term == HANDOVER:
                state = grid.state(earlier) if earlier else grid.state(like, 0)
                names = [handed_over(d.name) for d in grid.expression.derivatives]
                grid.table |= dict(zip(names, state, strict=True))
        # The faces as the problem states them, since a constraint may serve on a wall too.
        self.stated = [f for f in self.grids if f.axis is None or Face(f.term) not in self.grids]
        self.sharp = () if self.is_linear else sharp
        self.viscosities: list[Slopes] = []  # for each field, from the first slopes
        self.iterations = 0
        self.contraction = 0.0  # of Newton's method: its third step over its second
        # Where it was last linearised.
        self.last: Series | None = None
        self.on_faces: dict[Face, list[np.ndarray]] = {}
        self.step: SeriesStep | None = None

    @property
    def residuals(self) -> list[np.ndarray]:
        """Each row's, at its points."""
        return [self.on_faces[row.face][row.component] for row in self.rows]

    @property
    def losses(self) -> dict[str, float]:
        """The mean square of each term's residual."""
        squares: dict[str, list[float]] = {}
        for face in self.stated:
            own = sum(np.vdot(r**2, self.grids[face].weights) for r in self.on_faces[face])
            squares.setdefault(face.term, []).append(float(own))
        return {name: sum(own) / len(own) for name, own in squares.items()}

    @property
    def viscous_axes(self) -> set[int]:
        return {index[0] for own in self.viscosities for _, index in own}

    def faces_of(self, name: str) -> list[Face]:
        return [face for face in self.stated if face.term == name]

    def residual_at(self, name: str, points: np.ndarray) -> np.ndarray:
        """A term's residual as its grids show it, at any of its points; (components, N)."""
        faces = self.faces_of(name)
        gaps = [
            0 * points[0] if a is None else abs(points[a] - self.like.axes[a].knots[end])
            for _, a, end in faces
        ]
        nearest = np.argmin(gaps, axis=0)
        found = np.empty((len(self.on_faces[faces[0]]), len(nearest)))
        for k, face in enumerate(faces):
            found[:, nearest == k] = self.residual_series(face)(points[:, nearest == k], [()])[()]
        return found

    def residual_series(self, face: Face) -> Series:
        """Each component's residual on a face, as its grid shows it."""
        return Series.through(self.like.axes, np.array(self.on_faces[face]))

    def linearised(self, series: Series) -> SeriesStep:
        """The equations for a step from here. The residuals are kept."""
        if series is self.last and self.step:
            return self.step
        self._count()
        found = {face: grid.linearised(series.coefficients) for face, grid in self.grids.items()}
        slopes = [found[row.face][1][row.component] for row in self.rows]
        for face, component, field in self.rows[: len(self.scales)]:
            grid = self.grids[face]
            if len(self.viscosities) == field:
                self.viscosities.append(
                    viscosities(grid, slopes[field], field, self.time, self.sharp)
                )
            residuals = found[face][0]
            for (_, index), slope in self.viscosities[field].items():
                damping = slope * grid.of_series(series.coefficients[field], index)
                residuals[component] = residuals[component] + damping
            slopes[field] |= self.viscosities[field]
        if not (self.step and self.is_linear):
            if not all(np.isfinite(own).all() for row in slopes for own in row.values()):
                raise np.linalg.LinAlgError("The slopes of the residuals are not finite.")
            grids = [self.grids[row.face] for row in self.rows]
            self.step = SeriesStep(self.time, self.orders, self.rows, grids, slopes, self.scales)
        self.on_faces = {face: residuals for face, (residuals, _) in found.items()}
        self.last = series
        return self.step

    def response(self, residuals: Residuals, share: float) -> np.ndarray:
        """Each field's size in the change that would cause these residuals, to within a share.

        For a share of one, the mean coefficients will do.
        """
        step = self.step
        assert step
        rough = step.rough(residuals, step.cheapest)
        return step.sizes(
            rough if share == 1 else step.refined(rough, share, 0, MOST_ITERATIONS, self._count)
        )

    def settled(self, guess: Series, enough: float, share: float = 0.0) -> Settled:
        """Step until the next would be under ``enough`` of the scales, or a share of the first."""
        now = self._admissible(guess)
        before = np.inf
        gain = 1.0
        progress = PATIENT_PROGRESS if share else PROGRESS
        best = Settled(now, False, np.full(len(self.scales), np.inf))
        for steps in range(MOST_STEPS + 1):
            try:
                step = self.linearised(now)
            except np.linalg.LinAlgError:  # a step has overflowed, unless there was none
                if not steps:
                    raise
                break
            rough = step.rough(self.residuals)
            sizes = step.sizes(rough)
            size = self._scaled(sizes)
            if steps == 2:
                self.contraction = size / before
            whole = self._scaled(now.size)
            tail = max(self._scaled(now.tail(a)) for a in range(len(now.axes))) if steps else 0
            least = max(enough, BESIDE_TAIL * tail)
            is_rounding = size <= ROUNDING * whole or before / 2 < size < STALLED * whole
            if is_rounding or gain * size <= least:
                return Settled(now, True, gain * sizes)
            if size < before:
                best = Settled(now, False, gain * sizes)
            # The first step is from a field that stands still, and may well raise the residual.
            if steps == MOST_STEPS or not size < (progress * before if steps > 1 else np.inf):
                break
            before = size
            change = self._change(rough, size, max(least, ROUNDING * whole) / 2)
            if not change:
                break
            gain = step.gain
            enough = max(enough, 0 if steps else share * self._scaled(change.size))
            now = self._admissible(Series(now.axes, now.coefficients - change.coefficients))
        return best

    def _change(self, rough: np.ndarray, size: float, enough: float) -> Series | None:
        """Newton's step, from a rough one of this size; None if it is hopeless."""
        assert self.step
        forcing = FORCING if self.is_linear else float(np.clip(size, FORCING, FAR_FORCING))
        most = FAR_ITERATIONS if forcing == FAR_FORCING else MOST_ITERATIONS
        before = self.iterations
        change = self.step.refined(rough, forcing, enough, most, self._count)
        is_hopeless = forcing == FAR_FORCING and self.iterations - before == most
        return None if is_hopeless else Series.through(self.like.axes, change)

    def some_points(self, most: int) -> dict[str, Table]:
        """By term, at most so many of each face's, since all would outweigh the series."""
        rng = np.random.default_rng(0)
        found: dict[str, Table] = {}
        for face in self.stated:
            grid = self.grids[face]
            count = grid.weights.size
            rows = np.unravel_index(rng.choice(count, min(most, count), replace=False), grid.shape)
            table = found.setdefault(face.term, {})
            given = self.problem.tables.get(face.term)
            for key in given.columns if given else self.problem.domain.names:
                own = np.broadcast_to(grid.table[key], grid.shape)[rows]
                table[key] = np.append(table.get(key, []), own)
        return found

    def _admissible(self, series: Series) -> Series:
        """Without the degrees that a multiplier lacks."""
        if all(self.orders):
            return series
        multiplier = self.orders.index(0)
        coefficients = series.coefficients.copy()
        for a, axis in enumerate(series.axes):
            if a != self.time and not axis.periodic:
                np.moveaxis(coefficients[multiplier], a, 0)[-POORER:] = 0
        return Series(series.axes, coefficients, multiplier)

    def _scaled(self, sizes: np.ndarray) -> float:
        return float(np.linalg.norm(sizes / self.scales))

    def _count(self) -> None:
        self.iterations += 1
        self.spend(PER_ITERATION + PER_COEFFICIENT * self.like.coefficients.size)
