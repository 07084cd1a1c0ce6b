"""The stored study of why sigmoid loses to tanh, at the TU Delft reproduction's width and steps."""

from collections.abc import Callable
from typing import Any

import optax
from jax import Array
from jax.nn import sigmoid

from pinnlib import Solution, gallery

from .ntk_protocols import POISSON, RATE, poisson_run

SUSPECTS: dict[str, str | Callable[[Array], Array]] = {
    "sigmoid": "sigmoid",
    "no offset": lambda z: sigmoid(z) - 0.5,
    "full height": lambda z: 2 * sigmoid(z) - 0.5,
    "full slope": lambda z: sigmoid(2 * z),
    "all three": lambda z: 2 * sigmoid(2 * z) - 1,
}


def sigmoid_suspects(study: Callable[..., Any]) -> None:
    """Sigmoid, with each of its three differences from tanh undone, and then all of them."""

    def run(seed: int, width: int, activation: str) -> Solution:
        network = gallery.wang_network((width,), activation=SUSPECTS[activation])
        return poisson_run(seed, network, optax.sgd(RATE))

    measures = {"error": POISSON.error, "equation's loss": lambda s: s.history.losses["pde"][-1]}
    study(run, measures, width=[512], activation=list(SUSPECTS))


PROTOCOLS = (sigmoid_suspects,)
