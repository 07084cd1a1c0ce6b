"""A solution under ``jax.jit``, ``grad`` and ``vmap``, and so inside another problem's residual."""

import hashlib
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from .._internal.aliases import Columns, PointFunction
from .._internal.chunks import in_chunks
from .._internal.formulas import components_of
from .._internal.parts import distinct_homes
from .._internal.place_checks import as_coordinates, within_bounds, wrapped
from .._internal.platform import platform
from .._internal.pointwise import Part, pointwise
from .._internal.precision import cast, precision
from .._internal.programs import digest, trace
from .._methods.piecewise import Piecewise
from .._networks.ansatz import Ansatz
from .._problem.names import Expression
from .._problem.problem import Problem
from .._problem.region import Region
from .._shapes.shape import MARGIN, Shape
from .._train.evaluation import read
from .._train.solution import Solution
from .._verdict.foreign import Foreign


def traced_fields(
    solution: Solution, coordinates: Mapping[str, Any], extrapolate: bool
) -> dict[str, Array]:
    problem = solution.problem
    arrays, _ = as_coordinates(problem.domain, coordinates)
    parts: list[Part] = [(row, ()) for row in range(len(problem.fields))]
    _, found = pointwise(_source(solution, extrapolate), parts, [*arrays.values()])
    return dict(zip(problem.fields, found.values(), strict=True))


def traced_function(
    solution: Solution,
    function: PointFunction,
    expression: Expression,
    coordinates: Mapping[str, Any],
    data: Columns,
    extrapolate: bool,
) -> Array | tuple[Array, ...]:
    """The function itself is called, since it may read values that JAX is tracing."""
    problem = solution.problem
    formula = expression.formula
    arrays, shape = as_coordinates(problem.domain, coordinates)
    parts = [(one.field, index) for one in expression.derivatives for index in one.indices]
    known, found = pointwise(_source(solution, extrapolate), parts, [*arrays.values()])
    jet: Any = {index: {} for _, index in parts}
    for (row, index), values in found.items():
        jet[index][row] = values
    columns = arrays | data | {one.name: read(one, jet, data) for one in expression.derivatives}
    table = {n: jnp.broadcast_to(jnp.asarray(c, float), shape).ravel() for n, c in columns.items()}
    given = problem.constants | solution.model.unknowns
    shared = {name: jnp.asarray(value, float) for name, value in given.items()}

    def at_point(row: Any) -> Array | tuple[Array, ...]:
        values = shared | row
        own = {name: values[name] for name in formula.names}
        return components_of(function, own, formula.operators, formula.label)

    # A function may turn a NaN into a number, as a comparison does.
    return jax.tree.map(lambda values: known * values.reshape(shape), jax.vmap(at_point)(table))


class _Source:
    """A solution's fields, as :func:`pointwise` takes them."""

    def __init__(self, problem: Problem, ansatz: Ansatz, dtype: str, extrapolate: bool) -> None:
        self.problem = problem
        self.ansatz = ansatz
        self.dtype = dtype
        self.extrapolate = extrapolate

    def at(self, points: Array, parts: Sequence[Part]) -> Array:
        size = platform().points_at_once
        on_chunk = partial(self._on_chunk, cast(self.ansatz, points.dtype), parts)
        names = self.problem.domain.names
        marches = _held(self.ansatz, Piecewise)
        if not marches or points.shape[1] <= size:
            return in_chunks(on_chunk, dict(zip(names, points, strict=True)), size)
        # A chunk pays for every window from its first point to its last.
        order, back = marches[0].by_time(points)
        ordered: Columns = {name: row[order] for name, row in zip(names, points, strict=True)}
        return jnp.stack([row[back] for row in in_chunks(on_chunk, ordered, size)])

    def _on_chunk(self, ansatz: Ansatz, parts: Sequence[Part], columns: Columns) -> Array:
        domain = self.problem.domain
        columns = wrapped(domain, columns)
        points = jnp.stack([columns[name] for name in domain.names])
        jet = ansatz.fields_at(points, [index for _, index in parts])
        is_known = jnp.isfinite(points).all(axis=0)
        lives = dict.fromkeys(range(len(self.problem.fields)), is_known)
        if not self.extrapolate:
            is_known &= _holds(domain, columns)
            for home, rows in distinct_homes(self.problem):
                own = is_known if home is domain else is_known & _holds(home, columns)
                lives |= dict.fromkeys(rows, own)
        values = [jnp.where(lives[row], jet[index][row], jnp.nan) for row, index in parts]
        return jnp.stack([jnp.where(is_known, 1, jnp.nan), *values])

    def __repr__(self) -> str:
        return f"Solution({self._digest})"

    @cached_property
    def _digest(self) -> str:
        """A residual is known by the text of its program, so that must change with the solution."""
        problem = self.problem
        parts: list[Part] = [(row, ()) for row in range(len(problem.fields))]
        with precision("float64"), jax.core.eval_context():
            point = jax.ShapeDtypeStruct((len(problem.domain.names), 1), "float64")
            found = [self.dtype, digest(trace(partial(self.at, parts=parts), point))]
        # A mesh stays on the host, where the program does not show it.
        places = jax.tree.leaves((problem.domain, problem.parts))
        found += [leaf.digest for leaf in places if hasattr(leaf, "digest")]
        return hashlib.sha256("".join(found).encode()).hexdigest()


def _source(solution: Solution, extrapolate: bool) -> _Source:
    """The solution keeps it, so that JAX finds its compiled code again."""
    ansatz = solution.model.ansatz
    if _held(ansatz, Foreign):
        raise TypeError(
            "This solution stands for an audited function, which offers no derivatives, so JAX "
            "cannot trace it. Call it with NumPy arrays, or use solve(problem, start=this)."
        )
    source = _Source(solution.problem, ansatz, solution.dtype, bool(extrapolate))
    return vars(solution).setdefault("_sources", {}).setdefault(source.extrapolate, source)


def _held[Kind](ansatz: Ansatz, kind: type[Kind]) -> list[Kind]:
    """The ansatzes of this kind within another, as after boosting."""
    leaves = jax.tree.leaves(ansatz, is_leaf=lambda node: isinstance(node, kind))
    return [leaf for leaf in leaves if isinstance(leaf, kind)]


def _holds(region: Region, columns: Columns) -> Array:
    """Whether each traced point is in the region, with the same slack as on the host."""
    found = within_bounds(region, columns)
    if isinstance(region, Shape):
        finite: Columns = {name: jnp.nan_to_num(column) for name, column in columns.items()}
        near: Columns = {n: jnp.clip(finite[n], *ends) for n, ends in region.bounds.items()}
        found &= region.height(near) <= MARGIN * region.thickness
    return found
