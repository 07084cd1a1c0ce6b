"""Navier-Stokes flow, by rectangles of high degree that shrink towards the corners.

The velocity is continuous. The pressure is not, and is two degrees lower. It is found by the
augmented Lagrangian method. At an outlet v = 0, so u_x = 0, and the natural condition is p = 0.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy import pi, sin
from scipy import sparse

from .lines import Line, factored, gauss, scattered
from .stepping import between

VISCOSITY = 0.01
# By order: the weights of the new and the earlier states, and those that extrapolate the earlier.
BACKWARD: Any = [
    ([1, -1], [1]),
    ([3 / 2, -2, 1 / 2], [2, -1]),
    ([11 / 6, -3, 3 / 2, -1 / 3], [3, -3, 1]),
]


def _graded(low: float, high: float, cells: int, layers: tuple[int, int]) -> Any:
    """Even cells, of which the first and the last are cut so many times, to a fifth each time."""
    width = (high - low) / cells
    near_low, near_high = (width * 0.2 ** np.arange(1, count + 1) for count in layers)
    return np.sort(np.r_[np.linspace(low, high, cells + 1), low + near_low, high - near_high])


class Channel:
    """The elements on a grid of breaks. ``wet(x, y)`` says where the fluid is."""

    def __init__(self, xs: Any, ys: Any, degree: int, wet: Any = lambda x, y: 1) -> None:
        self.lines = Line(xs, degree), Line(ys, degree)
        self.pressures = Line(xs, degree - 2, broken=True), Line(ys, degree - 2, broken=True)
        self.x, self.y = _grid(*(line.nodes for line in self.lines))

        def rule(count: int) -> tuple[Any, Any, Any]:
            (x, dx), (y, dy) = gauss(xs, count), gauss(ys, count)
            return x, y, np.outer(dx, dy).ravel() * wet(*_grid(x, y))

        x, y, self.weights = rule(degree + 2)
        self.points = _grid(x, y)
        self.along_x = [self.lines[0].at(x, order) for order in (0, 1)]
        self.along_y = [self.lines[1].at(y, order) for order in (0, 1)]
        self.value, self.dx, self.dy = (
            sparse.kron(self.along_x[i], self.along_y[j], "csr")
            for i, j in [(0, 0), (1, 0), (0, 1)]
        )
        laplacian = self.form(self.dx, self.dx) + self.form(self.dy, self.dy)
        self.friction = sparse.block_diag([VISCOSITY * laplacian] * 2, "csr")
        tests = sparse.kron(self.pressures[0].at(x), self.pressures[1].at(y), "csr")
        self.outflow = sparse.hstack([self.form(tests, self.dx), self.form(tests, self.dy)], "csr")
        areas = rule(degree - 1)[2]
        self.divergence = (self.outflow / np.where(areas > 0, areas, 1)[:, None]).tocsr()

    def form(self, tests: Any, trials: Any, factor: Any = 1) -> Any:
        return tests.T @ (sparse.diags_array(self.weights * factor) @ trials)

    def sampled(self, velocity: Any) -> Any:
        """u and v at the points of the quadrature, each as its value and its two slopes."""
        (x, dx), (y, dy) = self.along_x, self.along_y
        found = []
        for part in velocity.reshape(2, x.shape[1], -1):
            level, rise = (y @ part.T).T, (dy @ part.T).T
            found.append([(x @ level).ravel(), (dx @ level).ravel(), (x @ rise).ravel()])
        return found

    def carried(self, velocity: Any, lift: Any = 0) -> Any:
        """The weak form of u·∇u, less a force along y."""
        (u, u_x, u_y), (v, v_x, v_y) = self.sampled(velocity)
        x, y = self.along_x[0], self.along_y[0]
        parts = [u * u_x + v * u_y, u * v_x + v * v_y - lift]
        weighted = [(self.weights * part).reshape(x.shape[0], -1) for part in parts]
        return np.concatenate([(x.T @ part @ y).ravel() for part in weighted])

    def tangent(self, velocity: Any) -> Any:
        """The derivative of :meth:`carried`."""
        (u, u_x, u_y), (v, v_x, v_y) = self.sampled(velocity)
        moved = self.form(self.value, self.dx * u[:, None] + self.dy * v[:, None])
        by = lambda slope: self.form(self.value, self.value, slope)
        return sparse.block_array([[moved + by(u_x), by(u_y)], [by(v_x), moved + by(v_y)]])

    def free(self, walls: Any, outlet: Any) -> Any:
        return np.flatnonzero(np.r_[~walls, ~(walls | outlet)])

    def probes(self, x: Any, y: Any) -> tuple[Any, Any]:
        """The matrices that give a component of the velocity, and the pressure, at points."""
        return scattered(*self.lines, x, y), scattered(*self.pressures, x, y)


def _grid(x: Any, y: Any) -> tuple[Any, Any]:
    return np.repeat(x, len(y)), np.tile(y, len(x))


def steady(channel: Channel, free: Any, given: Any, x: Any, y: Any) -> dict[str, Any]:
    """By Newton's method from Stokes flow, with u ``given`` where it is not free, and v = 0."""
    penalty = 1e3
    velocity, p = np.r_[given, 0 * given], np.zeros(channel.outflow.shape[0])
    stokes = channel.friction + penalty * channel.outflow.T @ channel.divergence
    size = 1.0
    for share in [0, 0.4] + [1] * 30:
        if size > 1e-2 or share < 1:  # later the old factors serve
            solve = factored((stokes + share * channel.tangent(velocity)).tocsr()[free][:, free])
        pushed = channel.outflow.T @ (p - penalty * (channel.divergence @ velocity))
        misses = channel.friction @ velocity + share * channel.carried(velocity) - pushed
        step = solve(misses[free])
        velocity[free] -= step
        p -= penalty * (channel.divergence @ velocity)
        if (size := abs(step).max()) < 1e-9:
            speeds, pressures = channel.probes(x, y)
            u, v = velocity.reshape(2, -1)
            return {"u": speeds @ u, "v": speeds @ v, "p": pressures @ p}
    raise RuntimeError(f"Newton's method did not settle: its last step was {size:.0e}.")


def ns_2d_c(degree: int, x: Any, y: Any) -> dict[str, Any]:
    box = Channel(_graded(0, 1, 6, (3, 3)), _graded(0, 1, 6, (1, 3)), degree)
    walls = np.isin(box.x, (0, 1)) | np.isin(box.y, (0, 1))
    lid = 4 * box.x * (1 - box.x) * (box.y == 1)
    found = steady(box, box.free(walls, walls), lid, np.r_[0, x], np.r_[0, y])
    found["p"] -= found["p"][0]
    return {name: values[1:] for name, values in found.items()}


def ns_2d_cg(degree: int, x: Any, y: Any) -> dict[str, Any]:
    xs = np.union1d(_graded(0, 2, 3, (0, 6)), _graded(2, 4, 4, (6, 2)))
    ys = np.union1d(_graded(0, 1, 3, (1, 6)), _graded(1, 2, 3, (6, 1)))
    water = Channel(xs, ys, degree, lambda x, y: (x > 2) | (y < 1))
    walls = (water.x == 0) | np.isin(water.y, (0, 2)) | ((water.x <= 2) & (water.y >= 1))
    inflow = 4 * water.y * (1 - water.y) * ((water.x == 0) & (water.y < 1))
    return steady(water, water.free(walls, water.x == 4), inflow, x, y)


def _pulsing(channel: Channel, steps: int) -> Iterator[tuple[Any, Any]]:
    """Backward differences of third order, with u·∇u extrapolated from the earlier steps."""
    dt, penalty = 5 / steps, 1e7
    free = channel.free((channel.x == 0) | np.isin(channel.y, (0, 1)), channel.x == 2)
    inflow = np.r_[sin(pi * channel.y) * (channel.x == 0), 0 * channel.x]
    force = -sin(pi * channel.points[0]) * sin(pi * channel.points[1])
    inertia = sparse.block_diag([channel.form(channel.value, channel.value) / dt] * 2, "csr")
    past, p = [0 * inflow], np.zeros(channel.outflow.shape[0])
    for step in range(1, steps + 1):
        t, is_early = step * dt, step <= len(BACKWARD)
        if is_early:
            weights, ahead = BACKWARD[step - 1]
            matrix = weights[0] * inertia + channel.friction
            whole = matrix + penalty * channel.outflow.T @ channel.divergence
            solve = factored(whole.tocsr()[free][:, free])
        guess = np.dot(ahead, past)
        velocity = inflow * (sin(pi * t) + sin(3 * pi * t) + sin(5 * pi * t))
        velocity[free] = guess[free]
        known = inertia @ np.dot(weights[1:], past) + channel.carried(guess, force * sin(pi * t))
        for _ in range(3 if is_early else 1):  # later the last pressure is a good guess
            pushed = channel.outflow.T @ (p - penalty * (channel.divergence @ velocity))
            velocity[free] -= solve((matrix @ velocity + known - pushed)[free])
            p = p - penalty * (channel.divergence @ velocity)
        if step == 1:
            yield past[0], p  # the fluid is at rest, but is already being pushed
        yield velocity, p
        past = [velocity, *past[:2]]


def ns_2d_lt(degree: int, t: Any, x: Any, y: Any) -> dict[str, Any]:
    """With elements of that degree, in 600 times as many steps."""
    channel = Channel(_graded(0, 2, 10, (2, 1)), _graded(0, 1, 7, (2, 2)), degree)
    speeds, pressures = channel.probes(x, y)

    def probe(state: Any, at: Any) -> Any:
        return np.vstack([(speeds[at] @ state[0].reshape(2, -1).T).T, pressures[at] @ state[1]])

    steps = 600 * degree
    return dict(zip("uvp", between(_pulsing(channel, steps), steps, t / 5, probe), strict=True))
