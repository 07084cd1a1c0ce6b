"""The book's problems, each with an independent reference solution."""

from .case import Case, relative_error
from .classics import burgers, cole_hopf, poisson

__all__ = ["Case", "burgers", "cole_hopf", "poisson", "relative_error"]
