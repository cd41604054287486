"""From generated source to the address of machine code, by way of the disk cache.

Numba is imported only to compile.
"""

from __future__ import annotations

import os
import threading
import time

from ..._core.interpreter import collector_paused, with_room
from .. import cache
from . import cache_key, object_code

statistics = {"compiled": 0, "loaded": 0, "compile_seconds": 0.0}
_addresses: dict[str, int] = {}
_lock = threading.RLock()
if hasattr(os, "register_at_fork"):  # a child must not inherit half a compilation
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


def _compile(source: str) -> bytes:
    started = time.perf_counter()
    uncovered = cache_key.uncovered_modules(source)
    assert not uncovered, f"a kernel calls {uncovered}: add it to cache_key.COMPILED_FILES"
    with collector_paused():
        payload = with_room(object_code.compile_source, source)
    statistics["compiled"] += 1
    statistics["compile_seconds"] += time.perf_counter() - started
    return payload


def address_of(source: str) -> int:
    """The address of the C function that `source` defines as `kernel`, with `SIGNATURE`."""
    if source not in _addresses:
        with _lock:
            if source not in _addresses:
                key = cache_key.key_of(source)
                payload = cache.load(key)
                if payload is None:
                    payload = _compile(source)
                    if cache_key.files_are_unchanged():
                        cache.store(key, payload)
                else:
                    statistics["loaded"] += 1
                _addresses[source] = object_code.link(payload, key)
    return _addresses[source]
