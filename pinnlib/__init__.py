"""Physics-informed neural networks in JAX.

``pinnlib.gallery``, ``pinnlib.plotting`` and ``pinnlib.widgets`` are imported on their own.
"""

from ._internal import versions  # noqa: F401  (first, since an older JAX cannot import the rest)
from ._io.storage import load, save
from ._methods.boosting import Boosted, boost
from ._methods.causal import CausalWeights
from ._methods.designs import LHS, Grid, Halton, Hammersley, Random, Sobol
from ._methods.gauss_newton import GaussNewton
from ._methods.landscape import loss_slice
from ._methods.lbfgs import LBFGS
from ._methods.marching import continuation, march
from ._methods.ntk import Kernel, drift, kernel_traces, tangent_kernel
from ._methods.reservoir import Forecaster, Reservoir, horizon
from ._methods.sampling import RAD, RARD, RARG, Resample
from ._methods.settling import train_and_settle
from ._methods.studies import Study, study
from ._methods.weighting import GradientNormWeights, NTKWeights, ResidualAttention
from ._networks.ansatz import Constrained, Scaled
from ._networks.mlp import MLP, FourierFeatures, ModifiedMLP, ResidualMLP
from ._problem.problem import Problem, Term
from ._problem.region import Box, Disc, Points
from ._solve.solve import Interrupted, UntrustedSolution, solve
from ._train.objective import Batch, Objective
from ._train.optimizers import Optimizer
from ._train.rules import Rule
from ._train.solution import History, Solution
from ._train.train import train, untrained
from ._verdict.check import Check, check
from ._verdict.diagnosis import Diagnosis, diagnose
from ._verdict.verdict import Verdict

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
