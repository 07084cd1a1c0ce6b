"""``diagnose``: what went wrong in a run, the evidence, and what to try."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .._train.solution import SOLVE, Solution
from .causes import Clues
from .residuals import Miss

MOST_FINDINGS = 3

MORE_TIME = "Give solve more time, as with max_seconds={seconds}, or try another seed."
LARGER = "Train for longer, with more points or a larger network."


class Cause(NamedTuple):
    """A test, and what to do if it finds evidence.

    Attributes:
        advice: Remedies, the first of which that the run has not used is given. Each is under the
            name of its method; the last, which is always open, is under "".
        after_solve: The advice for a result of ``solve``, which has tried the usual remedies, if
            it differs. Where that is empty, the cause cannot be the user's concern.
    """

    test: Callable[[Clues], Iterator[str]]
    chapter: str
    advice: dict[str, str]
    after_solve: str | None = None


# A cause that can explain another comes before it.
CAUSES = {
    "no curvature": Cause(
        Clues.straight, "activations", {"": "Use a smooth activation, such as tanh."}
    ),
    "a narrow feature": Cause(
        Clues.narrow, "sampling", {"": "Widen it, keeping its total, or cut it out of the domain."}
    ),
    "too large a step": Cause(
        Clues.unstable,
        "depth",
        {"": "Lower the learning rate, or let it decay."},
        "Look for a logarithm, root or division that can fail, or try another seed.",
    ),
    "amplified errors": Cause(
        Clues.amplified, "chaos", {"": "Shorten the span, or add measurements."}
    ),
    "poor scaling": Cause(
        Clues.badly_scaled, "your_problem", {"": "Wrap the network in Scaled, or use solve."}, ""
    ),
    "a shock": Cause(
        Clues.shocked,
        "advection",
        {"": "Add viscosity, and smooth any jump in the start, as the guide shows."},
    ),
    "not determined": Cause(
        Clues.undetermined, "inverse", {"": "Add the missing condition, or more data."}
    ),
    "misfit": Cause(
        Clues.misfit,
        "inverse",
        {"": "Plot the readings less the fit; then mend the model, the reading or the noise."},
    ),
    "noisy data": Cause(
        Clues.noisy, "inverse", {"": "Let the equations outweigh the data, or use solve."}, ""
    ),
    "late times fitted first": Cause(
        Clues.late_first,
        "causal",
        {"march": "March in time, with march or solve.", "": "Use shorter windows."},
        "",
    ),
    "trivial solution": Cause(
        Clues.trivial,
        "advection",
        {"march": "Start from an easier problem, or march.", "": "Start from an easier problem."},
        "Reach it from an easier problem, with continuation.",
    ),
    "unresolved regions": Cause(
        Clues.unresolved,
        "sampling",
        {"RAD": "Redraw the points, with rules=[RAD()].", "": LARGER},
        MORE_TIME,
    ),
    "contradictory terms": Cause(
        Clues.contradictory, "beyond_poisson", {"": "Test the terms with check."}
    ),
    "unbalanced terms": Cause(
        Clues.unbalanced,
        "adaptive_weights",
        {"NTKWeights": "Use rules=[NTKWeights()].", "": "Use GaussNewton(scale_rows=True)."},
    ),
    "spectral bias": Cause(
        Clues.too_smooth,
        "ntk",
        {"GaussNewton": "Use FourierFeatures, or GaussNewton.", "": "Use FourierFeatures."},
        "The field is too rich for solve's network. Use train, with FourierFeatures.",
    ),
    "rounding error": Cause(Clues.rounded, "second_order", {"": "Train with dtype='float64'."}),
    "no fresh points": Cause(
        Clues.on_given_points, "sampling", {"": "State the equation on a region."}
    ),
}
UNFINISHED = Cause(
    Clues.unfinished,
    "optimizers",
    {"GaussNewton": "Train for longer or with a larger step, or use GaussNewton.", "": LARGER},
    MORE_TIME,
)
EVEN_IF_TRUSTED = ("too large a step", "rounding error")
# These would show as several other causes too, whose remedies cannot help.
EXPLAIN_ALL = ("no curvature", "a narrow feature", "a shock", "misfit")


class Finding(NamedTuple):
    """One cause of failure. ``chapter`` is the file name of the chapter that explains it."""

    cause: str
    evidence: str
    advice: str
    chapter: str


@dataclass(frozen=True)
class Diagnosis:
    """The ``findings`` on a solution, likeliest first. A notebook shows their text and figure."""

    solution: Solution
    findings: tuple[Finding, ...]
    worst_term: str
    worst_miss: Miss = field(repr=False)

    @property
    def causes(self) -> list[str]:
        """The name of each finding's cause."""
        return [finding.cause for finding in self.findings]

    def __repr__(self) -> str:
        paragraphs = [
            f"{k}. {f.cause.capitalize()}. {f.evidence}\n   {f.advice} See the chapter {f.chapter}."
            for k, f in enumerate(self.findings, start=1)
        ]
        return "\n\n".join([str(self.solution.verdict), *paragraphs])

    def plot(self) -> Any:
        """The losses, each term's miss on fresh points, and where the worst one misses."""
        from ..plotting import plot_diagnosis  # only now is Matplotlib needed

        return plot_diagnosis(self)

    def _ipython_display_(self) -> None:
        print(self)
        self.plot()


def diagnose(solution: Solution) -> Diagnosis:
    """Say why a solution from :func:`solve` or :func:`train` is not trusted, with no reference.

    There are at most three findings. They are rules of thumb, each with the figures behind it.
    A trusted solution gets none, unless its loss spikes or rounding error has stopped it. For a
    march they concern the first window that fails, or else the worst.
    """
    clues, findings = Clues(solution), []
    for name, cause in CAUSES.items():
        if solution.verdict.trusted and name not in EVEN_IF_TRUSTED:
            continue
        if finding := _finding(name, cause, clues):
            findings.append(finding)
            if len(findings) == MOST_FINDINGS or name in EXPLAIN_ALL:
                break
    if not (findings or solution.verdict.trusted):
        findings += filter(None, [_finding("unfinished", UNFINISHED, clues)])
    return Diagnosis(solution, tuple(findings), clues.worst, clues.misses[clues.worst])


def _finding(name: str, cause: Cause, clues: Clues) -> Finding | None:
    history = clues.whole.history
    used = {history.optimizer, *history.methods, *(["march"] if clues.whole.windows else [])}
    advice = next(text for method, text in cause.advice.items() if not method or method not in used)
    if SOLVE in used and cause.after_solve is not None:
        minutes = int(np.ceil(4 * history.seconds[-1] / 60))
        advice = cause.after_solve.format(seconds=60 * minutes)
    with np.errstate(all="ignore"):  # a run that diverged overflows
        evidence = advice and next(cause.test(clues), None)
    return Finding(name, evidence, advice, cause.chapter) if evidence else None
