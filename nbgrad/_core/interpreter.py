"""Ways round two costs of CPython, for work that makes millions of calls and objects."""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

Result = TypeVar("Result")


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Hold off the cyclic collector, which would walk the same live objects again and again."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def with_room(function: Callable[..., Result], *args: Any) -> Result:
    """Call a function whose frames will lie in one chunk of memory.

    CPython keeps frames in chunks of 16 KiB, and maps and unmaps one at each call that crosses the
    end of the last. That can be a quarter of Numba's time. This frame claims half of a large chunk.
    """
    return function(*args)


with_room.__code__ = with_room.__code__.replace(co_stacksize=2**15)
