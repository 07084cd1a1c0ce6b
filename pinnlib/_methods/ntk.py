"""The empirical neural tangent kernel: K = JJᵀ, where J is the Jacobian of the residuals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from .._internal.aliases import Columns, Params, Tables
from .._internal.chunks import (
    CHUNK_ENTRIES,
    count_parameters,
    count_points,
    in_chunks,
    require_room,
)
from .._internal.inputs import chosen_terms, require_known
from .._internal.precision import precision
from .._train.objective import Objective
from .._train.solution import Solution

type Terms = str | Sequence[str] | None
"""One term, several, or all."""


@dataclass(frozen=True, eq=False)
class Kernel:
    """K[i, j] = ∇θ rᵢ · ∇θ rⱼ. Rows run by term, then by component, then by point.

    Under gradient descent on the loss Σ wᵢrᵢ² at the rate η, a step changes r by -2ηKWr.

    Attributes:
        matrix: K, shape (rows, rows), unweighted.
        residuals: r, shape (rows,).
        weights: w, shape (rows,): the term's weight over its number of points.
        rows: The rows of each term.
    """

    matrix: np.ndarray = field(repr=False)
    residuals: np.ndarray = field(repr=False)
    weights: np.ndarray = field(repr=False)
    rows: dict[str, slice]

    def block(self, first: Terms = None, second: Terms = None) -> np.ndarray:
        """``block("pde")`` is K_rr, and ``block(["left", "right"], "pde")`` is K_ur."""
        rows = self._select(first)
        columns = self._select(first if second is None else second)
        return self.matrix[np.ix_(rows, columns)]

    def spectrum(self, terms: Terms = None) -> np.ndarray:
        """The eigenvalues of K or of a diagonal block, largest first.

        Those under about 1e-16 of the largest are rounding error.
        """
        return np.maximum(np.linalg.eigvalsh(self.block(terms))[::-1], 0)

    def modes(self) -> tuple[np.ndarray, np.ndarray]:
        """The eigenvalues μ, largest first, and eigenvectors q (columns) of W^½ K W^½.

        Each step of gradient descent multiplies q · W^½ r by 1 - 2ημ, while K stays constant.
        """
        root = np.sqrt(self.weights)
        values, vectors = np.linalg.eigh(root[:, None] * self.matrix * root)
        return np.maximum(values[::-1], 0), vectors[:, ::-1]

    @property
    def step_limit(self) -> float:
        """The learning rate, 1/μ_max, above which descent on the linearised loss grows."""
        return float(1 / self.modes()[0][0])

    def _select(self, terms: Terms) -> np.ndarray:
        names = tuple(self.rows) if terms is None else chosen_terms(terms) or ()
        require_known(names, self.rows, "term")
        return np.concatenate([np.arange(len(self.matrix))[self.rows[name]] for name in names])


class Drift(NamedTuple):
    """Relative change since the first snapshot: of K in the spectral norm, of θ in the 2-norm."""

    steps: np.ndarray
    kernel: np.ndarray
    parameters: np.ndarray


def tangent_kernel(solution: Solution) -> Kernel:
    """The kernel of a solution at its collocation points, in float64."""
    return _kernel(solution, solution)


def kernel_traces(solution: Solution) -> dict[str, float]:
    """The trace of each term's diagonal block. Neither K nor the whole of J is ever formed."""
    with precision("float64"):
        found = eqx.filter_jit(kernel_diagonals)(*solution.split(), solution.points)
        return {name: float(found[name].sum()) for name in solution.problem.terms}


def drift(solution: Solution) -> Drift:
    """How far the kernel and the parameters moved, at each snapshot that ``train`` kept.

    All kernels are taken at the first snapshot's points.
    """
    snapshots = solution.history.snapshots
    if not snapshots:
        raise ValueError("This run kept no snapshots: pass train(..., snapshots=[0, 1000, ...]).")
    first = next(iter(snapshots.values()))
    kernel = tangent_kernel(first).matrix
    theta = _flat(first)
    kernels = (kernel if s is first else _kernel(s, first).matrix for s in snapshots.values())
    return Drift(
        np.array(list(snapshots)),
        np.array([_change(now, kernel) for now in kernels]),
        np.array([_change(_flat(s), theta) for s in snapshots.values()]),
    )


def kernel_diagonals(objective: Objective, params: Params, points: Tables) -> dict[str, Array]:
    """‖∇θ r‖² at each point of each term, shape (N,)."""
    terms = [name for name in objective.places if name in points]
    return {name: row_norms(objective, params, name, points[name]).sum(0) for name in terms}


def row_norms(objective: Objective, params: Params, term: str, points: Columns) -> Array:
    """‖∇θ r‖² for each component and point of one term, a few points at a time."""

    def squares(part: Columns) -> Array:
        _, gradients = objective.jacobians(params, {term: part})
        return jnp.sum(gradients[term] ** 2, axis=0)

    return in_chunks(squares, points, max(1, CHUNK_ENTRIES // count_parameters(params)))


def count_rows(objective: Objective, points: Tables) -> int:
    """The length of the stacked residual vector."""
    components = {name: objective.expressions[name].formula.components for name in points}
    return sum(components[name] * count_points(table) for name, table in points.items())


def _flat(solution: Solution) -> np.ndarray:
    return np.concatenate([array.ravel() for array in solution.parameters], dtype=float)


def _change(now: np.ndarray, start: np.ndarray) -> float:
    return float(np.linalg.norm(now - start, 2) / np.linalg.norm(start, 2))


def _kernel(solution: Solution, points_of: Solution) -> Kernel:
    objective, params = solution.split()
    batch = points_of.batch
    with precision("float64"):
        count = count_rows(objective, batch.points)
        way_out = "Use fewer points, or kernel_traces."
        require_room(count, count, "The kernel", way_out)
        require_room(count, count_parameters(params), "The Jacobian", way_out)
        matrix, residuals = jax.device_get(_gram(objective, params, batch.points))
    rows = {}
    start = 0
    for name in objective.places:
        rows[name] = slice(start, start + residuals[name].size)
        start = rows[name].stop
    weights = [np.tile(batch.weights(name), len(residuals[name])) for name in rows]
    stacked = np.concatenate([residuals[name].ravel() for name in rows])
    return Kernel(matrix, stacked, np.concatenate(weights), rows)


@eqx.filter_jit
def _gram(
    objective: Objective, params: Params, points: Tables
) -> tuple[Array, Mapping[str, Array]]:
    residuals, gradients = objective.jacobians(params, points)
    jacobian = jnp.concatenate([g.reshape(len(g), -1) for g in gradients.values()], axis=1).T
    return jacobian @ jacobian.T, residuals
