"""What nbgrad knows of CPython's collector and frames."""

from __future__ import annotations

import contextlib
import gc
import os
import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

Result = TypeVar("Result")

# In a `__del__`, whether the collector called it. The collector calls the finalizers of a cycle in
# any order, so another of them may still use the object, or keep it alive for good.
dies_in_a_cycle = gc.is_finalized

_pausing: set[int] = set()  # the threads that have switched the collector off


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Hold off the cyclic collector, which would walk the same live objects again and again."""
    if not gc.isenabled():
        yield
        return
    try:
        _pausing.add(threading.get_ident())
        gc.disable()
        yield
    finally:
        gc.enable()
        _pausing.discard(threading.get_ident())


def _end_pauses_of_other_threads() -> None:
    """A forked child has none of the threads that would have switched the collector on again."""
    if _pausing - {threading.get_ident()}:
        _pausing.clear()
        gc.enable()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_end_pauses_of_other_threads)


def with_room(function: Callable[..., Result], *args: Any) -> Result:
    """Call a function whose frames will lie in one chunk of memory.

    CPython keeps frames in chunks of 16 KiB, and maps and unmaps one at each call that crosses the
    end of the last. That can be a quarter of Numba's time. This frame claims half of a large chunk.
    """
    return function(*args)


with_room.__code__ = with_room.__code__.replace(co_stacksize=2**15)
