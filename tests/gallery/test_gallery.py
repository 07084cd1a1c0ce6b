import os
from functools import partial
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
from scipy.io import loadmat

from pinnlib import MLP, Constrained, check, gallery
from pinnlib.gallery.solvers import etdrk4


@pytest.mark.parametrize("nu", [0.01 / np.pi, 0.1, 1.0])
def test_cole_hopf_satisfies_the_equation_and_its_conditions(nu):
    u = lambda t, x: gallery.cole_hopf(t, x, nu)
    t, x, h = np.array([[0.1], [0.5], [0.9]]), np.array([-0.6, 0.002, 0.01, 0.9]), 1e-5
    u_t, u_x = (u(t + h, x) - u(t - h, x)) / (2 * h), (u(t, x + h) - u(t, x - h)) / (2 * h)
    u_xx = (u(t, x + h) - 2 * u(t, x) + u(t, x - h)) / h**2
    np.testing.assert_allclose(u_t + u(t, x) * u_x, nu * u_xx, rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(u(0, x), -np.sin(np.pi * x), atol=1e-14)
    np.testing.assert_allclose(u(t, [-1, 1]), 0, atol=1e-13)


@pytest.mark.parametrize(
    ("file", "make", "keys", "tolerance"),
    [
        ("Burgers.npz", gallery.burgers, ("t", "x", "usol"), 1e-10),
        ("usol_D_0.001_k_5.mat", gallery.allen_cahn, ("t", "x", "u"), 2e-4),  # the file's own error
        ("KdV.mat", gallery.kdv, ("tt", "x", "uu"), 1e-5),
        (
            "ks_chaotic.mat",
            lambda: gallery.kuramoto_sivashinsky("chaotic"),
            ("t", "x", "usol"),
            1e-7,
        ),
    ],
)
def test_references_match_published_files(file, make, keys, tolerance):
    if not (folder := os.environ.get("PINNLIB_REFERENCE_DATA")):
        pytest.skip("set PINNLIB_REFERENCE_DATA to the folder that contributing.md describes")
    data = (np.load if file.endswith("npz") else loadmat)(Path(folder, file))
    t, x, u = (data[key].squeeze() for key in keys)
    ours = make().reference(t=t[:, None], x=x)
    assert gallery.relative_error(ours, u if len(u) == len(t) else u.T) < tolerance


def test_relative_error_refuses_to_broadcast():
    assert gallery.relative_error(np.array([3.0, 5.0]), np.array([3.0, 4.0])) == 0.2
    with pytest.raises(ValueError, match="Shapes differ"):
        gallery.relative_error(np.ones((3, 1)), np.ones(3))


ROOT = np.hypot(5, np.pi)
CLOSED_FORMS = {
    "poisson": (gallery.poisson(2.5), lambda x: jnp.sin(2.5 * np.pi * x)),
    "wang": (gallery.wang_poisson(2.5), lambda x: jnp.sin(2.5 * np.pi * x)),
    "cubic": (gallery.cubic(2), lambda x: 2 * x**3),
    "heat": (gallery.heat(), lambda t, x: jnp.cos(3 * np.pi * x) * jnp.exp(-0.45 * np.pi**2 * t)),
    "nonlinear": (gallery.nonlinear(), lambda t, x: jnp.sin(x + t)),
    "diffusion": (gallery.diffusion(), lambda t, x: jnp.exp(-t) * jnp.sin(np.pi * x)),
    "singular": (
        gallery.singular_perturbation(0.1),
        lambda x: 1 - jnp.cosh(10 * x - 5) / np.cosh(5),
    ),
    "boundary layer": (
        gallery.boundary_layer(0.1),
        lambda x, y: jnp.sin(np.pi * y) * jnp.exp(5 * x) * jnp.sinh(ROOT * (1 - x)) / np.sinh(ROOT),
    ),
    "interior layer": (
        gallery.interior_layer(0.01),
        lambda x, y: jnp.arctan(100 * (1 - jnp.sqrt(x**2 + y**2))),
    ),
    "advection": (gallery.advection_diffusion(3), lambda x: jnp.expm1(3 * x) / np.expm1(3)),
    "convection": (gallery.convection(7, exact_period=False), lambda t, x: jnp.sin(x - 7 * t)),
    "reaction": (
        gallery.reaction(2, exact_period=False),
        lambda t, x: 1 / (1 + jnp.expm1(8 * (x / np.pi - 1) ** 2) * jnp.exp(-2 * t)),
    ),
    "linear KS": (
        gallery.kuramoto_sivashinsky("linear"),
        lambda t, x: -jnp.sin(np.pi * x) * jnp.exp((0.5 * np.pi**2 - 0.005 * np.pi**4) * t),
    ),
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
    assert solution.history.total[0] < 1e-16 and case.error(solution) < (
        1e-9 if "KS" in name else 1e-12
    )


@pytest.mark.parametrize(
    ("make", "finer"),
    [
        (gallery.allen_cahn, {"modes": 4000, "steps": 2400}),
        (gallery.kdv, {"modes": 2048, "steps": 8000}),
        (gallery.reaction_diffusion, {"steps": 2400}),
        (gallery.periodic_allen_cahn, {"modes": 16384, "steps": 800}),
        (gallery.lorenz, {"tolerance": 3e-14}),
        *[(partial(gallery.kuramoto_sivashinsky, f), {"refine": 2}) for f in ("regular", "unit")],
    ],
)
def test_computed_references_have_converged(make, finer):
    assert gallery.relative_error(make().exact, make(**finer).exact) < 1e-6


@pytest.mark.parametrize("make", [gallery.allen_cahn, gallery.kdv, gallery.reaction_diffusion])
def test_computed_references_satisfy_their_equations(make):
    case, h = make(), 1e-3
    t, x = np.meshgrid([0.3, 0.77], [0.11, 0.52, 0.9])
    u = lambda dt=0, dx=0: case.reference(t=t + dt * h, x=x + dx * h)
    known = (
        {
            "u": u(),
            "u_t": (u(dt=0.1) - u(dt=-0.1)) / (0.2 * h),
            "u_x": (u(dx=0.1) - u(dx=-0.1)) / (0.2 * h),
            "u_xx": (u(dx=1) - 2 * u() + u(dx=-1)) / h**2,
            "u_xxx": (u(dx=2) - 2 * u(dx=1) + 2 * u(dx=-1) - u(dx=-2)) / (2 * h**3),
        }
        | case.problem.constants
        | gallery.KDV_COEFFICIENTS
    )
    arguments = {name: known[name] for name in case.problem.expressions["pde"].formula.names}
    assert (
        np.abs(case.problem.terms["pde"].residual(**arguments)).max()
        < 1e-2 * np.abs(known["u_t"]).max()
    )


def test_the_reaction_rate_reference_matches_finite_differences():
    x, h = np.linspace(0, 1, 1001)[1:-1], 1e-3
    second = (np.eye(999, k=1) - 2 * np.eye(999) + np.eye(999, k=-1)) / h**2
    u = np.linalg.solve(0.01 * second - np.diag(gallery.true_rate(x)), np.sin(2 * np.pi * x))
    assert gallery.relative_error(u, gallery.reaction_rate().reference(x=x)) < 1e-5


def test_the_hot_edge_reference_is_the_fourier_series():
    case, k = gallery.hot_edge(), np.pi * np.arange(1, 400, 2)[:, None]
    x, y = case.grid["x"], case.grid["y"]
    sinh_ratio = np.exp(k * (y - 1)) * np.expm1(-2 * k * y) / np.expm1(-2 * k)
    np.testing.assert_allclose(
        case.exact, (4 * np.sin(k * x) / k * sinh_ratio).sum(axis=0), atol=1e-13
    )


def test_a_missed_layer_costs_its_true_share_of_the_error(untrained):
    case = gallery.singular_perturbation(1e-4)
    flat = untrained(case.problem, Constrained(MLP((1,)), u=lambda x: 1 + 0 * x))
    assert case.error(flat) == pytest.approx(1e-2, rel=0.02) and case.max_error(flat) == 1


def test_etdrk4_is_of_fourth_order():
    start = np.array([0.1])
    logistic = lambda steps: etdrk4(np.array([3.0]), lambda v: -3 * v**2, start, 1, steps, 1)[-1, 0]
    errors = [abs(logistic(steps) - 1 / (1 + 9 * np.exp(-3))) for steps in (40, 80)]
    assert 14 < errors[0] / errors[1] < 18


def test_the_usual_allen_cahn_grid_is_not_converged():
    coarse, fine = gallery.periodic_allen_cahn(512), gallery.periodic_allen_cahn()
    assert 1e-5 < gallery.relative_error(coarse.exact, fine.exact) < 2e-5


def test_the_sampled_flows_follow_the_references():
    state, flow = np.ones(3), gallery.lorenz_flow()
    for _ in range(50):
        state = flow.step(state)
    np.testing.assert_allclose(state, gallery.lorenz(1).reference(1.0), rtol=1e-4)
    reference, flow = gallery.kuramoto_sivashinsky("unit", 5).reference, gallery.ks_flow()
    state = reference(0, x := np.arange(32) * 22 / 32)
    for _ in range(20):
        state = flow.step(state)
    assert gallery.relative_error(state, reference(5, x)) < 5e-3


def test_the_sod_tube_has_the_published_states_and_conserves_mass_and_momentum():
    reference, x = gallery.sod_tube().reference, (np.arange(100_000) + 0.5) / 100_000
    # Toro, Riemann Solvers and Numerical Methods for Fluid Dynamics, test 1.
    expected = [[0.42632, 0.26557], [0.92745] * 2, [0.30313] * 2]
    np.testing.assert_allclose(reference(0.2, np.array([0.6, 0.8])), expected, atol=1e-5)
    rho, u, _ = reference(0.2, x)
    np.testing.assert_allclose([rho.mean(), (rho * u).mean()], [0.5625, 0.9 * 0.2], atol=1e-5)


def test_the_linear_form_of_kuramoto_sivashinsky_has_its_closed_form():
    case, rate = gallery.linear_ks(3), 0.5 * np.pi**2 - 0.005 * np.pi**4
    wave = lambda t, x: -jnp.exp(rate * t) * jnp.sin(jnp.pi * (x - 3 * t))
    assert check(case.problem, u=wave)
    np.testing.assert_allclose(case.exact, wave(**case.grid), atol=1e-3)


def test_the_stiff_form_decays_as_its_one_wave_does():
    reference = gallery.kuramoto_sivashinsky("stiff").reference
    assert reference(0.02, -0.5) == pytest.approx(np.exp(0.02 * (np.pi**2 - np.pi**4)), rel=1e-3)


def test_states_that_cannot_be_evenly_spaced_are_refused():
    with pytest.raises(ValueError, match="multiple of 4"):
        etdrk4(np.zeros(1), np.negative, np.ones(1), 1.0, steps=10, keep=4)
