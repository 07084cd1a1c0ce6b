"""The interface of optimisers, and its implementation for everything in Optax."""

from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jax import Array

from .._internal.aliases import AnyArray, AnyOptimizer, Params, PyTree
from .._internal.optax_update import OptaxUpdate, Situation, as_update
from .batch import Batch
from .objective import Objective


class Optimizer(eqx.Module):
    """An ``init``/``step`` pair. ``train`` also takes any Optax transformation as it is.

    ``step`` is compiled. The state is any nesting of arrays, whose shapes and types must not
    change. A setting that is kept as an array can take a new value without a new compilation.
    """

    stop_reasons: ClassVar[tuple[str, ...]] = ()

    def init(self, objective: Objective, params: Params, batch: Batch) -> PyTree:
        """The optimiser's first state."""
        raise NotImplementedError

    def step(
        self, objective: Objective, params: Params, batch: Batch, state: PyTree
    ) -> tuple[Params, PyTree, Array]:
        """The next parameters and state, and each term's unweighted loss before the step."""
        raise NotImplementedError

    def batch_changed(self, state: PyTree) -> PyTree:
        """The state after a rule has changed the objective."""
        return state

    def status(self, state: PyTree) -> Array:
        """Zero to go on, or one more than the position of a reason in ``stop_reasons``."""
        return jnp.zeros((), jnp.int32)


class Still(Optimizer):
    """Measures the losses and changes nothing."""

    def init(self, objective: Objective, params: Params, batch: Batch) -> None:
        return None

    def step(
        self, objective: Objective, params: Params, batch: Batch, state: None
    ) -> tuple[Params, None, Array]:
        _, losses = objective.loss(params, batch)
        return params, state, losses


class Optax(Optimizer):
    """An Optax transformation, which is shown the parameters as a list of arrays."""

    update: OptaxUpdate
    numbers: list[AnyArray]  # such as the learning rate

    def init(self, objective: Objective, params: Params, batch: Batch) -> PyTree:
        return self.update.init(jax.tree.leaves(params))

    def step(
        self, objective: Objective, params: Params, batch: Batch, state: PyTree
    ) -> tuple[Params, PyTree, Array]:
        arrays, structure = jax.tree.flatten(params)

        def loss(arrays: list[Array]) -> Array:  # for a line search
            return objective.loss(jax.tree.unflatten(structure, arrays), batch)[0]

        (value, losses), gradient = objective.gradient(params, batch)
        situation = Situation(jax.tree.leaves(gradient), state, arrays, value)
        change, state = self.update(self.numbers, situation, loss)
        return jax.tree.unflatten(structure, optax.apply_updates(arrays, change)), state, losses


def as_optimizer(optimizer: AnyOptimizer, params: Params) -> Optimizer:
    if isinstance(optimizer, Optimizer):
        return optimizer
    update = as_update(optimizer, jax.tree.leaves(params))
    return Optax(update, list(update.numbers))
