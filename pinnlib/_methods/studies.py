"""Studies: every combination of some settings, over several seeds, as one tidy table."""

import json
import re
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

import jax
import numpy as np

from .._internal.devices import gathered, require_devices
from .._internal.inputs import require_known, whole_number
from .._train.solution import Solution
from .._train.train import one_blas_thread

Row = dict[str, Any]
Measure = Callable[[Solution], Any]


@dataclass(frozen=True)
class Study:
    """One row for each run: its settings, ``seed``, ``outcome``, and each measure.

    A diverged run has every measure infinite, so it counts against a median. A notebook shows
    the study as a table of medians and ranges; ``pandas.DataFrame(study.rows)`` gives the runs.
    """

    settings: tuple[str, ...]
    measures: tuple[str, ...]
    rows: list[Row] = field(repr=False)
    solutions: list[Solution | None] = field(repr=False)

    @classmethod
    def load(cls, path: str | Path) -> "Study":
        """The study that ``study(..., file=path)`` recorded, without its solutions."""
        rows = [json.loads(line) for line in Path(path).read_text("utf-8").splitlines()]
        if not rows:
            raise ValueError(f"{path} is empty: no run of a study has been recorded in it.")
        names = list(rows[0])
        settings, measures = names[: names.index("seed")], names[names.index("outcome") + 1 :]
        return cls(tuple(settings), tuple(measures), rows, [None] * len(rows))

    def where(self, **settings: Any) -> "Study":
        """The runs with these settings, or this seed."""
        require_known(settings, [*self.settings, "seed"], "setting")
        keep = [i for i, row in enumerate(self.rows) if _matches(row, settings)]
        if not keep:
            raise ValueError(f"No run has the settings {settings}.")
        left = tuple(name for name in self.settings if name not in settings)
        rows, solutions = [self.rows[i] for i in keep], [self.solutions[i] for i in keep]
        return Study(left, self.measures, rows, solutions)

    def levels(self, setting: str) -> list[Any]:
        """The values that a setting takes, in order."""
        require_known([setting], self.settings, "setting")
        return list({json.dumps(row[setting]): row[setting] for row in self.rows}.values())

    def values(self, measure: str, **settings: Any) -> np.ndarray:
        """A measure, for each run with these settings."""
        require_known([measure], self.measures, "measure")
        return np.array([row[measure] for row in self.where(**settings).rows], float)

    def median(self, measure: str, **settings: Any) -> float:
        """A measure's median over the runs with these settings."""
        return float(np.median(self.values(measure, **settings)))

    def summary(self) -> list[Row]:
        """For each setting: the runs, how many diverged, and (median, least, most) by measure."""
        table = []
        for levels in product(*map(self.levels, self.settings)):
            row = dict(zip(self.settings, levels, strict=True))
            if runs := [run for run in self.rows if _matches(run, row)]:
                row |= {
                    "runs": len(runs),
                    "diverged": [r["outcome"] for r in runs].count("diverged"),
                }
                for name in self.measures:
                    values = [run[name] for run in runs]
                    row[name] = (float(np.median(values)), min(values), max(values))
                table.append(row)
        return table

    def _repr_markdown_(self) -> str:
        summary = self.summary()
        names = [*self.settings, *self.measures] + ["diverged"] * any(
            r["diverged"] for r in summary
        )
        lines = [[_escape(name) for name in names], ["---"] * len(names)]
        formats = {name: _format([row[name] for row in summary]) for name in self.measures}
        for row in summary:
            cells = {name: _escape(row[name]) for name in self.settings}
            for name, form in formats.items():
                median, least, most = (format(n, form if n else "g") for n in row[name])
                cells[name] = median if row["runs"] == 1 else f"{median} ({least} to {most})"
            cells["diverged"] = f"{row['diverged']} of {row['runs']}"
            lines.append([cells[name] for name in names])
        seeds = len({row["seed"] for row in self.rows})
        caption = f"Medians of {seeds} seeds, with the range" if seeds > 1 else "One seed"
        return "\n".join([f"*{caption}:*", "", *(f"| {' | '.join(line)} |" for line in lines)])


def study(
    run: Callable[..., Solution],
    measures: Mapping[str, Measure],
    /,
    *,
    seeds: int | Iterable[int] = 5,
    workers: int = 1,
    devices: Sequence[jax.Device] | None = None,
    file: str | Path | None = None,
    **settings: Iterable[Any],
) -> Study:
    """Call ``run(seed=..., **setting)`` for every seed and every combination of ``settings``.

    ``study(run, {"error": case.error}, depth=[1, 2], rate=[1e-3, 1e-2])`` makes twenty runs.
    Those that differ only in seeds, learning rates, weights or constants compile once.

    Args:
        run: Returns a solution, usually from ``train``.
        measures: Each maps a solution to a number.
        seeds: The seeds, or how many, counting from zero.
        workers: Runs at a time. Small networks leave cores idle; use 1 if runs are timed.
        devices: Deal the runs out among these, such as ``jax.devices()``, with ``workers`` on each.
            Across processes, each gets all the rows and keeps only its own solutions.
        file: Record each finished run here, as a line of JSON, and skip those already recorded.
        settings: Lists of numbers, strings, booleans or tuples of them.
    """
    if clash := {"seed", "outcome", "runs", "diverged"} & {*settings, *measures} | (
        settings.keys() & measures.keys()
    ):
        raise ValueError(f"The name {clash.pop()!r} is taken; give that column another.")
    seeds = seeds if isinstance(seeds, Iterable) else range(whole_number(seeds, "seeds"))
    axes = {name: _levels(name, values) for name, values in (settings | {"seed": seeds}).items()}
    jobs = [dict(zip(axes, levels, strict=True)) for levels in product(*axes.values())]
    has_rows = file and Path(file).exists() and Path(file).stat().st_size
    recorded = Study.load(file).rows if file and has_rows else []
    if recorded and list(recorded[0]) != [*axes, "outcome", *measures]:
        raise ValueError(f"{file} holds another study, with the columns {list(recorded[0])}.")

    places = [None] if devices is None else require_devices(devices)
    dealt = [(job, places[k % len(places)]) for k, job in enumerate(jobs)]
    is_own = lambda place: place is None or place.process_index == jax.process_index()
    workers = whole_number(workers, "workers") * max(1, sum(map(is_own, places)))

    def perform(task: tuple[Row, Any]) -> tuple[Row | None, Solution | None]:
        job, place = task
        if not is_own(place):
            return None, None
        with jax.default_device(place) if place else nullcontext():
            return measured(job)

    def measured(job: Row) -> tuple[Row, Solution | None]:
        if done := next((row for row in recorded if _matches(row, job)), None):
            return done, None
        solution = run(**job)
        outcome = solution.history.outcome
        if outcome == "interrupted":
            raise KeyboardInterrupt
        found = {
            n: np.inf if outcome == "diverged" else float(m(solution)) for n, m in measures.items()
        }
        return job | {"outcome": outcome} | found, solution

    rows: list[Any] = []
    solutions, pool = [], ThreadPoolExecutor(workers)
    with warnings.catch_warnings(), one_blas_thread():
        warnings.filterwarnings("ignore", "Training stopped")
        try:
            for row, solution in (map if workers == 1 else pool.map)(perform, dealt):
                rows.append(row)
                solutions.append(solution)
                if file and solution is not None:
                    with open(file, "a", encoding="utf-8") as record:
                        record.write(json.dumps(row) + "\n")
        finally:
            pool.shutdown(cancel_futures=True)
    if not all(map(is_own, places)):
        rows = [
            own or next(filter(None, others))
            for own, *others in zip(rows, *gathered(rows), strict=True)
        ]
    return Study(tuple(settings), tuple(measures), rows, solutions)


def _levels(name: str, values: Any) -> list[Any]:
    if isinstance(values, str) or not isinstance(values, Iterable) or not (values := list(values)):
        raise ValueError(f"{name} must list at least one value, as in {name}=[1, 2].")
    values = [value.item() if isinstance(value, np.generic) else value for value in values]
    try:
        json.dumps(values)
    except TypeError as error:
        raise TypeError(
            f"{name} must list numbers or names; look objects up inside run."
        ) from error
    return values


def _matches(row: Row, settings: Row) -> bool:
    listed = lambda value: json.loads(json.dumps(np.asarray(value, object).tolist()))
    return all(listed(row[name]) == listed(value) for name, value in settings.items())


def _format(column: Any) -> str:
    """One notation for a whole column, so that its entries can be compared at a glance."""
    sizes = np.abs(column)
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    return ".3g" if ((sizes >= 0.1) & (sizes < 999.5)).all() else ".1e"


def _escape(value: Any) -> str:
    """Text that Markdown shows as it is."""
    text = f"{value:.3g}" if isinstance(value, float) else " ".join(str(value).split())
    return re.sub(r"[\\`*\[\]<>|$&{}~]|\b_|_\b", lambda match: f"&#{ord(match[0])};", text)
