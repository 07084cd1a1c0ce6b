"""Gauss-Newton with Levenberg-Marquardt damping."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from .._internal.inputs import real_number, whole_number
from .._train.objective import (
    CHUNK_ENTRIES,
    Batch,
    Objective,
    Params,
    Table,
    count_parameters,
    require_room,
    summed,
)
from .._train.optimizers import Optimizer

MAX_TRIALS = 10  # enough to raise the damping from rounding level to above one
WORTHWHILE = 0.99  # a correction that leaves more of the loss than this is the last
WHOLE_ENTRIES = 2**24

Rows = dict[str, Array]


class _System(NamedTuple):
    """The linearised problem. Its step is -lift((gram + μI)⁻¹ target)."""

    gram: Array
    target: Array
    lift: Callable[[Array], Array]
    after: Callable[[Array], tuple[Array, Array]]  # a step's loss, and the corrected target
    loss: Array
    losses: Array


class _State(NamedTuple):
    damping: Any
    failures: Any
    gram: Any


class GaussNewton(Optimizer):
    """Levenberg-Marquardt: the step is δ = -(JᵀJ + μI)⁻¹Jᵀr.

    r stacks the weighted residuals, and J is its Jacobian. μ is the damping times the mean
    diagonal of the matrix. It falls threefold after a step that lowers the loss, and otherwise
    rises until one does. With fewer residuals than parameters, the same step is computed as
    -Jᵀ(JJᵀ + μI)⁻¹r. With many more, JᵀJ is summed over chunks of points, so that J is never held
    whole. A matrix of over 2 GiB is refused.

    Args:
        scale_rows: Divide each residual by the root of its entry on the NTK's diagonal, floored at
            the median for its term. This frees the step from the units of the terms.
            Measurements share one divisor, so that they keep their weights among themselves.
        corrections: How often at most to solve again, with r replaced by r(θ + δ) - Jδ, so that
            the step follows a curved valley. One correction is geodesic acceleration (Transtrum and
            Sethna, 2012) by a full-step difference. Corrections end when they stop helping.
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
        self.scale_rows = bool(scale_rows)
        self.corrections = whole_number(corrections, "corrections", least=0)
        self.damping = np.array(real_number(damping, "damping", positive=True))
        self.memory = None if memory is None else np.array(memory, float)

    def init(self, objective: Objective, params: Params, batch: Batch) -> _State:
        size = count_parameters(params)
        way_out = "Use fewer points, a smaller network, or an Optax optimiser."
        if self._form(objective, params, batch) == "dual":
            require_room(objective.count_rows(batch.points), size, "The Jacobian", way_out)
        else:
            require_room(size, size, "JᵀJ", "Use a smaller network, or fewer points and no memory.")
        gram = None if self.memory is None else np.zeros((size, size))
        return _State(self.damping, np.int32(0), gram)

    def status(self, state: _State) -> Array:
        return (state.failures >= 3).astype(jnp.int32)

    def step(
        self, objective: Objective, params: Params, batch: Batch, state: _State
    ) -> tuple[Params, _State, Array]:
        flat, unravel = ravel_pytree(params)
        form = self._form(objective, params, batch)
        if form == "chunked":
            system = self._chunked(objective, params, batch)
        else:
            system = self._whole(objective, params, batch, dual=form == "dual")
        gram = system.gram if self.memory is None else system.gram + self.memory * state.gram

        def attempt(carry: tuple[Any, ...]) -> tuple[Any, ...]:
            trials, damping, _, _ = carry
            step, good = self._best_step(system, damped_inverse(gram, damping), len(flat))
            return trials + 1, damping * jnp.where(good, 1 / 3, 2.0 ** (trials + 1)), step, good

        again = lambda carry: ~carry[3] & (carry[0] < MAX_TRIALS)
        start = (0, state.damping, jnp.zeros_like(flat), False)
        _, damping, step, good = jax.lax.while_loop(again, attempt, start)
        state = _State(
            jnp.where(good, jnp.maximum(damping, jnp.finfo(flat.dtype).eps), state.damping),
            jnp.where(good, 0, state.failures + 1),
            None if self.memory is None else gram,
        )
        return unravel(flat + step), state, system.losses

    def _form(self, objective: Objective, params: Params, batch: Batch) -> str:
        rows, size = objective.count_rows(batch.points), count_parameters(params)
        if self.memory is None and rows < size:
            return "dual"
        return "chunked" if rows * size > WHOLE_ENTRIES and rows > 2 * size else "primal"

    def _whole(self, objective: Objective, params: Params, batch: Batch, dual: bool) -> _System:
        residuals, gradients = objective.jacobians(params, batch.points)
        factors = self._row_factors(objective, batch, lambda n: jnp.sum(gradients[n] ** 2, axis=0))
        residual, jacobian_t = _stacked(factors, residuals), _stacked(factors, gradients)
        project = (lambda r: r) if dual else (lambda r: jacobian_t @ r)

        def after(step: Array) -> tuple[Array, Array]:
            r = _stacked(factors, objective.residuals(_moved(params, step), batch.points))
            return r @ r, project(r - step @ jacobian_t)

        gram = lower_gram(jacobian_t.T if dual else jacobian_t)
        lift = (lambda y: jacobian_t @ y) if dual else (lambda y: y)
        losses = batch.mean_squares(residuals)
        return _System(gram, project(residual), lift, after, residual @ residual, losses)

    def _chunked(self, objective: Objective, params: Params, batch: Batch) -> _System:
        """The primal system, summed over chunks of points, so that J is never held whole."""
        size = count_parameters(params)
        count = -(-objective.count_rows(batch.points) * size // max(CHUNK_ENTRIES, size * size))
        diagonals = lambda n: objective.row_norms(params, n, batch.points[n])
        factors = self._row_factors(objective, batch, diagonals)
        shares = {name: batch.shares(name) for name in batch.points}
        total = lambda summand: summed(summand, batch.points, (factors, shares), count)

        def linearized(points: Table, factors: Rows, shares: Rows) -> Any:
            residuals, gradients = objective.jacobians(params, points)
            r, jacobian_t = _stacked(factors, residuals), _stacked(factors, gradients)
            losses = jnp.stack([jnp.sum(shares[n] * part**2) for n, part in residuals.items()])
            return lower_gram(jacobian_t), jacobian_t @ r, r @ r, losses

        gram, gradient, loss, losses = total(linearized)

        def after(step: Array) -> tuple[Array, Array]:
            def summand(points: Table, factors: Rows, _: Rows) -> Any:
                rows = lambda p: _stacked(factors, objective.residuals(p, points))
                r = rows(_moved(params, step))
                return r @ r, ravel_pytree(jax.vjp(rows, params)[1](r))[0]

            loss, projected = total(summand)
            return loss, projected - jnp.tril(gram) @ step - step @ jnp.tril(gram, -1)

        return _System(gram, gradient, lambda y: y, after, loss, losses)

    def _best_step(
        self, system: _System, inverse: Callable[[Array], Array], size: int
    ) -> tuple[Array, Array]:
        """Correct the step while that helps. Returns the best, and whether it lowers the loss."""

        def correct(carry: tuple[Any, ...]) -> tuple[Any, ...]:
            count, target, best, lowest, _ = carry
            step = -system.lift(inverse(target))
            loss, target = system.after(step)
            best = jnp.where(loss < lowest, step, best)
            return count + 1, target, best, jnp.fmin(loss, lowest), loss < WORTHWHILE * lowest

        start = (0, system.target, jnp.zeros(size), jnp.inf, True)
        again = lambda carry: (carry[0] <= self.corrections) & carry[4]
        _, _, step, lowest, _ = jax.lax.while_loop(again, correct, start)
        good = lowest < system.loss
        return jnp.where(good, step, 0), good

    def _row_factors(
        self, objective: Objective, batch: Batch, diagonal: Callable[[str], Array]
    ) -> Rows:
        if not self.scale_rows:
            return {name: jnp.sqrt(batch.weights(name)) for name in batch.points}
        divisors, means = {}, {}
        for name in batch.points:
            own = diagonal(name)
            if name in objective.readings:
                means[name] = jnp.sum(batch.shares(name) * own, axis=1)
            else:
                counted = jnp.where(batch.masks[name], own, jnp.nan)
                divisors[name] = jnp.maximum(own, jnp.nanmedian(counted, axis=1, keepdims=True))
        divisors |= reading_divisors(objective.readings, batch.term_weights, means)
        return {
            name: jnp.sqrt(batch.weights(name) / jnp.where(divisor > 0, divisor, jnp.inf))
            for name, divisor in divisors.items()
        }


def reading_divisors(noises: Mapping[str, Any], weights: Mapping[str, Any], means: Any) -> Any:
    """What the squared rows of measurements are divided by, each of shape (components, 1).

    ``means`` are their mean entries on the kernel's diagonal. All whose noise is known share one
    divisor: another for each row would undo the weights that make the fit a classical one.
    """
    relative, total, weight = {}, 0.0, 0.0
    for name, mean in means.items():
        xp, noise = mean.__array_namespace__(), noises[name]
        known = noise[0] > 0
        relative[name] = xp.where(known, noise / xp.where(known, noise[0], 1), 1) ** 2
        total += known * weights[name] * xp.mean(mean / relative[name])
        weight += known * weights[name]
    common = total / (weight + (weight == 0))
    return {
        name: xp.where(noises[name] > 0, common * relative[name], mean)[:, None]
        for name, mean in means.items()
    }


def _stacked(factors: Rows, rows: Rows) -> Array:
    """Weigh each term's (..., components, N), and join them along the last axis."""
    parts = [(factors[name] * part).reshape(*part.shape[:-2], -1) for name, part in rows.items()]
    return jnp.concatenate(parts, axis=-1)


def _moved(params: Params, step: Array) -> Params:
    flat, unravel = ravel_pytree(params)
    return unravel(flat + step)


def damped_inverse(gram: Array, damping: Array) -> Callable[[Array], Array]:
    """b -> (G + μI)⁻¹b, from the lower triangle of G. It gives NaN if μ is too small to help."""
    shift = damping * gram[jnp.diag_indices(len(gram))].mean() * jnp.eye(len(gram))
    factor = jax.lax.linalg.cholesky(gram + shift, symmetrize_input=False)
    return lambda b: jax.scipy.linalg.cho_solve((factor, True), b)


def lower_gram(a: Array) -> Array:
    """The lower triangle of AAᵀ, by blocks, at little over half the cost of the whole."""
    blocks = jnp.array_split(a, min(4, 1 + len(a) // 200))
    return jnp.block(
        [
            [p @ q.T if j <= i else jnp.zeros((len(p), len(q))) for j, q in enumerate(blocks)]
            for i, p in enumerate(blocks)
        ]
    )
