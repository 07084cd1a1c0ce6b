"""Causal weights: a time counts in the loss only once the times before it are fitted."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from .._internal.aliases import Params
from .._internal.inputs import real_array, real_number, require_known, whole_number
from .._problem.coordinates import TIME
from .._problem.region import Region
from .._train.batch import Batch
from .._train.objective import Objective
from .._train.rules import POINT_WEIGHTS, Rule
from .windows import HANDOVER


class _State(NamedTuple):
    level: Array  # the position of the present ε in the schedule
    age: Array  # how many updates it has had


class CausalWeights(Rule):
    """wᵢ = exp(-ε (L₀ + Σ over k < i of Lₖ)) (Wang, Sankaran and Perdikaris, 2024).

    **The authors state that their algorithm is patented and not for commercial use.** It is here
    for study, and :func:`solve` never uses it.

    Time is cut into ``bins`` equal bins, and every point in bin i gets the weight wᵢ. Lₖ is the
    mean squared residual in bin k, summed over the terms that fill the domain, and L₀ is the
    weighted loss of the terms at the first time. The paper has a grid of times in place of bins,
    and new weights at every step. The first time is that of the initial conditions, or of a
    window's handover. If that is not the earliest, the bins run backward from it too.

    Args:
        epsilon: One value, kept throughout; or a schedule. The next in a schedule takes over when
            min w > ``threshold``, and training stops when that happens at the last.
        period: Steps between updates. The weights are also updated whenever the points change.
        patience: Go on to the next ε after this many updates, whatever the weights.
        start: Whether L₀ is in the sum. The paper's code leaves it out for Allen-Cahn.
        time: The coordinate that is time.
    """

    epsilon: np.ndarray
    threshold: np.ndarray
    patience: np.int32
    bins: int
    period: int
    start: bool
    time: str

    stage: ClassVar[int] = POINT_WEIGHTS
    follows_points: ClassVar[bool] = True
    stop_reason: ClassVar[str] = "every causal weight had passed the threshold at the last ε"

    def __init__(
        self,
        epsilon: float | Sequence[float] = (1e-2, 1e-1, 1.0, 10.0, 100.0),
        bins: int = 32,
        period: int = 10,
        *,
        threshold: float = 0.99,
        patience: int | None = None,
        start: bool = True,
        time: str = TIME,
    ) -> None:
        self.epsilon = real_array(epsilon, "epsilon").ravel()
        if not self.epsilon.size or (self.epsilon < 0).any():
            raise ValueError(f"epsilon must be one or more numbers, none negative: {epsilon!r}.")
        if not 0 < real_number(threshold, "threshold") < 1:
            raise ValueError(f"threshold must lie between 0 and 1, not {threshold}.")
        self.threshold = np.array(threshold if np.ndim(epsilon) else np.inf, float)
        self.patience = np.int32(
            np.iinfo(np.int32).max if patience is None else whole_number(patience, "patience")
        )
        self.bins = whole_number(bins, "bins")
        self.period = whole_number(period, "period")
        self.start = bool(start)
        self.time = time

    def init(self, objective: Objective, params: Params, batch: Batch) -> tuple[Batch, _State]:
        require_known([self.time], objective.domain.names, "coordinate")
        if not objective.equations:
            raise ValueError("Causal weights need a term whose place fills the domain.")
        state = _State(level=np.int32(0), age=np.int32(0))  # type: ignore[arg-type]
        batch, _ = eqx.filter_jit(CausalWeights.update)(self, objective, params, batch, state, None)
        return batch, state

    def update(
        self, objective: Objective, params: Params, batch: Batch, state: _State, key: Array | None
    ) -> tuple[Batch, _State]:
        origin = self._origin(objective, params, batch)
        low, high = self._range(objective)
        reach = jnp.maximum(high - origin, origin - low)
        residuals = objective.residuals(params, batch.points)
        squares = {name: jnp.sum(r**2, axis=0) for name, r in residuals.items()}
        # The bins after the origin, and then those before it.
        bins = {}
        losses = jnp.zeros(2 * self.bins)
        first = jnp.zeros(())
        for name, square in squares.items():
            times = batch.points[name][self.time]
            mask = batch.masks[name]
            if name in objective.equations:
                steps = (jnp.abs(times - origin) / reach * self.bins).astype(int)
                bins[name] = jnp.minimum(steps, self.bins - 1) + jnp.where(
                    times < origin, self.bins, 0
                )
                sums = jax.ops.segment_sum(mask * square, bins[name], 2 * self.bins)
                counts = jax.ops.segment_sum(mask.astype(square.dtype), bins[name], 2 * self.bins)
                losses += sums / jnp.maximum(counts, 1)
            elif self.start:
                at_first = jnp.all((times == origin) | ~mask)
                first += jnp.where(at_first, jnp.sum(batch.weights(name) * square), 0)
        last = len(self.epsilon) - 1
        earlier = jnp.pad(losses.reshape(2, -1)[:, :-1], ((0, 0), (1, 0)))
        before = first + jnp.cumsum(earlier, axis=1).ravel()
        weights = jnp.exp(-jnp.asarray(self.epsilon)[jnp.minimum(state.level, last)] * before)
        onward = (weights.min() > self.threshold) | (
            (state.age + 1 >= self.patience) & (state.level < last)
        )
        level = jnp.where(onward, state.level + 1, state.level)
        state = _State(level, jnp.where(onward, 0, state.age + 1))
        return batch.replace(point_weights={n: weights[b] for n, b in bins.items()}), state

    def finished(self, state: _State) -> Array:
        return state.level >= len(self.epsilon)

    def _range(self, objective: Objective) -> tuple[Array, Array]:
        domain = objective.domain
        axis = domain.names.index(self.time)
        return domain.lower[axis], domain.upper[axis]

    def _origin(self, objective: Objective, params: Params, batch: Batch) -> Array:
        """The time from which the solution is built, in either direction."""
        axis = objective.domain.names.index(self.time)
        handover = []
        conditions = []
        tables = []
        for name, place in objective.places.items():
            times = batch.points[name][self.time]
            mask = batch.masks[name]
            at_one_time = mask.any() & jnp.all((times == times[0]) | ~mask)
            moment = jnp.where(at_one_time, times[0], jnp.inf)
            if name == HANDOVER:
                handover.append(moment)
            elif isinstance(place, Region) and place.coordinates[axis].fixed:
                conditions.append(moment)
            elif not isinstance(place, Region) and not params.scaled_unknowns:
                tables.append(moment)  # with unknowns, they are rather measurements
        origin = self._range(objective)[0]
        for moments in (tables, conditions, handover):  # each outranks those before it
            earliest = jnp.array([*moments, jnp.inf]).min()
            origin = jnp.where(jnp.isfinite(earliest), earliest, origin)
        return origin
