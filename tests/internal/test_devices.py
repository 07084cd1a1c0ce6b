import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import pinnlib
from pinnlib import MLP, RAD, Box, CausalWeights, GaussNewton, Problem, Term, gallery, solve, train
from pinnlib._train import loop


def launch(*arguments):
    command = [sys.executable, Path(__file__).with_name("on_devices.py"), *map(str, arguments)]
    direct = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=direct)


def assert_shared_equals_alone(processes):
    try:
        for process in processes:
            found = json.loads(process.communicate(timeout=600)[0].splitlines()[-1])
            np.testing.assert_allclose(found["shared"]["numbers"], found["alone"]["numbers"], 1e-7)
            assert found["sums"] and (found["alone"]["devices"], found["shared"]["devices"]) == (
                1,
                4,
            )
    finally:
        for process in processes:
            process.kill()


def test_four_virtual_devices():
    assert_shared_equals_alone([launch()])


@pytest.mark.skipif(sys.platform == "win32", reason="JAX has no CPU collectives on Windows")
def test_two_processes_on_loopback():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    assert_shared_equals_alone([launch(process, port) for process in (0, 1)])


@pytest.mark.parametrize("optimizer", [optax.adam(1e-3), GaussNewton(scale_rows=True)])
def test_a_chunk_of_steps_never_calls_the_host(optimizer, monkeypatch):
    programs, compiled = [], loop.Loop.run

    def spied(*arguments):
        programs.append(programs[0] if programs else compiled.lower(*arguments).as_text())
        return compiled(*arguments)

    monkeypatch.setattr(loop.Loop, "run", spied)
    options = {"steps": 1, "points": {"pde": 20}, "rules": [RAD(), CausalWeights()]}
    train(gallery.convection().problem, MLP((3,)), optimizer, **options)
    assert "while" in programs[0] and not any(w in programs[0] for w in ("callback", "outfeed"))


def test_a_simulated_gpu_makes_other_choices_and_gets_the_same_numbers(monkeypatch, float64):
    span = Box(t=(0, 40))
    terms = {
        "swing": Term(span, lambda u, u_tt: u_tt + jnp.sin(u)),
        "start": Term(span.at(t=0), lambda u, u_t: (u - 1, u_t)),
    }
    t = np.random.default_rng(0).uniform(0, 40, 2**16 + 1)
    found = {}
    for backend in ("cpu", "gpu"):
        monkeypatch.setattr(jax, "default_backend", lambda name=backend: name)
        marched = solve(Problem(span, "u", terms), tolerance=1e-4)
        at = jax.jit(lambda t, marched=marched: marched(t=t)["u"])
        assert ("callback" in at.lower(t).as_text()) == (backend == "cpu")
        options = {"steps": 4, "points": {"swing": 512}, "rules": [RAD(2)], "dtype": "float64"}
        trained = train(marched.problem, MLP((3,)), optax.sgd(0.01), **options)
        found[backend] = np.append(at(t), trained.history.total)
    np.testing.assert_allclose(found["gpu"], found["cpu"], atol=1e-10)


def test_one_file_makes_the_choices_that_depend_on_the_device():
    files = Path(pinnlib.__file__).parent.rglob("*.py")
    asking = [
        file.name for file in files if re.search(r"default_backend\(\)[^}]", file.read_text())
    ]
    assert asking == ["platform.py"]


def test_a_bad_list_of_devices_is_refused():
    for devices in ([], 2, jax.devices() * 2):
        with pytest.raises(ValueError, match="distinct devices"):
            train(gallery.poisson().problem, MLP(), optax.sgd(0), steps=1, devices=devices)
