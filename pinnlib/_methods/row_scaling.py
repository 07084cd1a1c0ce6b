"""Rows of the Jacobian divided by their own size, which frees a step from the terms' units."""

from collections.abc import Mapping

from .._internal.aliases import AnyArray


def floored(diagonal: AnyArray, mask: AnyArray) -> AnyArray:
    """A term's entries on the kernel's diagonal, (components, N), raised to at least their median.

    Without the floor, a point that the parameters hardly move would take over the step.
    """
    xp = diagonal.__array_namespace__()
    counted = xp.where(mask, diagonal, xp.nan)
    return xp.maximum(diagonal, xp.nanmedian(counted, axis=1, keepdims=True))


def row_factors(weights: AnyArray | float, divisors: AnyArray) -> AnyArray:
    """What each row is multiplied by. One that no parameter moves is left out."""
    xp = divisors.__array_namespace__()
    return xp.sqrt(weights / xp.where(divisors > 0, divisors, xp.inf))


def reading_divisors(
    noises: Mapping[str, AnyArray],
    weights: Mapping[str, AnyArray | float],
    means: Mapping[str, AnyArray],
) -> dict[str, AnyArray]:
    """What the squared rows of measurements are divided by, each of shape (components, 1).

    ``means`` are their mean entries on the kernel's diagonal. All whose noise is known share one
    divisor: another for each row would undo the weights that make the fit a classical one.
    """
    relative = {}
    total: AnyArray | float = 0.0
    weight: AnyArray | float = 0.0
    for name, mean in means.items():
        xp = mean.__array_namespace__()
        noise = noises[name]
        known = noise[0] > 0
        relative[name] = xp.where(known, noise / xp.where(known, noise[0], 1), 1) ** 2
        own_weight = xp.where(known, weights[name], 0)
        total += own_weight * xp.mean(mean / relative[name])
        weight += own_weight
    divisors = {}
    for name, mean in means.items():
        common = total / xp.where(weight == 0, 1, weight)
        divisors[name] = xp.where(noises[name] > 0, common * relative[name], mean)[:, None]
    return divisors
