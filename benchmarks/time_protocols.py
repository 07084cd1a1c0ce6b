"""The stored studies of the part on time and chaos."""

from collections.abc import Callable
from typing import Any

import numpy as np
import optax

from pinnlib import (
    MLP,
    RAD,
    CausalWeights,
    GaussNewton,
    ModifiedMLP,
    Resample,
    Scaled,
    Solution,
    gallery,
    march,
    train,
)


def causal(study: Callable[..., Any]) -> None:
    """Allen-Cahn, with and without causal weights, for three networks and two optimisers."""
    cases = {exact: gallery.periodic_allen_cahn(exact_period=exact) for exact in (True, False)}

    def run(seed: int, optimizer: str, network: str, weights: str) -> Solution:
        problem, epsilon = cases[network != "no features"].problem, 100 * (weights == "causal")
        widths = (24,) * 3 if optimizer == "Adam" else (12,) * 3
        built = Scaled((ModifiedMLP if network == "modified" else MLP)(widths), harmonics=5)
        options: dict[str, Any] = {"points": {"pde": 1024, "start": 128}, "seed": seed}
        if optimizer == "Adam":
            method: Any = optax.adam(optax.cosine_decay_schedule(1e-2, 30_000), b2=0.99)
            rules = [Resample(10, lattice=True), CausalWeights(epsilon, start=False)]
            options |= {"steps": 30_000, "weights": {"start": 100}, "dtype": "float32"}
        else:
            method, edges = GaussNewton(scale_rows=True), list(problem.terms)[1:]
            rules = [RAD(period=1, pool=4, lattice=True), Resample(1, edges, lattice=True)]
            rules.append(CausalWeights(epsilon, period=1, start=False))
            options |= {"steps": 500}
        return train(problem, built, method, rules=rules, progress=False, **options)

    study(
        run,
        {"error": cases[True].error},
        seeds=3,
        optimizer=["Adam", "Gauss-Newton"],
        network=["no features", "MLP", "modified"],
        weights=["none", "causal"],
    )


def causal_windows(study: Callable[..., Any]) -> None:
    """Rout's experiment: the causal paper's set-up for Kuramoto-Sivashinsky, with other numbers.

    The kind of network, the weights, the values of ε and the ten windows are the paper's. To fit on
    a CPU, the width and the points are an eighth of its own, and a window has 30,000 steps where
    it allows a million. Adam's rate is higher, so that the paper's own form trains in those.
    The paper also moves to the next ε after 200,000 steps, which no window here reaches.
    """
    cases = {form: gallery.kuramoto_sivashinsky(form) for form in ("regular", "stiff")}
    steps, network = 30_000, Scaled(ModifiedMLP((32,) * 3), harmonics=5)

    def run(seed: int, form: str) -> Solution:
        return march(
            cases[form].problem,
            network,
            optax.adam(optax.cosine_decay_schedule(5e-3, steps), b2=0.99),
            windows=10,
            warm_start=False,
            steps=steps,
            points={"pde": 256, "start": 64},
            weights={"start": 1000},
            rules=[Resample(period=10, lattice=True), CausalWeights()],
            dtype="float32",
            seed=seed,
            progress=False,
        )

    def error(solution: Solution) -> float:
        return next(c for c in cases.values() if c.problem is solution.problem).error(solution)

    def first(solution: Solution) -> Solution:
        return solution.windows[0].solution

    measures = {
        "error": error,
        "start loss": lambda s: first(s).history.losses["start"][-1],
        "equation loss": lambda s: first(s).history.losses["pde"][-1],
        "least weight": lambda s: np.min(first(s).batch.point_weights["pde"]),
    }
    study(run, measures, seeds=1, form=list(cases))


PROTOCOLS = (causal, causal_windows)
