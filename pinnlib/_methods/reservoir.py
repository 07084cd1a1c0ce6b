"""Echo state networks, which forecast a time series, and the measure of how far they see."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
from jax import Array

from .._internal.inputs import real_array, real_number, whole_number
from .._internal.precision import precision
from .._train.objective import require_room
from .gauss_newton import lower_gram

BLOCK = 1000  # samples at a time, so that memory does not grow with the series
ESCAPED = 10.0  # standard deviations from the mean, past which a free run has left the attractor


class _Wiring(NamedTuple):
    """Unit i hears the units ``neighbours[:, i]``, and the input ``source[i]``."""

    neighbours: Any
    strengths: Any
    source: Any
    gain: Any
    bias: Any

    def advance(self, state: Array, sample: Array) -> Array:
        echo = sum(w * state[j] for j, w in zip(self.neighbours, self.strengths, strict=True))
        return jnp.tanh(echo + self.gain * sample[self.source] + self.bias)


def _features(state: Array) -> Array:
    """Every second unit is squared, since tanh alone is odd (Pathak et al., 2018)."""
    return jnp.append(jnp.where(jnp.arange(len(state)) % 2, state * state, state), 1.0)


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
        for name in ("radius", "input_scale", "bias", "ridge"):
            real_number(getattr(self, name), name, positive=name in ("input_scale", "ridge"))

    def fit(
        self,
        series: Any,
        *,
        equation: Callable[[np.ndarray], Any] | None = None,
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
        spread = data.std(axis=0)
        spread = np.where(spread > 1e-12 * np.abs(data).max(axis=0), spread, np.abs(data[0]) + 1)
        with precision("float64"):
            require_room(self.units, self.units, "The regression's matrix", "Use fewer units.")
            wiring = self._wire(data.shape[1], whole_number(seed, "seed", least=0))
            model = Forecaster(self, wiring, np.empty(0), data.mean(axis=0), spread)
            sums, state = _Sums(self.units + 1, data.shape[1]), jnp.zeros(self.units)
            scaled = model.standardised(data)
            state = _listen(wiring, state, scaled[: self.washout])[0]
            for first in range(self.washout, len(data) - 1, BLOCK):
                block = scaled[first : first + BLOCK + 1]
                state, features = _listen(wiring, state, block[:-1])
                sums.add(features, block[1:])
            model = replace(model, readout=sums.solve(self.ridge))
            if equation is None:
                return model
            state = wiring.advance(state, scaled[-1])
            root = np.sqrt(real_number(weight, "weight", positive=True))
            for _ in range(whole_number(rounds, "rounds")):
                features, targets = _free_run(model, state, equation, free_steps)
                sums.add(root * features, root * targets)
                model = replace(model, readout=sums.solve(self.ridge))
        return model

    def _wire(self, variables: int, seed: int) -> _Wiring:
        from scipy.sparse import coo_array, linalg  # slow to import

        rng, n = np.random.default_rng(seed), self.units
        neighbours, strengths = rng.integers(n, size=(self.degree, n)), rng.random((self.degree, n))
        entries = (np.tile(np.arange(n), self.degree), neighbours.ravel())
        matrix = coo_array((strengths.ravel(), entries), shape=(n, n))
        (largest,) = linalg.eigs(matrix, 1, which="LR", v0=np.ones(n), return_eigenvectors=False)
        gain, bias = rng.uniform(-1, 1, (2, n)) * [[self.input_scale], [self.bias]]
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

    def forecast(self, past: Any, steps: int) -> np.ndarray:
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
        return future.reshape(*data.shape[:-2], -1, *[len(self.mean)] * (np.ndim(past) > 1))

    def standardised(self, data: np.ndarray) -> np.ndarray:
        return (data - self.mean) / self.spread


def horizon(forecast: Any, truth: Any, dt: float, exponent: float, limit: float = 0.2) -> Any:
    """How many Lyapunov times pass before ‖forecast - truth‖ / rms ‖truth‖ first exceeds ``limit``.

    Both have shape (samples, variables), or (starts, samples, variables) for one horizon each.
    Samples are ``dt`` apart, and a Lyapunov time is 1 / ``exponent``. A forecast that never fails
    gets its whole length, which is then only a lower bound.
    """
    if np.shape(forecast) != np.shape(truth):
        raise ValueError(f"Shapes differ: {np.shape(forecast)} against {np.shape(truth)}.")
    truth = _as_series(truth, "truth", 1)
    size = np.sqrt(np.mean(np.sum(truth**2, axis=-1)))
    good = np.linalg.norm(np.reshape(forecast, truth.shape) - truth, axis=-1) <= limit * size
    scale = real_number(dt, "dt", positive=True) * real_number(exponent, "exponent", positive=True)
    return scale * np.cumprod(good, axis=-1).sum(axis=-1)


class _Sums:
    """The normal equations of the regression, gathered block by block."""

    def __init__(self, features: int, variables: int) -> None:
        self.gram, self.moments = jnp.zeros((features, features)), jnp.zeros((features, variables))
        self.rows = 0

    def add(self, features: Any, targets: Any) -> None:
        self.rows += len(features)
        padded = (np.pad(a, ((0, -len(a) % BLOCK), (0, 0))) for a in (features, targets))
        self.gram, self.moments = _gather(self.gram, self.moments, *padded)

    def solve(self, ridge: float) -> np.ndarray:
        matrix = np.array(self.gram)
        rounding = 4 * np.finfo(float).eps * matrix.trace()  # a smaller penalty would be lost
        matrix[np.diag_indices(len(matrix))] += max(ridge * self.rows, rounding)
        return scipy.linalg.cho_solve(scipy.linalg.cho_factor(matrix, lower=True), self.moments)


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

    return jax.lax.scan(step, state, length=steps)[1]


@partial(jax.jit, static_argnames="steps")
def _forecast(wiring: _Wiring, readout: Array, starts: Array, steps: int) -> Array:
    def one(past: Array) -> Array:
        state = _listen(wiring, jnp.zeros_like(wiring.bias), past)[0]
        return _speak(wiring, readout, state, steps)[0]

    return jax.vmap(one)(starts)


def _free_run(
    model: Forecaster, state: Array, equation: Callable[[np.ndarray], Any], steps: int
) -> tuple[np.ndarray, np.ndarray]:
    """The features along a free run, and what the equation says that each should predict."""
    run = _speak(model.wiring, model.readout, state, whole_number(steps, "free_steps"))
    path, features = map(np.asarray, run)
    path = path[: np.cumprod(np.abs(path).max(axis=1) < ESCAPED).sum()]
    following = [equation(sample) for sample in model.mean + model.spread * path]
    targets = real_array(following, "The result of equation")
    if targets.size != path.size:
        raise ValueError(f"equation must return shape {path.shape[1:]}, not {targets.shape[1:]}.")
    return features[: len(path)], model.standardised(targets.reshape(path.shape))


def _as_series(values: Any, what: str, least: int) -> np.ndarray:
    data = real_array(values, what)
    data = data.reshape(-1, 1) if data.ndim < 2 else data
    if data.shape[-2] < least:
        raise ValueError(
            f"{what} has {data.shape[-2]} samples and needs at least {least}. Its shape is "
            f"{data.shape}, and should be (samples, variables)."
        )
    return data
