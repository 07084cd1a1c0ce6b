import os
from pathlib import Path

import numpy as np
import pytest

from pinnlib import gallery


@pytest.mark.parametrize("nu", [0.01 / np.pi, 0.1, 1.0])
def test_cole_hopf_satisfies_the_equation_and_its_conditions(nu):
    u = lambda t, x: gallery.cole_hopf(t, x, nu)
    t, x, h = np.array([[0.1], [0.5], [0.9]]), np.array([-0.6, 0.002, 0.01, 0.9]), 1e-5
    u_t, u_x = (u(t + h, x) - u(t - h, x)) / (2 * h), (u(t, x + h) - u(t, x - h)) / (2 * h)
    u_xx = (u(t, x + h) - 2 * u(t, x) + u(t, x - h)) / h**2
    np.testing.assert_allclose(u_t + u(t, x) * u_x, nu * u_xx, rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(u(0, x), -np.sin(np.pi * x), atol=1e-14)
    np.testing.assert_allclose(u(t, [-1, 1]), 0, atol=1e-13)


def test_cole_hopf_matches_the_published_file():
    if not (folder := os.environ.get("PINNLIB_REFERENCE_DATA")):
        pytest.skip(
            "set PINNLIB_REFERENCE_DATA to a folder with Burgers.npz of lu-group/pinn-sampling"
        )
    data = np.load(Path(folder, "Burgers.npz"))
    ours = gallery.burgers().reference(t=data["t"].T, x=data["x"])
    assert gallery.relative_error(ours, data["usol"]) < 1e-10


def test_relative_error_refuses_to_broadcast():
    assert gallery.relative_error(np.array([3.0, 5.0]), np.array([3.0, 4.0])) == 0.2
    with pytest.raises(ValueError, match="Shapes differ"):
        gallery.relative_error(np.ones((3, 1)), np.ones(3))
