"""Whether a problem is the one that a file was saved for, though the file holds no code."""

from typing import Any

import equinox as eqx
import jax
import numpy as np

from .._internal.precision import cast, precision
from .._problem.problem import Problem
from .._problem.region import Columns, Place, Points, Region
from .._shapes.solids import lattice
from .._train.objective import Objective, Params, Table, in_chunks
from .._train.solution import Solution
from .._verdict.features import find_features

PROBES = 2048  # on each region: eight in any feature that does not count as narrow
FORMAT_1_PROBES = 32
GROWTH = 10  # of the residual in narrow features, which is only a rough integral

type Probes = dict[str, dict[str, Any]]
"""By term: ``residuals``, their ``points`` on a region, and the ``narrow`` features' integral."""


def probes(solution: Solution) -> Probes:
    """Numbers that change if the network's code or any residual does, however locally."""
    found: Probes = {}
    for name, term in solution.problem.terms.items():
        points, size = None, 0.0
        if isinstance(place := term.place, Region):
            count = PROBES if place.free else 1
            # A lattice begins in a corner, where a residual may be singular.
            points = place.from_unit(lattice(len(place.names), 1 + count)[:, 1:])
            if narrow := _narrow(solution, name):
                inside, _, size = narrow
                points = {c: np.append(points[c], inside[c]) for c in points}
        found[name] = {"points": points, "narrow": size}
    for name, residuals in _residuals(solution, _tables(solution, found)).items():
        found[name]["residuals"] = residuals
    return found


def probes_of_format_1(solution: Solution, residuals: dict[str, np.ndarray]) -> Probes:
    """That format kept the residuals at the first few points of training, and nothing narrow."""
    return {
        name: {
            "points": {c: values[:FORMAT_1_PROBES] for c, values in solution.points[name].items()},
            "residuals": kept,
            "narrow": np.inf,
        }
        for name, kept in residuals.items()
    }


def require_same_residuals(path: Any, solution: Solution, problem: Problem, saved: Probes) -> None:
    """``solution`` has the saved places and constants, with the residuals of ``problem``."""
    for name, value in problem.constants.items():
        if not np.array_equal(value, kept := solution.problem.constants[name]):
            raise ValueError(f"{path} is for the constant {name} = {kept}, not {value}.")
    for name, residuals in _residuals(solution, _tables(solution, saved)).items():
        before = saved[name]["residuals"]
        if not _close([residuals], [before]):
            raise _changed(path, name)
        if saved[name]["narrow"] < np.inf and (narrow := _narrow(solution, name)):
            _, share, size = narrow  # a new feature can lie between all the saved points
            if size > GROWTH * (saved[name]["narrow"] + share * np.abs(before).max()):
                raise _changed(path, name)


def require_same_places(path: Any, solution: Solution, problem: Problem) -> None:
    own, given = solution.problem.domain, problem.domain
    is_part = (given.lower <= own.lower).all() and (own.upper <= given.upper).all()
    if not (_same_place(own, given) or (solution.windows and is_part)):
        raise ValueError(f"{path} is for another domain, within {own.bounds}.")
    for name, term in problem.terms.items():
        if not _same_place(solution.problem.terms[name].place, term.place):
            raise _changed(path, name)


def _changed(path: Any, term: str) -> ValueError:
    return ValueError(
        f"Term {term!r} is not what it was when {path} was saved. Its place or its residual has "
        "changed, or the network's code has."
    )


def _tables(solution: Solution, found: Probes) -> dict[str, Columns]:
    """The points of the probes. Given points are in the file already."""
    places: dict[str, Any] = {name: term.place for name, term in solution.problem.terms.items()}
    return {name: one["points"] or places[name].columns for name, one in found.items()}


def _narrow(solution: Solution, name: str) -> tuple[Columns, float, float] | None:
    """A term's narrow features: points in them, their share, and the residual's integral there."""
    problem, place = solution.problem, solution.problem.terms[name].place
    if not isinstance(place, Region) or place.paired:
        return None
    formula, shared = problem.expressions[name].formula, problem.constants | solution.unknowns
    features = find_features(formula, place, problem.domain, shared, PROBES)
    if features is None:
        return None
    sizes = np.abs(_residuals(solution, {name: features.points})[name]).max(axis=0)
    return features.points, features.shares.sum(), float(np.nan_to_num(sizes @ features.shares))


def _residuals(solution: Solution, points: Table) -> dict[str, np.ndarray]:
    # Off the solution the residuals are not mere rounding error, so they agree between machines.
    shaken = jax.tree.map(lambda a: 1.01 * a if eqx.is_inexact_array(a) else a, solution.model)
    objective, params = cast(Objective.split(solution.problem, shaken), np.float64)
    with precision("float64"):
        return jax.device_get(_chunked_residuals(objective, params, points))


@eqx.filter_jit
def _chunked_residuals(objective: Objective, params: Params, points: Table) -> Any:
    def of(name: str) -> Any:
        residuals = lambda part: objective.residuals(params, {name: part})[name]
        return in_chunks(residuals, points[name], 4 * PROBES)

    return {name: of(name) for name in points}


def _same_place(ours: Place, theirs: Place) -> bool:
    def labels(place: Any) -> Any:
        if isinstance(place, Points):
            return sorted(place.columns)
        return place.periodic, {*place.fixed}, place.paired, place.shape and place.shape.surface

    arrays = [jax.tree.leaves(eqx.filter(place, eqx.is_array)) for place in (ours, theirs)]
    return labels(ours) == labels(theirs) and _close(*arrays)


def _close(ours: list[np.ndarray], theirs: list[np.ndarray]) -> bool:
    return [a.shape for a in ours] == [b.shape for b in theirs] and all(
        np.allclose(a, b, rtol=1e-6, atol=1e-9 * _largest(b), equal_nan=True)
        for a, b in zip(ours, theirs, strict=True)
    )


def _largest(array: np.ndarray) -> float:
    return np.abs(array[np.isfinite(array)]).max(initial=0)
