"""Error within a time limit, for three seeds. Name rows to run only those."""

import sys
import time
from collections.abc import Callable

import numpy as np

from pinnlib import gallery, solve
from pinnlib.gallery import Case

from .measuring import in_new_process, peak_gigabytes

SEEDS = (0, 1, 2)

ROWS: dict[str, tuple[Callable[[], Case], float]] = {
    "burgers": (gallery.burgers, 20),
    "poisson": (lambda: gallery.poisson(4), 10),
    "nonlinear": (gallery.nonlinear, 20),
}


def measure(row: str, seed: int) -> tuple[float, float, float]:
    """The error, the seconds and the peak memory of one solve."""
    make, limit = ROWS[row]
    case, began = make(), time.perf_counter()
    solution = solve(case.problem, seed=seed, max_seconds=limit)
    seconds = time.perf_counter() - began
    return case.error(solution), seconds, peak_gigabytes()


def main() -> None:
    for row in sys.argv[1:] or ROWS:
        errors, seconds, memory = np.array([in_new_process(measure, row, s) for s in SEEDS]).T
        print(
            f"{row}: error {np.median(errors):.1e} ({errors.min():.1e} to {errors.max():.1e}), "
            f"at most {seconds.max():.1f} s and {memory.max():.2f} GB",
            flush=True,
        )


if __name__ == "__main__":
    main()
