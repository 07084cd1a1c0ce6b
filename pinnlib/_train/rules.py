"""The interface of rules, which change the points or the weights between steps."""

from typing import ClassVar

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from .._internal.aliases import Params, PyTree
from .batch import Batch
from .objective import Objective

POINTS, POINT_WEIGHTS, TERM_WEIGHTS = range(3)


class Rule(eqx.Module):
    """An ``init``/``update`` pair that changes the batch every ``period`` steps.

    Rules that fall due together run by ``stage``: 0 for points, 1 for point weights, and by
    default 2, for term weights. ``update`` is compiled, and must keep every shape as it is. A rule
    that ``follows_points`` also runs whenever one of stage 0 does.
    """

    period: eqx.AbstractVar[int]
    stage: ClassVar[int] = TERM_WEIGHTS
    follows_points: ClassVar[bool] = False
    stop_reason: ClassVar[str] = "a rule had finished"

    def init(self, objective: Objective, params: Params, batch: Batch) -> tuple[Batch, PyTree]:
        """The first batch, and the rule's own state."""
        return batch, None

    def update(
        self, objective: Objective, params: Params, batch: Batch, state: PyTree, key: Array
    ) -> tuple[Batch, PyTree]:
        """The next batch and state."""
        raise NotImplementedError

    def finished(self, state: PyTree) -> Array:
        """Whether training should stop, for the rule's ``stop_reason``."""
        return jnp.array(False)
