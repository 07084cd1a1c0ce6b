"""The stored studies of the chapter on causal training, with its own networks and budgets."""

from collections.abc import Callable
from typing import Any

import optax

from pinnlib import MLP, CausalWeights, Problem, Resample, Scaled, Solution, gallery, train

STEPS = 30_000
POINTS = 1_024


def fit(
    problem: Problem, network: Any, rule: CausalWeights, steps: int, **options: Any
) -> Solution:
    adam = optax.adam(optax.cosine_decay_schedule(1e-2, steps), b2=0.99)
    rules = [Resample(period=10, lattice=True), rule]
    options |= {"dtype": "float32", "progress": False}
    return train(problem, network, adam, steps=steps, rules=rules, **options)


def causal_epsilon(study: Callable[..., Any]) -> None:
    """Allen-Cahn, for several values of ε. At zero, every weight is one."""
    case = gallery.periodic_allen_cahn()
    network = Scaled(MLP((24, 24, 24)), harmonics=5)
    options = {"points": {"pde": POINTS, "start": 128}, "weights": {"start": 100}}

    def run(seed: int, epsilon: float) -> Solution:
        rule = CausalWeights(epsilon, start=False)
        return fit(case.problem, network, rule, STEPS, seed=seed, **options)

    study(run, {"error": case.error}, seeds=3, epsilon=[0, 1, 10, 100])


def causal_reaction(study: Callable[..., Any]) -> None:
    """The reaction equation, with and without causal weights, for two weights of the start."""
    case = gallery.reaction(10, exact_period=False)

    def run(seed: int, start: float, weights: str) -> Solution:
        rule = CausalWeights(patience=STEPS // 200) if weights == "causal" else CausalWeights(0.0)
        options = {"points": {"pde": POINTS}, "weights": {"start": start}, "seed": seed}
        return fit(case.problem, MLP((20, 20, 20)), rule, STEPS // 2, **options)

    study(run, {"error": case.error}, seeds=3, start=[1, 100], weights=["none", "causal"])


PROTOCOLS = (causal_epsilon, causal_reaction)
