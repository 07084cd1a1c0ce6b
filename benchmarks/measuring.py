"""What several benchmarks measure alike."""

import multiprocessing
import resource
import sys
from collections.abc import Callable
from typing import Any


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function where nothing is compiled yet."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def peak_gigabytes() -> float:
    """The most memory that this process has held."""
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9
