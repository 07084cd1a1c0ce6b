"""How closely ``solve`` keeps to ``max_seconds``."""

import time

from pinnlib import gallery, solve

from . import patch_problems, user_problems
from .measuring import Row, record

CASES = {
    "burgers": gallery.burgers,
    **{name: user_problems.CASES[name] for name in ("plate", "hidden_rate")},
    **{name: patch_problems.CASES[name] for name in ("50_tanks", "a_million_readings")},
}
SECONDS = (3, 10, 20)


def measure(problem: str, limit: float) -> Row:
    case = CASES[problem]()
    began = time.perf_counter()
    solution = solve(case.problem, max_seconds=limit, throw=False)
    seconds = time.perf_counter() - began
    is_refused = "seconds are needed" in solution.shortfall
    return {
        "seconds": seconds,
        "error": None if is_refused else case.varying_error(solution),
        "trusted": solution.verdict.trusted,
        "refused": is_refused,
    }


if __name__ == "__main__":
    jobs = [{"problem": name, "limit": limit} for name in CASES for limit in SECONDS]
    record("deadlines", measure, jobs)
