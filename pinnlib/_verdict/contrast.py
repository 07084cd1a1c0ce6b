"""Equations whose leading coefficient differs greatly from place to place, as between materials.

In q + k u_x, with k = 400 beside k = 1, the residual in the good conductor would draw all the
points and set all the scales. Divided by k, the equation has the same solution and one size.
"""

import jax
import jax.numpy as jnp
import numpy as np

from .._internal.aliases import PointFunction
from .._internal.formulas import taking
from .._internal.lattice import lattice
from .._internal.slopes import residuals_and_slopes
from .._problem.problem import Problem, with_term
from .._problem.term import Term
from .limits import SCALES


def evened(problem: Problem) -> Problem:
    """The problem with each such equation divided by its leading coefficient."""
    for name in problem.equations:
        if leading := _leading(problem, name):
            uneven = _uneven_components(problem, name, leading)
            if uneven.any():
                residual = _divided(problem, name, leading, uneven)
                problem = with_term(problem, name, Term(problem.terms[name].place, residual))
    return problem


def _leading(problem: Problem, name: str) -> list[str]:
    """The highest derivatives, if their coefficients vary with place alone."""
    formula = problem.expressions[name].formula
    derivatives = problem.expressions[name].derivatives
    order = max((d.order for d in derivatives), default=0)
    highest = [d for d in derivatives if d.order == order > 0]
    sought = [*(d.name for d in derivatives), *problem.unknowns]
    if problem.terms[name].noise or not all(formula.is_linear_in(d.name, sought) for d in highest):
        return []
    if all(formula.is_linear_in(d.name, [*sought, *problem.domain.names]) for d in highest):
        return []
    return [d.name for d in highest]


def _uneven_components(problem: Problem, name: str, leading: list[str]) -> np.ndarray:
    place = problem.regions[name]
    expression = problem.expressions[name]
    table = place.from_unit(lattice(len(place.names), SCALES.contrast_points))
    table |= {d.name: np.ones(SCALES.contrast_points) for d in expression.derivatives}
    shared = problem.constants | {k: np.array(guess) for k, guess in problem.unknowns.items()}
    _, slopes = residuals_and_slopes(expression, table, shared)
    sizes = sum(np.abs(slopes[argument]) for argument in leading)
    least, low, high = np.quantile(sizes, [0, SCALES.tail, 1 - SCALES.tail], axis=1)
    return (low < 2 * least) & (high > SCALES.contrast * low)


def _divided(problem: Problem, name: str, leading: list[str], uneven: np.ndarray) -> PointFunction:
    formula = problem.expressions[name].formula

    def residual(*values: jax.Array) -> tuple[jax.Array, ...]:
        named = dict(zip(formula.names, values, strict=True))
        varied = {argument: named[argument] for argument in leading}
        slopes = jax.jacfwd(lambda varied: formula.at_point(named | varied))(varied)
        sizes = sum(jnp.abs(slope) for slope in slopes.values())
        divisors = jax.lax.stop_gradient(jnp.where(uneven & (sizes > 0), sizes, 1))
        return tuple(formula.at_point(named) / divisors)

    return taking(formula.names, residual)
