"""The ansatz of a march: one network for each window of time."""

from collections.abc import Iterable, Iterator, Sequence
from copy import replace
from itertools import groupby

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from .._internal.aliases import PyTree
from .._internal.indices import Index
from .._internal.platform import platform
from .._networks.ansatz import Ansatz
from .._networks.jets import Jet
from .._networks.network import Frozen

FEW_EDGES = 16  # up to this, comparing a time with each is faster than a search


class Piecewise(Ansatz):
    """One frozen ansatz for each window of time.

    Neighbours with the same structure are stacked into runs, so that the compiled code does not
    grow with their number.
    """

    axis: int
    runs: Frozen[tuple[Ansatz, ...]]
    edges: Frozen[np.ndarray]

    def __init__(self, axis: int, ansatzes: Sequence[Ansatz], inner_edges: np.ndarray) -> None:
        self.axis = axis
        self.runs = Frozen(tuple(jax.tree.map(_stack, *run) for _, run in groupby(ansatzes, _form)))
        self.edges = Frozen(inner_edges)

    def push(self, jet: Jet) -> Jet:
        window = self._window_at(jet.value)
        total = None
        for run in self.runs.value:
            part, count = _push_run(run, jet, window)
            total = part if total is None else total + part
            window = window - count
        assert total is not None
        return total

    def on_host(
        self, points: np.ndarray, indices: Iterable[Index], among: Iterable[Index] = ()
    ) -> dict[Index, np.ndarray]:
        """Each window takes only its own points."""
        indices = list(indices)
        found: dict[Index, np.ndarray] = {}
        for window, rows in by_window(self.edges.value, points[self.axis]):
            parts = self._window(window).on_host(points[:, rows], indices, among)
            for index in indices:
                if index not in found:
                    found[index] = np.empty((len(parts[index]), points.shape[1]))
                found[index][:, rows] = parts[index]
        return found

    def by_time(self, points: Array) -> tuple[Array, Array]:
        """An order of the points in which each window's come together, and the way back."""
        window = self._window_at(points)
        if not platform().sorts_on_host:
            order = jnp.argsort(window)
            return order, jnp.argsort(order)
        # NumPy sorts small integers by counting, which on a CPU is many times faster than XLA.
        small = window.astype(np.min_scalar_type(len(self.edges.value)))
        rows = jax.ShapeDtypeStruct(small.shape, np.int32)
        return jax.pure_callback(_there_and_back, (rows, rows), small)

    def _window_at(self, points: Array) -> Array:
        edges = self.edges.value
        method = "compare_all" if len(edges) <= FEW_EDGES else "scan_unrolled"
        return jnp.searchsorted(edges, points[self.axis], side="right", method=method)

    def _window(self, window: int) -> Ansatz:
        for run in self.runs.value:
            count = len(next(leaf for leaf in jax.tree.leaves(run) if eqx.is_array(leaf)))
            if window < count:
                break
            window -= count
        return jax.tree.map(lambda leaf: leaf[window] if eqx.is_array(leaf) else leaf, run)


def by_window(inner_edges: np.ndarray, times: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each window that holds some of these times, with their rows; the first, if there are none."""
    windows = np.searchsorted(inner_edges, times, side="right")
    order = np.argsort(windows, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(windows[order])) + 1):
        yield int(windows[rows[0]]) if len(rows) else 0, rows


def _there_and_back(windows: Array) -> tuple[np.ndarray, np.ndarray]:
    order = np.argsort(np.asarray(windows), kind="stable").astype(np.int32)
    back = np.empty_like(order)
    back[order] = np.arange(len(order))
    return order, back


def _form(ansatz: Ansatz) -> object:
    return jax.tree.structure(ansatz), [np.shape(leaf) for leaf in jax.tree.leaves(ansatz)]


def _stack(*leaves: PyTree) -> PyTree:
    return np.stack(leaves) if eqx.is_array(leaves[0]) else leaves[0]


def _push_run(run: Ansatz, jet: Jet, window: Array) -> tuple[Jet, int]:
    """The jet at the points that lie in a stack of windows, zero elsewhere; and its length."""
    arrays, rest = eqx.partition(run, eqx.is_array)
    count = len(jax.tree.leaves(arrays)[0])

    def own_parts(k: Array) -> dict[Index, Array]:
        ansatz = eqx.combine(jax.tree.map(lambda a: jnp.asarray(a)[k], arrays), rest)
        return {i: jnp.where(window == k, part, 0) for i, part in ansatz.push(jet).parts.items()}

    parts = jax.lax.fori_loop(
        jnp.maximum(window.min(), 0),
        jnp.minimum(window.max() + 1, count),
        lambda k, total: jax.tree.map(jnp.add, total, own_parts(k)),
        jax.tree.map(jnp.zeros_like, jax.eval_shape(own_parts, 0)),
    )
    return replace(jet, parts=parts), count
