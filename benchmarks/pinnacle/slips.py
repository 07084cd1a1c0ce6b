"""Slips in the benchmark's own statements, each shown by ``check``.

A wrong equation shows as an answer that fails. A missing condition shows as two different
functions that both pass. Where the real data allow no closed form, simpler data stand in.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax.numpy import cos, exp, pi, sin, sqrt, tanh

from pinnlib import Box, Problem, Term, check, gallery

from ..measuring import Row, record
from ..shape_problems import navier_stokes
from . import evolving
from .problems import PROBLEMS
from .references import formulas
from .references.formulas import Fields


class Slip(NamedTuple):
    """Two statements of a problem, its answer, and perhaps an impostor that only theirs admits."""

    theirs: Problem
    ours: Problem
    answer: Fields
    impostor: Fields | None = None


def _with(problem: Problem, name: str, residual: Callable[..., Any]) -> Problem:
    term = Term(problem.terms[name].place, residual)
    return problem.replace(terms={**problem.terms, name: term})


def wave_source() -> Slip:
    """Wave 2d-MS: the closed form leaves a residual of -2π²u."""
    ours = evolving.wave_2d_ms()
    theirs = _with(ours, "law", lambda u_tt, u_xx, u_yy: u_tt - u_xx - 2 * u_yy)
    return Slip(theirs, ours, formulas.wave_2d_ms(jnp))


def wave_velocity() -> Slip:
    """Wave 2d-MS, with its source mended: with no initial velocity, any mode may be added."""
    ours = evolving.wave_2d_ms()
    theirs = _with(ours, "start", lambda u, x, y: u - evolving.swinging(0, x, y))
    mode = lambda t, x, y: 1000 * sin(pi * x) * sin(pi * y) * sin(sqrt(3) * pi * t)
    struck = lambda t, x, y: evolving.swinging(t, x, y) + mode(t, x, y)
    return Slip(theirs, ours, formulas.wave_2d_ms(jnp), {"u": struck})


def inverse_source() -> Slip:
    """Poisson inverse: the source has 2x + 1 and 2y + 1, for 2x - 1 and 2y - 1."""
    ours, answer = PROBLEMS["Poisson inverse"].make(), formulas.poisson_inverse(jnp)

    def law(a: Any, grad_a: Any, grad_u: Any, lap_u: Any, x: Any, y: Any) -> Any:
        slopes = (2 * x + 1) * cos(pi * x) * sin(pi * y) + (2 * y + 1) * sin(pi * x) * cos(pi * y)
        true_u, true_a = answer["u"](x, y), answer["a"](x, y)
        source = 2 * pi**2 * true_u * true_a + 2 * pi * slopes * true_a**2
        return a * lap_u + grad_a @ grad_u + source

    return Slip(_with(ours, "law", law), ours, answer)


def flux_between_blocks() -> Slip:
    """Poisson 2d-MS, as two blocks with a = 1 and 9: aΔu = 0 does not balance their fluxes."""
    bar = Box(x=(-1, 1))
    left, right = bar.at(x=(-1, 0)), bar.at(x=(0, 1))
    terms = {
        "left": Term(left, lambda u_xx: u_xx),
        "right": Term(right, lambda v_xx: 9 * v_xx),
        "cold": Term(bar.at(x=-1), lambda u: u),
        "hot": Term(bar.at(x=1), lambda v: v - 1),
        "joint": Term(bar.at(x=0), lambda u, v: u - v),
    }
    theirs = Problem(bar, {"u": left, "v": right}, terms)
    ours = _with(theirs, "joint", lambda u, v, u_x, v_x: (u - v, u_x - 9 * v_x))
    kinked = {"u": lambda x: 0.9 + 0.9 * x, "v": lambda x: 0.9 + 0.1 * x}
    return Slip(theirs, ours, kinked, dict.fromkeys("uv", lambda x: (1 + x) / 2))


def _open_and_periodic(problem: Problem, start: Callable[..., Any]) -> tuple[Problem, Problem]:
    """A periodic problem's equations from another start, without and with its periodicity."""
    bounds: dict[str, Any] = dict(problem.domain.bounds)

    def on(box: Any) -> Problem:
        laws = {name: Term(box, problem.terms[name].residual) for name in problem.equations}
        return Problem(box, [*problem.fields], laws | {"start": Term(box.at(t=0), start)})

    return on(Box(**bounds)), on(problem.domain)


def gray_scott_edges() -> Slip:
    """Gray-Scott, from the state that its start has at the edges: a lack of u may seep in."""
    theirs, ours = _open_and_periodic(evolving.gray_scott(), lambda u, v: (u - 1, v))
    kernel = lambda t, x: exp(-0.04 * t - x**2 / (4e-5 * t)) / sqrt(t)
    still: Fields = {"u": lambda x: 1 + 0 * x, "v": lambda x: 0 * x}
    return Slip(theirs, ours, still, still | {"u": lambda t, x: 1 - 50 * kernel(t + 1, x + 1.05)})


def kuramoto_sivashinsky_ends() -> Slip:
    """From a level start, Kuramoto and Tsuzuki's travelling front may come in from the left."""
    root = (11 / 19) ** 0.5
    level = 1 + 30 / 19 * root

    def front(t: Any, x: Any) -> Any:
        step = tanh(root / 2 * (16 * x - 100 * t + 50))
        return 1 + 15 / 19 * root * (11 * step**3 - 9 * step)

    problem = gallery.kuramoto_sivashinsky("chaotic").problem
    theirs, ours = _open_and_periodic(problem, lambda u: u - level)
    return Slip(theirs, ours, {"u": lambda x: level + 0 * x}, {"u": front})


def outlet() -> Slip:
    """NS 2d-CG and 2d-LT, as an even stream with no walls: p = 0 lets it leave at any angle."""
    stream = Box(x=(0, 4), y=(0, 1), periodic=["y"])
    terms = {
        "flow": Term(stream, navier_stokes(0.01)),
        "inlet": Term(stream.at(x=0), lambda u, v: (u - 1, v)),
        "outlet": Term(stream.at(x=4), lambda p: p),
    }
    theirs = Problem(stream, ["u", "v", "p"], terms)
    straight: Fields = {"u": lambda x: 1 + 0 * x, "v": lambda x: 0 * x, "p": lambda x: 0 * x}
    bent = straight | {"v": lambda x: exp(100 * (x - 4))}
    return Slip(theirs, _with(theirs, "outlet", lambda v, p: (p, v)), straight, bent)


SLIPS = {
    make.__name__: make
    for make in (
        wave_source,
        wave_velocity,
        inverse_source,
        flux_between_blocks,
        gray_scott_edges,
        kuramoto_sivashinsky_ends,
        outlet,
    )
}


def measure(slip: str) -> Row:
    """For each function in each statement, the terms that fail, with their misses over scale."""
    case = SLIPS[slip]()
    row: Row = {}
    for role, fields in [("answer", case.answer), ("impostor", case.impostor)]:
        for whose, problem in [("theirs", case.theirs), ("ours", case.ours)]:
            if fields:
                found = check(problem, **fields)
                row[f"{role} in {whose}"] = {name: found.residuals[name] for name in found.failed}
    return row


if __name__ == "__main__":
    record("pinnacle_slips", measure, [{"slip": name} for name in SLIPS])
