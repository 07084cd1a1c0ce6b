"""Physics-informed neural networks in JAX.

``pinnlib.gallery``, ``pinnlib.plotting`` and ``pinnlib.widgets`` are imported on their own.
"""

from . import versions  # noqa: F401  (first, since an older JAX cannot import the rest)
from .ansatz import Constrained, Scaled
from .boosting import Boosted, boost
from .causal import CausalWeights
from .checking import Check, check
from .designs import LHS, Grid, Halton, Hammersley, Random, Sobol
from .diagnosis import Diagnosis, diagnose
from .domains import Box, Disc, Points
from .gauss_newton import GaussNewton
from .landscape import loss_slice
from .lbfgs import LBFGS
from .marching import continuation, march
from .networks import MLP, FourierFeatures, ModifiedMLP, ResidualMLP
from .ntk import Kernel, drift, kernel_traces, tangent_kernel
from .objective import Batch, Objective
from .optimizers import Optimizer
from .problem import Problem, Term
from .reservoir import Forecaster, Reservoir, horizon
from .rules import Rule
from .sampling import RAD, RARD, RARG, Resample
from .settling import train_and_settle
from .solution import History, Solution
from .solving import Interrupted, UntrustedSolution, solve
from .storage import load, save
from .studies import Study, study
from .training import train, untrained
from .verdict import Verdict
from .weighting import GradientNormWeights, NTKWeights, ResidualAttention

__all__ = [
    "LBFGS",
    "LHS",
    "MLP",
    "RAD",
    "RARD",
    "RARG",
    "Batch",
    "Boosted",
    "Box",
    "CausalWeights",
    "Check",
    "Constrained",
    "Diagnosis",
    "Disc",
    "Forecaster",
    "FourierFeatures",
    "GaussNewton",
    "GradientNormWeights",
    "Grid",
    "Halton",
    "Hammersley",
    "History",
    "Interrupted",
    "Kernel",
    "ModifiedMLP",
    "NTKWeights",
    "Objective",
    "Optimizer",
    "Points",
    "Problem",
    "Random",
    "Resample",
    "Reservoir",
    "ResidualAttention",
    "ResidualMLP",
    "Rule",
    "Scaled",
    "Sobol",
    "Solution",
    "Study",
    "Term",
    "UntrustedSolution",
    "Verdict",
    "boost",
    "check",
    "continuation",
    "diagnose",
    "drift",
    "horizon",
    "kernel_traces",
    "load",
    "loss_slice",
    "march",
    "save",
    "solve",
    "study",
    "tangent_kernel",
    "train",
    "train_and_settle",
    "untrained",
]
