"""Where work runs: on several devices, in one process or many, and on how many threads."""

import json
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import cache

import equinox as eqx
import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec
from threadpoolctl import ThreadpoolController


def require_devices(devices: Sequence[jax.Device]) -> list[jax.Device]:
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


def placed[Tree](tree: Tree, placement: NamedSharding | None) -> Tree:
    """The tree, with its arrays on the devices."""
    arrays, rest = eqx.partition(tree, eqx.is_array)
    return eqx.combine(jax.device_put(arrays, placement), rest)


def by_points(array: jax.Array, placement: NamedSharding | None) -> jax.Array:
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


def gathered[Value](value: Value) -> list[Value]:
    """Each process's value, which JSON must be able to hold."""
    data = np.frombuffer(json.dumps(value).encode(), np.uint8)
    longest = int(multihost_utils.process_allgather(np.int32(len(data))).max())
    padded = np.pad(data, (0, longest - len(data)), constant_values=ord(" "))
    return [json.loads(row.tobytes()) for row in multihost_utils.process_allgather(padded)]


def one_blas_thread() -> AbstractContextManager[object]:
    """After each small factorisation, BLAS threads would spin on the cores that XLA needs."""
    return _thread_pools().limit(limits=1, user_api="blas")


@cache
def _thread_pools() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (loads the LAPACK that JAX will call)

    return ThreadpoolController()
