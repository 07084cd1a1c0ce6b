"""How a march of series keeps to the clock: within one march, and from one to the next."""

from typing import NamedTuple

import numpy as np

from .._methods.stages import Deadline
from .policy import SeriesPolicy


class Pace:
    """Loosens the target of a march that would not be done by the second ``end``.

    Attributes:
        miss: That target, as it now stands.
    """

    def __init__(self, policy: SeriesPolicy, deadline: Deadline, end: float, target: float) -> None:
        self.policy = policy
        self.deadline = deadline
        self.end = end
        self.target = target
        self.miss = target
        self.reviewed = deadline.elapsed
        self.done = 0.0  # the share of the span, by then
        self.first_share = policy.review * (end - self.reviewed)

    def affords(self, seconds: float) -> bool:
        """Whether one of many windows may take so long."""
        return seconds < self.first_share

    def review(self, done: float) -> None:
        """Once enough windows show the pace, set the target by the time that the rest would take."""
        policy = self.policy
        now = self.deadline.elapsed
        spent = now - self.reviewed
        if self.done and spent < policy.review * (self.end - self.reviewed):
            return
        if self.done:  # the first window's time has gone on compiling, and on finding the degrees
            needed = spent * (1 - done) / (done - self.done)
            haste = needed / max(self.end - now, spent)
            factor = np.clip(haste**policy.haste, 1 / policy.most_slack, policy.most_slack)
            self.miss = float(np.clip(factor * self.miss, self.target, policy.most_miss))
        self.reviewed = now
        self.done = done


class Marched(NamedTuple):
    miss: float  # the target that it kept to
    seconds: float


def next_miss(policy: SeriesPolicy, marches: list[Marched], seconds: float) -> float | None:
    """The target for the next march, if these seconds allow one that is worth its time."""
    last = marches[-1]
    growth = policy.decade_costs[1]
    if len(marches) > 1 and marches[-2].miss > last.miss:
        before = marches[-2]
        growth = (last.seconds / before.seconds) ** (1 / np.log10(before.miss / last.miss))
        growth = float(np.clip(growth, policy.decade_costs[0], policy.decade_costs[-1]))
    decades = np.log(max(seconds / last.seconds, 1)) / np.log(growth)
    if decades < policy.least_decades or last.miss <= policy.least_miss:
        return None
    if decades > 2:  # there is time for a march between, which will foretell the last one better
        decades = min(decades / 2, policy.most_decades)
    return max(float(last.miss / 10**decades), policy.least_miss)
