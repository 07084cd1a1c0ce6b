"""The stage that judges a series: the same window again, at higher degrees along every axis."""

from collections.abc import Callable
from copy import replace
from typing import NamedTuple

import numpy as np

from .._internal.slopes import residuals_and_slopes
from .._methods.windows import HANDOVER, handed_over
from .._patches.faces import rows_of
from .._patches.series import Series
from .._patches.series_fit import SeriesFit
from .._patches.viscosity import sharp_axes
from .._train.evaluation import read
from .estimate import INHERITED, Estimate
from .limits import STAGE
from .scales import field_scales
from .stage import Stage, Subject

RICHER = 1.4  # times each degree; even at a jump, the stage then finds half of the error
BEYOND = 2.0  # times its tails, that the stage may itself leave out: about so much at a jump
SETTLED = 3e-3  # of the error, to which Newton's method finds it
UNSETTLED = (10, 3)  # times its next step, that may be missing if steps shrink slowly, and if not
ROUGH = 0.05  # of what is inherited, or what other points show, to which that is found
OTHER_GRIDS = (1.07, 1.15)  # times the stage's degrees; one alone might meet a jump as it does
ALIKE = 2.0  # times what those grids show between its points, that random ones may by chance


class _Sizes(NamedTuple):
    """Of a term's residual, each as the smooth error that would cause as much, over the scales."""

    before: float  # the stage
    after: float
    unseen: float  # of that, what the stage's own points do not show


def series_stage(
    subject: Subject,
    answer: Series,
    earlier: Stage | None,
    spend: Callable[[float], None] = lambda operations: None,
) -> Stage | None:
    """Nothing is loose: there are as many equations as coefficients, and they have been solved.

    There is none if the problem does not suit a series. ``spend`` is as for a ``SeriesFit``.
    """
    problem = subject.problem
    rows = rows_of(problem)
    if not rows:
        return None
    sharp = sharp_axes(answer)  # what a viscosity does is then among what its points do not show
    answer = answer.resized(tuple(_times(RICHER, degree) for degree in answer.degrees))
    handed = earlier.truth if earlier and isinstance(earlier.truth, Series) else None
    fit = SeriesFit(problem, rows, answer, handed, _scales(subject), spend, sharp)
    parts = _parts(fit, answer, earlier)
    truth, is_settled, rest = fit.settled(answer, 0, SETTLED)
    fit.linearised(truth)
    error = replace(answer, coefficients=answer.coefficients - truth.coefficients)
    size = error.size
    sizes = {name: _sizes(subject, name, fit, truth, handed) for name in subject.survey.terms}
    before, after, unseen = np.linalg.norm([*sizes.values()], axis=0)
    tails = [BEYOND * truth.tail(a) for a in range(len(truth.axes))]
    doubt = np.linalg.norm([*tails, UNSETTLED[is_settled] * rest], axis=0)
    between = unseen * fit.scales
    if unseen > np.max(np.hypot(size, doubt) / fit.scales):
        between = np.fmin(between, _between_points(subject, fit, truth, handed, sizes))
    doubt = np.hypot(doubt, between)
    its_own = size**2
    if earlier:  # what was in doubt grows or fades as the error itself does
        growth = np.where(earlier.size > 0, np.sqrt(parts[INHERITED]) / earlier.size, 1)
        # Where a window's own error undoes some of the inherited, that would add up without end.
        growth = np.fmin(growth, np.fmax(size / earlier.size, 1))
        doubt = np.hypot(doubt, growth * earlier.doubt)
        own = sum(np.sqrt(part) for name, part in parts.items() if name != INHERITED)
        its_own = np.minimum(its_own, own**2)
    doubt = np.nan_to_num(doubt, nan=np.inf, posinf=np.inf)
    estimate = Estimate(
        correction=its_own,
        scatter=doubt**2,
        noise=np.zeros_like(size),
        inherited=size**2 - its_own,
        looseness=np.zeros_like(size),
        unknown_looseness={},
        standard_errors={},
        left_over={name: _share(one.after, one.before) ** 2 for name, one in sizes.items()},
        fitted={},
        parts=parts,
        steps=np.empty(0),
        model=subject.model,
        is_staged=True,
    )
    return Stage(estimate, truth, error, size, doubt, _share(after, before), answer.axes, 0.0)


def _times(factor: float, degree: int) -> int:
    """An even degree that is higher by about this factor."""
    return max(2 * round(factor * degree / 2), degree + 2)


def _scales(subject: Subject) -> np.ndarray:
    """What the equations suggest, or what the answer has if that is more. One field needs none."""
    variation = subject.survey.variation
    if len(variation) == 1:
        return np.where(variation > 0, variation, 1)
    _, natural = field_scales(subject.problem, STAGE.scale_points).as_arrays()
    return np.fmax(natural, variation)


def _share(part: float, whole: float) -> float:
    return float(np.fmin(part / whole, 1)) if whole else 1.0


def _parts(fit: SeriesFit, answer: Series, earlier: Stage | None) -> dict[str, np.ndarray]:
    """The mean square of the error that each term's residual would cause alone.

    Only what is inherited bears on the estimate. For the rest, the mean coefficients will do.
    """
    fit.linearised(answer)
    terms = [row.face.term for row in fit.rows]
    residuals = fit.residuals
    found = {}
    if earlier and isinstance(earlier.error, Series):  # that is not the join's own fault
        inherited: list[np.ndarray | None] = [None] * len(terms)
        state = fit.grids[fit.rows[terms.index(HANDOVER)].face].state(earlier.error)
        for k, row in enumerate(fit.rows):
            if row.face.term == HANDOVER:
                inherited[k] = state[row.component]
                residuals[k] = residuals[k] - state[row.component]
        found[INHERITED] = fit.response(inherited, ROUGH) ** 2
    for name in dict.fromkeys(terms):
        alone = [r if own == name else None for own, r in zip(terms, residuals, strict=True)]
        found[name] = fit.response(alone, 1) ** 2
    return found


def _sizes(
    subject: Subject, name: str, fit: SeriesFit, truth: Series, handed: Series | None
) -> _Sizes:
    """At the survey's random points, which meet what lies between those of a grid."""
    problem = subject.problem
    surveyed = subject.survey.terms[name]
    expression = problem.expressions[name]
    chosen = {key: np.asarray(own)[surveyed.counted] for key, own in surveyed.points.items()}
    table = dict(problem.terms[name].place.expand(chosen))
    points = np.stack([table[key] for key in problem.domain.names])
    found = truth(points, expression.indices)
    table |= {d.name: read(d, found, table) for d in expression.derivatives}
    if handed and name == HANDOVER:
        found = handed(points, expression.indices)
        table |= {handed_over(d.name): read(d, found, table) for d in expression.derivatives}
    residuals, _ = residuals_and_slopes(expression, table, problem.constants)
    unseen = residuals - fit.residual_at(name, points)
    squares = [surveyed.mean_squares, np.mean(residuals**2, axis=1), np.mean(unseen**2, axis=1)]
    return _Sizes(*(_as_error(subject, name, fit, own) for own in squares))


def _as_error(subject: Subject, name: str, fit: SeriesFit, squares: np.ndarray) -> float:
    """The smooth error, over the scales, that would cause these mean squares in a term."""
    scale = subject.survey.terms[name].stiffness[:, :-1] @ fit.scales
    return float(np.sqrt(np.sum(squares / np.where(scale > 0, scale, np.inf) ** 2)))


def _between_points(
    subject: Subject, fit: SeriesFit, truth: Series, handed: Series | None, sizes: dict[str, _Sizes]
) -> np.ndarray:
    """The error from what lies between the stage's points, as rough coefficients do.

    Most of such a residual cancels, so other grids show how much error it really causes. What the
    random points have met beyond that still counts as if it were smooth.
    """
    errors = []
    shown = dict.fromkeys(sizes, 0.0)
    for factor in OTHER_GRIDS:
        degrees = [d if a == fit.time else _times(factor, d) for a, d in enumerate(truth.degrees)]
        same = truth.resized(tuple(degrees))
        other = SeriesFit(fit.problem, fit.rows, same, handed, fit.scales, fit.spend)
        other.linearised(same)
        errors.append(other.response(other.residuals, ROUGH))
        for name in sizes:
            squares = []
            for face in fit.faces_of(name):
                new = other.residual_series(face)
                old = fit.residual_series(face).resized(new.degrees)
                squares.append(
                    replace(new, coefficients=new.coefficients - old.coefficients).size ** 2
                )
            shown[name] = max(shown[name], _as_error(subject, name, fit, np.mean(squares, axis=0)))
    hidden = sum(max(one.unseen**2 - (ALIKE * shown[name]) ** 2, 0) for name, one in sizes.items())
    return np.hypot(np.max(errors, axis=0), np.sqrt(hidden) * fit.scales)
