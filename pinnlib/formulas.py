"""Users' functions of one point, traced once and checked, then applied to many points."""

import hashlib
import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal

from .precision import precision


class Fingerprinted:
    """Equal to another that computes the same thing, so that JAX reuses compiled code.

    JAX itself compares functions by identity. It would recompile for a lambda typed twice, and
    reuse stale code for a function whose global variables have since changed.
    """

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        program = jax.jit(lambda *a: function(*a), keep_unused=True).lower(*arguments).as_text()
        opaque = "callback" in program  # the text does not say what a callback does
        self.fingerprint = object() if opaque else hashlib.sha256(program.encode()).digest()

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fingerprinted) and self.fingerprint == other.fingerprint


def parameters(function: Any, label: str) -> dict[str, bool]:
    """A function's argument names, each with whether it has a default."""
    if not callable(function):
        raise TypeError(f"{label} needs a function such as `lambda u: u`, not {function!r}.")
    found = inspect.signature(function).parameters.values()
    for parameter in found:
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(f"{label} must name each argument plainly; it has {parameter}.")
    return {parameter.name: parameter.default is not parameter.empty for parameter in found}


class Formula(Fingerprinted):
    """A function from named values at one point to a scalar or a tuple of scalars.

    Outer variables that the function reads are captured now, with their present values.
    """

    def __init__(
        self, function: Callable[..., Any], shapes: Mapping[str, tuple[int, ...]], label: str
    ) -> None:
        self.names, self.programs = tuple(shapes), {}

        def components(*values: Array) -> list[Array]:
            result = _call(function, dict(zip(self.names, values, strict=True)), label)
            self.is_tuple = isinstance(result, tuple | list) and len(result) > 0
            return [_scalar(part, label) for part in (result if self.is_tuple else [result])]

        for dtype in ("float64", "float32"):
            with precision(dtype):
                values = [jax.ShapeDtypeStruct(shape, dtype) for shape in shapes.values()]
                # A throwaway lambda, so that JAX's cache lets go of the traced program.
                self.programs[dtype] = _detached(jax.make_jaxpr(lambda *v: components(*v))(*values))
        self.components = len(self.programs["float64"].out_avals)
        with precision("float64"):
            super().__init__(self._at_point, *self.programs["float64"].in_avals)
        self.fingerprint = (self.fingerprint, self.names)

    def _at_point(self, *values: Array) -> list[Array]:
        program = self.programs[jnp.result_type(float).name]
        return jax.core.eval_jaxpr(program.jaxpr, program.consts, *values)

    def at_point(self, values: Mapping[str, Array]) -> Array:
        """The components at one point, shape (components,)."""
        return jnp.stack(self._at_point(*(values[name] for name in self.names)))

    def is_linear_in(self, name: str, variables: Collection[str]) -> bool:
        """Whether the formula is surely c · name + rest, with c free of all ``variables``."""
        program = self.programs["float64"].jaxpr
        inputs = dict(zip(self.names, program.invars, strict=True))
        carrying = {id(inputs[name])}
        varying = {id(inputs[other]) for other in variables if other in inputs}
        for step in program.eqns:
            carries = [id(operand) in carrying for operand in step.invars]
            varies = [id(operand) in varying for operand in step.invars]
            if any(carries):
                kind = step.primitive.name
                scaled = (kind == "mul" and sum(varies) == 1) or (kind == "div" and not varies[1])
                if not scaled and kind not in ("add", "sub", "neg"):
                    return False
                carrying |= set(map(id, step.outvars))
            if any(varies):
                varying |= set(map(id, step.outvars))
        return True

    def __call__(self, columns: Mapping[str, Array], shared: Mapping[str, Array]) -> Array:
        """The components at each row of ``columns``, shape (components, N)."""
        row = lambda values: self._at_point(*({**shared, **values}[name] for name in self.names))
        return jnp.stack(jax.vmap(row)(dict(columns)))


def _detached(program: ClosedJaxpr) -> ClosedJaxpr:
    """A program with its own copy of every array.

    While a program holds a NumPy array, JAX 0.10 reuses its conversion in the other precision.
    """
    jaxpr = map_numbers(program.jaxpr, np.array)
    return ClosedJaxpr(jaxpr, [np.array(constant) for constant in program.consts])


def map_numbers(jaxpr: Jaxpr, change: Callable[[np.ndarray], Any]) -> Jaxpr:
    """A traced program with ``change`` applied to each floating-point literal, in a fixed order."""

    def operand(v: Any) -> Any:
        number = hasattr(v, "val") and jnp.issubdtype(dtype := v.aval.dtype, jnp.floating)
        return Literal(change(np.asarray(v.val, dtype)), v.aval) if number else v

    steps = [step.replace(invars=list(map(operand, step.invars))) for step in jaxpr.eqns]
    return jaxpr.replace(eqns=steps, outvars=list(map(operand, jaxpr.outvars)))


def _call(function: Callable[..., Any], values: dict[str, Array], label: str) -> Any:
    try:
        return function(**values)
    except jax.errors.TracerBoolConversionError as error:
        raise TypeError(
            f"{label} branches on an argument with Python's `if`, `and`, `or`, `min` or `max`. "
            "Use jax.numpy: jnp.where(condition, a, b), jnp.minimum or jnp.maximum."
        ) from error
    except jax.errors.JAXTypeError as error:
        raise TypeError(
            f"{label} passes an argument to NumPy, `math` or `float`, which JAX cannot "
            "differentiate. Use jax.numpy: jnp.sin for numpy.sin, jnp.exp for math.exp."
        ) from error
    except Exception as error:
        error.add_note(f"{label} raised this. It is called with one point, so with scalars.")
        raise


def _scalar(value: Any, label: str) -> Array:
    if not isinstance(value, Array | np.ndarray | np.number | int | float | complex):
        returned = "None (is a `return` missing?)" if value is None else f"a {type(value).__name__}"
    elif jnp.shape(value):
        returned = f"an array of shape {jnp.shape(value)}"
    elif jnp.iscomplexobj(value):
        returned = "a complex number (use two real fields, and return both parts)"
    elif jnp.result_type(value).kind == "b":
        returned = "a boolean (write `a - b` for the equation a = b)"
    else:
        return jnp.asarray(value, float)
    raise TypeError(
        f"{label} returned {returned}. It is a function of one point, and must return a real "
        "scalar or a tuple of them."
    )
