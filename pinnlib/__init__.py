"""Physics-informed neural networks in JAX."""

from .ansatz import Constrained, Scaled
from .domains import Box, Points
from .gauss_newton import GaussNewton
from .networks import MLP, FourierFeatures
from .problem import Problem, Term
from .sampling import RAD, Resample
from .training import train
