"""Whether measurements scatter about a fit as noise would, and how large that noise is.

Each test wrongly refuses about one honest fit in a thousand.
"""

from typing import NamedTuple

import numpy as np

from .._problem.problem import ROW
from .._problem.region import Region
from .residuals import Miss

CHANCE = 1e-3
SLACK = 1.1  # a stated noise is seldom known better than this, which many readings would show
PATTERN = 3.3  # standard deviations, of a sum whose tail is a little heavier than a normal one
FEWEST, MANY = 5, 20  # readings: to estimate a noise at all, and to tell a large one from misfit
EXACT, LARGE = 1e-4, 0.1  # of a term's scale: too small to tell from the solver's error; large


class Scatter(NamedTuple):
    """One term's readings beside the fit.

    Attributes:
        ratio: The scatter over the noise, allowing for what was fitted.
        fault: What speaks against its being noise, if anything.
        noise: By component, if it is an estimate.
    """

    ratio: float
    fault: str = ""
    noise: tuple[float, ...] = ()


def estimated_noise(miss: Miss, domain: Region, variation: np.ndarray) -> np.ndarray | None:
    """Each component's root mean square, if it can be taken for noise that was not stated."""
    residuals = miss.residuals[:, miss.counted]
    count, noise = residuals.shape[1], np.sqrt(np.mean(residuals**2, axis=1))
    largest = miss.relative(variation)
    if count < FEWEST or not EXACT < largest < (LARGE if count < MANY else np.inf):
        return None
    noise = np.maximum(noise, EXACT * miss.scale(variation))
    return None if has_pattern(miss, domain, noise) else noise


def has_pattern(miss: Miss, domain: Region, noise: np.ndarray) -> bool:
    """Whether neighbouring readings lie on the same side of the fit more than chance allows."""
    from scipy.spatial import KDTree  # slow to import

    scores = miss.residuals[:, miss.counted] / noise[:, None]
    count = scores.shape[1]
    if count < FEWEST or not np.isfinite(scores).all():
        return False
    unit = np.transpose([miss.points[n] / (b - a) for n, (a, b) in domain.bounds.items()])
    nearest = KDTree(unit[miss.counted]).query(unit[miss.counted], 3)[1].ravel()
    own = np.arange(count).repeat(3)
    pairs = np.unique(np.minimum(own, nearest) * count + np.maximum(own, nearest))
    first, second = np.divmod(pairs[pairs // count != pairs % count], count)
    products = scores[:, first] * scores[:, second]
    return bool(products.sum() > PATTERN * SLACK**2 * np.sqrt(products.size))


def scatter(
    miss: Miss, domain: Region, fitted: np.ndarray, blur: np.ndarray, *, stated: bool
) -> Scatter:
    """Test the readings against their noise.

    Args:
        fitted: By component, the degrees of freedom that the fit has used up.
        blur: By component, the residual that the solver's own error may cause.
    """
    from scipy.special import chdtri, ndtri, stdtrit  # slow to import

    residuals, noise = miss.residuals[:, miss.counted], np.hypot(miss.noise, blur)
    scores, freedom = np.abs(residuals / noise[:, None]), max(residuals.size - fitted.sum(), 1)
    ratio = float(np.sqrt(np.sum((residuals / miss.noise[:, None]) ** 2) / freedom))
    # Where all readings miss, none is to blame: one must also stand out from the others.
    spare, chance = max(freedom - 1, 1), CHANCE / (2 * scores.size)
    others = np.sqrt(np.sum(np.sort(scores, axis=None)[:-1] ** 2) / spare)
    if stated:
        farthest = -ndtri(chance) * max(SLACK, others)
    else:
        farthest = -stdtrit(spare, chance) * SLACK * others
    fault = ""
    if scores.max() > farthest:
        row = np.flatnonzero(miss.counted)[np.argmax(scores.max(axis=0))]
        number = int(miss.points[ROW][row]) if ROW in miss.points else row
        fault = (
            f"has a reading far from the rest: row {number}, at {miss.where(row, domain)}, "
            f"misses by {np.abs(miss.residuals[:, row]).max():.3g}. Check it; or, if the noise "
            "differs by reading, state that"
        )
    elif stated and has_pattern(miss, domain, noise):
        fault = (
            f"misses by {ratio:.3g} times its noise, and neighbouring readings miss alike. The "
            "model does not fit the data, or the fit began from too poor a guess"
        )
    elif stated and np.sum(scores**2) > max(chdtri(freedom, CHANCE), SLACK**2 * freedom):
        fault = (
            f"misses by {ratio:.3g} times its noise. The model does not fit the data, or the noise "
            "is larger than stated"
        )
    return Scatter(ratio, fault, () if stated else tuple(unbiased(miss, fitted).tolist()))


def unbiased(miss: Miss, fitted: np.ndarray) -> np.ndarray:
    """An estimated noise, enlarged because a fit lies nearer its readings than the truth does."""
    count = miss.counted.sum()
    return miss.noise * np.sqrt(count / (count - fitted).clip(1))


def unexplained(miss: Miss, domain: Region) -> Scatter | None:
    """For readings with no noise, stated or estimated: the pattern that rules noise out, if any."""
    size = np.sqrt(np.mean(miss.residuals[:, miss.counted] ** 2, axis=1))
    if not has_pattern(miss, domain, size):
        return None
    return Scatter(
        np.inf,
        f"misses by {size.max():.2g}, and neighbouring readings miss alike, as noise would not. "
        "The model does not fit the data, or the fit has not converged",
    )
