"""Whether a solution can be trusted, judged without a reference."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from .._internal.displayed import Displayed
from .._methods.windows import HANDOVER
from .._networks.ansatz import Model
from .limits import TRUST

type Variances = Callable[[np.ndarray], np.ndarray]
"""From points, shape (coordinates, N), to each field's variance there, (fields, N)."""


@dataclass(frozen=True)
class Verdict(Displayed):
    """The evidence that the solver's error in each field is under 1% of its variation.

    With data, three things are kept apart. **The solver's error** is the distance from the exact
    fit of the stated model. **The uncertainty** is what the noise leaves in that fit: it is always
    reported, and is no reason for distrust. **Misfit** beyond the noise is one.

    The error is estimated by a *stage*: patches that are added to the solution and fitted to its
    residual, on a grid that is refined for up to about two seconds. In a march each window's stage
    goes on from the last. What the stage leaves unresolved is added to the estimate.

    A network's stage may leave too much doubt, as at a singular corner; and there is none for its
    noisy readings, or where :class:`Patches` cannot be had. Then the estimate is the size of one
    more Gauss-Newton step of the network itself, joined with the errors that residuals of the same
    sizes and random signs would cause, or else what the stage is sure of, if that is more. For a
    non-linear problem in one coordinate, all of the stage's doubt counts.

    For noisy readings, ``solve`` may expand the fields over the whole domain, with priors on their
    smoothness. The error is then the change of that fit when it is given more features.

    The solution must pass these tests, on fresh points:

    - The estimated error is under 0.33%; or by the network's own step, which is less sure, 0.15%.
      It is at least 0.3 of the median residual, over its scale, that is left.
    - No term misses by more than a tenth of its scale, which is the residual that a smooth error
      as large as the fields' variation would cause. What a stage removes does not count. Points
      within 2% of a corner are left out, since conditions often clash there.
    - No term misses a narrow feature of its own formula, such as a small source or a short pulse,
      by an integral of over 0.01% of its scale. These are found by interval arithmetic.
    - No field or unknown can change 100,000 times more than the residuals do; by the network's
      own step, 3,000 times.
    - Measurements scatter as their noise would: not more widely, not in a pattern, and with no one
      reading far out. A noise that is not stated is estimated from five or more readings.
    - Each equation is stated on a region, since given points leave no fresh ones to judge it on.

    A field's variation is its standard deviation, on its own part if it has one. One that is
    constant, or nearly, is judged by its size, and the text says so. In a system, one that vanishes
    is judged against a thousandth of the size that its equations suggest. The evidence is local. It
    cannot see a second, distant solution of a non-linear problem, nor that an equation is not the
    one you meant.

    Attributes:
        errors: By field, the solver's estimated error over the variation.
        shares: By term, the size of the error that its residual would cause alone, over the sum of
            those sizes. They add up to one, though the errors themselves may partly cancel.
        margin: How many times the estimate the true error may be. ``solve`` holds that product to
            its ``tolerance``.
        uncertainties: By field, the error to expect from the noise, over the variation.
        residuals: By term, the residual over its scale; for a system, the worst component.
        undetermined: The fields and unknowns that the terms leave free.
        standard_errors: By unknown; infinite if it is undetermined. Where conditions clash at a
            corner, they can be twice those of a classical fit.
        correlations: Of the unknowns, in their order.
        missing: By term, how many readings were left out because a cell was empty.
        estimated_noise: By term that states none, each component's noise.
        misfits: By term, what shows that its readings do not scatter as noise would.
        narrow: By term that misses a narrow feature, that residual's integral over its scale.
        reasons: What speaks against the solution.
        notes: What else its text says.
    """

    residuals: dict[str, float]
    reasons: tuple[str, ...]
    errors: dict[str, float] = field(default_factory=dict)
    uncertainties: dict[str, float] = field(default_factory=dict)
    undetermined: tuple[str, ...] = ()
    standard_errors: dict[str, float] = field(default_factory=dict)
    estimated_noise: dict[str, tuple[float, ...]] = field(default_factory=dict)
    misfits: dict[str, str] = field(default_factory=dict)
    narrow: dict[str, float] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    shares: dict[str, float] = field(default_factory=dict)
    margin: float = TRUST.promise / TRUST.error
    correlations: tuple[tuple[float, ...], ...] = ()
    missing: dict[str, int] = field(default_factory=dict)
    _variances: Variances | None = field(default=None, repr=False, compare=False)  # from noise
    _stages: tuple[Model, ...] = field(default=(), repr=False, compare=False)  # one for each window

    @property
    def limit(self) -> float:
        """The largest estimated error that is trusted, which is the promised 1% over the margin."""
        return TRUST.promise / self.margin

    @property
    def trusted(self) -> bool:
        """Whether nothing speaks against the solution."""
        return not self.reasons

    @property
    def distance(self) -> float:
        """One number for how far the solution is from its terms, on the scale of its errors."""
        missed = max(self.residuals.values()) * TRUST.error / TRUST.residual
        return max(*self.errors.values(), missed, *(v + TRUST.error for v in self.narrow.values()))

    @property
    def met_but_free(self) -> bool:
        """Whether the terms hold and yet leave something free, which no training can mend."""
        return bool(self.undetermined) and max(self.residuals.values()) < TRUST.met

    @property
    def fitted_but_wrong(self) -> bool:
        """Whether the fit is found and misses its readings, which no training can mend."""
        return bool(self.misfits) and max(self.errors.values()) < TRUST.error

    @property
    def within_noise(self) -> bool:
        """Whether it is trusted, with errors under half of what the data's noise causes anyway."""
        return self.trusted and all(
            error < TRUST.negligible * self.uncertainties[name]
            for name, error in self.errors.items()
        )

    def __str__(self) -> str:
        if not self.trusted:
            return "\n".join(["Not trusted.", *(f"- {r}" for r in self.reasons), *self.notes])
        worst = worst_term(self.residuals)
        is_fit = any(self.uncertainties.values())
        error = "solver's error, its distance from the exact fit," if is_fit else "error"
        size = f"Trusted. The {error} is about {max(self.errors.values()):.0e} of the variation"
        miss = f"{named(worst)}, misses by {self.residuals[worst]:.1e} of its scale"
        summary = f"{size}, and on fresh points the worst term, {miss}."
        if self.residuals[worst] > TRUST.residual:
            summary = f"{size}. The worst term, {miss}, but in ripples that cause little error."
        return "\n".join([summary, *self.notes])


def worst_term(residuals: Mapping[str, float]) -> str:
    return max(residuals, key=residuals.__getitem__)


def named(term: str) -> str:
    """A term in a sentence. The user never wrote the one that a march adds."""
    return "the join between two windows of time" if term == HANDOVER else repr(term)


def subject(term: str) -> str:
    """The same, to begin a sentence."""
    return named(term).capitalize() if term == HANDOVER else f"Term {term!r}"
