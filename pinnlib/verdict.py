"""Whether a solution can be trusted, judged without a reference."""

from dataclasses import dataclass
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from .ansatz import Model
from .arguments import Expression
from .derivatives import Jet
from .domains import Columns, Region
from .precision import cast, precision
from .problem import Problem
from .scaling import SAMPLE_SIZE, linearize, sample_tables, wavenumber

TOLERANCE = 1e-3  # a tenth of the error to be ruled out, since an equation can amplify a residual
CORNER = 0.02
NOISE_ALLOWANCE = 1.5


@dataclass(frozen=True)
class Verdict:
    """The evidence that each field's error is under 1% of its variation about its mean.

    Each term's root-mean-square residual is measured on fresh points, and divided by the term's
    own scale: the residual that a smooth error as large as the field's variation would cause.
    All must be under 0.001. Points within 2% of a corner are left out, since conditions often
    clash there. A term that states its noise may miss by 1.5 times that.

    A small residual does not show that the solution is unique: a missing condition goes unseen.

    Attributes:
        residuals: By term, the residual over its scale; for a system, the worst component.
        reasons: What speaks against the solution.
    """

    residuals: dict[str, float]
    reasons: tuple[str, ...]

    @property
    def trusted(self) -> bool:
        return not self.reasons

    def __str__(self) -> str:
        if not self.trusted:
            return "\n".join(["Not trusted.", *(f"- {reason}" for reason in self.reasons)])
        worst = max(self.residuals, key=self.residuals.__getitem__)
        return (
            f"Trusted. On fresh points the worst term, {worst!r}, misses by "
            f"{self.residuals[worst]:.1e} of its scale."
        )


def judge(problem: Problem, model: Model, dtype: str) -> Verdict:
    """Weigh each term's residual on points that training has not seen."""
    rng, domain = np.random.default_rng(2**63), problem.domain
    relative, shared = {}, cast(problem.constants | model.unknowns, dtype)
    with precision(dtype):
        inside = domain.from_unit(rng.random((len(domain.names), SAMPLE_SIZE)))
        fields = np.asarray(_arguments(model, None, domain.names, inside), np.float64)
        # A constant field is judged against a small part of its size.
        variation = np.maximum(fields.std(axis=1), 1e-6 * np.abs(fields).mean(axis=1))
        for name, table in sample_tables(problem, rng).items():
            term, expression = problem.terms[name], problem.expressions[name]
            columns = _arguments(model, expression, domain.names, table)
            residuals, slopes = jax.device_get(linearize(expression, columns, shared))
            sizes = {
                d.name: variation[d.field] * wavenumber(d, domain) for d in expression.derivatives
            }
            sizes = sizes or {k: abs(v) for k, v in model.unknowns.items() if k in slopes}
            scale = sum(size * np.abs(slopes[k]).mean(axis=1) for k, size in sizes.items())
            residuals = np.asarray(term.place.combine(residuals), np.float64)
            if isinstance(term.place, Region):
                residuals = residuals[:, _off_corners(domain, table)[: residuals.shape[1]]]
            allowed = (NOISE_ALLOWANCE * (term.noise or 0)) ** 2
            miss = np.sqrt(np.maximum(np.mean(residuals**2, axis=1) - allowed, 0))
            with np.errstate(divide="ignore", invalid="ignore"):
                relative[name] = float(np.where(miss == 0, 0, miss / scale).max())
    reasons = tuple(
        f"Term {name!r} misses by {value:.1e} of its scale; the limit is {TOLERANCE:g}."
        for name, value in relative.items()
        if not value <= TOLERANCE
    )
    return Verdict(relative, reasons)


@eqx.filter_jit
def _arguments(
    model: Model, expression: Expression | None, names: tuple[str, ...], table: Columns
) -> Any:
    points = jnp.stack([table[name] for name in names])
    jet = model.ansatz.push(Jet.of_coordinates(points, expression.indices if expression else []))
    return expression.read(jet, table) if expression else jet.value


def _off_corners(domain: Region, table: Columns) -> np.ndarray:
    """The points that are not near two edges at once; or all, for a place that is a corner."""
    near = [
        np.minimum(table[name] - low, high - table[name]) < CORNER * (high - low)
        for name, (low, high) in domain.bounds.items()
    ]
    off = np.sum(near, axis=0) < 2
    return off if off.mean() > 0.5 else np.ones_like(off)
