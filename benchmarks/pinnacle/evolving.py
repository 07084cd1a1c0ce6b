"""PINNacle's problems in time and a plane, as ``solve`` gets them."""

from functools import reduce
from operator import sub
from typing import Any

import jax.numpy as jnp
from jax.numpy import cos, exp, pi, sin, sinh
from jax.scipy.ndimage import map_coordinates

from pinnlib import Box, Problem, Term

from . import inputs
from .steady import discs


def _gaussian(x: Any, y: Any) -> Any:
    """The Gaussian field on the unit square, bilinear between its points."""
    last = inputs.FIELD_POINTS - 1
    return map_coordinates(inputs.gaussian_field(), [last * x, last * y], 1, mode="nearest")


def _cold_edged(span: float, law: Any, start: Any) -> Problem:
    plate = Box(t=(0, span), x=(0, 1), y=(0, 1))
    terms = {
        "law": Term(plate, law),
        "start": Term(plate.at(t=0), start),
        "edge": Term(plate.boundary(), lambda u: u),
    }
    return Problem(plate, ["u"], terms)


def burgers_2d_c() -> Problem:
    def start(u: Any, v: Any, x: Any, y: Any) -> Any:
        return u - inputs.burgers_start(jnp, 0, x, y), v - inputs.burgers_start(jnp, 1, x, y)

    along_x = lambda u, v, u_t, u_x, u_y, lap_u: u_t + u * u_x + v * u_y - 0.001 * lap_u
    along_y = lambda u, v, v_t, v_x, v_y, lap_v: v_t + u * v_x + v * v_y - 0.001 * lap_v
    torus = Box(t=(0, 1), x=(0, 4), y=(0, 4), periodic=["x", "y"])
    terms = {
        "along x": Term(torus, along_x),
        "along y": Term(torus, along_y),
        "start": Term(torus.at(t=0), start),
    }
    return Problem(torus, ["u", "v"], terms)


def heat_2d_vc() -> Problem:
    def law(u_t: Any, lap_u: Any, t: Any, x: Any, y: Any) -> Any:
        source = 200 * sin(pi * x) * sin(5 * pi * y) * sin(pi * t)
        return u_t - exp(_gaussian(x, y)) * lap_u - source

    return _cold_edged(5, law, lambda u: u)


def heat_2d_ms() -> Problem:
    law = lambda u_t, u_xx, u_yy: u_t - u_xx / (500 * pi) ** 2 - u_yy / pi**2
    return _cold_edged(5, law, lambda u, x, y: u - sin(20 * pi * x) * sin(pi * y))


def heat_2d_cg() -> Problem:
    box = Box(t=(0, 3), x=(-8, 8), y=(-12, 12))
    hot, warm = discs(inputs.HOT_PIPES), discs(inputs.WARM_PIPES)
    block = reduce(sub, hot + warm, box)
    terms = {
        "law": Term(block, lambda u_t, lap_u: u_t - lap_u),
        "start": Term(block.at(t=0), lambda u: u),
        "outside": Term(block.boundary(box), lambda u, u_n: u_n + u - 0.1),
    }
    for k, pipe in enumerate(hot):
        terms[f"hot {k}"] = Term(block.boundary(pipe), lambda u, u_n: u_n + u - 5)
    for k, pipe in enumerate(warm):
        terms[f"warm {k}"] = Term(block.boundary(pipe), lambda u, u_n: u_n + u - 1)
    return Problem(block, ["u"], terms)


def heat_2d_lt() -> Problem:
    def law(u: Any, u_t: Any, lap_u: Any, t: Any, x: Any, y: Any) -> Any:
        strength = 5 * (1 + 2 * sin(pi * t / 4)) * sin(4 * pi * x) * sin(2 * pi * y)
        return u_t - 0.001 * lap_u - strength * sin(u**2)

    return _cold_edged(100, law, lambda u, x, y: u - sin(4 * pi * x) * sin(3 * pi * y))


def ns_2d_lt() -> Problem:
    """The benchmark's outlet has only p = 0, which leaves the flow open. We add v = 0."""

    def along_x(u: Any, v: Any, u_t: Any, u_x: Any, u_y: Any, p_x: Any, lap_u: Any) -> Any:
        return u_t + u * u_x + v * u_y + p_x - 0.01 * lap_u

    def along_y(
        u: Any, v: Any, v_t: Any, grad_v: Any, p_y: Any, lap_v: Any, t: Any, x: Any, y: Any
    ) -> Any:
        force = -sin(pi * x) * sin(pi * y) * sin(pi * t)
        return v_t + u * grad_v[0] + v * grad_v[1] + p_y - 0.01 * lap_v - force

    def inlet(u: Any, v: Any, t: Any, y: Any) -> Any:
        return u - sin(pi * y) * (sin(pi * t) + sin(3 * pi * t) + sin(5 * pi * t)), v

    channel = Box(t=(0, 5), x=(0, 2), y=(0, 1))
    still = lambda u, v: (u, v)
    terms = {
        "along x": Term(channel, along_x),
        "along y": Term(channel, along_y),
        "mass": Term(channel, lambda u_x, v_y: u_x + v_y),
        "start": Term(channel.at(t=0), still),
        "inlet": Term(channel.at(x=0), inlet),
        "outlet": Term(channel.at(x=2), lambda v, p: (p, v)),
        "floor": Term(channel.at(y=0), still),
        "roof": Term(channel.at(y=1), still),
    }
    return Problem(channel, ["u", "v", "p"], terms)


def wave_2d_cg() -> Problem:
    def law(u_tt: Any, lap_u: Any, x: Any, y: Any) -> Any:
        return u_tt - jnp.where(_gaussian((x + 1) / 2, (y + 1) / 2) > 0, 12, 1) * lap_u

    def start(u: Any, u_t: Any, x: Any, y: Any) -> Any:
        return u - exp(-((x + 0.5) ** 2 + y**2) / 0.18), u_t

    pond = Box(t=(0, 5), x=(-1, 1), y=(-1, 1))
    terms = {
        "law": Term(pond, law),
        "start": Term(pond.at(t=0), start),
        "edge": Term(pond.boundary(), lambda u_n: u_n),
    }
    return Problem(pond, ["u"], terms)


def swinging(t: Any, x: Any, y: Any) -> Any:
    """The benchmark's answer to Wave 2d-MS."""
    return (sin(pi * x) * sinh(pi * y) + sinh(3 * pi * x) * sin(2 * pi * y)) * cos(pi * t)


def wave_2d_ms() -> Problem:
    """That answer needs a source of -2π² times itself, and a start from rest. We add both."""

    def law(u_tt: Any, u_xx: Any, u_yy: Any, t: Any, x: Any, y: Any) -> Any:
        return u_tt - u_xx - 2 * u_yy + 2 * pi**2 * swinging(t, x, y)

    sheet = Box(t=(0, 100), x=(0, 1), y=(0, 1))
    terms = {
        "law": Term(sheet, law),
        "start": Term(sheet.at(t=0), lambda u, u_t, x, y: (u - swinging(0, x, y), u_t)),
        "edge": Term(sheet.boundary(), lambda u, t, x, y: u - swinging(t, x, y)),
    }
    return Problem(sheet, ["u"], terms)


def gray_scott() -> Problem:
    """The benchmark gives no boundary conditions. Its data are periodic."""

    def start(u: Any, v: Any, x: Any, y: Any) -> Any:
        hollow = exp(-80 * ((x + 0.05) ** 2 + (y + 0.02) ** 2))
        return u - 1 + hollow, v - exp(-80 * ((x - 0.05) ** 2 + (y - 0.02) ** 2))

    feed = lambda u, v, u_t, lap_u: u_t - 1e-5 * lap_u - 0.04 * (1 - u) + u * v**2
    growth = lambda u, v, v_t, lap_v: v_t - 5e-6 * lap_v + 0.1 * v - u * v**2
    dish = Box(t=(0, 200), x=(-1, 1), y=(-1, 1), periodic=["x", "y"])
    terms = {
        "feed": Term(dish, feed),
        "growth": Term(dish, growth),
        "start": Term(dish.at(t=0), start),
    }
    return Problem(dish, ["u", "v"], terms)
