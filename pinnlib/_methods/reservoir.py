"""Echo state networks, which forecast a time series, and the measure of how far they see."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
from jax import Array
from numpy.typing import ArrayLike

from .._internal.chunks import require_room
from .._internal.inputs import real_array, real_number, whole_number
from .._internal.precision import precision
from .gauss_newton import lower_gram

BLOCK = 1000  # samples at a time, so that memory does not grow with the series
ESCAPED = 10.0  # standard deviations from the mean, past which a free run has left the attractor
_LEAST_VARIATION = 1e-12  # relative to its size; a variable that varies less is a constant
_LEAST_PENALTY = 4 * np.finfo(float).eps  # times the trace; a smaller one is lost in rounding

type Equation = Callable[[np.ndarray], ArrayLike]


class _Wiring(NamedTuple):
    """Unit i hears the units ``neighbours[:, i]``, and the input ``source[i]``."""

    neighbours: np.ndarray
    strengths: np.ndarray
    source: np.ndarray
    gain: np.ndarray
    bias: np.ndarray

    def advance(self, state: Array, sample: Array) -> Array:
        echo = sum(w * state[j] for j, w in zip(self.neighbours, self.strengths, strict=True))
        return jnp.tanh(echo + self.gain * sample[self.source] + self.bias)


def _features(state: Array) -> Array:
    """Every second unit is squared, since tanh alone is odd (Pathak et al., 2018)."""
    is_odd = jnp.arange(len(state)) % 2
    return jnp.append(jnp.where(is_odd, state * state, state), 1.0)


@dataclass(frozen=True)
class Reservoir:
    """An echo state network: r ← tanh(Wr + Wᵢₙu + b), with the forecast û = Wₒᵤₜ φ(r).

    W, Wᵢₙ and b are random and stay fixed. φ squares every second unit and appends a one. Only
    Wₒᵤₜ is fitted, by ridge regression. Each variable is first brought to zero mean and unit
    variance, so the settings do not depend on its units.

    Args:
        units: The length of r; at most 16,000.
        radius: The spectral radius of W, whose rows have ``degree`` positive entries.
        input_scale: Each unit hears one variable, with a weight uniform in ± this.
        bias: b is uniform in ± this.
        ridge: The penalty on ‖Wₒᵤₜ‖², against the mean squared error. Raise it for noisy data.
        washout: The samples that pass before r has forgotten its start, and is used.
    """

    units: int = 300
    radius: float = 0.4
    degree: int = 3
    input_scale: float = 0.5
    bias: float = 1.0
    ridge: float = 1e-12
    washout: int = 50

    def __post_init__(self) -> None:
        for name, least in {"units": 3, "degree": 1, "washout": 1}.items():
            object.__setattr__(self, name, whole_number(getattr(self, name), name, least))
        real_number(self.radius, "radius")
        real_number(self.input_scale, "input_scale", positive=True)
        real_number(self.bias, "bias")
        real_number(self.ridge, "ridge", positive=True)

    def fit(
        self,
        series: ArrayLike,
        *,
        equation: Equation | None = None,
        free_steps: int = 1000,
        rounds: int = 5,
        weight: float = 1.0,
        seed: int = 0,
    ) -> "Forecaster":
        """Fit the readout to predict each sample from those before it.

        With an ``equation`` Φ, the network is physics-informed (Doan, Polifke and Magri, 2020). It
        runs freely for ``free_steps`` past the data, and the residuals ûₙ₊₁ - Φ(ûₙ) of that run
        join the errors on the data. The paper minimises their sum by L-BFGS, through the loop.
        Here each of several ``rounds`` holds its run fixed, adds its residuals to those of earlier
        rounds, and solves the regression again.

        Args:
            series: Evenly spaced samples, shape (samples, variables) or (samples,).
            equation: Maps one state to the state one sample later, as u + Δt f(u) does.
            weight: Of a residual, against an error on the data.
        """
        data = _as_series(series, "series", self.washout + 2)
        if data.ndim != 2 or self.units < data.shape[1]:
            raise ValueError(
                f"series must have shape (samples, variables), with at most {self.units} variables "
                f"(one for each unit), not {data.shape}."
            )
        spread = _spread(data)
        with precision("float64"):
            require_room(self.units, self.units, "The regression's matrix", "Use fewer units.")
            wiring = self._wire(data.shape[1], whole_number(seed, "seed", least=0))
            model = Forecaster(self, wiring, np.empty(0), data.mean(axis=0), spread)
            scaled = model.standardised(data)
            sums, state = _regression_on(scaled, wiring, self.washout)
            model = copy.replace(model, readout=sums.solve(self.ridge))
            if equation is None:
                return model
            state = wiring.advance(state, scaled[-1])
            root = np.sqrt(real_number(weight, "weight", positive=True))
            for _ in range(whole_number(rounds, "rounds")):
                features, targets = _free_run(model, state, equation, free_steps)
                sums.add(root * features, root * targets)
                model = copy.replace(model, readout=sums.solve(self.ridge))
        return model

    def _wire(self, variables: int, seed: int) -> _Wiring:
        from scipy.sparse import coo_array, linalg  # slow to import

        rng = np.random.default_rng(seed)
        n = self.units
        neighbours = rng.integers(n, size=(self.degree, n))
        strengths = rng.random((self.degree, n))
        gain = rng.uniform(-1, 1, n) * self.input_scale
        bias = rng.uniform(-1, 1, n) * self.bias

        # W has no negative entry, so its rightmost eigenvalue gives its spectral radius.
        rows = np.tile(np.arange(n), self.degree)
        matrix = coo_array((strengths.ravel(), (rows, neighbours.ravel())), shape=(n, n))
        (largest,) = linalg.eigs(matrix, 1, which="LR", v0=np.ones(n), return_eigenvectors=False)
        strengths *= self.radius / abs(largest)
        return _Wiring(neighbours, strengths, np.arange(n) % variables, gain, bias)


@dataclass(frozen=True, eq=False)
class Forecaster:
    """A :class:`Reservoir` with its fitted ``readout``, shape (units + 1, variables)."""

    reservoir: Reservoir
    wiring: _Wiring = field(repr=False)
    readout: np.ndarray = field(repr=False)
    mean: np.ndarray = field(repr=False)
    spread: np.ndarray = field(repr=False)

    def forecast(self, past: ArrayLike, steps: int) -> np.ndarray:
        """The ``steps`` samples that follow ``past``, each fed back to predict the next.

        ``past`` has shape (samples, variables), with at least ``washout`` samples, or (starts,
        samples, variables) for several forecasts at once. The result has the same form.
        """
        data = _as_series(past, "past", self.reservoir.washout)
        if data.shape[-1] != len(self.mean):
            raise ValueError(f"past has {data.shape[-1]} variables, not {len(self.mean)}.")
        starts = self.standardised(data).reshape(-1, *data.shape[-2:])
        with precision("float64"):
            paths = _forecast(self.wiring, self.readout, starts, whole_number(steps, "steps"))
        future = self.mean + self.spread * np.asarray(paths)
        if np.ndim(past) <= 1:
            return future.ravel()
        return future.reshape(*data.shape[:-2], -1, len(self.mean))

    def standardised(self, data: np.ndarray) -> np.ndarray:
        return (data - self.mean) / self.spread


def horizon(
    forecast: ArrayLike, truth: ArrayLike, dt: float, exponent: float, limit: float = 0.2
) -> float | np.ndarray:
    """How many Lyapunov times pass before ‖forecast - truth‖ / rms ‖truth‖ first exceeds ``limit``.

    Both have shape (samples, variables), or (starts, samples, variables) for one horizon each.
    Samples are ``dt`` apart, and a Lyapunov time is 1 / ``exponent``. A forecast that never fails
    gets its whole length, which is then only a lower bound.
    """
    if np.shape(forecast) != np.shape(truth):
        raise ValueError(f"Shapes differ: {np.shape(forecast)} against {np.shape(truth)}.")
    truth = _as_series(truth, "truth", 1)
    size = np.sqrt(np.mean(np.sum(truth**2, axis=-1)))
    error = np.linalg.norm(np.reshape(forecast, truth.shape) - truth, axis=-1)
    good = error <= limit * size
    scale = real_number(dt, "dt", positive=True) * real_number(exponent, "exponent", positive=True)
    return scale * _count_until_false(good)


def _count_until_false(flags: np.ndarray) -> np.ndarray:
    """How many entries come before the first false one, along the last axis."""
    all_so_far = np.logical_and.accumulate(flags, axis=-1)
    return np.count_nonzero(all_so_far, axis=-1)


def _spread(data: np.ndarray) -> np.ndarray:
    """What each variable is divided by: its deviation, or for a constant, its size plus one."""
    deviation = data.std(axis=0)
    varies = deviation > _LEAST_VARIATION * np.abs(data).max(axis=0)
    return np.where(varies, deviation, np.abs(data[0]) + 1)


class _Sums:
    """The normal equations of the regression, gathered block by block."""

    def __init__(self, features: int, variables: int) -> None:
        self.gram = jnp.zeros((features, features))
        self.moments = jnp.zeros((features, variables))
        self.rows = 0

    def add(self, features: np.ndarray | Array, targets: np.ndarray) -> None:
        self.rows += len(features)
        # Rows of zeros add nothing, and whole blocks keep _gather from compiling for each length.
        features = _padded(features)
        targets = _padded(targets)
        self.gram, self.moments = _gather(self.gram, self.moments, features, targets)

    def solve(self, ridge: float) -> np.ndarray:
        matrix = np.array(self.gram)
        rounding = _LEAST_PENALTY * matrix.trace()
        matrix[np.diag_indices(len(matrix))] += max(ridge * self.rows, rounding)
        factor = scipy.linalg.cho_factor(matrix, lower=True)
        return scipy.linalg.cho_solve(factor, self.moments)


def _padded(rows: np.ndarray | Array) -> np.ndarray:
    """``rows``, followed by zeros up to a whole number of blocks."""
    missing = -len(rows) % BLOCK
    return np.pad(rows, ((0, missing), (0, 0)))


def _regression_on(series: np.ndarray, wiring: _Wiring, washout: int) -> tuple[_Sums, Array]:
    """The sums for predicting each sample after the washout, and the state before the last."""
    samples, variables = series.shape
    units = len(wiring.bias)
    sums = _Sums(units + 1, variables)
    state, _ = _listen(wiring, jnp.zeros(units), series[:washout])
    for first in range(washout, samples - 1, BLOCK):
        block = series[first : first + BLOCK + 1]
        state, features = _listen(wiring, state, block[:-1])
        sums.add(features, targets=block[1:])
    return sums, state


@jax.jit
def _gather(gram: Array, moments: Array, features: Array, targets: Array) -> tuple[Array, Array]:
    rows = jax.lax.optimization_barrier(features.T)
    return gram + lower_gram(rows), moments + rows @ targets


@jax.jit
def _listen(wiring: _Wiring, state: Array, samples: Array) -> tuple[Array, Array]:
    """The last state, and the features after each sample."""

    def step(state: Array, sample: Array) -> tuple[Array, Array]:
        state = wiring.advance(state, sample)
        return state, _features(state)

    return jax.lax.scan(step, state, samples)


@partial(jax.jit, static_argnames="steps")
def _speak(wiring: _Wiring, readout: Array, state: Array, steps: int) -> tuple[Array, Array]:
    """Each sample of a free run, and the features that follow from it."""

    def step(state: Array, _: None) -> tuple[Array, tuple[Array, Array]]:
        sample = _features(state) @ readout
        state = wiring.advance(state, sample)
        return state, (sample, _features(state))

    _, (samples, features) = jax.lax.scan(step, state, length=steps)
    return samples, features


@partial(jax.jit, static_argnames="steps")
def _forecast(wiring: _Wiring, readout: Array, starts: Array, steps: int) -> Array:
    def one(past: Array) -> Array:
        state, _ = _listen(wiring, jnp.zeros_like(wiring.bias), past)
        samples, _ = _speak(wiring, readout, state, steps)
        return samples

    return jax.vmap(one)(starts)


def _free_run(
    model: Forecaster, state: Array, equation: Equation, steps: int
) -> tuple[np.ndarray, np.ndarray]:
    """The features along a free run, and what the equation says that each should predict."""
    steps = whole_number(steps, "free_steps")
    samples, features = _speak(model.wiring, model.readout, state, steps)
    path = np.asarray(samples)
    on_attractor = np.abs(path).max(axis=1) < ESCAPED
    kept = int(_count_until_false(on_attractor))
    path = path[:kept]
    following = [equation(sample) for sample in model.mean + model.spread * path]
    targets = real_array(following, "The result of equation")
    if targets.size != path.size:
        raise ValueError(f"equation must return shape {path.shape[1:]}, not {targets.shape[1:]}.")
    return np.asarray(features)[:kept], model.standardised(targets.reshape(path.shape))


def _as_series(values: ArrayLike, what: str, least: int) -> np.ndarray:
    data = real_array(values, what)
    if data.ndim < 2:
        data = data.reshape(-1, 1)
    if data.shape[-2] < least:
        raise ValueError(
            f"{what} has {data.shape[-2]} samples and needs at least {least}. Its shape is "
            f"{data.shape}, and should be (samples, variables)."
        )
    return data
