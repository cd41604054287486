"""Keep long graphs out of sight of Python's cyclic collector.

A graph has no cycle, yet the collector walks it again and again as it grows, which doubles the
time of a long simulation. Hidden objects are still freed by their reference counts.
"""

from __future__ import annotations

import ctypes
import functools
import gc
from collections.abc import Callable

from .binding import builtin_from
from .compiler import address_of

_SOURCE = f"""import numpy as np
from numba import types
from {__package__}.intrinsics import pointer
untrack = types.ExternalFunction("PyObject_GC_UnTrack", types.void(types.int64))
new_bool = types.ExternalFunction("PyBool_FromLong", types.int64(types.int64))
SIGNATURE = types.int64(types.int64, types.int64, types.int64)
def kernel(unused, objects, count):
    for k in range(count):
        untrack(pointer(objects, np.int64)[k])
    return new_bool(0)
"""


@functools.cache
def hider() -> Callable[..., object]:
    """A built-in that hides its arguments: nodes, and tuples that are not empty."""
    return builtin_from(address_of(_SOURCE), None)


def reveal(value: object) -> None:
    """Let the collector see a node again, since it may now be part of a cycle."""
    if not gc.is_tracked(value):
        ctypes.PYFUNCTYPE(None, ctypes.py_object)(("PyObject_GC_Track", ctypes.pythonapi))(value)
