"""An Optax update that compiles once, whatever its learning rate, and whose state can be saved."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from .aliases import AnyArray, AnyOptimizer, PyTree
from .programs import Fingerprinted, map_numbers, trace

type Loss = Callable[[list[Array]], Array]


class Situation(NamedTuple):
    """What an update is shown. The parameters and their gradient are lists of arrays."""

    gradient: list[Array]
    state: PyTree
    params: list[Array]
    value: Array


class OptaxUpdate(Fingerprinted):
    """Equal to any other that differs only in numbers such as the learning rate.

    Those are lifted out of its traced program into ``numbers``, so that a sweep compiles once.
    A line search calls the loss, so it cannot be traced apart from it, and keeps its numbers.
    """

    def __init__(self, transformation: optax.GradientTransformation, params: list[Array]) -> None:
        self.optax = optax.with_extra_args_support(transformation)
        self.searches = False
        self.numbers: list[np.ndarray] = []

        def stand_in(params: list[Array]) -> Array:
            self.searches = True
            return optax.tree.sum(params)

        def lift(number: np.ndarray) -> np.ndarray:
            self.numbers.append(number)
            return number

        state = jax.eval_shape(transformation.init, params)
        example = Situation(params, state, params, jnp.zeros(()))
        update = partial(self._as_given, loss=stand_in)
        self.program, self.results = jax.make_jaxpr(update, return_shape=True)(example)
        if not self.searches:
            map_numbers(self.program.jaxpr, lift)
        lifted = trace(partial(self._with_numbers, loss=stand_in), self.numbers, example)
        super().__init__(lifted, jax.tree.structure(example))

    def init(self, params: list[Array]) -> PyTree:
        return _without_keys(self.optax.init(params))

    def __call__(
        self, numbers: list[AnyArray], given: Situation, loss: Loss
    ) -> tuple[list[Array], PyTree]:
        """The change of the parameters, and the next state."""
        _, own_kinds = self.results
        state = jax.tree.map(_as_kind, given.state, own_kinds)
        change, state = self._with_numbers(numbers, given._replace(state=state), loss)
        return change, jax.tree.map(_as_kind, _without_keys(state), given.state)

    def _as_given(self, given: Situation, loss: Loss) -> PyTree:
        gradient, state, params, value = given
        return self.optax.update(gradient, state, params, value=value, grad=gradient, value_fn=loss)

    def _with_numbers(self, numbers: list[AnyArray], given: Situation, loss: Loss) -> PyTree:
        if self.searches:
            return self._as_given(given, loss)
        remaining = iter(numbers)
        jaxpr = map_numbers(self.program.jaxpr, lambda old: next(remaining).astype(old.dtype))
        outputs = jax.core.eval_jaxpr(jaxpr, self.program.consts, *jax.tree.leaves(given))
        return jax.tree.unflatten(jax.tree.structure(self.results), outputs)


def as_update(optimizer: AnyOptimizer, params: list[Array]) -> OptaxUpdate:
    """The update of an Optax transformation, or an error that says why there is none."""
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
        return OptaxUpdate(optimizer, params)
    except (AttributeError, TypeError, ValueError) as error:
        raise TypeError(
            f"This Optax transformation cannot be called as train calls one ({error}). Its update "
            "gets the gradient, its state, the parameters, and the keywords value, grad and "
            "value_fn. Those that need more, such as lookahead (two sets of parameters) and "
            "sophia (obj_fn), must be wrapped in a subclass of pinnlib.Optimizer."
        ) from error


def _is_key(leaf: object) -> bool:
    return hasattr(leaf, "dtype") and jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _without_keys(state: PyTree) -> PyTree:
    """The state with its random keys as plain integers, which NumPy can hold and save."""
    return jax.tree.map(lambda leaf: jax.random.key_data(leaf) if _is_key(leaf) else leaf, state)


def _as_kind(leaf: Array, kind: jax.ShapeDtypeStruct) -> Array:
    """The loop holds plain arrays in one precision; Optax may want a key, or another precision."""
    return jax.random.wrap_key_data(leaf) if _is_key(kind) else jnp.asarray(leaf, kind.dtype)
