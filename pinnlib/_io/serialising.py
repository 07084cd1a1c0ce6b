"""Values to JSON and arrays, and back, as the format states. No code is ever stored."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import equinox as eqx
import jax
import numpy as np

from .._internal.aliases import PyTree
from .._internal.formulas import Formula
from .format import FUNCTIONS, RECORDS

_TAGS = {kind: tag for tag, record in RECORDS.items() for kind in record.kinds}

type Json = Any


class MissingCode(Exception):
    """A file refers to code of the user's own that was not supplied."""


class Encoder:
    """Collects arrays. Code that a user wrote is noted by its kind, and its arrays are kept."""

    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []
        self.written: dict[str, list[PyTree]] = defaultdict(list)
        self._seen: dict[int, tuple[object, int]] = {}  # holds each array, so that ids stay apart

    def encode(self, node: PyTree) -> Json:
        if eqx.is_array(node):
            return {"array": self._number_of(node)}
        if node is None or isinstance(node, bool | int | float | str):
            return node
        if tag := _TAGS.get(type(node)):
            fields = RECORDS[tag].write(node)
            return {"class": tag, "fields": {n: self.encode(v) for n, v in fields.items()}}
        if type(node) in (tuple, list):
            return {type(node).__name__: [self.encode(item) for item in node]}
        if type(node) is dict:
            return {"dict": {key: self.encode(value) for key, value in node.items()}}
        for name, function in FUNCTIONS.items():
            if node is function:
                return {"function": name}
        return self._encode_code(node)

    def _number_of(self, array: np.ndarray) -> int:
        if id(array) not in self._seen:
            self._seen[id(array)] = (array, len(self.arrays))
            self.arrays.append(np.asarray(array))
        _, number = self._seen[id(array)]
        return number

    def _encode_code(self, node: PyTree) -> Json:
        kind = _kind(node)
        skeletons = [_skeleton(other) for other in self.written[kind]]
        if _skeleton(node) not in skeletons:
            self.written[kind].append(node)
            skeletons.append(_skeleton(node))
        arrays = [self.encode(leaf) for leaf in jax.tree.leaves(node) if eqx.is_array(leaf)]
        return {"written": kind, "which": skeletons.index(_skeleton(node)), "arrays": arrays}


class Decoder:
    """The reverse. ``written`` comes from encoding a network like the one that was saved."""

    def __init__(
        self, arrays: Mapping[int, np.ndarray], written: Mapping[str, list[PyTree]]
    ) -> None:
        self.arrays = arrays
        self.written = written

    def decode(self, data: Json) -> PyTree:
        match data:
            case {"array": index}:
                return self.arrays[index]
            case {"class": tag, "fields": fields}:
                return RECORDS[tag].read({name: self.decode(v) for name, v in fields.items()})
            case {"tuple": items}:
                return tuple(map(self.decode, items))
            case {"list": items}:
                return list(map(self.decode, items))
            case {"dict": items}:
                return {key: self.decode(value) for key, value in items.items()}
            case {"function": name}:
                return FUNCTIONS[name]
            case {"written": kind, "which": which}:
                known = self.written.get(kind)
                if not known:
                    raise MissingCode(kind)
                return self.refilled(data, known[which % len(known)])
        return data

    def refilled(self, data: Json, example: PyTree) -> PyTree:
        """A user's own object like the example, with the arrays that were saved."""
        own, rest = eqx.partition(example, eqx.is_array)
        if data["written"] != _kind(example) or len(jax.tree.leaves(own)) != len(data["arrays"]):
            raise MissingCode(data["written"])
        arrays = map(self.decode, data["arrays"])
        return eqx.combine(jax.tree.unflatten(jax.tree.structure(own), arrays), rest)


def _kind(node: object) -> str:
    if isinstance(node, Formula):
        return f"a constraint in {', '.join(node.names)}"
    return getattr(node, "__name__", type(node).__name__)


def _skeleton(node: PyTree) -> object:
    leaves, structure = jax.tree.flatten(node)
    return structure, [None if eqx.is_array(leaf) else leaf for leaf in leaves]
