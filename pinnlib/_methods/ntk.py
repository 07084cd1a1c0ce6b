"""The empirical neural tangent kernel: K = JJᵀ, where J is the Jacobian of the residuals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from .._internal.inputs import require_known
from .._internal.precision import precision
from .._train.objective import Objective, Params, Table, count_parameters, require_room
from .._train.solution import Solution

Terms = str | Sequence[str] | None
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
        rows, columns = self._select(first), self._select(first if second is None else second)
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
        names = list(self.rows) if terms is None else [terms] if isinstance(terms, str) else terms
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
        found = eqx.filter_jit(Objective.kernel_diagonals)(*solution.split(), solution.points)
        return {name: float(found[name].sum()) for name in solution.problem.terms}


def drift(solution: Solution) -> Drift:
    """How far the kernel and the parameters moved, at each snapshot that ``train`` kept.

    All kernels are taken at the first snapshot's points.
    """
    snapshots = solution.history.snapshots
    if not snapshots:
        raise ValueError("This run kept no snapshots: pass train(..., snapshots=[0, 1000, ...]).")
    first = next(iter(snapshots.values()))
    flat = lambda s: np.concatenate([array.ravel() for array in s.parameters], dtype=float)
    change = lambda now, start: np.linalg.norm(now - start, 2) / np.linalg.norm(start, 2)
    kernel, theta = tangent_kernel(first).matrix, flat(first)
    kernels = (kernel if s is first else _kernel(s, first).matrix for s in snapshots.values())
    return Drift(
        np.array(list(snapshots)),
        np.array([change(now, kernel) for now in kernels]),
        np.array([change(flat(s), theta) for s in snapshots.values()]),
    )


def _kernel(solution: Solution, points_of: Solution) -> Kernel:
    (objective, params), batch = solution.split(), points_of.batch
    with precision("float64"):
        count, way_out = objective.count_rows(batch.points), "Use fewer points, or kernel_traces."
        require_room(count, count, "The kernel", way_out)
        require_room(count, count_parameters(params), "The Jacobian", way_out)
        matrix, residuals = jax.device_get(_gram(objective, params, batch.points))
    rows, start = {}, 0
    for name in objective.places:
        rows[name] = slice(start, start := start + residuals[name].size)
    weights = [np.tile(batch.weights(name), len(residuals[name])) for name in rows]
    stacked = np.concatenate([residuals[name].ravel() for name in rows])
    return Kernel(matrix, stacked, np.concatenate(weights), rows)


@eqx.filter_jit
def _gram(objective: Objective, params: Params, points: Table) -> tuple[Array, Mapping[str, Any]]:
    residuals, gradients = objective.jacobians(params, points)
    jacobian = jnp.concatenate([g.reshape(len(g), -1) for g in gradients.values()], axis=1).T
    return jacobian @ jacobian.T, residuals
