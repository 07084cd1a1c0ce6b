"""What a term on given points is: an equation, a condition, or measurements.

The loss treats them alike. But a fit must keep the weights of measurements among themselves, and
only they may miss by their noise, so row scaling and the verdict need to know.
"""

import numpy as np

from .names import Derivative
from .place import Points
from .problem import Problem


def equations_on_points(problem: Problem) -> list[str]:
    """The terms on given points that stand in for an equation which no region has."""
    equations = [problem.expressions[name] for name in problem.equations]
    if sum(equation.formula.components for equation in equations) >= len(problem.fields):
        return []
    taken = [derivative for equation in equations for derivative in equation.derivatives]

    def is_highest(derivative: Derivative) -> bool:
        orders = [other.order for other in taken if other.field == derivative.field]
        return derivative.order > max(orders, default=0)

    return [
        name
        for name in problem.tables
        if not problem.terms[name].noise and problem.terms[name].is_reading is None
        if any(map(is_highest, problem.expressions[name].derivatives))
    ]


def readings(problem: Problem) -> dict[str, np.ndarray]:
    """The terms that are measurements, with each component's noise; zero if it is not known."""
    found = {}
    for name, term in problem.terms.items():
        if term.noise or _holds_readings(problem, name):
            noise = term.noise or problem.estimated_noise.get(name, 0.0)
            found[name] = np.full(problem.expressions[name].formula.components, noise, float)
    return found


def _holds_readings(problem: Problem, name: str) -> bool:
    """Whether a term takes a data column, and is neither an equation nor boundary values."""
    term = problem.terms[name]
    if term.is_reading is not None:
        return term.is_reading
    if not isinstance(term.place, Points) or name in equations_on_points(problem):
        return False
    columns = term.place.columns
    data = set(columns) - set(problem.domain.names)
    if not data & set(problem.expressions[name].formula.names):
        return False
    # Unknowns can be fitted to readings on the boundary alone.
    return bool(problem.unknowns) or not problem.domain.on_boundary(columns).all()
