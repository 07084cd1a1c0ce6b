"""The tests behind ``diagnose``: rules of thumb, each for one cause of failure."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from .._internal.formulas import taking
from .._internal.precision import precision
from .._methods.ntk import kernel_traces
from .._methods.windows import obstacle, origin
from .._networks.ansatz import flat_argument, scaled_parts
from .._problem.problem import Problem
from .._problem.region import Columns, Region
from .._train.solution import Solution
from .contrast import evened
from .decision import judge
from .evidence import overall_variation
from .residuals import Miss
from .scales import field_scales
from .verdict import ERROR_LIMIT, MISS_LIMIT, named, subject, worst_term

_Clues = Iterator[str]
STEEP = 15  # times the slope of a smooth field of the same variation


class Clues:
    """Each test yields its evidence, if it applies. In a march they look at the worst window."""

    def __init__(self, whole: Solution) -> None:
        pieces, parts = whole.evidence(), [w.solution for w in whole.windows] or [whole]
        sizes = overall_variation(whole.problem, pieces)
        whole.judged(judge(whole.problem, pieces))
        verdicts = [judge(p.problem, [e], sizes) for p, e in zip(parts, pieces, strict=True)]
        k = int(np.argmax([v.distance if v.trusted else np.inf for v in verdicts]))
        self.whole, self.solution, self.problem = whole, parts[k], parts[k].problem
        self.verdict, self.evidence, self.misses = verdicts[k], pieces[k], pieces[k].survey.misses
        self.worst = worst_term(self.verdict.residuals)
        equations = [name for name in self.problem.equations if name in self.misses]
        self.far = self.verdict.distance > 0.03
        left, misses = self.evidence.sensitivity.left_over, self.verdict.residuals
        self.stuck = [n for n in self.misses if misses[n] > MISS_LIMIT / 2 and left[n] > 0.2]
        # Conditions that clash spoil the equation's residual beside them, which then says nothing.
        self.telling = [] if len(set(self.stuck) - set(equations)) > 1 else equations

    def straight(self) -> _Clues:
        if flat := flat_argument(self.solution.model.ansatz, self.problem):
            yield f"Term {flat[0]!r} takes {flat[1]}, but the network is made of straight pieces."

    def on_given_points(self) -> _Clues:
        for name in self.whole.problem.equations_on_points:
            yield f"Term {name!r} holds only at its own points, and nothing tests it between them."

    def narrow(self) -> _Clues:
        for name, size in self.whole.verdict.narrow.items():
            yield f"Where hardly a point falls, {name!r} misses by {size:.1e} of its scale in all."

    def misfit(self) -> _Clues:
        if self.whole.verdict.misfits and not self.far:
            names = " and ".join(map(repr, self.whole.verdict.misfits))
            yield f"The readings of {names} do not scatter about the fit as noise would."

    def shocked(self) -> _Clues:
        """Non-linear equations of first order, whose solution has all but jumped in space."""
        problem = self.problem
        space = [name for name in problem.domain.names if name != "t"]
        if "t" not in problem.domain.names or not _can_shock(problem):
            return
        inside = self.evidence.survey.inside
        for field, size in zip(problem.fields, self.evidence.survey.variation, strict=True):
            for name in (name for name in space if name in problem.fields[field]):
                slope = taking([f"{field}_{name}"], lambda slope: slope)
                slopes = np.abs(self.solution.evaluate(slope, **inside))
                steepness = slopes.max() * np.ptp(problem.domain.bounds[name]) / (np.pi * size)
                if steepness > STEEP:
                    yield (
                        f"The equations are non-linear, with no second derivative to smooth a "
                        f"front, and near {name}={inside[name][slopes.argmax()]:.3g} {field!r} is "
                        f"{steepness:.0f} times as steep as a smooth field. No network can jump."
                    )

    def unfinished(self) -> _Clues:
        yield f"{self.whole.history.message} No other cause shows."

    def amplified(self) -> _Clues:
        error = max(self.whole.verdict.errors.values())
        if self.verdict.trusted and error > ERROR_LIMIT:
            own = max(self.verdict.errors.values())
            yield f"No window errs by more than {own:.0e}, but that grows to {error:.0e} in all."

    def unstable(self) -> _Clues:
        history = self.solution.history
        if history.outcome == "diverged" or self.whole.history.outcome == "diverged":
            yield self.whole.history.message
        elif history.optimizer == "Optax":
            heights = history.total / np.minimum.accumulate(history.total)
            if (share := np.mean(heights > 3)) > 0.02:
                yield f"In {share:.0%} of the steps the loss is over three times its best so far."

    @cached_property
    def natural(self) -> tuple[dict[str, float], dict[str, float]]:
        with precision("float64"):
            return field_scales(evened(self.whole.problem))

    def badly_scaled(self) -> _Clues:
        *_, offsets, scales = scaled_parts(self.solution.model.ansatz)[0].affine.value
        for name, centre, own in zip(self.problem.fields, offsets.flat, scales.flat, strict=False):
            offset, scale = self.natural[0][name], self.natural[1][name]
            if self.far and not 1e-3 < max(scale, abs(offset - centre)) / own < 50:
                yield (
                    f"The terms suggest that {name!r} varies by about {scale:.2g} around "
                    f"{offset:.3g}, but the network expects {own:.2g} around {centre:.3g}."
                )

    def undetermined(self) -> _Clues:
        free = self.verdict.undetermined
        if free and not self.problem.equations_on_points:  # between which any field is free
            yield f"{', '.join(map(repr, free))} can change with no residual."

    def noisy(self) -> _Clues:
        for name, noise in self.problem.with_noise(self.verdict.estimated_noise).readings.items():
            error = max(self.verdict.errors.values())
            if noise.any() and ERROR_LIMIT < error < 10 * max(self.verdict.uncertainties.values()):
                yield (
                    f"Term {name!r} has a noise of {noise.max():.2g}, and the error is of the size "
                    "that following it would cause."
                )

    def late_first(self) -> _Clues:
        if (
            not self.far
            or "t" not in self.problem.domain.names
            or obstacle(self.whole.problem, "t")
        ):
            return
        low, high = self.problem.domain.bounds["t"]
        start = np.clip(origin(self.whole.problem, "t"), low, high)
        for name in self.telling:
            miss = self.misses[name]
            early = np.abs(miss.points["t"] - start)[miss.counted] < (high - low) / 2
            share = miss.squares[early].sum() / miss.squares.sum()
            if share > 0.85 and self.verdict.residuals[name] > MISS_LIMIT / 10:
                yield (
                    f"{share:.0%} of the loss of {name!r} lies in the first half of the time, "
                    "so the small residual after it proves nothing."
                )

    def trivial(self) -> _Clues:
        found, unmet = self.evidence.survey, max(self.verdict.residuals.values()) > 3 * MISS_LIMIT
        times = found.inside.get("t", np.zeros(found.fields.shape[1]))
        late, part = times >= np.quantile(times, 0.75), "late times" if times.any() else "domain"
        for name, values in zip(self.problem.fields, found.fields[:, late], strict=True):
            level, scale = np.median(values), self.natural[1][name]
            if unmet and (share := np.mean(np.abs(values - level) < 0.1 * scale)) > 0.7:
                yield (
                    f"{name!r} stays near {level:.2g} over {share:.0%} of the {part}, though the "
                    f"terms suggest a variation of about {scale:.2g}."
                )

    def unresolved(self) -> _Clues:
        for name in self.telling:
            miss = self.misses[name]
            gap = miss.squares.mean() / (self.solution.history.losses[name][-1] or 1e-300)
            top = np.sort(miss.squares)[-len(miss.squares) // 50 :].sum() / miss.squares.sum()
            worst = miss.worst(self.problem.domain)
            if self.verdict.residuals[name] <= MISS_LIMIT / 10:
                continue
            if gap > 5:
                yield (
                    f"On fresh points the loss of {name!r} is {gap:.2g} times that in training, "
                    f"and {worst}."
                )
            elif top > 0.8:
                yield f"2% of the points hold {top:.0%} of the loss of {name!r}, and {worst}."

    def contradictory(self) -> _Clues:
        if len(self.stuck) > 1:
            names = ", ".join(map(named, self.stuck))
            yield f"The terms {names} all miss, and no step can mend them all."

    def unbalanced(self) -> _Clues:
        if self.solution.history.optimizer == "GaussNewton":  # which evens out the kernel itself
            return
        solution, traces = self.solution, kernel_traces(self.solution)
        sizes = {name: len(solution.batch.masks[name]) for name in self.misses if name in traces}
        pulls = {name: solution.weights[name] * traces[name] / n for name, n in sizes.items()}
        strongest = max(pulls, key=pulls.__getitem__)
        residuals = self.verdict.residuals
        ignored = [n for n in pulls if residuals[n] > residuals[self.worst] / 10 and pulls[n] > 0]
        weakest = min(ignored, key=pulls.__getitem__, default=strongest)
        neglected = residuals[weakest] > 30 * residuals[strongest]
        if (ratio := pulls[strongest] / (pulls[weakest] or np.inf)) > (3 if neglected else 20):
            yield (
                f"{subject(weakest)} misses by {residuals[weakest]:.1e} of its scale, and its "
                f"weighted kernel is {ratio:.2g} times smaller than that of {named(strongest)}."
            )

    def too_smooth(self) -> _Clues:
        miss, found = self.misses[self.worst], self.evidence.survey
        if miss.counted.sum() < 50 or self.verdict.residuals[self.worst] < MISS_LIMIT:
            return
        white, cycles = self.roughness(miss)
        own = max(_cycles(self.problem.domain, found.inside, field)[1] for field in found.fields)
        if white < 0.5 and cycles > max(3, 2.5 * own):
            yield (
                f"The residual of {named(self.worst)} has about {cycles:.0f} waves, "
                f"and the network has learned about {own:.1f}."
            )

    def rounded(self) -> _Clues:
        if self.solution.dtype == "float32" and self.solution.history.outcome == "stalled":
            yield self.solution.history.message

    def roughness(self, miss: Miss) -> tuple[float, float]:
        points = {name: column[miss.counted] for name, column in miss.points.items()}
        largest = miss.residuals[np.argmax(np.sum(miss.residuals**2, axis=1))]
        return _cycles(self.problem.domain, points, largest[miss.counted])


def _can_shock(problem: Problem) -> bool:
    """Whether no equation has a second derivative, and some wave's speed depends on the fields."""
    equations = [problem.expressions[name] for name in problem.equations]
    if any(d.order > 1 for equation in equations for d in equation.derivatives):
        return False
    for equation in equations:
        sought = [d.name for d in equation.derivatives]
        slopes = [d.name for d in equation.derivatives if d.order]
        # An equation with no derivative can only be there to define a flux.
        if not all(equation.formula.is_linear_in(name, sought) for name in slopes or sought):
            return True
    return False


def _cycles(domain: Region, points: Columns, values: np.ndarray) -> tuple[float, float]:
    """From nearest neighbours: how like white noise the values are, and their number of waves."""
    from scipy.spatial import KDTree  # slow to import

    unit = np.transpose([points[name] / (b - a) for name, (a, b) in domain.bounds.items()])
    distances, nearest = (a[:, 0] for a in KDTree(unit).query(unit, [2]))
    change = np.mean((values - values[nearest]) ** 2) / (values.var() or 1)
    wavenumber = np.sqrt(
        np.count_nonzero(np.ptp(unit, axis=0)) * change / (np.mean(distances**2) or 1)
    )
    return float(change / 2), float(wavenumber / (2 * np.pi))
