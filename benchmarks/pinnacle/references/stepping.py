"""Even steps in time, and the values between them."""

from collections.abc import Callable, Iterable, Iterator
from math import factorial
from typing import Any

import numpy as np
from scipy.special import hyp1f1

STENCIL = 6  # steps that each value is interpolated from


def lagrange(nodes: Any, x: Any) -> Any:
    """Each node's polynomial at each x, (x, nodes)."""
    columns = []
    for k, node in enumerate(nodes):
        others = np.delete(nodes, k)
        columns.append(np.prod((x[:, None] - others) / (node - others), axis=1))
    return np.stack(columns, axis=1)


def between(states: Iterable[Any], steps: int, share: Any, probe: Callable[..., Any]) -> Any:
    """The fields, (fields, points), with each point at its own share of the whole span.

    There are ``steps`` + 1 states, and ``probe(state, chosen)`` gives one at the chosen points.
    """
    first = np.clip((share * steps).astype(int) - STENCIL // 2 + 1, 0, steps + 1 - STENCIL)
    weights = lagrange(np.arange(STENCIL), share * steps - first)
    total: Any = None
    for step, state in enumerate(states):
        chosen = np.flatnonzero((first <= step) & (step < first + STENCIL))
        if chosen.size:
            values = probe(state, chosen)
            if total is None:
                total = np.zeros((len(values), len(share)))
            total[:, chosen] += values * weights[chosen, step - first[chosen]]
    return total


def etdrk4(linear: Any, rest: Callable[..., Any], v: Any, span: float, steps: int) -> Iterator[Any]:
    """Each state of v' = linear · v + rest(t, v), by Cox and Matthews's method of fourth order."""
    dt = span / steps
    z = dt * linear.astype(float)
    phi: Any = [dt * hyp1f1(1, k + 1, z) / factorial(k) for k in (1, 2, 3)]
    weights = [phi[0] - 3 * phi[1] + 4 * phi[2], 2 * phi[1] - 4 * phi[2], 4 * phi[2] - phi[1]]
    factors = [np.exp(z), np.exp(z / 2), dt / 2 * hyp1f1(1, 2, z / 2), *weights]
    # Factors that underflow would be slow to multiply by.
    whole, half, middle, first, inner, last = (
        np.where(abs(one) < 1e-20, 0, one).astype(linear.dtype) for one in factors
    )
    yield v
    for step in range(steps):
        t = step * dt
        at_v = rest(t, v)
        halfway = half * v
        a = halfway + middle * at_v
        at_a = rest(t + dt / 2, a)
        at_b = rest(t + dt / 2, halfway + middle * at_a)
        at_c = rest(t + dt, half * a + middle * (2 * at_b - at_v))
        v = whole * v + first * at_v + inner * (at_a + at_b) + last * at_c
        yield v
