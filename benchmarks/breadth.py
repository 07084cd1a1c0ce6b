"""The time of every public feature: a first call, a second, and one on ten times the size."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from copy import replace
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

import pinnlib
from pinnlib import MLP, GaussNewton, gallery, train

from .measuring import Row, peak_gigabytes, record

Feature = Callable[[int], Callable[[], Any]]
"""Given a size of 1 or 10, prepare the call to be timed."""

ADAM, NETWORK = optax.adam(1e-3), MLP((18, 18, 18))
PROBLEM = gallery.heat().problem


def training(
    steps: int = 300, network: Any = NETWORK, optimizer: Any = ADAM, fit: Any = train, **more: Any
) -> Feature:
    options = lambda size: {"steps": steps, "points": {"pde": 1500 * size}, "progress": False}
    return lambda size: partial(fit, PROBLEM, network, optimizer, **options(size), **more)


def on_solution(use: Callable[..., Any], points: int = 1500) -> Feature:
    def prepare(size: int) -> Callable[[], Any]:
        solution = train(PROBLEM, NETWORK, ADAM, steps=5, points={"pde": points * size})
        return lambda: use(replace(solution))  # a copy, which has no verdict yet

    return prepare


def evaluation(windows: int) -> Feature:
    def prepare(size: int) -> Callable[[], Any]:
        fit: Any = partial(pinnlib.march, windows=windows) if windows else train
        t, x = np.random.default_rng(0).random((2, 100_000 * size))
        return partial(fit(PROBLEM, NETWORK, ADAM, steps=1), t=t, x=x)

    return prepare


def swinging(size: int) -> pinnlib.Problem:
    """A rod that is warmed and cooled at one end, for this many periods, and radiates."""
    rod = pinnlib.Box(t=(0, size), x=(0, 1))
    terms = {
        "heat": pinnlib.Term(rod, lambda u, u_t, u_xx: u_t - 0.2 * u_xx + u**3),
        "start": pinnlib.Term(rod.at(t=0), lambda u: u),
        "ends": pinnlib.Term(rod.boundary(), lambda u, t, x: u - x * jnp.sin(jnp.pi * t) ** 4),
    }
    return pinnlib.Problem(rod, ["u"], terms)


def solving(size: int) -> Callable[[], Any]:
    return partial(pinnlib.solve, swinging(size), tolerance=1e-4)


def on_solved(use: Callable[..., Any]) -> Feature:
    def prepare(size: int) -> Callable[[], Any]:
        solution = solving(size)()
        return lambda: use(replace(solution))

    return prepare


def patches_evaluation(size: int) -> Callable[[], Any]:
    t, x = np.random.default_rng(0).random((2, 100_000 * size))
    return partial(solving(1)(), t=t, x=x)


def auditing(size: int) -> Callable[[], Any]:
    solution = solving(size)()
    off = lambda t, x: solution(t=t, x=x)["u"] + 0.01 * np.sin(3 * x + t)
    return lambda: pinnlib.audit(solution.problem, u=off).verdict


def round_trip(solution: pinnlib.Solution) -> None:
    with tempfile.TemporaryDirectory() as folder:
        pinnlib.save(solution, Path(folder, "file"))
        pinnlib.load(Path(folder, "file"), solution.problem)


def reservoir(size: int) -> Callable[[], Any]:
    series = gallery.lorenz_flow().series(3000 * size)
    return lambda: pinnlib.Reservoir(500).fit(series).forecast(series[-100:], 1000 * size)


def seeds(size: int) -> Callable[[], Any]:
    run = lambda seed: train(PROBLEM, NETWORK, ADAM, steps=50, seed=seed, progress=False)
    return partial(pinnlib.study, run, {"loss": lambda s: s.history.total[-1]}, seeds=2 * size)


RULES = {"Resample": 10, "RAD": 100, "RARD": 100, "RARG": 100, "NTKWeights": 100}
RULES |= {"GradientNormWeights": 100, "ResidualAttention": 10, "CausalWeights": 10}
FEATURES: dict[str, Feature] = {
    "Adam, 300 steps": training(),
    "L-BFGS, 100 steps": training(100, optimizer=pinnlib.LBFGS()),
    "Gauss-Newton, 10 steps": training(10, optimizer=GaussNewton(scale_rows=True)),
    **{name: training(rules=[getattr(pinnlib, name)(period=p)]) for name, p in RULES.items()},
    "ResidualMLP": training(network=pinnlib.ResidualMLP((18,) * 3)),
    "ModifiedMLP": training(network=pinnlib.ModifiedMLP((18,) * 3)),
    "FourierFeatures": training(network=pinnlib.FourierFeatures(NETWORK, 9)),
    "Constrained": training(network=pinnlib.Constrained(NETWORK, u=lambda u, t: t * u)),
    "boost, 3 stages": training(100, [NETWORK] * 3, fit=pinnlib.boost),
    "march, 10 windows": training(30, fit=pinnlib.march, windows=10),
    "tangent_kernel (200 points)": on_solution(pinnlib.tangent_kernel, 200),
    "kernel_traces": on_solution(pinnlib.kernel_traces),
    "verdict": on_solution(lambda solution: solution.verdict),
    "diagnose": on_solution(pinnlib.diagnose),
    "save and load": on_solution(round_trip),
    "study (2 seeds)": seeds,
    "evaluation (100,000 points)": evaluation(0),
    "the same, over 50 windows": evaluation(50),
    "solve (one period)": solving,
    "its verdict": on_solved(lambda solution: solution.verdict),
    "its error map": on_solved(lambda solution: solution.error(t=0.5, x=0.5)),
    "its diagnosis": on_solved(pinnlib.diagnose),
    "its saving and loading": on_solved(round_trip),
    "its evaluation (100,000 points)": patches_evaluation,
    "audit": auditing,
    "reservoir (3,000 samples)": reservoir,
    "import": lambda _: partial(subprocess.run, [sys.executable, "-c", "import pinnlib"]),
}


def seconds(call: Callable[[], Any]) -> float:
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def measure(feature: str) -> Row:
    compiled: list[str] = []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, duration_secs, **_: compiled.append(event)
    )
    small = FEATURES[feature](1)
    first = seconds(small)
    compiled.clear()
    again = min(seconds(small) for _ in range(2))
    recompiled = sum(name.endswith("backend_compile_duration") for name in compiled)
    large = FEATURES[feature](10)
    large()
    found = {"first": first, "again": again, "ten times": seconds(large)}
    return found | {"recompiled": recompiled, "GB": peak_gigabytes()}


if __name__ == "__main__":
    record("breadth", measure, [{"feature": name} for name in sys.argv[1:] or FEATURES])
