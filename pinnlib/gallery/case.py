"""A problem together with its independent answer."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._problem.problem import Problem
from .._train.solution import Solution

_POINTS_PER_LAYER = 50  # across its width ε, so that an error inside the layer is seen


def relative_error(values: np.ndarray, reference: np.ndarray) -> float:
    """The relative L2 error, ‖values - reference‖ / ‖reference‖."""
    if np.shape(values) != np.shape(reference):
        raise ValueError(f"Shapes differ: {np.shape(values)} against {np.shape(reference)}.")
    return float(np.linalg.norm(np.subtract(values, reference)) / np.linalg.norm(reference))


@dataclass(frozen=True, eq=False)
class Case:
    """A problem and, kept apart from it, a reference solution that training never sees.

    Attributes:
        reference: Maps broadcastable coordinates to the first field, with NumPy and SciPy alone.
            For a system it gives every field, stacked along a first axis.
        resolution: For each coordinate, a number of evenly spaced test points, or their positions.
    """

    problem: Problem
    reference: Callable[..., np.ndarray]
    resolution: Mapping[str, object]

    @property
    def nodes(self) -> tuple[dict[str, Any], np.ndarray]:
        """The test points, and the share of the domain that each stands for."""
        names = list(self.problem.domain.bounds)
        axes = [self._axis(name) for name in names]
        spacings = [np.gradient(axis) for axis in axes]
        shares = np.prod(_mesh(spacings), axis=0)
        points = dict(zip(names, _mesh(axes), strict=True))
        inside = self.problem.domain.contains(points)
        kept = {name: column[inside] for name, column in points.items()}
        return kept, shares[inside]

    def _axis(self, name: str) -> np.ndarray:
        """The positions of the test points along one coordinate."""
        given = np.asarray(self.resolution[name])
        if given.ndim > 0:
            return given
        low, high = self.problem.domain.bounds[name]
        return np.linspace(low, high, given.item())

    @cached_property
    def grid(self) -> dict[str, Any]:
        """The test points."""
        points, _ = self.nodes
        return points

    @cached_property
    def exact(self) -> np.ndarray:
        """The reference at the test points."""
        return self.reference(**self.grid)

    def predicted(self, solution: Solution) -> np.ndarray:
        """A solution at the test points, in the shape of ``exact``."""
        fields = np.stack(list(solution(**self.grid).values()))
        return fields if self.exact.ndim > 1 else fields[0]

    def error(self, solution: Solution) -> float:
        """The relative L2 error. Where test points crowd into a layer, each counts less."""
        _, shares = self.nodes
        root = np.sqrt(shares)
        return relative_error(root * self.predicted(solution), root * self.exact)

    def varying_error(self, solution: Solution) -> float:
        """The worst field's error over its variation about its mean, which a verdict is about."""
        _, shares = self.nodes
        weights = shares / shares.sum()
        exact = np.atleast_2d(self.exact)
        mean = exact @ weights
        variance = (exact - mean[:, None]) ** 2 @ weights
        squared_error = (self.predicted(solution) - exact) ** 2 @ weights
        return float(np.sqrt(squared_error / variance).max())

    def max_error(self, solution: Solution) -> float:
        """The largest absolute error at the test points."""
        return float(np.abs(self.predicted(solution) - self.exact).max())


def graded(eps: float, length: float) -> np.ndarray:
    """Distances from a layer, spaced by ε/50 or less at the layer itself."""
    even = np.linspace(0, length, 201)
    crowded = np.geomspace(eps / _POINTS_PER_LAYER, length, 200)[:-1]
    return np.union1d(even, crowded)


def _mesh(axes: list[np.ndarray]) -> list[np.ndarray]:
    """Every combination of the axes' values, as one flat column for each axis."""
    return [column.ravel() for column in np.meshgrid(*axes, indexing="ij")]
