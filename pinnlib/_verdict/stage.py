"""One stage of patches, added to an answer and fitted to the residual that it leaves.

The stage is then minus the answer's error, whatever the answer's own network can express.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from .._methods.windows import HANDOVER
from .._networks.ansatz import Model
from .._patches.banded import Step, transposed_times
from .._patches.basis import Axis, Basis, Polynomials
from .._patches.fields import Fields, added, fields_of, level
from .._patches.fitting import Fit, LastFactor, is_linear
from .._patches.free_waves import free_wavenumbers
from .._patches.network import PatchFields
from .._patches.refinement import refined_axes
from .._patches.ridged import Ridged
from .._patches.values import projection
from .._problem.problem import Problem
from .._problem.readings import readings
from .._shapes.shape import Shape
from .._train.batch import for_dimension
from .estimate import INHERITED, Estimate
from .foreign import Foreign
from .limits import FRESH, STAGE, TRUST
from .probes import Probes
from .residuals import Survey
from .scales import noise_weights
from .stage_noise import NoiseEffects, noise_effects


class Subject(NamedTuple):
    """An answer to be judged, or one window of it."""

    problem: Problem
    model: Model
    survey: Survey
    share: float  # of the time


@dataclass(frozen=True)
class Stage:
    """What one stage has found.

    Attributes:
        truth: The answer and the stage together.
        error: The answer less that.
        size: The error's root mean square, by field.
        doubt: How far that may be off, because of the residual that the stage leaves. It is at
            least the change from the coarser grid, unless that residual could not cause as much.
        left: That residual, as a share of the answer's.
        finer: The grid to try next.
        operations: What it has cost.
    """

    estimate: Estimate
    truth: Fields
    error: Fields
    size: np.ndarray
    doubt: np.ndarray
    left: float
    finer: tuple[Axis, ...]
    operations: float


def reading_weights(problem: Problem, pull: float | None = None) -> dict[str, float]:
    """Readings that may be noisy count so faintly that they cannot bend the equations."""
    dimension = len(problem.domain.names)
    pull = pull or for_dimension(STAGE.pulls, dimension)
    unstated = dict.fromkeys(readings(problem) if dimension == 1 else (), pull)
    return unstated | noise_weights(problem, pull)


def fitted_stage(
    subject: Subject,
    basis: Basis,
    scales: Mapping[str, float],
    earlier: Stage | None,
    coarser: Stage | None,
    most_steps: int,
    last: LastFactor,
) -> Stage:
    """The stage on this basis. ``earlier`` is the last window's, and ``coarser`` a first guess."""
    problem, model, _, _ = subject
    rng = np.random.default_rng(FRESH.seed)
    answer = fields_of(problem, model.ansatz)
    is_foreign = isinstance(model.ansatz, Foreign)
    base = projection(problem, answer, basis).fields.on_host if is_foreign else answer
    unknowns = {name: float(model.unknowns[name]) for name in problem.unknowns}
    before = earlier.truth if earlier else None
    fit = Fit(problem, basis, base, unknowns, scales, rng, earlier=before, last=last)
    found = _Reading(fit, subject, coarser, most_steps, rng)
    patches = fit.ansatz(found.step, np.zeros(len(problem.fields)))
    own = fields_of(problem, patches)
    truth = added(base, own)
    error = added(answer, truth, -1) if is_foreign else added(level(0 * fit.scales), own, -1)
    probes = found.probes
    correction = probes.mean_squares(probes.of_fields(error))
    doubt = found.doubt()
    if not isinstance(model.ansatz, PatchFields):  # whose own grid has already been refined
        change = np.inf + correction
        if coarser:
            change = probes.mean_squares(probes.of_fields(added(error, coarser.error, -1)))
        doubt = np.maximum(doubt, np.minimum(found.worst_case(), np.sqrt(change)))
    noise = found.noise()
    parts = found.parts(earlier)
    own_parts = [np.sqrt(part) for name, part in parts.items() if name != INHERITED]
    its_own = np.minimum(correction, np.sum(own_parts, axis=0) ** 2) if earlier else correction
    estimate = Estimate(
        correction=its_own,
        scatter=doubt**2,
        noise=noise.fields,
        inherited=correction - its_own,
        looseness=found.freedom * TRUST.looseness / STAGE.looseness,
        unknown_looseness=found.unknown_looseness(),
        standard_errors=found.standard_errors(noise),
        left_over=found.left_over(),
        fitted=noise.fitted,
        parts=parts,
        steps=np.empty(0),
        model=model,
        covariance=noise.covariance,
        variances=noise.variances,
        is_staged=True,
        stage=Model.start(patches, fit.unknowns(found.step), problem),
    )
    finer = refined_axes(fit, found.minimum, truth if is_foreign else own)
    operations = fit.operations + is_foreign * fit.cost.operations
    size = np.sqrt(correction)
    return Stage(estimate, truth, error, size, doubt, found.share_left, finer, operations)


class _Reading:
    """Fits the stage, and reads off all that an estimate needs."""

    def __init__(
        self, fit: Fit, subject: Subject, coarser: Stage | None, most_steps: int, rng: Generator
    ) -> None:
        problem = fit.problem
        self.fit = fit
        self.survey = subject.survey
        self.rng = rng
        self.noisy = noise_weights(problem)
        weights = reading_weights(problem)
        self.start = fit.at(fit.zero)
        first = self.start
        if coarser and not is_linear(problem) and _is_far(coarser, fit):
            first = fit.nearest_to(coarser.truth, weights)
        self.minimum = fit.minimised(first, most_steps, weights)
        self.step = self.minimum.point.step
        self.linear = self.minimum.linear
        self.before = self.linear.scaled(self.start.residuals)
        self.after = self.linear.scaled(self.minimum.point.residuals)
        self.unmet = self._without_noise(self.after)
        self.left = float(np.linalg.norm(np.concatenate(self.unmet)))
        whole = np.linalg.norm(np.concatenate(self._without_noise(self.before)))
        self.share_left = float(np.fmin(self.left / (whole or 1), 1))
        self.probes = Probes(fit, rng)
        # What the stage leaves could as well have had other signs, and would then move it thus.
        self.shuffled = [
            self.linear.newton_step([rng.choice([-1.0, 1.0], len(r)) * r for r in self.unmet])
            for _ in range(STAGE.shuffles)
        ]
        mode = self._loosest_mode()
        sizes = np.sqrt(self.mean_squares(mode)) / fit.scales
        self.looseness = sizes / self._scaled_miss(mode)
        self.overlap = self._overlap(mode) if _has_seen_corners(subject) else 1.0
        self.freedom = sizes / self._physical_miss(mode)

    def mean_squares(self, step: Step) -> np.ndarray:
        return self.probes.mean_squares(self.probes.of_step(step)) * self.fit.scales**2

    def doubt(self) -> np.ndarray:
        chance = np.mean([self.mean_squares(one) for one in self.shuffled], axis=0)
        driven = self.looseness * self._unresolved() * self.fit.scales
        return np.sqrt(chance + driven**2 + self._ringing() ** 2)

    def worst_case(self) -> np.ndarray:
        """If all that the stage leaves drove the loosest mode."""
        return self.looseness * self.left * self.fit.scales

    def noise(self) -> NoiseEffects:
        return noise_effects(self.fit, self.linear, self.survey, self.mean_squares, self.rng)

    def unknown_looseness(self) -> dict[str, float]:
        found = {}
        for k, name in enumerate(self.fit.unknown_scales):
            mode = self._response(k)
            found[name] = abs(mode.border[k]) / self._physical_miss(mode)
        return {name: value * TRUST.looseness / STAGE.looseness for name, value in found.items()}

    def standard_errors(self, noise: NoiseEffects) -> dict[str, float]:
        variances = self.step.border**2 + np.mean([one.border**2 for one in self.shuffled], axis=0)
        found = {}
        for k, (name, scale) in enumerate(self.fit.unknown_scales.items()):
            driven = abs(self._response(k).border[k]) * self._unresolved() ** 2
            own = scale**2 * (variances[k] + driven)
            found[name] = float(np.sqrt(own + noise.covariance[k, k]))
        return found

    def left_over(self) -> dict[str, float]:
        """For each term, the share of its squared residual that the stage leaves."""
        shares = {}
        for name in self.fit.terms:
            total = sum(r @ r for r in self._only(name, self.before))
            left = sum(r @ r for r in self._only(name, self.after))
            # Over a shape a rule is not exact, so whatever another rule finds is left.
            is_rough = isinstance(getattr(self.fit.problem.terms[name].place, "over", None), Shape)
            shares[name] = float(left / total) if total and not is_rough else 1.0
        return shares

    def parts(self, earlier: Stage | None) -> dict[str, np.ndarray]:
        """The mean square of the error that each term's residual would cause alone."""
        residuals = {name: self._only(name, self.before) for name in self.fit.terms}
        if earlier:  # of the handover's residual, the earlier error is not the join's own fault
            term = self.fit.terms[HANDOVER]
            state = term.arguments(earlier.error(term.points, term.expression.indices))
            handed = self.linear.scaled(
                self.start.residuals | {HANDOVER: np.array([*state.values()])}
            )
            residuals[INHERITED] = self._only(HANDOVER, handed)
            pairs = zip(residuals[HANDOVER], residuals[INHERITED], strict=True)
            residuals[HANDOVER] = [whole - part for whole, part in pairs]
        return {n: self.mean_squares(self.linear.newton_step(r)) for n, r in residuals.items()}

    def _only(self, name: str, rows: list[np.ndarray]) -> list[np.ndarray]:
        return [r if own == name else 0 * r for own, r in zip(self.linear.terms, rows, strict=True)]

    def _without_noise(self, rows: list[np.ndarray]) -> list[np.ndarray]:
        pairs = zip(self.linear.terms, rows, strict=True)
        return [0 * r if name in self.noisy else r for name, r in pairs]

    def _unresolved(self) -> float:
        """How much of the residual that the stage leaves may yet drive the loosest mode.

        An exact stage would leave only what moves nothing. One that leaves the share ρ of the
        residual is far from exact, and further ones would add up to ρ/(1 - ρ).
        """
        rounding = self.fit.cost.rounding
        if self.looseness.max() * rounding > STAGE.damped:
            return max(self.left, rounding)
        share = min(self.share_left, STAGE.most_left)
        return share / (1 - share) * max(self.left - rounding, 0) * self.overlap

    def _overlap(self, mode: Step) -> float:
        """How much of that residual lies where the mode would feel it, whatever its signs."""
        felt = np.concatenate([rows.times(mode) for rows in self.linear.jacobian])
        shared = abs(felt) @ abs(np.concatenate(self.unmet))
        return float(shared / (np.linalg.norm(felt) * self.left or 1))

    def _ringing(self) -> np.ndarray:
        """The error that may hide in free waves too short for the stage, by field.

        A residual that is in step with such a wave adds its own size to it in every radian.
        """
        fit = self.fit
        sizes = self.survey.variation
        wavenumbers = free_wavenumbers(fit, self.start)
        widths = [np.diff(axis.knots) for axis in fit.basis.axes]
        is_hidden = wavenumbers * [own.max() for own in widths] > STAGE.seen_band * fit.basis.band
        radians = np.max(wavenumbers * [own.sum() for own in widths], where=is_hidden, initial=0)
        if not radians:
            return 0 * sizes
        equations = [self.survey.terms[name] for name in fit.problem.equations if name in fit.terms]
        if isinstance(fit.basis, Ridged):  # what gathers in its layer is in step with no wave
            return radians * max(term.typical(sizes) for term in equations) * sizes
        return radians * max(term.relative(sizes) for term in equations) * sizes

    def _loosest_mode(self) -> Step:
        """The change of the fields that causes the least residual, by inverse iteration."""
        jacobian = self.probes.jacobian()
        volumes = self.probes.volumes
        values = {row: self.rng.normal(size=len(own)) for row, own in volumes.items()}
        for _ in range(STAGE.power_steps):
            weighted = [values[row] * volumes[row] for row in jacobian]
            size = np.linalg.norm(np.concatenate(weighted)) or 1
            pull = transposed_times(
                [*jacobian.values()], [own / size for own in weighted], len(self.step.blocks)
            )
            mode = self.linear.normal.solve(pull)
            values = self.probes.of_step(mode)
        return mode

    def _response(self, unknown: int) -> Step:
        """The change that moves this unknown at the least cost in residual."""
        target = Step(self.fit.zero.blocks, np.eye(len(self.step.border))[unknown])
        return self.linear.normal.solve(target)

    def _scaled_miss(self, mode: Step) -> float:
        squares = sum(np.sum(rows.times(mode) ** 2) for rows in self.linear.jacobian)
        return float(np.sqrt(squares)) or np.finfo(float).tiny

    def _physical_miss(self, mode: Step) -> float:
        """The same over each term's scale, which unlike a row's norm is free of the grid."""
        linear = self.linear
        factors = [row for own in linear.factors.values() for row in own]
        scales = [s for n in linear.factors for s in self.survey.terms[n].scale(self.fit.scales)]
        squares = 0.0
        for name, rows, factor, scale in zip(
            linear.terms, linear.jacobian, factors, scales, strict=True
        ):
            # Beside a singular corner, even rounding leaves a vast residual.
            counts = (factor * scale > 0) & self.fit.terms[name].clear_of_corners(FRESH.corner)
            divisor = np.where(counts, factor * scale, np.inf)
            squares += np.mean((rows.times(mode) / divisor) ** 2)
        return float(np.sqrt(squares)) or np.finfo(float).tiny


def _has_seen_corners(subject: Subject) -> bool:
    """Whether patches on a plane shape have had singular features wherever those were needed.

    Elsewhere a residual in one spot may be a corner's, and that spreads everywhere.
    """
    ansatz = subject.model.ansatz
    domain = subject.problem.domain
    is_plane = isinstance(domain, Shape) and len(domain.names) == len(domain.space) == 2
    is_solved = isinstance(ansatz, PatchFields) and isinstance(ansatz.basis.value, Polynomials)
    has_corners = isinstance(ansatz, PatchFields) and bool(ansatz.basis.value.corners)
    has_corners &= len(domain.names) == 2
    return has_corners or (is_plane and is_solved and not domain.periodic)


def _is_far(coarser: Stage, fit: Fit) -> bool:
    """Whether Newton's method would take several steps from the answer itself."""
    return bool(np.max(coarser.size / fit.scales) > STAGE.far)
