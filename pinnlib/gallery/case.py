"""A problem together with its independent answer."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._problem.problem import Problem
from .._problem.region import Columns
from .._train.solution import Solution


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
    resolution: Mapping[str, Any]

    @property
    def nodes(self) -> tuple[Columns, np.ndarray]:
        """The test points, and the share of the domain that each stands for."""
        bounds = self.problem.domain.bounds
        spread = lambda n, given: given if np.ndim(given) else np.linspace(*bounds[n], given)
        axes = [spread(name, self.resolution[name]) for name in bounds]
        mesh = lambda parts: [part.ravel() for part in np.meshgrid(*parts, indexing="ij")]
        shares = np.prod(mesh([np.gradient(axis) for axis in axes]), axis=0)
        points = dict(zip(bounds, mesh(axes), strict=True))
        inside = self.problem.domain.contains(points)
        return {name: column[inside] for name, column in points.items()}, shares[inside]

    @cached_property
    def grid(self) -> Columns:
        """The test points."""
        return self.nodes[0]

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
        root = np.sqrt(self.nodes[1])
        return relative_error(root * self.predicted(solution), root * self.exact)

    def varying_error(self, solution: Solution) -> float:
        """The worst field's error over its variation about its mean, which a verdict is about."""
        shares, exact = self.nodes[1] / self.nodes[1].sum(), np.atleast_2d(self.exact)
        spread = (exact - (exact @ shares)[:, None]) ** 2 @ shares
        return float(np.sqrt((self.predicted(solution) - exact) ** 2 @ shares / spread).max())

    def max_error(self, solution: Solution) -> float:
        """The largest absolute error at the test points."""
        return float(np.abs(self.predicted(solution) - self.exact).max())


def graded(eps: float, length: float) -> np.ndarray:
    """Distances from a layer, spaced by ε/50 or less at the layer itself."""
    return np.union1d(np.linspace(0, length, 201), np.geomspace(eps / 50, length, 200)[:-1])
