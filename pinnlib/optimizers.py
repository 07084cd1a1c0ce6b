"""The interface of optimisers, and its implementation for everything in Optax."""

from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jax import Array

from .formulas import Fingerprinted
from .objective import Batch, Objective, Params


class Optimizer(eqx.Module):
    """An ``init``/``step`` pair. ``train`` also takes any Optax transformation as it is."""

    stop_reasons: ClassVar[tuple[str, ...]] = ()

    def init(self, objective: Objective, params: Params, batch: Batch) -> Any:
        """The optimiser's first state."""
        raise NotImplementedError

    def step(
        self, objective: Objective, params: Params, batch: Batch, state: Any
    ) -> tuple[Params, Any, Array]:
        """The next parameters and state, and each term's unweighted loss before the step."""
        raise NotImplementedError

    def batch_changed(self, state: Any) -> Any:
        """The state after a rule has changed the objective."""
        return state

    def status(self, state: Any) -> Array:
        """Zero to go on, or one more than the position of a reason in ``stop_reasons``."""
        return jnp.zeros((), jnp.int32)


class _Transformation(Fingerprinted):
    """An Optax transformation, equal to any other with the same update."""

    def __init__(self, transformation: optax.GradientTransformation, params: Params) -> None:
        self.optax = optax.with_extra_args_support(transformation)
        state = jax.eval_shape(transformation.init, params)
        stand_in = lambda p: optax.tree.sum(p)
        super().__init__(
            lambda g, s, p, v: self.update(g, s, p, v, stand_in), params, state, params, 0.0
        )
        self.fingerprint = (self.fingerprint, jax.tree.structure(state))

    def update(self, grad: Params, state: Any, params: Params, value: Any, loss: Any) -> Any:
        return self.optax.update(grad, state, params, value=value, grad=grad, value_fn=loss)


class _Optax(Optimizer):
    transformation: _Transformation

    def init(self, objective: Objective, params: Params, batch: Batch) -> Any:
        return self.transformation.optax.init(jax.tree.leaves(params))

    def step(
        self, objective: Objective, params: Params, batch: Batch, state: Any
    ) -> tuple[Params, Any, Array]:
        leaves, structure = jax.tree.flatten(params)
        loss = lambda leaves: objective.loss(jax.tree.unflatten(structure, leaves), batch)
        (value, losses), grad = jax.value_and_grad(loss, has_aux=True)(leaves)
        updates, state = self.transformation.update(
            grad, state, leaves, value, lambda p: loss(p)[0]
        )
        return jax.tree.unflatten(structure, optax.apply_updates(leaves, updates)), state, losses


def as_optimizer(optimizer: Any, params: Params) -> Optimizer:
    """Adapt an Optax transformation, which is shown the parameters as a list of arrays."""
    if isinstance(optimizer, Optimizer):
        return optimizer
    if not isinstance(optimizer, optax.GradientTransformation):
        raise TypeError(
            f"Expected an optimiser such as optax.adam(1e-3) or GaussNewton(), not {optimizer!r}."
        )
    return _Optax(_Transformation(optimizer, jax.tree.leaves(params)))
