import jax
import matplotlib
import matplotlib.pyplot as plt
import optax
import pytest
from hypothesis import settings

from pinnlib import MLP, train
from pinnlib.precision import precision

matplotlib.use("Agg")
settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture
def float64():
    with precision("float64"):
        yield


@pytest.fixture(scope="session")
def untrained():
    """A function that gives a problem's solution before any step."""

    def start(problem, network=None, **options):
        network = network or MLP((5, 4), initializer="lecun_bias")
        return train(problem, network, optax.sgd(0.0), steps=0, **options)

    return start


@pytest.fixture
def compilations():
    """The names of the functions that XLA compiles during the test."""
    names = []

    def listen(event, duration, **details):
        if event.endswith("backend_compile_duration"):
            names.append(details.get("fun_name"))

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield names
    jax.monitoring.unregister_event_duration_listener(listen)
