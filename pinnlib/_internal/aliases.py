"""Names for the kinds of value that pass between all parts of the library."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np

type AnyArray = np.ndarray | jax.Array
"""An array on the host, or one that JAX holds or is tracing."""

type Columns = dict[str, AnyArray]
"""Points as a table: one array of shape (N,) for each coordinate and data column."""

type Tables = Mapping[str, Columns]
"""Points, by term."""

# The rest take the user's own classes, which no type can describe.
type PyTree = Any
"""Arrays in any nesting of containers and Equinox modules."""

type Params = Any
"""The trainable leaves of a model; all its other leaves are None."""

type AnyNetwork = Any
"""A Network, an Ansatz, or any module that maps one point's inputs to its outputs."""

type AnyOptimizer = Any
"""An Optimizer, or an Optax transformation."""

type PointFunction = Callable[..., Any]
"""A function of one point, whose argument names say what it needs."""
