"""The points at which a stage's fields are averaged, each field over its own region."""

from copy import replace
from functools import reduce

import numpy as np
from numpy.random import Generator

from .._internal.aliases import Columns
from .._internal.frozen import changed
from .._internal.parts import distinct_homes
from .._patches.banded import Rows, Step
from .._patches.basis import Basis
from .._patches.collocation import Collocation
from .._patches.fields import Fields
from .._patches.fitting import Fit
from .._patches.points import even_in_cells, nodes_along
from .._patches.ridged import Ridged
from .._patches.values import FIELDS, with_fields_term
from .._problem.region import Region
from .._shapes.shape import Shape
from .limits import STAGE

type Values = dict[int, np.ndarray]
"""By the row of each field, one number for each of its points."""


class Probes:
    def __init__(self, fit: Fit, rng: Generator) -> None:
        self.fit = fit
        self.lots: list[tuple[Collocation, list[int]]] = []  # each with its fields
        self.volumes: Values = {}
        whole = with_fields_term(fit.problem)
        every = whole.expressions[FIELDS]
        for home, rows in distinct_homes(fit.problem):
            points, volumes = _points(home, fit.basis, rng)
            own = replace(every, derivatives=tuple(every.derivatives[row] for row in rows))
            term = fit.collocation(changed(whole, expressions={FIELDS: own}), FIELDS, points)
            self.lots.append((term, rows))
            self.volumes |= dict.fromkeys(rows, volumes[term.order])

    def of_step(self, step: Step) -> Values:
        """The fields that these parameters give, over their scales."""
        found: Values = {}
        for term, rows in self.lots:
            found |= zip(rows, term.fields(step)[()][rows], strict=True)
        return found

    def of_fields(self, fields: Fields) -> Values:
        found: Values = {}
        for term, rows in self.lots:
            found |= zip(rows, fields(term.points, [()])[()][rows], strict=True)
        return found

    def mean_squares(self, values: Values) -> np.ndarray:
        rows = range(len(values))
        return np.array([np.average(values[row] ** 2, weights=self.volumes[row]) for row in rows])

    def jacobian(self) -> dict[int, Rows]:
        """Of ``of_step``."""
        found = {}
        ones = np.ones(len(self.volumes))
        for term, rows in self.lots:
            names = [derivative.name for derivative in term.expression.derivatives]
            slopes = dict(zip(names, np.eye(len(names))[:, :, None], strict=True))
            for k, row in enumerate(rows):
                found[row] = term.rows(slopes, k, ones, self.fit.unknown_scales)
        return found


def _points(home: Region, basis: Basis, rng: Generator) -> tuple[Columns, np.ndarray]:
    """And the volume of each. Every cell has as many, lest a layer be missed."""
    count = int(STAGE.probes * nodes_along(home, basis, range(len(basis.axes))) * basis.features)
    if isinstance(basis, Ridged):
        even = np.stack([*home.sample(count, rng).values()])
        sizes = np.ones(count)
        is_near, moved, shrunk = basis.drawn_in(even)
        even[:, is_near] = moved
        sizes[is_near] = shrunk
        return dict(zip(home.names, even, strict=True)), sizes
    # Such a shape is too thin to fill its cells.
    if getattr(home, "cover", None) or (isinstance(home, Shape) and basis.cells == 1):
        return home.sample(count, rng), np.ones(count)
    points: Columns = dict(even_in_cells(home, basis, count, rng))
    ranges = zip(basis.axes, home.lower, home.upper, strict=True)
    widths = [np.diff(axis.knots.clip(low, high)) for axis, low, high in ranges]
    volumes = reduce(np.multiply.outer, widths).ravel()
    return points, volumes[basis.cells_at(np.stack([*points.values()]))]
