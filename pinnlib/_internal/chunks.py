"""Many points, taken a chunk at a time, so that memory is bounded and the cache is used well."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from .aliases import AnyArray, Columns, Params, PyTree, Tables
from .indices import Index
from .platform import platform

if TYPE_CHECKING:
    from .._networks.ansatz import Ansatz
    from .._train.batch import Batch
    from .._train.objective import Objective

MAX_MATRIX_BYTES = 2**31  # a laptop can hold a few such
CHUNK_ENTRIES = 2**22  # of a Jacobian at a time: 32 MiB
CACHED_POINTS = 2048  # whose activations stay in a CPU's cache
FEWEST_CHUNKS = 4  # fewer gain nothing on the whole
# Rows of a multiple of this length compete for the same places in the cache, which can double the
# time of a matrix product. A few spare points set them apart.
CLASHING_POINTS = 512
SPARE_POINTS = 16
# Evaluation uses two sizes of block, which bounds both its memory and its compilations.
SMALL_BLOCK = 256
LARGE_BLOCK = 4096


def count_points(table: Mapping[str, AnyArray]) -> int:
    return len(next(iter(table.values())))


def count_parameters(params: Params) -> int:
    return sum(leaf.size for leaf in jax.tree.leaves(params))


def divide_up(total: int, part: int) -> int:
    """The quotient, rounded up."""
    return -(-total // part)


def spans(tables: Tables) -> dict[str, slice]:
    """Where each term's points lie when the tables are joined."""
    found = {}
    start = 0
    for name, table in tables.items():
        found[name] = slice(start, start + count_points(table))
        start = found[name].stop
    return found


def cache_chunks(points: Tables) -> int | None:
    """Into how many chunks a gradient's points should be cut; None if they are best left whole."""
    if not platform().has_small_cache:
        return None
    most = max(map(count_points, points.values()))
    if most >= FEWEST_CHUNKS * CACHED_POINTS:
        return divide_up(most, CACHED_POINTS)
    return 1 if most % CLASHING_POINTS == 0 else None


def chunked_gradient(
    objective: Objective, params: Params, batch: Batch, count: int
) -> tuple[tuple[Array, Array], Params]:
    """``jax.value_and_grad`` of the objective's loss, summed over ``count`` chunks."""

    def loss(
        params: Params, points: Tables, weights: Columns, shares: Columns
    ) -> tuple[Array | int, Array]:
        residuals = objective.residuals(params, points)
        squares = {name: jnp.sum(r**2, 0) for name, r in residuals.items()}
        total = sum(jnp.sum(weights[name] * part) for name, part in squares.items())
        return total, jnp.stack([jnp.sum(shares[name] * part) for name, part in squares.items()])

    weights = {name: batch.weights(name) for name in batch.points}
    shares = {name: batch.shares(name) for name in batch.points}
    summand = partial(jax.value_and_grad(loss, has_aux=True), params)
    return summed(summand, batch.points, (weights, shares), count)


def summed[Sum](summand: Callable[..., Sum], points: Tables, factors: PyTree, count: int) -> Sum:
    """Σ summand(points, *factors) over ``count`` chunks. Padded points have factors of zero."""
    chunks = (_split(points, count, repeat=True), *_split(factors, count, repeat=False))
    shapes = jax.eval_shape(summand, *jax.tree.map(lambda array: array[0], chunks))

    def add(sums: Sum, chunk: PyTree) -> tuple[Sum, None]:
        return jax.tree.map(jnp.add, sums, summand(*chunk)), None

    return jax.lax.scan(add, jax.tree.map(jnp.zeros_like, shapes), chunks)[0]


def in_chunks(function: Callable[[Columns], Array], points: Columns, size: int) -> Array:
    """Apply a function of N points, which gives (components, N), to at most ``size`` at a time."""
    count = count_points(points)
    if count <= size:
        return function(points)
    values = jax.lax.map(function, _split(points, divide_up(count, size), repeat=True))
    return jnp.moveaxis(values, 0, 1).reshape(values.shape[1], -1)[:, :count]


def in_blocks(
    function: Callable[[np.ndarray], AnyArray], points: np.ndarray, *, one_size: bool = False
) -> np.ndarray:
    """The same from the host, for a compiled function of an array of shape (rows, N)."""
    count = points.shape[1]
    size = SMALL_BLOCK if count <= LARGE_BLOCK // 4 and not one_size else LARGE_BLOCK
    if count:
        padded = np.pad(points, ((0, 0), (0, -count % size)), "edge")
    else:
        padded = np.zeros((len(points), size), points.dtype)
    blocks = np.split(padded, padded.shape[1] // size, axis=1)
    with jax.core.eval_context():  # at once, even if the caller is being traced
        results = [function(block) for block in blocks]
    return np.concatenate(results, axis=1)[:, :count]


@eqx.filter_jit
def stacked_parts(ansatz: Ansatz, indices: tuple[Index, ...], points: Array) -> Array:
    """Derivatives of the fields on one block, as a single array."""
    jet = ansatz.fields_at(points, indices)
    return jnp.concatenate([jet[index] for index in indices])


def require_room(rows: int, columns: int, what: str, way_out: str) -> None:
    """Refuse a dense matrix of over 2 GiB, before anything is compiled or allocated."""
    size = rows * columns * np.dtype(jnp.result_type(float)).itemsize
    if size > MAX_MATRIX_BYTES:
        raise MemoryError(
            f"{what} would be {rows:,} by {columns:,} and take {size / 2**30:.1f} GiB; the limit "
            f"is {MAX_MATRIX_BYTES / 2**30:.0f} GiB. {way_out}"
        )


def _split(tree: PyTree, count: int, *, repeat: bool) -> PyTree:
    """Cut each array's last axis into ``count`` chunks, which run along a new first axis.

    They are filled up with zeros, or by repeating the last entry.
    """

    def cut(array: Array) -> Array:
        length = divide_up(array.shape[-1], count)
        if length and length % CLASHING_POINTS == 0:
            length += SPARE_POINTS
        room = [(0, 0)] * (array.ndim - 1) + [(0, count * length - array.shape[-1])]
        padded = jnp.pad(array, room, "edge" if repeat else "constant")
        return jnp.moveaxis(padded.reshape(*array.shape[:-1], count, length), -2, 0)

    return jax.tree.map(cut, tree)
