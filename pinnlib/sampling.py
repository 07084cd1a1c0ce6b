"""Collocation points: the first draw, and the rules that redraw them."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.random import Generator

from .checks import real_number, require_known, whole_number
from .domains import Columns, Points, Region
from .objective import Batch, Objective, Params
from .problem import Problem, require_within
from .rules import POINTS, Rule


def default_count(region: Region) -> int:
    """The number of points for a term that was given none."""
    dimension = len(region.free)
    if dimension == len(region.names):
        return {1: 256, 2: 2048}.get(dimension, 4096)
    return {0: 1, 1: 80}.get(dimension, 512)


def draw_points(
    problem: Problem, points: Mapping[str, int | Points], rng: Generator
) -> dict[str, Columns]:
    """Each term's points: those given, or so many drawn uniformly from its place."""
    drawn = {}
    for name, term in problem.terms.items():
        place, choice, label = term.place, points.get(name), f"points[{name!r}]"
        if isinstance(place, Points):
            if choice is not None:
                raise ValueError(f"Term {name!r} has its own Points, so {label} does not apply.")
            drawn[name] = place.columns
            continue
        assert isinstance(place, Region)
        if isinstance(choice, Points):
            require_within(choice, place, label)
            drawn[name] = {c: choice.columns[c] for c in place.names}
        else:
            count = default_count(place) if choice is None else whole_number(choice, label)
            drawn[name] = place.from_unit(rng.random((len(place.names), count)))
    return drawn


class _Sampler(Rule):
    terms: Sequence[str] | None
    period: int
    lattice: bool
    stage: ClassVar[int] = POINTS

    def __init__(self, period: int, terms: Sequence[str] | None, lattice: bool) -> None:
        self.period, self.lattice = whole_number(period, "period"), lattice
        self.terms = (terms,) if isinstance(terms, str) else None if terms is None else tuple(terms)

    def uniform(self, key: Array, dimension: int, count: int) -> Array:
        """Uniform points of the unit cube: independent, or a randomly shifted Kronecker lattice."""
        if not self.lattice:
            return jax.random.uniform(key, (dimension, count))
        # Powers of the root of xᵈ⁺¹ = x + 1 generalise the golden ratio (Roberts, 2018).
        root = np.roots([1, *[0] * (dimension - 1), -1, -1]).real.max()
        lattice = np.outer(root ** -np.arange(1.0, dimension + 1), np.arange(count)) % 1
        return (jax.random.uniform(key, (dimension, 1)) + lattice) % 1

    def regions(self, objective: Objective, *, edges: bool) -> dict[str, Region]:
        """The chosen terms' places; by default the interior ones, and those on ``edges``."""
        regions = {n: p for n, p in objective.places.items() if isinstance(p, Region) and p.free}
        if self.terms is None:
            return {n: p for n, p in regions.items() if edges or p.free == p.names}
        require_known(self.terms, regions, "term with points to redraw called")
        return {name: regions[name] for name in self.terms}


class Resample(_Sampler):
    """Redraw points uniformly every ``period`` steps: Random-R in Wu et al. (2023).

    It acts on the named ``terms``, or else on all whose place is a region. With ``lattice``,
    the points are a randomly shifted lattice, which leaves smaller gaps than independent draws.
    """

    def __init__(
        self, period: int = 100, terms: Sequence[str] | None = None, *, lattice: bool = False
    ) -> None:
        super().__init__(period, terms, lattice)

    def update(
        self, objective: Objective, params: Params, batch: Batch, state: Any, key: Array
    ) -> tuple[Batch, Any]:
        regions = self.regions(objective, edges=True)
        sizes = [len(batch.point_weights[name]) for name in regions]
        unit = self.uniform(key, len(objective.domain.names), sum(sizes))
        shares = jnp.split(unit, np.cumsum(sizes, dtype=int), axis=1)
        points = {name: regions[name].from_unit(shares[i]) for i, name in enumerate(regions)}
        return batch.replace(points=points), state


class RAD(_Sampler):
    """Residual-based adaptive distribution (Wu et al., 2023).

    Every ``period`` steps, replace a term's N points by N drawn without replacement from a fresh
    uniform pool of ``pool`` · N, with probability p ∝ |r|ᵏ / mean(|r|ᵏ) + c. For a system, |r| is
    the Euclidean norm. It acts on the named ``terms``, or else on those that fill the domain.
    The paper's pool has 100,000 points, whatever N is. ``lattice`` is as in :class:`Resample`.
    """

    k: Array
    c: Array
    pool: int

    def __init__(
        self,
        k: float = 1.0,
        c: float = 1.0,
        period: int = 2000,
        pool: int = 20,
        terms: Sequence[str] | None = None,
        *,
        lattice: bool = False,
    ) -> None:
        super().__init__(period, terms, lattice)
        if real_number(k, "k") < 0 or real_number(c, "c") < 0:
            raise ValueError(f"RAD needs k ≥ 0 and c ≥ 0, not k={k} and c={c}.")
        self.k, self.c = np.array([k, c], float)
        self.pool = whole_number(pool, "pool")

    def density(self, residuals: Array) -> Array:
        """The unnormalised p for residuals of shape (components, N); uniform if all are zero."""
        size = jnp.nan_to_num(jnp.linalg.norm(residuals, axis=0))
        power = jnp.where(size.max() > 0, size / size.max(), 1) ** self.k  # cannot overflow
        return power / power.mean() + self.c

    def update(
        self, objective: Objective, params: Params, batch: Batch, state: Any, key: Array
    ) -> tuple[Batch, Any]:
        points = {}
        for i, (name, region) in enumerate(self.regions(objective, edges=False).items()):
            count = len(batch.point_weights[name])
            unit = self.uniform(
                jax.random.fold_in(key, i), len(region.names) + 1, self.pool * count
            )
            pool = region.from_unit(unit[1:])
            density = self.density(objective.residuals(params, {name: pool})[name])
            # The first to finish an exponential race are a draw without replacement.
            speed = (density / -jnp.log(unit[0])).astype(jnp.float32)
            chosen = jax.lax.top_k(speed, count)[1]
            points[name] = {coordinate: column[chosen] for coordinate, column in pool.items()}
        return batch.replace(points=points), state
