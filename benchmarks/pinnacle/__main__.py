"""``solve`` on PINNacle's problems. Name problems to run only those."""

import sys
import time
from pathlib import Path

from pinnlib import Solution, save, solve
from pinnlib._verdict.evidence import is_expanded, is_patches

from ..inference import REACH
from ..measuring import Row, peak_gigabytes, record
from . import scoring
from .problems import PROBLEMS
from .references.stored import slug

SOLUTIONS = Path(__file__).parents[2] / "_build/pinnacle"  # kept for pictures
# In seconds.
LIMITS = {
    "Burgers 1d-C": 60,
    "Burgers 2d-C": 60,
    "Poisson 2d-C": 60,
    "Poisson 2d-CG": 60,
    "Poisson 3d-CG": 60,
    "Poisson 2d-MS": 60,
    "Heat 2d-VC": 60,
    "Heat 2d-MS": 60,
    "Heat 2d-CG": 60,
    "Heat 2d-LT": 60,
    "NS 2d-C": 60,
    "NS 2d-CG": 60,
    "NS 2d-LT": 60,
    "Wave 1d-C": 60,
    "Wave 2d-CG": 60,
    "Wave 2d-MS": 60,
    "Gray-Scott": 60,
    "Kuramoto-Sivashinsky": 60,
    "Poisson Nd": 60,
    "Heat Nd": 60,
    "Poisson inverse": 60,
    "Heat inverse": 60,
}


def method(solution: Solution) -> str:
    if is_expanded(solution):
        return "expansion"
    return "patches" if is_patches(solution) else "network"


def band(name: str, solution: Solution) -> float:
    """The share of the test points at which the 95% band of a covers the truth."""
    truth = scoring.reference(name)
    misses = solution(**truth.points)["a"] - truth.fields["a"]
    return float((abs(misses) < REACH * solution.uncertainty(**truth.points)["a"]).mean())


def measure(problem: str, seed: int, limit: float) -> Row:
    stated = PROBLEMS[problem].make()
    began = time.perf_counter()
    solution = solve(stated, seed=seed, max_seconds=limit, throw=False)
    row: Row = {
        "seconds": time.perf_counter() - began,
        "GB": peak_gigabytes(),
        "error": scoring.error(problem, solution),
        "worst_field": scoring.worst_field(problem, solution),
        "estimate": max(solution.verdict.errors.values(), default=float("nan")),
        "trusted": solution.verdict.trusted,
        "method": method(solution),
        "windows": len(solution.windows),
    }
    if problem in scoring.INVERSE:
        row["band"] = band(problem, solution)
    SOLUTIONS.mkdir(parents=True, exist_ok=True)
    path = SOLUTIONS / f"{slug(problem)}.npz"
    path.unlink(missing_ok=True)  # or save would not put one that was cut short in its place
    save(solution, path)
    return row


if __name__ == "__main__":
    # A new process does not run a package's __main__, so it must find this by its full name.
    from benchmarks.pinnacle.__main__ import measure as importable

    jobs = [{"problem": name, "seed": 0, "limit": LIMITS[name]} for name in sys.argv[1:] or LIMITS]
    record("pinnacle", importable, jobs)
