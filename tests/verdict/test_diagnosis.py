"""Each failure that the book stages, on a smaller budget, and the cause that it must be given."""

import re
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from pinnlib import (
    LBFGS,
    MLP,
    RAD,
    Box,
    Constrained,
    GaussNewton,
    Points,
    Problem,
    Resample,
    Scaled,
    Term,
    diagnose,
    gallery,
    march,
    solve,
    train,
    untrained,
)
from pinnlib._methods.stages import Deadline
from pinnlib._solve.trainer import Trainer

NEWTON, DEEP, SQUARE = GaussNewton(scale_rows=True), MLP((20, 20, 20)), Box(t=(0, 1), x=(0, 1))


def adam(problem, network=DEEP, steps=4000, rate=5e-3, **options):
    problem = getattr(problem, "problem", problem)
    method = optax.adam(optax.cosine_decay_schedule(rate, steps))
    return train(problem, network, method, steps=steps, dtype="float32", **options)


def descent(network, rate=1e-5, steps=20_000):
    with warnings.catch_warnings(action="ignore"):
        return train(gallery.wang_poisson().problem, network, optax.sgd(rate), steps=steps)


def two_tones():
    box = Box(x=(0, 1))
    target = lambda u, x: u - jnp.sin(2 * jnp.pi * x) - 0.3 * jnp.sin(24 * jnp.pi * x)
    return Problem(box, ["u"], {"fit": Term(box, target)})


def in_kelvin():
    box = Box(x=(0, 0.01))
    terms = {
        "heat": Term(box, lambda u_xx: 45 * u_xx + 1e9),
        "ends": Term(Points(x=[0, 0.01]), lambda u: u - 293),
    }
    return Problem(box, ["u"], terms)


def readings(noise):
    box, t = Box(t=(0, 2)), np.linspace(0, 2, 40)
    data = Points(t=t, seen=np.exp(-t) + np.random.default_rng(0).normal(0, 0.05, 40))
    terms = {
        "decay": Term(box, lambda u, u_t, k: u_t + k * u),
        "data": Term(data, lambda u, seen: u - seen, noise=noise),
    }
    problem = Problem(box, ["u"], terms, unknowns={"k": 2})
    return train(problem, MLP((8,)), GaussNewton(), steps=60, weights={"data": 1})


def allen_cahn():
    options = {"points": {"pde": 1024}, "weights": {"start": 100}, "rules": [Resample(10)]}
    return adam(gallery.periodic_allen_cahn(512), Scaled(DEEP, harmonics=5), **options)


FAILURES = {
    "first_pinn": (
        "unresolved regions",
        lambda: adam(gallery.burgers(), steps=8000, points={"pde": 500}),
    ),
    "ntk, the ends": ("unbalanced terms", lambda: descent(gallery.wang_network())),
    "ntk, a ripple": ("spectral bias", lambda: adam(two_tones(), MLP((50,)), rate=2e-3)),
    "activations": (
        "no curvature",
        lambda: descent(gallery.wang_network(activation="relu"), steps=9),
    ),
    "depth": ("too large a step", lambda: descent(gallery.wang_network((32,) * 5), steps=10_000)),
    "optimizers, too fast": ("too large a step", lambda: descent(gallery.wang_network(), 1.0)),
    "optimizers, too slow": ("unfinished", lambda: adam(gallery.heat(1), steps=150, rate=2e-3)),
    "second_order": (
        "rounding error",
        lambda: train(gallery.poisson(1).problem, DEEP, LBFGS(), steps=5000, dtype="float32"),
    ),
    "beyond_poisson": (
        "contradictory terms",
        lambda: train(
            gallery.nonlinear(consistent=False).problem, MLP((12, 12)), GaussNewton(), steps=60
        ),
    ),
    "loss_weights": (
        "unbalanced terms",
        lambda: adam(
            gallery.hot_edge(),
            steps=1500,
            rate=1e-3,
            weights=dict.fromkeys(["top", "bottom", "left", "right"], 0.25),
        ),
    ),
    "adaptive_weights": (
        "unbalanced terms",
        lambda: adam(gallery.wave(), rules=[Resample(1)], points={"pde": 300}),
    ),
    "sampling": (
        "unresolved regions",
        lambda: train(
            gallery.burgers(0.02).problem,
            MLP((12, 12)),
            GaussNewton(),
            steps=100,
            points={"pde": 100},
        ),
    ),
    "inverse": (
        "not determined",
        lambda: train(gallery.reaction_rate().problem, MLP((12, 12)), NEWTON, steps=80),
    ),
    "inverse, hidden noise": ("noisy data", lambda: readings(None)),
    "inverse, much noise": ("noisy data", lambda: readings(0.05)),
    "boosting, a layer": (
        "a narrow feature",  # its source
        lambda: adam(gallery.interior_layer(), points={"pde": 512}),
    ),
    "boosting, decay": (
        "trivial solution",
        lambda: adam(gallery.reaction_diffusion(), points={"pde": 512}),
    ),
    "advection": ("trivial solution", lambda: adam(gallery.advection_diffusion(100), MLP((8,)))),
    "advection, a wave": (
        "late times fitted first",
        lambda: adam(gallery.convection(), points={"pde": 1000}),
    ),
    "causal": ("late times fitted first", allen_cahn),
    "chaos": (
        "trivial solution",
        lambda: adam(gallery.lorenz(), Scaled(DEEP, scales=dict.fromkeys("xyz", 10))),
    ),
    "your_problem": ("poor scaling", lambda: adam(in_kelvin(), steps=1000)),
}


@pytest.mark.parametrize("chapter", FAILURES)
def test_each_staged_failure_is_named_among_the_first_two_causes(chapter):
    cause, stage = FAILURES[chapter]
    assert cause in diagnose(stage()).causes[:2]


def test_a_good_solution_has_no_findings():
    diagnosis = diagnose(train(gallery.poisson(1).problem, MLP((10, 10)), NEWTON, steps=40))
    assert diagnosis.causes == [] and str(diagnosis).startswith("Trusted")


def test_a_march_is_reported_in_text_and_one_figure():
    problem = gallery.convection(10).problem
    diagnosis = diagnose(march(problem, MLP((4,)), optax.adam(1e-3), windows=2, steps=20))
    assert all(
        f.evidence in str(diagnosis) and f.chapter in str(diagnosis) for f in diagnosis.findings
    )
    assert diagnosis.findings and len(diagnosis.plot()) == 3


def test_advice_leaves_out_what_the_run_has_used():
    options = {"steps": 1500, "points": {"pde": 200}, "rules": [RAD(period=500)]}
    assert "RAD" not in str(diagnose(adam(gallery.burgers(), **options)))


@pytest.mark.parametrize("windows", [1, 3])
def test_advice_after_solve_is_advice_that_its_user_can_take(windows, monkeypatch):
    problem = gallery.burgers().problem
    trainer = Trainer(problem, 0, Deadline(None), None)
    starved = march(problem, trainer.network, NEWTON, windows=windows, steps=6, points={"pde": 300})
    monkeypatch.setattr("pinnlib._solve.strategy.Strategy.best_effort", lambda _: starved)
    text = str(diagnose(solve(problem, throw=False)))
    assert "max_seconds=" in text
    assert not re.search("GaussNewton|RAD|[Mm]arch|handover|noise", text)
    assert all(float(gap) > 1 for gap in re.findall(r"is (\S+) times that in training", text))


def test_a_shock_is_named():
    box = Box(t=(0, 1), x=(-1, 1))
    terms = {
        "flux": Term(box, lambda u, q: q - u**2 / 2),
        "balance": Term(box, lambda u_t, q_x: u_t + q_x),
        "start": Term(box.at(t=0), lambda u, x: u - (x < 0)),
    }
    front = lambda t, x: jax.nn.sigmoid(200 * (0.3 * t - x))
    guess = Constrained(MLP((2,)), u=front, q=lambda t, x: front(t, x) ** 2 / 2)
    diagnosis = diagnose(untrained(Problem(box, ["u", "q"], terms), guess))
    assert diagnosis.causes == ["a shock"] and "viscosity" in str(diagnosis)
    viscous = gallery.burgers().problem
    assert "a shock" not in diagnose(untrained(viscous, Constrained(MLP((2,)), u=front))).causes
