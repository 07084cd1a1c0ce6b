"""From evidence to a verdict."""

from collections.abc import Sequence
from copy import replace

import numpy as np

from .._problem.problem import Problem
from .._problem.readings import readings
from .._train.solution import Solution
from .estimate import INHERITED
from .evidence import Evidence, evidence_on, mean_and_variation, overall_variation
from .limits import NOISE, STAGE, TRUST
from .noise import Scatter, scatter, unexplained
from .reasons import reasons, uncertainty
from .verdict import Verdict


def verdict_on(
    solution: Solution, effort: float = STAGE.effort, known: Sequence[Evidence] = ()
) -> Verdict:
    """What ``solution.verdict`` gives. The other arguments are those of ``evidence_on``."""
    return _with_shortfall(solution, judge(solution.problem, evidence_on(solution, effort, known)))


def error_bound(solution: Solution) -> float:
    """The largest error in any field that its verdict leaves possible; infinite if not trusted."""
    verdict = solution.verdict
    return verdict.margin * max(verdict.errors.values()) if verdict.trusted else np.inf


def rank(solution: Solution) -> tuple[bool, bool, float]:
    """Lower for a better solution."""
    return solution.history.cut_short, not solution.verdict.trusted, solution.verdict.distance


def judged(solution: Solution, verdict: Verdict) -> Solution:
    """A copy of the solution that need not work out its verdict again."""
    twin = replace(solution)
    vars(twin)["verdict"] = _with_shortfall(solution, verdict)  # fills the new copy's cache
    return twin


def _with_shortfall(solution: Solution, verdict: Verdict) -> Verdict:
    if solution.shortfall and solution.shortfall not in verdict.reasons:
        return replace(verdict, reasons=(solution.shortfall, *verdict.reasons))
    return verdict


def judge(
    problem: Problem, evidence: Sequence[Evidence], sizes: np.ndarray | None = None
) -> Verdict:
    """Weigh the evidence. Given the fields' ``sizes``, leave out what windows inherit."""
    allowance = 1 if evidence[0].estimate.is_staged else TRUST.inherited**2
    passed_on = allowance if sizes is None else 0
    sizes = overall_variation(problem, evidence) if sizes is None else sizes
    estimates = [one.estimate for one in evidence]
    first = estimates[0]
    squares = [one.correction + one.scatter + passed_on * one.inherited for one in estimates]
    errors = np.fmax(_relative(evidence, squares, sizes), _stubborn_error(evidence, sizes))
    uncertainties = _relative(evidence, [one.noise for one in estimates], sizes)
    free = _undetermined(problem, evidence)
    # A feature that was missed can leave a field flat, so its true variation is the measure here.
    _, own_sizes = mean_and_variation(evidence)
    missed = {
        name: term
        for one in evidence
        for name, term in one.survey.terms.items()
        if term.unseen(own_sizes) > TRUST.narrow
    }
    with np.errstate(all="ignore"):  # a run that diverged overflows
        scatters = _scatters(evidence, sizes, sizes * errors)
    verdict = Verdict(
        residuals=_worst_residuals(evidence, sizes),
        reasons=(),
        errors=dict(zip(problem.fields, errors.tolist(), strict=True)),
        uncertainties=dict(zip(problem.fields, uncertainties.tolist(), strict=True)),
        undetermined=free,
        standard_errors={
            name: np.inf if name in free else first.standard_errors[name]
            for name in problem.unknowns
        },
        estimated_noise={name: one.noise for name, one in scatters.items() if one.noise},
        misfits={name: one.fault for name, one in scatters.items() if one.fault},
        narrow={name: term.unseen(own_sizes) for name, term in missed.items()},
        shares=_shares(evidence, sizes),
        margin=STAGE.margin if first.is_staged else TRUST.promise / TRUST.error,
        correlations=_correlations(first.covariance),
        missing={name: term.missing for name, term in problem.terms.items() if term.missing},
        _variances=first.variances if uncertainties.any() else None,
        _stages=tuple(one.stage for one in estimates if one.stage),
    )
    notes = [
        f"{name!r} is constant, or nearly, so it is judged by its size."
        for name, is_flat in zip(problem.fields, sizes > own_sizes, strict=True)
        if is_flat
    ]
    notes += uncertainty(problem, verdict, first.model.unknowns, scatters)
    against = [*reasons(problem, verdict, missed, _unexplained(evidence, sizes))]
    if against:  # then any term that misses widely is worth naming
        wide = [name for name, miss in verdict.residuals.items() if not miss <= TRUST.residual]
        against = [*reasons(problem, verdict, missed, wide)]
    return replace(verdict, reasons=tuple(against), notes=tuple(notes))


def _correlations(covariance: np.ndarray) -> tuple[tuple[float, ...], ...]:
    """With no noise, there are none."""
    spreads = np.sqrt(covariance.diagonal())
    with np.errstate(divide="ignore", invalid="ignore"):
        found = np.nan_to_num(covariance / spreads / spreads[:, None]).clip(-1, 1)
    np.fill_diagonal(found, 1)
    return tuple(map(tuple, found.tolist()))


def _relative(
    evidence: Sequence[Evidence], squares: list[np.ndarray], sizes: np.ndarray
) -> np.ndarray:
    """The root of each field's mean square over all windows, as a share of its size."""
    total = np.sqrt(np.average(squares, 0, [one.share for one in evidence]))
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.nan_to_num(np.where(total == 0, 0, total / sizes), nan=np.inf, posinf=np.inf)


def _stubborn_error(evidence: Sequence[Evidence], sizes: np.ndarray) -> float:
    """The step says nothing of a residual that it cannot remove, so that counts as it stands."""
    worst = []
    for one in evidence:
        left = {name: np.sqrt(np.fmin(share, 1)) for name, share in one.estimate.left_over.items()}
        worst.append(max(term.typical(sizes) * left[n] for n, term in one.survey.terms.items()))
    shares = [one.share for one in evidence]
    return TRUST.stubborn * np.sqrt(np.average(np.square(worst), weights=shares))


def _worst_residuals(evidence: Sequence[Evidence], sizes: np.ndarray) -> dict[str, float]:
    worst: dict[str, float] = {}
    for one in evidence:
        for name, term in one.survey.terms.items():
            worst[name] = float(np.maximum(term.relative(sizes), worst.get(name, 0)))
    return worst


def _unexplained(evidence: Sequence[Evidence], sizes: np.ndarray) -> set[str]:
    """The terms that miss too widely for the estimate to mean much.

    A stage follows the equations wherever they lead, so only the residual that it leaves counts.
    """
    found = set()
    for one in evidence:
        for name, term in one.survey.terms.items():
            left = np.fmin(one.estimate.left_over[name], 1) if one.estimate.is_staged else 1
            if not term.relative(sizes) * np.sqrt(left) <= TRUST.residual:
                found.add(name)
    return found


def _shares(evidence: Sequence[Evidence], sizes: np.ndarray) -> dict[str, float]:
    """What a window inherits is shared out as the error of the window before was."""
    names = list(dict.fromkeys(name for one in evidence for name in one.survey.terms))
    total = np.zeros(len(names))
    last = total
    with np.errstate(all="ignore"):  # a run that diverged overflows
        for one in evidence:
            parts = {n: np.sqrt(np.sum(part / sizes**2)) for n, part in one.estimate.parts.items()}
            own = np.array([parts.get(name, 0) for name in names])
            last = np.nan_to_num(own + parts.get(INHERITED, 0) * last / (last.sum() or 1), posinf=0)
            total = total + one.share * last
    return dict(zip(names, (total / (total.sum() or 1)).tolist(), strict=True))


def _undetermined(problem: Problem, evidence: Sequence[Evidence]) -> tuple[str, ...]:
    loosest = np.max([one.estimate.looseness for one in evidence], axis=0)
    looseness = dict(zip(problem.fields, loosest, strict=True))
    looseness |= evidence[0].estimate.unknown_looseness
    return tuple(name for name, value in looseness.items() if value > TRUST.looseness)


def _scatters(
    evidence: Sequence[Evidence], sizes: np.ndarray, errors: np.ndarray
) -> dict[str, Scatter]:
    """How each term's readings scatter; in a march, in the first window that shows a fault."""
    found: dict[str, Scatter] = {}
    for one in evidence:
        for name in readings(one.problem):
            if name not in one.survey.terms or name not in one.problem.tables:
                continue
            if name in found and found[name].fault:
                continue
            if own := _scatter_of(one, name, sizes, errors):
                found[name] = own
    return found


def _scatter_of(one: Evidence, name: str, sizes: np.ndarray, errors: np.ndarray) -> Scatter | None:
    term = one.survey.terms[name]
    domain = one.problem.domain
    if term.noise.any():
        blur = TRUST.blur * term.stiffness[:, :-1] @ errors
        stated = bool(one.problem.terms[name].noise)
        return scatter(term, domain, one.estimate.fitted[name], blur, stated=stated)
    if term.relative(sizes) > TRUST.error and one.estimate.left_over[name] > NOISE.unmendable:
        return unexplained(term, domain)
    return None
