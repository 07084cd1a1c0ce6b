"""What a fit of patches will take, worked out before anything is allocated."""

from math import prod
from typing import NamedTuple

from .._problem.problem import Problem
from .banded import slowest_first
from .basis import Basis
from .collocation import OVERSAMPLING

MAX_BYTES = 2**32  # of one fit, which an ordinary laptop can spare
ENTRY_BYTES = 8


class Costs(NamedTuple):
    operations: float  # of one step
    bytes: float


def costs(problem: Problem, basis: Basis) -> Costs:
    joined = joined_axes(problem)
    reach = 1  # of the band, in patches
    stride = 1
    for a in reversed(slowest_first(basis, joined)):
        nodes = basis.axes[a].nodes
        reach += stride * min(2 if joined[a] else 1, nodes - 1)
        stride *= nodes
    block = basis.features * len(problem.fields)
    size = basis.nodes * block
    rows = OVERSAMPLING * size + sum(map(len, problem.tables.values()))
    touched = block * prod(min(axis.nodes, 2) for axis in basis.axes)
    derivatives = max(len(set(one.indices)) for one in problem.expressions.values())
    # The band; the rows and a copy while they are summed; and the basis at the points.
    entries = size * reach * block + rows * touched * (2 + derivatives / len(problem.fields) ** 2)
    return Costs(size * (reach * block) ** 2 + rows * touched**2, ENTRY_BYTES * entries)


def require_affordable(problem: Problem, basis: Basis) -> None:
    size = costs(problem, basis).bytes
    if size > MAX_BYTES:
        cells = " by ".join(str(axis.cells) for axis in basis.axes)
        raise MemoryError(
            f"Patches on {cells} cells would take {size / 2**30:.1f} GiB to fit or to judge; the "
            f"limit is {MAX_BYTES / 2**30:.0f} GiB. Use fewer cells."
        )


def joined_axes(problem: Problem) -> list[bool]:
    """For each coordinate, whether something ties its two ends together."""
    joined = {*problem.domain.periodic, *(region.paired for region in problem.regions.values())}
    return [name in joined for name in problem.domain.names]
