"""What training returns: a solution to evaluate, and the history of how it got there."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Literal

import equinox as eqx
import jax
import numpy as np
from jax import Array

from .._internal.closures import HoldsCode
from .._internal.inputs import real_array, require_aligned, require_known
from .._internal.precision import cast, precision
from .._methods.windows import Piecewise
from .._networks.ansatz import Model
from .._networks.jets import Jet
from .._problem.names import Expression
from .._problem.problem import HANDOVER, Problem
from .._problem.region import Columns
from .._verdict.decision import judge
from .._verdict.evidence import Evidence
from .._verdict.verdict import Verdict
from .objective import Batch, Objective, Params

Outcome = Literal["finished", "timed out", "stalled", "diverged", "interrupted"]
SOLVE = "solve"


@dataclass(frozen=True)
class History:
    """The course of a run. Entry k of each array describes the state after k steps.

    Attributes:
        losses: Each term's unweighted mean square, on that step's points.
        seconds: Time since the call began, compilation included.
        outcome: "finished", "timed out", "stalled", "diverged" or "interrupted".
        reason: Why the run stopped, in words.
        snapshots: The solution at each step asked for.
        optimizer: The name of the last optimiser's class, or "Optax".
        methods: The names of its rules' classes, or just "solve" if that made the choices.
    """

    losses: dict[str, np.ndarray] = field(repr=False)
    seconds: np.ndarray = field(repr=False)
    outcome: Outcome
    reason: str
    snapshots: dict[int, "Solution"] = field(default_factory=dict, repr=False)
    optimizer: str = ""
    methods: tuple[str, ...] = ()

    @property
    def steps(self) -> int:
        """The number of steps taken."""
        return len(self.seconds) - 1

    @property
    def message(self) -> str:
        """Where and why the run stopped."""
        return f"Training stopped at step {self.steps:,}: {self.reason}."

    @property
    def cut_short(self) -> bool:
        """Whether the run diverged or was interrupted, so that nothing should build on it."""
        return self.outcome in ("diverged", "interrupted")

    @property
    def total(self) -> np.ndarray:
        """The sum of the unweighted losses."""
        return np.sum(list(self.losses.values()), axis=0)

    @property
    def fluctuation(self) -> float:
        """How far the loss stands above its best so far, on average, in powers of ten.

        It is the mean of log₁₀(Lₖ / min over j ≤ k of Lⱼ) over the second half of the run: zero
        for a loss that only falls, and 1 for one that is typically ten times its record.
        """
        height = np.log10(np.maximum(self.total, np.finfo(float).tiny))
        return float((height - np.minimum.accumulate(height))[self.steps // 2 :].mean())

    def then(self, later: "History") -> "History":
        """This run, followed by one that went on from it."""
        losses = {n: np.append(self.losses[n][:-1], later.losses[n]) for n in self.losses}
        seconds = np.append(self.seconds[:-1], self.seconds[-1] + later.seconds)
        snapshots = self.snapshots | {self.steps + k: s for k, s in later.snapshots.items()}
        return replace(later, losses=losses, seconds=seconds, snapshots=snapshots)


@dataclass(frozen=True, eq=False)
class Solution(HoldsCode):
    """A trained model. Call it with coordinates: ``solution(t=0.5, x=xs)["u"]``.

    Coordinates broadcast against each other, and results are NumPy float64 arrays of that shape.
    Periodic coordinates wrap. Any other point outside the domain is an error, unless you pass
    ``extrapolate=True``.

    Attributes:
        batch: The points and weights of each term at the last step.
        history: The losses at each step, and why training stopped.
        windows: After :func:`march`, each window's ``start``, ``end`` and own ``solution``.
        shortfall: If a march or a continuation stopped on the way, how far it got. Such a solution
            is never trusted.
    """

    problem: Problem
    model: Model = field(repr=False)
    dtype: str
    batch: Batch = field(repr=False)
    history: History
    windows: tuple["Window", ...] = field(default=(), repr=False)
    state: tuple[np.ndarray, ...] = field(default=(), repr=False)  # for train(resume=...)
    shortfall: str = ""

    code: ClassVar[tuple[str, ...]] = ("model",)

    @property
    def points(self) -> dict[str, Columns]:
        """The collocation points of each term at the last step."""
        return {name: self.batch.points[name] for name in self.problem.terms}

    @property
    def weights(self) -> dict[str, float]:
        """The weight of each term at the last step."""
        return {name: float(self.batch.term_weights[name]) for name in self.problem.terms}

    @property
    def parameters(self) -> list[np.ndarray]:
        """The trainable arrays, which for an MLP are each layer's weight and then its bias."""
        return jax.tree.leaves(Objective.split(self.problem, self.model)[1])

    @property
    def unknowns(self) -> dict[str, float]:
        """The fitted constants."""
        return {name: float(self.model.unknowns[name]) for name in self.problem.unknowns}

    @cached_property
    def verdict(self) -> Verdict:
        """Whether the solution can be trusted, judged without a reference."""
        return self.judged(judge(self.problem, self.evidence())).verdict

    @property
    def standard_errors(self) -> dict[str, float]:
        """The unknowns' uncertainty, from the stated noise or else from the residuals."""
        return self.verdict.standard_errors

    def judged(self, verdict: Verdict) -> "Solution":
        """The same solution, with a verdict that is known already."""
        if self.shortfall and self.shortfall not in verdict.reasons:
            verdict = replace(verdict, reasons=(self.shortfall, *verdict.reasons))
        vars(self)["verdict"] = verdict
        return self

    def evidence(self) -> list[Evidence]:
        """What the verdict rests on: one piece, or one for each window."""
        found = [] if self.windows else [Evidence.gather(self.problem, self.model, self.points)]
        for window in self.windows:
            own, share = window.solution, abs(window.end - window.start)
            earlier = None if own.problem.used.get(HANDOVER) == 0 else found[-1]
            found.append(Evidence.gather(own.problem, own.model, own.points, earlier, share))
        return found

    def __call__(self, *, extrapolate: bool = False, **coordinates: Any) -> dict[str, np.ndarray]:
        values = self._apply(None, coordinates, extrapolate)
        return dict(zip(self.problem.fields, values, strict=True))

    def evaluate(
        self, function: Callable[..., Any], /, *, extrapolate: bool = False, **coordinates: Any
    ) -> Any:
        """Evaluate a function written like a residual: ``evaluate(lambda u_x: -u_x, t=1, x=xs)``.

        Returns an array, or a tuple of arrays if the function returns a tuple.
        """
        expression = self.problem.vocabulary.bind(function, "The function to evaluate")
        values = self._apply(expression, coordinates, extrapolate)
        return tuple(values) if expression.formula.is_tuple else values[0]

    def split(self) -> tuple[Objective, Params]:
        """The objective and the trainable parameters, in float64 whatever the training used."""
        self.require_one_network()
        return cast(Objective.split(self.problem, self.model), np.float64)

    def with_end_kept(self) -> "Solution":
        """The same solution, which is also its history's last snapshot."""
        snapshots = self.history.snapshots | {self.history.steps: replace(self, state=())}
        return self.with_history(snapshots=snapshots)

    def with_history(self, **changes: Any) -> "Solution":
        return replace(self, history=replace(self.history, **changes))

    def require_one_network(self) -> None:
        if isinstance(self.model.ansatz, Piecewise):
            raise ValueError(
                "This solution is a march, with one network for each window. Take one of them, as "
                "solution.windows[0].solution, or correct the whole with Boosted(solution, MLP())."
            )

    def require_layout(self, problem: Problem) -> None:
        """Refuse a problem to which this solution's model does not apply."""
        layout = lambda p: (p.domain.names, p.domain.periodic, list(p.fields.items()))
        if layout(problem) != layout(self.problem):
            raise ValueError("To go on from a solution, coordinates and fields must be the same.")

    def _apply(
        self, expression: Expression | None, coordinates: Mapping[str, Any], extrapolate: bool
    ) -> np.ndarray:
        points, shape = self._table(coordinates, extrapolate)
        count, names = points.shape[1], self.problem.domain.names
        order: Any = slice(None)
        if isinstance(self.model.ansatz, Piecewise):  # so that each block meets few windows
            order = np.argsort(points[self.model.ansatz.axis], kind="stable")
        # Two fixed sizes bound both the memory and the number of compilations.
        size = 256 if count <= 2048 else 4096
        room = ((0, 0), (0, -count % size if count else size))
        padded = np.pad(points[:, order], room, "edge" if count else "constant").astype(self.dtype)
        constants = cast(self.problem.constants, self.dtype)
        with precision(self.dtype):
            results = [
                _evaluate(self.model, expression, constants, names, block)
                for block in np.split(padded, padded.shape[1] // size, axis=1)
            ]
        values = np.empty((len(results[0]), count))
        values[:, order] = np.concatenate(results, axis=1)[:, :count]
        return values.reshape(len(values), *shape)

    def _table(
        self, coordinates: Mapping[str, Any], extrapolate: bool
    ) -> tuple[np.ndarray, tuple[int, ...]]:
        domain = self.problem.domain
        require_known(coordinates, domain.names, "coordinate")
        require_aligned(coordinates)
        if missing := [name for name in domain.names if name not in coordinates]:
            raise ValueError(f"Give a value for the coordinate {missing[0]!r}.")
        arrays = {n: real_array(coordinates[n], f"Coordinate {n!r}") for n in domain.names}
        try:
            shape = np.broadcast_shapes(*(array.shape for array in arrays.values()))
        except ValueError:
            shapes = ", ".join(f"{name} {array.shape}" for name, array in arrays.items())
            raise ValueError(f"The coordinates do not broadcast together: {shapes}.") from None
        columns = {name: np.broadcast_to(array, shape).ravel() for name, array in arrays.items()}
        for name in domain.periodic:
            x, (low, high) = columns[name], domain.bounds[name]
            columns[name] = np.where((x < low) | (x > high), low + (x - low) % (high - low), x)
        if not extrapolate:
            domain.require_inside(columns, " Pass extrapolate=True to evaluate there anyway.")
        return np.stack(list(columns.values())), shape


@dataclass(frozen=True)
class Window:
    """One step of a march: the times between which it counts, and its own solution."""

    start: float
    end: float
    solution: Solution


@eqx.filter_jit
def _evaluate(
    model: Model,
    expression: Expression | None,
    constants: dict[str, Any],
    names: tuple[str, ...],
    points: Any,
) -> Array:
    jet = model.ansatz.push(Jet.of_coordinates(points, expression.indices if expression else []))
    if expression is None:
        return jet.value
    return expression.evaluate(
        jet, dict(zip(names, points, strict=True)), constants | model.unknowns
    )
