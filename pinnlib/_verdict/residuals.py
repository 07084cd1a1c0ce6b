"""How far each term is from zero, on points that training has not seen."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from .._internal.formulas import taking
from .._internal.precision import cast, precision
from .._networks.ansatz import Model, constraints
from .._networks.jets import Jet
from .._problem.names import Expression
from .._problem.problem import Problem, Term
from .._problem.region import Columns, Points, Region
from .._train.objective import in_chunks
from .features import Features, find_features, near_corners
from .scales import linearize, wavenumber

EVEN, GRADED = 8192, 2048
NOISE_ALLOWANCE = 1.5
BALANCED = 0.01  # of an equation's own derivatives at a point: so small a residual has met it
SPIKE = 0.02  # what a spike's root mean square counts for, beside its integral


@dataclass(frozen=True)
class Narrow:
    """A term's residual in the features that are too narrow for uniform points.

    Attributes:
        size: By component, the integral of its magnitude, over the size of the place.
        share: Of the place, that this residual fills.
        where: Where it is largest.
    """

    size: np.ndarray
    share: float
    where: str


@dataclass(frozen=True)
class Miss:
    """One term's residuals.

    Attributes:
        points: On a region, ``EVEN`` uniform points and then ``GRADED`` ones that crowd its edges.
        residuals: Shape (components, N).
        counted: The points that stand for the place: the uniform ones, away from corners.
        stiffness: The residual that a smooth error of one in each field would cause, shape
            (components, fields). The last column is for unknowns, in a term that has no field.
        noise: By component; zero if there is none.
        narrow: If the term has narrow features.
    """

    points: Columns
    residuals: np.ndarray
    counted: np.ndarray
    stiffness: np.ndarray
    noise: np.ndarray
    narrow: Narrow | None = None

    @property
    def squares(self) -> np.ndarray:
        """‖r‖² at each point that is counted."""
        return np.sum(self.residuals[:, self.counted] ** 2, axis=0)

    def worst(self, domain: Region) -> str:
        """The largest residual and its place, in words."""
        row = np.flatnonzero(self.counted)[np.argmax(self.squares)]
        size = np.linalg.norm(self.residuals[:, row])
        return f"its residual reaches {size:.2g} at {self.where(row, domain)}"

    def where(self, row: Any, domain: Region) -> str:
        return _where(self.points, row, domain, 3)

    def scale(self, variation: np.ndarray) -> np.ndarray:
        """The residual that errors as large as the fields' variation would cause."""
        return self.stiffness @ np.append(variation, 1)

    def typical(self, variation: np.ndarray) -> float:
        """The median residual over the scale, which ignores a few bad places."""
        middle = np.median(np.abs(self.residuals[:, self.counted]), axis=1) * (self.noise == 0)
        return _worst_ratio(middle, self.scale(variation))

    def relative(self, variation: np.ndarray) -> float:
        """The root-mean-square residual beyond the noise, over the scale; the worst component."""
        squares = np.mean(self.residuals[:, self.counted] ** 2, axis=1)
        beyond = np.sqrt(np.maximum(squares - (NOISE_ALLOWANCE * self.noise) ** 2, 0))
        return _worst_ratio(beyond, self.scale(variation))

    def unseen(self, variation: np.ndarray) -> float:
        """The size of the residual in narrow features, over the scale; the worst component."""
        return _worst_ratio(self.narrow.size, self.scale(variation)) if self.narrow else 0.0


def _where(points: Columns, row: Any, domain: Region, digits: int) -> str:
    return ", ".join(f"{name}={points[name][row]:.{digits}g}" for name in domain.names)


def _worst_ratio(sizes: np.ndarray, scales: np.ndarray) -> float:
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(np.where(sizes == 0, 0, sizes / scales).max())


@dataclass(frozen=True)
class Survey:
    """Each term's :class:`Miss`, and the fields, shape (fields, EVEN), at points ``inside``.

    A field's ``swing`` is the variation that its typical derivatives amount to.
    """

    misses: dict[str, Miss]
    inside: Columns
    fields: np.ndarray
    swings: np.ndarray

    @property
    def variation(self) -> np.ndarray:
        return variation(self.fields.mean(axis=1), self.fields.var(axis=1))


def variation(mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Each field's standard deviation. A constant one is judged by a small part of its size."""
    return np.maximum(np.sqrt(variance), 1e-6 * np.abs(mean))


def with_seams(problem: Problem, model: Model) -> Problem:
    """The problem with its periodicity as terms, if a hard constraint could break that."""
    if not constraints(model.ansatz):
        return problem
    for name in problem.domain.periodic:
        axis, fields, wanted = problem.domain.names.index(name), list(problem.fields), set()
        for expression in problem.expressions.values():
            for d in expression.derivatives:
                if name in problem.fields[fields[d.field]]:
                    orders = range(max(d.index.count(axis), 1))
                    wanted |= {"_".join([fields[d.field], *[name] * k]) for k in orders}
        if wanted:
            seam = Term(problem.domain.across(name), taking(sorted(wanted), lambda *values: values))
            problem = problem.with_term(f"periodic in {name}", seam)
    return problem


def survey(problem: Problem, model: Model) -> Survey:
    """Evaluate every term on fresh points, and in its narrow features, in float64."""
    rng, domain = np.random.default_rng(2**63), problem.domain
    places = {name: term.place for name, term in problem.terms.items()}
    points = {n: p.columns if isinstance(p, Points) else _draw(p, rng) for n, p in places.items()}
    inside = domain.from_unit(rng.random((len(domain.names), EVEN)))
    model, constants = cast((model, problem.constants), np.float64)

    def measure(points: Mapping[str, Columns]) -> Any:
        with precision("float64"):
            given = (model, problem.expressions, places, constants, points, inside, domain.names)
            return jax.device_get(_measure(*given))

    fields, measured = measure(points)
    misses, swings, readings = {}, np.zeros(len(fields)), problem.readings
    for name, place in places.items():
        if (used := problem.used.get(name)) == 0:
            continue
        found, derivatives = measured[name], problem.expressions[name].derivatives
        stiffness = np.zeros((len(found.residuals), len(fields) + 1))
        for d in derivatives:
            stiffness[:, d.field] += wavenumber(d, domain) * found.slopes[d.name]
            if d.order and place.fills_domain:
                swing = np.median(np.abs(found.arguments[d.name][:EVEN])) / wavenumber(d, domain)
                swings[d.field] = max(swings[d.field], swing)
        if not derivatives:
            sizes = (abs(v) * found.slopes.get(k, 0) for k, v in model.unknowns.items())
            stiffness[:, -1] = sum(sizes)
        count = found.residuals.shape[1]
        counted = np.arange(count) < (used or count)
        if isinstance(place, Region):
            counted = (np.arange(count) < EVEN) & ~near_corners(domain, points[name])
        noise = readings.get(name, np.zeros(len(found.residuals)))
        misses[name] = Miss(points[name], found.residuals, counted, stiffness, noise)
        narrow = [
            _narrow(features, measure(points | {name: features.points})[1][name], domain)
            for features in _features(problem, model, name)
        ]
        worst = max(narrow, key=lambda one: one.size.sum(), default=None)
        misses[name] = replace(misses[name], narrow=worst)
    return Survey(misses, inside, fields, swings)


class _Measured(NamedTuple):
    """One term at its points."""

    residuals: Any  # (components, N)
    slopes: dict[str, Any]  # by argument, the mean size of the residual's slope; (components,)
    arguments: Columns  # the fields and their derivatives
    parts: Any  # the sum of the sizes of the derivatives' parts in the residual, (components, N)


def _features(problem: Problem, model: Model, name: str) -> list[Features]:
    """Those of a term's own formula, and those that hard constraints build into the fields."""
    place, shared = problem.terms[name].place, problem.constants | model.unknowns
    if not isinstance(place, Region) or place.paired:
        return []
    formulas = [problem.expressions[name].formula, *constraints(model.ansatz)]
    found = [find_features(f, place, problem.domain, shared, EVEN + GRADED) for f in formulas]
    return [features for features in found if features]


def _narrow(features: Features, found: _Measured, domain: Region) -> Narrow:
    with np.errstate(all="ignore"):  # a run that diverged overflows
        unmet = np.maximum(np.abs(found.residuals) - BALANCED * found.parts, 0)
        size = unmet @ features.shares
        if not found.parts.any():  # a value is wrong by its residual, however narrow the spike
            size = np.maximum(size, SPIKE * np.sqrt(unmet**2 @ features.shares))
        heights = unmet.sum(axis=0)
        share = (heights @ features.shares) ** 2 / (heights**2 @ features.shares)
        row = np.argmax(heights * (features.shares > 0))
    return Narrow(size, float(share), _where(features.points, row, domain, 5))


def _draw(region: Any, rng: np.random.Generator) -> Columns:
    unit = rng.random((len(region.names), EVEN + GRADED if region.free else 1))
    if region.free:
        # A network can hide a thin layer at an edge, between any uniform points.
        axes = rng.choice([region.names.index(name) for name in region.free], GRADED)
        distance = 0.1 * 10 ** (-4 * rng.random(GRADED))
        unit[axes, EVEN + np.arange(GRADED)] = abs(rng.integers(2, size=GRADED) - distance)
    parts = [region.from_unit(part) for part in (unit[:, :EVEN], unit[:, EVEN:]) if part.size]
    return {name: np.concatenate([part[name] for part in parts]) for name in region.names}


@eqx.filter_jit
def _measure(
    model: Model,
    expressions: Mapping[str, Expression],
    places: Mapping[str, Any],
    constants: dict[str, Any],
    points: Mapping[str, Columns],
    inside: Columns,
    names: tuple[str, ...],
) -> Any:
    def arguments(table: Columns, expression: Expression | None) -> Any:
        def read(part: Columns) -> Any:
            stacked = jnp.stack([part[name] for name in names])
            needed = expression.indices if expression else []
            jet = model.ansatz.push(Jet.of_coordinates(stacked, needed))
            if expression is None:
                return jet.value
            return jnp.stack([stacked[0], *(d.read(jet, part) for d in expression.derivatives)])

        return in_chunks(read, table, EVEN + GRADED)

    measured = {}
    for name, expression in expressions.items():
        table = places[name].expand(points[name])
        read = zip(expression.derivatives, arguments(table, expression)[1:], strict=True)
        values = {derivative.name: column for derivative, column in read}
        residuals, slopes = linearize(expression, table | values, constants | model.unknowns)
        even = slice(EVEN if isinstance(places[name], Region) else None)
        sizes = {k: jnp.abs(slope[:, even]).mean(axis=1) for k, slope in slopes.items()}
        parts = (abs(slopes[d.name] * values[d.name]) for d in expression.derivatives if d.order)
        total = sum(parts, jnp.zeros_like(residuals))
        measured[name] = _Measured(places[name].combine(residuals), sizes, values, total)
    return arguments(inside, None), measured
