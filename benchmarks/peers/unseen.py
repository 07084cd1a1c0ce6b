"""The three races that pinnlib was not tuned on, as it gets them, and their references."""

from collections.abc import Callable
from functools import cache
from typing import Any

import jax.numpy as jnp
import numpy as np
from scipy.fft import dst
from scipy.integrate import solve_ivp

from pinnlib import Box, Problem, Term
from pinnlib.gallery import Case

from .problems import colony, plucked, ripple, ripple_source

MODES = 256  # twice as many change either reference by under 1e-6


def by_sines(
    start: Callable[..., Any], diffusivity: float, reaction: Any, order: int, modes: int = MODES
) -> Callable[..., np.ndarray]:
    """u_t, or u_tt from rest, = diffusivity u_xx + reaction(u), on [0, 1] with zero ends."""
    waves = np.pi * np.arange(1, modes)
    nodes = np.arange(1, modes) / modes

    def rate(_: float, state: np.ndarray) -> np.ndarray:
        amplitudes = state[: len(waves)]
        source = dst(reaction(dst(amplitudes, 1) / 2), 1) / modes
        return np.append(state[len(waves) :], source - diffusivity * waves**2 * amplitudes)

    @cache
    def path() -> Any:
        first = np.pad(dst(start(np, nodes), 1) / modes, (0, (order - 1) * len(waves)))
        return solve_ivp(
            rate, (0, 1), first, "DOP853", dense_output=True, rtol=1e-9, atol=1e-11
        ).sol

    def reference(t: Any, x: Any) -> np.ndarray:
        t, x = np.broadcast_arrays(t, x)
        amplitudes = path()(t.ravel())[: len(waves)]
        return np.sum(amplitudes * np.sin(np.outer(waves, x)), axis=0).reshape(t.shape)

    return reference


def fisher(modes: int = MODES) -> Case:
    box, growth = Box(t=(0, 1), x=(0, 1)), lambda u: 8 * u * (1 - u)
    terms = {
        "pde": Term(box, lambda u, u_t, u_xx: u_t - 0.005 * u_xx - growth(u)),
        "start": Term(box.at(t=0), lambda u, x: u - colony(jnp, x)),
        "ends": Term(box.boundary(), lambda u: u),
    }
    reference = by_sines(colony, 0.005, growth, 1, modes)
    return Case(Problem(box, ["u"], terms), reference, {"t": 51, "x": 101})


def klein_gordon(modes: int = MODES) -> Case:
    box, spring = Box(t=(0, 1), x=(0, 1)), lambda u: -20 * u**3
    terms = {
        "pde": Term(box, lambda u, u_tt, u_xx: u_tt - u_xx - spring(u)),
        "start": Term(box.at(t=0), lambda u, u_t, x: (u - plucked(jnp, x), u_t)),
        "ends": Term(box.boundary(), lambda u: u),
    }
    reference = by_sines(plucked, 1, spring, 2, modes)
    return Case(Problem(box, ["u"], terms), reference, {"t": 51, "x": 101})


def uneven_helmholtz() -> Case:
    box = Box(x=(0, 1), y=(0, 1))
    law = lambda u, lap_u, x, y: lap_u + 10 * (1 + x * y) * u - ripple_source(jnp, x, y)
    terms = {"pde": Term(box, law), "edge": Term(box.boundary(), lambda u: u)}
    return Case(Problem(box, ["u"], terms), lambda x, y: ripple(np, x, y), {"x": 71, "y": 71})


CASES = {make.__name__: make for make in (fisher, klein_gordon, uneven_helmholtz)}
