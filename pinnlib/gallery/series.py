"""Chaotic systems as evenly sampled time series, for reservoirs."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .solvers import etdrk4_step
from .time_problems import lorenz_rate

_START_NOISE = 0.1  # a deviation; chaos turns it into another trajectory for each seed
_TRANSIENT = 20  # Lyapunov times that are dropped, while the state settles on the attractor
_LONGEST_STEP = 0.01  # keeps Runge-Kutta accurate on Lorenz's equations, whatever the sampling


@dataclass(frozen=True)
class Flow:
    """A chaotic system, sampled every ``dt``.

    Attributes:
        step: Maps a state to the state ``dt`` later.
        exponent: The largest Lyapunov exponent.
    """

    step: Callable[[np.ndarray], np.ndarray]
    start: np.ndarray
    dt: float
    exponent: float

    def series(self, samples: int, seed: int = 0) -> np.ndarray:
        """A trajectory on the attractor, shape (samples, variables)."""
        noise = np.random.default_rng(seed).normal(0, _START_NOISE, len(self.start))
        states = [self.start + noise - noise.mean()]
        dropped = int(_TRANSIENT / (self.exponent * self.dt))
        for _ in range(samples + dropped):
            states.append(self.step(states[-1]))
        return np.array(states[-samples:])


def lorenz_flow(dt: float = 0.02) -> Flow:
    """Lorenz's equations, by the classical Runge-Kutta method in steps of at most 0.01."""
    count = int(np.ceil(dt / _LONGEST_STEP))
    advance = etdrk4_step(np.zeros(3), lambda state: np.array(lorenz_rate(state)), dt / count)

    def step(state: np.ndarray) -> np.ndarray:
        for _ in range(count):
            state = advance(state)
        return state

    return Flow(step, start=np.ones(3), dt=dt, exponent=0.906)


def ks_flow(dt: float = 0.25, points: int = 32) -> Flow:
    """u_t + u u_x + u_xx + u_xxxx = 0 with period 22, on a grid, by one ETDRK4 step a sample."""
    k = 2 * np.pi * np.fft.rfftfreq(points, 22 / points)

    def advection(v: np.ndarray) -> np.ndarray:
        return -0.5j * k * np.fft.rfft(np.fft.irfft(v) ** 2)

    advance = etdrk4_step(k**2 - k**4, advection, dt)

    def step(u: np.ndarray) -> np.ndarray:
        return np.fft.irfft(advance(np.fft.rfft(u)))

    start = np.cos(2 * np.pi * np.arange(points) / points)
    return Flow(step, start=start, dt=dt, exponent=0.048)
