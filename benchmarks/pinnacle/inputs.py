"""The shapes and random inputs that the problems and their references share.

PINNacle's own random draws are files that we do not carry. These stand-ins follow its recipes.
"""

from functools import cache
from itertools import product
from typing import Any

import numpy as np

SEED = 0  # fixed before any run
FIELD_POINTS = 256  # along each side of the Gaussian field
BLOCKS = 5  # along each side of Poisson 2d-MS ...
BLOCK_EDGES = np.linspace(-10, 10, BLOCKS + 1)
CONDUCTIVITIES = (0.1, 100)  # ... whose own run from 0.13 to 88, evenly in the logarithm

# Each hole is its centre and its radius.
FOUR_HOLES = [(x, y, 0.1) for x, y in product((-0.3, 0.3), repeat=2)]
UNEVEN_HOLES = [(0.5, 0.5, 0.2), (0.4, -0.4, 0.4), (-0.2, -0.7, 0.1), (-0.6, 0.5, 0.3)]
BALLS = [(0.4, 0.3, 0.6, 0.2), (0.6, 0.7, 0.6, 0.2), (0.2, 0.8, 0.7, 0.1), (0.6, 0.2, 0.3, 0.1)]
HOT_PIPES = [(x, y, 1.0) for x, y in [*product((-4, 4), (-9, -3, 3, 9)), (0, -6), (0, 0), (0, 6)]]
WARM_PIPES = [(x, y, 0.4) for x, y in product((-3.2, 3.2), (-6, 0, 6))]


@cache
def gaussian_field() -> np.ndarray:
    """On even points of the unit square, edges included. Its amplitudes fall as |k|⁻²."""
    k = np.fft.fftfreq(FIELD_POINTS, 1 / FIELD_POINTS)
    squares = k[:, None] ** 2 + k**2
    squares[0, 0] = np.inf
    noise = np.random.default_rng(SEED).normal(size=squares.shape)
    field = np.fft.ifft2(np.fft.fft2(noise) / squares).real
    return field / field.std()


@cache
def blocks() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each block's conductivity, its even source, and the height of its humped one."""
    rng = np.random.default_rng(SEED)
    low, high = np.log(CONDUCTIVITIES)
    conductivity = np.exp(rng.uniform(low, high, (BLOCKS, BLOCKS)))
    even, humped = rng.uniform(-1, 1, (2, BLOCKS, BLOCKS))
    return conductivity, even, humped


def _ripples(xp: Any, amplitudes: np.ndarray, x: Any, y: Any) -> Any:
    total = 0
    for i, j in np.ndindex(amplitudes.shape[1:]):
        phase = 2 * np.pi * (i * x + j * y)
        total += amplitudes[0, i, j] * xp.sin(phase) + amplitudes[1, i, j] * xp.cos(phase)
    return total


@cache
def _burgers_draw(component: int) -> tuple[np.ndarray, float]:
    rng = np.random.default_rng([SEED, component])
    amplitudes = rng.normal(size=(2, 4, 4))
    line = np.linspace(0, 1, 256, endpoint=False)
    highest = _ripples(np, amplitudes, line[:, None], line).max()
    return 2 * amplitudes / highest, rng.normal()


def burgers_start(xp: Any, component: int, x: Any, y: Any) -> Any:
    """2w / max w + c, by NumPy or ``jax.numpy``. Its period is 1 along both axes."""
    amplitudes, level = _burgers_draw(component)
    return _ripples(xp, amplitudes, x, y) + level
