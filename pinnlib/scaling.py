"""The natural size of fields and of terms, found by linearising each term in its arguments."""

from collections.abc import Mapping
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jax import Array

from .arguments import Derivative, Expression
from .designs import draw_points
from .domains import Columns, Region
from .precision import cast
from .problem import Problem

SAMPLE_SIZE = 8192


def sample_tables(problem: Problem, rng: np.random.Generator) -> dict[str, Columns]:
    """For each term, fresh points with every column that its place supplies."""
    places = {name: term.place for name, term in problem.terms.items()}
    counts = {n: SAMPLE_SIZE for n, p in places.items() if isinstance(p, Region) and p.free}
    points = draw_points(problem, counts, rng)
    return {name: cast(place.expand(points[name]), np.float64) for name, place in places.items()}


@eqx.filter_jit
def linearize(
    expression: Expression, columns: Columns, shared: Mapping[str, Any]
) -> tuple[Array, dict[str, Array]]:
    """The residual, and its partial derivative in each scalar argument; all (components, N)."""

    def at_point(row: Columns) -> Any:
        values = {name: {**shared, **row}[name] for name in expression.formula.names}
        scalars = {name: value for name, value in values.items() if not value.ndim}
        function = lambda scalars: expression.formula.at_point(values | scalars)
        return function(scalars), jax.jacfwd(function)(scalars)

    return jax.vmap(at_point, out_axes=1)(columns)


def wavenumber(derivative: Derivative, domain: Region) -> float:
    """The factor by which a derivative multiplies the smoothest mode: π/L for each order."""
    return float(np.prod(np.pi / (domain.upper - domain.lower)[list(derivative.index)]))


def field_scales(problem: Problem) -> tuple[dict[str, float], dict[str, float]]:
    """An offset and a scale for each field, so that the network's outputs are of order one.

    Conditions on a field's value give its offset and a first scale. Each other equation then
    says how large the field must be to balance its residual at that offset.
    """
    rng = np.random.default_rng(0)
    tables, count = sample_tables(problem, rng), len(problem.fields)
    shared = problem.constants | {name: np.array(v) for name, v in problem.unknowns.items()}
    offsets, scales = np.zeros(count), np.zeros(count)

    def linearized(name: str, spread: np.ndarray) -> Any:
        """The term, with its fields scattered about their offsets."""
        expression, table = problem.expressions[name], dict(tables[name])
        for d in expression.derivatives:
            noise = rng.normal(size=len(table[problem.domain.names[0]]))
            centre = 0 if d.order else offsets[d.field]
            table[d.name] = centre + spread[d.field] * wavenumber(d, problem.domain) * noise
        finite = lambda a: np.nan_to_num(a, posinf=0, neginf=0)
        return jax.tree.map(finite, jax.device_get(linearize(expression, table, shared)))

    values: list[list[np.ndarray]] = [[] for _ in range(count)]
    equations = []
    for name, term in problem.terms.items():
        if isinstance(term.place, Region) and term.place.paired:
            continue
        residuals, slopes = linearized(name, scales)
        condition = not isinstance(term.place, Region) or term.place.fixed
        for c, residual in enumerate(residuals):
            active = [d for d in problem.expressions[name].derivatives if slopes[d.name][c].any()]
            if condition and len(active) == 1 and not active[0].order:
                slope = slopes[active[0].name][c]
                values[active[0].field].append(-residual[slope != 0] / slope[slope != 0])
            else:
                equations.append((name, c))
    for field, targets in enumerate(values):
        if targets:
            offsets[field] = np.mean([target.mean() for target in targets])
            spread = np.sqrt(np.mean([np.mean((v - offsets[field]) ** 2) for v in targets]))
            scales[field] = spread * (spread > 1e-12 * abs(offsets[field]))

    # The first sweep balances against sources; later ones, against fields that have a scale.
    for sweep in range(count + 1):
        needed = np.full(count, np.inf)
        for name, c in equations:
            imbalance = np.abs(linearized(name, scales * (sweep > 0))[0][c]).mean()
            slopes, stiffness = linearized(name, scales)[1], np.zeros(count)
            for d in problem.expressions[name].derivatives:
                stiffness[d.field] += np.abs(slopes[d.name][c]).mean() * wavenumber(
                    d, problem.domain
                )
            felt = imbalance * stiffness > 0
            needed[felt] = np.minimum(needed[felt], imbalance / stiffness[felt])
        settle = np.isfinite(needed) & ((scales == 0) | (sweep == 0))
        scales[settle] = np.maximum(scales, needed)[settle]
        if scales.all():
            break
    scales = np.where(scales > 0, scales, np.where(offsets != 0, np.abs(offsets), 1))
    by_field = lambda numbers: dict(zip(problem.fields, numbers.tolist(), strict=True))
    overrides = {name: s for name, s in problem.scales.items() if name in problem.fields}
    return by_field(offsets), by_field(scales) | overrides
