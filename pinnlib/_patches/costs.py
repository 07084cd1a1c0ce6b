"""What a fit of patches will take, worked out before anything is allocated."""

from collections.abc import Sequence
from functools import lru_cache
from math import prod
from operator import add
from typing import NamedTuple

import numpy as np

from .._internal.parts import distinct_homes, has_many_parts, presence
from .._problem.problem import Problem
from .._problem.region import Box
from .banded import slowest_first
from .basis import Basis
from .collocation import KEPT_ENTRIES
from .points import OVERSAMPLING
from .solver import NARROWER

MAX_BYTES = 2**32  # of one fit, which an ordinary laptop can spare
ENTRY_BYTES = 8
NARROW = 500  # columns of a band, up to which reflections cost little more than Cholesky's method
REFLECTING = 4  # times the operations of that method
QUICKER = 3  # measured on bands of a thousand columns and more, which are what takes time
MOST_COUPLED = 4  # fields in one equation, as in a flow
PER_ENTRY = 300  # operations that take as long as making one entry of the Jacobian
CUT_CELLS = 1.2  # times the patches about cells whose middles are inside, for those that are cut
SURFACES = 1.5  # times the rows inside a shape in three coordinates, with those on its walls
MOST_SURVEYED = 10**5  # cells; a larger grid is refused in any case
WIDE = 1200  # columns of a band, from which fronts are quicker for all their calls
WAITING = 2  # times the largest front: the memory of it, and of what its halves have left it
KEPT_SHAPES = 4096  # of grids and their halves, whose fronts have been counted
PER_TERM = 3e7  # and as a term's calls, however few its points


class Costs(NamedTuple):
    assembling: float  # operations of one step, for its rows
    factorising: float  # and for its factor
    bytes: float
    by_reflections: bool
    by_fronts: bool = False

    @property
    def operations(self) -> float:
        return self.assembling + self.factorising

    @property
    def effort(self) -> float:
        """To foresee its time. LAPACK does its operations sooner than NumPy does the rest."""
        return self.assembling + self.factorising / QUICKER

    @property
    def rounding(self) -> float:
        """A scaled residual that is no more than the noise of the solve."""
        return 1e-12 if self.by_reflections else 1e-9


def costs(problem: Problem, basis: Basis, *, fine: bool = False) -> Costs:
    """A ``fine`` fit keeps all digits however wide its band, as any on a line does."""
    reach = band_reach(basis, joined_axes(problem))
    block = basis.features * len(problem.fields)
    live = _live_share(problem, basis)
    size = basis.nodes * block * live
    singular = len(basis.corners) * basis.corner_features
    rows = OVERSAMPLING * size
    if len(basis.axes) == 3 and not isinstance(problem.domain, Box):
        rows = SURFACES * (rows + OVERSAMPLING * singular)
    rows += sum(map(len, problem.tables.values()))
    touched = block * prod(min(axis.nodes, 2) for axis in basis.axes)
    derivatives = max(len(set(one.indices)) for one in problem.expressions.values())
    # The band; the rows; and the basis at the points, if that is kept.
    kept = rows * touched * derivatives / len(problem.fields) ** 2
    coupled = _fields_in_a_row(problem) / len(problem.fields)
    entries = rows * touched * coupled + min(kept, KEPT_ENTRIES)
    assembling = rows * touched * coupled * PER_ENTRY + len(problem.terms) * PER_TERM
    in_row = singular / len(problem.fields)  # of those, about as many as one field has
    assembling += rows * in_row * PER_ENTRY
    entries += min(rows * in_row * derivatives, KEPT_ENTRIES * len(distinct_homes(problem)))
    by_reflections = fine or reach * block <= NARROW or len(basis.axes) == 1
    # That is the band's width if the fields of an equation are listed together.
    width = (reach - 1 + coupled) * block * live**0.5
    chain = (_field_span(problem) * basis.nodes + reach) * basis.features
    is_chain = NARROWER * chain < width and not problem.parts
    width = chain if is_chain else width
    if not (by_reflections or is_chain) and reach * block > WIDE and basis.cells > 1:
        own, stored = _by_fronts(problem, basis, size, singular)
        factorising = own + rows * (coupled * (touched + singular)) ** 2
        entries += stored + rows * coupled * singular
        return Costs(assembling, factorising, ENTRY_BYTES * entries, False, True)
    factorising = size * width**2 * (REFLECTING if by_reflections else 1)
    factorising += rows * (touched * coupled) ** 2
    factorising += (size * (2 * width + singular) + rows * singular) * singular
    entries += size * reach * block * live**0.5 + (2 * size + rows) * singular
    return Costs(assembling, factorising, ENTRY_BYTES * entries, by_reflections)


def _by_fronts(problem: Problem, basis: Basis, size: float, singular: int) -> tuple[float, float]:
    """The operations and the entries of such a factor."""
    nodes = tuple(axis.nodes for axis in basis.axes)
    joined = joined_axes(problem)
    operations, entries, largest = _fronts_of(nodes, tuple(2 * ends for ends in joined))
    # Singular features are in every front; but on small parts, only in those that cut their own.
    border = float(singular)
    block = size / basis.nodes
    if has_many_parts(problem):
        parts = len(distinct_homes(problem))
        border /= parts
        block += singular / (basis.nodes**0.5 * (parts**0.5 + 1))
    entries *= block**2
    operations = operations * block**3 + (2 * entries + size * border) * border
    largest = (largest * block + border) ** 2
    return operations, entries + size * border + WAITING * largest


@lru_cache(KEPT_SHAPES)
def _fronts_of(nodes: tuple[int, ...], cuts: tuple[int, ...]) -> tuple[float, float, float]:
    """For a box of nodes with a column each: operations, entries, and the widest front.

    ``cuts`` is how many of its two ends along each axis lie on an earlier cut.
    """
    a = int(np.argmax(nodes))
    is_leaf = nodes[a] <= 2
    own = prod(nodes) if is_leaf else prod(nodes) // nodes[a]
    rest = prod(map(add, nodes, cuts)) - prod(nodes)
    found: tuple[float, float, float]
    found = (own**3 / 3 + own * rest * (own + rest), own * (own + rest), own + rest)
    halves = [] if is_leaf else [(nodes[a] // 2, cuts[a] == 2), ((nodes[a] - 1) // 2, cuts[a] > 0)]
    for length, is_between in halves:
        half = _fronts_of(
            (*nodes[:a], length, *nodes[a + 1 :]), (*cuts[:a], 1 + is_between, *cuts[a + 1 :])
        )
        found = (found[0] + half[0], found[1] + half[1], max(found[2], half[2]))
    return found


def _live_share(problem: Problem, basis: Basis) -> float:
    """About the share of the blocks that lie on their field's region. The rest are left out."""
    if (isinstance(problem.domain, Box) and not problem.parts) or basis.cells > MOST_SURVEYED:
        return 1.0
    middles = [(axis.knots[1:] + axis.knots[:-1]) / 2 for axis in basis.axes]
    points = np.reshape(np.meshgrid(*middles), (len(middles), -1))
    columns = dict(zip(problem.domain.names, points, strict=True))
    present = presence(problem, columns)
    present = np.atleast_2d(problem.domain.contains(columns) if present is None else present)
    nodes = basis.nodes_at(points)
    counts = [len(np.unique(nodes[own])) or basis.nodes for own in present]
    return min(1.0, CUT_CELLS * float(np.mean(counts)) / basis.nodes)


def band_reach(basis: Basis, joined: Sequence[bool]) -> int:
    """The width of the band, in patches."""
    reach = 1
    stride = 1
    for a in reversed(slowest_first(basis, joined)):
        nodes = basis.axes[a].nodes
        reach += stride * min(2 if joined[a] else 1, nodes - 1)
        stride *= nodes
    return reach


def _fields_in_a_row(problem: Problem) -> float:
    """About how many. In a large system that is one term, each equation has only a few."""
    equations = [problem.expressions[name] for name in problem.equations]
    taken = [len({d.field for d in one.derivatives}) for one in equations]
    return min(max(taken, default=1), MOST_COUPLED)


def _field_span(problem: Problem) -> int:
    """How far apart the fields of one equation are listed, at most."""
    equations = [problem.expressions[name] for name in problem.equations]
    taken = [[d.field for d in one.derivatives] for one in equations]
    return max((max(own) - min(own) for own in taken if own), default=len(problem.fields))


def require_affordable(basis: Basis, cost: Costs) -> None:
    size = cost.bytes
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
