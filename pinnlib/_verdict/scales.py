"""The natural size of fields and of terms, found by linearising each term in its arguments."""

from collections.abc import Mapping
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jax import Array

from .._internal.precision import cast
from .._methods.designs import draw_points
from .._problem.names import Derivative, Expression
from .._problem.problem import Problem
from .._problem.region import Columns, Points, Region

SAMPLE_SIZE = 8192
DATA_PULL = 1e-2  # the weight of noisy data beside an equation's, to which they must yield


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


class _Trial:
    """The terms at fresh points, with random values for the fields and their derivatives."""

    def __init__(self, problem: Problem, unknowns: Mapping[str, float]) -> None:
        self.problem, self.rng = problem, np.random.default_rng(0)
        self.shared = problem.constants | {name: np.array(v) for name, v in unknowns.items()}
        places = {name: term.place for name, term in problem.terms.items()}
        counts = {n: SAMPLE_SIZE for n, p in places.items() if isinstance(p, Region) and p.free}
        points = draw_points(problem, counts, self.rng)
        self.tables = {name: cast(p.expand(points[name]), np.float64) for name, p in places.items()}

    def __call__(self, name: str, offsets: Any, spread: Any) -> Any:
        """A term's residuals and slopes, with its fields scattered about their offsets."""
        expression, table = self.problem.expressions[name], dict(self.tables[name])
        for d in expression.derivatives:
            noise = self.rng.normal(size=len(table[self.problem.domain.names[0]]))
            centre = 0 if d.order else offsets[d.field]
            table[d.name] = centre + spread[d.field] * wavenumber(d, self.problem.domain) * noise
        finite = lambda a: np.nan_to_num(a, posinf=0, neginf=0)
        return jax.tree.map(finite, jax.device_get(linearize(expression, table, self.shared)))

    def parts(self, name: str, offsets: Any, sizes: Any) -> Any:
        """The mean size of each slope, and of each derivative's part in the term, by component."""
        slopes = self(name, offsets, sizes)[1]
        slopes = {argument: np.abs(slope).mean(axis=1) for argument, slope in slopes.items()}
        return slopes, {
            d: slopes[d.name] * sizes[d.field] * wavenumber(d, self.problem.domain)
            for d in self.problem.expressions[name].derivatives
        }


def field_scales(problem: Problem) -> tuple[dict[str, float], dict[str, float]]:
    """An offset and a scale for each field, so that the network's outputs are of order one.

    Conditions on a field's value give its offset and a first scale. Each other equation then
    says how large the field must be to balance its residual at that offset.
    """
    count, trial = len(problem.fields), _Trial(problem, problem.unknowns)
    offsets, scales = np.zeros(count), np.zeros(count)
    linearized = lambda name, spread: trial(name, offsets, spread)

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

    given = scales > 0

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
    _rebalance(trial, equations, offsets, scales, np.flatnonzero(~given))
    by_field = lambda numbers: dict(zip(problem.fields, numbers.tolist(), strict=True))
    overrides = {name: s for name, s in problem.scales.items() if name in problem.fields}
    return by_field(offsets), by_field(scales) | overrides


def _rebalance(
    trial: _Trial, equations: list[tuple[str, int]], offsets: Any, scales: np.ndarray, fields: Any
) -> None:
    """Move scales until no field's part in an equation dwarfs all the rest, or is dwarfed in all.

    The linear estimate misses terms such as 10⁷ b², which vanish at the offset.
    """
    size = lambda name, c, spread: np.abs(trial(name, offsets, spread)[0][c]).mean()
    moving: set[int] = set()
    for _ in range(40):
        before = scales.copy()
        for field in fields:
            others, ratios = np.where(np.arange(len(scales)) == field, 0, scales), []
            for name, c in equations:
                parts = trial.parts(name, offsets, scales)[1]
                own = sum(part[c] for d, part in parts.items() if d.field == field)
                if own and (rest := size(name, c, others)):
                    ratios.append(rest / own)
            ratio = min(ratios, default=1)
            if ratio < 1e-3 or (field in moving and not 0.3 < ratio < 3):
                moving.add(field)
                scales[field] *= ratio ** (1 / 3)
        if (scales == before).all():
            return


def unknown_scales(
    problem: Problem,
    values: Mapping[str, float],
    offsets: Mapping[str, float],
    scales: Mapping[str, float],
) -> dict[str, float]:
    """The change in each unknown that moves a term by as much as the fields do."""
    trial, found = _Trial(problem, values), dict.fromkeys(values, np.inf)
    for name in problem.terms:
        slopes, parts = trial.parts(name, [*offsets.values()], [*scales.values()])
        size = np.sum(list(parts.values()), axis=0)
        for unknown in found.keys() & slopes.keys():
            if (felt := slopes[unknown] * size > 0).any():
                found[unknown] = min(found[unknown], *(size[felt] / slopes[unknown][felt]))
    return {k: float(s if np.isfinite(s) else abs(values[k]) or 1) for k, s in found.items()}


def time_scale(
    problem: Problem, offsets: Mapping[str, float], scales: Mapping[str, float]
) -> float:
    """The shortest time in which an equation changes a smooth field by its own size."""
    domain, trial = problem.domain, _Trial(problem, problem.unknowns)
    axis, span = domain.names.index("t"), float(np.ptp(domain.bounds["t"]))
    rate = 1 / span
    for name in problem.terms:
        parts = trial.parts(name, [*offsets.values()], [*scales.values()])[1]
        for component in np.transpose(list(parts.values())):
            by_order = np.trim_zeros(
                np.bincount([d.index.count(axis) for d in parts], component), "b"
            )
            for gap, lower in enumerate(by_order[-2::-1], start=1):
                rate = max(rate, np.pi / span * (lower / by_order[-1]) ** (1 / gap))
    return 1 / rate


def small_terms(
    problem: Problem, offsets: Mapping[str, float], scales: Mapping[str, float]
) -> dict[str, tuple[list[str], float]]:
    """The equations whose highest derivatives are under a fiftieth of the rest, for a smooth field.

    Each comes with those derivatives' names and that ratio. Its solution is likely to have a layer.
    """
    trial, found = _Trial(problem, problem.unknowns), {}
    for name in problem.equations:
        parts = trial.parts(name, [*offsets.values()], [*scales.values()])[1]
        top = max((d.order for d in parts), default=0)
        highest = sum(part.sum() for d, part in parts.items() if d.order == top)
        rest = sum(part.sum() for d, part in parts.items() if d.order < top)
        if top > 1 and 0 < highest < rest / 50:
            found[name] = ([d.name for d in parts if d.order == top], float(highest / rest))
    return found


def noise_weights(problem: Problem, pull: float = DATA_PULL) -> dict[str, float]:
    """For scaled rows: noisy data count by their precision, and together by ``pull``."""
    precisions = {}
    for name, noise in problem.readings.items():
        if noise.any():
            place = problem.terms[name].place
            count = problem.used.get(name, len(place)) if isinstance(place, Points) else 1
            precisions[name] = count / noise[0] ** 2
    total = sum(precisions.values()) or 1.0
    return {name: pull * precision / total for name, precision in precisions.items()}
