import os
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest

from pinnlib import MLP, Constrained, gallery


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


CLOSED_FORMS = {
    "poisson": (gallery.poisson(2.5), lambda x: jnp.sin(2.5 * np.pi * x)),
    "wang": (gallery.wang_poisson(2.5), lambda x: jnp.sin(2.5 * np.pi * x)),
    "cubic": (gallery.cubic(2), lambda x: 2 * x**3),
    "heat": (gallery.heat(), lambda t, x: jnp.cos(3 * np.pi * x) * jnp.exp(-0.45 * np.pi**2 * t)),
    "nonlinear": (gallery.nonlinear(), lambda t, x: jnp.sin(x + t)),
    "wave": (
        gallery.wave(),
        lambda t, x: sum(
            jnp.sin(k * np.pi * x) * jnp.cos(2 * k * np.pi * t) / k**0.5 for k in (1, 4)
        ),
    ),
}


@pytest.mark.parametrize("name", CLOSED_FORMS)
def test_closed_forms_satisfy_every_term_and_equal_the_reference(name, untrained):
    case, formula = CLOSED_FORMS[name]
    solution = untrained(case.problem, Constrained(MLP((1,)), u=formula))
    assert solution.history.total[0] < 1e-16 and case.error(solution) < 1e-12
