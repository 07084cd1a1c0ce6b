"""Every choice that depends on the kind of device, and so the only place that asks for it.

One choice does not: patches, series and expansions are fitted on the host whatever the device, by
NumPy and LAPACK. Their grids change at every fit, and JAX has no banded factor. Only the slopes
of their residuals are worked out on the device.
"""

from typing import NamedTuple

import jax


class Platform(NamedTuple):
    has_float64: bool
    products: str | None  # the precision to ask of matrix products
    points_at_once: int  # of a traced solution, whose features are many
    candidates_at_once: int  # that a rule scores
    has_small_cache: bool  # so that a gradient is quicker in chunks
    sorts_on_host: bool


# Its products are exact by default. Asking for "highest" makes JAX 0.12 compute each product of a
# matrix and a vector in a plain loop, ten times slower. And NumPy sorts many times faster than XLA.
CPU = Platform(
    has_float64=True,
    products=None,
    points_at_once=1024,
    candidates_at_once=2048,
    has_small_cache=True,
    sorts_on_host=True,
)
# By default it would round float32 products to TF32's ten bits. It idles on few points.
GPU = Platform(
    has_float64=True,
    products="highest",
    points_at_once=2**16,
    candidates_at_once=2**16,
    has_small_cache=False,
    sorts_on_host=False,
)
OTHER = GPU._replace(has_float64=False)  # such as a TPU, or Apple's Metal
BY_BACKEND = {"cpu": CPU, "gpu": GPU, "cuda": GPU, "rocm": GPU}


def platform() -> Platform:
    return BY_BACKEND.get(jax.default_backend(), OTHER)
