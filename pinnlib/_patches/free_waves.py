"""The waves that the equations carry by themselves, such as a beam's ringing.

Least squares on a grid that is too coarse for them damps them out, and leaves only a small
residual to show for it. So their length is read from the equations, and not from a fit.
"""

from collections.abc import Mapping

import numpy as np
import scipy.linalg

from .fitting import Fit, Point

SAMPLES = 24  # points at which the equations' coefficients are looked at
MOST_OF_THEM = 0.9  # a coefficient that vanishes somewhere must not speak for all
WEAK_DAMPING = 0.2  # a wave that decays faster, for each radian, is a layer, which a fit does show


def free_wavenumbers(fit: Fit, point: Point) -> np.ndarray:
    """For each axis, the highest wavenumber of a free wave that is smooth along the other axes.

    With a time, only waves in time count. Where there is none, the result is zero.
    """
    found = _wavenumbers(fit, point)
    if fit.is_linear or fit.problem.domain.time or not found.any():
        return found
    # The shear of a steady flow passes for a spring, but acts over too short a way to make waves.
    return np.minimum(found, _wavenumbers(fit, fit.without_derivatives(point.step)))


def _wavenumbers(fit: Fit, point: Point) -> np.ndarray:
    domain = fit.problem.domain
    found = np.zeros(len(domain.names))
    for name in [domain.time] if domain.time else domain.names:
        axis = domain.names.index(name)
        symbols = _symbols(fit, point.slopes, axis)
        if symbols.shape[1] > 1 and symbols.shape[2] == symbols.shape[3]:
            highest = [_highest_root(symbol) for symbol in symbols]
            smoothest = np.pi / (domain.upper - domain.lower)[axis]
            found[axis] = smoothest * np.quantile(highest, MOST_OF_THEM)
    return found


def _symbols(fit: Fit, slopes: Mapping[str, Mapping[str, np.ndarray]], axis: int) -> np.ndarray:
    """What the linearised equations do to exp(ikx), as polynomials in k over the smoothest k.

    The shape is (samples, powers, equations, fields). The samples of different equations are at
    about the same points, since all are sorted by cell.
    """
    problem = fit.problem
    smoothest = np.pi / (problem.domain.upper - problem.domain.lower)
    derivatives = {name: problem.expressions[name].derivatives for name in problem.equations}
    order = max((d.index.count(axis) for own in derivatives.values() for d in own), default=0)
    rows = [np.zeros((SAMPLES, order + 1, 0, len(problem.fields)), complex)]
    for name, own in derivatives.items():
        chosen = np.linspace(0, fit.terms[name].count - 1, SAMPLES).astype(int)
        components = problem.expressions[name].formula.components
        row = np.zeros((SAMPLES, order + 1, components, len(problem.fields)), complex)
        for d in own:
            factor = fit.scales[d.field] * np.prod(1j * smoothest[list(d.index)])
            row[:, d.index.count(axis), :, d.field] += factor * slopes[name][d.name][:, chosen].T
        sizes = np.abs(row).max(axis=(1, 3), keepdims=True)
        rows.append(np.nan_to_num(row / np.where(sizes > 0, sizes, 1)))
    return np.concatenate(rows, axis=2)


def _highest_root(symbol: np.ndarray) -> float:
    """Of the nearly real k at which Σ symbol[m] kᵐ is singular, by its companion matrices."""
    *lower, leading = symbol
    size = len(leading)
    shift = np.eye(len(lower) * size, k=size, dtype=complex)
    shift[-size:] = -np.hstack(lower)
    weights = np.eye(len(shift), dtype=complex)
    weights[-size:, -size:] = leading
    roots = scipy.linalg.eigvals(shift, weights)
    roots = roots[np.isfinite(roots)]
    return float(
        np.max(abs(roots.real), where=abs(roots.imag) < WEAK_DAMPING * abs(roots.real), initial=0)
    )
