"""A field that has no equation of its own but keeps a divergence at zero, as pressure does.

With A for the flow's own equations, G for the gradient and B for the divergence, it obeys B A⁻¹ G.
The inverse of that is taken as Cahouet and Chabard do: the derivative in time after (B G)⁻¹, which
is right for long waves, plus the viscosity, which is right for short ones.
"""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
import scipy.linalg

from .faces import Row
from .separable import Separable, mean_of
from .series import POORER
from .series_grid import Grid, Slopes
from .spectral import along, at_end, at_points, between_points, from_points, from_rest, spike


class Multiplier:
    """``inverses`` are those of the other fields."""

    def __init__(
        self,
        field: int,
        rows: Sequence[Row],
        grids: Sequence[Grid],
        slopes: Sequence[Slopes],
        inverses: Mapping[int, Separable],
    ) -> None:
        inside = grids[field]
        self.field = field
        self.flows = {index[0]: f for f, index in slopes[field] if index}  # by axis
        pushes = [(field, (a,)) in slopes[f] for a, f in self.flows.items()]
        if sum(pushes) < len(inside.axes) - 1:
            raise np.linalg.LinAlgError("A divergence or a gradient has lost a part.")
        self.time = next(iter(inverses.values())).time
        degree = inside.degrees[self.time]
        self.in_time = from_rest(degree, 1) / inside.axes[self.time].half
        # Its own conditions are weak: each adds a spike to the gradient across its wall.
        self.spikes: list[tuple[int, int, np.ndarray]] = []  # the row, the axis and the column
        self.kept: dict[int, np.ndarray] = {}
        self.into: dict[int, np.ndarray] = {}
        self.back: dict[int, np.ndarray] = {}
        rates = []
        viscosities = []
        for a, f in sorted(self.flows.items()):
            axis = inside.axes[a]
            degree = inside.degrees[a]
            inverse = inverses[f]
            push = mean_of(slopes[f][field, (a,)], inside.weights)
            slope = between_points(degree, 1, axis.periodic) / axis.half
            gradient = slope
            for k, (face, _, own) in enumerate(rows):
                if own == field and face.axis == a:
                    column = (1 - 2 * face.end) * spike(degree, face.end) / axis.half
                    end = at_end(degree, 0, face.end) @ from_points(degree, False)
                    gradient = gradient + column @ end
                    size = mean_of(slopes[k].get((field, ()), 1.0), grids[k].weights)
                    self.spikes.append((k, a, push / size * column))
            lead = mean_of(inverse.lead, inside.weights)
            strength = mean_of(slopes[field][f, (a,)], inside.weights) * push / lead
            viscosity = inverse.means[0].get((a, a), 0.0) / inverse.means[0][self.time,]
            viscosities.append(viscosity / strength)
            count = degree + 1 - POORER * (not axis.periodic)
            values = at_points(degree, 0, axis.periodic)[:, :count]
            tests = from_points(degree, axis.periodic)[:count]
            across = strength * slope @ inverse.modes[a].free @ gradient
            beside = np.mean([inverses[g].modes[a].free for g in self.flows.values() if g != f], 0)
            mass = tests @ beside @ values
            found: Any = scipy.linalg.eigh(_symmetric(tests @ across @ values), _symmetric(mass))
            rates.append(found[0])
            self.into[a] = found[1].T @ tests
            self.back[a] = values @ found[1]
            self.kept[a] = values @ tests
        self.viscosity = float(np.mean(viscosities))
        self.rates = np.expand_dims(reduce(np.add.outer, rates), self.time)

    def weakened(self, residuals: Sequence[np.ndarray | None]) -> list[np.ndarray | None]:
        """The rows' residuals, with those of its conditions added to the flow's equations."""
        found = list(residuals)
        for k, a, column in self.spikes:
            miss = residuals[k]
            before = found[self.flows[a]]
            if miss is not None:
                found[self.flows[a]] = along(column, miss, a) + (0 if before is None else before)
        return found

    def solve(self, divergence: np.ndarray) -> np.ndarray:
        """About the multiplier whose flow has this divergence."""
        long = along(self.in_time, divergence, self.time)
        short = divergence
        for a in self.flows:
            long = along(self.into[a], long, a)
            short = along(self.kept[a], short, a)
        long = long / self.rates
        for a in self.flows:
            long = along(self.back[a], long, a)
        return -long - self.viscosity * short


def _symmetric(matrix: np.ndarray) -> np.ndarray:
    return (matrix + matrix.T) / 2
