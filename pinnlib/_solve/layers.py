"""A problem with a thin layer, made easier by strengthening its highest derivatives."""

import numpy as np
from jax import Array

from .._internal.aliases import PointFunction
from .._internal.formulas import Formula, taking
from .._internal.frozen import changed
from .._problem.problem import Problem, with_term
from .._problem.term import Term
from .._verdict.scales import FieldScales, small_terms
from .policy import Policy

FACTOR = "easing_factor"


def thickened(
    problem: Problem, natural: FieldScales, policy: Policy
) -> tuple[Problem, np.ndarray] | None:
    """The problem with a constant that multiplies those derivatives, and its path down to 1."""
    small = small_terms(problem, natural)
    if not small:
        return None
    easier = changed(problem, constants=problem.constants | {FACTOR: np.array(1.0)})
    for name, term in small.items():
        residual = _strengthened(problem.expressions[name].formula, term.arguments)
        easier = with_term(easier, name, Term(problem.terms[name].place, residual))
    first = policy.thick_layer / min(term.ratio for term in small.values())
    between = int(min(np.log(first) / np.log(policy.layer_step), policy.most_layer_steps))
    return easier, np.geomspace(first, 1, 2 + between)


def _strengthened(formula: Formula, arguments: list[str]) -> PointFunction:
    def residual(factor: Array, *values: Array) -> tuple[Array, ...]:
        named = dict(zip(formula.names, values, strict=True))
        return tuple(formula.at_point(named | {name: factor * named[name] for name in arguments}))

    return taking([FACTOR, *formula.names], residual)
