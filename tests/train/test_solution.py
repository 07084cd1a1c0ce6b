import numpy as np
import pytest

from pinnlib import MLP, Constrained, gallery


@pytest.fixture(scope="module")
def known(untrained):
    return untrained(gallery.burgers(0.5).problem, Constrained(MLP((2,)), u=lambda t, x: t * x**3))


@pytest.mark.parametrize("size", [0, 1, 300, 9000])
def test_coordinates_broadcast_in_full_precision(known, size):
    t, x = np.array([[0.1], [1 / 3]]), np.linspace(-1, 1, size)
    np.testing.assert_allclose(known(t=t, x=x)["u"], t * x**3, rtol=1e-14, strict=True)


def test_evaluate_takes_derivatives_constants_and_tuples(known):
    assert known.evaluate(lambda u_xx, nu: -nu * u_xx, t=1, x=0.5) == -1.5
    assert known.evaluate(lambda u_tx, x: (u_tx, x), t=0, x=1) == (3, 1)


def test_outside_the_domain_only_on_request(known):
    with pytest.raises(ValueError, match=r"'t' holds 2\.0 in row 1.*extrapolate=True"):
        known(t=[1, 2], x=1)
    assert known(t=2, x=1, extrapolate=True)["u"] == 2


@pytest.mark.parametrize(
    ("coordinates", "message"),
    [
        ({"t": 0}, "coordinate 'x'"),
        ({"t": 0, "x": 0, "y": 0}, "no coordinate 'y'"),
        ({"t": [0, 1], "x": [0, 0, 0]}, "do not broadcast"),
        ({"t": 0, "x": np.nan}, "finite"),
    ],
)
def test_bad_coordinates(known, coordinates, message):
    with pytest.raises(ValueError, match=message):
        known(**coordinates)
