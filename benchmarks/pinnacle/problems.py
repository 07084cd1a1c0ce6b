"""All 22, by the benchmark's names, each with the error of its best method."""

from collections.abc import Callable
from typing import NamedTuple

from pinnlib import Problem, gallery

from .. import fit_problems, shape_problems
from . import evolving, steady
from .inputs import SEED


class Entry(NamedTuple):
    make: Callable[[], Problem]
    best: float  # the lowest of the twelve methods' means, in Table 3 of the paper's second version


PROBLEMS = {
    "Burgers 1d-C": Entry(lambda: gallery.burgers().problem, 1.33e-2),
    "Burgers 2d-C": Entry(evolving.burgers_2d_c, 0.26),
    "Poisson 2d-C": Entry(steady.poisson_2d_c, 1.23e-2),
    "Poisson 2d-CG": Entry(steady.poisson_2d_cg, 1.43e-2),
    "Poisson 3d-CG": Entry(steady.poisson_3d_cg, 0.102),
    "Poisson 2d-MS": Entry(steady.poisson_2d_ms, 0.59),
    "Heat 2d-VC": Entry(evolving.heat_2d_vc, 0.212),
    "Heat 2d-MS": Entry(evolving.heat_2d_ms, 1.73e-2),
    "Heat 2d-CG": Entry(evolving.heat_2d_cg, 2.39e-2),
    "Heat 2d-LT": Entry(evolving.heat_2d_lt, 0.999),
    "NS 2d-C": Entry(steady.ns_2d_c, 3.6e-2),
    "NS 2d-CG": Entry(steady.ns_2d_cg, 8.24e-2),
    "NS 2d-LT": Entry(evolving.ns_2d_lt, 0.97),
    "Wave 1d-C": Entry(lambda: gallery.wave().problem, 9.79e-2),
    "Wave 2d-CG": Entry(evolving.wave_2d_cg, 0.794),
    "Wave 2d-MS": Entry(evolving.wave_2d_ms, 0.982),
    "Gray-Scott": Entry(evolving.gray_scott, 7.99e-2),
    "Kuramoto-Sivashinsky": Entry(lambda: gallery.kuramoto_sivashinsky("chaotic").problem, 0.957),
    "Poisson Nd": Entry(steady.poisson_nd, 4.58e-4),
    "Heat Nd": Entry(lambda: shape_problems.hot_ball().problem, 1.19e-4),
    "Poisson inverse": Entry(lambda: fit_problems.poisson_inverse(SEED).problem, 1.96e-2),
    "Heat inverse": Entry(lambda: fit_problems.heat_inverse(SEED).problem, 5.09e-2),
}

# These were chosen before any work on the benchmark, and go to ``solve`` only after it.
HELD_OUT = ("Burgers 2d-C", "Heat 2d-VC", "Heat 2d-CG", "Wave 2d-CG", "Wave 2d-MS")
