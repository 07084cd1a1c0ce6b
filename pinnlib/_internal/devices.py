"""Several devices, in one process or in many that ``jax.distributed.initialize`` has joined."""

import json
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec


def require_devices(devices: Any) -> list[jax.Device]:
    listed = isinstance(devices, Sequence) and all(isinstance(d, jax.Device) for d in devices)
    if not listed or not devices or len(set(devices)) != len(devices):
        raise ValueError(f"devices must list distinct devices, as jax.devices() does: {devices!r}.")
    return list(devices)


def replicated(devices: Sequence[jax.Device] | None) -> NamedSharding | None:
    """The placement of everything that training keeps: a copy on each device."""
    if devices is None:
        return None
    mesh = Mesh(np.array(require_devices(devices)), "points", axis_types=(AxisType.Auto,))
    return NamedSharding(mesh, PartitionSpec())


def by_points(array: Any, placement: NamedSharding | None) -> Any:
    """Share out the columns of (features, points). The compiler does likewise with what follows."""
    if placement is None or array.shape[1] < placement.mesh.size:
        return array
    columns = NamedSharding(placement.mesh, PartitionSpec(None, "points"))
    return jax.lax.with_sharding_constraint(array, columns)


def agreed(number: float, placement: NamedSharding | None) -> float:
    """The first process's value. All must take the same steps, whatever their own clocks say."""
    if placement is None or placement.is_fully_addressable:
        return number
    return float(multihost_utils.broadcast_one_to_all(np.float32(number)))


def gathered(value: Any) -> list[Any]:
    """Each process's value, which JSON must be able to hold."""
    data = np.frombuffer(json.dumps(value).encode(), np.uint8)
    longest = int(multihost_utils.process_allgather(np.int32(len(data))).max())
    padded = np.pad(data, (0, longest - len(data)), constant_values=ord(" "))
    return [json.loads(row.tobytes()) for row in multihost_utils.process_allgather(padded)]
