"""The tables of book/pinnacle.md, as rows of cells."""

from collections.abc import Callable
from typing import Any

from ..measuring import Row, results
from ..wording import duration, short
from . import scoring
from .problems import HELD_OUT, PROBLEMS
from .references.stored import FOLDER, slug

HEAD = ["Problem", "The benchmark's best", "`solve`", "Estimate", "Verdict", "Time", "Limit", "By"]


def _scores(names: list[str]) -> list[list[Any]]:
    runs = {run["problem"]: run for run in results("pinnacle")}
    return [HEAD, *([name, *_cells(name, runs[name])] for name in names if name in runs)]


def _cells(name: str, run: Row) -> list[str]:
    return [
        short(PROBLEMS[name].best),
        short(run["error"]),
        short(run["estimate"]),
        "Trusted" if run["trusted"] else "**Refused**",
        *(duration(run[key]).replace(" ", "&nbsp;") for key in ("seconds", "limit")),
        run["method"].capitalize(),
    ]


def pinnacle() -> list[list[Any]]:
    return _scores([name for name in PROBLEMS if name not in HELD_OUT])


def pinnacle_references() -> list[list[Any]]:
    table = [["Problem", "Resolutions", "Last change"]]
    for name in PROBLEMS:
        if (FOLDER / f"{slug(name)}.npz").exists():
            resolutions = ", ".join(map(str, scoring.reference(name).resolutions))
            table.append([name, resolutions, short(scoring.convergence(name))])
    return table


TABLES: list[Callable[[], list[list[Any]]]] = [pinnacle, pinnacle_references]
