"""The interface of optimisers, and its implementation for everything in Optax."""

from functools import partial
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from .._internal.programs import Fingerprinted, map_numbers, trace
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


class Still(Optimizer):
    """Measures the losses and changes nothing."""

    def init(self, objective: Objective, params: Params, batch: Batch) -> None:
        return None

    def step(
        self, objective: Objective, params: Params, batch: Batch, state: None
    ) -> tuple[Params, None, Array]:
        return params, state, objective.loss(params, batch)[1]


class _Update(Fingerprinted):
    """An Optax update, equal to any other that differs only in numbers such as the learning rate.

    Those are lifted out of its traced program into ``numbers``, so that a sweep compiles once.
    A line search calls the loss, so it cannot be traced apart from it, and keeps its numbers.
    """

    def __init__(self, transformation: optax.GradientTransformation, leaves: list[Any]) -> None:
        self.optax, self.searches = optax.with_extra_args_support(transformation), False
        self.numbers: list[np.ndarray] = []

        def stand_in(leaves: list[Array]) -> Array:
            self.searches = True
            return optax.tree.sum(leaves)

        def lift(number: np.ndarray) -> np.ndarray:
            self.numbers.append(number)
            return number

        example = (leaves, jax.eval_shape(transformation.init, leaves), leaves, jnp.zeros(()))
        update = partial(self._plain, loss=stand_in)
        self.program, self.results = jax.make_jaxpr(update, return_shape=True)(*example)
        if not self.searches:
            map_numbers(self.program.jaxpr, lift)
        lifted = trace(partial(self, loss=stand_in), self.numbers, *example)
        super().__init__(lifted, jax.tree.structure(example))

    def _plain(self, grad: Any, state: Any, leaves: Any, value: Any, loss: Any) -> Any:
        return self.optax.update(grad, state, leaves, value=value, grad=grad, value_fn=loss)

    def __call__(
        self, numbers: Any, grad: Any, state: Any, leaves: Any, value: Any, loss: Any
    ) -> Any:
        if self.searches:
            return self._plain(grad, state, leaves, value, loss)
        remaining, inputs = iter(numbers), jax.tree.leaves((grad, state, leaves, value))
        jaxpr = map_numbers(self.program.jaxpr, lambda old: next(remaining).astype(old.dtype))
        outputs = jax.core.eval_jaxpr(jaxpr, self.program.consts, *inputs)
        return jax.tree.unflatten(jax.tree.structure(self.results), outputs)


class _Optax(Optimizer):
    update: _Update
    numbers: list[Any]

    def init(self, objective: Objective, params: Params, batch: Batch) -> Any:
        return _without_keys(self.update.optax.init(jax.tree.leaves(params)))

    def step(
        self, objective: Objective, params: Params, batch: Batch, state: Any
    ) -> tuple[Params, Any, Array]:
        leaves, structure = jax.tree.flatten(params)
        loss = lambda leaves: objective.loss(jax.tree.unflatten(structure, leaves), batch)[0]
        (value, losses), grad = objective.gradient(params, batch)
        own = jax.tree.map(_as_kind, state, self.update.results[1])
        change, own = self.update(self.numbers, jax.tree.leaves(grad), own, leaves, value, loss)
        moved = jax.tree.unflatten(structure, optax.apply_updates(leaves, change))
        return moved, jax.tree.map(_as_kind, _without_keys(own), state), losses


def _is_key(leaf: Any) -> bool:
    return hasattr(leaf, "dtype") and jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _without_keys(state: Any) -> Any:
    """The state with its random keys as plain integers, which NumPy can hold and save."""
    return jax.tree.map(lambda leaf: jax.random.key_data(leaf) if _is_key(leaf) else leaf, state)


def _as_kind(leaf: Array, kind: jax.ShapeDtypeStruct) -> Array:
    """The loop holds plain arrays in one precision; Optax may want a key, or another precision."""
    return jax.random.wrap_key_data(leaf) if _is_key(kind) else jnp.asarray(leaf, kind.dtype)


def as_optimizer(optimizer: Any, params: Params) -> Optimizer:
    """Adapt an Optax transformation, which is shown the parameters as a list of arrays."""
    if isinstance(optimizer, Optimizer):
        return optimizer
    if isinstance(optimizer, optax.MultiSteps):
        raise TypeError(
            "optax.MultiSteps is not itself a transformation. Pass "
            "optax.MultiSteps(...).gradient_transformation()."
        )
    if not isinstance(optimizer, optax.GradientTransformation):
        raise TypeError(
            f"Expected an optimiser such as optax.adam(1e-3) or GaussNewton(), not {optimizer!r}."
        )
    try:
        update = _Update(optimizer, jax.tree.leaves(params))
    except (AttributeError, TypeError, ValueError) as error:
        raise TypeError(
            f"This Optax transformation cannot be called as train calls one ({error}). Its update "
            "gets the gradient, its state, the parameters, and the keywords value, grad and "
            "value_fn. Those that need more, such as lookahead (two sets of parameters) and "
            "sophia (obj_fn), must be wrapped in a subclass of pinnlib.Optimizer."
        ) from error
    return _Optax(update, update.numbers)
