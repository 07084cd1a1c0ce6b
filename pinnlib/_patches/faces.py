"""Whether a problem suits a series: an equation for each field in a box, and whole faces."""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from .._internal.indices import Index
from .._internal.slopes import residuals_and_slopes
from .._methods.windows import HANDOVER, time_orders
from .._problem.problem import Problem
from .._problem.readings import readings
from .._problem.region import Box, Region
from .._shapes.bodies import Wall
from .._shapes.boundary import Boundary

TIME_ORDERS = (1, 2)  # for which a window's weak start is known to be stable
TRIALS = 256  # points at which to see what each component of a term depends on

type Use = tuple[int, Index]
"""A field, and one of its derivatives."""


class Face(NamedTuple):
    """Where a term applies: at one end of an axis, or with no axis, everywhere."""

    term: str
    axis: int | None = None
    end: int = 0  # 1 for the upper


class Row(NamedTuple):
    """One component of a term on one face, and the field that it is to determine."""

    face: Face
    component: int
    field: int


type _Uses = dict[Row, set[Use]]


def rows_of(problem: Problem) -> list[Row] | None:
    """Each field's equation first, in their order; None if the problem does not suit a series.

    Along each axis a field needs as many conditions as its equation's order, and those in time
    must all be at the start. One field may be a *multiplier*, as pressure is: it has no derivative
    in time, and its equation is a constraint on a divergence.
    """
    faces = _faces_of(problem)
    if not faces:
        return None
    domain = problem.domain
    time = domain.names.index(str(domain.time))
    orders = time_orders(problem, str(domain.time))
    multiplier = next(iter(np.flatnonzero(orders == 0).tolist()), None)
    uses: _Uses = {}
    for face in faces:
        for component, own in enumerate(_uses(problem, face)):
            field = _leading_field(own, time if face.axis is None else face.axis)
            if face.axis is None and not any(time in index for _, index in own):
                field = multiplier
            if field is None:
                return None
            uses[Row(face, component, field)] = own
    equations = sorted((row for row in uses if row.face.axis is None), key=lambda row: row.field)
    if [row.field for row in equations] != list(range(len(orders))):
        return None
    conditions = [row for row in uses if row.face.axis is not None]
    if multiplier is not None:
        implied = _implied(equations, conditions, uses, multiplier, domain)
        if not implied:
            return None
        conditions += implied
    evolving = [row for row in equations if row.field != multiplier]
    if not all(_is_posed(row.field, uses[row], conditions, domain) for row in evolving):
        return None
    return equations + conditions


def _leading_field(uses: Collection[Use], axis: int) -> int | None:
    """The one with the highest derivative along the axis, if only one has that."""
    highest = max((index.count(axis) for _, index in uses), default=0)
    fields = {field for field, index in uses if index.count(axis) == highest}
    return fields.pop() if len(fields) == 1 else None


def _is_posed(field: int, uses: set[Use], conditions: list[Row], domain: Region) -> bool:
    """Whether a field has the conditions that its equation needs, and leads that equation."""
    own = [row.face for row in conditions if row.field == field]
    counts = Counter(face.axis for face in own)
    for a, name in enumerate(domain.names):
        order = max((len(i) for f, i in uses if f == field and set(i) == {a}), default=0)
        is_periodic = name in domain.periodic
        if counts[a] != (0 if is_periodic else order):
            return False
        # Other fields are left to the iteration, which can take a flow round a ring but no more.
        others = max(order - 1, is_periodic)
        if any(index.count(a) > (order if f == field else others) for f, index in uses):
            return False
        is_late = any(face.axis == a and face.end for face in own)
        if name == domain.time and (order not in TIME_ORDERS or is_late):
            return False
    return True


def _implied(
    equations: list[Row], conditions: list[Row], uses: _Uses, multiplier: int, domain: Region
) -> list[Row]:
    """Where a wall gives the multiplier, the constraint is the condition on the flow through it.

    There are none unless it is a divergence, of fields that the multiplier's gradient drives.
    """
    constraint = equations[multiplier]
    time = domain.names.index(str(domain.time))
    across = {index: field for field, index in uses[constraint] if index}
    gradient = {(a,) for a in range(len(domain.names)) if a != time}
    if across.keys() != gradient or sum(bool(i) for _, i in uses[constraint]) != len(gradient):
        return []
    for index, field in across.items():
        if not {(multiplier, index), (field, (time,))} <= uses[equations[field]]:
            return []
    open_walls = [row for row in conditions if row.field == multiplier and row.face.axis != time]
    if any(uses[row] != {(multiplier, ())} for row in open_walls):
        return []
    return [
        Row(Face(constraint.face.term, axis, end), constraint.component, across[axis,])
        for (_, axis, end), _, _ in open_walls
        if axis is not None
    ]


def _uses(problem: Problem, face: Face) -> list[set[Use]]:
    """What each component depends on. Several are told apart by their slopes at random values."""
    expression = problem.expressions[face.term]
    formula = expression.formula
    if formula.components == 1 or len(problem.fields) == 1:
        is_used = {d.name: np.ones(formula.components, bool) for d in expression.derivatives}
    else:
        rng = np.random.default_rng(0)
        names = [name for name in formula.names if name not in problem.constants]
        table = {name: rng.uniform(1 / 2, 1, TRIALS) for name in names}
        table |= {name: rng.uniform(*ends, TRIALS) for name, ends in problem.domain.bounds.items()}
        _, slopes = residuals_and_slopes(expression, table, problem.constants)
        is_used = {name: np.nan_to_num(own).any(axis=1) for name, own in slopes.items()}
    return [
        {(d.field, i) for d in expression.derivatives for i in d.indices if is_used[d.name][c]}
        for c in range(formula.components)
    ]


def _faces_of(problem: Problem) -> list[Face]:
    """Those of every term; none, unless all are whole faces of a box in time and space."""
    domain = problem.domain
    is_plain = not (problem.parts or problem.unknowns or readings(problem))
    if not is_plain or type(domain) is not Box or {*problem.fields.values()} != {domain.names}:
        return []
    if not domain.time or len(domain.space) + 1 != len(domain.names):
        return []
    time = domain.names.index(domain.time)
    faces = []
    for name, term in problem.terms.items():
        if term.is_idle:
            continue
        own = [Face(name, time)] if name == HANDOVER else _faces(name, term.place, domain)
        if not own:
            return []
        faces += own
    return faces


def _faces(name: str, place: object, domain: Region) -> list[Face]:
    """Those that a place is made of; none, if it is anything else."""
    if not isinstance(place, Box | Boundary) or place.paired:
        return []
    ends = np.array([domain.lower, domain.upper])
    differs = (np.array([place.lower, place.upper]) != ends).any(axis=0)
    if isinstance(place, Boundary):
        return [] if differs.any() or place.beside else _walls(name, place, domain)
    if not differs.any():
        return [Face(name)]
    axis = int(np.argmax(differs))
    if differs.sum() > 1 or place.lower[axis] != place.upper[axis]:
        return []
    return [Face(name, axis, end) for end in (0, 1) if place.lower[axis] == ends[end, axis]]


def _walls(name: str, place: Boundary, domain: Region) -> list[Face]:
    found = []
    for side in place.sides:
        if not isinstance(side.face, Wall):
            return []
        (across,) = side.face.names
        ends = domain.bounds[across]
        extents = {side.space[a]: (side.lower[a], side.upper[a]) for a in side.along}
        is_whole = all(extent == domain.bounds[key] for key, extent in extents.items())
        if not is_whole or side.face.position not in ends:
            return []
        found.append(Face(name, domain.names.index(across), ends.index(side.face.position)))
    return found
