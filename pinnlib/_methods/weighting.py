"""Rules that weight the terms of the loss, or its points."""

from collections.abc import Sequence
from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from .._internal.aliases import AnyArray, Columns, Params, PyTree
from .._internal.inputs import chosen_terms, real_number, require_known, whole_number
from .._train.batch import Batch
from .._train.objective import Objective
from .._train.rules import POINT_WEIGHTS, Rule
from .ntk import kernel_diagonals

UNMOVED = 1.5  # a share of the total under this power of the rounding unit is rounding error


class _Balance(Rule):
    """Give term i the weight Σⱼ sⱼ / sᵢ, for some measure s of its size."""

    period: int
    smoothing: np.ndarray

    def __init__(self, period: int, smoothing: float) -> None:
        self.period = whole_number(period, "period")
        self.smoothing = _share(smoothing, "smoothing")

    def sizes(self, objective: Objective, params: Params, batch: Batch) -> dict[str, Array]:
        raise NotImplementedError

    def init(self, objective: Objective, params: Params, batch: Batch) -> tuple[Batch, PyTree]:
        return eqx.filter_jit(_Balance._balanced)(self, objective, params, batch, 0.0), None

    def update(
        self, objective: Objective, params: Params, batch: Batch, state: None, key: Array
    ) -> tuple[Batch, None]:
        return self._balanced(objective, params, batch, self.smoothing), state

    def _balanced(
        self, objective: Objective, params: Params, batch: Batch, keep: AnyArray | float
    ) -> Batch:
        sizes = self.sizes(objective, params, batch)
        weights: Columns = {}
        total = sum(sizes.values())
        for name, old in batch.term_weights.items():
            # A term that the parameters cannot move, as under a hard constraint, keeps its weight.
            movable = sizes[name] > jnp.finfo(old.dtype).eps ** UNMOVED * total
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
        diagonals = kernel_diagonals(objective, params, batch.points)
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

    Every ``period`` steps, a ← memory · a + (1 - memory) ‖r‖ / max ‖r‖, from a = 0, and the point's
    weight is a² (Anagnostopoulos et al., 2023). As a ≤ 1, this also turns the whole term down, most
    of all at the start. The authors update at every step with a memory of 0.999, which the defaults
    match at a tenth of the cost. It suits points that stay fixed.

    It acts on the named ``terms``; or else, as in the paper, on those that fill the domain; or on
    all, if none does.
    """

    period: int
    memory: np.ndarray
    terms: tuple[str, ...] | None
    stage: ClassVar[int] = POINT_WEIGHTS

    def __init__(
        self, period: int = 10, memory: float = 0.99, terms: Sequence[str] | None = None
    ) -> None:
        self.period = whole_number(period, "period")
        self.memory = _share(memory, "memory")
        self.terms = chosen_terms(terms)

    def init(self, objective: Objective, params: Params, batch: Batch) -> tuple[Batch, PyTree]:
        require_known(self.terms or (), objective.places, "term")
        zeros = jax.tree.map(np.zeros_like, batch.point_weights)
        return eqx.filter_jit(type(self).update)(self, objective, params, batch, zeros, None)

    def update(
        self, objective: Objective, params: Params, batch: Batch, state: Columns, key: Array | None
    ) -> tuple[Batch, PyTree]:
        names = self.terms or objective.equations or list(objective.places)
        attention = {}
        for name, r in objective.residuals(params, {n: batch.points[n] for n in names}).items():
            size = batch.masks[name] * jnp.linalg.norm(r, axis=0)
            relative = jnp.where(size.max() > 0, size / size.max(), 1)
            attention[name] = self.memory * state[name] + (1 - self.memory) * relative
        weights = {name: a**2 for name, a in attention.items()}
        return batch.replace(point_weights=weights), state | attention


def _mean(batch: Batch, name: str, values: Array) -> Array:
    return jnp.sum(batch.shares(name) * batch.point_weights[name] * values)


def _share(value: float, what: str) -> np.ndarray:
    if not 0 <= real_number(value, what) < 1:
        raise ValueError(f"{what} must be at least 0 and under 1, not {value}.")
    return np.array(value, float)
