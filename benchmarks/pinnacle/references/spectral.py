"""The non-linear problems on a torus or a square, by Fourier and sine series."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy import exp, pi, sin
from scipy import fft

from .. import inputs
from .stepping import between, etdrk4

BURGERS_TIMES = (0, 0.05, 0.1, 0.15, 0.2, 0.3, 0.45, 0.7, 1)  # where grid and step are chosen anew


def _modes(values: Any) -> Any:
    return fft.rfft2(values, norm="forward")


def _values(modes: Any) -> Any:
    return fft.irfft2(modes, norm="forward")


def _waves(size: int) -> tuple[Any, Any]:
    """The wavenumbers along x and y, for a period of 1."""
    return 2 * pi * fft.fftfreq(size, 1 / size)[:, None], 2 * pi * fft.rfftfreq(size, 1 / size)


def _summed(modes: Any, x: Any, y: Any) -> Any:
    """The series of period 1 at scattered points."""
    kx, ky = _waves(modes.shape[1])
    along_x = exp(1j * kx * x).T.astype(modes.dtype)
    along_y = exp(1j * ky * y[:, None]) * np.where((ky == 0) | (ky == ky[-1]), 1, 2)
    return ((along_x @ modes) * along_y).sum(axis=-1).real


def gray_scott(size: int, t: Any, x: Any, y: Any) -> dict[str, Any]:
    """On ``size`` × ``size`` modes, in twice as many steps."""
    line = np.linspace(-1, 1, size, endpoint=False)
    hollow = exp(-80 * ((line[:, None] + 0.05) ** 2 + (line + 0.02) ** 2))
    seed = exp(-80 * ((line[:, None] - 0.05) ** 2 + (line - 0.02) ** 2))
    kx, ky = _waves(size)
    squares = (kx**2 + ky**2) / 4
    linear = np.array([-1e-5 * squares - 0.04, -5e-6 * squares - 0.1])

    # The first field is 1 - u, so that both gain the same.
    def reaction(_: float, modes: Any) -> Any:
        lack, v = _values(modes)
        return _modes((1 - lack) * v**2)

    states = etdrk4(linear, reaction, _modes([hollow, seed]), 200, 2 * size)
    probe = lambda modes, at: _summed(modes, (x[at] + 1) / 2, (y[at] + 1) / 2)
    lack, v = between(states, 2 * size, t / 200, probe)
    return {"u": 1 - lack, "v": v}


def heat_2d_lt(size: int, t: Any, x: Any, y: Any, width: float = 0.25) -> dict[str, Any]:
    """On ``size`` sines to a unit of length, in 20 times as many steps.

    The answer is odd about x = 1/4, so a strip of that ``width`` is enough.
    """
    across, up = np.arange(1, round(size * width)), np.arange(1, size)
    kx, ky = pi * across / width, pi * up
    grid_x, grid_y = across[:, None] / size, up / size
    pattern = 5 * sin(4 * pi * grid_x) * sin(2 * pi * grid_y)

    def source(t: float, modes: Any) -> Any:
        heat = (1 + 2 * sin(pi * t / 4)) * pattern * sin(fft.dstn(modes, 1) ** 2)
        return fft.idstn(heat, 1)

    def probe(modes: Any, at: Any) -> Any:
        terms = (sin(kx * x[at, None]) @ modes) * sin(ky * y[at, None])
        return 4 * terms.sum(axis=1)[None]

    start = fft.idstn(sin(4 * pi * grid_x) * sin(3 * pi * grid_y), 1)
    states = etdrk4(-0.001 * (kx[:, None] ** 2 + ky**2), source, start, 100, 20 * size)
    return {"u": between(states, 20 * size, t / 100, probe)[0]}


def _burgers_states(modes: Any, span: float, steps: int) -> Iterator[Any]:
    kx, ky = _waves(modes.shape[1])
    # Hou and Li's filter stops aliasing, and keeps more modes than the rule of two thirds.
    kept = exp(-36 * (kx / ky[-1]) ** 36) * exp(-36 * (ky / ky[-1]) ** 36)
    kept = np.where(kept < 1e-7, 0, kept).astype(np.float32)
    dx, dy = (1j * kx).astype(np.complex64), (1j * ky).astype(np.complex64)

    # u·∇u is the gradient of the energy, plus the vorticity crossed with the velocity.
    def carried(_: float, modes: Any) -> Any:
        u, v, spin = map(_values, (*modes, dx * modes[1] - dy * modes[0]))
        energy = _modes((u * u + v * v) / 2)
        return kept * np.array([_modes(spin * v) - dx * energy, -_modes(spin * u) - dy * energy])

    return etdrk4((-0.001 * (kx**2 + ky**2)).astype(np.float32), carried, modes, span, steps)


def burgers_2d_c(size: int, t: Any, x: Any, y: Any) -> dict[str, Any]:
    """On one unit cell, in float32, and in a frame that moves with the mean flow.

    A shock widens as its jump falls. So the grid starts with ``size`` × ``size`` modes, and then
    shrinks with the velocity's range, down to half of that.
    """
    line = np.arange(size) / size
    start: Any = np.array([inputs.burgers_start(np, k, line[:, None], line) for k in (0, 1)])
    drift = start.mean(axis=(1, 2))
    modes = _modes((start - drift[:, None, None]).astype(np.float32))
    x, y = x - drift[0] * t, y - drift[1] * t
    found = np.zeros((2, len(t)))

    def advance(early: float, late: float) -> None:
        velocity = _values(modes)
        share = max(np.ptp(velocity) / np.ptp(start), 0.5)
        half = min(fft.next_fast_len(int(share * size / 2), real=True), modes.shape[1] // 2)
        fewer = modes[:, np.r_[:half, -half:0], : half + 1]
        # The fastest wave turns by under 2.8 radians a step, which is the method's limit.
        steps = int((late - early) * abs(velocity).sum(axis=0).max() * 2 * pi * half / 2.8) + 6

        def states() -> Iterator[Any]:
            nonlocal modes
            for state in _burgers_states(fewer, late - early, steps):
                modes = state
                yield state

        now = np.flatnonzero((early <= t) & (t <= late))
        probe = lambda state, at: _summed(state, x[now[at]], y[now[at]])
        found[:, now] = between(states(), steps, (t[now] - early) / (late - early), probe)

    for early, late in pairwise(BURGERS_TIMES):
        advance(early, late)
    return {"u": found[0] + drift[0], "v": found[1] + drift[1]}
