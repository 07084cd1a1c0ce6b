"""A problem together with its independent answer."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..domains import Columns
from ..problem import Problem
from ..solution import Solution


def relative_error(values: np.ndarray, reference: np.ndarray) -> float:
    """The relative L2 error, ‖values - reference‖ / ‖reference‖."""
    if np.shape(values) != np.shape(reference):
        raise ValueError(f"Shapes differ: {np.shape(values)} against {np.shape(reference)}.")
    return float(np.linalg.norm(np.subtract(values, reference)) / np.linalg.norm(reference))


@dataclass(frozen=True, eq=False)
class Case:
    """A problem and, kept apart from it, a reference solution that training never sees.

    Attributes:
        reference: Maps broadcastable coordinates to the field u, with NumPy and SciPy alone.
        resolution: The number of test points along each coordinate.
    """

    problem: Problem
    reference: Callable[..., np.ndarray]
    resolution: Mapping[str, int]

    @cached_property
    def grid(self) -> Columns:
        """The evenly spaced test points."""
        return self.problem.domain.grid(**self.resolution).columns

    @cached_property
    def exact(self) -> np.ndarray:
        """The reference at the test points."""
        return self.reference(**self.grid)

    def error(self, solution: Solution) -> float:
        """A solution's relative L2 error at the test points."""
        return relative_error(solution(**self.grid)["u"], self.exact)
