"""Tuned runs for the accuracy benchmark. Each sees a problem and a seed, and never a reference."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from pinnlib import (
    MLP,
    RAD,
    Boosted,
    Constrained,
    GaussNewton,
    Points,
    Problem,
    Resample,
    Solution,
    Term,
    train,
    train_and_settle,
)
from pinnlib._methods.boosting import matching_rho
from pinnlib._networks.jets import Jet
from pinnlib._networks.network import Network


def sampling(problem: Problem, points: int, pool: int) -> dict[str, Any]:
    edges = [n for n, t in problem.terms.items() if n != "pde" and not isinstance(t.place, Points)]
    rules = [RAD(period=1, pool=pool, lattice=True), Resample(1, edges, lattice=True)]
    return {"points": {"pde": points}, "rules": rules, "progress": False}


def gauss_newton(problem: Problem, seed: int, network: Any, points: int, steps: int) -> Solution:
    optimizer, options = GaussNewton(scale_rows=True), sampling(problem, points, pool=8)
    return train_and_settle(problem, network, optimizer, steps=steps, seed=seed, **options)


def positive_rate(problem: Problem, seed: int) -> Solution:
    """Eight readings do not determine k(x). Knowing that a rate is positive narrows it down."""
    network = Constrained(MLP((12, 12)), k=lambda k: jax.nn.softplus(k))
    return train(
        problem, network, GaussNewton(), steps=200, seed=seed, **sampling(problem, 128, 20)
    )


def continued_then_boosted(
    seed: int, network: MLP, path: Sequence[Problem], **options: Any
) -> Solution:
    """Follow the solution along ever harder problems, then add one boosting stage on the last."""
    solution: Any = network
    for i, problem in enumerate(path):
        optimizer = GaussNewton(scale_rows=True, damping=1e-6 if i else 1)
        solution = train(problem, solution, optimizer, seed=100 * seed + i, **options)
    stage = Boosted(solution, network, min(1, matching_rho(solution, network, seed + 1000)))
    boosted = train(path[-1], stage, GaussNewton(scale_rows=True), seed=seed + 1000, **options)
    boosted.history.snapshots[0] = solution  # so that the stage's own gain can be reported
    return boosted


def boundary_layer(problem: Problem, seed: int) -> Solution:
    path = [problem.replace(constants={"eps": eps}) for eps in np.geomspace(0.1, 1e-3, 5)]
    options = sampling(problem, 1200, pool=30)
    return continued_then_boosted(seed, MLP((10,) * 3, first_gain=2), path, steps=60, **options)


def reaction_diffusion(problem: Problem, seed: int) -> Solution:
    path = [problem.replace(constants=problem.constants | {"rho": rho}) for rho in (0, 2, 4, 6)]
    options = sampling(problem, 1000, pool=8)
    return continued_then_boosted(seed, MLP((10,) * 3, first_gain=2), path, steps=60, **options)


class Stretched(Network):
    """A network that also sees asinh(d/ε), for each distance d from a layer."""

    distances: Callable[[Any], Any]
    eps: float
    network: Any = MLP((10,) * 3)

    def init(self, rng: np.random.Generator, inputs: int, outputs: int) -> "Stretched":
        more = len(self.distances(np.zeros(inputs)))
        return Stretched(self.distances, self.eps, self.network.init(rng, inputs + more, outputs))

    def push(self, jet: Jet) -> Jet:
        stretch = lambda z: jnp.arcsinh(self.distances((z + 1) / 2) / self.eps) / -np.log(self.eps)
        return self.network.push(Jet.stack([jet, jet.through(stretch)]))


def boosted_in_layer(
    problem: Problem, seed: int, distances: Callable[[Any], Any], layer: Points, points: int
) -> Solution:
    """A plain stage that sees no layer, then a stretched one with points graded into the layer."""
    optimizer, options = GaussNewton(scale_rows=True), sampling(problem, points, pool=4)
    plain = train(problem, MLP((4,)), optax.adam(1e-2), steps=500, seed=seed, progress=False)
    terms = problem.terms | {"layer": Term(layer, problem.terms["pde"].residual)}
    stage = Boosted(plain, Stretched(distances, float(problem.constants["eps"])))
    boosted = train(problem.replace(terms=terms), stage, optimizer, steps=300, seed=seed, **options)
    boosted.history.snapshots[0] = plain
    return boosted


def singular_perturbation(problem: Problem, seed: int) -> Solution:
    """An equation of this kind has its layers at the ends."""
    distance = np.geomspace(problem.constants["eps"] / 20, 0.5, 200)
    layer = Points(x=np.append(distance, 1 - distance))
    return boosted_in_layer(problem, seed, lambda x: jnp.append(x, 1 - x), layer, 256)


def interior_layer(problem: Problem, seed: int) -> Solution:
    """The source term peaks on the unit circle, so that is where the layer is."""
    rng, eps = np.random.default_rng(seed), problem.constants["eps"]
    radius = 1 + eps * np.sinh(rng.uniform(-1, 1, 1500) * np.arcsinh(0.2 / eps))
    angle = rng.uniform(0, np.pi / 2, 1500)
    x, y = radius * np.cos(angle), radius * np.sin(angle)
    inside = np.maximum(x, y) < 1
    distance = lambda z: 1 - jnp.sqrt(z @ z + 1e-12)[None]
    return boosted_in_layer(problem, seed, distance, Points(x=x[inside], y=y[inside]), 1000)
