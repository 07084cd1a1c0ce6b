"""Rewrite the tables and the figure of the book's pages of benchmarks from the result files."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from pinnlib.plotting import COLORS, panels

from . import inference, unseen_shapes
from .breadth import FEATURES
from .measuring import Row, results
from .peers.audits import WITH_DEEPXDE
from .peers.problems import UNSEEN as UNSEEN_RACES
from .peers.sprints import PATIENCE, PEERS
from .pinnacle import tables as pinnacle_tables
from .shapes import TASKS
from .tolerance import REQUESTS
from .unseen_problems import UNSEEN
from .user_problems import CASES, TARGETS
from .wording import duration, short

BOOK = Path(__file__).parents[1] / "book"
PAGES = [BOOK / "benchmarks.md", BOOK / "pinnacle.md"]
Table = list[list[Any]]

# Row: its name, and what was published.
ACCURACY = {
    "burgers": ("Burgers, `solve`, 20 s", "2e-4* with RAD"),
    "burgers_tuned": ("Burgers, tuned", "1.6e-8* in 47 minutes (Kiyani et al.)"),
    "poisson": ("Poisson, `solve`, 10 s", "1.6e-3"),
    "nonlinear": ("$u_t u_{tt} + u u_x = 0$, `solve`, 20 s", "0.665, with wrong data"),
    "hot_edge": ("Plate with a hot edge, `solve`, 30 s", "Losses only"),
    "wave": ("Wave", "1.7e-3; 8e-6* with SOAP"),
    "wu_diffusion": ("Diffusion, 30 points", "1.1e-3*"),
    "wu_burgers": ("Burgers, 2,000 points", "2e-4*"),
    "wu_allen_cahn": ("Allen-Cahn, diffusivity 0.001", "8e-4*"),
    "wu_reaction_rate": ("The reaction rate $k(x)$, kept positive", ""),
    "wu_kdv": ("Korteweg-de Vries, the worse of $\\lambda_1$ and $\\lambda_2$", ""),
    "fang_a": ("Thin layers, A", "0.43%*"),
    "fang_b": ("Thin layers, B", "1.03%*"),
    "fang_c": ("Thin layers, C", "3.37%*"),
    "fang_d": ("Reaction-diffusion, D", "0.58%*"),
    "advection": ("Advection-diffusion, Péclet 10,000", "Fails above 8"),
    "convection": ("Convection, $\\beta = 40$", "5.3e-2"),
    "reaction": ("Reaction, $\\rho = 10$", "6.9e-2"),
    "allen_cahn": ("Allen-Cahn, diffusivity 0.0001", "1.4e-4; 9.4e-7* (Kiyani et al.)"),
    "lorenz": ("Lorenz, to $t = 20$", "1.1e-2"),
    "ks_regular": ("Kuramoto-Sivashinsky, regular", "3.5e-4"),
    "ks_chaotic_half": ("The same, chaotic, to $t = 0.5$", ""),
    "ks_chaotic": ("The same, to $t = 1$", "0.16; 3.5e-2* with SOAP; 5.1e-7* (Webb et al.)"),
    "ks_unit": ("The same, unit coefficients, to $t = 50$", ""),
}

PROPER = {
    "allen_cahn": "Allen-Cahn",
    "klein_gordon": "Klein-Gordon",
    "uneven_helmholtz": "Uneven Helmholtz",
}


def titled(name: str) -> str:
    return PROPER.get(name, name.replace("_", " ").capitalize())


def grouped(rows: Iterable[Row], key: str) -> dict[Any, list[Row]]:
    groups: dict[Any, list[Row]] = {}
    for row in rows:
        groups.setdefault(row[key], []).append(row)
    return groups


def median(runs: list[Row], key: str) -> float:
    return float(np.median([run[key] for run in runs]))


def spread(values: list[float]) -> str:
    ends = f" ({short(min(values))} to {short(max(values))})" if len(values) > 1 else " (one seed)"
    return short(float(np.median(values))) + ends


def accuracy() -> Table:
    table, runs = [["Problem", "Error", "Time", "Published"]], grouped(results("accuracy"), "row")
    sought = lambda run: max(
        (run[k] for k in ("k", "lambda1", "lambda2") if k in run), default=run["error"]
    )
    for row, (name, published) in ACCURACY.items():
        typical = median(runs[row], "seconds")
        seconds = duration(typical if typical < 1 else round(typical))
        table.append([name, spread([sought(run) for run in runs[row]]), seconds, published])
    return table


def cases() -> Table:
    table: Table = [["Problem", "Error", "Target", "Time", "Windows", "Trusted", "Verdict's share"]]
    for name, runs in sorted(
        grouped(results("cases"), "problem").items(), key=lambda i: [*CASES].index(i[0])
    ):
        share = median(runs, "verdict seconds") / median(runs, "seconds")
        table.append(
            [
                titled(name),
                spread([run["error"] for run in runs]),
                short(TARGETS[name]) if name in TARGETS else "",
                f"{median(runs, 'seconds'):.0f} s",
                f"{median(runs, 'windows'):.0f}",
                f"{sum(run['trusted'] for run in runs)} of {len(runs)}",
                f"{share:.1%}",
            ]
        )
    return table


def tolerance() -> Table:
    head = ["Problem", "Tolerance", "Error", "Estimate", "Time", "Memory", "Trusted", "By patches"]
    table: Table = [head]
    by_problem = grouped(results("tolerance"), "problem")
    for name, request in REQUESTS.items():
        runs = by_problem[name]
        worst = max(runs, key=lambda run: run["error"])
        table.append(
            [
                titled(name) + ("*" if name in UNSEEN else ""),
                short(request.tolerance),
                short(worst["error"]),
                short(worst["estimate"]),
                duration(max(run["seconds"] for run in runs)),
                f"{max(run['GB'] for run in runs):.1f} GB",
                *(f"{sum(run[k] for run in runs)} of {len(runs)}" for k in ("trusted", "patches")),
            ]
        )
    return table


def shapes() -> Table:
    table: Table = [["Problem", "Aim", "Error", "Estimate", "Time", "Memory", "Trusted"]]
    by_problem = grouped(results("shapes"), "problem")
    for name in TASKS:
        runs = by_problem[name]
        worst = max(runs, key=lambda run: run["error"])
        table.append(
            [
                titled(name) + ("*" if name in unseen_shapes.TASKS else ""),
                f"{short(worst['target'])} in {duration(worst['limit'])}",
                short(worst["error"]),
                short(worst["estimate"]),
                duration(max(run["seconds"] for run in runs)),
                f"{max(run['GB'] for run in runs):.1f} GB",
                f"{sum(run['trusted'] for run in runs)} of {len(runs)}",
            ]
        )
    return table


def meshes() -> Table:
    rows = [
        [
            f"{run['triangles']:,}",
            f"{run['MB']:.0f} MB",
            *(f"{run[part]:.1f} s" for part in ("reading", "drawing")),
            f"{run['GB']:.2f} GB",
        ]
        for run in sorted(results("meshes"), key=lambda run: run["triangles"])
    ]
    return [["Triangles", "File", "Reading", "Drawing", "More memory"], *rows]


def deadlines() -> Table:
    def cell(run: Row) -> str:
        outcome = "refused" if run["refused"] else short(run["error"])
        doubt = "" if run["trusted"] or run["refused"] else ", not trusted"
        return f"{run['seconds']:.1f} s: {outcome}{doubt}"

    problems = grouped(sorted(results("deadlines"), key=lambda run: run["limit"]), "problem")
    limits = [f"{run['limit']} s" for run in next(iter(problems.values()))]
    rows = [[titled(name), *map(cell, runs)] for name, runs in problems.items()]
    return [["Problem", *limits], *rows]


def calibration() -> Table:
    def column(rows: list[Row]) -> list[str]:
        errors, estimates, trusted = (
            np.concatenate([row[key] for row in rows]) for key in ("errors", "estimates", "trusted")
        )
        ratios = (estimates / errors)[(errors > 1e-7) & (errors < 0.1)]
        gaps = np.array([row["map gap"] for row in rows])
        tests = [trusted[errors > 0.01], trusted[errors < 0.003], (ratios > 0.5) & (ratios < 3)]
        tests += [(ratios > 0.8) & (ratios < 1.25), gaps < 0.2, gaps < 0.02]
        return [f"{passed.sum()} of {len(passed)}" for passed in tests]

    names = [
        "Over 1% off, and trusted",
        "Under 0.3% off, and trusted",
        "From 1e-7 to 10% off, and the estimate is 0.5 to 3 times that",
        "The same, 0.8 to 1.25 times",
        "After Adam, `error` is within 20% of the true map",
        "The same, within 2%",
    ]
    halves = grouped(results("calibration"), "group")
    rows = zip(names, column(halves["tuned"]), column(halves["held out"]), strict=True)
    return [["Answers", "Tuned on", "Held out"], *map(list, rows)]


def audits() -> Table:
    def line(run: Row) -> list[str]:
        slip = "no slip" if run["model"] == "none" else f"a slip in `{run['model']}`"
        is_peer = run["model"] in WITH_DEEPXDE
        return [
            f"DeepXDE: {titled(run['model'])}" if is_peer else f"PyTorch: a rod, with {slip}",
            short(run["error"]),
            short(run["estimate"]),
            short(run["map gap"]),
            f"`{run['blamed']}`, {run['share']:.0%}",
            duration(run["seconds"]),
        ]

    head = ["Model", "Error", "Estimate", "Map's gap", "Largest share", "Time"]
    return [head, *sorted(map(line, results("audits")))]


def sprints() -> Table:
    table: Table = [["Problem", "pinnlib", "Its error", *PEERS, "Fastest peer / pinnlib"]]
    table[0].append("Finite differences")
    for name, runs in grouped(results("sprints"), "problem").items():
        times = [np.median([run[peer] or np.inf for run in runs]) for peer in PEERS]
        ratio = min(times) / median(runs, "pinnlib")
        classical = runs[0].get("classical")
        table.append(
            [
                titled(name) + "*" * (name in UNSEEN_RACES),
                duration(median(runs, "pinnlib")),
                short(max(run["error"] for run in runs)),
                *(duration(time) if np.isfinite(time) else "Stopped" for time in times),
                f"{ratio:.1f}" if np.isfinite(ratio) else f"Over {PATIENCE}",
                f"{short(classical[1])} in {duration(classical[0])}" if classical else "",
            ]
        )
    return table


def fits() -> Table:
    head = ["Readings", "Trusted", "95% interval holds the truth", "Largest gap to `curve_fit`"]
    rows = [
        [
            r["kind"],
            f"{r['trusted']} of 100",
            f"{r['covered']} of 100",
            f"{short(r['largest gap'])} standard errors",
        ]
        for r in sorted(results("fits"), key=lambda run: run["kind"])
    ]
    return [head, *rows]


def _inferences(measure: str) -> list[tuple[list[str], Row]]:
    """The runs that have this measure, each with the cells that both tables share."""
    by_problem = grouped(results("inference"), "problem")
    found = []
    for name in inference.CASES | inference.UNSEEN:
        (run,) = by_problem[name]
        if measure in run:
            title = titled(name).replace(" green", "-Green") + "*" * (name in inference.UNSEEN)
            trusted = f"{sum(run['trusted'])} of {len(run['trusted'])}"
            found.append(([title, trusted, duration(max(run["seconds"]))], run))
    return found


def _covered(run: Row) -> str:
    if "scores" not in run:
        return ""
    shares = np.mean(np.abs(run["scores"]) < inference.REACH, axis=0)
    return ", ".join(f"{share:.1%}".replace(".0%", "%") for share in shares)


def classical_fits() -> Table:
    table: Table = [["Problem", "Trusted", "Time", "95% intervals hold", "Gap", "Covariance's gap"]]
    for cells, run in _inferences("gap"):
        table.append([*cells, _covered(run), short(max(run["gap"])), short(max(run["covariance"]))])
    return table


def functions() -> Table:
    head = ["Median error", "Worst error", "95% band holds", "95% interval holds"]
    table: Table = [["Problem", "Trusted", "Time", *head]]
    for cells, run in _inferences("band"):
        errors = [short(np.median(run["error"])), short(max(run["error"]))]
        table.append([*cells, *errors, f"{np.mean(run['band']):.1%}", _covered(run)])
    return table


def evaluation() -> Table:
    head = ["A million points: plain call", "Under `jit`", "Its first call", "`grad`"]
    table: Table = [["Solution", *head, "Ten million: first call", "More memory"]]
    for kind, runs in grouped(results("evaluation"), "kind").items():
        few, many = sorted(runs, key=lambda run: run["points"])
        times = [duration(few[f"{key} CPU"]) for key in ("call", "jit", "first jit", "grad")]
        table.append(
            [titled(kind), *times, duration(many["first jit CPU"]), f"{many['GB']:.1f} GB"]
        )
    return table


def steps() -> Table:
    table: Table = []
    for case, rows in grouped(results("steps"), "case").items():
        times = {row["solver"]: row["ms"] for row in rows}
        ratio = min(ms for solver, ms in times.items() if solver != "pinnlib") / times["pinnlib"]
        table.append(
            [case.capitalize(), *(f"{ms:.3g} ms" for ms in times.values()), f"{ratio:.1f}"]
        )
    return [["Case", *times, "Fastest peer / pinnlib"], *table]


def race_table(
    measure: Callable[[Row], float], show: Callable[[float], str], ratios: bool = True
) -> Table:
    table: Table = []
    for problem, rows in grouped(results("races"), "problem").items():
        runs = grouped(rows, "solver")
        found = {
            s: float(np.median([measure(run) for run in runs[s]])) for s in sorted(runs, key=_order)
        }
        best = min(value for solver, value in found.items() if solver.startswith(("Deep", "jinns")))
        ratio = float(f"{best / found['pinnlib']:.2g}")
        table.append([titled(problem), *map(show, found.values()), *[f"{ratio:,g}"] * ratios])
    return [["Problem", *found, *["Best peer / pinnlib"] * ratios], *table]


def _order(solver: str) -> tuple[bool, bool, str]:
    return solver != "pinnlib", solver == "finite differences", solver


def newton_parts() -> Table:
    rows, names = results("newton_parts"), ("Residuals", "Jacobian", "Gram matrix", "Damped solve")
    cells = lambda name: [f"{row[name][0]:.3g} ms ({row[name][1]:.0%})" for row in rows]
    rate = ["The machine's rate", *(f"{row['GFLOP/s']:.0f} GFLOP/s" for row in rows)]
    return [
        ["Part", *(f"{r['parameters']:,} parameters" for r in rows)],
        *([n, *cells(n)] for n in names),
        rate,
    ]


def newton_growth() -> Table:
    line = lambda r: [
        f"{r['parameters']:,}",
        f"{r['points']:,}",
        f"{r['compiling']:.1f} s",
        f"{r['ms']:,.0f} ms",
        f"{r['GB']:.2f} GB",
    ]
    return [
        ["Parameters", "Points", "Compilation", "Step", "Memory"],
        *map(line, results("newton_growth")),
    ]


def breadth() -> Table:
    rows = sorted(results("breadth"), key=lambda row: [*FEATURES].index(row["feature"]))
    line = lambda r: [
        r["feature"],
        f"{r['first']:.2g} s",
        f"{r['again']:.2g} s",
        f"{r['ten times'] / r['again']:.1f}",
        r["recompiled"],
    ]
    return [
        ["Feature", "First call", "Second call", "Ten times the size / second call", "Recompiled"],
        *map(line, rows),
    ]


TABLES: dict[str, Callable[[], Table]] = {
    **{
        f.__name__: f
        for f in (accuracy, cases, calibration, fits, steps, newton_parts, newton_growth, breadth)
    },
    **{f.__name__: f for f in (tolerance, shapes, meshes, deadlines, audits, sprints)},
    **{f.__name__: f for f in (classical_fits, functions, evaluation, *pinnacle_tables.TABLES)},
    "race_errors": lambda: race_table(lambda run: run["curve"][-1][1], short),
    "race_memory": lambda: race_table(
        lambda run: run["GB"], lambda gb: f"{gb:.1f} GB", ratios=False
    ),
}


def rendered(page: str) -> str:
    """The page, with each table between ``<!-- NAME -->`` and ``<!-- end -->`` made afresh."""

    def table(match: re.Match[str]) -> str:
        head, *rows = TABLES[match[1]]()
        lines = [f"| {' | '.join(map(str, row))} |" for row in (head, ["---"] * len(head), *rows)]
        return "\n".join([f"<!-- {match[1]} -->\n", *lines, "\n<!-- end -->"])

    return re.sub(r"<!-- (\w+) -->.*?<!-- end -->", table, page, flags=re.S)


def draw_races() -> None:
    axes, lines = panels(3, 2, sharex=True, sharey=True), {}
    for ax, (problem, rows) in zip(
        axes.flat, grouped(results("races"), "problem").items(), strict=True
    ):
        solvers = sorted(grouped(rows, "solver"), key=_order)
        for run in rows:
            style = {"color": COLORS[solvers.index(run["solver"])], "linewidth": 1, "markersize": 2}
            seconds, errors = np.transpose(run["curve"])
            (lines[run["solver"]],) = ax.loglog(seconds.clip(0.1), errors, "o-", **style)
        ax.set(title=titled(problem), xlabel="seconds", ylabel="error", ylim=(1e-12, 10))
        ax.label_outer()
    ax.figure.legend(
        [lines[s] for s in solvers], solvers, loc="outside lower center", ncols=3, frameon=False
    )
    ax.figure.savefig(BOOK / "_static/races.png")


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(rendered(page.read_text("utf-8")), "utf-8")
    draw_races()
