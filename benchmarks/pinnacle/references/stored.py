"""The files that hold the computed references."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...measuring import RESULTS

FOLDER = RESULTS / "pinnacle"


class Reference(NamedTuple):
    """The fields at test points.

    Attributes:
        resolutions: Those that were run. The fields are from the last.
        changes: From each resolution to the next, the relative L2 change of all fields together.
        worst_changes: The same, for the field that changes most over its own standard deviation.
    """

    points: dict[str, Any]
    fields: dict[str, Any]
    resolutions: Any = ()
    changes: Any = ()
    worst_changes: Any = ()


def together(found: dict[str, Any], truth: dict[str, Any]) -> float:
    """The relative L2 error of all fields together."""
    misses = [found[name] - values for name, values in truth.items()]
    return float(np.linalg.norm(misses) / np.linalg.norm([*truth.values()]))


def worst(found: dict[str, Any], truth: dict[str, Any]) -> float:
    """The largest of the fields' root-mean-square errors, each over its standard deviation."""
    squares = [
        np.mean((found[name] - values) ** 2) / values.var() for name, values in truth.items()
    ]
    return float(np.sqrt(np.max(squares)))


def slug(name: str) -> str:
    return name.lower().replace(" ", "_").replace("-", "_")


def _path(name: str) -> Path:
    return FOLDER / f"{slug(name)}.npz"


def store(name: str, reference: Reference) -> None:
    FOLDER.mkdir(exist_ok=True)
    arrays = reference._asdict()
    np.savez_compressed(_path(name), **arrays.pop("points"), **arrays.pop("fields"), **arrays)


def load(name: str) -> Reference:
    with np.load(_path(name)) as file:
        arrays = dict(file)
    points = {key: arrays.pop(key) for key in "txyz" if key in arrays}
    fields = {key: arrays.pop(key) for key in "uvp" if key in arrays}
    return Reference(points, fields, **arrays)
