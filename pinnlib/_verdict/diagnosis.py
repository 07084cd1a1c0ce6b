"""``diagnose``: what went wrong in a run, the evidence, and what to try."""

from dataclasses import dataclass, field
from math import ceil
from typing import NamedTuple

import numpy as np

from .._train.solution import Solution
from .causes import CAUSES, UNFINISHED, Cause
from .examination import Examination
from .limits import SYMPTOMS
from .residuals import Residuals

SOLVE = "solve"  # in place of a history's methods, if that made the choices
MINUTE = 60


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
    worst_residuals: Residuals = field(repr=False)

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

    def plot(self) -> np.ndarray:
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
    case = Examination(solution)
    trusted = case.whole.verdict.trusted
    findings = []
    for cause in CAUSES:
        if trusted and not cause.even_if_trusted:
            continue
        if finding := _finding(cause, case):
            findings.append(finding)
            if len(findings) == SYMPTOMS.most_findings or cause.explains_all:
                break
    if not (findings or trusted) and (finding := _finding(UNFINISHED, case)):
        findings.append(finding)
    return Diagnosis(case.whole, tuple(findings), case.worst, case.survey.terms[case.worst])


def _finding(cause: Cause, case: Examination) -> Finding | None:
    advice = _advice(cause, case.whole)
    with np.errstate(all="ignore"):  # a run that diverged overflows
        evidence = cause.test(case) if advice else None
    return Finding(cause.name, evidence, advice, cause.chapter) if evidence else None


def _advice(cause: Cause, solution: Solution) -> str:
    """A remedy that the run has not used."""
    history = solution.history
    used = {history.optimizer, *history.methods}
    if solution.windows:
        used.add("march")
    if SOLVE in used and cause.after_solve is not None:
        minutes = ceil(SYMPTOMS.more_time * history.seconds[-1] / MINUTE)
        return cause.after_solve.format(seconds=MINUTE * minutes)
    if cause.first:
        method, advice = cause.first
        if method not in used:
            return advice
    return cause.advice
