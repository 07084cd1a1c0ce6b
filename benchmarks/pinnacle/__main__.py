"""``solve`` on PINNacle's problems. Name problems to run only those, or the held-out ones."""

import sys
import time
from pathlib import Path

from pinnlib import Solution, save, solve
from pinnlib._patches.series import series_in
from pinnlib._verdict.evidence import is_expanded, is_patches, parts_of

from ..inference import REACH
from ..measuring import Row, peak_gigabytes, record
from . import scoring
from .problems import HELD_OUT, PROBLEMS
from .references.stored import slug

SOLUTIONS = Path(__file__).parents[2] / "_build/pinnacle"  # kept for pictures
# In seconds. solve goes on while it gains, so an easy problem is given little.
LIMITS = {
    "Burgers 1d-C": 20,
    "Burgers 2d-C": 600,
    "Poisson 2d-C": 20,
    "Poisson 2d-CG": 20,
    "Poisson 3d-CG": 150,
    "Poisson 2d-MS": 240,
    "Heat 2d-VC": 600,
    "Heat 2d-MS": 20,
    "Heat 2d-CG": 600,
    "Heat 2d-LT": 500,
    "NS 2d-C": 40,
    "NS 2d-CG": 240,
    "NS 2d-LT": 120,
    "Wave 1d-C": 20,
    "Wave 2d-CG": 600,
    "Wave 2d-MS": 600,
    "Gray-Scott": 280,
    "Kuramoto-Sivashinsky": 20,
    "Poisson Nd": 20,
    "Heat Nd": 60,
    "Poisson inverse": 40,
    "Heat inverse": 200,
}


def method(solution: Solution) -> str:
    if is_expanded(solution):
        return "expansion"
    if series_in(parts_of(solution)[0].model.ansatz):
        return "series"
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

    names = sys.argv[1:] or [name for name in LIMITS if name not in HELD_OUT]
    jobs = [{"problem": name, "seed": 0, "limit": LIMITS[name]} for name in names]
    record("pinnacle", importable, jobs)
