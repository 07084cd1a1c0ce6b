"""Physics-informed neural networks in JAX.

``pinnlib.gallery``, ``pinnlib.plotting`` and ``pinnlib.widgets`` are imported on their own.
"""

from .ansatz import Constrained, Scaled
from .domains import Box, Points
from .gauss_newton import GaussNewton
from .networks import MLP, FourierFeatures
from .objective import Batch, Objective
from .optimizers import Optimizer
from .problem import Problem, Term
from .rules import Rule
from .sampling import RAD, Resample
from .solution import History, Solution
from .solving import UntrustedSolution, solve
from .training import train
from .verdict import Verdict

__all__ = [
    "MLP",
    "RAD",
    "Batch",
    "Box",
    "Constrained",
    "FourierFeatures",
    "GaussNewton",
    "History",
    "Objective",
    "Optimizer",
    "Points",
    "Problem",
    "Resample",
    "Rule",
    "Scaled",
    "Solution",
    "Term",
    "UntrustedSolution",
    "Verdict",
    "solve",
    "train",
]
