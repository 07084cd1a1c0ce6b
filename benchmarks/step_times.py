"""Milliseconds for a step of Adam and of Gauss-Newton, on Burgers.

It uses only public names, so that it can be run as a script against another checkout.
"""

from typing import Any

import jax
import numpy as np
import optax

from pinnlib import MLP, RAD, GaussNewton, gallery, train

ROUNDS = 3
SMALL, WIDE = MLP((20,) * 3), MLP((128,) * 4)
CASES: dict[str, dict[str, Any]] = {
    "Adam, small, float32": {"network": SMALL, "steps": 3000, "dtype": "float32"},
    "Adam, small, float64": {"network": SMALL, "steps": 2000},
    "Adam, wide, float32": {"network": WIDE, "steps": 200, "dtype": "float32"},
    "Gauss-Newton, small": {
        "network": SMALL,
        "optimizer": GaussNewton(scale_rows=True),
        "steps": 40,
        "rules": [RAD(period=1, pool=8, lattice=True)],
    },
}


def milliseconds(options: dict[str, Any]) -> float:
    """One step, after compilation."""
    options = {"optimizer": optax.adam(1e-3), "progress": False} | options
    history = train(gallery.burgers().problem, **options).history
    return float(1e3 * (history.seconds[-1] - history.seconds[0]) / history.steps)


def main() -> None:
    print(f"JAX {jax.__version__}")
    for name, options in CASES.items():
        print(f"{name}: {np.median([milliseconds(options) for _ in range(ROUNDS)]):.3g} ms")


if __name__ == "__main__":
    main()
