"""Test a problem's code before training, by putting a known solution through its terms."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._internal.aliases import PointFunction
from .._internal.formulas import parameters
from .._internal.inputs import real_number, require_known, respelled
from .._networks.ansatz import Model
from .._networks.constraints import Constrained
from .._networks.mlp import MLP
from .._networks.scaling import build
from .._problem.problem import Problem
from .limits import FRESH
from .residuals import survey, with_seams


@dataclass(frozen=True)
class Check:
    """By term: the root-mean-square residual over its scale, and the point where it is largest."""

    residuals: dict[str, float]
    worst: dict[str, str]

    @property
    def failed(self) -> list[str]:
        """The terms that miss by more than a millionth of their scale."""
        return [name for name, value in self.residuals.items() if not value <= FRESH.exact]

    @property
    def passed(self) -> bool:
        """Whether every term holds."""
        return not self.failed

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        lines = [
            f"- Term {n!r} misses by {self.residuals[n]:.1e} of its scale: {self.worst[n]}."
            for n in self.failed
        ]
        return "\n".join(["Every term holds." if self.passed else "Not a solution.", *lines])


def check(problem: Problem, /, **known: PointFunction | float) -> Check:
    """Put a known or manufactured solution through the terms.

    Give each field as a ``jax.numpy`` function of coordinates, and each unknown its true value.
    Scales, corners and narrow features are treated as in :class:`Verdict`. A term that states its
    noise may miss by 1.5 times that. A periodic coordinate ``x`` adds the term "periodic in x".

    >>> from pinnlib import Box, Problem, Term, check
    >>> line = Box(x=(0, 1))
    >>> slope, end = Term(line, lambda u_x, x: u_x - x), Term(line.at(x=0), lambda u: u)
    >>> check(Problem(line, ["u"], {"slope": slope, "end": end}), u=lambda x: x**2).failed
    ['slope']
    """
    known = respelled(known, [*problem.fields, *problem.unknowns])
    require_known(known, [*problem.fields, *problem.unknowns], "field or unknown")
    if missing := [name for name in (*problem.fields, *problem.unknowns) if name not in known]:
        raise ValueError(f"check needs {missing[0]!r} too.")
    fields: Mapping[str, Any] = {name: known[name] for name in problem.fields}
    for name, function in fields.items():
        needed = [
            n for n, optional in parameters(function, f"Field {name!r}").items() if not optional
        ]
        require_known(needed, problem.fields[name], f"coordinate of {name!r} called")
    ansatz = build(Constrained(MLP(()), **fields), np.random.default_rng(0), problem)
    values = {name: real_number(known[name], f"The unknown {name!r}") for name in problem.unknowns}
    model = Model.start(ansatz, values, problem)
    found = survey(with_seams(problem, model), model)
    residuals = {}
    worst = {}
    for name, term in found.terms.items():
        residuals[name] = term.relative(found.variation)
        worst[name] = term.worst(problem.domain)
        if term.narrow and term.unseen(found.variation) > residuals[name]:
            residuals[name] = term.unseen(found.variation)
            worst[name] = f"it has a narrow feature at {term.narrow.where}"
    return Check(residuals, worst)
