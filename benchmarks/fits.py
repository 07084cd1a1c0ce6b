"""How often ``solve`` trusts a fit, and how often its intervals cover: 100 draws of each kind.

The model is u' = -k (u - 20) from u(0) = 90, with k = 0.3 and 50 evenly spaced readings.
"""

from typing import Any

import numpy as np
from scipy.optimize import curve_fit

from pinnlib import Box, Points, Problem, Term, solve

from .measuring import Row, record

RATE, TIMES, DRAWS = 0.3, np.linspace(0, 10, 50), 100
KINDS = {"Honest noise": 20, "Readings from a room at 23": 23}


def curve(t: Any, k: float, room: float = 20) -> Any:
    return room + (90 - room) * np.exp(-k * t)


def readings(noise: float, seed: int, room: float = 20) -> np.ndarray:
    return curve(TIMES, RATE, room) + np.random.default_rng(seed).normal(0, noise, len(TIMES))


def cooling(seen: np.ndarray, noise: float | None) -> Problem:
    span = Box(t=(0, 10))
    terms = {
        "law": Term(span, lambda u, u_t, k: u_t + k * (u - 20)),
        "start": Term(span.at(t=0), lambda u: u - 90),
        "data": Term(Points(t=TIMES, seen=seen), lambda u, seen: u - seen, noise=noise),
    }
    return Problem(span, ["u"], terms, unknowns={"k": 1.0})


def measure(kind: str) -> Row:
    """Honest draws take turns among four sizes of noise; the others have 0.05."""
    trusted, covered, gaps = 0, 0, []
    for seed in range(DRAWS):
        noise = (0.001, 0.05, 0.75, 5)[seed % 4] if KINDS[kind] == 20 else 0.05
        seen = readings(noise, seed, KINDS[kind])
        fit = solve(cooling(seen, noise), seed=seed, throw=False)
        rate, spread = fit.unknowns["k"], fit.standard_errors["k"]
        trusted += fit.verdict.trusted
        covered += abs(rate - RATE) < 1.96 * spread
        gaps.append(abs(rate - curve_fit(curve, TIMES, seen, [RATE])[0][0]) / spread)
    return {"trusted": trusted, "covered": covered, "largest gap": float(max(gaps))}


if __name__ == "__main__":
    record("fits", measure, [{"kind": kind} for kind in KINDS])
