"""The answers that have closed forms. Each takes NumPy or ``jax.numpy``, and the coordinates."""

from collections.abc import Callable
from math import pi
from typing import Any

type Fields = dict[str, Callable[..., Any]]


def heat_2d_ms(xp: Any) -> Fields:
    rate = (20 / 500) ** 2 + 1
    return {"u": lambda t, x, y: xp.sin(20 * pi * x) * xp.sin(pi * y) * xp.exp(-rate * t)}


def wave_1d_c(xp: Any) -> Fields:
    mode = lambda k, t, x: xp.sin(k * pi * x) * xp.cos(2 * k * pi * t)
    return {"u": lambda t, x: mode(1, t, x) + mode(4, t, x) / 2}


def wave_2d_ms(xp: Any) -> Fields:
    def u(t: Any, x: Any, y: Any) -> Any:
        shape = xp.sin(pi * x) * xp.sinh(pi * y) + xp.sinh(3 * pi * x) * xp.sin(2 * pi * y)
        return shape * xp.cos(pi * t)

    return {"u": u}


def poisson_nd(xp: Any) -> Fields:
    return {"u": lambda x0, x1, x2, x3, x4: sum(xp.sin(pi * x / 2) for x in (x0, x1, x2, x3, x4))}


def heat_nd(xp: Any) -> Fields:
    def u(t: Any, x0: Any, x1: Any, x2: Any, x3: Any, x4: Any) -> Any:
        return xp.exp(sum(x**2 for x in (x0, x1, x2, x3, x4)) / 2 + t)

    return {"u": u}


def poisson_inverse(xp: Any) -> Fields:
    return {
        "u": lambda x, y: xp.sin(pi * x) * xp.sin(pi * y),
        "a": lambda x, y: 1 / (1 + x**2 + y**2 + (x - 1) ** 2 + (y - 1) ** 2),
    }


def heat_inverse(xp: Any) -> Fields:
    bump = lambda x, y: xp.sin(pi * x) * xp.sin(pi * y)
    return {"u": lambda t, x, y: xp.exp(-t) * bump(x, y), "a": lambda x, y: 2 + bump(x, y)}


FORMULAS = {
    "Heat 2d-MS": heat_2d_ms,
    "Wave 1d-C": wave_1d_c,
    "Wave 2d-MS": wave_2d_ms,
    "Poisson Nd": poisson_nd,
    "Heat Nd": heat_nd,
    "Poisson inverse": poisson_inverse,
    "Heat inverse": heat_inverse,
}
