"""The degrees and the length of a series' windows, as their tails and their fits suggest."""

from collections.abc import Sequence
from math import prod

import numpy as np

from .._methods.windows import time_orders
from .._patches.fitting import is_linear
from .._patches.network import highest_order
from .._patches.series import Series
from .._patches.viscosity import UNDAMPED
from .._problem.problem import Problem
from .policy import SeriesPolicy


class Sizing:
    """The march keeps its attributes up to date.

    Attributes:
        sizes: Of each field's variation, the largest so far.
        miss: What a tail may be, as a share of that.
        viscous: The axes along which the last fit's finest harmonics were damped.
    """

    def __init__(
        self, problem: Problem, time: str, policy: SeriesPolicy, sizes: np.ndarray
    ) -> None:
        self.policy = policy
        self.time = problem.domain.names.index(time)
        self.space = [a for a in range(len(problem.domain.names)) if a != self.time]
        self.low, self.high = problem.domain.bounds[time]
        self.is_linear = is_linear(problem)
        order = highest_order(problem)
        is_first_order = bool(time_orders(problem, time).max() == 1)
        self.is_diffusion = is_first_order and order == 2 and self.is_linear
        self.most_degree = policy.most_degrees[order > 2]
        self.sizes = sizes
        self.miss = 0.0
        self.viscous: set[int] = set()

    @property
    def first_degrees(self) -> tuple[int, ...]:
        degrees = [self.policy.degrees[0]] * len(self.space)
        degrees.insert(self.time, self.policy.time_degrees[-1 if self.is_linear else 0])
        return tuple(degrees)

    def count(self, degrees: Sequence[int]) -> int:
        """Of one field's coefficients in space."""
        return prod(degrees[a] + 1 for a in self.space)

    def has_room(self, degrees: Sequence[int]) -> bool:
        return len(self.sizes) * prod(d + 1 for d in degrees) <= self.policy.most_coefficients

    def excess(self, series: Series, axis: int, degree: int | None = None) -> float:
        """The worst field's tail along an axis, over what it may be."""
        rounding = self.policy.rounding * series.size
        allowed = np.maximum(self.miss * np.maximum(self.sizes, series.variation), rounding)
        if self.is_diffusion:
            # A sharp start is soon forgotten, so its error counts only for as long as it lasts.
            elapsed = series.axes[self.time].knots[-1] - self.low
            allowed *= np.sqrt((self.high - self.low) / elapsed)
        if axis in self.viscous:
            degree = min(degree or series.degrees[axis], int(UNDAMPED * series.degrees[axis]))
        return float(np.max(series.tail(axis, degree) / allowed))

    def excess_in_space(self, series: Series) -> float:
        """The worst of those, or one if none is too large."""
        return max(1, *(self.excess(series, a) for a in self.space))

    def richer_in_space(self, series: Series) -> tuple[tuple[int, ...], bool]:
        """With the next degree along each axis whose tail is too large; and if one is capped."""
        ladder = self.policy.degrees
        degrees = list(series.degrees)
        is_capped = False
        for a in self.space:
            if self.excess(series, a) > 1:
                most = ladder[-1] if series.axes[a].periodic else self.most_degree
                is_capped |= degrees[a] >= most
                degrees[a] = next((d for d in ladder if degrees[a] < d <= most), most)
        return (tuple(degrees), is_capped) if self.has_room(degrees) else (series.degrees, True)

    def richer_in_time(self, series: Series) -> tuple[int, ...] | None:
        """With the next degree in time, if there is one and there is room for it."""
        degrees = list(series.degrees)
        now = degrees[self.time]
        degrees[self.time] = next((d for d in self.policy.time_degrees if d > now), now)
        return tuple(degrees) if degrees[self.time] > now and self.has_room(degrees) else None

    def stretching(self, series: Series) -> float:
        """The factor on the window's length that would bring its tail in time to the target."""
        policy = self.policy
        # Where the degrees in space fall short, there is no use in being finer in time.
        allowed = policy.aim * self.excess_in_space(series)
        excess = self.excess(series, self.time)
        order = policy.order * series.degrees[self.time]
        room = (allowed / excess) ** (1 / order) if excess else np.inf
        return float(np.clip(room, 1 / policy.longest_step**2, policy.longest_step))

    def ease(self, iterations: int, contraction: float = 0.0) -> float:
        """The factor on the window's length with which a fit like this would still settle well."""
        policy = self.policy
        # Diffusion through a varied medium takes many iterations in a window of any length.
        least = 1 if self.is_diffusion else policy.least_cut
        by_iterations = max(
            float(np.sqrt(policy.iterations[self.is_diffusion] / iterations)), least
        )
        if not contraction:
            return by_iterations
        room = (policy.contraction / contraction) ** (1 / policy.contraction_order)
        return min(by_iterations, room)

    def following(
        self, series: Series, ease: float, most: float, is_hurried: bool
    ) -> tuple[tuple[int, ...], float]:
        """The next window's degrees, for a ``count`` of so many at most; and its ``stretching``.

        The degree in time rises if the tail holds the length back, and falls if the fit does.
        """
        policy = self.policy
        stretching = self.stretching(series)
        roomy = 1 / policy.least_cut
        richer = self.richer_in_time(series) if stretching < min(ease, roomy) else None
        degrees = list(richer or series.degrees)
        if ease < min(stretching, roomy):
            degrees[self.time] = self._lowest(series, self.time, policy.time_degrees, policy.spare)
        spare = policy.spare if self.is_linear or is_hurried else policy.wary_spare
        for a in self.space:
            degrees[a] = self._lowest(series, a, policy.degrees, spare)
        while self.count(degrees) > max(most, self.count(self.first_degrees)):
            lower = {a: [d for d in policy.degrees if d < degrees[a]] for a in self.space}
            _, a = min((self.excess(series, a, own[-1]), a) for a, own in lower.items() if own)
            degrees[a] = lower[a][-1]
        return tuple(degrees), min(ease, roomy if richer else stretching)

    def _lowest(self, series: Series, axis: int, degrees: tuple[int, ...], spare: float) -> int:
        """Of these, the lowest that would easily have done along an axis."""
        found = series.degrees[axis]
        for lower in reversed([d for d in degrees if d < found]):
            if self.excess(series, axis, lower) > spare:
                break
            found = lower
        return found
