"""Draw the hardest problems, from the solutions that ``python -m benchmarks.pinnacle`` keeps."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.colors import CenteredNorm

from pinnlib import load
from pinnlib.plotting import panels, use_style

from . import scoring
from .__main__ import SOLUTIONS
from .problems import PROBLEMS
from .references.stored import slug

FILE = Path(__file__).parents[2] / "book/_static/pinnacle.png"
PIXELS = 200  # along each side
# By problem: the field, where it is cut, and whether zero is its natural middle.
VIEWS: dict[str, tuple[str, dict[str, float], bool]] = {
    "Poisson 2d-MS": ("u", {}, True),
    "Poisson 3d-CG": ("u", {"z": 0.6}, True),
    "NS 2d-CG": ("u", {}, True),
    "Heat 2d-LT": ("u", {"t": 3}, True),
    "NS 2d-LT": ("v", {"t": 4.5}, True),
    "Gray-Scott": ("v", {"t": 200}, False),
}


def draw(ax: Any, name: str) -> None:
    field, cut, is_signed = VIEWS[name]
    problem = PROBLEMS[name].make()
    solution = load(SOLUTIONS / f"{slug(name)}.npz", problem)
    x, y = np.meshgrid(*(np.linspace(*problem.domain.bounds[c], PIXELS) for c in "xy"))
    points: dict[str, Any] = {"x": x.ravel(), "y": y.ravel()}
    points |= {c: np.full(x.size, at) for c, at in cut.items()}
    inside = problem.domain.contains(points)
    there = {c: column[inside] for c, column in points.items()}
    values = np.full(x.shape, np.nan)
    values.flat[inside] = scoring.fields(name, solution, there)[field]
    colours: dict[str, Any] = {"cmap": "RdBu_r", "norm": CenteredNorm()} if is_signed else {}
    ax.figure.colorbar(ax.pcolormesh(x, y, values, **colours), ax=ax)
    where = "".join(f" at {c} = {at:g}" for c, at in cut.items())
    ax.set(title=f"{name}\n{field}{where}", xlabel="x", ylabel="y", facecolor="0.6")


if __name__ == "__main__":
    use_style()
    axes = panels(3, 2)
    for ax, name in zip(axes.flat, VIEWS, strict=True):
        draw(ax, name)
    ax.figure.savefig(FILE)
