"""The same problems by finite differences and SciPy's integrators, for scale."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.integrate import solve_ivp
from scipy.interpolate import RegularGridInterpolator
from scipy.optimize import least_squares
from scipy.sparse import diags_array, kronsum
from scipy.sparse.linalg import spsolve

from .problems import FIRST_GUESS, RACES, SENSORS
from .timing import Stopwatch, serve

CELLS = {"poisson": 400, "burgers": 3000, "fourth_order": 400}
PLANE_CELLS = 140


def differences(name: str, c: float = 1.0) -> Callable[[np.ndarray], np.ndarray]:
    """Second-order differences in x, and a stiff integrator in t."""
    race, cells = RACES[name], CELLS.get(name, 1000)
    x = np.linspace(*race.ranges["x"], cells + 1)
    h, inner = x[1] - x[0], x[1:-1]
    if "t" not in race.ranges:
        source = race.residual(np, lambda _: 0, c, inner)
        u = np.append(0, np.cumsum(np.append(0, np.cumsum(-source * h**2))))
        return lambda points: np.interp(points[:, 0], x, u - x * u[-1])
    start, second_order = race.ansatz(np, 0, 0, x), race.time_order == 2

    def rate(t: float, state: np.ndarray) -> np.ndarray:
        u = np.hstack([start[0], state[:: 1 + second_order], start[-1]])
        mirrored = np.hstack([u[1], u, u[-2]])  # a clamped end
        known = {"": u[1:-1], "x": (u[2:] - u[:-2]) / (2 * h), "xx": np.diff(u, 2) / h**2}
        known["xxxx"] = np.diff(mirrored, 4) / h**4
        change = -race.residual(np, lambda suffix: known.get(suffix, 0), c, t, inner)
        return np.column_stack([state[1::2], change]).ravel() if second_order else change

    first = np.column_stack([start[1:-1], 0 * inner]).ravel() if second_order else start[1:-1]
    options: dict[str, Any] = {} if second_order else {"method": "LSODA", "lband": 2, "uband": 2}
    path = solve_ivp(rate, (0, 1), first, rtol=1e-6, atol=1e-8, dense_output=True, **options).sol

    def predict(points: np.ndarray) -> np.ndarray:
        values = np.empty(len(points))
        for t in np.unique(points[:, 0]):
            now, u = points[:, 0] == t, path(t)[:: 1 + second_order]
            values[now] = np.interp(points[now, 1], x, np.hstack([start[0], u, start[-1]]))
        return values

    return predict


def in_a_plane(name: str) -> Callable[[np.ndarray], np.ndarray]:
    """Five-point differences for Δu + k(x, y) u = f on the unit square, with a zero edge."""
    line = np.linspace(0, 1, PLANE_CELLS + 1)
    x, y = np.meshgrid(line[1:-1], line[1:-1], indexing="ij")
    at_zero = RACES[name].residual(np, lambda _: 0, 1, x, y).ravel()
    at_one = RACES[name].residual(np, lambda suffix: int(not suffix), 1, x, y).ravel()
    second = diags_array([1.0, -2.0, 1.0], offsets=[-1, 0, 1], shape=x.shape) * PLANE_CELLS**2
    u = spsolve(kronsum(second, second, "csc") + diags_array(at_one - at_zero), -at_zero)
    return RegularGridInterpolator((line, line), np.pad(u.reshape(x.shape), 1))


def race(name: str, solver: str, seed: int, watch: Stopwatch) -> None:
    c = 1.0
    if "y" in RACES[name].ranges:
        watch.lap(in_a_plane(name))
        return
    if readings := RACES[name].readings:
        miss = lambda guess: differences(name, guess[0])(SENSORS) - readings[1][:, 0]
        c = least_squares(miss, [FIRST_GUESS], diff_step=1e-3, xtol=1e-5).x[0]
    watch.lap(differences(name, c), c)


if __name__ == "__main__":
    serve(race, None)
