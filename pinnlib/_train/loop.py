"""The compiled part of training: one chunk of steps, with no return to Python inside it."""

from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from .objective import Batch, Objective, Params
from .optimizers import Optimizer
from .rules import POINTS, Rule

MAX_CHUNK = 1000


class State(NamedTuple):
    """Everything that changes in training. Random draws depend on ``seed`` and ``step`` alone."""

    step: Any
    seed: Any
    params: Params
    batch: Batch
    optimizer: Any
    rules: tuple[Any, ...]


_Carry = tuple[State, Array, Array]
"""The state, the record of losses, and whether the last were finite."""


class Loop(eqx.Module):
    """Everything that stays the same in training."""

    objective: Objective
    optimizer: Optimizer
    rules: tuple[Rule, ...]

    # Do not ask for xla_cpu_prefer_vector_width=512: with it, JAX 0.10 computes arctan wrongly.
    @eqx.filter_jit
    def run(self, state: State, steps: Any) -> tuple[State, Array, Array]:
        """Take up to ``steps`` steps, stopping early at a loss that is not finite.

        Returns the state, the losses before each step (MAX_CHUNK, terms), and the
        :meth:`status`. The number of steps is an array, so that chunks of any length share their
        code.
        """
        first = state.step

        def goes_on(carry: _Carry, start: Any, end: Any) -> Array:
            state, _, finite = carry
            willing = (state.step == start) | (self.status(state) == 0)
            return (state.step < end) & finite & willing

        def step(carry: _Carry) -> _Carry:
            state, record, _ = carry
            params, inner, losses = self.optimizer.step(
                self.objective, state.params, state.batch, state.optimizer
            )
            record = record.at[state.step - first].set(losses)
            state = state._replace(step=state.step + 1, params=params, optimizer=inner)
            return state, record, jnp.isfinite(losses).all()

        def stretch(carry: _Carry) -> _Carry:
            """Apply the rules that are due, then step on a fixed batch until the next is."""
            state, end = carry[0], first + steps
            for position, rule in enumerate(self.rules):
                state = self._apply_rule(position, state)
                end = jnp.minimum(end, (state.step // rule.period + 1) * rule.period)
            going = partial(goes_on, start=state.step, end=end)
            return jax.lax.while_loop(going, step, (state, *carry[1:]))

        start = (state, jnp.zeros((MAX_CHUNK, len(self.objective.places))), jnp.array(True))
        going = partial(goes_on, start=first, end=first + steps)
        state, record, _ = jax.lax.while_loop(going, stretch, start)
        results = (state, record, self.status(state))
        placement = self.objective.placement
        return jax.lax.with_sharding_constraint(results, placement) if placement else results

    def status(self, state: State) -> Array:
        """Zero to go on, positive for the optimiser's reason to stop, or -k for the k-th rule's."""
        status = self.optimizer.status(state.optimizer)
        for position, (rule, own) in enumerate(zip(self.rules, state.rules, strict=True)):
            status = jnp.where(rule.finished(own), -1 - position, status)
        return status

    def losses(self, state: State) -> Array:
        """The losses on the state's own points. Taking a step saves compiling anything new."""
        before_any_rule = state._replace(step=jax.device_put(np.int32(0), self.objective.placement))
        return jax.device_get(self.run(before_any_rule, np.int32(1))[1])[0]

    def _apply_rule(self, position: int, state: State) -> State:
        rule = self.rules[position]

        def update(batch: Batch, own: Any, inner: Any) -> tuple[Batch, Any, Any]:
            words = jnp.stack([state.seed + position, state.step.astype(jnp.uint32)])
            key = jax.random.wrap_key_data(words, impl="threefry2x32")
            new, own = rule.update(self.objective, state.params, batch, own, key)
            new = jax.tree.map(lambda a, old: jnp.asarray(a, old.dtype), new, batch)
            return new, own, self.optimizer.batch_changed(inner)

        leaders = [rule, *(r for r in self.rules if rule.follows_points and r.stage == POINTS)]
        due = (state.step > 0) & jnp.array([state.step % r.period == 0 for r in leaders]).any()
        before = (state.batch, state.rules[position], state.optimizer)
        batch, own, inner = jax.lax.cond(due, update, lambda *same: same, *before)
        rules = (*state.rules[:position], own, *state.rules[position + 1 :])
        return state._replace(batch=batch, rules=rules, optimizer=inner)
