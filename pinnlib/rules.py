"""The interface of rules, which change the points or the weights between steps."""

from typing import Any, ClassVar

import equinox as eqx
from jax import Array

from .objective import Batch, Objective, Params

POINTS, POINT_WEIGHTS, TERM_WEIGHTS = range(3)


class Rule(eqx.Module):
    """An ``init``/``update`` pair that changes the batch every ``period`` steps.

    Rules that fall due together run by ``stage``: points, then point weights, then term weights.
    ``update`` is compiled, and must keep every shape as it is.
    """

    period: eqx.AbstractVar[int]
    stage: ClassVar[int] = TERM_WEIGHTS

    def init(self, objective: Objective, params: Params, batch: Batch) -> tuple[Batch, Any]:
        """The first batch, and the rule's own state."""
        return batch, None

    def update(
        self, objective: Objective, params: Params, batch: Batch, state: Any, key: Array
    ) -> tuple[Batch, Any]:
        """The next batch and state."""
        raise NotImplementedError
