"""With a deadline and no tolerance: a rough march of series, and then finer ones."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._train.solution import Solution
from .patch_fits import OutOfReach
from .policy import SeriesPolicy
from .series_march import SeriesMarch
from .series_pace import Pace


class Marched(NamedTuple):
    miss: float  # the target that it kept to
    seconds: float
    error: float  # by its verdict


def ever_finer(march: SeriesMarch) -> Iterator[Solution]:
    """Whole answers, each judged, for as long as they gain and the time allows."""
    policy = march.policy
    deadline = march.deadline
    end = march.fits.end.seconds
    marches: list[Marched] = []
    best = Marched(np.inf, 0, np.inf)  # the last that was much better than those before it
    target: float | None = policy.rough_miss
    while target:
        began = deadline.elapsed
        share = policy.later_share if marches else policy.rough_share
        pace = Pace(policy, deadline, began + share * (end - began), target)
        try:
            solution = march.reach(target, pace)
        except OutOfReach:  # so rough a series may have blown up
            if marches or target < policy.rough_miss or deadline.elapsed > pace.end:
                return
            target *= policy.idle
            continue
        yield solution
        # What the first march has compiled is not compiled again.
        seconds = deadline.elapsed - (began if marches else pace.warm or began)
        marches.append(Marched(pace.miss, seconds, solution.verdict.distance))
        # In chaos, rough marches are all lost alike, and yet a finer one may not be.
        is_idle = pace.miss < policy.idle * best.miss and best.error < policy.lost
        if marches[-1].error < march.fits.policy.progress * best.error:
            best = marches[-1]
        elif is_idle or march.was_capped:
            return
        target = next_miss(policy, marches, end - deadline.elapsed)


def next_miss(policy: SeriesPolicy, marches: list[Marched], seconds: float) -> float | None:
    """The target for the next march, if these seconds allow one that is worth its time."""
    last = marches[-1]
    growth: float = policy.decade_costs[1]
    if len(marches) > 1 and marches[-2].miss > last.miss:
        before = marches[-2]
        growth = (last.seconds / before.seconds) ** (1 / np.log10(before.miss / last.miss))
        growth = float(np.clip(growth, policy.decade_costs[0], policy.decade_costs[-1]))
    most = np.log(max(seconds / last.seconds, 1)) / np.log(growth)
    decades: float = most + np.log(policy.planned) / np.log(growth)
    if decades > 2:  # there is time for a march between, which will foretell the last one better
        decades = min(decades / 2, policy.most_decades)
    if last.error > policy.trusted:  # a march that falls short of that is wasted
        needed = np.log10(min(last.error, policy.lost) / policy.trusted)
        decades = max(decades, min(needed, most))
    if decades < policy.least_decades or last.miss <= policy.least_miss:
        return None
    return max(float(last.miss / 10**decades), policy.least_miss)
