"""Optax's L-BFGS, with restarts and a reason for stopping."""

from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.flatten_util import ravel_pytree
from jax.typing import ArrayLike

from .._internal.aliases import Params, PyTree
from .._internal.inputs import whole_number
from .._train.batch import Batch
from .._train.objective import Objective
from .._train.optimizers import Optimizer

SEARCH_FAILED = 1  # the positions of the reasons to stop
NO_GRADIENT = 2


class _State(NamedTuple):
    optax: PyTree
    restart: ArrayLike
    status: ArrayLike


class LBFGS(Optimizer):
    """Limited-memory BFGS with a strong Wolfe line search.

    It keeps the last ``memory`` pairs of steps and changes of gradient. It forgets them when a
    rule changes the batch, or when a line search fails. If the search fails again, along the
    plain gradient, the run stops and ``history.reason`` says so. There is no other tolerance.
    """

    memory: int

    stop_reasons: ClassVar[tuple[str, ...]] = (
        "the line search found no lower loss, even along the gradient (in float32, rounding is "
        "the usual cause)",
        "the gradient was zero",
    )

    def __init__(self, memory: int = 50) -> None:
        self.memory = whole_number(memory, "memory")

    def init(self, objective: Objective, params: Params, batch: Batch) -> _State:
        inner = optax.lbfgs(memory_size=self.memory).init(ravel_pytree(params)[0])
        return _State(inner, np.True_, np.int32(0))

    def batch_changed(self, state: _State) -> _State:
        return state._replace(restart=jnp.array(True))

    def status(self, state: _State) -> Array:
        return jnp.asarray(state.status)

    def step(
        self, objective: Objective, params: Params, batch: Batch, state: _State
    ) -> tuple[Params, _State, Array]:
        method = optax.lbfgs(memory_size=self.memory)
        flat, unravel = ravel_pytree(params)

        def loss(flat: Array) -> Array:
            return objective.loss(unravel(flat), batch)[0]

        inner = jax.lax.cond(state.restart, lambda: method.init(flat), lambda: state.optax)
        # The last line search left the value and the gradient at this point, unless we restart.
        value, grad = optax.value_and_grad_from_state(loss)(flat, state=inner)
        update, inner = method.update(grad, inner, flat, value=value, grad=grad, value_fn=loss)
        lower = optax.tree.get(inner, "value") < value
        stuck = jnp.where(state.restart & ~lower, SEARCH_FAILED, 0)
        status = jnp.where(jnp.any(grad != 0), stuck, NO_GRADIENT).astype(jnp.int32)
        moved = unravel(jnp.where(lower, flat + update, flat))
        return moved, _State(inner, ~lower, status), objective.loss(params, batch)[1]
