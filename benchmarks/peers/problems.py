"""Nine problems, written so that NumPy, PyTorch or JAX can evaluate them as ``xp``.

The peers get exact initial and boundary conditions, through ``ansatz``. pinnlib does not.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import pi
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Race:
    """``residual(xp, u, c, *point)`` reads derivatives as ``u("xx")``; c is the unknown."""

    ranges: dict[str, tuple[float, float]]
    residual: Callable[..., Any]
    ansatz: Callable[..., Any]
    points: int = 2560
    readings: tuple[np.ndarray, np.ndarray] | None = None
    time_order: int = 1


def bump(xp: Any, x: Any) -> Any:
    return xp.sin(2 * pi * x) ** 2


def beam_source(xp: Any, t: Any, x: Any) -> Any:
    return -xp.exp(-t) * (bump(xp, x) + 1e-3 * (4 * pi) ** 4 * xp.cos(4 * pi * x) / 2)


def heat_source(xp: Any, t: Any, x: Any) -> Any:
    return (pi**2 - 1) * xp.exp(-t) * xp.sin(pi * x)


def colony(xp: Any, x: Any) -> Any:
    return 0.3 * xp.sin(pi * x) ** 9


def plucked(xp: Any, x: Any) -> Any:
    return xp.sin(pi * x) + 0.3 * xp.sin(2 * pi * x)


def ripple(xp: Any, x: Any, y: Any) -> Any:
    return xp.exp(x) * xp.sin(2 * pi * x) * xp.sin(3 * pi * y)


def ripple_source(xp: Any, x: Any, y: Any) -> Any:
    crossed = 4 * pi * xp.exp(x) * xp.cos(2 * pi * x) * xp.sin(3 * pi * y)
    return (11 + 10 * x * y - 13 * pi**2) * ripple(xp, x, y) + crossed


STRIP, SQUARE = {"t": (0.0, 1.0), "x": (-1.0, 1.0)}, {"t": (0.0, 1.0), "x": (0.0, 1.0)}
SENSORS = np.stack([np.ones(10), np.linspace(-1, 1, 10)], axis=1)
FIRST_GUESS = 2.0

RACES = {
    "poisson": Race(
        {"x": (0.0, 1.0)},
        lambda xp, u, c, x: u("xx") + (4 * pi) ** 2 * xp.sin(4 * pi * x),
        lambda xp, n, x: x * (1 - x) * n,
        points=256,
    ),
    "burgers": Race(
        STRIP,
        lambda xp, u, c, t, x: u("t") + u("") * u("x") - 0.01 / pi * u("xx"),
        lambda xp, n, t, x: t * (1 - x**2) * n - xp.sin(pi * x),
    ),
    "wave": Race(
        SQUARE,
        lambda xp, u, c, t, x: u("tt") - 4 * u("xx"),
        lambda xp, n, t, x: 20 * t**2 * x * (1 - x) * n + xp.sin(pi * x) + xp.sin(4 * pi * x) / 2,
        time_order=2,
    ),
    "allen_cahn": Race(
        STRIP,
        lambda xp, u, c, t, x: u("t") - 1e-3 * u("xx") - 5 * (u("") - u("") ** 3),
        lambda xp, n, t, x: t * (1 - x**2) * n + x**2 * xp.cos(pi * x),
    ),
    "fourth_order": Race(
        SQUARE,
        lambda xp, u, c, t, x: u("t") + 1e-3 * u("xxxx") - beam_source(xp, t, x),
        lambda xp, n, t, x: 16 * t * x**2 * (1 - x) ** 2 * n + bump(xp, x),
    ),
    "inverse": Race(
        STRIP,
        lambda xp, u, c, t, x: u("t") - c * u("xx") - heat_source(xp, t, x),
        lambda xp, n, t, x: t * (1 - x**2) * n + xp.sin(pi * x),
        points=512,
        readings=(SENSORS, np.sin(pi * SENSORS[:, 1:]) / np.e),
    ),
    "fisher": Race(
        SQUARE,
        lambda xp, u, c, t, x: u("t") - 0.005 * u("xx") - 8 * u("") * (1 - u("")),
        lambda xp, n, t, x: 4 * t * x * (1 - x) * n + colony(xp, x),
    ),
    "klein_gordon": Race(
        SQUARE,
        lambda xp, u, c, t, x: u("tt") - u("xx") + 20 * u("") ** 3,
        lambda xp, n, t, x: 20 * t**2 * x * (1 - x) * n + plucked(xp, x),
        time_order=2,
    ),
    "uneven_helmholtz": Race(
        {"x": (0.0, 1.0), "y": (0.0, 1.0)},
        lambda xp, u, c, x, y: (
            u("xx") + u("yy") + 10 * (1 + x * y) * u("") - ripple_source(xp, x, y)
        ),
        lambda xp, n, x, y: 16 * x * (1 - x) * y * (1 - y) * n,
    ),
}
UNSEEN = ("fisher", "klein_gordon", "uneven_helmholtz")  # written after solve, and never tuned on
