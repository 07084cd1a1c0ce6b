"""The quick sum of polynomial patches, against every feature times its coefficient."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pinnlib._networks.network import Frozen
from pinnlib._patches.basis import Axis, Basis, Polynomials
from pinnlib._patches.network import PatchFields

AXES = st.lists(st.tuples(st.integers(1, 3), st.booleans()), min_size=1, max_size=3)


@given(AXES, st.integers(1, 3), st.sampled_from([3, 400, 2500]), st.booleans())
def test_sums_taken_cell_by_cell(shapes, fields, count, is_light):
    rng = np.random.default_rng(count)
    axes = tuple(
        Axis(np.cumsum(rng.uniform(0.5, 1, cells + 1)), is_ring and cells > 1)
        for cells, is_ring in shapes
    )
    basis = Polynomials(axes, 1, 4, (0,) * is_light)
    coefficients = rng.normal(size=(basis.nodes, fields, basis.features))
    points = np.array([rng.uniform(*axis.knots[[0, -1]], count) for axis in axes])
    indices = [(), (0,), (0, len(axes) - 1)]
    patches = PatchFields(Frozen(basis), coefficients, Frozen(np.zeros((fields, 1))))
    found = patches.on_host(points, indices)
    for index, expected in Basis.sums(basis, points, coefficients, indices).items():
        np.testing.assert_allclose(found[index], expected, atol=1e-11)
