"""Stops the import on a JAX that is too old, which an install with ``--no-deps`` can leave."""

import jax

OLDEST_JAX = (0, 10)

if jax.__version_info__ < OLDEST_JAX:
    wanted = ".".join(map(str, OLDEST_JAX))
    raise ImportError(
        f"pinnlib needs JAX {wanted} or later, and this is {jax.__version__}. Run "
        f'`pip install -U "jax>={wanted}"`, or on an NVIDIA GPU `pip install -U "jax[cuda12]"`, '
        "and restart Python. In a notebook, write %pip for pip."
    )
