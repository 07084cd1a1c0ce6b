"""Networks and places as plain JSON beside a list of arrays, so that no code is ever stored."""

import dataclasses
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import equinox as eqx
import jax
import numpy as np

from .._internal.formulas import Formula
from .._methods.windows import Piecewise
from .._networks import ansatz
from .._networks import mlp as networks
from .._problem import region as domains
from .._shapes import solids as geometry
from .._train.objective import Batch

# The tags and the classes' fields are the file format: changing either needs a migration.
CLASSES: dict[str, Any] = {
    "model": ansatz.Model,
    "scaled": ansatz.ScaledNetworks,
    "branch": ansatz.Branch,
    "constrained": ansatz.ConstrainedFields,
    "sum": ansatz.Sum,
    "piecewise": Piecewise,
    "frozen": networks.Frozen,
    "dense": networks.Dense,
    "mlp": networks.MLP,
    "residual mlp": networks.ResidualMLP,
    "modified mlp": networks.ModifiedMLP,
    "fourier features": networks.FourierFeatures,
    "batch": Batch,
    "points": domains.Points,
    "region": domains.Region,
    "box": domains.Box,
    "disc": domains.Disc,
    "shape": geometry.Shape,
    "solid": geometry.Solid,
    "wall": geometry.Wall,
    "sphere": geometry.Sphere,
}
FUNCTIONS: dict[str, Any] = networks.ACTIVATIONS | networks.INITIALIZERS


class Encoder:
    """Collects arrays. Code that a user wrote is noted by its kind, and its arrays are kept."""

    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []
        self.written: dict[str, list[Any]] = defaultdict(list)
        self._seen: dict[int, tuple[Any, int]] = {}

    def encode(self, node: Any) -> Any:
        if eqx.is_array(node):
            if id(node) not in self._seen:
                self._seen[id(node)] = (node, len(self.arrays))
                self.arrays.append(np.asarray(node))
            return {"array": self._seen[id(node)][1]}
        if node is None or isinstance(node, bool | int | float | str):
            return node
        if tag := _tag(CLASSES, type(node)):
            names = getattr(node, "_fields", None) or [f.name for f in dataclasses.fields(node)]
            return {"class": tag, "fields": {n: self.encode(getattr(node, n)) for n in names}}
        if type(node) in (tuple, list):
            return {type(node).__name__: [self.encode(item) for item in node]}
        if type(node) is dict:
            return {"dict": {key: self.encode(value) for key, value in node.items()}}
        if tag := _tag(FUNCTIONS, node):
            return {"function": tag}
        kind = _kind(node)
        same = [_skeleton(other) == _skeleton(node) for other in self.written[kind]]
        if not any(same):
            self.written[kind].append(node)
        arrays = [self.encode(leaf) for leaf in jax.tree.leaves(node) if eqx.is_array(leaf)]
        return {"written": kind, "which": [*same, True].index(True), "arrays": arrays}


class Decoder:
    """The reverse. ``written`` comes from encoding a network like the one that was saved."""

    def __init__(self, arrays: Mapping[int, np.ndarray], written: Mapping[str, list[Any]]) -> None:
        self.arrays, self.written = arrays, written

    def decode(self, data: Any) -> Any:
        match data:
            case {"array": index}:
                return self.arrays[index]
            case {"class": tag, "fields": fields}:
                return _assembled(CLASSES[tag], {n: self.decode(v) for n, v in fields.items()})
            case {"tuple": items}:
                return tuple(map(self.decode, items))
            case {"list": items}:
                return list(map(self.decode, items))
            case {"dict": items}:
                return {key: self.decode(value) for key, value in items.items()}
            case {"function": tag}:
                return FUNCTIONS[tag]
            case {"written": kind, "which": which, "arrays": arrays}:
                return self._refilled(kind, which, list(map(self.decode, arrays)))
        return data

    def _refilled(self, kind: str, which: int, arrays: list[np.ndarray]) -> Any:
        if not (known := self.written.get(kind)):
            raise MissingCode(kind)
        own, rest = eqx.partition(known[which % len(known)], eqx.is_array)
        if len(jax.tree.leaves(own)) != len(arrays):
            raise MissingCode(kind)
        return eqx.combine(jax.tree.unflatten(jax.tree.structure(own), arrays), rest)


class MissingCode(Exception):
    """A file refers to code of the user's own that was not supplied."""


def _tag(table: Mapping[str, Any], value: Any) -> str | None:
    return next((tag for tag, known in table.items() if known is value), None)


def _kind(node: Any) -> str:
    if isinstance(node, Formula):
        return f"a constraint in {', '.join(node.names)}"
    return getattr(node, "__name__", type(node).__name__)


def _skeleton(node: Any) -> Any:
    leaves, structure = jax.tree.flatten(node)
    return structure, [None if eqx.is_array(leaf) else leaf for leaf in leaves]


def _assembled(cls: Any, fields: dict[str, Any]) -> Any:
    return cls(**fields) if issubclass(cls, tuple) else networks.assembled(cls, fields)
