"""PINNacle's problems: our references, their scoring, and the slips in the benchmark's own code."""

import os
from pathlib import Path
from types import SimpleNamespace

import jax.numpy as jnp
import numpy as np
import pytest
import skfem
from numpy import cos, pi
from skfem.helpers import dot, grad

from benchmarks.measuring import results
from benchmarks.pinnacle import inputs, scoring, slips
from benchmarks.pinnacle.problems import PROBLEMS
from benchmarks.pinnacle.references import blocks, cut_cells, flows, spectral, triangles, waves
from benchmarks.pinnacle.references.formulas import FORMULAS
from benchmarks.pinnacle.references.recipes import RECIPES
from benchmarks.pinnacle.references.stored import together
from pinnlib import Box, check
from pinnlib.gallery import cole_hopf, relative_error

# The most that each reference may change between its last two resolutions.
LIMITS = dict.fromkeys(RECIPES, 1e-5) | {
    "Burgers 2d-C": 1e-3,
    "Poisson 3d-CG": 3e-4,
    "Heat 2d-VC": 1e-4,
    "Heat 2d-CG": 1e-4,
    "Heat 2d-LT": 2e-5,
    "NS 2d-LT": 1e-4,
    "Wave 2d-CG": 1e-3,
}


def test_every_problem_has_one_kind_of_reference():
    assert sorted([*LIMITS, *FORMULAS, "Burgers 1d-C"]) == sorted(PROBLEMS)


@pytest.mark.parametrize("name", LIMITS)
def test_references_have_converged(name):
    assert 0 < scoring.convergence(name) < LIMITS[name]


@pytest.mark.parametrize("name", RECIPES)
def test_stored_references_are_those_of_the_recipes(name):
    stored, recipe = scoring.reference(name), RECIPES[name]
    assert tuple(stored.resolutions) == recipe.resolutions
    for key, column in recipe.points().items():
        np.testing.assert_allclose(stored.points[key], column, atol=1e-12)


@pytest.mark.parametrize("name", FORMULAS)
def test_closed_forms_meet_our_statements(name):
    assert check(PROBLEMS[name].make(), **FORMULAS[name](jnp))


def test_splines_on_cut_cells_find_a_manufactured_answer():
    def answer(x, y, z):
        """Level on the ball, and flat near the cube's faces, with its Laplacian."""
        square = (x - 0.5) ** 2 + (y - 0.5) ** 2 + (z - 0.5) ** 2
        gap = square - 0.04
        u = np.exp(-400 * gap**2)
        return u, u * (4 * square * ((800 * gap) ** 2 - 800) - 6 * 800 * gap)

    def source(x, y, z):
        u, laplacian = answer(x, y, z)
        return np.where(z < 0.5, 64, 100) * u - laplacian

    points = np.random.default_rng(0).random((3, 500))
    points = points[:, np.linalg.norm(points - 0.5, axis=0) > 0.2]
    found = cut_cells.screened((16, 14, 18), source, np.array([[0.5, 0.5, 0.5, 0.2]]), points)
    assert relative_error(found, answer(*points)[0]) < 1e-2


def test_the_wave_solver_finds_a_standing_wave():
    t, x, y = np.random.default_rng(0).uniform([0, -1, -1], [5, 1, 1], (200, 3)).T
    shape = lambda x, y: cos(pi * x) * cos(2 * pi * y)
    found = waves.released(np.full((64, 64), 3.0), shape, t, x, y)
    assert relative_error(found, shape(x, y) * cos(np.sqrt(15) * pi * t)) < 1e-3


def test_the_burgers_solver_finds_an_oblique_wave(monkeypatch):
    """With v = -2u + 0.3, and both depending on x + y, this is Burgers's equation on a line."""
    wave = lambda t, s: cole_hopf(t / 10, 2 * s, 0.08) / 20
    fields = lambda t, x, y: [-wave(t, x + y - 0.3 * t), 0.3 + 2 * wave(t, x + y - 0.3 * t)]
    monkeypatch.setattr(inputs, "burgers_start", lambda xp, k, x, y: fields(0, x, y)[k])
    t, x, y = np.random.default_rng(0).random((3, 200))
    found = spectral.burgers_2d_c(32, t, x, y)
    assert relative_error(found["u"], fields(t, x, y)[0]) < 1e-4


def test_wedges_agree_with_plain_elements_where_the_blocks_differ_little():
    a, even, humped = inputs.blocks()
    a = a**0.1
    basis = skfem.Basis(
        skfem.MeshQuad.init_tensor(*[np.linspace(-10, 10, 41)] * 2), skfem.ElementQuad2()
    )
    x, y = np.array(basis.global_coordinates()) / 4 + 2.5
    own = x.astype(int), y.astype(int)
    source = even[own] + humped[own] * abs(np.sin(pi * x) * np.sin(pi * y))
    matrix = skfem.BilinearForm(lambda u, v, _: a[own] * dot(grad(u), grad(v))).assemble(basis)
    matrix += skfem.BilinearForm(lambda u, v, _: u * v).assemble(basis.boundary())
    u = skfem.solve(matrix, skfem.LinearForm(lambda v, _: source * v).assemble(basis))
    found = blocks.poisson_2d_ms(4, *basis.doflocs, (a, even, humped))["u"]
    assert relative_error(found, u) < 1e-3


@pytest.mark.parametrize(
    ("name", "solver", "resolution", "tolerance"),
    [
        ("Poisson 2d-CG", triangles.poisson_2d_cg, 48, 1e-4),
        ("Heat 2d-CG", triangles.heat_2d_cg, 32, 1e-3),
        ("NS 2d-C", flows.ns_2d_c, 4, 1e-2),
    ],
)
def test_a_coarse_run_comes_near_the_stored_reference(name, solver, resolution, tolerance):
    stored = scoring.reference(name)
    assert together(solver(resolution, **stored.points), stored.fields) < tolerance


class Given:
    """As much of a solution as a score needs."""

    def __init__(self, domain, **fields):
        self.problem = SimpleNamespace(domain=domain, fields=fields)

    def __call__(self, **points):
        return {name: field(**points) for name, field in self.problem.fields.items()}


@pytest.mark.parametrize("score", [scoring.error, scoring.worst_field])
def test_a_score_is_the_relative_error_or_nan_if_the_solution_stops_short(score):
    u = lambda **points: 1.1 * FORMULAS["Heat 2d-MS"](np)["u"](**points)
    whole, short = (Given(Box(t=(0, span), x=(0, 1), y=(0, 1)), u=u) for span in (5, 4))
    assert score("Heat 2d-MS", whole) == pytest.approx(0.1, rel=1e-3)
    assert np.isnan(score("Heat 2d-MS", short))


def test_an_inverse_problem_is_scored_by_its_coefficient_alone():
    fields = FORMULAS["Poisson inverse"](np) | {"u": lambda x, y: x}
    assert scoring.error("Poisson inverse", Given(Box(x=(0, 1), y=(0, 1)), **fields)) == 0


def test_each_point_is_scored_by_its_own_block():
    numbered = {f"u{i}{j}": lambda x, y, n=10 * i + j: n for i, j in np.ndindex(5, 5)}
    solution = Given(Box(x=(-10, 10), y=(-10, 10)), **numbered)
    points = {"x": np.array([-9.0, 9, 0]), "y": np.array([9.0, -3, 0])}
    assert scoring.fields("Poisson 2d-MS", solution, points)["u"].tolist() == [4, 41, 22]


def require_shown(found):
    assert not found["answer in ours"]
    if "impostor in ours" in found:
        assert found["impostor in ours"]
        assert not found["answer in theirs"] and not found["impostor in theirs"]
    else:
        assert [*found["answer in theirs"]] == ["law"]


@pytest.mark.parametrize("slip", slips.SLIPS)
def test_what_check_reported_shows_each_slip(slip):
    (stored,) = (row for row in results("pinnacle_slips") if row["slip"] == slip)
    require_shown(stored)


@pytest.mark.parametrize("slip", ["inverse_source", "flux_between_blocks"])
def test_check_still_shows_the_quickest_slips(slip):
    require_shown(slips.measure(slip))


@pytest.mark.parametrize(
    ("file", "solver", "resolution", "fields", "tolerance"),
    [
        ("poisson_2d_c", triangles.poisson_2d_c, 64, "u", 1e-4),
        ("poisson_2d_cg", triangles.poisson_2d_cg, 96, "u", 2e-4),
        ("ns_2d_c", flows.ns_2d_c, 6, "uv", 5e-4),
        ("ns_2d_cg", flows.ns_2d_cg, 4, "uv", 0.05),  # its outlet suppresses backflow
        ("heat_2d_lt", spectral.heat_2d_lt, 128, "u", 0.05),  # the file is coarse
    ],
)
def test_references_match_the_benchmarks_files(file, solver, resolution, fields, tolerance):
    if not (folder := os.environ.get("PINNLIB_REFERENCE_DATA")):
        pytest.skip("set PINNLIB_REFERENCE_DATA to the folder that contributing.md describes")
    with np.load(Path(folder, "pinnacle", f"{file}.npz")) as data:
        points = {"x": data["x"], "y": data["y"]}
        theirs = {field: data[field].ravel() for field in fields}
        if "t" in data:
            points = {key: np.repeat(column, len(data["t"])) for key, column in points.items()}
            points["t"] = np.tile(data["t"], len(data["x"]))
    assert together(solver(resolution, **points), theirs) < tolerance
