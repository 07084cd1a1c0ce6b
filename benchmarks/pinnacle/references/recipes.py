"""For each problem that has no formula: its solver, its resolutions and its test points."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import qmc

from pinnlib import gallery

from .. import inputs
from . import blocks, cut_cells, flows, spectral, triangles, waves

POINTS = 4096


class Recipe(NamedTuple):
    solver: Callable[..., dict[str, Any]]
    resolutions: Sequence[int]
    box: dict[str, tuple[float, float]]
    inside: Callable[..., Any] | None = None

    def points(self) -> dict[str, Any]:
        """Scrambled Sobol points, which are even and yet share no period with the problem."""
        unit = qmc.Sobol(len(self.box), rng=inputs.SEED).random(2 * POINTS)
        columns = qmc.scale(unit, *np.transpose([*self.box.values()])).T
        if self.inside:
            columns = columns[:, self.inside(**dict(zip(self.box, columns, strict=True)))]
        return dict(zip(self.box, columns[:, :POINTS], strict=True))


def _beside(holes: Sequence[Sequence[float]]) -> Callable[..., Any]:
    def inside(**points: Any) -> Any:
        places = np.transpose([points[name] for name in "xyz" if name in points])
        gaps = [np.linalg.norm(places - hole[:-1], axis=1) - hole[-1] for hole in holes]
        return np.min(gaps, axis=0) > 0

    return inside


def _square(low: float, high: float, **others: tuple[float, float]) -> dict[str, Any]:
    return {"x": (low, high), "y": (low, high), **others}


def _chaotic(refine: int, t: Any, x: Any) -> dict[str, Any]:
    """The gallery's own reference, stored since it takes a while."""
    return {"u": gallery.kuramoto_sivashinsky("chaotic", refine=refine).reference(t=t, x=x)}


RECIPES = {
    "Burgers 2d-C": Recipe(spectral.burgers_2d_c, (512, 768, 1024), _square(0, 4, t=(0, 1))),
    "Poisson 2d-C": Recipe(
        triangles.poisson_2d_c, (32, 64, 128), _square(-0.5, 0.5), _beside(inputs.FOUR_HOLES)
    ),
    "Poisson 2d-CG": Recipe(
        triangles.poisson_2d_cg, (48, 96, 192), _square(-1, 1), _beside(inputs.UNEVEN_HOLES)
    ),
    "Poisson 3d-CG": Recipe(
        cut_cells.poisson_3d_cg, (30, 42, 54), _square(0, 1, z=(0, 1)), _beside(inputs.BALLS)
    ),
    "Poisson 2d-MS": Recipe(blocks.poisson_2d_ms, (6, 8, 10), _square(-10, 10)),
    "Heat 2d-VC": Recipe(triangles.heat_2d_vc, (32, 64, 128), _square(0, 1, t=(0, 5))),
    "Heat 2d-CG": Recipe(
        triangles.heat_2d_cg,
        (32, 64, 128),
        {"x": (-8, 8), "y": (-12, 12), "t": (0, 3)},
        _beside(inputs.HOT_PIPES + inputs.WARM_PIPES),
    ),
    "Heat 2d-LT": Recipe(spectral.heat_2d_lt, (192, 256, 384), _square(0, 1, t=(0, 100))),
    "NS 2d-C": Recipe(flows.ns_2d_c, (7, 9, 11), _square(0, 1)),
    "NS 2d-CG": Recipe(
        flows.ns_2d_cg, (5, 7, 9), {"x": (0, 4), "y": (0, 2)}, lambda x, y: (x > 2) | (y < 1)
    ),
    "NS 2d-LT": Recipe(flows.ns_2d_lt, (4, 6, 8), {"x": (0, 2), "y": (0, 1), "t": (0, 5)}),
    "Wave 2d-CG": Recipe(waves.wave_2d_cg, (256, 512, 1024), _square(-1, 1, t=(0, 5))),
    "Gray-Scott": Recipe(spectral.gray_scott, (256, 384, 512), _square(-1, 1, t=(0, 200))),
    "Kuramoto-Sivashinsky": Recipe(_chaotic, (1, 2), {"x": (0, 2 * np.pi), "t": (0, 1)}),
}
