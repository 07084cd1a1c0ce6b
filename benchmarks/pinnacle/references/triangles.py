"""Poisson's and the heat equation on plates with round holes, by curved cubic triangles."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import skfem
from numpy import cos, exp, pi, sin
from scipy import sparse
from scipy.linalg import eigh
from scipy.ndimage import map_coordinates
from scipy.spatial import Delaunay
from skfem.models import laplace

from .. import inputs
from .lines import factored

KRYLOV = 5  # vectors in time, for each unit of the square root of the cells along a side


class Plate:
    """A rectangle about the origin, less holes, with so many ``cells`` along x."""

    def __init__(self, width: float, height: float, holes: Sequence[Any], cells: int) -> None:
        self.holes = np.reshape(holes, (-1, 3))
        self.ends = np.array([[width], [height]]) / 2
        spacing = width / cells
        xs = np.linspace(-width / 2, width / 2, cells + 1)
        ys = np.linspace(-height / 2, height / 2, round(height / spacing) + 1)
        points: Any = (xs[:, None] + 1j * ys).ravel()
        centres = self.holes[:, 0] + 1j * self.holes[:, 1]
        rims = []
        for centre, radius in zip(centres, self.holes[:, 2], strict=True):
            points = points[abs(points - centre) > radius + 0.6 * spacing]
            count = int(3 * pi * radius / spacing) + cells // 4
            rims.append(centre + radius * exp(2j * pi * np.arange(count) / count))
        # The triangles in a hole all meet at its centre, which is how they are known.
        points = np.concatenate([points, *rims, centres])
        self.delaunay = Delaunay(np.c_[points.real, points.imag])
        solid = len(points) - len(centres)
        self.is_kept = self.delaunay.simplices.max(axis=1) < solid
        corners = np.sort(self.delaunay.simplices[self.is_kept]).T.copy()
        straight = skfem.MeshTri(self.delaunay.points[:solid].T.copy(), corners)
        mesh = skfem.MeshTri2.from_mesh(straight)

        facets = mesh.boundary_facets()
        middles = mesh.dofs.facet_dofs[0, facets]
        places = mesh.doflocs[0] + 1j * mesh.doflocs[1]
        is_outer = np.isclose(abs(mesh.doflocs[:, middles]), self.ends).any(axis=0)
        self.edges = [facets[is_outer]]  # the outside, and then each hole
        for centre, radius in zip(centres, self.holes[:, 2], strict=True):
            is_rim = abs(places[middles] - centre) < radius
            self.edges.append(facets[is_rim])
            spokes = places[middles[is_rim]] - centre
            places[middles[is_rim]] = centre + radius * spokes / abs(spokes)
        mesh = replace(mesh, doflocs=np.array([places.real, places.imag]))
        self.basis = skfem.Basis(mesh, skfem.ElementTriP3())

    def probe(self, x: Any, y: Any) -> Any:
        """The sparse matrix from the unknowns to the values at points."""
        points, basis = np.array([x, y]), self.basis
        # A point on a rim may be found inside the hole, so the search is a hair further out.
        sought = points.T * (1 - 1e-9)
        for *centre, radius in self.holes:
            is_near = np.linalg.norm(sought - centre, axis=1) < radius * (1 + 1e-4)
            sought[is_near] += 1e-4 * (sought[is_near] - centre)
        cell = (np.cumsum(self.is_kept) - 1)[self.delaunay.find_simplex(sought)]
        local: Any = np.full((2, len(x), 1), 1 / 3)
        for _ in range(5):  # Newton's method, for the curved ones
            misses = points[:, :, None] - basis.mapping.F(local, cell)
            local = local + np.einsum("ijkl,jkl->ikl", basis.mapping.invDF(local, cell), misses)
        values = np.array([basis.elem.lbasis(local[:, :, 0], k)[0] for k in range(basis.Nbfun)])
        rows = np.tile(np.arange(len(x)), basis.Nbfun)
        entries = values.ravel(), (rows, basis.element_dofs[:, cell].ravel())
        return sparse.csr_array(entries, shape=(len(x), basis.N))


def _mass(basis: Any, density: Any = 1) -> Any:
    return skfem.BilinearForm(lambda u, v, _: density * u * v).assemble(basis)


def _load(basis: Any, source: Any) -> Any:
    return skfem.LinearForm(lambda v, _: source * v).assemble(basis)


def _places(basis: Any) -> Any:
    return np.array(basis.global_coordinates())


def _held(plate: Plate, matrix: Any, load: Any, outside: float, inside: float) -> Any:
    """The unknowns, where u is given on the outside and on the holes."""
    basis = plate.basis
    u = np.full(basis.N, float(inside))
    u[basis.get_dofs(plate.edges[0]).all()] = outside
    free = basis.complement_dofs(basis.get_dofs())
    u[free] += factored(matrix[free][:, free])((load - matrix @ u)[free])
    return u


def poisson_2d_c(cells: int, x: Any, y: Any) -> dict[str, Any]:
    plate = Plate(1, 1, inputs.FOUR_HOLES, cells)
    return {"u": plate.probe(x, y) @ _held(plate, laplace.assemble(plate.basis), 0, 1, 0)}


def poisson_2d_cg(cells: int, x: Any, y: Any) -> dict[str, Any]:
    plate = Plate(2, 2, inputs.UNEVEN_HOLES, cells)
    across, up = _places(plate.basis)
    load = _load(plate.basis, 10 * (17 + across**2 + up**2) * sin(pi * across) * sin(4 * pi * up))
    matrix = laplace.assemble(plate.basis) + 64 * _mass(plate.basis)
    return {"u": plate.probe(x, y) @ _held(plate, matrix, load, 0.2, 1)}


def _driven(mass: Any, stiffness: Any, load: Any, cells: int) -> tuple[Any, Any]:
    """Rates r and shapes s, with which M u' + K u = load g(t) is u = Σ s c, for c' + r c = g.

    They come from a rational Krylov space, so that there are no steps in time.
    """
    solve = factored(stiffness + 20 * mass)
    space = np.zeros((int(KRYLOV * np.sqrt(cells)), len(load)))
    push = load
    for k in range(len(space)):
        vector = solve(push)
        for _ in range(2):  # once leaves rounding errors that grow
            vector -= (space[:k] @ (mass @ vector)) @ space[:k]
        space[k] = vector / np.sqrt(vector @ (mass @ vector))
        push = mass @ space[k]
    rates, mixtures = eigh(space @ (stiffness @ space.T))
    shapes = space.T @ mixtures
    return rates, shapes * (load @ shapes)


def heat_2d_cg(cells: int, t: Any, x: Any, y: Any) -> dict[str, Any]:
    plate = Plate(16, 24, inputs.HOT_PIPES + inputs.WARM_PIPES, cells)
    levels = [0.1] + [5] * len(inputs.HOT_PIPES) + [1] * len(inputs.WARM_PIPES)
    edges = [plate.basis.boundary(facets) for facets in plate.edges]
    load = sum(map(_load, edges, levels))
    stiffness = laplace.assemble(plate.basis) + sum(map(_mass, edges))
    rates, shapes = _driven(_mass(plate.basis), stiffness, load, cells)
    amounts = -np.expm1(-rates * t[:, None]) / rates
    return {"u": (plate.probe(x, y) @ shapes * amounts).sum(axis=1)}


def heat_2d_vc(cells: int, t: Any, x: Any, y: Any) -> dict[str, Any]:
    """Over a, the equation is symmetric: u_t / a - Δu = f / a."""
    plate = Plate(1, 1, [], cells)
    basis = plate.basis
    places = _places(basis) + 0.5
    a = exp(map_coordinates(inputs.gaussian_field(), (inputs.FIELD_POINTS - 1) * places, order=1))
    load = _load(basis, 200 * sin(pi * places[0]) * sin(5 * pi * places[1]) / a)
    free = basis.complement_dofs(basis.get_dofs())
    mass, stiffness = (one[free][:, free] for one in (_mass(basis, 1 / a), laplace.assemble(basis)))
    rates, shapes = _driven(mass, stiffness, load[free], cells)
    t = t[:, None]
    amounts = (rates * sin(pi * t) - pi * cos(pi * t) + pi * exp(-rates * t)) / (rates**2 + pi**2)
    return {"u": (plate.probe(x - 0.5, y - 0.5)[:, free] @ shapes * amounts).sum(axis=1)}
