"""Discs, balls and cylinders."""

import numpy as np
from numpy.typing import ArrayLike

from .._internal.inputs import real_number
from .._problem.coordinates import TIME
from .._problem.region import Box
from .carving import Carved
from .shape import Shape
from .solids import Solid, Sphere


class Disc(Carved):
    """A disc about a centre: ``Disc(x=0.25, y=0.5, radius=0.125)``.

    Three numbers make a ball. A coordinate that is given a range, as in ``t=(0, 1)`` or
    ``z=(0, 2)``, extends the shape along it. Cut one shape out of another with ``-``.

    >>> from pinnlib import Disc
    >>> ring = Disc(x=0, y=0, radius=2) - Disc(x=0, y=0, radius=0.5)
    >>> len(ring.grid(x=5, y=5))
    12
    """

    def __init__(self, *, radius: float, **coordinates: ArrayLike) -> None:
        radius = real_number(radius, "radius", positive=True)
        centre = {n: real_number(v, f"{n!r}") for n, v in coordinates.items() if not np.ndim(v)}
        if len(centre) not in (2, 3) or TIME in centre:
            raise ValueError("A Disc needs a centre in two or three coordinates of space.")
        around = {name: (middle - radius, middle + radius) for name, middle in centre.items()}
        box = Box(**coordinates | around)  # type: ignore[arg-type]
        axes = tuple(map(box.names.index, centre))
        sphere = Sphere(axes, np.array([*centre.values()]), np.array(radius))
        self.solids = (Solid((sphere,), box.lower, box.upper),)
        Shape.__init__(self, periodic=box.periodic, **box.bounds)
