"""A residual's slopes in its own arguments, for which no network is needed."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from .aliases import AnyArray
from .chunks import count_points
from .formulas import Formula
from .overtime import require_time
from .precision import precision

if TYPE_CHECKING:
    from .._problem.names import Expression

BLOCK = 1024  # points at a time, so that one compilation serves any number
BLOCK_SLOPES = 2**18  # and fewer for a large system, so that its slopes stay in the cache


def residuals_and_slopes(
    expression: Expression, columns: Mapping[str, AnyArray], shared: Mapping[str, AnyArray]
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The residual, and its partial derivative in each scalar argument; all (components, N)."""
    require_time()
    formula = expression.formula
    values = {**shared, **columns}
    scalars = [name for name, shape in formula.shapes.items() if not shape]
    arrays = [np.asarray(values[n], np.float64) for n, shape in formula.shapes.items() if shape]
    program = _Program(formula)
    count = count_points(columns)
    size = min(BLOCK, 1 + BLOCK_SLOPES // slope_count(expression))
    rows = np.empty((len(scalars), count + -count % size))
    for row, name in zip(rows, scalars, strict=True):
        row[:count] = values[name]
    rows[:, count:] = rows[:, count - 1, None]
    with precision("float64"):
        blocks = [_on_block(program, rows[:, k : k + size], arrays) for k in range(0, count, size)]
    residuals, *slopes = np.concatenate(blocks, axis=2)[:, :, :count]
    return residuals, dict(zip(scalars, slopes, strict=True))


def traced_slopes(
    expression: Expression, columns: Mapping[str, AnyArray], shared: Mapping[str, AnyArray]
) -> dict[str, Array]:
    """The slopes alone, inside a compiled function."""
    formula = expression.formula
    values = {**shared, **columns}
    scalars = [name for name, shape in formula.shapes.items() if not shape]
    arrays = [values[name] for name, shape in formula.shapes.items() if shape]
    rows = jnp.stack([jnp.broadcast_to(values[name], count_points(columns)) for name in scalars])
    return dict(zip(scalars, _on_block(_Program(formula), rows, arrays)[1:], strict=True))


def slope_count(expression: Expression) -> int:
    """At one point."""
    return expression.formula.components * len(expression.formula.names)


class _Program:
    """A formula, but for its arguments' names, so that a system's like equations compile once."""

    def __init__(self, formula: Formula) -> None:
        self.formula = formula

    def __hash__(self) -> int:
        return hash(self.formula.digest)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _Program):
            return False
        return self.formula.fingerprint[0] == other.formula.fingerprint[0]


@partial(jax.jit, static_argnums=0)
def _on_block(program: _Program, rows: Array, arrays: list[Array]) -> Array:
    """One array in and one out, since a march makes thousands of these calls."""
    shapes = program.formula.shapes
    names = [name for name, shape in shapes.items() if not shape]
    shared = dict(zip([name for name in shapes if name not in names], arrays, strict=True))

    def residual(row: Array) -> Array:
        return program.formula.at_point(shared | dict(zip(names, row, strict=True)))

    def at_point(row: Array) -> Array:
        return jnp.vstack([residual(row), jax.jacfwd(residual)(row).T])

    return jax.vmap(at_point, in_axes=1, out_axes=2)(rows)
