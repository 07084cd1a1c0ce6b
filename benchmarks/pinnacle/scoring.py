"""A solution's distance from the reference, and how far the reference itself can be trusted."""

from functools import cache
from typing import Any

import numpy as np

from pinnlib import Solution, gallery

from . import inputs
from .problems import PROBLEMS
from .references.formulas import FORMULAS
from .references.stored import Reference, load, together, worst

POINTS = 20_000  # where the reference can be had anywhere; about 100 fall in Burgers's shock
INVERSE = ("Poisson inverse", "Heat inverse")  # these are scored by a alone


@cache
def reference(name: str) -> Reference:
    """The test points, and at them the fields that are scored."""
    if name not in (*FORMULAS, "Burgers 1d-C"):
        return load(name)
    problem = PROBLEMS[name].make()
    points: dict[str, Any] = problem.domain.sample(POINTS, np.random.default_rng(inputs.SEED + 1))
    if name == "Burgers 1d-C":  # Cole and Hopf's integral, which is exact but for rounding
        return Reference(points, {"u": gallery.burgers().reference(**points)})
    field = "a" if name in INVERSE else "u"
    values = FORMULAS[name](np)[field](**{key: points[key] for key in problem.fields[field]})
    return Reference(points, {field: values})


def fields(name: str, solution: Solution, points: dict[str, Any]) -> dict[str, Any]:
    """A solution's fields at points, under the reference's names; NaN beyond its own ranges."""
    ranges = solution.problem.domain.bounds.items()  # a march may have been cut short
    reached: Any = np.all(
        [(low <= points[k]) & (points[k] <= high) for k, (low, high) in ranges], axis=0
    )
    found = {field: np.full(reached.shape, np.nan) for field in solution.problem.fields}
    there: dict[str, Any] = {key: column[reached] for key, column in points.items()}
    for field, values in solution(**there).items():
        found[field][reached] = values
    if name != "Poisson 2d-MS":
        return found
    inner = inputs.BLOCK_EDGES[1:-1]
    i, j = (np.searchsorted(inner, points[key]) for key in "xy")
    u = np.empty(i.shape)
    for block in np.ndindex(inputs.BLOCKS, inputs.BLOCKS):
        own = (i == block[0]) & (j == block[1])
        u[own] = found["u{}{}".format(*block)][own]
    return {"u": u}


def error(name: str, solution: Solution) -> float:
    """The benchmark's score: the relative L2 error of all fields together; NaN if cut short."""
    truth = reference(name)
    return together(fields(name, solution, truth.points), truth.fields)


def worst_field(name: str, solution: Solution) -> float:
    """The largest of the fields' errors, each over its own standard deviation."""
    truth = reference(name)
    return worst(fields(name, solution, truth.points), truth.fields)


def convergence(name: str) -> float:
    """The score of the reference's last resolution but one, against its last; 0 for a formula."""
    changes = reference(name).changes
    return float(changes[-1]) if len(changes) else 0.0
