"""Rules that weight the terms of the loss, or its points."""

from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from .checks import real_number, whole_number
from .objective import Batch, Objective, Params
from .rules import POINT_WEIGHTS, Rule


class _Balance(Rule):
    """Give term i the weight Σⱼ sⱼ / sᵢ, for some measure s of its size."""

    period: int
    smoothing: Any

    def __init__(self, period: int, smoothing: float) -> None:
        self.period, self.smoothing = whole_number(period, "period"), _share(smoothing, "smoothing")

    def sizes(self, objective: Objective, params: Params, batch: Batch) -> dict[str, Array]:
        raise NotImplementedError

    def init(self, objective: Objective, params: Params, batch: Batch) -> tuple[Batch, Any]:
        return eqx.filter_jit(_Balance._balanced)(self, objective, params, batch, 0.0), None

    def update(
        self, objective: Objective, params: Params, batch: Batch, state: Any, key: Array
    ) -> tuple[Batch, Any]:
        return self._balanced(objective, params, batch, self.smoothing), state

    def _balanced(self, objective: Objective, params: Params, batch: Batch, keep: Any) -> Batch:
        sizes, weights = self.sizes(objective, params, batch), {}
        total = sum(sizes.values())
        for name, old in batch.term_weights.items():
            # A term that the parameters cannot move, as under a hard constraint, keeps its weight.
            movable = sizes[name] > jnp.finfo(old.dtype).eps ** 1.5 * total
            weights[name] = jnp.where(movable, keep * old + (1 - keep) * total / sizes[name], old)
        return batch.replace(term_weights=weights)


class NTKWeights(_Balance):
    """λᵢ = Σⱼ tr Kⱼ / tr Kᵢ, every ``period`` steps (Wang, Yu and Perdikaris, 2022).

    Each trace is divided by the term's number of points, as its loss is; with equal numbers, as in
    the paper, that changes nothing. The weights are also set before the first step, and replace
    any given to ``train``. ``smoothing`` is the share of the old weight that is kept.
    """

    def __init__(self, period: int = 100, smoothing: float = 0.0) -> None:
        super().__init__(period, smoothing)

    def sizes(self, objective: Objective, params: Params, batch: Batch) -> dict[str, Array]:
        diagonals = objective.kernel_diagonals(params, batch.points)
        return {name: _mean(batch, name, diagonal) for name, diagonal in diagonals.items()}


class GradientNormWeights(_Balance):
    """λᵢ = Σⱼ ‖∇Lⱼ‖ / ‖∇Lᵢ‖, every ``period`` steps, so that all terms pull equally hard.

    This is the rule of the jaxpi library, which has the mean over j in place of the sum. It starts
    and smooths as :class:`NTKWeights` does.
    """

    def __init__(self, period: int = 100, smoothing: float = 0.9) -> None:
        super().__init__(period, smoothing)

    def sizes(self, objective: Objective, params: Params, batch: Batch) -> dict[str, Array]:
        def loss(params: Params, name: str) -> Array:
            residuals = objective.residuals(params, {name: batch.points[name]})[name]
            return _mean(batch, name, residuals**2)

        return {name: optax.tree.norm(jax.grad(loss)(params, name)) for name in batch.points}


class ResidualAttention(Rule):
    """A weight for each point that grows while its residual stays large.

    Every ``period`` steps, a ← memory · a + (1 - memory) ‖r‖ / max ‖r‖, from a = 1, and the point's
    weight is a² / mean(a²). This is residual-based attention (Anagnostopoulos et al., 2023), with
    the weights of each term brought back to a mean of one. It suits points that stay fixed.
    """

    period: int
    memory: Any
    stage: ClassVar[int] = POINT_WEIGHTS

    def __init__(self, period: int = 10, memory: float = 0.99) -> None:
        self.period, self.memory = whole_number(period, "period"), _share(memory, "memory")

    def init(self, objective: Objective, params: Params, batch: Batch) -> tuple[Batch, Any]:
        return batch, jax.tree.map(np.ones_like, batch.point_weights)

    def update(
        self, objective: Objective, params: Params, batch: Batch, state: Any, key: Array
    ) -> tuple[Batch, Any]:
        attention, weights = {}, {}
        for name, residuals in objective.residuals(params, batch.points).items():
            size = batch.masks[name] * jnp.linalg.norm(residuals, axis=0)
            relative = jnp.where(size.max() > 0, size / size.max(), 1)
            attention[name] = a = self.memory * state[name] + (1 - self.memory) * relative
            weights[name] = a**2 / jnp.sum(batch.shares(name) * a**2)
        return batch.replace(point_weights=weights), attention


def _mean(batch: Batch, name: str, values: Array) -> Array:
    return jnp.sum(batch.shares(name) * batch.point_weights[name] * values)


def _share(value: float, what: str) -> np.ndarray:
    if not 0 <= real_number(value, what) < 1:
        raise ValueError(f"{what} must be at least 0 and under 1, not {value}.")
    return np.array(value, float)
