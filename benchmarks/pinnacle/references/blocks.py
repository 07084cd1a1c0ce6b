"""Poisson 2d-MS, by elements in the logarithm of the distance from the blocks' corners.

Where four blocks meet like a chessboard's squares, u goes as a small power of that distance, and
no ordinary mesh comes near enough. So each block is cut into eight wedges, each with its tip at a
corner. A wedge is e^s (1, η) for s ≤ 0 and 0 ≤ η ≤ 1, and its stiffness does not depend on s.
"""

from itertools import product
from typing import Any

import numpy as np
from numpy import exp, pi, sin
from scipy import sparse

from .. import inputs
from .lines import Line, factored, gauss, scattered

DEPTHS = np.array([-150.0, -60, -22, -8, -3, -1, 0])  # the elements' ends in s
HALF = (inputs.BLOCK_EDGES[1] - inputs.BLOCK_EDGES[0]) / 2
# A wedge is its block, whether its tip is at the high end of x and of y, and the axis it lies on.
WEDGES = (inputs.BLOCKS, inputs.BLOCKS, 2, 2, 2)


def _numbered(depth: Line, turn: Line) -> Any:
    """Each wedge's nodes, with one number for those that wedges share."""
    # True distances would be lost to rounding, so whole numbers stand in for them.
    rings, spokes = len(depth.nodes), turn.degree
    ring = np.arange(1, rings + 1)[:, None]
    offsets = np.broadcast_arrays(ring * spokes, ring * np.arange(spokes + 1))
    places = []
    for i, j, high_x, high_y, axis in np.ndindex(WEDGES):
        x = 2 * rings * spokes * (i + high_x) + (-1) ** high_x * offsets[axis]
        y = 2 * rings * spokes * (j + high_y) + (-1) ** high_y * offsets[1 - axis]
        places.append((x + 1j * y).ravel())
    return np.unique(places, return_inverse=True)[1]


def poisson_2d_ms(degree: int, x: Any, y: Any, blocks: Any = None) -> dict[str, Any]:
    """With elements of that degree. Other ``blocks`` may replace those of the inputs."""
    a, even, humped = blocks or inputs.blocks()
    depth, turn = Line(DEPTHS, degree), Line([0, 1], degree)
    (s, ds), (eta, deta) = gauss(depth.breaks, 2 * degree), gauss(turn.breaks, 2 * degree)
    value = sparse.kron(depth.at(s), turn.at(eta), "csr")
    across = sparse.kron(depth.at(s), turn.at(eta, 1), "csr")
    along = sparse.kron(depth.at(s, 1), turn.at(eta)) - across * np.tile(eta, len(s))[:, None]
    weights = np.outer(ds, deta).reshape(-1, 1)
    stiffness = along.T @ (weights * along) + across.T @ (weights * across)

    reach = exp(s)[:, None]
    areas = (HALF * reach) ** 2 * np.outer(ds, deta)
    hump = sin(pi * reach / 2) * sin(pi * reach * eta / 2)
    flat_load, humped_load = value.T @ areas.ravel(), value.T @ (areas * hump).ravel()
    side = sparse.kron(depth.at(s), turn.at(np.zeros(1)), "csr")
    cooling = side.T @ (HALF * reach * ds[:, None] * side)

    matrices, loads = [], []
    for (i, j), (high_x, high_y, axis) in product(np.ndindex(a.shape), np.ndindex(2, 2, 2)):
        outer = (j + high_y, i + high_x)[axis] in (0, inputs.BLOCKS)
        matrices.append(a[i, j] * stiffness + outer * cooling)
        loads.append(even[i, j] * flat_load + humped[i, j] * humped_load)
    numbers = _numbered(depth, turn)
    spread = sparse.eye_array(numbers.max() + 1, format="csr")[numbers.ravel()]
    solve = factored(spread.T @ sparse.block_diag(matrices, "csr") @ spread)
    u = solve(spread.T @ np.concatenate(loads))

    position = (np.array([x, y]) - inputs.BLOCK_EDGES[0]) / (2 * HALF)
    block = np.minimum(position.astype(int), inputs.BLOCKS - 1)
    high = position - block > 0.5
    gaps = np.maximum(2 * abs(position - block - high), exp(DEPTHS[0]))
    wedge = np.ravel_multi_index((*block, *high, gaps.argmax(axis=0)), WEDGES)
    probe = scattered(depth, turn, np.log(gaps.max(axis=0)), gaps.min(axis=0) / gaps.max(axis=0))
    return {"u": probe.multiply(u[numbers][wedge]).sum(axis=1)}
