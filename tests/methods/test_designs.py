import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import qmc

from pinnlib import LHS, Grid, Halton, Hammersley, Points, Random, Sobol, gallery
from pinnlib._train.batch import draw_points

RNG = lambda: np.random.default_rng(0)
PROBLEM = gallery.burgers().problem


@pytest.mark.parametrize(
    ("design", "expected"),
    [
        (Halton(3), [[1 / 2, 1 / 4, 3 / 4], [1 / 3, 2 / 3, 1 / 9]]),
        (Hammersley(3), [[1 / 4, 2 / 4, 3 / 4], [1 / 2, 1 / 4, 3 / 4]]),
        (Sobol(3), [[3 / 4, 1 / 4, 3 / 8], [1 / 4, 3 / 4, 3 / 8]]),
        (Grid(5), [[0, 1, 0, 1], [0, 0, 1, 1]]),
    ],
)
def test_first_points(design, expected):
    np.testing.assert_allclose(design.unit(2, RNG()), expected)


@given(st.integers(1, 70), st.integers(1, 4))
def test_a_latin_hypercube_has_one_point_in_every_slice(count, dimension):
    for axis in LHS(count).unit(dimension, RNG()):
        np.testing.assert_allclose(np.sort(axis), (np.arange(count) + 0.5) / count)


@given(st.sampled_from([Random, LHS, Halton, Hammersley, Sobol]), st.integers(1, 70))
def test_designs_fill_their_place_with_distinct_points(kind, count):
    drawn = draw_points(PROBLEM, {"pde": kind(count), "left": kind(count)}, RNG())
    Points(**drawn["pde"]).require_within(PROBLEM.domain, "pde")
    assert len(set(drawn["pde"]["x"])) == len(set(drawn["left"]["t"])) == count
    assert (drawn["left"]["x"] == -1).all()


@pytest.mark.parametrize("kind", [Halton, Hammersley, Sobol])
def test_sequences_are_more_even_than_chance(kind):
    unevenness = lambda design: qmc.discrepancy(design.unit(2, RNG()).T)
    assert unevenness(kind(500)) < unevenness(Random(500)) / 10
