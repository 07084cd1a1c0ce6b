"""The verdict against the true error, on runs that are starved of time or use a weak optimiser.

Its limits were set on the gallery. The users' problems score it.
"""

import warnings
from collections.abc import Callable
from functools import partial

import optax

from pinnlib import MLP, Resample, Scaled, gallery, solve, train
from pinnlib._verdict.scales import field_scales
from pinnlib.gallery import Case

from .measuring import Row, record
from .user_problems import CASES

SECONDS = (0.1, 0.8, 1.3, 2.5, 5)  # the first has only the time to compile
GALLERY: dict[str, Callable[[], Case]] = {
    **{name: getattr(gallery, name) for name in ("burgers", "poisson", "hot_edge", "wave", "heat")},
    **{name: getattr(gallery, name) for name in ("kdv", "reaction", "reaction_diffusion")},
    "periodic_allen_cahn": gallery.periodic_allen_cahn,
    "boundary_layer": partial(gallery.boundary_layer, 1e-2),
    "advection_diffusion": partial(gallery.advection_diffusion, 300),
    "lorenz": partial(gallery.lorenz, 5),
}


def measure(problem: str) -> Row:
    case = (GALLERY | CASES)[problem]()
    runs = [
        solve(case.problem, seed=seed, max_seconds=seconds, throw=False)
        for seed, seconds in enumerate(SECONDS)
    ]
    offsets, scales = field_scales(case.problem)
    network = Scaled(MLP((16, 16)), offsets=offsets, scales=scales)
    adam = optax.adam(optax.cosine_decay_schedule(1e-2, 3000))
    with warnings.catch_warnings(action="ignore"):
        runs.append(train(case.problem, network, adam, steps=3000, rules=[Resample(10)]))
    return {
        "group": "gallery" if problem in GALLERY else "users",
        "errors": [case.varying_error(run) for run in runs],
        "estimates": [max(run.verdict.errors.values()) for run in runs],
        "trusted": [run.verdict.trusted for run in runs],
    }


if __name__ == "__main__":
    record("calibration", measure, [{"problem": name} for name in GALLERY | CASES])
