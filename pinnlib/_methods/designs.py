"""Fixed sets of collocation points, for ``train(..., points={"pde": Sobol(1024)})``."""

import numpy as np
from numpy.random import Generator

from .._train.batch import Design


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
