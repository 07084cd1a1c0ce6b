"""One term on one face of a series' box, at the points of Gauss's rule."""

from collections.abc import Mapping
from functools import partial, reduce
from math import prod
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .._internal.formulas import Formula
from .._internal.indices import Index
from .._internal.precision import precision
from .._internal.slopes import residuals_and_slopes
from .._problem.problem import Problem
from .faces import Face, Use
from .series import Series
from .spectral import along, at_end, at_points, between_points, from_points, rule

MANY_POINTS = 10_000  # from which it pays to compile a term for the shape of its grid ...
MANY_PLAIN_POINTS = 300_000  # ... or one that only adds up derivatives

type Slopes = dict[Use, Any]
"""A residual's slope in each derivative that it has: at the points, or as one number."""


class Grid:
    """Its arrays have an axis for each coordinate, of length one across a face."""

    def __init__(self, problem: Problem, face: Face, like: Series) -> None:
        domain = problem.domain
        self.face = face
        self.axes = like.axes
        self.degrees = like.degrees
        self.expression = problem.expressions[face.term]
        self.constants = problem.constants
        self.coordinates = domain.names
        lines = []
        weights = []
        for a, (axis, degree) in enumerate(zip(self.axes, self.degrees, strict=True)):
            z, own = rule(degree, axis.periodic)
            is_across = a == face.axis
            lines.append(axis.knots[[face.end]] if is_across else axis.knots.mean() + axis.half * z)
            weights.append(np.ones(1) if is_across else own)
        self.weights = reduce(np.multiply.outer, weights)
        self.shape = self.weights.shape
        self.table: dict[str, Any] = dict(zip(domain.names, np.ix_(*lines), strict=True))
        for a, name in enumerate(domain.names):
            if face.axis is not None and name in domain.space:
                self.table[f"n_{name}"] = np.array((2.0 * face.end - 1) * (a == face.axis))

    def state(self, earlier: Series, end: int = 1) -> list[np.ndarray]:
        """What an earlier window hands over at these points, for each component."""
        time = self.face.axis
        assert time is not None
        found = []
        for derivative in self.expression.derivatives:
            still = earlier.at_end(time, derivative.order, end)
            still = still.resized(tuple(size - 1 for size in self.shape))
            values = still.coefficients[derivative.field]
            for a in set(range(len(self.shape))) - {time}:
                values = along(self._from_coefficients(a, 0), values, a)
            found.append(values)
        return found

    def linearised(self, coefficients: np.ndarray) -> tuple[list[np.ndarray], list[Slopes]]:
        """Each component's residual and slopes."""
        derivatives = self.expression.derivatives
        parts = self._derivatives(coefficients)
        arguments = {}
        for d in derivatives:
            factors = self._factors(d.indices, d.factors)
            own = [f * parts[d.field, i] if d.factors else parts[d.field, i] for i, f in factors]
            arguments[d.name] = reduce(np.add, own or [np.zeros(self.shape)])
        residuals, found = self._evaluated(self.table | arguments)
        slopes: list[Slopes] = [{} for _ in residuals]
        for d in derivatives:
            for total, slope in zip(slopes, found[d.name], strict=True):
                for index, factor in self._factors(d.indices, d.factors) if slope.any() else ():
                    own = factor * slope if d.factors else slope
                    use = (d.field, index)
                    total[use] = total[use] + own if use in total else own
        return residuals, slopes

    def of_series(self, coefficients: np.ndarray, index: Index) -> np.ndarray:
        """A derivative at its own points, from one field's coefficients."""
        for a in self._shortest_first:
            coefficients = along(self._from_coefficients(a, index.count(a)), coefficients, a)
        return coefficients

    def derivative(self, values: np.ndarray, index: Index) -> np.ndarray:
        """At its own points, from a field's values at those that fill the box."""
        for a in self._shortest_first:
            axis = self.axes[a]
            order = index.count(a)
            if a == self.face.axis:
                row = self._from_coefficients(a, order) @ from_points(self.degrees[a], False)
                values = along(row, values, a)
            elif order:
                matrix = between_points(self.degrees[a], order, axis.periodic)
                values = along(matrix / axis.half**order, values, a)
        return values

    @property
    def _shortest_first(self) -> list[int]:
        """The axes, so that across a face the array shrinks at once."""
        return sorted(range(len(self.shape)), key=lambda a: self.shape[a])

    def _factors(
        self, indices: tuple[Index, ...], names: tuple[str, ...]
    ) -> list[tuple[Index, float]]:
        """The derivatives that an argument sums: of u_n, only the one across the face."""
        factors = [float(self.table[name]) for name in names] or [1.0]
        return [pair for pair in zip(indices, factors, strict=True) if pair[1]]

    def _from_coefficients(self, a: int, order: int) -> np.ndarray:
        axis = self.axes[a]
        if a == self.face.axis:
            return at_end(self.degrees[a], order, self.face.end) / axis.half**order
        matrix = at_points(self.degrees[a], order, axis.periodic)
        return matrix / axis.half**order if order else matrix

    def _derivatives(self, coefficients: np.ndarray) -> dict[Use, np.ndarray]:
        """From coefficients, since a derivative of values would magnify their rounding.

        Inside, the longest axis goes first, so that its work is shared the most.
        """
        axes = self._shortest_first[:: -1 if self.face.axis is None else 1]
        done: dict[tuple[int, ...], np.ndarray] = {(f,): own for f, own in enumerate(coefficients)}
        found = {}
        for d in self.expression.derivatives:
            for index, _ in self._factors(d.indices, d.factors):
                key: tuple[int, ...] = (d.field,)
                for a in axes:
                    before = done[key]
                    key += (index.count(a),)
                    if key not in done:
                        done[key] = along(self._from_coefficients(a, key[-1]), before, a)
                found[d.field, index] = done[key]
        return found

    def _evaluated(self, table: Mapping[str, Any]) -> tuple[list[np.ndarray], dict[str, Any]]:
        """The residuals, and by argument their slopes, of which a constant one is a number."""
        formula = self.expression.formula
        names = tuple(name for name in formula.names if name not in self.constants)
        varying = _varying(formula, tuple(d.name for d in self.expression.derivatives), names)
        is_plain = not varying and set(names).isdisjoint(self.coordinates)
        is_large = prod(self.shape) >= (MANY_PLAIN_POINTS if is_plain else MANY_POINTS)
        some = slice(1 if is_large else None)
        flat = {
            name: np.broadcast_to(table[name], self.shape)[*[some] * len(self.shape)].ravel()
            for name in names
        }
        residuals, slopes = residuals_and_slopes(self.expression, flat, self.constants)
        found: dict[str, Any] = {name: own[:, 0] for name, own in slopes.items()}
        if not is_large:
            found |= {name: slopes[name].reshape(-1, *self.shape) for name in varying}
            return list(residuals.reshape(-1, *self.shape)), found
        with precision("float64"):
            arguments = {name: table[name] for name in names}
            arrays = _on_grid(formula, varying, arguments, dict(self.constants))
        on_grid, *varied = (
            [np.asarray(own) for own in arrays[k : k + formula.components]]
            for k in range(0, len(arrays), formula.components)
        )
        return on_grid, found | dict(zip(varying, varied, strict=True))


def _varying(formula: Formula, sought: tuple[str, ...], names: tuple[str, ...]) -> tuple[str, ...]:
    """Those of the arguments sought in which the slope may differ from point to point."""
    return tuple(name for name in sought if not formula.is_linear_in(name, names))


@partial(jax.jit, static_argnums=(0, 1))
def _on_grid(
    formula: Formula,
    varying: tuple[str, ...],
    arguments: dict[str, jax.Array],
    constants: dict[str, jax.Array],
) -> tuple[jax.Array, ...]:
    """Each component, and then its slope in each varying argument.

    The arguments broadcast, so whatever depends on one coordinate is worked out once along it.
    """

    def at_point(*values: jax.Array) -> tuple[jax.Array, ...]:
        named = dict(zip(arguments, values, strict=True))
        slopes = [_slope(formula, constants | named, name) for name in varying]
        residual = formula.at_point(constants | named)
        return tuple(component for array in (residual, *slopes) for component in array)

    mapped = at_point
    shape = jnp.broadcast_shapes(*(array.shape for array in arguments.values()))
    runs = np.array([np.equal(array.shape or 0, shape) for array in arguments.values()])
    for along_axis in runs.T[::-1]:
        mapped = jax.vmap(mapped, [0 if does else None for does in along_axis])
    pairs = zip(arguments.values(), runs, strict=True)
    return mapped(*(array.reshape(np.compress(own, shape)) for array, own in pairs))


def _slope(formula: Formula, named: dict[str, jax.Array], name: str) -> jax.Array:
    return jax.jacfwd(lambda value: formula.at_point(named | {name: value}))(named[name])
