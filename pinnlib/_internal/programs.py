"""Traced programs: reading them, and telling whether two compute the same thing."""

import hashlib
import re
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal

DEEPEST_RULE = 6  # derivative rules within rules; no equation is of so high an order


class Fingerprinted:
    """Equal to another with the same values and derivatives, so that JAX reuses compiled code.

    JAX itself compares functions by identity. It would recompile for a lambda typed twice, and
    reuse stale code for a function whose global variables have since changed.
    """

    def __init__(self, program: ClosedJaxpr, *labels: object) -> None:
        self.digest = digest(program)
        opaque = any("callback" in step.primitive.name for step in steps(program))
        # Nothing says what a callback does, so a program that has one equals only itself.
        self.fingerprint = (object() if opaque else self.digest, *labels)

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fingerprinted) and self.fingerprint == other.fingerprint


def trace(function: Callable[..., Any], *arguments: object) -> ClosedJaxpr:
    """Call the function anew. Through a throwaway lambda, JAX neither recalls nor keeps it."""
    return jax.make_jaxpr(lambda *values: function(*values))(*arguments)


def digest(program: ClosedJaxpr, enclosing: tuple[str, ...] = ()) -> str:
    """A hash of a program's steps, its numbers and tables, and its own rules for derivatives.

    A rule usually calls the function that it belongs to, so ``enclosing`` lists those under way.
    """
    found = hashlib.sha256(_text(program).encode())
    for part in _nested(program):
        operands = [*part.outvars, *(v for step in part.eqns for v in step.invars)]
        literals = [v.val for v in operands if isinstance(v, Literal)]
        for number in (*getattr(part, "consts", ()), *literals):
            if isinstance(number, jax.Array) and jnp.issubdtype(number.dtype, jax.dtypes.prng_key):
                number = jax.random.key_data(number)
            found.update(np.asarray(number).tobytes())
    for step in steps(program):
        if step.primitive.name in ("custom_jvp_call", "custom_vjp_call"):
            function = _text(step.params)
            if function not in enclosing and len(enclosing) < DEEPEST_RULE:
                found.update(digest(_derivative(step), (*enclosing, function)).encode())
    return found.hexdigest()


def steps(program: ClosedJaxpr) -> Iterator[JaxprEqn]:
    """Every step, with those of the functions that it calls."""
    return (step for part in _nested(program) for step in part.eqns)


def apply(step: JaxprEqn, *values: Any) -> list[Any]:
    """Take one step on other values than its own."""
    parameters = step.primitive.get_bind_params(step.params)
    results = step.primitive.bind(*values, **parameters)
    return list(results) if step.primitive.multiple_results else [results]


def map_numbers(jaxpr: Jaxpr, change: Callable[[np.ndarray], object]) -> Jaxpr:
    """A traced program with ``change`` applied to each floating-point literal, in a fixed order."""

    def operand(v: Any) -> Any:
        if not hasattr(v, "val") or not jnp.issubdtype(v.aval.dtype, jnp.floating):
            return v
        return Literal(change(np.asarray(v.val, v.aval.dtype)), v.aval)

    changed = [step.replace(invars=list(map(operand, step.invars))) for step in jaxpr.eqns]
    return jaxpr.replace(eqns=changed, outvars=list(map(operand, jaxpr.outvars)))


def _nested(program: Any) -> Iterator[Any]:
    yield program
    for step in program.eqns:
        for parameter in step.params.values():
            for part in parameter if isinstance(parameter, tuple) else [parameter]:
                if isinstance(part, Jaxpr | ClosedJaxpr):
                    yield from _nested(part)


def _text(thing: object) -> str:
    """How it prints, without the addresses that differ from one tracing to the next."""
    return re.sub(r"0x[0-9a-f]+", "", str(thing))


def _derivative(step: JaxprEqn) -> ClosedJaxpr:
    """The program of a step's reverse pass, which both kinds of custom rule allow."""
    kinds = [jax.ShapeDtypeStruct(v.aval.shape, v.aval.dtype) for v in step.invars]  # type: ignore[attr-defined]
    fixed = step.params.get("num_consts", 0)

    def pull_back(*values: Any) -> Any:
        def real_results(*varied: Any) -> list[Any]:
            results = apply(step, *values[:fixed], *varied)
            return [r for r in results if jnp.issubdtype(r.dtype, jnp.inexact)]

        results, backward = jax.vjp(real_results, *values[fixed:])
        return [slope for slope in backward(results) if slope.dtype != jax.dtypes.float0]

    return trace(pull_back, *kinds)
