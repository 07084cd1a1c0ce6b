"""Studies: every combination of some settings, over several seeds, as one tidy table."""

import json
import re
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple, SupportsFloat

import jax
import numpy as np

from .._internal.devices import gathered, one_blas_thread, require_devices
from .._internal.inputs import require_known, whole_number
from .._train.solution import Solution

type Row = dict[str, Any]  # a setting may be anything that JSON can hold
type Measure = Callable[[Solution], SupportsFloat]

_RESERVED = {"seed", "outcome", "runs", "diverged"}  # the columns that a study adds itself

# Outside this range, three digits need a string of zeros or an exponent.
_SMALLEST_PLAIN = 0.1
_LARGEST_PLAIN = 999.5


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
        settings = names[: names.index("seed")]
        measures = names[names.index("outcome") + 1 :]
        return cls(tuple(settings), tuple(measures), rows, [None] * len(rows))

    def where(self, **settings: object) -> "Study":
        """The runs with these settings, or this seed."""
        require_known(settings, [*self.settings, "seed"], "setting")
        keep = [i for i, row in enumerate(self.rows) if _matches(row, settings)]
        if not keep:
            raise ValueError(f"No run has the settings {settings}.")
        left = tuple(name for name in self.settings if name not in settings)
        rows = [self.rows[i] for i in keep]
        solutions = [self.solutions[i] for i in keep]
        return Study(left, self.measures, rows, solutions)

    def levels(self, setting: str) -> list[Any]:
        """The values that a setting takes, in order."""
        require_known([setting], self.settings, "setting")
        # Keyed by their JSON, since a tuple comes back from a file as a list, which has no hash.
        distinct = {json.dumps(row[setting]): row[setting] for row in self.rows}
        return list(distinct.values())

    def values(self, measure: str, **settings: object) -> np.ndarray:
        """A measure, for each run with these settings."""
        require_known([measure], self.measures, "measure")
        return np.array([row[measure] for row in self.where(**settings).rows], float)

    def median(self, measure: str, **settings: object) -> float:
        """A measure's median over the runs with these settings."""
        return float(np.median(self.values(measure, **settings)))

    def summary(self) -> list[Row]:
        """For each setting: the runs, how many diverged, and (median, least, most) by measure."""
        table = []
        axes = {name: self.levels(name) for name in self.settings}
        for setting in _combinations(axes):
            runs = [run for run in self.rows if _matches(run, setting)]
            if runs:
                table.append(setting | self._statistics(runs))
        return table

    def _statistics(self, runs: list[Row]) -> Row:
        outcomes = [run["outcome"] for run in runs]
        statistics: Row = {"runs": len(runs), "diverged": outcomes.count("diverged")}
        for name in self.measures:
            values = [run[name] for run in runs]
            statistics[name] = (float(np.median(values)), min(values), max(values))
        return statistics

    def _repr_markdown_(self) -> str:
        summary = self.summary()
        names = [*self.settings, *self.measures]
        if any(row["diverged"] for row in summary):
            names.append("diverged")
        formats = {}
        for name in self.measures:
            formats[name] = _format([row[name] for row in summary])

        seeds = len({row["seed"] for row in self.rows})
        caption = f"Medians of {seeds} seeds, with the range" if seeds > 1 else "One seed"
        header = _table_line([_escape(name) for name in names])
        rule = _table_line(["---"] * len(names))
        lines = [f"*{caption}:*", "", header, rule]
        for row in summary:
            cells = self._cells(row, formats)
            lines.append(_table_line([cells[name] for name in names]))
        return "\n".join(lines)

    def _cells(self, row: Row, formats: dict[str, str]) -> dict[str, str]:
        """One row of the summary as text, by column."""
        cells = {name: _escape(row[name]) for name in self.settings}
        for name, form in formats.items():
            median, least, most = (_number(value, form) for value in row[name])
            cells[name] = median if row["runs"] == 1 else f"{median} ({least} to {most})"
        cells["diverged"] = f"{row['diverged']} of {row['runs']}"
        return cells


def study(
    run: Callable[..., Solution],
    measures: Mapping[str, Measure],
    /,
    *,
    seeds: int | Iterable[int] = 5,
    workers: int = 1,
    devices: Sequence[jax.Device] | None = None,
    file: str | Path | None = None,
    **settings: Iterable[object],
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
    _require_free_names(settings, measures)
    if not isinstance(seeds, Iterable):
        seeds = range(whole_number(seeds, "seeds"))
    axes = {name: _levels(name, values) for name, values in settings.items()}
    axes["seed"] = _levels("seed", seeds)
    recorded = _recorded_rows(file, columns=[*axes, "outcome", *measures])

    places: Sequence[jax.Device | None] = [None] if devices is None else require_devices(devices)
    own_places = [place for place in places if _is_own(place)]
    threads = whole_number(workers, "workers") * max(1, len(own_places))
    tasks = _deal(_combinations(axes), places)

    perform = partial(_perform, run=run, measures=measures, recorded=recorded)
    results = _perform_all(perform, tasks, threads, file)
    rows = [result.row for result in results]
    if len(own_places) < len(places):
        rows = _with_rows_of_other_processes(rows)
    solutions = [result.solution for result in results]
    return Study(tuple(settings), tuple(measures), rows, solutions)


class _Task(NamedTuple):
    """The arguments of one run, and its device; None is the default device."""

    job: Row
    place: jax.Device | None


class _Result(NamedTuple):
    """A run that was recorded earlier has no solution. Another process's has an empty row too."""

    row: Row
    solution: Solution | None


def _require_free_names(settings: Iterable[str], measures: Iterable[str]) -> None:
    reserved = _RESERVED & {*settings, *measures}
    repeated = set(settings) & set(measures)
    taken = reserved | repeated
    if taken:
        raise ValueError(f"The name {taken.pop()!r} is taken; give that column another.")


def _combinations(axes: dict[str, list[object]]) -> list[Row]:
    return [dict(zip(axes, levels, strict=True)) for levels in product(*axes.values())]


def _recorded_rows(file: str | Path | None, columns: list[str]) -> list[Row]:
    """The rows that an earlier call of the same study left in ``file``."""
    if not file or not Path(file).exists() or Path(file).stat().st_size == 0:
        return []
    rows = Study.load(file).rows
    found = list(rows[0])
    if found != columns:
        raise ValueError(f"{file} holds another study, with the columns {found}.")
    return rows


def _is_own(place: jax.Device | None) -> bool:
    """Whether this process is the one that runs on a device."""
    return place is None or place.process_index == jax.process_index()


def _deal(jobs: list[Row], places: Sequence[jax.Device | None]) -> list[_Task]:
    """Give the jobs to the devices in turn."""
    return [_Task(job, places[k % len(places)]) for k, job in enumerate(jobs)]


def _perform_all(
    perform: Callable[[_Task], _Result], tasks: list[_Task], threads: int, file: str | Path | None
) -> list[_Result]:
    """Each task's result, in order. A new one is recorded at once, to outlast an interruption."""
    results = []
    pool = ThreadPoolExecutor(threads)
    with warnings.catch_warnings(), one_blas_thread():
        warnings.filterwarnings("ignore", "Training stopped")
        try:
            pending = map(perform, tasks) if threads == 1 else pool.map(perform, tasks)
            for result in pending:
                results.append(result)
                if file and result.solution is not None:
                    with open(file, "a", encoding="utf-8") as record:
                        record.write(json.dumps(result.row) + "\n")
        finally:
            pool.shutdown(cancel_futures=True)
    return results


def _perform(
    task: _Task, run: Callable[..., Solution], measures: Mapping[str, Measure], recorded: list[Row]
) -> _Result:
    """Make one run and measure it, unless it is another process's or is already recorded."""
    if not _is_own(task.place):
        return _Result({}, None)
    for row in recorded:
        if _matches(row, task.job):
            return _Result(row, None)
    on_device = nullcontext() if task.place is None else jax.default_device(task.place)
    with on_device:
        solution = run(**task.job)
        return _Result(task.job | _measured(solution, measures), solution)


def _measured(solution: Solution, measures: Mapping[str, Measure]) -> Row:
    """A run's outcome and its measures."""
    outcome = solution.history.outcome
    if outcome == "interrupted":
        raise KeyboardInterrupt
    row: Row = {"outcome": outcome}
    for name, measure in measures.items():
        row[name] = np.inf if outcome == "diverged" else float(measure(solution))
    return row


def _with_rows_of_other_processes(rows: list[Row]) -> list[Row]:
    """Fill each empty row from the process that made its run."""
    filled = list(rows)
    for their_rows in gathered(rows):
        filled = [ours or theirs for ours, theirs in zip(filled, their_rows, strict=True)]
    return filled


def _levels(name: str, given: object) -> list[object]:
    """The values given for a setting, as plain Python values that JSON can hold."""
    values = []
    if isinstance(given, Iterable) and not isinstance(given, str):
        values = list(given)
    if not values:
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
    return all(_as_recorded(row[name]) == _as_recorded(value) for name, value in settings.items())


def _as_recorded(value: object) -> object:
    """A value as it would come back from a file, where tuples and arrays are lists."""
    listed = np.asarray(value, object).tolist()
    return json.loads(json.dumps(listed))


def _format(column: list[tuple[float, float, float]]) -> str:
    """One notation for a whole column, so that its entries can be compared at a glance."""
    sizes = np.abs(column)
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    is_plain = (sizes >= _SMALLEST_PLAIN) & (sizes < _LARGEST_PLAIN)
    return ".3g" if is_plain.all() else ".1e"


def _number(value: float, form: str) -> str:
    """A number in its column's notation, but zero as a bare 0."""
    return format(value, "g" if value == 0 else form)


def _table_line(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _escape(value: object) -> str:
    """Text that Markdown shows as it is."""
    text = f"{value:.3g}" if isinstance(value, float) else " ".join(str(value).split())
    return re.sub(r"[\\`*\[\]<>|$&{}~]|\b_|_\b", lambda match: f"&#{ord(match[0])};", text)
