"""How a march of series keeps to the clock."""

import numpy as np

from .._methods.stages import Deadline
from .policy import SeriesPolicy


class Pace:
    """Coarsens a march that would not be done by the second ``end``, and no more than it must.

    Attributes:
        miss: Its target, as that now stands.
        most: The coefficients in space that a window may now have.
    """

    def __init__(self, policy: SeriesPolicy, deadline: Deadline, end: float, target: float) -> None:
        self.policy = policy
        self.deadline = deadline
        self.end = end
        self.target = target
        self.miss = target
        self.most = np.inf
        self.whole = end - deadline.elapsed
        self.warm = 0.0  # the second at which its first window was done
        # At the last review, and since.
        self.reviewed = deadline.elapsed
        self.done = 0.0  # the share of the span
        self.largest = 0

    def affords(self, seconds: float, share: float) -> bool:
        """Whether a window over this share of the span may take so long."""
        policy = self.policy
        most = max(policy.window_lead * share, policy.any_window) * self.whole
        return seconds < min(most, (self.end - self.deadline.elapsed) / 2)

    def review(self, done: float, count: int) -> None:
        """After a window with ``count`` coefficients in space, when this share of all is ``done``.

        Once enough windows show the pace, it goes by the time that the rest would take.
        """
        policy = self.policy
        now = self.deadline.elapsed
        spent = now - self.reviewed
        self.largest = max(self.largest, count)
        is_due = (
            spent > policy.review * (self.end - self.reviewed) or done > self.done + policy.review
        )
        if self.done and not is_due:
            return
        if self.done:  # the first window's time has gone on compiling, and on finding the degrees
            needed = spent * (1 - done) / (done - self.done)
            haste = needed / max(self.end - now, spent)
            haste = float(np.clip(haste, *policy.hastes))
            self.miss = float(np.clip(haste**2 * self.miss, self.target, policy.most_miss))
            is_capped = haste > 1 and self.miss == policy.most_miss
            most = self.largest if is_capped else self.most
            self.most = most / haste**policy.thinning
        self.warm = self.warm or now
        self.reviewed = now
        self.done = done
        self.largest = 0
