"""Interval arithmetic: the range of each value in a traced program, given ranges of its inputs.

The ranges are sure for arithmetic, comparisons and the elementary functions. A look-up in a table,
a loop, a matrix product or a step in complex numbers is tried only at the ends of its inputs.
"""

from collections.abc import Sequence
from functools import reduce
from itertools import product
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal

from .._internal.aliases import AnyArray
from .._internal.programs import apply

# Steps whose extreme can lie where an operand is zero, and not at an end of its range.
TURNING_AT_ZERO = ("abs", "square", "integer_pow", "pow", "div", "cosh", "sqrt", "rsqrt", "log")


class Interval(NamedTuple):
    """A range. For a value that does not vary, both ends are the same object."""

    low: AnyArray
    high: AnyArray

    @property
    def varies(self) -> bool:
        return self.low is not self.high


def enclose(
    program: ClosedJaxpr, inputs: list[Interval], record: list[tuple[str, Interval]]
) -> list[Interval]:
    """The ranges of the results. Each step whose result varies is added to ``record``, by name."""
    jaxpr = program.jaxpr
    known = dict(zip(jaxpr.invars, inputs, strict=True))
    known |= {v: Interval(c, c) for v, c in zip(jaxpr.constvars, program.consts, strict=True)}

    def read(v: Any) -> Interval:
        return Interval(v.val, v.val) if isinstance(v, Literal) else known[v]

    for step in jaxpr.eqns:
        name = step.primitive.name
        operands = [read(v) for v in step.invars]
        if not any(operand.varies for operand in operands):
            results = [Interval(r, r) for r in apply(step, *(o.low for o in operands))]
        elif name in ("jit", "custom_jvp_call", "custom_vjp_call"):
            results = enclose(
                step.params.get("jaxpr") or step.params["call_jaxpr"], operands, record
            )
        else:
            # Or XLA would compute each value anew for every later one that needs it.
            results = jax.lax.optimization_barrier(_ranges(step, operands))
            record += [(name, result) for result in results]
        known |= dict(zip(step.outvars, results, strict=True))
    return [read(v) for v in jaxpr.outvars]


def _ranges(step: JaxprEqn, operands: list[Interval]) -> list[Interval]:
    name = step.primitive.name
    if name == "select_n":
        return [_selected(*operands)]
    tried = [apply(step, *values) for values in _candidates(step, operands)]
    results = [_hull(values) for values in zip(*tried, strict=True)]
    if name in ("sin", "cos"):
        return [_with_crests(results[0], operands[0], jnp.pi / 2 if name == "sin" else 0.0)]
    if name == "rem":
        low, high = operands[0]
        period = jnp.abs(operands[1].high)
        wraps = jnp.trunc(low / period) != jnp.trunc(high / period)
        whole = Interval(jnp.where(low < 0, -period, 0), jnp.where(high > 0, period, 0))
        return [Interval(*(jnp.where(wraps, w, r) for w, r in zip(whole, results[0], strict=True)))]
    return results


def _candidates(step: JaxprEqn, operands: list[Interval]) -> list[tuple[AnyArray, ...]]:
    """The operands at which the step has its extremes."""
    name = step.primitive.name
    if any(map(jnp.iscomplexobj, (operand.low for operand in operands))):  # which have no order
        return list(zip(*operands, strict=True))
    if name == "mul" and step.invars[0] is step.invars[1]:
        return [(value, value) for value in (*operands[0], _nearest(0, operands[0]))]
    if sum(operand.varies for operand in operands) > 2:
        return list(zip(*operands, strict=True))
    choices = [list(operand) if operand.varies else [operand.low] for operand in operands]
    for operand, other, values in zip(operands, operands[::-1], choices, strict=True):
        if operand.varies and name in TURNING_AT_ZERO:
            values.append(_nearest(0, operand))
        elif operand.varies and name in ("eq", "ne"):
            values.append(_nearest(other.low, operand))
    return list(product(*choices))


def _nearest(value: AnyArray | int, within: Interval) -> Array:
    return jnp.clip(value, *within).astype(within.low.dtype)


def _hull(values: Sequence[AnyArray]) -> Interval:
    """The range of some values, of which those that are not numbers do not count."""
    if jnp.issubdtype(values[0].dtype, jnp.floating):
        return Interval(reduce(jnp.fmin, values), reduce(jnp.fmax, values))
    if jnp.issubdtype(values[0].dtype, jnp.integer) or values[0].dtype == bool:
        return Interval(reduce(jnp.minimum, values), reduce(jnp.maximum, values))
    return Interval(values[0], values[-1])  # complex numbers and random keys have no order


def _selected(which: Interval, *cases: Interval) -> Interval:
    """The range over all the cases that can be chosen."""
    first, last = (jnp.asarray(end, int) for end in which)
    chosen = jnp.select([first == k for k in range(len(cases))], [case.low for case in cases])
    ends = [
        jnp.where((first <= k) & (k <= last), end, chosen)
        for k, case in enumerate(cases)
        for end in case
    ]
    return _hull(ends)


def _with_crests(ends: Interval, angle: Interval, crest: float) -> Interval:
    """The range of a sine or a cosine, whose first crest is at that angle."""

    def passes(phase: float) -> Array:
        low, high = (jnp.floor((end.real - phase) / (2 * jnp.pi)) for end in angle)
        return low != high

    return Interval(
        jnp.where(passes(crest + jnp.pi), -1, ends.low), jnp.where(passes(crest), 1, ends.high)
    )
