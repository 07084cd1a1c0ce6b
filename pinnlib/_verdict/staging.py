"""The stage adapts: its grid is refined until what it leaves no longer matters."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import replace

import numpy as np

from .._methods.boosting import Sum
from .._methods.windows import HANDOVER
from .._patches.basis import Axis, Basis, Polynomials
from .._patches.costs import MAX_BYTES, costs
from .._patches.fields import fields_of
from .._patches.fitting import LastFactor, is_linear
from .._patches.network import PatchFields, Richness, even_axes, new_basis
from .._patches.refinement import bent_like
from .._patches.ridged import Ridged
from .._patches.series import series_in
from .._problem.problem import Problem
from .._train.batch import for_dimension
from .foreign import Foreign
from .limits import FRESH, STAGE, TRUST
from .scales import all_scales, field_scales, with_own_variations
from .series_stage import series_stage
from .stage import Stage, Subject, fitted_stage

MORE_ACROSS = 1.25  # times the degree across a curved layer, which gains a digit


def stages_on(subjects: Sequence[Subject], effort: float) -> Iterator[Stage | None]:
    """One for each window, going on from the last; None from where there can be none.

    ``effort`` is the operations that they may spend on finer grids.
    """
    stage = None
    factor = LastFactor()
    total = sum(subject.share for subject in subjects)
    for subject in subjects:
        goes_on = HANDOVER in subject.problem.terms and not subject.problem.terms[HANDOVER].is_idle
        with np.errstate(all="ignore"):  # a run that diverged overflows
            stage = _adapted(
                subject, stage if goes_on else None, effort * subject.share / total, factor
            )
        yield stage
        if stage is None:
            return


def is_usable(stage: Stage, subject: Subject, most_doubt: float = STAGE.usable) -> bool:
    """Whether its doubt is small beside the worst error that it has found.

    A front that the grid does not resolve can be moved for little residual, and no doubt shows
    that. So for a non-linear problem the stage must also remove nearly all of the residual.
    """
    if is_between_points(subject.problem) and stage.estimate.looseness.max() > TRUST.looseness:
        return False
    sizes = subject.survey.variation
    doubt = np.max(stage.doubt / sizes)
    size = np.max(stage.size / sizes)
    if doubt + size < STAGE.negligible:
        return True
    is_resolved = is_linear(subject.problem) or stage.left < STAGE.resolved
    return bool(is_resolved and doubt <= most_doubt * size)


def is_between_points(problem: Problem) -> bool:
    """Whether patches may be free only between given points, where a small network is smooth."""
    return len(problem.domain.names) > 1 and bool(problem.tables.keys() - {HANDOVER})


def _adapted(
    subject: Subject, earlier: Stage | None, effort: float, factor: LastFactor
) -> Stage | None:
    """The stage with the least doubt. Patches always get one, on their own grid."""
    problem = subject.problem
    if series := series_in(subject.model.ansatz):
        with suppress(np.linalg.LinAlgError):
            return series_stage(subject, series, earlier)
        return None
    scales = _scales(subject)
    basis = _first_basis(subject, np.array([scales[name] for name in problem.fields]))
    found: list[Stage] = []
    for _ in range(STAGE.most_grids):
        cost = costs(problem, basis)
        is_owed = isinstance(subject.model.ansatz, PatchFields | Foreign) and not found
        if cost.bytes > MAX_BYTES or (cost.operations > effort and not is_owed):
            break
        steps = int(np.clip(effort / cost.operations, 1, STAGE.most_steps))
        coarser = found[-1] if found else None
        try:
            stage = fitted_stage(subject, basis, scales, earlier, coarser, steps, factor)
        except np.linalg.LinAlgError:
            break
        if not np.isfinite(stage.size + stage.doubt).all():
            break
        if is_usable(stage, subject, STAGE.decisive):
            return stage
        found.append(stage)
        effort -= stage.operations
        if not stage.size.any():  # Newton's method has not moved, so nothing says where to refine
            break
        basis = replace(basis, axes=stage.finer)
    sizes = subject.survey.variation
    usable = [one for one in found if is_usable(one, subject)]
    if usable:
        return min(usable, key=lambda one: np.max(one.doubt / sizes))
    return found[-1] if found else None


def _scales(subject: Subject) -> dict[str, float]:
    """What the equations suggest, or what the answer has if that is more."""
    problem = subject.problem
    natural = field_scales(problem, STAGE.scale_points)
    for name, own in zip(problem.fields, subject.survey.variation, strict=True):
        natural.scales[name] = float(np.fmax(natural.scales[name], own))
    natural = with_own_variations(problem, natural, fields_of(problem, subject.model.ansatz))
    unknowns = {name: float(subject.model.unknowns[name]) for name in problem.unknowns}
    return all_scales(problem, unknowns, natural)


def richer(problem: Problem, basis: Basis) -> Basis:
    """The basis of the stage that judges patches: their own grid, with more features."""
    if isinstance(basis, Ridged):
        across = round(MORE_ACROSS * basis.across)
        return replace(basis, degree=basis.degree + 2, along=basis.along + 1, across=across)
    if isinstance(basis, Polynomials) and isinstance(basis.degree, int):
        more = for_dimension(STAGE.more_degrees, len(basis.axes))
        is_dear = basis.light and len(basis.axes) > 2  # each degree brings two in a parameter
        usual = replace(basis, degree=basis.degree + more)
        is_large = len(basis.axes) > 2 and costs(problem, usual).bytes > MAX_BYTES
        return replace(basis, degree=basis.degree + 1) if is_dear or is_large else usual
    waves = Richness(round(STAGE.more_features * basis.features), STAGE.wider_band * basis.band)
    found = new_basis(problem, basis.axes, waves, np.random.default_rng(FRESH.seed))
    return replace(found, corners=basis.corners)


def _first_basis(subject: Subject, scales: np.ndarray) -> Basis:
    """For a network, one that follows the answer."""
    problem = subject.problem
    ansatz = subject.model.ansatz
    rng = np.random.default_rng(FRESH.seed)
    dimension = len(problem.domain.names)
    latest = ansatz.latest if isinstance(ansatz, Sum) else ansatz
    if isinstance(latest, PatchFields):
        return richer(problem, latest.basis.value)
    if isinstance(ansatz, Foreign):
        return ansatz.nearest.value.basis.value
    axes = open_seams(problem, STAGE.first_cells[dimension])
    axes = bent_like(fields_of(problem, ansatz), axes, scales)
    return new_basis(problem, axes, STAGE.degrees[dimension], rng)


def open_seams(problem: Problem, cells: int) -> tuple[Axis, ...]:
    """Even axes. One is not periodic if a term must see whether the answer is."""
    paired = {region.paired for region in problem.regions.values()}
    names = problem.domain.names
    axes = even_axes(problem, dict.fromkeys(names, cells))
    return tuple(
        replace(axis, periodic=False) if name in paired else axis
        for name, axis in zip(names, axes, strict=True)
    )
