"""Room on Python's own stack, for work that goes up and down it millions of times."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

Result = TypeVar("Result")


def with_room(function: Callable[..., Result], *args: Any) -> Result:
    """Call a function whose frames will lie in one chunk of memory.

    CPython keeps frames in chunks of 16 KiB, and maps and unmaps one at each call that crosses the
    end of the last. That can be a quarter of Numba's time. This frame claims half of a large chunk.
    """
    return function(*args)


with_room.__code__ = with_room.__code__.replace(co_stacksize=2**15)
