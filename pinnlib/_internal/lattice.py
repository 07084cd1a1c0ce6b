"""Evenly spread points, for wherever the same few should stand for a whole place."""

import numpy as np


def lattice(dimension: int, count: int) -> np.ndarray:
    """Points of the unit cube, shape (dimension, count), from a golden ratio (Roberts, 2018)."""
    root = np.roots([1, *[0] * (dimension - 1), -1, -1]).real.max()
    return np.outer(root ** -np.arange(1.0, dimension + 1), np.arange(count)) % 1
