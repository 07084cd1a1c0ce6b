"""Polynomial elements on a line, from whose products the solvers in a plane are built."""

from typing import Any

import numpy as np
from numpy.polynomial import legendre
from scipy import sparse
from scipy.sparse.linalg import splu
from scipy.special import roots_jacobi


def gauss(breaks: Any, count: int) -> tuple[Any, Any]:
    """The points and weights of Gauss's rule, with so many between each two breaks."""
    points, weights = legendre.leggauss(count)
    halves = np.diff(breaks)[:, None] / 2
    return (breaks[:-1, None] + halves * (points + 1)).ravel(), (halves * weights).ravel()


class Line:
    """Lagrange elements: continuous on Lobatto's nodes, or else ``broken``, on Gauss's."""

    def __init__(self, breaks: Any, degree: int, *, broken: bool = False) -> None:
        self.breaks = np.asarray(breaks, float)
        self.degree = degree
        self.stride = degree + broken
        if broken:
            local = legendre.leggauss(degree + 1)[0]
        else:
            local = np.r_[-1, roots_jacobi(degree - 1, 1, 1)[0], 1]
        self.series = np.linalg.inv(legendre.legvander(local, degree))
        nodes = self.breaks[:-1, None] + np.diff(self.breaks)[:, None] * (local + 1) / 2
        self.nodes: Any = nodes.ravel() if broken else np.r_[nodes[:, :-1].ravel(), breaks[-1]]

    def at(self, x: Any, order: int = 0) -> Any:
        """The sparse matrix from values at the nodes to a derivative at x."""
        cell = np.clip(np.searchsorted(self.breaks, x) - 1, 0, len(self.breaks) - 2)
        half = np.diff(self.breaks)[cell] / 2
        local = (x - self.breaks[cell]) / half - 1
        values = legendre.legval(local, legendre.legder(self.series, order)) / half**order
        columns = self.stride * cell + np.arange(self.degree + 1)[:, None]
        rows = np.broadcast_to(np.arange(len(x)), columns.shape)
        entries = values.ravel(), (rows.ravel(), columns.ravel())
        return sparse.csr_array(entries, shape=(len(x), len(self.nodes)))


def scattered(first: Line, second: Line, x: Any, y: Any) -> Any:
    """The sparse matrix from values on two lines' grid, flattened, to values at the points."""
    along_x = sparse.kron(first.at(x), np.ones((1, len(second.nodes))), "csr")
    along_y = sparse.kron(np.ones((1, len(first.nodes))), second.at(y), "csr")
    return along_x.multiply(along_y).tocsr()


def factored(matrix: Any) -> Any:
    """The solver for a matrix that is definite, or nearly, and so needs no pivots."""
    options = {"SymmetricMode": True}
    return splu(matrix.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options).solve
