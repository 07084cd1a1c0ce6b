"""What a user's network or activation is like, found by trying it."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from .aliases import AnyArray, AnyNetwork

if TYPE_CHECKING:
    from .._networks.scaling import ScaledNetworks
    from .._problem.problem import Problem

TRIAL_POINTS = 16  # a smooth function bends at almost any point, so few are enough
SAME_VALUE = 1e-6  # allows for float32


def require_shapes(network: AnyNetwork, inputs: int, outputs: int) -> None:
    """Refuse a ready-made network that does not fit the problem."""
    needs = f"The problem needs a network from shape ({inputs},) to shape ({outputs},)"
    try:
        result = jax.eval_shape(lambda x: jnp.atleast_1d(network(x)), np.zeros(inputs))
    except (TypeError, ValueError) as error:
        raise ValueError(f"{needs}, but this one failed on such an input: {error}") from error
    if result.shape != (outputs,):
        raise ValueError(f"{needs}, but this one returns shape {result.shape}.")


def require_parameters(network: AnyNetwork) -> None:
    if not any(map(eqx.is_array, jax.tree.leaves(network))):
        raise ValueError(
            f"This {type(network).__name__} has no parameters yet. Inside a module of your own, "
            "draw them with .init(np.random.default_rng(seed), inputs, outputs)."
        )


@cache
def is_elementwise(function: Callable[[Array], Array]) -> bool:
    """Whether the function may be applied to a whole (features, points) array at once."""
    z = np.random.default_rng(0).normal(size=(5, 3))
    with jax.ensure_compile_time_eval():
        try:
            alone = [function(jnp.asarray(cell)) for cell in z.ravel()]
            return bool(np.allclose(function(jnp.asarray(z)).ravel(), alone, atol=SAME_VALUE))
        except (TypeError, ValueError, IndexError):  # it needs a layer's whole vector
            return False


def is_piecewise_linear(network: AnyNetwork, inputs: int) -> bool:
    """Whether a network is built of straight pieces, whose second derivatives are all zero.

    One that can tell from its parts has a method ``_is_piecewise_linear``, which compiles less.
    """
    if hasattr(network, "_is_piecewise_linear"):
        return network._is_piecewise_linear(inputs)
    points, directions = np.random.default_rng(0).normal(size=(2, TRIAL_POINTS, inputs))
    return not _bends(network, points, directions)


@eqx.filter_jit
def _bends(function: AnyNetwork, points: AnyArray, directions: AnyArray) -> Array:
    def slopes(points: Array) -> Array:
        return jax.jvp(jax.vmap(function), (points,), (directions,))[1]

    return jnp.any(jax.jvp(slopes, (points,), (directions,))[1])


def flat_argument(scaled: ScaledNetworks, problem: Problem) -> tuple[str, str] | None:
    """A term and its argument, if that is a second derivative of a piecewise linear network."""
    for branch in scaled.branches:
        curved = [
            (term, derivative.name)
            for term, expression in problem.expressions.items()
            for derivative in expression.derivatives
            if derivative.order > 1 and derivative.field in branch.fields
        ]
        if curved and is_piecewise_linear(branch.network, branch.count_inputs(scaled.harmonics)):
            return curved[0]
    return None


def warn_if_flat(scaled: ScaledNetworks, problem: Problem) -> None:
    if flat := flat_argument(scaled, problem):
        term, argument = flat
        warnings.warn(
            f"Term {term!r} takes {argument}, but the network is piecewise linear, as ReLU "
            "makes it. Its second derivative is zero wherever it exists, so training cannot "
            "see its curvature. Use a smooth activation such as tanh.",
            stacklevel=3,
        )
