"""Fields as plain functions on the host, which is how a fit of patches meets any other answer."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial

import numpy as np

from .._internal.indices import Index
from .._internal.parts import distinct_homes, has_many_parts
from .._internal.place_checks import within_bounds
from .._internal.precision import precision
from .._networks.ansatz import Ansatz
from .._problem.problem import Problem
from .network import RICHNESS, PatchFields

type Fields = Callable[[np.ndarray, Iterable[Index]], Mapping[Index, np.ndarray]]
"""From points, shape (coordinates, N), to these derivatives of the fields, each (fields, N)."""


def bending(dimension: int) -> list[Index]:
    """The derivatives that show where cells must be small. Higher ones show the windows' kinks."""
    return [(a, a) for a in range(dimension)]


def fields_of(problem: Problem, ansatz: Ansatz) -> Fields:
    """In float64. A network is compiled once, for all that the terms and the grid will ask."""
    if isinstance(ansatz, PatchFields) and has_many_parts(problem):
        return _part_by_part(problem, ansatz)
    among = [(), *(index for one in problem.expressions.values() for index in one.indices)]
    if len(problem.domain.names) in RICHNESS:
        among += bending(len(problem.domain.names))
    return precision("float64")(partial(ansatz.on_host, among=among))


def _part_by_part(problem: Problem, patches: PatchFields) -> Fields:
    """Each field is worked out only in the box around its own part, and is zero elsewhere."""
    lots = [(home, rows, patches.only(rows)) for home, rows in distinct_homes(problem)]

    def at(points: np.ndarray, indices: Iterable[Index]) -> dict[Index, np.ndarray]:
        found = {index: np.zeros((len(problem.fields), points.shape[1])) for index in indices}
        columns = dict(zip(problem.domain.names, points, strict=True))
        for home, rows, own in lots:
            near = np.flatnonzero(within_bounds(home, columns))
            for index, values in own.on_host(points[:, near], found).items():
                found[index][np.ix_(rows, near)] = values
        return found

    return at


def remembering(fields: Fields) -> Fields:
    """Keeps its last result, since the equations of a system ask for the same one in turn."""
    last_points = np.empty(0)
    last: Mapping[Index, np.ndarray] = {}

    def at(points: np.ndarray, indices: Iterable[Index]) -> Mapping[Index, np.ndarray]:
        nonlocal last_points, last
        indices = set(indices)
        if not (indices <= last.keys() and np.array_equal(points, last_points)):
            last_points = points
            last = fields(points, indices)
        return last

    return at


def level(offsets: np.ndarray) -> Fields:
    """Fields that are constant."""

    def at(points: np.ndarray, indices: Iterable[Index]) -> dict[Index, np.ndarray]:
        zero = np.zeros((len(offsets), points.shape[1]))
        return {index: zero if index else zero + offsets[:, None] for index in indices}

    return at


def added(first: Fields, second: Fields, times: float = 1.0) -> Fields:
    """The first, and so many ``times`` the second."""

    def at(points: np.ndarray, indices: Iterable[Index]) -> dict[Index, np.ndarray]:
        indices = list(indices)
        one = first(points, indices)
        other = second(points, indices)
        return {index: one[index] + times * other[index] for index in indices}

    return at


def held(fields: Fields, axis: int, moment: float) -> Fields:
    """The fields as they are at one moment, for all time."""

    def at(points: np.ndarray, indices: Iterable[Index]) -> dict[Index, np.ndarray]:
        then = points.copy()
        then[axis] = moment
        return {i: 0 * part if axis in i else part for i, part in fields(then, indices).items()}

    return at
