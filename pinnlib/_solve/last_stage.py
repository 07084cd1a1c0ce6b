"""A network's answer under a stage of patches, which takes away most of its error."""

from copy import replace

import numpy as np

from .._methods.boosting import Sum
from .._networks.ansatz import Model
from .._networks.network import Frozen
from .._train.solution import Solution
from .._verdict.decision import judge, judged
from .._verdict.evidence import Evidence, observed
from .._verdict.staging import is_usable, stages_on


def under_stage(solution: Solution, stage: Model, effort: float) -> Solution | None:
    """The stage that judged it is minus its error. Their sum counts if a richer stage can judge it.

    The network makes the fronts, and so the patches need only hold a small, smoother remainder.
    """
    problem = solution.problem
    both = Sum(Frozen(solution.model.ansatz), Frozen(np.array(1.0)), stage.ansatz)
    model = replace(stage, ansatz=both)
    subject = observed(problem, model)
    (richer,) = stages_on([subject], effort)
    if richer is None or not is_usable(richer, subject):
        return None
    verdict = judge(problem, [Evidence(subject.problem, subject.survey, richer.estimate)])
    return judged(replace(solution, model=model), verdict)
