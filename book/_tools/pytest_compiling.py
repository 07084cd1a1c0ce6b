"""A pytest plug-in: tests of mechanics compile without LLVM's optimisations.

Such a program takes 40% less time to compile and two to five times as long to run, and these tests
hardly run theirs. Chapters have kernels of their own, with the settings that users have.
"""

from collections.abc import Iterator

import pytest

SETTING = "jax_disable_most_optimizations"
# These train for long, or judge the accuracy that users get, so they keep users' settings too.
OPTIMISED = (
    "tests/book/",
    "tests/fits/",
    "tests/patches/",
    "tests/solve/",
    "tests/verdict/test_diagnosis.py",
    "tests/verdict/test_fits.py",
    "tests/verdict/test_verdict.py",
)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "optimised: compile with the settings that users have")


@pytest.fixture(autouse=True)
def compile_quickly(request: pytest.FixtureRequest) -> Iterator[None]:
    import jax  # not before pytest_workers has made its settings

    test = request.node
    is_quick = not (test.nodeid.startswith(OPTIMISED) or test.get_closest_marker("optimised"))
    jax.config.update(SETTING, is_quick)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(SETTING.upper(), str(is_quick))  # for the test's own processes
        yield
    jax.config.update(SETTING, False)
