"""The time of one float32 Adam step through ``train``, against nested ``jax.grad``."""

import time
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from pinnlib import MLP, Box, Problem, Term, gallery, train

from .measuring import peak_gigabytes

ROUNDS = 5


def burgers_residual(u: Any, t: Any, x: Any) -> Any:
    u_t, u_x = jax.grad(u, (0, 1))(t, x)
    return u_t + u(t, x) * u_x - 0.01 / jnp.pi * jax.grad(jax.grad(u, 1), 1)(t, x)


def fourth_order_residual(u: Any, t: Any, x: Any) -> Any:
    u_t, u_x = jax.grad(u, (0, 1))(t, x)
    u_xx = jax.grad(jax.grad(u, 1), 1)
    u_xxxx = jax.grad(jax.grad(u_xx, 1), 1)
    return u_t + 5 * u(t, x) * u_x + 0.5 * u_xx(t, x) + 0.005 * u_xxxx(t, x)


def fourth_order_problem() -> Problem:
    """The Kuramoto-Sivashinsky equation, with the same other terms as Burgers."""
    pde = Term(
        Box(t=(0, 1), x=(-1, 1)),
        lambda u, u_t, u_x, u_xx, u_xxxx: u_t + 5 * u * u_x + 0.5 * u_xx + 0.005 * u_xxxx,
    )
    burgers = gallery.burgers().problem
    return burgers.replace(terms=burgers.terms | {"pde": pde})


def baseline(residual: Any, widths: tuple[int, ...], count: int, steps: int) -> Callable[[], Any]:
    """The usual way: per-point nested ``jax.grad`` under ``vmap`` and ``scan``. Equation only."""
    rng, adam = np.random.default_rng(0), optax.adam(1e-3)
    t, x = jnp.asarray(rng.uniform((0, -1), (1, 1), (count, 2)).T)
    params = [
        (jnp.asarray(rng.normal(0, (2 / (n + m)) ** 0.5, (n, m))), jnp.zeros(m))
        for n, m in pairwise((2, *widths, 1))
    ]

    def loss(params: Any) -> Any:
        def u(t: Any, x: Any) -> Any:
            z = jnp.stack([t, x])
            for weight, bias in params[:-1]:
                z = jnp.tanh(z @ weight + bias)
            return (z @ params[-1][0] + params[-1][1])[0]

        return jnp.mean(jax.vmap(lambda t, x: residual(u, t, x))(t, x) ** 2)

    def step(carry: Any, _: None) -> Any:
        updates, state = adam.update(jax.grad(loss)(carry[0]), carry[1])
        return (optax.apply_updates(carry[0], updates), state), None

    run = jax.jit(lambda params: jax.lax.scan(step, (params, adam.init(params)), length=steps)[0])
    return lambda: jax.block_until_ready(run(params))


def measure(
    problem: Problem, residual: Any, widths: tuple[int, ...], count: int, steps: int
) -> dict[str, float]:
    """Median milliseconds per step, compiled, with the two sides taking turns."""
    options: dict[str, Any] = {"points": {"pde": count}, "dtype": "float32", "progress": False}
    # The baseline has no set-up to spread over its steps, so fewer of them time it as well.
    lengths = {"baseline_ms": steps // 5, "pinnlib_ms": steps}
    runs = {
        "baseline_ms": baseline(residual, widths, count, lengths["baseline_ms"]),
        "pinnlib_ms": lambda: train(problem, MLP(widths), optax.adam(1e-3), steps=steps, **options),
    }
    times: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(1 + ROUNDS):
        for name, run in runs.items():
            began = time.perf_counter()
            run()
            times[name].append(1e3 * (time.perf_counter() - began) / lengths[name])
    return {name: float(np.median(values[1:])) for name, values in times.items()}


def main() -> None:
    burgers = gallery.burgers().problem
    cases = {
        "Burgers, 3×20, 2,560 points": (burgers, burgers_residual, (20,) * 3, 2560, 15_000),
        "Burgers, 4×128, 2,048 points": (burgers, burgers_residual, (128,) * 4, 2048, 400),
        "Fourth order, 3×64, 2,048 points": (
            fourth_order_problem(),
            fourth_order_residual,
            (64,) * 3,
            2048,
            400,
        ),
    }
    for name, case in cases.items():
        theirs, ours = measure(*case).values()
        print(f"{name}: baseline {theirs:.3g} ms, pinnlib {ours:.3g} ms, {theirs / ours:.2f}x")
    print(f"peak memory {peak_gigabytes():.2f} GB")


if __name__ == "__main__":
    main()
