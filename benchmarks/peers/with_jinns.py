"""jinns in float64, with its natural gradient or its self-scaled Broyden optimiser."""

import time
import warnings
from functools import reduce
from itertools import pairwise
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import jinns
import numpy as np
import optax
from jax.experimental import io_callback
from jinns.validation import AbstractValidationModule

from .problems import FIRST_GUESS, RACES
from .timing import Stopwatch, serve

warnings.simplefilter("ignore")  # the ansatz holds the conditions that jinns would miss
WARMED_UP = ("burgers", "wave", "allen_cahn", "fisher", "klein_gordon")  # by Adam, before Broyden


def build(
    name: str, widths: tuple[int, ...], count: int, seed: int, fresh: bool, hard: bool = True
) -> Any:
    race, keys = RACES[name], jax.random.split(jax.random.key(seed), 3)
    names, timed, sizes = list(race.ranges), "t" in race.ranges, (len(race.ranges), *widths, 1)
    layers = [p for n, m in pairwise(sizes) for p in ((eqx.nn.Linear, n, m), (jnp.tanh,))]
    network, weights = jinns.nn.PINN_MLP.create(
        key=keys[0],
        eqx_list=tuple(layers[:-1]),
        eq_type="PDENonStatio" if timed else "PDEStatio",
        output_transform=(lambda x, n, _: race.ansatz(jnp, n, *x)) if hard else None,
    )
    params = jinns.parameters.Params(nn_params=weights, eq_params={"c": jnp.array(FIRST_GUESS)})

    class Equation(jinns.loss.PDENonStatio if timed else jinns.loss.PDEStatio):  # type: ignore[misc]
        def equation(self, point: Any, u: Any, params: Any) -> Any:
            along = lambda f, c: lambda x: jax.jvp(f, (x,), (jnp.eye(len(x))[names.index(c)],))[1]
            read = lambda suffix: reduce(along, suffix, lambda x: u(x, params))(point)
            return race.residual(jnp, read, params.eq_params.c, *point)

    lower, upper = zip(*(ends for c, ends in race.ranges.items() if c != "t"), strict=True)
    pool = 50 * count if fresh else count
    box = {"key": keys[1], "n": pool, "dim": len(lower), "min_pts": lower, "max_pts": upper}
    options: dict[str, Any] = {"init_params": params}
    if timed:
        batch = count if fresh else None
        data = jinns.data.CubicMeshPDENonStatio(
            tmin=0, tmax=1, ni=1, domain_batch_size=batch, **box
        )
        fitted = "both" if race.readings else "nn_params"
        mask = jinns.parameters.DerivativeKeysPDENonStatio.from_str(params, dyn_loss=fitted)
        seen = 1.0 if race.readings else None
        factors = jinns.loss.LossWeightsPDENonStatio(dyn_loss=1.0, observations=seen)
        loss = jinns.loss.LossPDENonStatio(
            u=network, dynamic_loss=Equation(), derivative_keys=mask, loss_weights=factors
        )
    else:
        data = jinns.data.CubicMeshPDEStatio(omega_batch_size=count if fresh else None, **box)
        factors = jinns.loss.LossWeightsPDEStatio(dyn_loss=1.0)
        loss = jinns.loss.LossPDEStatio(
            u=network, dynamic_loss=Equation(), params=params, loss_weights=factors
        )
    if race.readings:
        where, values = map(jnp.asarray, race.readings)
        options["obs_data"] = jinns.data.DataGeneratorObservations(
            key=keys[2], observed_pinn_in=where, observed_values=values
        )
    return options | {"data": data, "loss": loss, "verbose": False}


def watcher(lap: Any, every: int) -> Any:
    class Laps(AbstractValidationModule):
        call_every: int = eqx.field(kw_only=True, default=every)

        def __call__(self, params: Any) -> Any:
            return (
                self,
                io_callback(lap, jax.ShapeDtypeStruct((), bool), params),
                jnp.zeros(()),
                False,
            )

    return Laps()


def callback_value_fn(params: Any, batch: Any, loss: Any) -> Any:
    return loss.evaluate(params, batch)[0]


def callback_grad_fn(params: Any, batch: Any, loss: Any) -> Any:
    return jax.grad(callback_value_fn)(params, batch, loss)


def race(name: str, solver: str, seed: int, watch: Stopwatch) -> None:
    jax.config.update("jax_enable_x64", True)
    natural, inverse = solver.endswith("gradient"), RACES[name].readings is not None
    options = build(name, (20,) * 3, RACES[name].points, seed, fresh=natural)

    def predict(params: Any, points: np.ndarray) -> np.ndarray:
        """In NumPy, since JAX cannot be called from inside its own loop."""
        *hidden, weight, bias = map(np.asarray, jax.tree.leaves(params.nn_params))
        z = points
        for w, b in zip(hidden[::2], hidden[1::2], strict=True):
            z = np.tanh(z @ w.T + b)
        return RACES[name].ansatz(np, (z @ weight.T + bias)[:, 0], *points.T)

    def lap(params: Any) -> Any:
        unknown = float(np.asarray(params.eq_params.c)) if inverse else 1.0
        return np.bool_(watch.lap(lambda points: predict(params, points), unknown))

    if name in WARMED_UP and not natural:
        options["init_params"] = jinns.solve(n_iter=1000, optimizer=optax.adam(3e-3), **options)[0]
    if natural:
        optimizer = jinns.optimizers.vanilla_ngd(
            linesearch=optax.scale_by_backtracking_linesearch(
                30, decrease_factor=0.5, increase_factor=4
            ),
            eq_params_tx={
                "c": optax.adam(optax.exponential_decay(0.1, 200, 0.3)) if inverse else None
            },
        )
    else:
        optimizer = jinns.optimizers.scale_by_SSBroyden_family()
        name_of = jinns.solver.GetJinnsVariableName

        options["extra_optax_args_and_kwargs"] = {
            "value": name_of("train_loss_value"),
            "grad_pt": name_of("grads"),
            "grad_fn": callback_grad_fn,
            "value_fn": callback_value_fn,
            "batch": name_of("batch"),
            "loss": name_of("loss"),
        }
    jinns.solve(
        n_iter=100_000,
        optimizer=optimizer,
        validation=watcher(lap, 2 if natural else 20),
        **options,
    )


def step(name: str, widths: tuple[int, ...], count: int) -> float:
    options = build(name, widths, count, 0, fresh=False, hard=False)
    stamps: list[float] = []
    lap = lambda _: np.bool_(stamps.append(time.perf_counter()))  # type: ignore[func-returns-value]
    jinns.solve(n_iter=200, optimizer=optax.adam(1e-3), validation=watcher(lap, 20), **options)
    return float(1e3 * np.median(np.diff(stamps)) / 20)


if __name__ == "__main__":
    serve(race, step)
