"""A problem cut into windows of time, each of which starts where its neighbour ends."""

import copy
import dataclasses
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from .._internal.formulas import taking
from .._internal.inputs import require_known
from .._networks.ansatz import Ansatz
from .._networks.jets import Jet
from .._networks.mlp import Frozen
from .._problem.problem import HANDOVER, ROW, Problem, Term
from .._problem.region import Columns, Place, Points, Region
from .designs import Choice, Sobol, draw_place


class Cutter:
    """Makes the problem of each window. All have the same terms and shapes, so they compile once.

    A term that does not reach into a window is kept there, with its points masked. One term is
    added, ``"handover"``: it holds each field, and each time derivative below the highest in the
    equations, to the values at the end of the window before.

    Args:
        longest: The length of the longest window, which bounds the measurements in any one.
        points: The handover's even points in space.
    """

    def __init__(
        self, problem: Problem, time: str, longest: float, points: Choice | None = None
    ) -> None:
        _require_marchable(problem, time)
        self.problem, self.time, self.origin = problem, time, origin(problem, time)
        self.names, self.readings = _state_names(problem, time), problem.readings
        space = problem.domain.at(**{time: self.origin})
        choice = points or Sobol({0: 1, 1: 192}.get(len(space.free), 400))
        self.space = draw_place(space, choice, np.random.default_rng(0), f"points[{HANDOVER!r}]")
        self.read = taking(self.names, lambda *state: state)
        n = len(self.names)
        targets = [f"{name}_handed_over" for name in self.names]
        differences = lambda *v: tuple(a - b for a, b in zip(v[:n], v[n:], strict=True))
        place = Points(**self.space, **dict.fromkeys(targets, 0))
        self.targets = targets
        self.whole = problem.with_term(
            HANDOVER, Term(place, taking([*self.names, *targets], differences))
        )
        self.room = {
            name: _most_within(term.place.columns[time], longest)
            for name, term in problem.terms.items()
            if isinstance(term.place, Points)
        }

    def window(self, start: float, end: float, earlier: Any = None) -> Problem:
        """The problem from ``start`` to ``end``, going on from the solution ``earlier``, if any."""
        span, window = (min(start, end), max(start, end)), copy.copy(self.whole)
        window.domain = self.problem.domain.clipped(self.time, *span)
        places, window.used = {}, {}
        for name, term in self.problem.terms.items():
            places[name], used = self._cut(name, term.place, span)
            window.used |= {} if used is None else {name: used}
        space = self._handover_points(earlier)
        space[self.time] = np.full_like(space[self.time], start)
        if earlier is None:
            window.used[HANDOVER], state = 0, [0.0] * len(self.names)
        else:
            state = earlier.evaluate(self.read, **space)
        places[HANDOVER] = Points(**space, **dict(zip(self.targets, state, strict=True)))
        window.terms = {name: term.moved(places[name]) for name, term in self.whole.terms.items()}
        return window

    def _handover_points(self, earlier: Any) -> Columns:
        """Even points, and as many from the window before, where a sampler may have seen detail."""
        count, found = len(self.space[self.time]), [self.space]
        if len(self.space) == 1:
            return dict(self.space)
        if earlier is not None:
            found += [earlier.points[name] for name in self.problem.terms if name not in self.room]
        pool = {name: np.concatenate([table[name] for table in found]) for name in self.space}
        rows = np.random.default_rng(0).choice(len(pool[self.time]), count)
        return {name: np.append(even, pool[name][rows]) for name, even in self.space.items()}

    def _cut(self, name: str, place: Place, span: tuple[float, float]) -> tuple[Place, int | None]:
        """The place within the span, and how many of its points count, if not all."""
        if isinstance(place, Region):
            low, high = place.bounds[self.time]
            overlap = min(high, span[1]) - max(low, span[0])
            present = overlap > 0 or (overlap == 0 and low == high)
            return place.clipped(self.time, *span), None if present else 0
        assert isinstance(place, Points)
        times = place.columns[self.time]
        inside = np.flatnonzero((span[0] <= times) & (times <= span[1]))
        rows = np.resize(inside, self.room[name]) if len(inside) else np.zeros(self.room[name], int)
        columns: Columns = {column: values[rows] for column, values in place.columns.items()}
        if name in self.readings:
            columns[ROW] = rows
        return Points(**columns | {self.time: np.clip(times[rows], *span)}), len(inside)


def origin(problem: Problem, time: str) -> float:
    """The time of the initial conditions, which may lie inside the range."""
    moments = list(_moments(problem, time).values())
    regions = [t for t, measured in moments if not measured]
    return min(regions or [t for t, _ in moments] or problem.domain.bounds[time])


def partial_span(problem: Problem, time: str, start: float, end: float) -> str:
    """What speaks against a march that stopped on the way."""
    low, high = problem.domain.bounds[time]
    return f"It covers only {time} from {start:g} to {end:g}, and not from {low:g} to {high:g}."


def starting_terms(problem: Problem, time: str) -> list[str]:
    """The terms that are the initial conditions."""
    start = origin(problem, time)
    return [name for name, (t, _) in _moments(problem, time).items() if t == start]


def _moments(problem: Problem, time: str) -> dict[str, tuple[float, bool]]:
    """For each term that applies at one time only: that time, and whether it has given points."""
    found = {}
    for name, term in problem.terms.items():
        if isinstance(term.place, Points) and np.ptp(term.place.columns[time]) == 0:
            found[name] = (float(term.place.columns[time][0]), True)
        elif isinstance(term.place, Region) and time in term.place.fixed:
            found[name] = (term.place.bounds[time][0], False)
    return found


def obstacle(problem: Problem, time: str) -> str | None:
    """Why the problem cannot be solved one window after another, if it cannot."""
    places = {n: t.place for n, t in problem.terms.items() if isinstance(t.place, Region)}
    if time in problem.domain.periodic or any(p.paired == time for p in places.values()):
        return f"{time!r} is periodic, so it has no start"
    if problem.unknowns:
        return "each window would fit its own unknowns; fit them first, and pass them as constants"
    if HANDOVER in problem.terms:
        return f"the name {HANDOVER!r} is needed for a new term; rename yours"
    start = origin(problem, time)
    for name, (t, measured) in _moments(problem, time).items():
        if t != start and not measured:
            return (
                f"term {name!r} is a condition at {time} = {t:g}, which the windows from "
                f"{time} = {start:g} on cannot see"
            )
    return None if _state_names(problem, time) else f"no equation has a derivative in {time!r}"


def _require_marchable(problem: Problem, time: str) -> None:
    require_known([time], problem.domain.names, "coordinate")
    if reason := obstacle(problem, time):
        raise ValueError(f"This problem cannot be marched: {reason}.")


def time_orders(problem: Problem, time: str) -> np.ndarray:
    """For each field, the order of the highest time derivative that any term takes."""
    axis, orders = problem.domain.names.index(time), np.zeros(len(problem.fields), int)
    for expression in problem.expressions.values():
        for d in expression.derivatives:
            orders[d.field] = max(orders[d.field], d.index.count(axis))
    return orders


def _state_names(problem: Problem, time: str) -> list[str]:
    """Each field and its time derivatives, up to but without the highest."""
    return [
        "_".join([field, *[time] * k])
        for field, order in zip(problem.fields, time_orders(problem, time), strict=True)
        for k in range(order)
    ]


def _most_within(times: np.ndarray, length: float) -> int:
    times = np.sort(times)
    reach = times + length + 1e-9 * (length + np.abs(times))
    return int((np.searchsorted(times, reach, "right") - np.arange(len(times))).max())


class Piecewise(Ansatz):
    """One frozen ansatz for each window of time.

    Neighbours with the same structure are stacked, so the compiled code does not grow with their
    number. The cost grows with the number of windows that the points span: sort them by time.
    """

    axis: int
    runs: Frozen
    edges: Frozen

    def __init__(self, axis: int, ansatzes: Sequence[Ansatz], inner_edges: np.ndarray) -> None:
        shapes = lambda a: (jax.tree.structure(a), [np.shape(x) for x in jax.tree.leaves(a)])
        stack = lambda *leaves: np.stack(leaves) if eqx.is_array(leaves[0]) else leaves[0]
        runs = [jax.tree.map(stack, *run) for _, run in groupby(ansatzes, shapes)]
        self.axis, self.runs, self.edges = axis, Frozen(tuple(runs)), Frozen(inner_edges)

    def push(self, jet: Jet) -> Jet:
        window = jnp.searchsorted(self.edges.value, jet.value[self.axis], side="right")
        total = None
        for run in self.runs.value:
            part, count = _push_run(run, jet, window)
            total, window = part if total is None else total + part, window - count
        assert total is not None
        return total


def _push_run(run: Ansatz, jet: Jet, window: jax.Array) -> tuple[Jet, int]:
    """The jet at the points that lie in a stack of windows, zero elsewhere; and its length."""
    arrays, rest = eqx.partition(run, eqx.is_array)
    count = len(jax.tree.leaves(arrays)[0])

    def own_parts(k: Any) -> Any:
        ansatz = eqx.combine(jax.tree.map(lambda a: jnp.asarray(a)[k], arrays), rest)
        return {i: jnp.where(window == k, part, 0) for i, part in ansatz.push(jet).parts.items()}

    parts = jax.lax.fori_loop(
        jnp.maximum(window.min(), 0),
        jnp.minimum(window.max() + 1, count),
        lambda k, total: jax.tree.map(jnp.add, total, own_parts(k)),
        jax.tree.map(jnp.zeros_like, jax.eval_shape(own_parts, 0)),
    )
    return dataclasses.replace(jet, parts=parts), count
