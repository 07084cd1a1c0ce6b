"""Where each field lives, if some live on only a part of the domain."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from .aliases import AnyArray
from .frozen import changed
from .place_checks import outside_range

if TYPE_CHECKING:
    from .._problem.problem import Problem
    from .._problem.region import Region

FEW_PARTS = 4  # with more, each is so small that its field is best handled apart from the others


def homes(problem: Problem) -> list[Region]:
    """For each field, its part or else the domain. In a window of a march, so is its time."""
    domain = problem.domain
    within = {
        id(part): changed(
            part, lower=part.lower.clip(domain.lower), upper=part.upper.clip(max=domain.upper)
        )
        for part in problem.parts.values()
    }
    return [within.get(id(problem.parts.get(name)), domain) for name in problem.fields]


def distinct_homes(problem: Problem) -> list[tuple[Region, list[int]]]:
    """Each of those once, with the rows of the fields that live there."""
    found: dict[int, tuple[Region, list[int]]] = {}
    for row, home in enumerate(homes(problem)):
        _, rows = found.setdefault(id(home), (home, []))
        rows.append(row)
    return list(found.values())


def has_many_parts(problem: Problem) -> bool:
    return len(set(map(id, problem.parts.values()))) > FEW_PARTS


def presence(problem: Problem, columns: Mapping[str, AnyArray]) -> np.ndarray | None:
    """Whether each field lives at each point of the domain, (fields, N); None if all do."""
    if not problem.parts:
        return None
    found = np.ones((len(problem.fields), len(columns[problem.domain.names[0]])), bool)
    for home, rows in distinct_homes(problem):
        if home is not problem.domain:
            outside = [outside_range(columns[name], *ends) for name, ends in home.bounds.items()]
            found[rows] = home.contains(columns) & ~np.any(outside, axis=0)
    return found
