"""The book's problems, each with an independent reference solution, and its stored studies."""

from pathlib import Path

from .._internal.inputs import require_known
from .._methods.studies import Study
from .boosting_problems import (
    boundary_layer,
    interior_layer,
    reaction_diffusion,
    singular_perturbation,
    sod_tube,
)
from .case import Case, relative_error
from .classics import burgers, cole_hopf, hot_edge, poisson
from .ntk_problems import cubic, heat, nonlinear, wang_network, wang_poisson, wave
from .sampling_problems import (
    KDV_COEFFICIENTS,
    allen_cahn,
    diffusion,
    kdv,
    reaction_rate,
    true_rate,
)
from .series import Flow, ks_flow, lorenz_flow
from .time_problems import (
    advection_diffusion,
    convection,
    kuramoto_sivashinsky,
    linear_ks,
    lorenz,
    periodic_allen_cahn,
    reaction,
)

RESULTS = Path(__file__).with_name("results")


def stored(name: str) -> Study:
    """A study too long to run in a chapter. ``python -m benchmarks.protocols NAME`` made it."""
    available = sorted(path.stem for path in RESULTS.glob("*.jsonl"))
    require_known([name], available, "stored study")
    return Study.load(RESULTS / f"{name}.jsonl")


__all__ = [
    "KDV_COEFFICIENTS",
    "Case",
    "Flow",
    "advection_diffusion",
    "allen_cahn",
    "boundary_layer",
    "burgers",
    "cole_hopf",
    "convection",
    "cubic",
    "diffusion",
    "heat",
    "hot_edge",
    "interior_layer",
    "kdv",
    "ks_flow",
    "kuramoto_sivashinsky",
    "linear_ks",
    "lorenz",
    "lorenz_flow",
    "nonlinear",
    "periodic_allen_cahn",
    "poisson",
    "reaction",
    "reaction_diffusion",
    "reaction_rate",
    "relative_error",
    "singular_perturbation",
    "sod_tube",
    "stored",
    "true_rate",
    "wang_network",
    "wang_poisson",
    "wave",
]
