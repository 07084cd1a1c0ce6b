import jax
import matplotlib
import matplotlib.pyplot as plt
import pytest
from hypothesis import settings

import pinnlib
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
        network = network or pinnlib.MLP((5, 4), initializer="lecun_bias")
        return pinnlib.untrained(problem, network, **options)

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
