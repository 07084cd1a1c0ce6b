"""Fields over a whole box, each as a product of orthonormal series along its axes."""

from collections.abc import Iterable
from copy import replace
from dataclasses import dataclass

import numpy as np

from .._internal.indices import Index
from .._networks.ansatz import Ansatz
from .._networks.network import Frozen
from .._problem.region import Region
from .basis import Axis, Polynomials
from .network import PatchFields
from .spectral import along, at_end, from_points

TAIL = 1 / 8  # of the degrees along an axis, which stand for those left out ...
LEAST_TAIL = 2  # ... and at least so many, since a symmetric field lacks every other one
POORER = 2  # degrees that a multiplier lacks, since the flow that it drives cannot feel them


@dataclass(frozen=True)
class Series:
    """It can be called as ``Fields`` are. A field's mean square is that of its coefficients."""

    axes: tuple[Axis, ...]
    coefficients: np.ndarray  # by field, and then with an axis for each of those
    multiplier: int | None = None  # the field, if any, that lacks the last degrees between walls

    @classmethod
    def through(cls, axes: tuple[Axis, ...], values: np.ndarray) -> "Series":
        """The one with these values at the points of Gauss's rule."""
        for a, axis in enumerate(axes, start=1):
            values = along(from_points(values.shape[a] - 1, axis.periodic), values, a)
        return cls(axes, values)

    @property
    def degrees(self) -> tuple[int, ...]:
        return tuple(size - 1 for size in self.coefficients.shape[1:])

    @property
    def ansatz(self) -> PatchFields:
        basis = Polynomials(self.axes, 1, self.degrees)
        flat = self.coefficients.reshape(1, len(self.coefficients), -1)
        return PatchFields(Frozen(basis), flat, Frozen(np.zeros((len(self.coefficients), 1))))

    @property
    def size(self) -> np.ndarray:
        """Each field's root mean square."""
        return norms(self.coefficients)

    @property
    def variation(self) -> np.ndarray:
        return norms(self.coefficients.reshape(len(self.coefficients), -1)[:, 1:])

    def __call__(self, points: np.ndarray, indices: Iterable[Index]) -> dict[Index, np.ndarray]:
        indices = list(indices)
        series = self
        for a, (axis, x) in enumerate(zip(self.axes, points, strict=True)):
            is_plain = len(x) and not axis.periodic and not any(a in index for index in indices)
            for end in (0, 1) if is_plain else ():
                if (x == axis.knots[end]).all():  # on a face, far fewer terms will do
                    series = series.at_end(a, 0, end)
        return series.ansatz.on_host(points, indices)

    def resized(self, degrees: tuple[int, ...]) -> "Series":
        """The nearest one of these degrees."""
        found = np.zeros([len(self.coefficients), *(degree + 1 for degree in degrees)])
        shared = tuple(slice(min(pair) + 1) for pair in zip(degrees, self.degrees, strict=True))
        found[:, *shared] = self.coefficients[:, *shared]
        return replace(self, coefficients=found)

    def at_end(self, axis: int, order: int = 0, end: int = 1) -> "Series":
        """A derivative along an axis at its upper end or its lower, held still along that axis."""
        row = at_end(self.degrees[axis], order, end) / self.axes[axis].half ** order
        return replace(self, coefficients=along(row, self.coefficients, axis + 1))

    def tail(self, axis: int, degree: int | None = None) -> np.ndarray:
        """Each field's size in its last terms along an axis: about the error of stopping there.

        Given a lower degree, it is of all terms from the last ones of that degree on.
        """
        degree = degree or self.degrees[axis]
        first = degree + 1 - max(LEAST_TAIL, int(TAIL * degree))
        fields = np.moveaxis(self.coefficients, axis + 1, 1)
        found = norms(fields[:, first:])
        if self.multiplier is not None and not fields[self.multiplier, -1].any():
            found[self.multiplier] = np.linalg.norm(fields[self.multiplier, first - POORER :])
        return found


def norms(arrays: np.ndarray) -> np.ndarray:
    return np.array([np.linalg.norm(one) for one in arrays])


def whole_axes(domain: Region) -> tuple[Axis, ...]:
    bounds = domain.bounds
    return tuple(Axis(np.array(bounds[name]), name in domain.periodic) for name in domain.names)


def series_in(ansatz: Ansatz) -> Series | None:
    """The series that it is, if it is one."""
    if not isinstance(ansatz, PatchFields):
        return None
    basis = ansatz.basis.value
    if not isinstance(basis, Polynomials) or isinstance(basis.degree, int):
        return None
    shape = [degree + 1 for degree in basis.degree]
    return Series(basis.axes, np.reshape(ansatz.coefficients, (-1, *shape)))
