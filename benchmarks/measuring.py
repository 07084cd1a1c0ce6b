"""What several benchmarks measure alike, and the files that hold their results."""

import json
import multiprocessing
import os
import queue
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import Any

RESULTS = Path(__file__).with_name("results")
Row = dict[str, Any]


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function where nothing is compiled yet."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def peak_gigabytes() -> float:
    """The most memory that this process has held."""
    import resource  # not at the top: the tests import this module, and Windows lacks that one

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def results(name: str) -> list[Row]:
    path = RESULTS / f"{name}.jsonl"
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def record(
    name: str, measure: Callable[..., Row], jobs: Iterable[Row], *, alone: bool = False
) -> None:
    """Add ``measure(**job)`` to a result file, for each job that it lacks, each in a new process.

    Unless ``alone``, jobs run side by side, each held to one core. That needs Linux.
    """
    done, cores = results(name), queue.SimpleQueue[set[int]]()
    every = os.sched_getaffinity(0)
    for share in [every] if alone else [{core} for core in every]:
        cores.put(share)

    def perform(job: Row) -> None:
        os.sched_setaffinity(0, share := cores.get())  # for this thread, and so for its child
        try:
            row = job | in_new_process(_call, measure, job)
        finally:
            cores.put(share)
        line = json.dumps(_rounded(row))
        with open(RESULTS / f"{name}.jsonl", "a") as file:
            file.write(line + "\n")
        print(line[:300], flush=True)

    RESULTS.mkdir(exist_ok=True)
    missing = [job for job in jobs if not any(job.items() <= row.items() for row in done)]
    with ThreadPoolExecutor(cores.qsize()) as pool:
        for finished in [pool.submit(perform, job) for job in missing]:
            finished.result()


def _call(measure: Callable[..., Row], job: Row) -> Row:
    return measure(**job)


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _rounded(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_rounded(item) for item in value]
    return float(f"{value:.4g}") if isinstance(value, float) else value
