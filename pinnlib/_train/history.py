"""The course of a run."""

from copy import replace
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

import numpy as np

if TYPE_CHECKING:
    from .solution import Solution

Outcome = Literal["finished", "timed out", "stalled", "diverged", "interrupted"]


@dataclass(frozen=True)
class History:
    """The course of a run. Entry k of each array describes the state after k steps.

    Attributes:
        losses: Each term's unweighted mean square, on that step's points.
        seconds: Time since the call began, compilation included.
        outcome: "finished", "timed out", "stalled", "diverged" or "interrupted".
        reason: Why the run stopped, in words.
        snapshots: The solution at each step asked for.
        optimizer: The name of the last optimiser's class, or "Optax".
        methods: The names of its rules' classes, or just "solve" if that made the choices.
    """

    losses: dict[str, np.ndarray] = field(repr=False)
    seconds: np.ndarray = field(repr=False)
    outcome: Outcome
    reason: str
    snapshots: dict[int, "Solution"] = field(default_factory=dict, repr=False)
    optimizer: str = ""
    methods: tuple[str, ...] = ()

    @property
    def steps(self) -> int:
        """The number of steps taken."""
        return len(self.seconds) - 1

    @property
    def message(self) -> str:
        """Where and why the run stopped."""
        return f"Training stopped at step {self.steps:,}: {self.reason}."

    @property
    def cut_short(self) -> bool:
        """Whether the run diverged or was interrupted, so that nothing should build on it."""
        return self.outcome in ("diverged", "interrupted")

    @property
    def total(self) -> np.ndarray:
        """The sum of the unweighted losses."""
        return np.sum(list(self.losses.values()), axis=0)

    @property
    def fluctuation(self) -> float:
        """How far the loss stands above its best so far, on average, in powers of ten.

        It is the mean of log₁₀(Lₖ / min over j ≤ k of Lⱼ) over the second half of the run: zero
        for a loss that only falls, and 1 for one that is typically ten times its record.
        """
        height = np.log10(np.maximum(self.total, np.finfo(float).tiny))
        return float((height - np.minimum.accumulate(height))[self.steps // 2 :].mean())

    def then(self, later: "History") -> "History":
        """This run, followed by one that went on from it."""
        losses = {n: np.append(self.losses[n][:-1], later.losses[n]) for n in self.losses}
        seconds = np.append(self.seconds[:-1], self.seconds[-1] + later.seconds)
        snapshots = self.snapshots | {self.steps + k: one for k, one in later.snapshots.items()}
        return replace(later, losses=losses, seconds=seconds, snapshots=snapshots)
