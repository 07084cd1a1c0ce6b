"""The book's problems, each with an independent reference solution, and its stored studies."""

from pathlib import Path

from ..checks import require_known
from ..studies import Study
from .case import Case, relative_error
from .classics import burgers, cole_hopf, poisson
from .ntk_problems import cubic, heat, nonlinear, wang_network, wang_poisson, wave

RESULTS = Path(__file__).with_name("results")


def stored(name: str) -> Study:
    """A study too long to run in a chapter. ``python -m benchmarks.protocols NAME`` made it."""
    require_known([name], sorted(path.stem for path in RESULTS.glob("*.jsonl")), "stored study")
    return Study.load(RESULTS / f"{name}.jsonl")


__all__ = [
    "Case",
    "burgers",
    "cole_hopf",
    "cubic",
    "heat",
    "nonlinear",
    "poisson",
    "relative_error",
    "stored",
    "wang_network",
    "wang_poisson",
    "wave",
]
