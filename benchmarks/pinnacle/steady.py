"""PINNacle's problems without time, as ``solve`` gets them."""

from collections.abc import Sequence
from functools import partial, reduce
from operator import sub
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax.numpy import pi, sin

from pinnlib import Box, Disc, Problem, Term
from pinnlib._internal.formulas import taking

from ..shape_problems import navier_stokes
from . import inputs

FIVE = [f"x{i}" for i in range(5)]


def discs(holes: Sequence[Sequence[float]]) -> list[Disc]:
    places: list[dict[str, Any]] = [dict(zip("xyz", hole[:-1], strict=False)) for hole in holes]
    return [Disc(**place, radius=hole[-1]) for place, hole in zip(places, holes, strict=True)]


def _holed_plate(box: Box, holes: list[Disc], law: Any, outside: float, inside: float) -> Problem:
    plate = reduce(sub, holes, box)
    terms = {
        "law": Term(plate, law),
        "outside": Term(plate.boundary(box), lambda u: u - outside),
    }
    for k, hole in enumerate(holes):
        terms[f"hole {k}"] = Term(plate.boundary(hole), lambda u: u - inside)
    return Problem(plate, ["u"], terms)


def poisson_2d_c() -> Problem:
    box = Box(x=(-0.5, 0.5), y=(-0.5, 0.5))
    return _holed_plate(box, discs(inputs.FOUR_HOLES), lambda lap_u: lap_u, outside=1, inside=0)


def poisson_2d_cg() -> Problem:
    def law(u: Any, lap_u: Any, x: Any, y: Any) -> Any:
        return -lap_u + 64 * u - 10 * (17 + x**2 + y**2) * sin(pi * x) * sin(4 * pi * y)

    box = Box(x=(-1, 1), y=(-1, 1))
    return _holed_plate(box, discs(inputs.UNEVEN_HOLES), law, outside=0.2, inside=1)


def poisson_3d_cg() -> Problem:
    def law(u: Any, lap_u: Any, x: Any, y: Any, z: Any) -> Any:
        waves = jnp.array([sin(pi * x), sin(10 * pi * y), sin(5 * pi * z)])
        square = x**2 + y**2 + z**2
        source = 20 * jnp.exp(waves.sum()) * (square - 1) / (square + 1) + 100 * waves.prod()
        return -lap_u + jnp.where(z < 0.5, 8, 10) ** 2 * u - source

    solid = reduce(sub, discs(inputs.BALLS), Box(x=(0, 1), y=(0, 1), z=(0, 1)))
    terms = {"law": Term(solid, law), "walls": Term(solid.boundary(), lambda u_n: u_n)}
    return Problem(solid, ["u"], terms)


def poisson_2d_ms() -> Problem:
    """Each block is a material, with a field of its own. The edge has a u_n + u = 0."""
    a, even, humped = inputs.blocks()
    edges = inputs.BLOCK_EDGES
    width = edges[1] - edges[0]
    plate = Box(x=(edges[0], edges[-1]), y=(edges[0], edges[-1]))

    def law(i: int, j: int, lap_u: Any, x: Any, y: Any) -> Any:
        hump = sin(pi * (x - edges[i]) / width) * sin(pi * (y - edges[j]) / width)
        return a[i, j] * lap_u + even[i, j] + humped[i, j] * hump

    def joint(near: float, far: float, u: Any, v: Any, u_n: Any, v_n: Any) -> Any:
        return u - v, near * u_n - far * v_n

    def cooled(own: float, u: Any, u_n: Any) -> Any:
        return own * u_n + u

    parts = {}
    terms = {}
    for i, j in np.ndindex(a.shape):
        u = f"u{i}{j}"
        block = plate.at(x=(edges[i], edges[i + 1]), y=(edges[j], edges[j + 1]))
        parts[u] = block
        terms[f"law {i}{j}"] = Term(block, taking([f"lap_{u}", "x", "y"], partial(law, i, j)))
        for axis, own, after in [("x", i, (i + 1, j)), ("y", j, (i, j + 1))]:
            outer = taking([u, f"{u}_n"], partial(cooled, a[i, j]))
            if own == 0:
                terms[f"low {axis} {i}{j}"] = Term(block.at(**{axis: edges[0]}), outer)
            side = block.at(**{axis: edges[own + 1]})
            if own == inputs.BLOCKS - 1:
                terms[f"high {axis} {i}{j}"] = Term(side, outer)
            else:
                v = "u{}{}".format(*after)
                names = [u, v, f"{u}_{axis}", f"{v}_{axis}"]
                between = taking(names, partial(joint, a[i, j], a[after]))
                terms[f"joint {axis} {i}{j}"] = Term(side, between)
    return Problem(plate, parts, terms)


def ns_2d_c() -> Problem:
    box = Box(x=(0, 1), y=(0, 1))
    still = lambda u, v: (u, v)
    terms = {
        "flow": Term(box, navier_stokes(0.01)),
        "lid": Term(box.at(y=1), lambda u, v, x: (u - 4 * x * (1 - x), v)),
        "left": Term(box.at(x=0), still),
        "right": Term(box.at(x=1), still),
        "floor": Term(box.at(y=0), still),
        "level": Term(box.at(x=0, y=0), lambda p: p),
    }
    return Problem(box, ["u", "v", "p"], terms)


def ns_2d_cg() -> Problem:
    """The benchmark's outlet has only p = 0, which leaves the flow open. We add v = 0."""
    water = Box(x=(0, 4), y=(0, 2)) - Box(x=(0, 2), y=(1, 2))
    still = lambda u, v: (u, v)
    terms = {
        "flow": Term(water, navier_stokes(0.01)),
        "inlet": Term(water.at(x=0), lambda u, v, y: (u - 4 * y * (1 - y), v)),
        "outlet": Term(water.at(x=4), lambda v, p: (p, v)),
        "floor": Term(water.at(y=0), still),
        "roof": Term(water.at(y=2), still),
        "ledge": Term(water.at(y=1, x=(0, 2)), still),
        "step": Term(water.at(x=2, y=(1, 2)), still),
    }
    return Problem(water, ["u", "v", "p"], terms)


def poisson_nd() -> Problem:
    box = Box(**dict.fromkeys(FIVE, (0, 1)))  # type: ignore[arg-type]
    exact = lambda *x: sum(sin(pi * one / 2) for one in x)
    law = taking(["lap_u", *FIVE], lambda lap_u, *x: lap_u + pi**2 / 4 * exact(*x))
    edge = taking(["u", *FIVE], lambda u, *x: u - exact(*x))
    return Problem(box, ["u"], {"law": Term(box, law), "edge": Term(box.boundary(), edge)})
