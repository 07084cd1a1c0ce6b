"""Who is first to an error of 0.001: ``python -m benchmarks.peers.sprints [SEED ...]``.

pinnlib's time is that of a whole call, with its verdict. A peer is stopped as soon as the
reference shows that it is there, or when it has had ten times as long.
"""

import sys

from ..measuring import Row, record
from .problems import RACES
from .running import MODULES, install, measure
from .timing import GOAL

PEERS = [solver for solver in MODULES if "," in solver]
PATIENCE = 10  # times pinnlib's time


def sprint(problem: str, seed: int) -> Row:
    """One solver after another, on one core."""
    job = {"problem": problem, "seed": seed, "goal": GOAL}
    ((seconds, error),) = measure("pinnlib", **job)["curve"]
    found: Row = {"pinnlib": seconds, "error": error}
    found["classical"] = measure("finite differences", **job)["curve"][0]
    for peer in PEERS:
        curve = measure(peer, **job, limit=PATIENCE * seconds)["curve"]
        found[peer] = next((time for time, own in curve if own <= GOAL), None)
    return found


if __name__ == "__main__":
    install()
    seeds = map(int, sys.argv[1:] or (0, 1, 2))
    record("sprints", sprint, [{"problem": name, "seed": seed} for seed in seeds for name in RACES])
