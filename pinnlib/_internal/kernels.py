"""Fast forms of tanh, the sine and a matrix product. Each equals its plain form, to rounding."""

from __future__ import annotations

from copy import replace
from math import factorial, pi
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
from jax import Array
from numpy.polynomial import Polynomial

if TYPE_CHECKING:
    from .._networks.jets import Jet

FEW_INPUTS = 4  # up to this, a sum of outer products, which fuses with what follows, is faster
TURN_HEAD = 6.28125  # 2π in two parts, the first so short that its multiples are exact
TURN_TAIL = 1.9353071795864769e-3
SERIES_DEGREE = 20  # enough for float64, at angles of up to π/2


@jax.custom_jvp
def product(weight: Array, z: Array) -> Array:
    """``weight @ z``."""
    if len(z) <= FEW_INPUTS:
        return sum((weight[:, i, None] * z[i] for i in range(1, len(z))), weight[:, :1] * z[0])
    return weight @ z


def _product_by_weight(tangent: Array, result: Array, weight: Array, z: Array) -> Array:
    return tangent @ z


def _product_by_input(tangent: Array, result: Array, weight: Array, z: Array) -> Array:
    # Reverse mode turns this into Wᵀ @ cotangent. XLA's fastest CPU kernel takes that only with Wᵀ
    # stored as such, and the barrier stops it from folding the transpose back in.
    return jnp.tensordot(jax.lax.optimization_barrier(weight.T), tangent, axes=(0, 0))


product.defjvps(_product_by_weight, _product_by_input)


@jax.custom_jvp
def tanh(jet: Jet) -> Jet:
    """The jet of tanh. Its derivatives are polynomials in its value y, since y' = 1 - y²."""
    z = jet.value
    # XLA's float64 exp is several times faster than its tanh.
    y = 1 - 2 / (jnp.exp(2 * z) + 1) if z.dtype == jnp.float64 else jnp.tanh(z)
    slopes = [y]
    factor = Polynomial([1.0])
    for _ in range(jet.order):
        slopes.append((1 - y * y) * _horner(factor, y))
        factor = (Polynomial([1, 0, -1]) * factor).deriv()
    return jet.composed(slopes)


def _horner(polynomial: Polynomial, y: Array) -> Array | float:
    total, *lower = polynomial.coef[::-1].tolist()
    for coefficient in lower:
        total = total * y + coefficient if coefficient else total * y
    return total


@tanh.defjvp
def _tanh_jvp(primals: tuple[Jet], tangents: tuple[Jet]) -> tuple[Jet, Jet]:
    """dy = (1 - y²) dz holds for whole jets too, so the reverse pass needs only the outputs."""
    y = tanh(*primals)
    slope = (y * y).linear(jnp.negative).shift(1)
    return y, _times_tangent(slope, tangents[0], y)


@jax.custom_jvp
def sin_cos(jet: Jet) -> tuple[Jet, Jet]:
    """The jets of the sine and the cosine, whose derivatives repeat after four."""
    z = jet.value
    sin, cos = _sin_cos(z) if z.dtype == jnp.float64 else (jnp.sin(z), jnp.cos(z))
    cycle = (sin, cos, -sin, -cos)
    slopes = [cycle[k % 4] for k in range(jet.order + 2)]
    return jet.composed(slopes), jet.composed(slopes[1:])


@sin_cos.defjvp
def _sin_cos_jvp(
    primals: tuple[Jet], tangents: tuple[Jet]
) -> tuple[tuple[Jet, Jet], tuple[Jet, Jet]]:
    sin, cos = sin_cos(*primals)
    minus_sin = sin.linear(jnp.negative)
    (tangent,) = tangents
    return (sin, cos), (_times_tangent(cos, tangent, sin), _times_tangent(minus_sin, tangent, sin))


def _times_tangent(slope: Jet, tangent: Jet, result: Jet) -> Jet:
    change = slope * replace(tangent, mix=result.mix)
    return replace(tangent, parts={index: change.parts[index] for index in result.parts})


def _sin_cos(z: Array) -> tuple[Array, Array]:
    """Taylor series in half the angle. XLA's own float64 sine takes one number at a time."""
    turns = jnp.round(z / (2 * pi))
    half = (jax.lax.optimization_barrier(z - turns * TURN_HEAD) - turns * TURN_TAIL) / 2
    sin = half * _alternating_series(half, first=1)
    cos = _alternating_series(half, first=0)
    # The divisor is one. XLA would repeat the series for each use of it, but not a division.
    one = sin * sin + cos * cos
    return 2 * sin * cos / one, (cos - sin) * (cos + sin) / one


def _alternating_series(x: Array, first: int) -> Array:
    """1/first! - x²/(first + 2)! + x⁴/(first + 4)! - ..."""
    total: Array | float = 0.0
    for n in range(first + SERIES_DEGREE, -1, -2):
        total = 1 / factorial(n) - total * (x * x)
    return jnp.asarray(total)
