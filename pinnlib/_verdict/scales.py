"""The natural size of fields and of terms, found by linearising each term in its arguments."""

from collections.abc import Mapping
from typing import NamedTuple

import jax
import numpy as np

from .._internal.chunks import count_points
from .._internal.parts import homes
from .._internal.place_checks import trial_points
from .._internal.precision import cast, precision
from .._internal.slopes import residuals_and_slopes, slope_count
from .._patches.fields import Fields
from .._problem.names import Derivative
from .._problem.problem import Problem
from .._problem.readings import readings
from .._problem.region import Region
from .._train.batch import draw_points
from .limits import SCALES


class FieldScales(NamedTuple):
    """About which level each field varies, and by how much."""

    offsets: dict[str, float]
    scales: dict[str, float]

    def as_arrays(self) -> tuple[np.ndarray, np.ndarray]:
        return np.array([*self.offsets.values()]), np.array([*self.scales.values()])


type _Equations = dict[str, list[int]]
"""By term, those of its components that do not just give a field's value."""


def wavenumber(derivative: Derivative, domain: Region) -> float:
    """The factor by which a derivative multiplies the smoothest mode: π/L for each order."""
    return float(np.prod(np.pi / (domain.upper - domain.lower)[list(derivative.index)]))


class _Trial:
    """The terms at fresh points, with random values for the fields and their derivatives."""

    def __init__(
        self, problem: Problem, unknowns: Mapping[str, float], most: int = SCALES.points
    ) -> None:
        self.problem = problem
        self.rng = np.random.default_rng(0)
        self.shared = problem.constants | {name: np.array(v) for name, v in unknowns.items()}
        slopes = sum(map(slope_count, problem.expressions.values()))
        count = min(most, max(SCALES.most_slopes // slopes, SCALES.fewest_points))
        counts = {
            n: region.affordable(count) for n, region in problem.regions.items() if region.free
        }
        points = draw_points(problem, counts, self.rng)
        self.tables = {}
        for name, term in problem.terms.items():
            table = points[name]
            rows = slice(None, None, 1 + count_points(table) // SCALES.most_readings)
            table = {key: column[rows] for key, column in table.items()}
            self.tables[name] = cast(term.place.expand(table), np.float64)

    def fields_in(self, name: str) -> list[int]:
        return [d.field for d in self.problem.expressions[name].derivatives]

    def linearized(
        self, name: str, offsets: np.ndarray, spread: np.ndarray
    ) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """A term's residuals and slopes, with its fields scattered about their offsets."""
        expression = self.problem.expressions[name]
        table = dict(self.tables[name])
        for d in expression.derivatives:
            noise = self.rng.normal(size=count_points(table))
            centre = 0 if d.order else offsets[d.field]
            table[d.name] = centre + spread[d.field] * wavenumber(d, self.problem.domain) * noise
        found = residuals_and_slopes(expression, table, self.shared)
        return jax.tree.map(lambda array: np.where(np.isfinite(array), array, 0), found)

    def implied_values(self, name: str) -> list[tuple[int, np.ndarray]]:
        """For readings such as log(u / seen), which fail at zero: about where they are met."""
        expression = self.problem.expressions[name]
        if name not in self.problem.tables or any(d.order for d in expression.derivatives):
            return []

        def misses(level: float) -> tuple[np.ndarray, dict[str, np.ndarray]]:
            fields = {d.name: np.full(count, level) for d in expression.derivatives}
            found = residuals_and_slopes(expression, table | fields, self.shared)
            return np.nan_to_num(np.abs(found[0]), nan=np.inf, posinf=np.inf), found[1]

        rows = slice(None, None, 1 + count_points(self.tables[name]) // SCALES.fewest_points)
        table = {key: column[rows] for key, column in self.tables[name].items()}
        count = count_points(table)
        if not expression.derivatives or np.isfinite(misses(0)[0]).all():
            return []
        sizes = np.geomspace(*SCALES.levels)
        levels = np.append(sizes, -sizes)
        best = levels[np.argmin([misses(level)[0] for level in levels], axis=0)]
        found = []
        for component, own in enumerate(best):
            _, slopes = misses(float(np.median(own)))
            found += [
                (d.field, own) for d in expression.derivatives if slopes[d.name][component].any()
            ]
        return found

    def imbalances(self, name: str, offsets: np.ndarray, spread: np.ndarray) -> np.ndarray:
        """The mean size of each component's residual."""
        residuals, _ = self.linearized(name, offsets, spread)
        return np.abs(residuals).mean(axis=1)

    def parts(
        self, name: str, offsets: np.ndarray, sizes: np.ndarray
    ) -> tuple[dict[str, np.ndarray], dict[Derivative, np.ndarray]]:
        """The mean size of each slope, and of each derivative's part in the term, by component."""
        _, slopes = self.linearized(name, offsets, sizes)
        slopes = {argument: np.abs(slope).mean(axis=1) for argument, slope in slopes.items()}
        return slopes, {
            d: slopes[d.name] * sizes[d.field] * wavenumber(d, self.problem.domain)
            for d in self.problem.expressions[name].derivatives
        }


@precision("float64")
def field_scales(problem: Problem, points: int = SCALES.points) -> FieldScales:
    """An offset and a scale for each field, so that the network's outputs are of order one.

    Conditions on a field's value give its offset and a first scale. Each other equation then
    says how large the field must be to balance its residual at that offset.
    """
    trial = _Trial(problem, problem.unknowns, points)
    offsets, scales, equations = _from_conditions(trial)
    unstated = np.flatnonzero(scales == 0)
    scales = _balanced(trial, equations, offsets, scales)
    scales = np.where(scales > 0, scales, np.where(offsets != 0, np.abs(offsets), 1))
    scales = _rebalanced(trial, equations, offsets, scales, unstated)
    overrides = {name: size for name, size in problem.scales.items() if name in problem.fields}
    return FieldScales(
        dict(zip(problem.fields, offsets.tolist(), strict=True)),
        dict(zip(problem.fields, scales.tolist(), strict=True)) | overrides,
    )


def _from_conditions(trial: _Trial) -> tuple[np.ndarray, np.ndarray, _Equations]:
    """The mean and spread of the values that conditions give each field; and all other rows."""
    problem = trial.problem
    offsets = np.zeros(len(problem.fields))
    scales = np.zeros(len(problem.fields))
    values: list[list[np.ndarray]] = [[] for _ in problem.fields]
    equations: _Equations = {}
    for name, term in problem.terms.items():
        if term.is_idle or (name in problem.regions and problem.regions[name].paired):
            continue
        if implied := trial.implied_values(name):
            for field, own in implied:
                values[field].append(own)
            continue
        residuals, slopes = trial.linearized(name, offsets, scales)
        for c, residual in enumerate(residuals):
            active = [d for d in problem.expressions[name].derivatives if slopes[d.name][c].any()]
            if not term.place.fills_domain and len(active) == 1 and not active[0].order:
                slope = slopes[active[0].name][c]
                values[active[0].field].append(-residual[slope != 0] / slope[slope != 0])
            else:
                equations.setdefault(name, []).append(c)
    for field, targets in enumerate(values):
        if targets:
            offsets[field] = np.mean([target.mean() for target in targets])
            spread = np.sqrt(np.mean([np.mean((v - offsets[field]) ** 2) for v in targets]))
            scales[field] = spread if spread > SCALES.rounding * abs(offsets[field]) else 0
    return offsets, scales, equations


def _balanced(
    trial: _Trial, equations: _Equations, offsets: np.ndarray, scales: np.ndarray
) -> np.ndarray:
    """The first sweep balances against sources; later ones, against fields that have a scale."""
    count = len(scales)
    for sweep in range(count + 1):
        needed = np.full(count, np.inf)
        for name, rows in equations.items():
            own = scales[trial.fields_in(name)]
            if sweep and (own.all() or not own.any()):  # nothing to settle, or to settle it by
                continue
            imbalances = trial.imbalances(name, offsets, scales if sweep else np.zeros(count))
            slopes, _ = trial.parts(name, offsets, scales)
            stiffness = np.zeros((count, len(rows)))
            for d in trial.problem.expressions[name].derivatives:
                stiffness[d.field] += slopes[d.name][rows] * wavenumber(d, trial.problem.domain)
            felt = imbalances[rows] * stiffness > 0
            sizes = imbalances[rows] / np.where(felt, stiffness, 1)
            needed = np.minimum(needed, sizes.min(axis=1, where=felt, initial=np.inf))
        settle = np.isfinite(needed) & ((scales == 0) | (sweep == 0))
        scales = np.where(settle, np.maximum(scales, needed), scales)
        if scales.all():
            break
    return scales


def _rebalanced(
    trial: _Trial,
    equations: _Equations,
    offsets: np.ndarray,
    scales: np.ndarray,
    fields: np.ndarray,
) -> np.ndarray:
    """Move scales until no field's part in an equation dwarfs all the rest, or is dwarfed in all.

    The linear estimate misses terms such as 10⁷ b², which vanish at the offset.
    """
    scales = scales.copy()
    moving: set[int] = set()
    for _ in range(SCALES.most_rounds):
        before = scales.copy()
        for field in fields:
            others = np.where(np.arange(len(scales)) == field, 0, scales)
            ratios = []
            for name, rows in equations.items():
                if field in trial.fields_in(name):
                    parts = trial.parts(name, offsets, scales)[1]
                    own = np.sum([part[rows] for d, part in parts.items() if d.field == field], 0)
                    rest = trial.imbalances(name, offsets, others)[rows]
                    ratios += list(rest[own * rest > 0] / own[own * rest > 0])
            ratio = min(ratios, default=1)
            is_balanced = SCALES.balanced_from < ratio < SCALES.balanced_to
            if ratio < SCALES.dwarfed or (field in moving and not is_balanced):
                moving.add(field)
                scales[field] *= ratio**SCALES.step
        if (scales == before).all():
            break
    return scales


@precision("float64")
def unknown_scales(
    problem: Problem, values: Mapping[str, float], natural: FieldScales
) -> dict[str, float]:
    """The change in each unknown that moves a term by as much as the fields do."""
    trial = _Trial(problem, values)
    found = dict.fromkeys(values, np.inf)
    for name in problem.terms:
        slopes, parts = trial.parts(name, *natural.as_arrays())
        size = np.sum(list(parts.values()), axis=0)
        for unknown in found.keys() & slopes.keys():
            felt = slopes[unknown] * size > 0
            if felt.any():
                found[unknown] = min(found[unknown], *(size[felt] / slopes[unknown][felt]))
    return {k: float(s if np.isfinite(s) else abs(values[k]) or 1) for k, s in found.items()}


def with_own_variations(problem: Problem, natural: FieldScales, fields: Fields) -> FieldScales:
    """A field on a part takes its scale from an answer: in a good conductor, a far smaller one."""
    scales = dict(natural.scales)
    for row, (name, home) in enumerate(zip(problem.fields, homes(problem), strict=True)):
        if name in problem.parts and name not in problem.scales:
            points = np.stack([*trial_points(home).values()])
            own = float(fields(points, [()])[()][row].std())
            scales[name] = float(np.fmax(own, SCALES.least_own * scales[name]))
    return FieldScales(natural.offsets, scales)


def all_scales(
    problem: Problem, unknowns: Mapping[str, float], natural: FieldScales
) -> dict[str, float]:
    """Of the fields, and of the unknowns at these values."""
    own = unknown_scales(problem, unknowns, natural) if unknowns else {}
    return natural.scales | {name: problem.scales.get(name, size) for name, size in own.items()}


@precision("float64")
def time_scale(problem: Problem, time: str, natural: FieldScales) -> float:
    """The shortest time in which an equation changes a smooth field by its own size."""
    trial = _Trial(problem, problem.unknowns)
    axis = problem.domain.names.index(time)
    span = float(np.ptp(problem.domain.bounds[time]))
    rate = 1 / span
    for name in problem.terms:
        _, parts = trial.parts(name, *natural.as_arrays())
        orders = [d.index.count(axis) for d in parts]
        for component in np.transpose(list(parts.values())):
            by_order = np.trim_zeros(np.bincount(orders, component), "b")
            for gap, lower in enumerate(by_order[-2::-1], start=1):
                rate = max(rate, np.pi / span * (lower / by_order[-1]) ** (1 / gap))
    return 1 / rate


def noise_weights(problem: Problem, pull: float = SCALES.data_pull) -> dict[str, float]:
    """For scaled rows: noisy data count by their precision, and together by ``pull``."""
    precisions = {}
    for name, noise in readings(problem).items():
        if noise.any():
            table = problem.tables.get(name)
            count = 1 if table is None else problem.terms[name].mask(len(table)).sum()
            precisions[name] = count / noise[0] ** 2
    total = sum(precisions.values()) or 1.0
    return {name: pull * own / total for name, own in precisions.items()}
