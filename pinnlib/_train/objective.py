"""Residual vectors, and what follows from them: the loss and the Jacobian."""

from collections import OrderedDict, defaultdict
from collections.abc import Callable, Mapping
from functools import partial, wraps
from operator import itemgetter
from typing import Any, Self, cast

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from .._internal.devices import by_points
from .._internal.precision import precision
from .._networks.ansatz import Model
from .._networks.jets import Jet, closure
from .._networks.mlp import MLP, Dense, Frozen
from .._problem.names import Expression
from .._problem.problem import Problem
from .._problem.region import Columns, Place, Region

Params = Any
"""The trainable leaves of a :class:`Model`; all its other leaves are None."""

Table = Mapping[str, Columns]
"""Points, by term."""

MAX_MATRIX_BYTES = 2**31
CHUNK_ENTRIES = 2**22
CACHED_POINTS = 2048  # whose activations stay in a CPU's cache
# Rows of a multiple of this length compete for the same places in the cache, which can double the
# time of a matrix product. A few spare points set them apart.
CLASHING_POINTS, SPARE_POINTS = 512, 16


class Batch(eqx.Module):
    """The points and weights of each term: state of the loop, never differentiated.

    The loss is Σ over terms of ``term_weight`` · mean over points of (``point_weight`` · ‖r‖²).
    Only points whose ``mask`` is true count; the others hold room for refinement.
    """

    points: dict[str, Columns]
    point_weights: dict[str, Any]
    term_weights: dict[str, Any]
    masks: dict[str, Any]

    def replace(self, **changes: Any) -> "Batch":
        """A copy with some terms changed: ``batch.replace(term_weights={"pde": 2.0})``."""
        return Batch(**{k: {**v, **changes.pop(k, {})} for k, v in vars(self).items()}, **changes)

    def weights(self, term: str) -> Array:
        """The factor on each point's squared residual in the loss, shape (N,)."""
        return self.term_weights[term] * self.point_weights[term] * self.shares(term)

    def shares(self, term: str) -> Array:
        """Each point's share in a mean over the term, shape (N,)."""
        mask = self.masks[term]
        return mask / mask.sum(dtype=self.point_weights[term].dtype).clip(1)

    def mean_squares(self, residuals: Mapping[str, Array]) -> Array:
        """Each term's unweighted loss."""
        return jnp.stack([jnp.sum(self.shares(name) * r**2) for name, r in residuals.items()])

    def trimmed(self) -> "Batch":
        """The batch without its masked points."""
        keep = lambda parts: {
            n: jax.tree.map(itemgetter(m), parts[n]) for n, m in self.masks.items()
        }
        return Batch(
            keep(self.points), keep(self.point_weights), self.term_weights, keep(self.masks)
        )


def _holds_float64(frozen: Model) -> bool:
    """Every model has frozen scales, which keep the precision that traced parameters lose."""
    return any(eqx.is_array(leaf) and leaf.dtype == np.float64 for leaf in jax.tree.leaves(frozen))


def _in_own_precision[Method: Callable[..., Any]](method: Method) -> Method:
    """Compute in the precision of the parameters, even where JAX's own setting is float32.

    The results are then NumPy arrays, which JAX would round again at their next use.
    """

    @wraps(method)
    def wrapped(self: "Objective", params: Params, *arguments: Any, **options: Any) -> Any:
        if jax.config.jax_enable_x64 or not _holds_float64(self.frozen):
            return method(self, params, *arguments, **options)
        leaves = jax.tree.leaves((params, arguments, options))
        if any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
            raise TypeError(
                "This objective is in float64, and JAX has rounded its arguments to float32. Call "
                "jax.jit, jax.grad or jax.vmap inside `with jax.enable_x64():`."
            )
        with precision("float64"):
            return jax.device_get(method(self, params, *arguments, **options))

    return cast(Method, wrapped)


class Objective(eqx.Module):
    """A problem and a model, as functions of the trainable parameters."""

    domain: Region
    places: OrderedDict[str, Place]
    expressions: dict[str, Expression]
    constants: dict[str, Any]
    frozen: Model
    readings: dict[str, Any]  # as in Problem
    placement: Any = eqx.field(default=None, static=True)  # on several devices

    @classmethod
    def split(cls, problem: Problem, model: Model) -> tuple[Self, Params]:
        """The objective, and the model's trainable parameters."""
        is_frozen = lambda node: isinstance(node, Frozen)
        trainable = jax.tree.map(eqx.is_inexact_array, model, is_leaf=is_frozen)
        params, frozen = eqx.partition(model, trainable)
        places = OrderedDict((name, term.place) for name, term in problem.terms.items())
        given = (problem.domain, places, problem.expressions, problem.constants)
        return cls(*given, frozen, problem.readings), params

    @property
    def equations(self) -> list[str]:
        """The terms whose place fills the domain."""
        return [name for name, place in self.places.items() if place.fills_domain]

    def model(self, params: Params) -> Model:
        return eqx.combine(params, self.frozen)

    @_in_own_precision
    def residuals(self, params: Params, points: Table) -> dict[str, Array]:
        """The residuals of each term in ``points``, shape (components, N)."""
        found: dict[str, Array] = {}
        for group in self._groups(points):
            found |= self._pointwise(self.model(params), group)
        return {name: self.places[name].combine(found[name]) for name in self._ordered(points)}

    @_in_own_precision
    def loss(self, params: Params, batch: Batch) -> tuple[Array, Array]:
        """The weighted loss, and each term's unweighted mean square, shape (terms,)."""
        residuals = self.residuals(params, batch.points)
        total = sum(jnp.sum(batch.weights(name) * r**2) for name, r in residuals.items())
        return jnp.asarray(total), batch.mean_squares(residuals)

    @_in_own_precision
    def gradient(self, params: Params, batch: Batch) -> tuple[tuple[Array, Array], Params]:
        """:meth:`loss` and its gradient. On a CPU, points go in chunks that suit the cache."""
        most = max(span.stop - span.start for span in _spans(batch.points).values())
        count = 1 if most < 4 * CACHED_POINTS else -(-most // CACHED_POINTS)
        suits_cache = count == 1 and most % CLASHING_POINTS != 0
        if suits_cache or self.placement or jax.default_backend() != "cpu":
            return jax.value_and_grad(self.loss, has_aux=True)(params, batch)

        def loss(params: Params, points: Table, weights: Any, shares: Any) -> tuple[Any, Array]:
            squares = {n: jnp.sum(r**2, 0) for n, r in self.residuals(params, points).items()}
            total = sum(jnp.sum(weights[name] * part) for name, part in squares.items())
            return total, jnp.stack([jnp.sum(shares[n] * part) for n, part in squares.items()])

        factors = [{n: of(n) for n in batch.points} for of in (batch.weights, batch.shares)]
        summand = partial(jax.value_and_grad(loss, has_aux=True), params)
        return summed(summand, batch.points, factors, count)

    @_in_own_precision
    def jacobians(self, params: Params, points: Table) -> tuple[dict[str, Array], dict[str, Array]]:
        """The residuals, and the gradient of each, shape (parameters, components, N).

        Parameters come in the order of ``jax.flatten_util.ravel_pytree``.
        """
        residuals: dict[str, Array] = {}
        gradients: dict[str, Array] = {}
        layered = _is_layered(params.ansatz)
        for group in self._groups(points):
            values, slopes = (self._probed if layered else self._point_by_point)(params, group)
            residuals |= values
            gradients |= slopes
        combined = lambda d: {n: self.places[n].combine(d[n]) for n in self._ordered(points)}
        return combined(residuals), combined(gradients)

    @_in_own_precision
    def kernel_diagonals(self, params: Params, points: Table) -> dict[str, Array]:
        """‖∇θ r‖² at each point of each term, shape (N,)."""
        return {n: self.row_norms(params, n, points[n]).sum(0) for n in self._ordered(points)}

    def row_norms(self, params: Params, term: str, points: Columns) -> Array:
        """‖∇θ r‖² for each component and point of one term, a few points at a time."""
        squares = lambda part: jnp.sum(self.jacobians(params, {term: part})[1][term] ** 2, axis=0)
        return in_chunks(squares, points, max(1, CHUNK_ENTRIES // count_parameters(params)))

    def count_rows(self, points: Table) -> int:
        """The length of the stacked residual vector."""
        sizes = {name: span.stop - span.start for name, span in _spans(points).items()}
        return sum(self.expressions[name].formula.components * n for name, n in sizes.items())

    def _ordered(self, points: Table) -> list[str]:
        return [name for name in self.places if name in points]

    def _groups(self, points: Table) -> list[Table]:
        """Terms that need the same derivatives share a pass through the network."""
        groups: dict[Any, dict[str, Columns]] = defaultdict(dict)
        for name in self._ordered(points):
            expression = self.expressions[name]
            kind = name if expression.combined else closure(expression.indices)
            groups[kind][name] = self.places[name].expand(points[name])
        return list(groups.values())

    def _pointwise(self, model: Model, group: Table) -> dict[str, Array]:
        stacked = [jnp.stack([table[c] for c in self.domain.names]) for table in group.values()]
        first = next(iter(group))
        mix = self.expressions[first].mix(
            group[first], self.constants | dict.fromkeys(model.unknowns, 0.0)
        )
        needed = self.expressions[first].indices
        coordinates = by_points(jnp.concatenate(stacked, axis=1), self.placement)
        jet = model.ansatz.push(Jet.of_coordinates(coordinates, needed, mix))
        found = {}
        for name, span in _spans(group).items():
            # While probing, each point has its own copy of the unknowns.
            own = {k: v[span] for k, v in model.unknowns.items() if v.ndim}
            shared = self.constants | model.unknowns
            found[name] = self.expressions[name].evaluate(
                jet.columns(span), group[name] | own, shared
            )
        return found

    def _probed(self, params: Params, group: Table) -> tuple[dict[str, Array], dict[str, Array]]:
        """Each point's gradient, from one reverse pass over all points for each component."""
        spans, model = _spans(group), self.model(params)
        size = max(span.stop for span in spans.values())
        zeros = lambda a: jnp.zeros((*a.shape, size), a.dtype)
        layers = lambda m: [n for n in jax.tree.leaves(m.ansatz, _is_layer) if type(n) is Dense]

        def evaluate(probes: Any, shifts: Any) -> dict[str, Array]:
            pairs = zip(layers(model), probes, strict=True)
            probed = [Dense(layer.weight, layer.bias, layer.gain, probe) for layer, probe in pairs]
            unknowns = jax.tree.map(jnp.add, model.scaled_unknowns, shifts)
            ansatz = eqx.tree_at(layers, model, probed).ansatz
            return self._pointwise(Model(ansatz, unknowns, model.unknown_scales), group)

        probes = [(zeros(layer.weight), zeros(layer.bias)) for layer in layers(model)]
        values, pull_back = jax.vjp(evaluate, probes, jax.tree.map(zeros, model.scaled_unknowns))
        passes = []
        for c in range(max(map(len, values.values()))):
            pick = {n: jnp.zeros_like(r).at[c : c + 1].set(1) for n, r in values.items()}
            leaves = jax.tree.leaves(pull_back(pick))
            passes.append(jnp.concatenate([jax.lax.collapse(leaf[None], 0, -1) for leaf in leaves]))
        return values, {
            name: jnp.stack([one[:, spans[name]] for one in passes[: len(r)]], axis=1)
            for name, r in values.items()
        }

    def _point_by_point(
        self, params: Params, group: Table
    ) -> tuple[dict[str, Array], dict[str, Array]]:
        """Each point's gradient for any model, by mapping ``jacrev`` over the points."""

        def gradient(name: str, point: Columns) -> Array:
            table = {name: jax.tree.map(lambda value: value[None], point)}
            tree = jax.jacrev(lambda p: self._pointwise(self.model(p), table)[name][:, 0])(params)
            return jnp.concatenate([a.reshape(len(a), -1).T for a in jax.tree.leaves(tree)])

        return self._pointwise(self.model(params), group), {
            name: jax.vmap(gradient, in_axes=(None, 0), out_axes=2)(name, table)
            for name, table in group.items()
        }


def count_parameters(params: Params) -> int:
    return sum(leaf.size for leaf in jax.tree.leaves(params))


def split(tree: Any, count: int, padding: Any) -> Any:
    """Cut each array's last axis into ``count`` padded chunks, which run along a new first axis."""

    def cut(a: Array) -> Array:
        length = -(-a.shape[-1] // count)
        if length and length % CLASHING_POINTS == 0:
            length += SPARE_POINTS
        padded = jnp.pad(a, [(0, 0)] * (a.ndim - 1) + [(0, count * length - a.shape[-1])], padding)
        return jnp.moveaxis(padded.reshape(*a.shape[:-1], count, length), -2, 0)

    return jax.tree.map(cut, tree)


def summed(summand: Callable[..., Any], points: Table, factors: Any, count: int) -> Any:
    """Σ summand(points, *factors) over ``count`` chunks. Padded points have factors of zero."""
    chunks = (split(points, count, "edge"), *split(factors, count, "constant"))
    shapes = jax.eval_shape(summand, *jax.tree.map(lambda a: a[0], chunks))
    add = lambda sums, chunk: (jax.tree.map(jnp.add, sums, summand(*chunk)), None)
    return jax.lax.scan(add, jax.tree.map(jnp.zeros_like, shapes), chunks)[0]


def in_chunks(function: Callable[[Columns], Array], points: Columns, size: int) -> Array:
    """Apply a function of N points, which gives (components, N), to at most ``size`` at a time."""
    count = len(next(iter(points.values())))
    if count <= size:
        return function(points)
    values = jax.lax.map(function, split(points, -(-count // size), "edge"))
    return jnp.moveaxis(values, 0, 1).reshape(values.shape[1], -1)[:, :count]


def require_room(rows: int, columns: int, what: str, way_out: str) -> None:
    """Refuse a dense matrix of over 2 GiB, before anything is compiled or allocated."""
    size = rows * columns * np.dtype(jnp.result_type(float)).itemsize
    if size > MAX_MATRIX_BYTES:
        raise MemoryError(
            f"{what} would be {rows:,} by {columns:,} and take {size / 2**30:.1f} GiB; the limit "
            f"is {MAX_MATRIX_BYTES / 2**30:.0f} GiB. {way_out}"
        )


def _spans(tables: Table) -> dict[str, slice]:
    """Where each term's points lie when the tables are joined."""
    spans, start = {}, 0
    for name, table in tables.items():
        spans[name] = slice(start, start := start + len(next(iter(table.values()))))
    return spans


def _is_layer(node: Any) -> bool:
    return isinstance(node, Dense | Frozen)


def _is_layered(ansatz: Any) -> bool:
    """Whether every parameter is in a Dense layer that is shown all points at once.

    Only then can it be probed. A user's module, or an activation, is called one point at a time.
    """

    def is_foreign(node: Any) -> bool:
        if isinstance(node, MLP) and jax.tree.leaves(node.activation):
            return True
        return type(node).__module__.partition(".")[0] not in ("builtins", "pinnlib")

    parts = jax.tree.leaves(ansatz, lambda node: _is_layer(node) or is_foreign(node))
    return all(_is_layer(part) or not jax.tree.leaves(part) for part in parts)
