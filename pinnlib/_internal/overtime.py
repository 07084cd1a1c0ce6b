"""A way to drop work on the host that runs longer than was foreseen."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_IS_LATE: ContextVar[Callable[[], bool]] = ContextVar("is_late", default=lambda: False)


class Overtime(Exception):
    """The time is up, and the work in hand is lost."""


@contextmanager
def dropped_when(is_late: Callable[[], bool]) -> Iterator[None]:
    """End the block, with no error, at the first ``require_time`` after it has become late."""
    token = _IS_LATE.set(is_late)
    try:
        yield
    except Overtime:
        pass
    finally:
        _IS_LATE.reset(token)


def require_time() -> None:
    """Loops that can take seconds call this at each turn."""
    if _IS_LATE.get()():
        raise Overtime
