"""Compute and store the references. Name problems to run only those."""

import sys
import time
from itertools import pairwise

from .recipes import RECIPES
from .stored import Reference, store, together, worst


def computed(name: str) -> Reference:
    recipe = RECIPES[name]
    points, runs = recipe.points(), []
    for resolution in recipe.resolutions:
        began = time.process_time()
        runs.append(recipe.solver(resolution, **points))
        print(f"{name} at {resolution}: {time.process_time() - began:.0f} s", flush=True)
    changes = [[measure(*pair) for pair in pairwise(runs)] for measure in (together, worst)]
    return Reference(points, runs[-1], recipe.resolutions, *changes)


if __name__ == "__main__":
    for name in sys.argv[1:] or RECIPES:
        store(name, reference := computed(name))
        print(name, "changes:", reference.changes, "worst field:", reference.worst_changes)
