"""What a stored result was made with."""

import platform
import subprocess
from importlib.metadata import version
from pathlib import Path

ROOT = Path(__file__).parents[1]
LIBRARIES = ("jax", "optax", "equinox", "numpy", "scipy")


def git(*words: str, root: Path = ROOT) -> str:
    done = subprocess.run(["git", *words], cwd=root, check=True, capture_output=True, text=True)
    return done.stdout.strip()


def made_with() -> dict[str, str]:
    """The last commit, and the versions of Python and the libraries."""
    versions = {name: version(name) for name in LIBRARIES}
    return {"commit": git("rev-parse", "HEAD"), "python": platform.python_version(), **versions}
