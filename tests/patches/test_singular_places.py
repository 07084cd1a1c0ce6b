"""Fronts against a dense solve; and junctions and holes against closed forms."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import k0

from pinnlib import Box, Disc, Problem, Term, load, save, solve
from pinnlib._internal.formulas import taking
from pinnlib._methods.stages import Deadline
from pinnlib._patches.banded import Rows, Step
from pinnlib._patches.enrichment import candidates, small_holes
from pinnlib._patches.fronts import Fronts
from pinnlib._patches.holes import Hole
from pinnlib._patches.junctions import with_junctions
from pinnlib._patches.solver import least_squares
from pinnlib._solve.patch_fits import PatchFits
from pinnlib._solve.policy import POLICY, Budget
from pinnlib._solve.rough_march import RoughMarch
from pinnlib._solve.trainer import Trainer


def test_fronts_give_the_dense_least_squares(monkeypatch):
    """On a ring of nodes, with a column that every row takes and three that only some do."""
    monkeypatch.setattr("pinnlib._patches.fronts.LEAF", 6)
    rng = np.random.default_rng(0)
    nodes = np.arange(48).reshape(8, 6)
    both = [nodes, np.roll(nodes, -1, axis=0)]
    cells = np.stack([one[:, k : 5 + k].ravel() for one in both for k in (0, 1)], axis=1)
    jacobian = []
    for own, touches in [(cells, np.arange(4) < 1), (cells[:2], np.ones(4, bool))]:
        values = rng.normal(size=(6 * len(own), 4, 2))
        border = rng.normal(size=(len(values), touches.sum()))
        jacobian.append(Rows(values, own, 6 * np.arange(len(own) + 1), border, touches=touches))
    targets = [rng.normal(size=len(rows.values)) for rows in jacobian]
    places = np.indices(nodes.shape).reshape(2, -1).T
    zero = Step(np.zeros((48, 2)), np.zeros(4))
    normal, step = least_squares(jacobian, targets, zero, 1, fine=False, places=places)
    units = [Step(one[:96].reshape(48, 2), one[96:]) for one in np.eye(100)]
    dense = np.transpose([np.hstack([rows.times(one) for rows in jacobian]) for one in units])
    assert isinstance(normal.factor, Fronts) and len(normal.factor.fronts) > 8
    np.testing.assert_allclose(np.append(*step), np.linalg.lstsq(dense, np.hstack(targets))[0])
    inverse = np.linalg.inv(dense.T @ dense)
    np.testing.assert_allclose(np.append(*normal.solve(units[7])), inverse[7], atol=1e-10)


def blocks(conductivities, edge):
    """Unit squares from the origin on, each with a field of its own."""
    columns, rows = conductivities.shape
    plate = Box(x=(0, columns), y=(0, rows))
    parts = {}
    terms = {}
    for i, j in np.ndindex(columns, rows):
        u = f"u{i}{j}"
        parts[u] = plate.at(x=(i, i + 1), y=(j, j + 1))
        terms[u] = Term(parts[u], taking([f"lap_{u}"], lambda lap: lap))
        for axis, own, after in [("x", i, (i + 1, j)), ("y", j, (i, j + 1))]:
            wall = taking([u, "x", "y"], lambda u, x, y: u - edge(x, y))
            if own == 0:
                terms[f"low {axis} {u}"] = Term(parts[u].at(**{axis: 0}), wall)
            if after[0] < columns and after[1] < rows:
                v = "u{}{}".format(*after)
                ratio = conductivities[after] / conductivities[i, j]
                joint = lambda u, v, du, dv, ratio=ratio: (u - v, du - ratio * dv)
                wall = taking([u, v, f"{u}_{axis}", f"{v}_{axis}"], joint)
            terms[f"high {axis} {u}"] = Term(parts[u].at(**{axis: own + 1}), wall)
    return Problem(plate, parts, terms)


def test_the_power_at_a_chequerboard_is_kelloggs():
    problem = blocks(np.array([[161.0, 1], [1, 161]]), lambda x, y: x)
    sure = [one for one in with_junctions(problem, candidates(problem)) if one.is_sure]
    powers = [corner.least for one in sure for corner in one.corners]
    np.testing.assert_allclose(powers, [4 / np.pi * np.arctan(161**-0.5)] * 4, 1e-6)


def test_many_parts_are_fitted_and_judged_apart():
    """Five layers in series, along which the field rises evenly too."""
    exact = lambda x, y: y + jnp.minimum(x, 2) + jnp.maximum(x - 2, 0) / 10
    solution = solve(blocks(np.array([[1.0], [1], [10], [10], [10]]), exact), tolerance=1e-3)
    for i, expected in enumerate([0.5, 1.5, 2.05, 2.15, 2.25]):
        assert solution(x=i + 0.5, y=0.3)[f"u{i}0"] == pytest.approx(expected + 0.3, abs=1e-4)


def test_a_holes_features_have_the_derivatives_that_autodiff_gives(float64):
    hole = Hole(0, (1, 2), (0.1, 0.2), 0.3, np.array([0.5, 2]))
    points = np.array([[0.6, 1.9], [0.5, -0.4], [0.7, 0.05]])
    for index in [(0,), (1,), (1, 2), (0, 2, 2)]:
        lower = lambda p, rest=index[:-1]: hole.derivatives(p, [rest], 2, 1)[rest]
        along = np.outer(np.eye(3)[index[-1]], np.ones(2))
        _, slope = jax.jit(lambda p, v, f=lower: jax.jvp(f, (p,), (v,)))(points, along)
        np.testing.assert_allclose(
            hole.derivatives(points, [index], 2, 1)[index], slope, 1e-9, 1e-9
        )


def test_heat_about_a_small_hole(tmp_path):
    """u = eᵗ K₀(r), on cells far wider than the hole."""
    hole = Disc(x=0, y=0, radius=0.05)
    box = Box(t=(0, 1), x=(-1, 1), y=(-1, 1))
    plate = box - hole
    s = np.linspace(0, 6, 61)
    weights = np.where(s > 0, 0.1, 0.05)
    bessel = lambda x, y: jnp.exp(-jnp.hypot(x, y) * np.cosh(s)) @ weights
    terms = {
        "heat": Term(plate, lambda u_t, lap_u: u_t - lap_u),
        "start": Term(plate.at(t=0), lambda u, x, y: u - bessel(x, y)),
        "wall": Term(plate.boundary(), lambda u, t, x, y: u - jnp.exp(t) * bessel(x, y)),
    }
    problem = Problem(plate, ["u"], terms)
    assert [one.radius for one in small_holes(problem)] == [0.05]
    trainer = Trainer(problem, 0, Deadline(None), None, POLICY)
    march = RoughMarch(PatchFits(trainer, Budget(np.inf, 1), Budget(np.inf, 1)), "t")
    march.length = 0.25
    solution = march.reach(1)
    assert len(solution.windows) > 1
    where = {"t": np.array([0.01, 0.2, 0.5, 1]), "x": np.array([0.06, 0.1, 0.3, 0.7]), "y": 0}
    np.testing.assert_allclose(solution(**where)["u"], np.exp(where["t"]) * k0(where["x"]), 2e-3)
    save(solution, tmp_path / "it.npz")
    np.testing.assert_equal(load(tmp_path / "it.npz", problem)(**where), solution(**where))
