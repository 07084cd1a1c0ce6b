"""Fixed sets of collocation points, for ``train(..., points={"pde": Sobol(1024)})``."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from .._internal.inputs import whole_number
from .._problem.problem import Problem, require_within
from .._problem.region import Columns, Points, Region


@dataclass(frozen=True)
class Design:
    """A way to place ``count`` points."""

    count: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "count", whole_number(self.count, "The number of points"))

    def unit(self, dimension: int, rng: Generator) -> np.ndarray:
        """The points in the unit cube, shape (dimension, N)."""
        raise NotImplementedError


class Random(Design):
    """Independent uniform points. A plain number of points means this."""

    def unit(self, dimension: int, rng: Generator) -> np.ndarray:
        return rng.random((dimension, self.count))


class Grid(Design):
    """An even grid, edges included, with the whole number of points a side nearest ``count``."""

    def unit(self, dimension: int, rng: Generator) -> np.ndarray:
        side = np.linspace(0, 1, round(self.count ** (1 / dimension)))
        return np.reshape(np.meshgrid(*[side] * dimension), (dimension, -1))


class LHS(Design):
    """A centred Latin hypercube: one point in the middle of each of N slices along each axis.

    Wu et al. (2023) keep the best spread of 1,000 such draws; this is one draw.
    """

    def unit(self, dimension: int, rng: Generator) -> np.ndarray:
        return np.array([rng.permutation(self.count) + 0.5 for _ in range(dimension)]) / self.count


class Halton(Design):
    """Halton's sequence, unscrambled, without its first point, which is a corner."""

    def unit(self, dimension: int, rng: Generator) -> np.ndarray:
        from scipy.stats import qmc  # slow to import

        return qmc.Halton(dimension, scramble=False).random(self.count + 1)[1:].T


class Hammersley(Halton):
    """Hammersley's set: even spacing along the first axis, and Halton's sequence on the others."""

    def unit(self, dimension: int, rng: Generator) -> np.ndarray:
        even = np.arange(1, self.count + 1) / (self.count + 1)
        return np.vstack([even, super().unit(dimension, rng)[:-1]])


class Sobol(Design):
    """Sobol's sequence, unscrambled, without its first two points, as in Wu et al. (2023)."""

    def unit(self, dimension: int, rng: Generator) -> np.ndarray:
        from scipy.stats import qmc  # slow to import

        enough = (self.count + 1).bit_length()
        return qmc.Sobol(dimension, scramble=False).random_base2(enough)[2 : self.count + 2].T


Choice = int | Design | Points
"""How a term's points may be given."""


def default_count(region: Region) -> int:
    """The number of points for a term that was given none."""
    dimension = len(region.free)
    if dimension == len(region.names):
        return {1: 256, 2: 2048}.get(dimension, 4096)
    return {0: 1, 1: 80}.get(dimension, 512)


def draw_points(
    problem: Problem, points: Mapping[str, Choice], rng: Generator
) -> dict[str, Columns]:
    """Each term's first points."""
    drawn = {}
    for name, term in problem.terms.items():
        place, label = term.place, f"points[{name!r}]"
        if isinstance(place, Points):
            if name in points:
                raise ValueError(f"Term {name!r} has its own Points, so {label} does not apply.")
            drawn[name] = place.columns
            continue
        assert isinstance(place, Region)
        drawn[name] = draw_place(place, points.get(name, default_count(place)), rng, label)
    return drawn


def draw_place(region: Region, choice: Choice, rng: Generator, label: str) -> Columns:
    """The chosen points in one region."""
    if isinstance(choice, Points):
        require_within(choice, region, label)
        return {c: choice.columns[c] for c in region.names}
    if not isinstance(choice, Design):
        return region.from_unit(rng.random((len(region.names), whole_number(choice, label))))
    free = choice.unit(len(region.free) or 1, rng)
    unit = np.zeros((len(region.names), free.shape[1]))
    unit[np.isin(region.names, region.free)] = free[: len(region.free)]
    return region.from_unit(unit)
