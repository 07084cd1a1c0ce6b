"""Classical solvers for the references that have no closed form."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import RectBivariateSpline

type Field = Callable[..., np.ndarray]

_CIRCLE_POINTS = 32  # the mean over a circle converges geometrically, so these are plenty
_SNAPSHOTS = 400  # states kept after the start, for the spline in time; steps is a multiple of it


def etdrk4_step(linear: np.ndarray, nonlinear: Field, dt: float) -> Field:
    """One step of v' = linear · v + nonlinear(v).

    This is exponential time differencing of fourth order (Cox and Matthews, 2002), with its
    coefficients averaged over a circle to avoid cancellation (Kassam and Trefethen, 2005). With
    no linear part it is the classical Runge-Kutta method.
    """
    circle = np.exp(2j * np.pi * (np.arange(_CIRCLE_POINTS) + 0.5) / _CIRCLE_POINTS)
    z = dt * linear[:, None] + circle

    def coefficient(on_circle: np.ndarray) -> np.ndarray:
        mean = on_circle.mean(axis=1)
        if np.iscomplexobj(linear):
            return dt * mean
        return dt * mean.real

    whole = np.exp(dt * linear)
    half = np.exp(dt * linear / 2)
    middle = coefficient(np.expm1(z / 2) / z)
    first = coefficient((np.exp(z) * (4 - 3 * z + z**2) - 4 - z) / z**3)
    inner = coefficient((np.exp(z) * (z - 2) + 2 + z) / z**3)
    last = coefficient((np.exp(z) * (4 - z) - 4 - 3 * z - z**2) / z**3)

    def step(v: np.ndarray) -> np.ndarray:
        at_v = nonlinear(v)
        a = half * v + middle * at_v
        at_a = nonlinear(a)
        b = half * v + middle * at_a
        at_b = nonlinear(b)
        c = half * a + middle * (2 * at_b - at_v)
        at_c = nonlinear(c)
        return whole * v + first * at_v + 2 * inner * (at_a + at_b) + last * at_c

    return step


def etdrk4(
    linear: np.ndarray, nonlinear: Field, start: np.ndarray, span: float, steps: int, keep: int
) -> np.ndarray:
    """Take ``steps`` of :func:`etdrk4_step`, and return ``keep`` + 1 evenly spaced states."""
    if steps % keep:
        raise ValueError(f"steps must be a multiple of {keep}, the states that are kept: {steps}.")
    advance = etdrk4_step(linear, nonlinear, span / steps)
    v = start
    states = [start]
    for step in range(1, steps + 1):
        v = advance(v)
        if step % (steps // keep) == 0:
            states.append(v)
    return np.array(states)


def periodic_solution(
    start: Field,
    linear: Field,
    nonlinear: Callable[[np.ndarray, np.ndarray], np.ndarray],
    ends: tuple[float, float],
    modes: int,
    steps: int,
    span: float = 1.0,
) -> Field:
    """Solve u_t = Lu + N(u) for t in [0, span] by Fourier modes, as a function of t and x.

    ``linear(k)`` is the symbol of L, and ``nonlinear(u, k)`` the transform of N(u).
    """
    x = np.linspace(*ends, modes + 1)
    k = 2 * np.pi * np.fft.rfftfreq(modes, x[1] - x[0])

    def change(v: np.ndarray) -> np.ndarray:
        return nonlinear(np.fft.irfft(v), k)

    # The last x is the first again: it is left out of the transform, and put back for the spline.
    states = etdrk4(linear(k), change, np.fft.rfft(start(x[:-1])), span, steps, _SNAPSHOTS)
    u = np.fft.irfft(states)
    return interpolated(x, np.hstack([u, u[:, :1]]), span)


def interpolated(x: np.ndarray, u: np.ndarray, span: float = 1.0) -> Field:
    """A quintic spline through values of shape (times, len(x)), at even times in [0, span]."""
    spline = RectBivariateSpline(np.linspace(0, span, len(u)), x, u, kx=5, ky=5)

    def field(t: ArrayLike, x: ArrayLike) -> np.ndarray:
        return spline.ev(*np.broadcast_arrays(t, x))

    return field
