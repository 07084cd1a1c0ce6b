"""The file format, stated record by record, so that the library's classes are free to change.

A value is written as JSON beside a list of arrays:

- a number, a string, a boolean or null, as itself;
- ``{"array": k}``, ``{"tuple": [...]}``, ``{"list": [...]}`` or ``{"dict": {...}}``;
- ``{"function": name}``, for an activation or an initializer that has a name;
- ``{"class": tag, "fields": {...}}``, for one of the records below;
- ``{"written": kind, "which": k, "arrays": [...]}``, for the arrays in a user's own code.

A change to any record is a new version, and needs a reader for the old one.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from .._fits.expansion import ExpandedFields, Expansion, Prior
from .._internal.frozen import assembled
from .._methods.boosting import Sum
from .._methods.fourier import FourierFeatures
from .._methods.gated import ModifiedMLP, ResidualMLP
from .._methods.piecewise import Piecewise
from .._networks.ansatz import Model
from .._networks.constraints import ConstrainedFields
from .._networks.mlp import ACTIVATIONS, INITIALIZERS, MLP, Dense
from .._networks.network import Frozen
from .._networks.scaling import Affine, Branch, ScaledNetworks
from .._patches.basis import Axis, Polynomials, Waves
from .._patches.holes import Hole
from .._patches.network import PatchFields
from .._patches.ridged import Ridged
from .._patches.singular import Corner
from .._problem.coordinates import Coordinate, Role, role_of
from .._problem.place import Points
from .._problem.region import Box, Region
from .._shapes.boundary import Boundary
from .._shapes.compound import Compound
from .._shapes.disc import Disc
from .._shapes.implicit import Implicit
from .._shapes.integral import Integral
from .._shapes.mesh import Mesh
from .._shapes.polygon import Polygon
from .._train.batch import Batch
from . import old_shapes

FORMAT = "pinnlib solution"
VERSION = 3

type Fields = dict[str, Any]
"""The fields of a record, or of a manifest, by the names that they have in a file."""


@dataclass(frozen=True)
class Record:
    """The classes that are written under one tag, and the way there and back."""

    kinds: tuple[type, ...]
    write: Callable[[Any], Fields]
    read: Callable[[Fields], object]


def _as_named(kind: type, *names: str, **later: object) -> Record:
    """For a class whose attributes have the names that they have in a file.

    The ``later`` ones came with format 3, and have these values in an earlier file.
    """

    def write(value: object) -> Fields:
        return {name: getattr(value, name) for name in (*names, *later)}

    def read(fields: Fields) -> object:
        parts = {name: fields[name] for name in names}
        parts |= {name: fields.get(name, value) for name, value in later.items()}
        return kind(**parts) if issubclass(kind, tuple) else assembled(kind, parts)

    return Record((kind,), write, read)


def _write_dense(layer: Dense) -> Fields:
    return {"weight": layer.weight, "bias": layer.bias, "gain": layer.gain, "probe": None}


def _read_dense(fields: Fields) -> Dense:
    return Dense(fields["weight"], fields["bias"], fields["gain"])


def _write_scaled(scaled: ScaledNetworks) -> Fields:
    centre, stretch, offset, scale = scaled.affine.value
    affine = Frozen((centre, stretch, offset, scale))
    return {"branches": scaled.branches, "harmonics": scaled.harmonics, "affine": affine}


def _read_scaled(fields: Fields) -> ScaledNetworks:
    centre, stretch, offset, scale = fields["affine"].value
    affine = Frozen(Affine(centre, stretch, offset, scale))
    return ScaledNetworks(fields["branches"], fields["harmonics"], affine)


def _write_box(region: Region) -> Fields:
    return {
        "names": region.names,
        "lower": region.lower,
        "upper": region.upper,
        "periodic": region.periodic,
        "parameters": tuple(one.name for one in region.coordinates if one.role is Role.PARAMETER),
        "fixed": tuple(one.name for one in region.coordinates if one.fixed),
        "sides": tuple((one.name, one.side) for one in region.coordinates if one.side),
        "paired": region.paired,
    }


def _read_region(fields: Fields) -> Region:
    """Before format 3 a box had no parameters, and might hold a shape."""
    outline = fields.get("shape")
    fixed = set(fields["fixed"])
    if outline and outline["surface"]:  # which stood for the dimension that a surface lacks
        fixed.remove(fields["names"][outline["space"][-1]])
    sides = dict(fields["sides"])
    coordinates = tuple(
        Coordinate(
            name,
            role_of(name, fields.get("parameters", ())),
            periodic=name in fields["periodic"],
            fixed=name in fixed,
            side=sides.get(name, 0),
            paired=name == fields["paired"],
        )
        for name in fields["names"]
    )
    box = assembled(Box, fields | {"coordinates": coordinates})
    return old_shapes.shape_in(box, outline) if outline else box


_MLP_FIELDS = ("widths", "activation", "initializer", "first_gain", "ntk_scaling", "layers")
RECORDS: Mapping[str, Record] = {
    "model": _as_named(Model, "ansatz", "scaled_unknowns", "unknown_scales"),
    "scaled": Record((ScaledNetworks,), _write_scaled, _read_scaled),
    "branch": _as_named(Branch, "network", "plain", "periodic", "fields"),
    "constrained": _as_named(ConstrainedFields, "inner", "formulas", "coordinates", "fields"),
    "sum": _as_named(Sum, "earlier", "rho", "latest"),
    "piecewise": _as_named(Piecewise, "axis", "runs", "edges"),
    "frozen": _as_named(Frozen, "value"),
    "dense": Record((Dense,), _write_dense, _read_dense),
    "mlp": _as_named(MLP, *_MLP_FIELDS),
    "residual mlp": _as_named(ResidualMLP, *_MLP_FIELDS),
    "modified mlp": _as_named(ModifiedMLP, *_MLP_FIELDS, "encoders"),
    "fourier features": _as_named(FourierFeatures, "network", "features", "scale", "frequencies"),
    "patches": _as_named(PatchFields, "basis", "coefficients", "offsets", singular=None),
    "basis": _as_named(Waves, "axes", "frequencies", "choices", "smoothness", corners=()),
    "polynomials": _as_named(Polynomials, "axes", "smoothness", "degree", corners=(), light=()),
    "expanded": _as_named(ExpandedFields, "series", "coefficients"),
    "expansion": _as_named(
        Expansion,
        "axes",
        "lower",
        "upper",
        "periodic",
        "degrees",
        "highest",
        "prior",
        "is_function",
    ),
    "prior": _as_named(Prior, "level", "rates", "bends", "centre", "scale"),
    "ridged": _as_named(
        Ridged, "axes", "smoothness", "level", "stretched", "degree", "along", "across", corners=()
    ),
    "axis": _as_named(Axis, "knots", "periodic"),
    "batch": _as_named(Batch, "points", "point_weights", "term_weights", "masks"),
    "points": _as_named(Points, "columns"),
    "corner": _as_named(
        Corner,
        "field",
        "apex",
        "inward",
        "angle",
        "widest",
        "reach",
        "least",
        "gap",
        "walls",
        "fade",
    ),
    "hole": _as_named(Hole, "field", "plane", "apex", "radius", "span"),
    "box": Record((Box,), _write_box, _read_region),
    # Any other shape of the library's: only its box. The rest comes from the problem.
    "outlined": Record(
        (Compound, Boundary, Integral, Disc, Implicit, Mesh, Polygon), _write_box, _read_region
    ),
    **dict.fromkeys(("region", "disc"), Record((), _write_box, _read_region)),
    **dict.fromkeys(old_shapes.PARTS, Record((), vars, dict)),
}
FUNCTIONS: Mapping[str, object] = ACTIVATIONS | INITIALIZERS
