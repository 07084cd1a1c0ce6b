"""The network that ``solve`` starts with, and the same function with more units."""

from copy import replace

import jax
from numpy.random import Generator

from .._internal.aliases import PyTree
from .._methods.windows import time_orders
from .._networks.ansatz import Ansatz
from .._networks.mlp import MLP, Dense
from .._problem.problem import Problem
from .._train.batch import for_dimension
from .policy import Policy


def first_network(problem: Problem, policy: Policy) -> MLP:
    dimension = len(problem.domain.names)
    time = problem.domain.time
    if time and time_orders(problem, time).max() > 1:
        return MLP(for_dimension(policy.sine_widths, dimension), "sin", first_gain=policy.sine_gain)
    return MLP(for_dimension(policy.tanh_widths, dimension), first_gain=policy.tanh_gain)


def widened(ansatz: Ansatz, width: int, rng: Generator, policy: Policy) -> Ansatz:
    """Every :class:`MLP` in it, grown by units to which the old ones do not listen yet."""

    def widen(node: PyTree) -> PyTree:
        if type(node) is not MLP:
            return node
        layers = []
        for depth, old in enumerate(node.layers):
            m, n = old.weight.shape
            rows = m if depth == len(node.widths) else width
            weight, bias = node.initializer(rng, width if depth else n, rows)
            if depth == 0:
                weight = rng.normal(0, policy.new_weights, weight.shape)
                bias = rng.normal(0, policy.new_biases, rows)
            weight[:m] = 0
            weight[:m, :n] = old.weight
            bias[:m] = old.bias
            layers.append(Dense(weight, bias, old.gain))
        return replace(node, widths=(width,) * len(node.widths), layers=tuple(layers))

    return jax.tree.map(widen, ansatz, is_leaf=lambda node: type(node) is MLP)
