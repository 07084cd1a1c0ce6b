"""Gauss-Newton with Levenberg-Marquardt damping."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from .checks import real_number, whole_number
from .objective import Batch, Objective, Params, count_parameters, require_room
from .optimizers import Optimizer

MAX_TRIALS = 10  # enough to raise the damping from rounding level to above one


class _State(NamedTuple):
    damping: Any
    failures: Any
    gram: Any


class GaussNewton(Optimizer):
    """Levenberg-Marquardt: the step is δ = -(JᵀJ + μI)⁻¹Jᵀr.

    r stacks the weighted residuals, and J is its Jacobian. μ is the damping times the mean
    diagonal of the matrix. It falls threefold after a step that lowers the loss, and otherwise
    rises until one does. With fewer residuals than parameters, the same step is computed as
    -Jᵀ(JJᵀ + μI)⁻¹r. A Jacobian of over 2 GiB is refused.

    Args:
        scale_rows: Divide each residual by the root of its entry on the NTK's diagonal, floored at
            the median for its term. This frees the step from the units of the terms.
        corrections: How often to solve again, with r replaced by r(θ + δ) - Jδ, so that the step
            follows a curved valley. One correction is geodesic acceleration (Transtrum and Sethna,
            2012) by a full-step difference. The best of the candidates is taken.
        damping: The first damping.
        memory: Add this fraction of the last step's JᵀJ to the new one, as recursive least squares
            does. With fresh points at every step, it averages the noise of sampling away.
    """

    scale_rows: bool
    corrections: int
    damping: Any
    memory: Any

    stop_reasons: ClassVar[tuple[str, ...]] = ("no damping gave a step that lowers the loss",)

    def __init__(
        self,
        *,
        scale_rows: bool = False,
        corrections: int = 4,
        damping: float = 1.0,
        memory: float | None = None,
    ) -> None:
        if memory is not None and not 0 <= memory <= 1:
            raise ValueError(f"memory must lie between 0 and 1, not {memory!r}.")
        self.scale_rows = scale_rows
        self.corrections = whole_number(corrections, "corrections", least=0)
        self.damping = np.array(real_number(damping, "damping", positive=True))
        self.memory = None if memory is None else np.array(memory, float)

    def init(self, objective: Objective, params: Params, batch: Batch) -> _State:
        size = count_parameters(params)
        way_out = "Use fewer points, a smaller network, or an Optax optimiser."
        require_room(objective.count_rows(batch.points), size, "The Jacobian", way_out)
        if self.memory is None:
            return _State(self.damping, np.int32(0), None)
        require_room(size, size, "The remembered JᵀJ", "Use a smaller network, or no memory.")
        return _State(self.damping, np.int32(0), np.zeros((size, size)))

    def status(self, state: _State) -> Array:
        return (state.failures >= 3).astype(jnp.int32)

    def step(
        self, objective: Objective, params: Params, batch: Batch, state: _State
    ) -> tuple[Params, _State, Array]:
        residuals, gradients = objective.jacobians(params, batch.points)
        factors = {n: self._row_factors(batch, n, g) for n, g in gradients.items()}

        def weighted(rows: dict[str, Array]) -> Array:
            parts = [(factors[n] * part).reshape(*part.shape[:-2], -1) for n, part in rows.items()]
            return jnp.concatenate(parts, axis=-1)

        flat, unravel = ravel_pytree(params)
        residual, jacobian_t = weighted(residuals), weighted(gradients)
        residual_after = lambda d: weighted(objective.residuals(unravel(flat + d), batch.points))
        dual = self.memory is None and len(residual) < len(flat)
        gram = _lower_gram(jacobian_t.T if dual else jacobian_t)
        if self.memory is not None:
            gram += self.memory * state.gram

        def attempt(carry: tuple[Any, ...]) -> tuple[Any, ...]:
            trials, damping, _, _ = carry
            inverse = _damped_inverse(gram, damping)
            solve = lambda r: -jacobian_t @ inverse(r) if dual else -inverse(jacobian_t @ r)
            step, good = self._best_step(solve, residual, jacobian_t, residual_after)
            return trials + 1, damping * jnp.where(good, 1 / 3, 2.0 ** (trials + 1)), step, good

        again = lambda carry: ~carry[3] & (carry[0] < MAX_TRIALS)
        start = (0, state.damping, jnp.zeros_like(flat), False)
        _, damping, step, good = jax.lax.while_loop(again, attempt, start)
        state = _State(
            jnp.where(good, jnp.maximum(damping, jnp.finfo(flat.dtype).eps), state.damping),
            jnp.where(good, 0, state.failures + 1),
            None if self.memory is None else gram,
        )
        return unravel(flat + step), state, batch.mean_squares(residuals)

    def _best_step(
        self,
        solve: Callable[[Array], Array],
        residual: Array,
        jacobian_t: Array,
        residual_after: Callable[[Array], Array],
    ) -> tuple[Array, Array]:
        """The best of the plain and the corrected steps, and whether it lowers the loss."""

        def correct(_: int, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            target, best, lowest = carry
            step = solve(target)
            after = residual_after(step)
            loss = after @ after
            best = jnp.where(loss < lowest, step, best)
            return after - step @ jacobian_t, best, jnp.where(loss < lowest, loss, lowest)

        start = (residual, jnp.zeros(len(jacobian_t)), residual @ residual)
        _, step, lowest = jax.lax.fori_loop(0, 1 + self.corrections, correct, start)
        return step, lowest < start[2]

    def _row_factors(self, batch: Batch, term: str, gradients: Array) -> Array:
        weights = batch.weights(term)
        if not self.scale_rows:
            return jnp.sqrt(weights)
        diagonal = jnp.sum(gradients**2, axis=0)
        counted = jnp.where(batch.masks[term], diagonal, jnp.nan)
        diagonal = jnp.maximum(diagonal, jnp.nanmedian(counted, axis=1, keepdims=True))
        return jnp.sqrt(weights / jnp.where(diagonal > 0, diagonal, jnp.inf))


def _damped_inverse(gram: Array, damping: Array) -> Callable[[Array], Array]:
    """b -> (G + μI)⁻¹b, from the lower triangle of G. It gives NaN if μ is too small to help."""
    shift = damping * gram[jnp.diag_indices(len(gram))].mean() * jnp.eye(len(gram))
    factor = jax.lax.linalg.cholesky(gram + shift, symmetrize_input=False)
    return lambda b: jax.scipy.linalg.cho_solve((factor, True), b)


def _lower_gram(a: Array) -> Array:
    """The lower triangle of AAᵀ, by blocks, at little over half the cost of the whole."""
    blocks = jnp.array_split(a, min(4, 1 + len(a) // 200))
    return jnp.block(
        [
            [p @ q.T if j <= i else jnp.zeros((len(p), len(q))) for j, q in enumerate(blocks)]
            for i, p in enumerate(blocks)
        ]
    )
