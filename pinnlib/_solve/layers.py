"""A problem with a thin layer, made easier by strengthening its highest derivatives."""

from typing import Any

import numpy as np

from .._internal.formulas import taking
from .._problem.names import Expression
from .._problem.problem import Problem, Term
from .._verdict.scales import small_terms

FACTOR = "easing_factor"
STAGE = 2.0  # by how much the layer narrows from one stage to the next


def eased(problem: Problem, offsets: Any, scales: Any) -> tuple[Problem, np.ndarray] | None:
    """The problem with a constant that multiplies those derivatives, and its path down to 1."""
    small = small_terms(problem, offsets, scales)
    if not small:
        return None
    changed = problem.with_new_constant(FACTOR, 1.0)
    for name, (arguments, _) in small.items():
        residual = _strengthened(problem.expressions[name], arguments)
        changed = changed.with_term(name, Term(problem.terms[name].place, residual))
    first = 0.3 / min(ratio for _, ratio in small.values())
    return changed, np.geomspace(first, 1, 2 + int(min(np.log(first) / np.log(STAGE), 30)))


def _strengthened(expression: Expression, arguments: list[str]) -> Any:
    formula = expression.formula

    def residual(factor: Any, *values: Any) -> Any:
        named = dict(zip(formula.names, values, strict=True))
        return tuple(formula.at_point(named | {name: factor * named[name] for name in arguments}))

    return taking([FACTOR, *formula.names], residual)
