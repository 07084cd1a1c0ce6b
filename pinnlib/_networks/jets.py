"""The fast derivative path: a value and just the needed derivatives, pushed forward together."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial, reduce
from itertools import combinations, product
from math import factorial, pi
from operator import add, mul
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from numpy.polynomial import Polynomial

Index = tuple[int, ...]
"""A derivative, as the sorted axes to differentiate along: () is the value, (0, 1, 1) is u_txx."""

COMBINED: Index = (-1,)
"""The key of a jet's one linear combination of derivatives."""


def closure(indices: Iterable[Index]) -> tuple[Index, ...]:
    """These derivatives and all the lower ones that the chain rule needs for them."""
    lower = {c for index in indices for k in range(len(index) + 1) for c in combinations(index, k)}
    return tuple(sorted(lower | {()}, key=lambda index: (len(index), index)))


@cache
def partitions(index: Index) -> Counter[tuple[Index, ...]]:
    """The ways to split a derivative into blocks, with their counts in Faà di Bruno's formula."""
    if not index:
        return Counter({(): 1})
    ways: Counter[tuple[Index, ...]] = Counter()
    for blocks, count in partitions(index[:-1]).items():
        for i, block in enumerate((*blocks, ())):
            grown = (*blocks[:i], (*block, index[-1]), *blocks[i + 1 :])
            ways[tuple(sorted(grown))] += count
    return ways


@cache
def splits(index: Index, unordered: bool) -> Counter[tuple[Index, ...]]:
    """The ways to share a derivative between two factors, with their counts in Leibniz's rule."""
    ways = [
        tuple(tuple(a for a, s in zip(index, sides, strict=True) if s == side) for side in (0, 1))
        for sides in product((0, 1), repeat=len(index))
    ]
    return Counter(tuple(sorted(way)) if unordered else way for way in ways)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Jet:
    """Features at many points, with their derivatives in the coordinates.

    Each part has shape (features, points), which keeps the long axis contiguous. A part that is
    the same at all points has one column, and one that is zero is left out.

    The chain rule is linear in the highest derivatives, so a combination of them such as
    u_t - ν u_xx can travel as a single part, ``COMBINED``. ``mix`` holds its coefficients.
    """

    parts: dict[Index, Array]
    indices: tuple[Index, ...] = field(metadata={"static": True})
    mix: Mapping[Index, Array] = field(default_factory=dict)

    @classmethod
    def of_coordinates(
        cls, points: Array, needed: Iterable[Index], mix: Mapping[Index, Array] | None = None
    ) -> "Jet":
        """The jet of the identity map at ``points``, shape (coordinates, N)."""
        mix, unit = mix or {}, jnp.eye(len(points), dtype=points.dtype)
        indices = tuple(index for index in closure(needed) if index not in mix)
        parts: dict[Index, Array] = {i: unit[:, i[0], None] for i in indices if len(i) == 1}
        if slopes := [c * unit[:, index[0], None] for index, c in mix.items() if len(index) == 1]:
            parts[COMBINED] = reduce(add, slopes)
        return cls({(): points, **parts}, indices, mix)

    @classmethod
    def stack(cls, jets: Sequence["Jet"]) -> "Jet":
        """The features of several jets, one after another."""
        if len(jets) == 1:
            return jets[0]
        present = dict.fromkeys(index for jet in jets for index in jet.parts)
        parts = {index: jnp.concatenate([jet[index] for jet in jets]) for index in present}
        return replace(jets[0], parts=parts)

    @property
    def value(self) -> Array:
        return self.parts[()]

    @property
    def order(self) -> int:
        return max(map(len, (*self.indices, *self.mix)))

    def __getitem__(self, index: Index) -> Array:
        """One derivative, at its full shape (features, points)."""
        return jnp.broadcast_to(self.parts.get(index, 0), self.value.shape).astype(self.value.dtype)

    def __add__(self, other: "Jet") -> "Jet":
        shared = {i: part + other.parts[i] for i, part in self.parts.items() if i in other.parts}
        return replace(self, parts=self.parts | other.parts | shared)

    def __mul__(self, other: "Jet") -> "Jet":
        """The elementwise product, by Leibniz's rule."""
        return self._collect(
            lambda index: [
                count * self.parts[left] * other.parts[right]
                for (left, right), count in splits(index, self is other).items()
                if left in self.parts and right in other.parts
            ]
        )

    def shift(self, offset: Any) -> "Jet":
        """Add something that does not depend on the coordinates."""
        return replace(self, parts=self.parts | {(): self.value + offset})

    def linear(self, operator: Callable[[Array], Array]) -> "Jet":
        """Apply a linear map of the features, which acts alike on every derivative."""
        return replace(self, parts={index: operator(part) for index, part in self.parts.items()})

    def rows(self, rows: Sequence[int]) -> "Jet":
        """Select features."""
        return self.linear(lambda part: jnp.stack([part[row] for row in rows]))

    def columns(self, span: slice) -> "Jet":
        """Select points."""
        return replace(self, parts={index: self[index][:, span] for index in self.parts})

    def elementwise(self, function: Callable[[Array], Array]) -> "Jet":
        """Apply a function to each feature alone, as most activations do."""
        if function is jnp.tanh:
            return _tanh(self)
        if function is jnp.sin:
            return sin_cos(self)[0]
        slopes = [_directional(function, self.value, [1.0] * k) for k in range(self.order + 1)]
        return self._chain(lambda blocks: reduce(mul, blocks, slopes[len(blocks)]))

    def through(self, function: Callable[[Array], Array]) -> "Jet":
        """Apply any function of one point's features, (features,) to (outputs,)."""
        batched = jax.vmap(lambda z: jnp.atleast_1d(function(z)), in_axes=1, out_axes=1)
        return self._chain(partial(_directional, batched, self.value))

    def _chain(self, derivative: Callable[[list[Array]], Array]) -> "Jet":
        """Faà di Bruno: ∂ᵅf(z) is the sum over partitions of α of f⁽ᵏ⁾(z)[∂ᴮ¹z, ..., ∂ᴮᵏz]."""
        return self._collect(
            lambda index: [
                count * derivative([self.parts[block] for block in blocks])
                for blocks, count in partitions(index).items()
                if all(block in self.parts for block in blocks)
            ]
        )

    def _collect(self, summands: Callable[[Index], list[Array]]) -> "Jet":
        """Sum each part. The combined one also gets what its members owe to lower derivatives."""
        sums = {index: summands(index) for index in (*self.indices, COMBINED)}
        sums[COMBINED] += [c * term for index, c in self.mix.items() for term in summands(index)]
        return replace(self, parts={i: reduce(add, terms) for i, terms in sums.items() if terms})


def _directional(function: Callable[[Array], Array], z: Array, directions: list[Any]) -> Array:
    """The k-th derivative of ``function`` at ``z`` along k directions."""
    if not directions:
        return function(z)
    tangent = jnp.broadcast_to(directions[0], z.shape).astype(z.dtype)
    return jax.jvp(lambda z: _directional(function, z, directions[1:]), (z,), (tangent,))[1]


@jax.custom_jvp
def _tanh(jet: Jet) -> Jet:
    """The jet of tanh. Its derivatives are polynomials in its value y, since y' = 1 - y²."""
    z = jet.value
    # XLA's float64 exp is several times faster than its tanh.
    y = 1 - 2 / (jnp.exp(2 * z) + 1) if z.dtype == jnp.float64 else jnp.tanh(z)
    horner = lambda total, c: total * y + c if c else total * y
    slopes, factor = [y], Polynomial([1.0])
    for _ in range(jet.order):
        slopes.append((1 - y * y) * reduce(horner, factor.coef[::-1].tolist()))
        factor = (Polynomial([1, 0, -1]) * factor).deriv()
    return jet._chain(lambda blocks: reduce(mul, blocks, slopes[len(blocks)]))


@_tanh.defjvp
def _tanh_jvp(primals: tuple[Jet], tangents: tuple[Jet]) -> tuple[Jet, Jet]:
    """dy = (1 - y²) dz holds for whole jets too, so the reverse pass needs only the outputs."""
    y = _tanh(*primals)
    slope = (y * y).linear(jnp.negative).shift(1)
    return y, _times_tangent(slope, tangents[0], y)


@jax.custom_jvp
def sin_cos(jet: Jet) -> tuple[Jet, Jet]:
    """The jets of the sine and the cosine, whose derivatives repeat after four."""
    z = jet.value
    sin, cos = _sin_cos(z) if z.dtype == jnp.float64 else (jnp.sin(z), jnp.cos(z))
    cycle = (sin, cos, -sin, -cos)
    chained = lambda k: jet._chain(lambda blocks: reduce(mul, blocks, cycle[(k + len(blocks)) % 4]))
    return chained(0), chained(1)


@sin_cos.defjvp
def _sin_cos_jvp(primals: tuple[Jet], tangents: tuple[Jet]) -> tuple[tuple[Jet, Jet], Any]:
    sin, cos = sin_cos(*primals)
    slopes = (cos, sin.linear(jnp.negative))
    return (sin, cos), tuple(_times_tangent(slope, tangents[0], sin) for slope in slopes)


def _times_tangent(slope: Jet, tangent: Jet, result: Jet) -> Jet:
    change = slope * replace(tangent, mix=result.mix)
    return replace(tangent, parts={index: change.parts[index] for index in result.parts})


def _sin_cos(z: Array) -> tuple[Array, Array]:
    """Taylor series in half the angle. XLA's own float64 sine takes one number at a time."""
    turns = jnp.round(z / (2 * pi))
    # 2π in two parts, the first so short that its multiples are exact.
    half = (jax.lax.optimization_barrier(z - turns * 6.28125) - turns * 1.9353071795864769e-3) / 2
    series = lambda first: reduce(
        lambda total, n: 1 / factorial(n) - total * (half * half), range(first + 20, -1, -2), 0.0
    )
    sin, cos = half * series(1), series(0)
    # The divisor is one. XLA would repeat the series for each use of it, but not a division.
    one = sin * sin + cos * cos
    return 2 * sin * cos / one, (cos - sin) * (cos + sin) / one
