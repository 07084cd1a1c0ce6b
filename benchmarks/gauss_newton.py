"""Where a Gauss-Newton step's time goes, and how its time and memory grow."""

import time
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from pinnlib import MLP, RAD, GaussNewton, Objective, gallery, train, untrained
from pinnlib._internal.devices import one_blas_thread
from pinnlib._internal.precision import precision
from pinnlib._methods.gauss_newton import damped_inverse, lower_gram

from .measuring import Row, peak_gigabytes, record

PROBLEM = gallery.burgers().problem


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    compiled, times = eqx.filter_jit(function), []
    for _ in range(15):
        began = time.perf_counter()
        result = jax.block_until_ready(compiled(*arguments))
        times.append(time.perf_counter() - began)
    return float(np.median(times)), result


def parts(width: int, depth: int) -> Row:
    """Milliseconds, and the share of the machine's rate for a large float64 product."""
    solution = untrained(PROBLEM, MLP((width,) * depth))
    with precision("float64"), one_blas_thread():
        square = jnp.ones((2000, 2000))
        rate = 2 * 2000**3 / timed(jnp.matmul, square, square)[0]
        inputs = (*solution.split(), solution.points)
        forward = timed(Objective.residuals, *inputs)[0]
        backward, (_, gradients) = timed(Objective.jacobians, *inputs)
        jacobian = jnp.concatenate([g[:, 0] for g in gradients.values()], axis=1)
        (size, rows), (product, gram) = jacobian.shape, timed(lower_gram, jacobian)
        solving = timed(lambda g: damped_inverse(g, jnp.ones(()))(g[0]), gram)[0]
    # Three streams go through each weight: the value, u_x, and the combined derivative.
    work = {"Residuals": 6 * size * rows, "Jacobian": 18 * size * rows}
    work |= {"Gram matrix": size**2 * rows, "Damped solve": size**3 // 3}
    times = dict(zip(work, (forward, backward, product, solving), strict=True))
    found = {name: [1e3 * times[name], work[name] / times[name] / rate] for name in work}
    return found | {"parameters": size, "GFLOP/s": rate / 1e9}


def growth(width: int, depth: int, points: int) -> Row:
    rules = [RAD(period=1, pool=8, lattice=True)]
    steps = 30 if points * width < 50_000 else 4
    options: dict[str, Any] = {"points": {"pde": points}, "rules": rules, "progress": False}
    solution = train(
        PROBLEM, MLP((width,) * depth), GaussNewton(scale_rows=True), steps=steps, **options
    )
    return {
        "parameters": sum(array.size for array in solution.parameters),
        "compiling": solution.history.seconds[0],
        "ms": 1e3 * np.ptp(solution.history.seconds[1:]) / (steps - 1),
        "GB": peak_gigabytes(),
    }


if __name__ == "__main__":
    record(
        "newton_parts", parts, [{"width": 12, "depth": 5}, {"width": 22, "depth": 5}], alone=True
    )
    sizes = [(12, 5, 2048), (12, 5, 20_480), (12, 5, 204_800), (128, 4, 1000)]
    jobs = [dict(zip(("width", "depth", "points"), size, strict=True)) for size in sizes]
    record("newton_growth", growth, jobs, alone=True)
