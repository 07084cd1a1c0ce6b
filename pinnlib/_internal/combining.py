"""Highest derivatives that enter linearly, as in u_t - ν u_xx, pass through a network as one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from .aliases import Columns
from .formulas import Formula
from .indices import Index, closure

if TYPE_CHECKING:
    from .._problem.names import Derivative, Expression


def combinable(
    formula: Formula, derivatives: Sequence[Derivative], unknowns: Sequence[str]
) -> tuple[Derivative, ...]:
    """The derivatives that nothing else needs, and that enter with known coefficients."""
    variables = [*(derivative.name for derivative in derivatives), *unknowns]
    found = []
    for derivative in derivatives:
        others = [other for other in derivatives if other is not derivative]
        needed_anyway = closure(index for other in others for index in other.indices)
        if derivative.factors or derivative.index in needed_anyway:
            continue
        if formula.is_linear_in(derivative.name, variables):
            found.append(derivative)
    one_field = len({derivative.field for derivative in found}) == 1
    return tuple(found) if formula.components == 1 and one_field and len(found) > 1 else ()


def coefficients(
    expression: Expression, columns: Columns, shared: Mapping[str, ArrayLike]
) -> dict[Index, Array]:
    """The coefficient of each combined derivative: a scalar, or one for each point."""
    if not expression.combined:
        return {}
    formula = expression.formula
    zero = {derivative.name: jnp.zeros(()) for derivative in expression.derivatives}

    def slopes(row: Columns) -> dict[str, Array]:
        return jax.grad(lambda varied: formula.at_point({**shared, **row, **varied})[0])(zero)

    if all(formula.is_linear_in(d.name, [d.name, *columns]) for d in expression.combined):
        found = slopes({name: column[0] for name, column in columns.items()})
    else:
        found = jax.vmap(slopes)(columns)
    return {derivative.index: found[derivative.name] for derivative in expression.combined}
