"""Floating-point precision, chosen for one call and never for the whole process."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import equinox as eqx
import jax
import numpy as np


@contextmanager
def precision(dtype: Any = "float64") -> Iterator[None]:
    """Compute in ``dtype`` inside the block, with matrix products at full precision (no TF32)."""
    name = np.dtype(dtype).name
    if name not in ("float32", "float64"):
        raise ValueError(f"dtype must be 'float32' or 'float64', not {name!r}.")
    # A CPU's products are exact by default. Asking for "highest" there makes JAX 0.12 compute
    # each product of a matrix and a vector in a plain loop, ten times slower.
    products = None if jax.default_backend() == "cpu" else "highest"
    with jax.enable_x64(name == "float64"), jax.default_matmul_precision(products):
        yield


def require_support(dtype: Any) -> None:
    """Refuse float64 on an accelerator that lacks it, such as a TPU or Apple's Metal."""
    platform = jax.default_backend()
    if np.dtype(dtype) == np.float64 and platform not in ("cpu", "gpu", "cuda", "rocm"):
        raise RuntimeError(
            f"This computation needs float64, which the {platform} device does not have. Set "
            "JAX_PLATFORMS=cpu before importing JAX, or call train(..., dtype='float32')."
        )


def cast[Tree](tree: Tree, dtype: Any) -> Tree:
    """Copy every floating-point array of a pytree to the host, as ``dtype``."""
    return jax.tree.map(lambda a: np.array(a, dtype) if eqx.is_inexact_array(a) else a, tree)
