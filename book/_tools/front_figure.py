"""Draw the front page's figure: ``uv run python book/_tools/front_figure.py``."""

from pathlib import Path

import optax

from pinnlib import MLP, gallery, solve, train
from pinnlib.plotting import panels, plot_solution, use_style

use_style()
case = gallery.advection_diffusion(peclet=20)
runs = {
    "A plain PINN": train(case.problem, MLP((20, 20, 20)), optax.adam(1e-3), steps=10_000),
    "With the book's remedies": solve(case.problem),
}
for ax, (title, solution) in zip(panels(2, sharey=True), runs.items(), strict=True):
    plot_solution(solution, case.reference, ax=ax)
    ax.set_title(f"{title}: error {case.error(solution):.2g}")
plain, cured = map(case.error, runs.values())
assert plain > 0.5 and cured < 1e-5
ax.figure.savefig(Path(__file__).parents[1] / "_static/front.png")
