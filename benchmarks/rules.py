"""What a rule adds to the time of training, at its default period."""

import time
from typing import Any

import numpy as np
import optax

from pinnlib import MLP, RAD, RARD, GradientNormWeights, NTKWeights, gallery, train

STEPS, POINTS, ROUNDS = 6001, 2000, 3


def main() -> None:
    problem = gallery.burgers().problem
    # RAR-D holds room for 1,000 more points, so it starts with that many fewer.
    setups: dict[str, tuple[list[Any], int]] = {
        "no rule": ([], POINTS),
        "RAD": ([RAD()], POINTS),
        "RAR-D": ([RARD()], POINTS - 1000),
        "NTK weights": ([NTKWeights()], POINTS),
        "gradient-norm weights": ([GradientNormWeights()], POINTS),
    }
    times: dict[str, list[float]] = {name: [] for name in setups}
    for _ in range(1 + ROUNDS):
        for name, (rules, count) in setups.items():
            options: dict[str, Any] = {"points": {"pde": count}, "dtype": "float32", "rules": rules}
            began = time.perf_counter()
            train(problem, MLP(), optax.adam(1e-3), steps=STEPS, progress=False, **options)
            times[name].append(time.perf_counter() - began)
    for name, seconds in times.items():
        extra = np.median(np.divide(seconds, times["no rule"])[1:]) - 1
        print(f"{name}: {np.median(seconds[1:]):.2f} s, {extra:+.1%}")


if __name__ == "__main__":
    main()
