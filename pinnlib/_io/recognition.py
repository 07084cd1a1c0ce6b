"""Whether a problem is the one that a file was saved for, though the file holds no code."""

from collections.abc import Mapping
from copy import replace
from typing import Any, NamedTuple, TypedDict

import equinox as eqx
import jax
import numpy as np

from .._internal.aliases import Columns, Tables
from .._internal.chunks import count_points
from .._internal.frozen import changed
from .._internal.lattice import lattice
from .._internal.precision import cast, precision
from .._patches.fields import fields_of
from .._problem.place import Place
from .._problem.problem import Problem
from .._problem.region import Region
from .._shapes.integral import Integral
from .._train.evaluation import read
from .._train.objective import Objective
from .._train.solution import Solution
from .._verdict.features import find_features
from .outlines import DOMAIN, PART, Outline, fits, is_outlined, outlines, places_of

PROBES = 2048  # on each region: eight in any feature that does not count as narrow
GROWTH = 10  # of the residual in narrow features, which is only a rough integral
SHAKE = 1.01  # off the solution, residuals are no mere rounding error, so machines agree on them
SAME = 1e-6  # of a number; allows for data that were kept in float32
SAME_AS_ZERO = 1e-9  # of the largest number beside it


class Probe(TypedDict):
    """A term's ``residuals``, their ``points``, and their integral in ``narrow`` features."""

    points: Columns | None
    narrow: float
    residuals: np.ndarray


class _Narrow(NamedTuple):
    points: Columns
    share: float  # of the place
    integral: float  # of the residual there


def probes(solution: Solution) -> dict[str, Probe]:
    """Numbers that change if the network's code or any residual does, however locally."""
    solution = _pointwise(solution)
    problem = solution.problem
    points = {name: _even_points(region) for name, region in problem.regions.items()}
    integrals = dict.fromkeys(problem.terms, 0.0)
    for name, even in points.items():
        if narrow := _narrow(solution, name):
            points[name] = {c: np.append(even[c], narrow.points[c]) for c in even}
            integrals[name] = narrow.integral
    residuals = _residuals(solution, points | {n: t.columns for n, t in problem.tables.items()})
    return {
        name: Probe(points=points.get(name), narrow=integrals[name], residuals=residuals[name])
        for name in problem.terms
    }


def require_same_residuals(
    path: str, solution: Solution, problem: Problem, saved: Mapping[str, Probe]
) -> None:
    """``solution`` has the saved places and constants, with the residuals of ``problem``."""
    for name, value in problem.constants.items():
        kept = solution.problem.constants[name]
        if not np.array_equal(value, kept):
            raise ValueError(f"{path} is for the constant {name} = {kept}, not {value}.")
    solution = _pointwise(solution)
    tables = solution.problem.tables  # given points are in the file already
    points = {name: one["points"] or tables[name].columns for name, one in saved.items()}
    for name, residuals in _residuals(solution, points).items():
        before = saved[name]["residuals"]
        if not _close([residuals], [before]):
            raise _changed(path, name)
        # A new feature can lie between all the saved points.
        if saved[name]["narrow"] < np.inf and (narrow := _narrow(solution, name)):
            usual = narrow.share * np.abs(before).max()
            if narrow.integral > GROWTH * (saved[name]["narrow"] + usual):
                raise _changed(path, name)


def require_same_samples(path: str, problem: Problem, saved: Mapping[str, Probe]) -> None:
    """Each region must draw the points that it did. A user's own may hold more than arrays."""
    for name, region in problem.regions.items():
        if is_outlined(region):
            continue
        now = _even_points(region)
        then = saved[name]["points"] or {}
        count = count_points(now)
        if not _close(
            [np.asarray(now[c]) for c in now], [np.asarray(then.get(c, ()))[:count] for c in now]
        ):
            raise _changed(path, name)


def require_same_places(
    path: str, solution: Solution, problem: Problem, saved: Mapping[str, Outline] | None = None
) -> None:
    """A file from before format 3 has no ``saved`` outlines, but the shapes themselves."""
    saved = outlines(solution.problem) if saved is None else saved
    ours = places_of(solution.problem)
    theirs = places_of(problem)
    own = solution.problem.domain
    given = problem.domain
    is_part = (given.lower <= own.lower).all() and (own.upper <= given.upper).all()
    if solution.windows and is_part:  # a march that stopped on its way
        theirs[DOMAIN] = changed(given, lower=own.lower, upper=own.upper)
    for name in {**theirs, **saved}:
        if name in saved:
            is_same = fits(saved[name], theirs.get(name))
        else:
            is_same = not name.startswith(PART) and _same_place(ours[name], theirs[name])
        if is_same:
            continue
        if name == DOMAIN:
            raise ValueError(f"{path} is for another domain, within {own.bounds}.")
        if name.startswith(PART):
            raise ValueError(f"{path} is for another{name}.")
        raise _changed(path, name)


def _pointwise(solution: Solution) -> Solution:
    """With each integrand taken point by point, since a later release may have another rule."""
    terms = {
        name: changed(term, place=term.place.over) if isinstance(term.place, Integral) else term
        for name, term in solution.problem.terms.items()
    }
    return replace(solution, problem=changed(solution.problem, terms=terms))


def _changed(path: str, term: str) -> ValueError:
    return ValueError(
        f"Term {term!r} is not what it was when {path} was saved. Its place or its residual has "
        "changed, or the network's code has."
    )


def _even_points(region: Region) -> Columns:
    count = PROBES if region.free else 1
    # A lattice begins in a corner, where a residual may be singular.
    return region.from_unit(lattice(len(region.names), 1 + count)[:, 1:])


def _narrow(solution: Solution, name: str) -> _Narrow | None:
    problem = solution.problem
    region = problem.regions.get(name)
    if region is None or region.paired:
        return None
    shared = problem.constants | solution.model.unknowns
    formula = problem.expressions[name].formula
    features = find_features(formula, region, problem.domain, shared, PROBES)
    if features is None:
        return None
    sizes = np.abs(_residuals(solution, {name: features.points})[name]).max(axis=0)
    integral = float(np.nan_to_num(sizes @ features.shares))
    return _Narrow(features.points, features.shares.sum(), integral)


@precision("float64")
def _residuals(solution: Solution, points: Tables) -> dict[str, np.ndarray]:
    """On the host, since patches take far longer to compile than to evaluate."""
    problem = solution.problem
    shaken = jax.tree.map(lambda a: SHAKE * a if eqx.is_inexact_array(a) else a, solution.model)
    objective, params = cast(Objective.split(problem, shaken), np.float64)
    model = jax.device_get(objective.model(params))  # with its unknowns within their bounds
    fields = fields_of(problem, model.ansatz)
    found = {}
    for name, own in points.items():
        place = problem.terms[name].place
        expression = problem.expressions[name]
        table = jax.device_get(place.expand(dict(own)))
        parts = fields(
            np.array([table[c] for c in problem.domain.names], float), expression.indices
        )
        table |= {d.name: read(d, parts, table) for d in expression.derivatives}
        shared = problem.constants | model.unknowns
        values: Any = expression.formula.on_host(table, shared, "float64")
        found[name] = np.asarray(place.combine(values))
    return found


def _same_place(ours: Place, theirs: Place) -> bool:
    """Whether they have the same labels, and nearly the same arrays."""

    def labels(place: Place) -> list[object]:
        leaves = jax.tree.leaves(eqx.filter(place, eqx.is_array, inverse=True))
        return [sorted(place.data_names), *(one for one in leaves if not isinstance(one, float))]

    def arrays(place: Place) -> list[np.ndarray]:
        return jax.tree.leaves(eqx.filter(place, eqx.is_array))

    return labels(ours) == labels(theirs) and _close(arrays(ours), arrays(theirs))


def _close(ours: list[np.ndarray], theirs: list[np.ndarray]) -> bool:
    return [a.shape for a in ours] == [b.shape for b in theirs] and all(
        np.allclose(a, b, rtol=SAME, atol=SAME_AS_ZERO * _largest(b), equal_nan=True)
        for a, b in zip(ours, theirs, strict=True)
    )


def _largest(array: np.ndarray) -> float:
    return np.abs(array[np.isfinite(array)]).max(initial=0)
