"""The functions that patches add up: a window about each node of a grid, times fixed features.

A window and a feature are both products over the axes, so every derivative is a closed form.
Everything works on NumPy arrays and on traced JAX arrays.
"""

from collections.abc import Iterable, Iterator, Sequence
from copy import replace
from functools import cache
from itertools import pairwise
from math import comb, isqrt, prod
from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np
from numpy.random import Generator

from .._internal.aliases import AnyArray
from .._internal.indices import Index
from .._internal.lattice import lattice
from .holes import Hole, count_hole_features
from .singular import Corner, count_features
from .smooth import legendre_slopes, legendre_values, smoothstep
from .spectral import differentiation, functions

WHITENING_POINTS = 4  # for each feature
FAINTEST = 1e-4  # of the strongest combination of features; weaker ones would raise rounding error
SHIFT = (0.3, 0.7)  # of a step; near zero, k and -k would nearly meet
MANY_AXES = 4  # from where a patch has thousands of features
LONG_RUN = 6  # points in a cell, from which it pays to take the cells one at a time
DECAY = 3  # the power of its degree by which a polynomial is shrunk, so that damping smooths
RADIANS_PER_DEGREE = 0.5  # of the shortest wave that a polynomial can follow across a cell

type Singular = Corner | Hole


class _Local(NamedTuple):
    """Points as the patches that cover them see them. Each array has a column for each patch."""

    z: AnyArray  # the distance from the node, in units of ``reach``
    reach: AnyArray  # the mean width of its two cells
    windows: list[AnyArray]  # and their derivatives


class Axis(eqx.Module):
    """The ends of the cells along one coordinate. A single cell is one patch, with no window."""

    knots: np.ndarray
    periodic: bool = False

    @property
    def cells(self) -> int:
        return len(self.knots) - 1

    @property
    def nodes(self) -> int:
        """The number of patches along it."""
        return self.cells if self.periodic or self.cells == 1 else self.cells + 1

    @property
    def half(self) -> AnyArray:
        """Of its whole length."""
        return (self.knots[-1] - self.knots[0]) / 2

    def cell_of(self, x: AnyArray) -> AnyArray:
        return x.__array_namespace__().searchsorted(self.knots[1:-1], x, side="right")

    def nodes_of(self, cell: AnyArray) -> AnyArray:
        """The patches that cover each cell, shape (N, 1 or 2)."""
        return (cell[:, None] + np.arange(min(self.nodes, 2))) % self.nodes

    def waves(
        self, x: AnyArray, frequencies: AnyArray, order: int, smoothness: int
    ) -> list[AnyArray]:
        """w(x) exp(ikz) and its derivatives up to ``order``, each (N, 1 or 2, frequencies).

        z is the distance from the patch's node, in units of the mean width of its two cells.
        """
        xp = x.__array_namespace__()
        z, reach, windows = self._local(x, order, smoothness)
        angles = z[:, :, None] * frequencies
        wave = xp.cos(angles) + 1j * xp.sin(angles)
        powers = xp.stack([(1j * frequencies) ** m for m in range(order + 1)])
        found = []
        for m in range(order + 1):  # Leibniz's rule, as a polynomial in ik
            factors = xp.stack([comb(m, j) * windows[m - j] / reach**j for j in range(m + 1)], -1)
            polynomial = factors.reshape(-1, m + 1) @ powers[: m + 1]
            found.append(wave * polynomial.reshape(wave.shape))
        return found

    def polynomials(self, x: AnyArray, degree: int, order: int, smoothness: int) -> list[AnyArray]:
        """The same for w(x) times each Legendre polynomial, stretched over the whole patch."""
        xp = x.__array_namespace__()
        z, reach, windows = self._local(x, order, smoothness)
        if self.nodes > 1:
            knots = xp.asarray(self.knots)
            widths = xp.pad(xp.diff(knots), 1, "wrap" if self.periodic else "constant")
            ends = self.cell_of(x)[:, None] + np.arange(2)
            reach = (widths[ends] + widths[ends + 1]) / 2
            z = (x[:, None] - knots[ends] + widths[ends]) / reach - 1
        values = legendre_values(z, degree).reshape(degree + 1, -1)
        found = []
        for m in range(order + 1):  # Leibniz's rule, as one product of matrices
            factors = [comb(m, j) * windows[m - j] / reach**j for j in range(m + 1)]
            weighted = xp.stack(factors).reshape(m + 1, 1, -1) * values
            slopes = np.vstack([legendre_slopes(degree, j, DECAY) for j in range(m + 1)])
            found.append((weighted.reshape(len(slopes), -1).T @ slopes).reshape(*z.shape, -1))
        return found

    def series(self, x: AnyArray, degree: int, order: int) -> list[AnyArray]:
        """Orthonormal functions over the whole axis, and their derivatives, each (N, functions)."""
        values = functions((x - self.knots.mean()) / self.half, degree, self.periodic)
        matrices = [differentiation(degree, m, self.periodic) for m in range(1, order + 1)]
        return [values, *(values @ own / self.half**m for m, own in enumerate(matrices, start=1))]

    def _local(self, x: AnyArray, order: int, smoothness: int) -> _Local:
        xp = x.__array_namespace__()
        knots = xp.asarray(self.knots)
        widths = xp.diff(knots)
        if self.nodes == 1:
            z = (x[:, None] - knots.mean()) / (widths / 2)
            return _Local(z, widths / 2, [xp.ones_like(z), *[xp.zeros_like(z)] * order])
        cell = self.cell_of(x)
        ends = cell[:, None] + np.arange(2)
        padded = xp.pad(widths, 1, "wrap" if self.periodic else "edge")
        reach = ((padded[:-1] + padded[1:]) / 2)[ends]
        share = xp.clip((x - knots[cell]) / widths[cell], 0, 1)
        windows = []
        for m in range(order + 1):
            rising = xp.polyval(smoothstep(smoothness, m), share) / widths[cell] ** m
            windows.append(xp.stack([-rising if m else 1 - rising, rising], axis=1))
        return _Local((x[:, None] - knots[ends]) / reach, reach, windows)


class Basis(eqx.Module):
    """A grid, and features that are the same in every patch.

    The windows add up to one, and have ``smoothness`` continuous derivatives. Each of its
    ``corners`` adds singular features for one field, which belong to no patch. With time as a
    third coordinate, they are holes.
    """

    axes: tuple[Axis, ...]
    smoothness: int
    corners: tuple[Singular, ...] = eqx.field(default=(), kw_only=True)

    @property
    def corner_features(self) -> int:
        """Of each corner."""
        return (count_features if len(self.axes) == 2 else count_hole_features)(self._corner_degree)

    def at_corner(
        self, corner: Singular, points: AnyArray, indices: Iterable[Index]
    ) -> dict[Index, AnyArray]:
        """These derivatives of a corner's features, shape (N, features)."""
        return corner.derivatives(points, indices, self._corner_degree, self.smoothness)

    @property
    def _corner_degree(self) -> int:
        """That of as many polynomials in a plane; or with time, two more than theirs."""
        if len(self.axes) == 2:
            return isqrt(2 * self.features) - 1
        return round((6 * self.features) ** (1 / 3))

    @property
    def nodes(self) -> int:
        return prod(axis.nodes for axis in self.axes)

    @property
    def cells(self) -> int:
        return prod(axis.cells for axis in self.axes)

    @property
    def features(self) -> int:
        raise NotImplementedError

    @property
    def band(self) -> float:
        """The highest frequency that it can follow, in radians for a cell."""
        raise NotImplementedError

    def factors(self, a: int, x: AnyArray, order: int) -> list[AnyArray]:
        """Each feature's factor along one axis, and its derivatives, each (N, 1 or 2, ...)."""
        raise NotImplementedError

    def whitening(self) -> np.ndarray | None:
        """The matrix that makes one patch's features nearly orthogonal, if that is of use."""
        return None

    def cells_at(self, points: np.ndarray) -> np.ndarray:
        """The number of each point's cell."""
        cells = [np.asarray(axis.cell_of(x)) for axis, x in zip(self.axes, points, strict=True)]
        return np.ravel_multi_index(cells, [axis.cells for axis in self.axes])

    def nodes_at(self, points: AnyArray) -> AnyArray:
        """The patches that cover each point, shape (N, patches)."""
        nodes = points.__array_namespace__().zeros((points.shape[1], 1), int)
        for axis, x in zip(self.axes, points, strict=True):
            own = axis.nodes_of(axis.cell_of(x))
            nodes = (axis.nodes * nodes[:, :, None] + own[:, None, :]).reshape(len(nodes), -1)
        return nodes

    def sums(
        self, points: AnyArray, coefficients: AnyArray, indices: Sequence[Index]
    ) -> dict[Index, AnyArray]:
        """Σ coefficient · feature, for (nodes, fields, features) of those; each is (fields, N)."""
        own = points.__array_namespace__().asarray(coefficients)[self.nodes_at(points)]
        found = self.derivatives(points, indices)
        if not isinstance(points, np.ndarray):
            # Fused with the sum, they are allocated anew for each chunk, and memory piles up.
            found = jax.lax.optimization_barrier(found)
        return {i: (own @ features[..., None]).sum(axis=(1, 3)).T for i, features in found.items()}

    def derivatives(self, points: AnyArray, indices: Iterable[Index]) -> dict[Index, AnyArray]:
        """These derivatives of each feature of those patches, shape (N, patches, features)."""
        indices = list(dict.fromkeys(indices))
        by_axis = []
        for a, x in enumerate(points):
            order = max((index.count(a) for index in indices), default=0)
            by_axis.append(self.factors(a, x, order))
        found = {}
        for index in indices:
            product, *others = (own[index.count(a)] for a, own in enumerate(by_axis))
            for factor in others:
                product = product[:, :, None] * factor[:, None]
                product = product.reshape(len(product), -1, factor.shape[2])
            found[index] = product.view(product.real.dtype)  # a wave's cosine, and then its sine
        return found


class Polynomials(Basis):
    """All polynomials up to a total ``degree``, which is what waves span as they grow longer.

    They hold fewer waves in a cell, but their error goes on falling as the cells shrink. Along
    the ``light`` axes a degree counts half, since one cell is to span all values of a parameter.

    With a degree for each axis, there is one cell, and the features are all products of the axes'
    own series. Along a periodic axis those are harmonics.
    """

    degree: int | tuple[int, ...] = eqx.field(static=True)
    light: tuple[int, ...] = ()

    @property
    def features(self) -> int:
        if isinstance(self.degree, tuple):
            return prod(degree + 1 for degree in self.degree)
        return self._degrees.shape[1]

    @property
    def _degrees(self) -> np.ndarray:
        if isinstance(self.degree, tuple):
            return np.indices([degree + 1 for degree in self.degree]).reshape(len(self.axes), -1)
        return _degrees(self.degree, len(self.axes), self.light)

    @property
    def band(self) -> float:
        return RADIANS_PER_DEGREE * float(np.min(self.degree))

    def factors(self, a: int, x: AnyArray, order: int) -> list[AnyArray]:
        own = self._degrees[a]
        if isinstance(self.degree, tuple):
            return [part[:, None, own] for part in self.axes[a].series(x, self.degree[a], order)]
        found = self.axes[a].polynomials(x, own.max(), order, self.smoothness)
        return found if len(self.axes) == 1 else [part.take(own, axis=2) for part in found]

    def sums(
        self, points: AnyArray, coefficients: AnyArray, indices: Sequence[Index]
    ) -> dict[Index, AnyArray]:
        """One patch in many coordinates is a bilinear form in the features of its two halves."""
        if isinstance(self.degree, tuple):
            return _product_sums(self.axes, self.degree, points, coefficients[0], indices)
        if self.cells > 1 or len(self.axes) < MANY_AXES:
            if isinstance(points, np.ndarray) and isinstance(coefficients, np.ndarray):
                edges = np.flatnonzero(np.diff(self.cells_at(points), prepend=-1, append=-1))
                if points.shape[1] >= LONG_RUN * len(edges):
                    return self._sums_in_runs(points, coefficients, indices, edges)
            return super().sums(points, coefficients, indices)
        (first, rows), (second, columns) = self._halves(points, indices)
        xp = points.__array_namespace__()
        slots = np.full((rows.max() + 1, columns.max() + 1), len(rows))  # which reads a zero
        slots[rows, columns] = np.arange(len(rows))
        matrices = xp.pad(coefficients[0], ((0, 0), (0, 1))).take(slots, axis=1)
        return {i: xp.sum((first[i] @ matrices) * second[i], axis=2) for i in indices}

    def _sums_in_runs(
        self, points: Any, coefficients: Any, indices: Sequence[Index], edges: np.ndarray
    ) -> dict[Index, AnyArray]:
        """The points of each run lie in one cell, where the sum can be taken axis by axis."""
        by_axis = []
        slots = np.zeros((1, self.features), int)  # of each patch's features, among all products
        for a, (axis, own) in enumerate(zip(self.axes, self._degrees, strict=True)):
            order = max((index.count(a) for index in indices), default=0)
            found = axis.polynomials(points[a], own.max(), order, self.smoothness)
            _, patches, width = found[0].shape
            by_axis.append([part.reshape(len(part), -1) for part in found])
            along = width * np.arange(patches)[:, None] + own
            slots = (patches * width * slots[:, None] + along).reshape(-1, self.features)
        sizes = [own[0].shape[1] for own in by_axis]
        fields = coefficients.shape[1]
        products = np.zeros((prod(sizes), fields))
        sums: dict[Index, Any] = {i: np.empty((fields, points.shape[1])) for i in indices}
        for nodes, run in zip(self.nodes_at(points[:, edges[:-1]]), pairwise(edges), strict=True):
            rows = slice(*run)
            products[slots] = coefficients[nodes].swapaxes(1, 2)
            for index, total in sums.items():
                first, *others = (own[index.count(a)][rows] for a, own in enumerate(by_axis))
                rest = first @ products.reshape(sizes[0], -1)
                for factor in others:
                    rest = (factor[:, None] @ rest.reshape(*factor.shape, -1))[:, 0]
                total[:, rows] = rest.T
        return sums

    def derivatives(self, points: AnyArray, indices: Iterable[Index]) -> dict[Index, AnyArray]:
        if self.cells > 1 or len(self.axes) < MANY_AXES or isinstance(self.degree, tuple):
            return super().derivatives(points, indices)
        indices = list(indices)
        (first, rows), (second, columns) = self._halves(points, indices)
        return {i: (first[i].take(rows, 1) * second[i].take(columns, 1))[:, None] for i in indices}

    def _halves(
        self, points: AnyArray, indices: Sequence[Index]
    ) -> Iterator[tuple[dict[Index, Any], np.ndarray]]:
        """For each half of the axes, its few distinct products, and which one each feature has."""
        order = max(map(len, indices), default=0)
        for half in np.array_split(range(len(self.axes)), 2):
            degrees, which = _distinct(self.degree, len(self.axes), self.light, tuple(half))
            factors: dict[int, list[Any]] = {}
            for a, own in zip(half, degrees, strict=True):
                found = self.axes[a].polynomials(points[a], own.max(), order, self.smoothness)
                factors[a] = [part[:, 0].take(own, 1) for part in found]
            yield {i: prod(factors[a][i.count(a)] for a in half) for i in indices}, which


def _product_sums(
    axes: Sequence[Axis],
    degrees: Sequence[int],
    points: AnyArray,
    coefficients: AnyArray,
    indices: Sequence[Index],
) -> dict[Index, AnyArray]:
    """The first half of the axes is summed by a product of matrices, and then the rest."""
    by_axis = []
    for a, (axis, degree) in enumerate(zip(axes, degrees, strict=True)):
        order = max((index.count(a) for index in indices), default=0)
        by_axis.append(axis.series(points[a], degree, order))
    half = (len(axes) + 1) // 2
    partial: dict[Index, AnyArray] = {}
    found = {}
    for index in indices:
        factors = [own[index.count(a)] for a, own in enumerate(by_axis)]
        key = tuple(a for a in index if a < half)
        if key not in partial:
            first = _products(factors[:half])
            partial[key] = first @ coefficients.reshape(len(coefficients), first.shape[1], -1)
        found[index] = (partial[key] * _products(factors[half:])).sum(axis=2)
    return found


def _products(factors: Sequence[AnyArray]) -> AnyArray:
    """At each point, every product of one function from each."""
    found = factors[0]
    for factor in factors[1:]:
        found = (found[:, :, None] * factor[:, None]).reshape(len(found), -1)
    return found


@cache
def _degrees(degree: int, dimension: int, light: tuple[int, ...]) -> np.ndarray:
    """Of each feature along each axis, shape (axes, features)."""
    halves = np.where(np.isin(range(dimension), light), 1, 2)
    degrees = np.zeros((0, 1), int)
    for a in range(dimension):
        own = np.arange(2 * degree // halves[a] + 1)
        degrees = np.vstack([degrees.repeat(len(own), axis=1), np.tile(own, degrees.shape[1])])
        degrees = degrees[:, halves[: a + 1] @ degrees <= 2 * degree]
    return degrees


@cache
def _distinct(
    degree: int, dimension: int, light: tuple[int, ...], axes: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    return np.unique(_degrees(degree, dimension, light)[list(axes)], axis=1, return_inverse=True)


class Waves(Basis):
    """Along axis a, wave j has the frequency k = ``frequencies[a][choices[a, j]]``.

    It gives two features, cos(k · z) and sin(k · z).
    """

    frequencies: tuple[np.ndarray, ...]
    choices: np.ndarray

    @property
    def features(self) -> int:
        return 2 * self.choices.shape[1]

    @property
    def band(self) -> float:
        chosen = [own[choice] for own, choice in zip(self.frequencies, self.choices, strict=True)]
        return float(np.linalg.norm(chosen, axis=0).max())

    def factors(self, a: int, x: AnyArray, order: int) -> list[AnyArray]:
        waves = self.axes[a].waves(x, self.frequencies[a], order, self.smoothness)
        return [wave.take(self.choices[a], axis=2) for wave in waves]

    def whitening(self) -> np.ndarray | None:
        """Waves so close together are nearly dependent, and normal equations would square that."""
        dimension = len(self.axes)
        if dimension > 1:  # there it gains no digit, and makes smooth errors harder to see
            return None
        whole = replace(self, axes=(Axis(np.array([-1.0, 1.0])),) * dimension)
        points = 2 * lattice(dimension, WHITENING_POINTS * self.features) - 1
        features = whole.derivatives(points, [()])[()][:, 0]
        _, sizes, directions = np.linalg.svd(features, full_matrices=False)
        return directions.T / np.maximum(sizes / sizes[0], FAINTEST)


def spread_frequencies(
    waves: int, band: float, dimension: int, rng: Generator
) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
    """The ``frequencies`` and ``choices`` of :class:`Waves` that fill half of a ball.

    The other half would give the same features. They lie on a grid with a random shift, since
    independent draws would leave gaps and near pairs, and would share no sines between them.
    """
    reach = int(np.ceil(waves ** (1 / dimension)))
    steps: np.ndarray = np.arange(-reach, reach) + rng.uniform(*SHIFT, (dimension, 1))
    choices = np.indices([2 * reach] * dimension).reshape(dimension, -1)
    choices = choices[:, choices[0] >= reach]
    lengths = np.linalg.norm(np.take_along_axis(steps, choices, axis=1), axis=0)
    nearest = np.argsort(lengths)[:waves]
    first = choices[:, nearest].min(axis=1)
    last = choices[:, nearest].max(axis=1)
    scale = band / lengths[nearest].max()
    frequencies = tuple(
        scale * own[a : b + 1] for own, a, b in zip(steps, first, last, strict=True)
    )
    return frequencies, choices[:, nearest] - first[:, None]
