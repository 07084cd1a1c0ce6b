from functools import reduce
from operator import sub

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pinnlib import MLP, Box, Constrained, Disc, Grid, Points, Problem, Resample, Term, train
from pinnlib._train.optimizers import Still

SQUARE, NOTCH = Box(x=(0, 1), y=(0, 1)), Box(x=(0.5, 1), y=(0.5, 1))
HOLE = Disc(x=0.25, y=0.5, radius=0.125)
BRACKET = SQUARE - NOTCH - HOLE


def sample(place, count=40_000):
    unit = np.random.default_rng(0).random((len(place.names), count))
    return {name: np.asarray(c) for name, c in place.expand(place.from_unit(unit)).items()}


def test_points_are_uniform_inside():
    points = sample(BRACKET)
    x, y = points["x"], points["y"]
    assert not ((x > 0.5) & (y > 0.5)).any() and np.hypot(x - 0.25, y - 0.5).min() > 0.1249
    assert np.mean(x > 0.5) == pytest.approx(0.25 / (0.75 - np.pi / 64), abs=0.01)


@pytest.mark.parametrize(
    ("shape", "volume", "area"),
    [
        (SQUARE, 1, 4),
        (BRACKET, 0.75 - np.pi / 64, 4 + np.pi / 4),
        (SQUARE - Disc(x=1, y=1, radius=0.5), 1 - np.pi / 16, 3 + np.pi / 4),
        (SQUARE - NOTCH - Box(x=(0.25, 0.5), y=(0.5, 2)), 0.625, 4),
        (Disc(x=1, y=2, radius=2) - Disc(x=1, y=2, radius=1.9), 0.39 * np.pi, 7.8 * np.pi),
        (Disc(x=0, y=0, radius=1).at(y=(0, 1)), np.pi / 2, np.pi + 2),
        (Disc(x=0, y=0, z=1, radius=2), 32 * np.pi / 3, 16 * np.pi),
        (Disc(x=0, z=(0, 3), y=0, radius=1, t=(0, 5)), 3 * np.pi, 8 * np.pi),
    ],
)
def test_boundary_points_and_normals_obey_the_divergence_theorem(shape, volume, area, float64):
    duration = 5 if shape.time else 1
    assert shape.measure == pytest.approx(duration * volume, rel=0.01)
    assert shape.boundary().measure == pytest.approx(duration * area, rel=0.01)
    points = sample(shape.boundary())
    for name in set(shape.names) - {"t"}:
        centred = points[name] - points[name].mean()
        assert area * np.mean(centred * points[f"n_{name}"]) == pytest.approx(
            volume, abs=0.015 * area
        )


def test_parts_of_the_boundary(float64):
    points = sample(BRACKET.boundary(HOLE), 100)
    np.testing.assert_allclose(points["x"] + 0.125 * points["n_x"], 0.25, atol=1e-14)
    points = sample(BRACKET.boundary(SQUARE))
    assert np.mean(points["x"] == 1) == pytest.approx(0.5 / 3, abs=0.01)
    assert sample(BRACKET.at(x=1))["y"].max() < 0.5001
    assert sample(BRACKET.boundary(HOLE).at(y=(0.5, 1)))["y"].min() >= 0.5


@given(st.floats(0.1, 0.9), st.floats(0.05, 0.6), st.integers(1, 50), st.floats(-6, 6))
def test_any_count_lands_in_the_shape_in_any_units(centre, radius, count, power):
    size = 10**power
    shape = Box(x=(0, size), y=(0, size)) - Disc(x=centre * size, y=0, radius=radius * size)
    for place in (shape, shape.boundary()):
        points = place.from_unit(np.random.default_rng(count).random((2, count)))
        assert len(points["x"]) == count
        assert np.hypot(points["x"] / size - centre, points["y"] / size).min() > radius - 1e-5


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_the_normal_derivative_on_points_redrawn_in_training(dtype):
    terms = {
        "pde": Term(BRACKET, lambda u_xx, u_yy: u_xx + u_yy - 4),
        "hole": Term(BRACKET.boundary(HOLE), lambda u_n: u_n + 0.25),
    }
    known = Constrained(MLP((2,)), u=lambda x, y: (x - 0.25) ** 2 + (y - 0.5) ** 2)
    options = {"points": {"hole": Grid(30)}, "rules": [Resample(1)], "dtype": dtype}
    solution = train(Problem(BRACKET, ["u"], terms), known, Still(), steps=3, **options)
    assert solution.history.total.max() < 1e-10
    assert BRACKET.contains(jax.device_get(solution.points["pde"])).all()
    with pytest.raises(ValueError, match=r"x=0\.25, y=0\.5, is outside the shape"):
        solution(x=[0, 0.25], y=0.5)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: HOLE - SQUARE, "no points"),
        (lambda: BRACKET.at(x=0.9, y=0.9), "no points"),
        (lambda: SQUARE - Disc(x=5, y=5, radius=1), "outside"),
        (lambda: SQUARE - Disc(x=0, z=0, radius=1), "no coordinate 'z'"),
        (lambda: SQUARE - BRACKET, "nothing cut out"),
        (lambda: SQUARE.boundary(HOLE), "no points"),
        (lambda: Disc(x=0, radius=1), "two or three"),
        (lambda: Disc(x=0, y=0, radius=-1), "radius"),
        (lambda: Box(t=(0, 1), x=(0, 1)).boundary(), "name each end"),
        (lambda: Problem(BRACKET, "u", {"a": Term(SQUARE, lambda u: u)}), "outside the shape"),
        (lambda: Problem(BRACKET, "u", {"a": Term(Points(x=1, y=1), lambda u: u)}), "Row 0"),
    ],
)
def test_slips(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()


def gaps(solid, points):
    """The distance from each point to the outline of a box or a disc, worked out by hand."""
    (x0, x1), (y0, y1) = solid.bounds.values()
    x, y = points["x"] - (x0 + x1) / 2, points["y"] - (y0 + y1) / 2
    if isinstance(solid, Disc):
        return abs(np.hypot(x, y) - (x1 - x0) / 2)
    return abs(np.maximum(abs(x) - (x1 - x0) / 2, abs(y) - (y1 - y0) / 2))


@given(st.lists(st.integers(0, 15), min_size=1, max_size=3, unique=True), st.booleans())
def test_a_parts_boundary_lies_on_that_part_and_on_no_other_wall(cells, with_disc):
    """Holes on a grid share their planes with each other, and notches with the outer walls."""
    outer = Box(x=(0, 7), y=(0, 7))
    corners = [(2 * (cell // 4), 2 * (cell % 4)) for cell in cells]
    holes = [Box(x=(x, x + 1), y=(y, y + 1)) for x, y in corners]
    holes += [Disc(x=3.5, y=3.5, radius=0.4)] * with_disc
    domain = reduce(sub, holes, outer)
    for part in (outer, *holes):
        points = sample(domain.boundary(part), 500)
        assert gaps(part, points).max() < 1e-12
        for other in (solid for solid in (outer, *holes) if solid is not part):
            assert np.mean(gaps(other, points) < 1e-12) == 0
    for place in (domain, domain.at(x=0), domain.at(y=2.5)):
        points = sample(place, 500)
        for x, y in corners:
            assert not (
                (abs(points["x"] - x - 0.5) < 0.49) & (abs(points["y"] - y - 0.5) < 0.49)
            ).any()


def test_a_notch_that_reaches_past_the_domain_has_only_its_own_walls():
    notch = Box(x=(0.5, 2), y=(0.5, 1))
    points = sample((SQUARE - notch).boundary(notch))
    assert (np.minimum(points["x"], points["y"]) == 0.5).all()
    assert np.mean(points["x"] == 0.5) == pytest.approx(0.5, abs=0.02)


def test_a_shape_that_runs_along_only_a_piece_of_a_wall_is_refused():
    with pytest.raises(ValueError, match="only a piece of a wall"):
        SQUARE.boundary(Box(x=(0, 0.5), y=(0, 1)))
    assert set(sample(SQUARE.boundary(Box(x=(0.5, 1), y=(-1, 2))))["x"]) == {1}
