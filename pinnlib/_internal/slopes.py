"""A residual's slopes in its own arguments, for which no network is needed."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import equinox as eqx
import jax
import numpy as np
from jax import Array

from .aliases import AnyArray, Columns
from .chunks import count_points
from .precision import precision

if TYPE_CHECKING:
    from .._problem.names import Expression

BLOCK = 2048  # points at a time, so that one compilation serves any number


@eqx.filter_jit
def linearize(
    expression: Expression, columns: Columns, shared: Mapping[str, AnyArray]
) -> tuple[Array, dict[str, Array]]:
    """The residual, and its partial derivative in each scalar argument; all (components, N)."""

    def at_point(row: Columns) -> tuple[Array, dict[str, Array]]:
        values = {name: {**shared, **row}[name] for name in expression.formula.names}
        scalars = {name: value for name, value in values.items() if not value.ndim}

        def residual(scalars: Columns) -> Array:
            return expression.formula.at_point(values | scalars)

        return residual(scalars), jax.jacfwd(residual)(scalars)

    return jax.vmap(at_point, out_axes=1)(columns)


def residuals_and_slopes(
    expression: Expression, columns: Mapping[str, AnyArray], shared: Mapping[str, AnyArray]
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The same from the host, in float64."""
    count = count_points(columns)
    padded = {name: np.resize(column, count + -count % BLOCK) for name, column in columns.items()}
    shared = {name: np.asarray(value, np.float64) for name, value in shared.items()}
    with precision("float64"):
        blocks = [
            linearize(expression, {n: c[first : first + BLOCK] for n, c in padded.items()}, shared)
            for first in range(0, count, BLOCK)
        ]
    return jax.tree.map(lambda *parts: np.hstack(parts)[:, :count], *blocks)
