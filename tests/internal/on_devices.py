"""Run by test_devices: ``on_devices.py [PROCESS PORT]`` prints results as JSON."""

import json
import sys

import jax

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 2 if sys.argv[1:] else 4)
if sys.argv[1:]:
    jax.distributed.initialize(f"127.0.0.1:{sys.argv[2]}", 2, int(sys.argv[1]))

import optax  # noqa: E402

from pinnlib import MLP, RAD, GaussNewton, NTKWeights, gallery, study, train  # noqa: E402
from pinnlib._train import loop  # noqa: E402

PROBLEM, NETWORK = gallery.burgers(0.1).problem, MLP((5, 5))
programs, compiled = [], loop.Loop.run


def run(seed=0, optimizer=None, **options):
    options |= {"steps": 8, "points": {"pde": 101}, "seed": seed}
    return train(PROBLEM, NETWORK, optimizer or optax.adam(1e-2), **options)


def results(**options):
    runs = [
        run(rules=[RAD(period=3), NTKWeights(2)], **options),
        run(optimizer=GaussNewton(scale_rows=True), max_seconds=1000, **options),
    ]
    value = lambda solution: float(solution(t=0.5, x=0.3)["u"])
    measures = {"u": value, "device": lambda _: next(iter(jax.numpy.ones(1).devices())).id}
    table = study(run, measures, seeds=5, **options)
    numbers = [n for s in runs for n in (*s.history.total, value(s))] + [*table.values("u")]
    return {"numbers": numbers, "devices": len(set(table.values("device")))}


def spied(self, *arguments):
    if self.objective.placement and not programs:
        programs.append(compiled.lower(self, *arguments).compile().compiled.as_text())
    return compiled(self, *arguments)


loop.Loop.run = spied
shared = results(devices=jax.devices())
print(json.dumps({"alone": results(), "shared": shared, "sums": "all-reduce" in programs[0]}))
