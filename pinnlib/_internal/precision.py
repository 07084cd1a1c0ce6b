"""Floating-point precision, chosen for one call and never for the whole process."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

import equinox as eqx
import jax
import numpy as np
from numpy.typing import DTypeLike

from .platform import platform


@contextmanager
def precision(dtype: DTypeLike = "float64") -> Iterator[None]:
    """Compute in ``dtype`` inside the block, with matrix products at full precision (no TF32)."""
    name = np.dtype(dtype).name
    if name not in ("float32", "float64"):
        raise ValueError(f"dtype must be 'float32' or 'float64', not {name!r}.")
    with jax.enable_x64(name == "float64"), jax.default_matmul_precision(platform().products):
        yield


def require_support(dtype: DTypeLike) -> None:
    """Refuse float64 on an accelerator that lacks it, such as a TPU or Apple's Metal."""
    if np.dtype(dtype) == np.float64 and not platform().has_float64:
        raise RuntimeError(
            f"This computation needs float64, which the {jax.default_backend()} device does not "
            "have. Set JAX_PLATFORMS=cpu before importing JAX, or call "
            "train(..., dtype='float32')."
        )


def cast[Tree](tree: Tree, dtype: DTypeLike) -> Tree:
    """Copy every floating-point array of a pytree to the host, as ``dtype``."""
    return jax.tree.map(lambda a: np.array(a, dtype) if eqx.is_inexact_array(a) else a, tree)


def in_own_precision[Method: Callable[..., Any]](method: Method) -> Method:
    """Let an objective compute in float64 if its model does, even where JAX's setting is float32.

    The results are then NumPy arrays, which JAX would round again at their next use.
    """

    @wraps(method)
    def wrapped(objective: Any, *arguments: Any, **options: Any) -> Any:
        if jax.config.jax_enable_x64 or not _holds_float64(objective.frozen):
            return method(objective, *arguments, **options)
        leaves = jax.tree.leaves((arguments, options))
        if any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
            raise TypeError(
                "This objective is in float64, and JAX has rounded its arguments to float32. Call "
                "jax.jit, jax.grad or jax.vmap inside `with jax.enable_x64():`."
            )
        with precision("float64"):
            return jax.device_get(method(objective, *arguments, **options))

    return wrapped  # type: ignore[return-value]


def _holds_float64(frozen: object) -> bool:
    """Every model has frozen scales, which keep the precision that traced parameters lose."""
    return any(eqx.is_array(leaf) and leaf.dtype == np.float64 for leaf in jax.tree.leaves(frozen))
