"""The long runs of Wang, Yu and Perdikaris (2022) and of the TU Delft reproduction."""

from collections.abc import Callable
from typing import Any

import optax

from pinnlib import (
    MLP,
    NTKWeights,
    Resample,
    Scaled,
    Solution,
    drift,
    gallery,
    tangent_kernel,
    train,
)

POISSON, STEPS, RATE = gallery.wang_poisson(4), 40_000, 1e-5
OPTIONS: dict[str, Any] = {"dtype": "float32", "progress": False}

OPTIMIZERS: dict[str, Callable[[Any], Any]] = {
    "descent": optax.sgd,
    "momentum 0.001": lambda rate: optax.sgd(rate, momentum=1e-3),
    "momentum 0.9": lambda rate: optax.sgd(rate, momentum=0.9),
    "AdaGrad": optax.adagrad,
    "Adam": optax.adam,
    "descent + L2": lambda rate: optax.chain(
        # The gradient of 1.5 ‖W‖², for the last layer's weights alone.
        optax.add_decayed_weights(3.0, mask=[False, False, True, False]),
        optax.sgd(rate),
    ),
}


def schedule(rate: float, decay: bool) -> Any:
    return optax.exponential_decay(rate, 1000, 0.9) if decay else rate


def poisson_run(seed: int, network: Any, optimizer: Any, **options: Any) -> Solution:
    return train(POISSON.problem, network, optimizer, steps=STEPS, seed=seed, **OPTIONS, **options)


def kernel_drift(study: Callable[..., Any]) -> None:
    def run(seed: int, layers: int, width: int) -> Solution:
        problem = gallery.wang_poisson(1).problem
        network = gallery.wang_network((width,) * layers, ntk_scaling=True)
        steps: dict[str, Any] = {"steps": 10_000, "snapshots": [0, 10_000]}
        return train(problem, network, optax.sgd(RATE), seed=seed, **steps, **OPTIONS)

    measures = {
        "kernel drift": lambda s: drift(s).kernel[-1],
        "parameter drift": lambda s: drift(s).parameters[-1],
    }
    study(run, measures, layers=[1, 3], width=[10, 100, 500])


def activations(study: Callable[..., Any]) -> None:
    def run(seed: int, activation: str) -> Solution:
        network = gallery.wang_network((512,), activation=activation)
        return poisson_run(seed, network, optax.sgd(RATE))

    names = ["tanh", "sigmoid", "softmax", "relu", "relu6", "sin", "gelu"]
    study(run, {"error": POISSON.error}, activation=names)


def optimizers(study: Callable[..., Any]) -> None:
    def run(seed: int, optimizer: str, decay: bool) -> Solution:
        method = OPTIMIZERS[optimizer](schedule(RATE, decay))
        marks = [0, 10_000, 20_000, STEPS]
        return poisson_run(seed, gallery.wang_network((512,)), method, snapshots=marks)

    measures = {
        "error": POISSON.error,
        "drift at 10,000": lambda s: drift(s).kernel[1],
        "drift at 20,000": lambda s: drift(s).kernel[2],
        "drift at 40,000": lambda s: drift(s).kernel[3],
        "parameter drift": lambda s: drift(s).parameters[3],
        "largest eigenvalue": lambda s: tangent_kernel(s).spectrum()[0],
        "tenth eigenvalue": lambda s: tangent_kernel(s).spectrum()[9],
    }
    study(run, measures, optimizer=list(OPTIMIZERS), decay=[False, True])


def depth(study: Callable[..., Any]) -> None:
    def run(seed: int, layers: int, decay: bool) -> Solution:
        network = gallery.wang_network((100,) * layers)
        return poisson_run(seed, network, optax.sgd(schedule(RATE, decay)))

    measures = {
        "error": POISSON.error,
        "fluctuation": lambda s: s.history.fluctuation,
        "step limit": lambda s: tangent_kernel(s).step_limit,
    }
    study(run, measures, layers=[1, 2, 3, 4, 5], decay=[False, True])


def other_equations(study: Callable[..., Any]) -> None:
    cases = {
        "cubic": gallery.cubic(),
        "heat": gallery.heat(),
        "non-linear, study's data": gallery.nonlinear(consistent=False),
    }

    def run(seed: int, equation: str) -> Solution:
        problem, options = cases[equation].problem, {"seed": seed, **OPTIONS}
        if equation == "cubic":
            network = gallery.wang_network((512,))
            return train(problem, network, optax.sgd(RATE), steps=STEPS, **options)
        batch = 60 if equation == "heat" else 120
        options["points"] = {name: batch if name == "pde" else batch // 3 for name in problem.terms}
        network, adam = Scaled(MLP((500,) * 3), "standard"), optax.adam(schedule(1e-3, True))
        rules = [Resample(period=1), NTKWeights(period=100)]
        return train(problem, network, adam, steps=20_000, rules=rules, **options)

    error = lambda s: next(case.error(s) for case in cases.values() if case.problem is s.problem)
    study(run, {"error": error}, equation=list(cases))


PROTOCOLS = (activations, optimizers, depth, kernel_drift, other_equations)
