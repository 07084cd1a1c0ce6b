"""Slices through the loss landscape."""

import equinox as eqx
import jax
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from .._internal.aliases import Params
from .._internal.inputs import real_array
from .._internal.precision import precision
from .._train.batch import Batch
from .._train.objective import Objective
from .._train.solution import Solution


def loss_slice(solution: Solution, *distances: ArrayLike, seed: int = 0) -> dict[str, np.ndarray]:
    """Each term's unweighted loss at θ + α d₁, or at θ + α d₁ + β d₂, in random directions.

    Directions are filter-normalised (Li et al., 2018): each row of a weight matrix, the inputs of
    one unit, gets a random row of its own length, and biases stay. So a distance of 1 is as large
    as the weights, whatever their scale. The same ``seed`` draws the same random rows.

    Args:
        distances: The values of α, and for a surface those of β. They give the result's shape.
    """
    axes = [real_array(axis, "The distances") for axis in distances]
    if len(axes) not in (1, 2) or any(axis.ndim != 1 for axis in axes):
        raise ValueError("Give one list of distances for a curve, or two for a surface.")
    rng = np.random.default_rng(seed)

    def direction(weight: np.ndarray) -> np.ndarray:
        if weight.ndim < 2:
            return np.zeros_like(weight)
        random = rng.normal(size=weight.shape)
        ratio = np.linalg.norm(weight, axis=-1) / np.linalg.norm(random, axis=-1)
        return random * ratio[..., None]

    with precision("float64"):
        objective, params = solution.split()
        directions = [jax.tree.map(direction, params) for _ in axes]
        grid = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
        losses = _losses(objective, params, solution.batch, directions, grid.reshape(-1, len(axes)))
    by_term = np.asarray(losses).T.reshape(-1, *grid.shape[:-1])
    return dict(zip(solution.problem.terms, by_term, strict=True))


@eqx.filter_jit
def _losses(
    objective: Objective, params: Params, batch: Batch, directions: list[Params], grid: np.ndarray
) -> Array:
    def at(distances: Array) -> Array:
        def move(start: Array, *ways: Array) -> Array:
            return start + sum(distances[i] * way for i, way in enumerate(ways))

        return objective.loss(jax.tree.map(move, params, *directions), batch)[1]

    return jax.lax.map(at, grid)
