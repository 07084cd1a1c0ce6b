"""Rules that redraw or refine the collocation points."""

from collections.abc import Sequence
from functools import partial
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from .._internal.aliases import AnyArray, Columns, Params
from .._internal.chunks import in_chunks
from .._internal.inputs import chosen_terms, real_number, require_known, whole_number
from .._internal.lattice import lattice
from .._internal.platform import platform
from .._problem.region import Region
from .._train.batch import Batch
from .._train.objective import Objective
from .._train.rules import POINTS, Rule


def density[Sizes: AnyArray](sizes: Sizes, mean: ArrayLike, floor: ArrayLike) -> Sizes:
    """RAD's density: sizes over their mean, and a floor that keeps some points everywhere."""
    return sizes / mean + floor  # type: ignore[return-value]


class _Sampler(Rule):
    terms: Sequence[str] | None
    period: int
    lattice: bool
    stage: ClassVar[int] = POINTS

    def __init__(self, period: int, terms: Sequence[str] | None, lattice: bool) -> None:
        self.period = whole_number(period, "period")
        self.lattice = bool(lattice)
        self.terms = chosen_terms(terms)

    def uniform(self, key: Array, dimension: int, count: int) -> Array:
        """Uniform points of the unit cube: independent, or a randomly shifted Kronecker lattice."""
        if not self.lattice:
            return jax.random.uniform(key, (dimension, count))
        return (jax.random.uniform(key, (dimension, 1)) + lattice(dimension, count)) % 1

    def regions(self, objective: Objective, *, edges: bool) -> dict[str, Region]:
        """The chosen terms' places; by default the interior ones, and those on ``edges``."""
        regions = {n: p for n, p in objective.places.items() if isinstance(p, Region) and p.free}
        if self.terms is None:
            return {n: p for n, p in regions.items() if edges or p.fills_domain}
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
        self, objective: Objective, params: Params, batch: Batch, state: None, key: Array
    ) -> tuple[Batch, None]:
        regions = self.regions(objective, edges=True)
        sizes = [len(batch.point_weights[name]) for name in regions]
        unit = self.uniform(key, len(objective.domain.names), sum(sizes))
        shares = jnp.split(unit, np.cumsum(sizes, dtype=int), axis=1)
        points = {name: regions[name].from_unit(shares[i]) for i, name in enumerate(regions)}
        return batch.replace(points=points), state


class RAD(_Sampler):
    """Residual-based adaptive distribution (Wu et al., 2023).

    Every ``period`` steps, replace a term's N points by N drawn without replacement from a fresh
    uniform pool of ``pool`` · N, with probability p ∝ ‖r‖ᵏ / mean(‖r‖ᵏ) + c, where ‖r‖ is the
    Euclidean norm for a system. It acts on the named ``terms``, or else on those that fill the
    domain. The paper's pool has 100,000 points, whatever N is. ``lattice`` is as in
    :class:`Resample`.
    """

    k: np.ndarray
    c: np.ndarray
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
        return density(power, power.mean(), self.c)

    def update(
        self, objective: Objective, params: Params, batch: Batch, state: None, key: Array
    ) -> tuple[Batch, None]:
        counts = {name: len(batch.masks[name]) for name in self.regions(objective, edges=False)}
        points = {
            name: self.draw(objective, params, name, jax.random.fold_in(key, i), count, count)
            for i, (name, count) in enumerate(counts.items())
        }
        return batch.replace(points=points), state

    def draw(
        self, objective: Objective, params: Params, term: str, key: Array, count: int, size: int
    ) -> Columns:
        """``count`` points for a term of ``size`` points, from a fresh pool."""
        region = self.regions(objective, edges=False)[term]
        unit = self.uniform(key, len(region.names) + 1, self.pool * size)
        pool = region.from_unit(unit[1:])

        def residuals(part: Columns) -> Array:
            return objective.residuals(params, {term: part})[term]

        scores = self.scores(in_chunks(residuals, pool, platform().candidates_at_once), unit[0])
        chosen = jax.lax.top_k(scores.astype(jnp.float32), count)[1]
        return {coordinate: column[chosen] for coordinate, column in pool.items()}

    def scores(self, residuals: Array, chance: Array) -> Array:
        """The first to finish an exponential race are a draw without replacement."""
        return self.density(residuals) / -jnp.log(chance)


class RARD(RAD):
    """Residual-based adaptive refinement with distribution, RAR-D (Wu et al., 2023).

    Every ``period`` steps, add ``add`` points drawn from :class:`RAD`'s density and keep the old
    ones, until ``rounds`` have been added. Room for all of them is held from the start, so nothing
    recompiles, and every step costs as much as the last.
    """

    add: int
    rounds: int

    def __init__(
        self,
        k: float = 2.0,
        c: float = 0.0,
        period: int = 2000,
        pool: int = 20,
        terms: Sequence[str] | None = None,
        *,
        add: int = 100,
        rounds: int = 10,
    ) -> None:
        super().__init__(k, c, period, pool, terms)
        self.add = whole_number(add, "add")
        self.rounds = whole_number(rounds, "rounds")

    def init(self, objective: Objective, params: Params, batch: Batch) -> tuple[Batch, None]:
        names = self.regions(objective, edges=False)
        room = (0, self.add * self.rounds)
        # The room is filled with real points, since a masked NaN would still spoil a gradient.
        grow = partial(np.pad, pad_width=room, mode="wrap")
        points = {name: jax.tree.map(grow, batch.points[name]) for name in names}
        weights = {name: grow(batch.point_weights[name]) for name in names}
        masks = {name: np.pad(batch.masks[name], room) for name in names}
        return batch.replace(points=points, point_weights=weights, masks=masks), None

    def update(
        self, objective: Objective, params: Params, batch: Batch, state: None, key: Array
    ) -> tuple[Batch, None]:
        points = {}
        masks = {}
        for i, name in enumerate(self.regions(objective, edges=False)):
            mask = jnp.asarray(batch.masks[name])
            old = batch.points[name]
            new = self.draw(
                objective, params, name, jax.random.fold_in(key, i), self.add, len(mask)
            )
            slots = mask.sum() + jnp.arange(self.add)  # past the end when full, and then dropped
            points[name] = {c: jnp.asarray(old[c]).at[slots].set(new[c], mode="drop") for c in old}
            masks[name] = mask.at[slots].set(mask.any(), mode="drop")
        return batch.replace(points=points, masks=masks), state


class RARG(RARD):
    """Greedy refinement, RAR-G: as :class:`RARD`, but add the pool's largest residuals."""

    def __init__(
        self,
        period: int = 2000,
        pool: int = 20,
        terms: Sequence[str] | None = None,
        *,
        add: int = 100,
        rounds: int = 10,
    ) -> None:
        super().__init__(1.0, 0.0, period, pool, terms, add=add, rounds=rounds)

    def scores(self, residuals: Array, chance: Array) -> Array:
        return self.density(residuals)
