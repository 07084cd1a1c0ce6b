"""Physics-informed neural networks in JAX.

``pinnlib.gallery``, ``pinnlib.plotting`` and ``pinnlib.widgets`` are imported on their own.
"""

from .ansatz import Constrained, Scaled
from .domains import Box, Points
from .gauss_newton import GaussNewton
from .lbfgs import LBFGS
from .networks import MLP, FourierFeatures, ResidualMLP
from .ntk import Kernel, drift, kernel_traces, tangent_kernel
from .objective import Batch, Objective
from .optimizers import Optimizer
from .problem import Problem, Term
from .rules import Rule
from .sampling import RAD, Resample
from .solution import History, Solution
from .solving import UntrustedSolution, solve
from .studies import Study, study
from .training import train, untrained
from .verdict import Verdict
from .weighting import GradientNormWeights, NTKWeights

__all__ = [
    "LBFGS",
    "MLP",
    "RAD",
    "Batch",
    "Box",
    "Constrained",
    "FourierFeatures",
    "GaussNewton",
    "GradientNormWeights",
    "History",
    "Kernel",
    "NTKWeights",
    "Objective",
    "Optimizer",
    "Points",
    "Problem",
    "Resample",
    "ResidualMLP",
    "Rule",
    "Scaled",
    "Solution",
    "Study",
    "Term",
    "UntrustedSolution",
    "Verdict",
    "drift",
    "kernel_traces",
    "solve",
    "study",
    "tangent_kernel",
    "train",
    "untrained",
]
