"""Figures in one style. Each function draws on ``ax``, or on a new figure, and returns the axes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm, LogNorm
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from ._internal.inputs import require_known
from ._methods.studies import Study
from ._problem.problem import HANDOVER
from ._train.solution import Solution
from ._verdict.diagnosis import Diagnosis
from ._verdict.verdict import MISS_LIMIT

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#555555")

STYLE: dict[Any, Any] = {
    "axes.prop_cycle": plt.cycler(color=COLORS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10,
    "figure.constrained_layout.use": True,
    "figure.dpi": 110,
    "figure.facecolor": "white",
    "figure.figsize": (5.5, 3.2),
    "font.size": 9.5,
    "legend.fontsize": 8.5,
    "legend.edgecolor": "0.7",
    "lines.linewidth": 1.5,
}

LEGEND_DROP = 3.9  # from the axes, in units of the legend's text: past the ticks and the label
LETTERS_PER_INCH, KEY_LETTERS = 15, 6  # in a legend; the second is the width of a line's sample

Reference = Callable[..., np.ndarray]


def use_style() -> None:
    """Make the book's style Matplotlib's default."""
    mpl.rcParams.update(STYLE)


def panels(columns: int = 1, rows: int = 1, **options: Any) -> Any:
    """The axes of a new figure that fits the book's page."""
    size = (5.5, 3.2) if columns == rows == 1 else (8.4, rows * (3.0 if columns < 3 else 2.6))
    # Made outside the context, which on exit would undo a notebook's set-up of its backend.
    figure = plt.figure(figsize=size, dpi=STYLE["figure.dpi"], layout="constrained")
    with mpl.rc_context(STYLE):
        return figure.subplots(rows, columns, **options)


def legend(
    ax: Axes,
    handles: Sequence[Any] | None = None,
    labels: Iterable[str] | None = None,
    title: str | None = None,
) -> Legend:
    """A framed legend under the axes, where it can neither hide data nor be taken for them.

    By default it lists what was drawn with a ``label``. The figure grows to make room. In a figure
    with no layout engine, the legend stays inside the axes.
    """
    if handles is None:
        handles, labels = ax.get_legend_handles_labels()
    names = [str(handle.get_label()) for handle in handles] if labels is None else list(labels)
    figure = ax.get_figure(root=True)
    assert figure is not None
    if figure.get_layout_engine() is None:  # nothing would make room below
        return ax.legend(handles, names, title=title, frameon=True)
    room = LETTERS_PER_INCH * ax.get_position().width * figure.get_figwidth()
    columns = max(1, int(room / (max(map(len, names), default=0) + KEY_LETTERS)))
    before = _legend_inches(figure)
    made = ax.legend(
        handles,
        names,
        title=title,
        ncols=columns,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        borderaxespad=LEGEND_DROP,
        columnspacing=1,
        handlelength=1.6,
        handletextpad=0.5,
        frameon=True,
    )
    figure.set_figheight(figure.get_figheight() + _legend_inches(figure) - before)
    return made


def _legend_inches(figure: Figure) -> float:
    """The height of the tallest legend."""
    legends = filter(None, (ax.get_legend() for ax in figure.axes))
    return max((one.get_window_extent().height for one in legends), default=0) / figure.dpi


def plain(text: Any) -> str:
    """Text that Matplotlib will not read as mathematics."""
    return str(text).replace("$", r"\$")


def plot_solution(
    solution: Solution,
    reference: Reference | None = None,
    *,
    field: str | None = None,
    ax: Axes | None = None,
    **fixed: float,
) -> Axes:
    """A field as a curve or a map. Fix coordinates, as in ``t=0.5``, until one or two are left.

    ``reference``, a function of the coordinates, is drawn beside a curve.
    """
    field, axes, coordinates = _slice(solution, field, fixed)
    values, ax = _values(solution, field, coordinates), ax or panels()
    if len(axes) == 2:
        signed = values.min() < -0.05 * values.max() and values.max() > -0.05 * values.min()
        style = {"cmap": "RdBu_r", "norm": CenteredNorm()} if signed else {"cmap": "viridis"}
        return _map(ax, axes, values, field, style)
    ((name, x),) = axes.items()
    ax.plot(x, values, label="PINN")
    if reference is not None:
        ax.plot(x, reference(**coordinates), "k--", linewidth=1, label="reference")
        legend(ax)
    ax.set(xlabel=name, ylabel=field)
    return ax


def plot_error(
    solution: Solution,
    reference: Reference,
    *,
    field: str | None = None,
    ax: Axes | None = None,
    **fixed: float,
) -> Axes:
    """The absolute error at each point, on a logarithmic scale."""
    field, axes, coordinates = _slice(solution, field, fixed)
    error, ax = (
        abs(_values(solution, field, coordinates) - reference(**coordinates)),
        ax or panels(),
    )
    label, top = f"|error in {field}|", error.max() or 1.0
    floor = min(1e-3 * top, np.quantile(error.compressed(), 0.05) or 1e-16 * top)
    if len(axes) == 2:
        style = {"cmap": "magma", "norm": LogNorm(floor, top, clip=True)}
        return _map(ax, axes, np.maximum(error, floor), label, style)
    ((name, x),) = axes.items()
    ax.semilogy(x, np.maximum(error, floor / 10))
    ax.set(xlabel=name, ylabel=label)
    return ax


def plot_losses(solution: Solution, *, ax: Axes | None = None) -> Axes:
    """Each term's unweighted loss against the step.

    A long run is cut into 400 stretches: the line is the median in each, and the band its range.
    """
    ax, losses = ax or panels(), solution.history.losses
    lines: list[Line2D] = []
    for values in losses.values():
        stretches = np.array_split(values, min(400, len(values)))
        steps = np.cumsum([0, *map(len, stretches[:-1])])
        low, middle, high = np.transpose([np.percentile(s, [0, 50, 100]) for s in stretches])
        lines += ax.semilogy(steps, middle, linewidth=1)
        ax.fill_between(steps, low, high, color=lines[-1].get_color(), alpha=0.2, linewidth=0)
    ax.locator_params(axis="x", nbins=4)
    legend(ax, lines, map(plain, losses))
    ax.set(xlabel="step", ylabel="mean squared residual")
    return ax


def plot_points(solution: Solution, *terms: str, ax: Axes | None = None) -> Axes:
    """The last collocation points of the named terms, or of all, in the first two coordinates."""
    require_known(terms, solution.points, "term")
    ax, names, chosen = ax or panels(), solution.problem.domain.names, terms or [*solution.points]
    marks = []
    for row, term in enumerate(chosen):
        x = solution.points[term][names[0]]
        y = solution.points[term][names[1]] if len(names) > 1 else np.full_like(x, row)
        marks.append(ax.scatter(x, y, s=np.clip(2000 / len(x), 2, 12), linewidths=0))
    if len(names) == 1:
        ax.set_yticks(range(len(chosen)), [plain(term) for term in chosen])
    elif len(chosen) > 1:
        legend(ax, marks, map(plain, chosen))
    ax.set(xlabel=names[0], ylabel=names[1] if len(names) > 1 else "term")
    return ax


def plot_study(
    results: Study, setting: str, measure: str, *, ax: Axes | None = None, ceiling: float = np.inf
) -> Axes:
    """A measure against a setting: medians, with bars for the range over seeds.

    A second setting gives one series for each of its values. A cross at the top marks a setting
    at which some run diverged, or ended above ``ceiling``.
    """
    ax, levels = ax or panels(), results.levels(setting)
    others = [name for name in results.settings if name != setting]
    if len(others) > 1:
        raise ValueError(f"Too many settings to draw, {others}: choose with results.where(...).")
    series = {v: results.where(**{others[0]: v}) for v in results.levels(*others)} if others else {}
    numeric = all(isinstance(level, int | float) for level in levels)
    marks: list[Line2D] = []
    for i, part in enumerate(series.values() or [results]):
        nudge = 0.5 * (i - (len(series) - 1) / 2) / len(series) if series else 0
        x = np.array(levels, float) if numeric else np.arange(len(levels)) + nudge
        values = [part.values(measure, **{setting: level}) for level in levels]
        values = [np.where(runs > ceiling, np.inf, runs) for runs in values]
        low, middle, high = (np.array([f(v) for v in values]) for f in (np.min, np.median, np.max))
        color = COLORS[i % len(COLORS)]
        marks += ax.plot(x, middle, "o-" if numeric else "o", color=color, markersize=4)
        ax.vlines(x, low, np.where(np.isfinite(high), high, middle), color=color, linewidth=1)
        lost = x[np.isinf(high)]
        top = np.full(len(lost), 0.98 - 0.04 * i)
        ax.plot(lost, top, "x", color=color, transform=ax.get_xaxis_transform())
    if not numeric:
        ax.set_xticks(range(len(levels)), [plain(level) for level in levels])
    elif min(levels) > 0 and max(levels) > 7 * min(levels):
        ax.set_xscale("log")
    if numeric and len(levels) <= 6:
        ax.set_xticks(levels, [f"{level:g}" for level in levels])
        ax.set_xticks([], minor=True)
    if series:
        legend(ax, marks, map(plain, series), title=plain(others[0]))
    scale = "log" if (results.values(measure) > 0).all() else "linear"
    ax.set(xlabel=plain(setting), ylabel=plain(measure), yscale=scale)
    return ax


def plot_spectra(spectra: Mapping[str, np.ndarray], *, ax: Axes | None = None) -> Axes:
    """Eigenvalues against their rank, leaving out those at the level of rounding error."""
    ax = ax or panels()
    lines: list[Line2D] = []
    for values in spectra.values():
        real = values[values > 1e-15 * values.max()]
        lines += ax.plot(np.arange(1, len(real) + 1), real, ".-", markersize=4, linewidth=1)
    legend(ax, lines, map(plain, spectra))
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    ax.set(xlabel="rank", ylabel="eigenvalue", yscale="log")
    return ax


def plot_diagnosis(diagnosis: Diagnosis) -> Any:
    """Three panels: the losses, each term's miss on fresh points, and where the worst misses."""
    solution, miss = diagnosis.solution, diagnosis.worst_miss
    axes = losses, terms, places = panels(3)
    plot_losses(solution, ax=losses)
    labels = [_term_label(name) for name in solution.history.losses]
    legend(losses, losses.lines, labels)
    misses = solution.verdict.residuals
    terms.barh([_term_label(name) for name in misses], np.clip(list(misses.values()), 1e-16, 1e16))
    terms.axvline(MISS_LIMIT, color="k", linestyle="--", linewidth=1)
    terms.set(xscale="log", xlabel="residual / scale, with the limit")
    terms.invert_yaxis()
    names, sizes = solution.problem.domain.names, np.sqrt(miss.squares)
    shown = [name for name in names if np.ptp(miss.points[name])] or names[:1]
    columns = [miss.points[name][miss.counted] for name in shown[:2]]
    if len(columns) == 1:
        places.plot(columns[0], sizes, ".", markersize=np.clip(300 / len(sizes), 1, 5))
    else:
        order = np.argsort(sizes)
        top = np.nan_to_num(sizes).max() or 1.0
        style = {"cmap": "magma_r", "norm": LogNorm(1e-4 * top, top, clip=True)}
        dots = places.scatter(*(c[order] for c in columns), 3, sizes[order], **style)
        places.figure.colorbar(dots, ax=places)
    places.set(xlabel=shown[0], ylabel=[*shown, "|residual|"][1])
    places.set_title(f"residual of {_term_label(diagnosis.worst_term)}")
    return axes


def _term_label(name: str) -> str:
    return "joins of windows" if name == HANDOVER else plain(name)


def _slice(
    solution: Solution, field: str | None, fixed: dict[str, float]
) -> tuple[str, dict[str, np.ndarray], dict[str, Any]]:
    """The field's name, the one or two axes to draw, and the coordinates of the whole picture."""
    domain, field = solution.problem.domain, field or next(iter(solution.problem.fields))
    require_known([field], solution.problem.fields, "field")
    require_known(fixed, domain.names, "coordinate")
    free = [name for name in domain.names if name not in fixed]
    if len(free) not in (1, 2):
        raise ValueError(f"A plot needs one or two free coordinates, but it has {free}.")
    axes = {
        name: np.linspace(*domain.bounds[name], 1001 if len(free) == 1 else 200) for name in free
    }
    return field, axes, fixed | dict(zip(free, np.meshgrid(*axes.values()), strict=True))


def _values(solution: Solution, field: str, coordinates: dict[str, Any]) -> np.ma.MaskedArray:
    """A field, masked where the domain has been cut away."""
    domain = solution.problem.domain
    domain.require_within_bounds({name: np.ravel(c) for name, c in coordinates.items()})
    values = solution(**coordinates, extrapolate=True)[field]
    return np.ma.masked_array(values, ~domain.contains(coordinates))


def _map(
    ax: Axes, axes: dict[str, np.ndarray], values: np.ndarray, label: str, style: dict[str, Any]
) -> Axes:
    (first, x), (second, y) = axes.items()
    ax.figure.colorbar(ax.pcolormesh(x, y, values, rasterized=True, **style), ax=ax, label=label)
    ax.set(xlabel=first, ylabel=second)
    return ax
