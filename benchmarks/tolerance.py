"""``solve`` with a tolerance, over three seeds. Name problems to run only those."""

import sys
import time

from pinnlib import gallery, solve
from pinnlib._patches.network import PatchFields

from . import patch_problems, user_problems
from .measuring import Row, peak_gigabytes, record
from .peers.with_pinnlib import CASES as RACES

MAX_SECONDS = 60
CASES = {
    **RACES,
    **user_problems.CASES,
    **patch_problems.CASES,
    **patch_problems.UNSEEN,
    "layers_at_ends": gallery.singular_perturbation,
    "layers_at_edges": gallery.boundary_layer,
}
ONE_COORDINATE = ("fast_sine", "predators", "long_oscillation", "layered_wall", "layers_at_ends")
TOLERANCES = {
    **dict.fromkeys(RACES, 1e-3),
    **dict.fromkeys(ONE_COORDINATE, 1e-6),
    "layers_at_edges": 1e-3,
    "kovasznay": 1e-5,
    "helmholtz": 1e-5,
    "epidemic": 1e-6,
    **dict.fromkeys(patch_problems.UNSEEN, 1e-4),
}


def measure(problem: str, seed: int) -> Row:
    case = CASES[problem]()
    began = time.perf_counter()
    solution = solve(
        case.problem, tolerance=TOLERANCES[problem], seed=seed, max_seconds=MAX_SECONDS, throw=False
    )
    return {
        "seconds": time.perf_counter() - began,
        "GB": peak_gigabytes(),
        "error": case.varying_error(solution),
        "estimate": max(solution.verdict.errors.values()),
        "trusted": solution.verdict.trusted,
        "patches": isinstance(solution.model.ansatz, PatchFields),
    }


if __name__ == "__main__":
    names = sys.argv[1:] or TOLERANCES
    record("tolerance", measure, [{"problem": n, "seed": s} for s in range(3) for n in names])
