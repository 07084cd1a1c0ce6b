"""Gauss-Newton with Levenberg-Marquardt damping."""

import os
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from .objective import Batch, Objective, Params, count_parameters, mean_squares, require_room
from .optimizers import Optimizer

MAX_TRIALS = 30
E_ = lambda k, d: type(d)(os.environ.get(k, d))


class _State(NamedTuple):
    damping: Array
    failures: Array


class GaussNewton(Optimizer):
    scale_rows: bool = False
    corrections: int = 2
    damping: float = 1.0

    stop_reasons: ClassVar[tuple[str, ...]] = ("no damping gave a step that lowers the loss",)

    def init(self, objective: Objective, params: Params, batch: Batch) -> _State:
        components = {name: e.formula.components for name, e in objective.expressions.items()}
        rows = sum(components[name] * len(w) for name, w in batch.point_weights.items())
        way_out = "Use fewer points, a smaller network, or an Optax optimiser."
        require_room(rows, count_parameters(params), "The Jacobian", way_out)
        return _State(np.array(self.damping), np.int32(0))

    def status(self, state: _State) -> Array:
        return (state.failures >= 3).astype(jnp.int32)

    def step(
        self, objective: Objective, params: Params, batch: Batch, state: _State
    ) -> tuple[Params, _State, Array]:
        residuals, gradients = objective.jacobians(params, batch.points)
        factors = [self._row_factors(batch.weights(n), g) for n, g in gradients.items()]
        factor = jnp.concatenate([f.ravel() for f in factors])
        weighted = lambda r: factor * jnp.concatenate([part.ravel() for part in r.values()])
        transposed = jnp.concatenate(
            [(g * f).reshape(len(g), -1) for g, f in zip(gradients.values(), factors, strict=True)],
            axis=1,
        )
        flat, unravel = ravel_pytree(params)
        residual_after = lambda d: weighted(objective.residuals(unravel(flat + d), batch.points))
        residual = weighted(residuals)
        loss = residual @ residual
        solver = _damped_solver(transposed)

        def attempt(carry: Any) -> Any:
            trials, damping, _, _ = carry
            solve = solver(damping)

            def correct(_: int, carry: Any) -> Any:
                target, best, lowest = carry
                step = -solve(target)
                after = residual_after(step)
                better = after @ after < lowest
                return (
                    after - step @ transposed,
                    jnp.where(better, step, best),
                    jnp.where(better, after @ after, lowest),
                )

            start = (residual, jnp.zeros_like(flat), loss)
            _, step, lowest = jax.lax.fori_loop(0, 1 + self.corrections, correct, start)
            good = lowest < loss
            return trials + 1, damping * jnp.where(good, 1 / E_("DOWN", 3.0), E_("UP", 2.0) * 2.0 ** trials), step, good

        again = lambda carry: ~carry[3] & (carry[0] < 10)
        start = (0, state.damping, jnp.zeros_like(flat), False)
        trials, damping, step, good = jax.lax.while_loop(again, attempt, start)
        floor = jnp.finfo(flat.dtype).eps
        damping = jnp.where(good, jnp.maximum(damping, floor), state.damping)
        state = _State(damping, jnp.where(good, 0, state.failures + 1))
        return unravel(flat + step), state, mean_squares(residuals)

    def _row_factors(self, weights: Array, gradients: Array) -> Array:
        if not self.scale_rows:
            return jnp.broadcast_to(jnp.sqrt(weights), gradients.shape[1:])
        diagonal = jnp.sum(gradients**2, axis=0)
        diagonal = jnp.maximum(diagonal, E_("FLOOR", 1.0) * jnp.median(diagonal, axis=1, keepdims=True))
        return jnp.sqrt(weights / jnp.where(diagonal > 0, diagonal, jnp.inf))


def _damped_solver(transposed: Array) -> Callable[[Array], Callable[[Array], Array]]:
    """For Jᵀ, the map from μ to the map r -> (JᵀJ + μ)⁻¹Jᵀr, which equals Jᵀ(JJᵀ + μ)⁻¹r."""
    dual = transposed.shape[1] < len(transposed)
    gram = _lower_gram(transposed.T if dual else transposed)
    unit = jnp.trace(gram) / len(gram) * jnp.eye(len(gram))

    def factorise(damping: Array) -> Callable[[Array], Array]:
        factor = jax.lax.linalg.cholesky(gram + damping * unit, symmetrize_input=False)
        solve = lambda b: jax.scipy.linalg.cho_solve((factor, True), b)
        return lambda r: transposed @ solve(r) if dual else solve(transposed @ r)

    return factorise


def _lower_gram(a: Array) -> Array:
    """The lower triangle of AAᵀ, by blocks, at little over half the cost of the whole."""
    blocks = jnp.array_split(a, min(4, 1 + len(a) // 200))
    return jnp.block(
        [
            [p @ q.T if j <= i else jnp.zeros((len(p), len(q))) for j, q in enumerate(blocks)]
            for i, p in enumerate(blocks)
        ]
    )
