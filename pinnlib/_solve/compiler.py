"""Compilation in a thread of its own, since it cannot be stopped when the time is up."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from threading import Event

import jax

from .._methods.stages import Deadline

_has_begun = Event()  # some compilation, in this process


def may_be_compiled() -> bool:
    """Whether the network's programs might be at hand, in memory or in the user's cache."""
    return _has_begun.is_set() or bool(jax.config.jax_compilation_cache_dir)


def done_in_time(work: Callable[[], None], deadline: Deadline) -> bool:
    """Wait for it while there is time. After that it goes on unseen, and serves the next call."""
    _has_begun.set()
    if deadline.seconds is None:
        work()
        return True
    pool = ThreadPoolExecutor(1)
    job = pool.submit(copy_context().run, work)
    pool.shutdown(wait=False)
    try:
        job.result(max(deadline.left, 0))
    except TimeoutError:
        return False
    return True
