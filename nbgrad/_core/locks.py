"""Locks that a forked child can take, though the thread that held one does not exist there."""

from __future__ import annotations

import os
import weakref
from typing import Any, TypeVar

Lock = TypeVar("Lock")

_locks: weakref.WeakSet[Any] = weakref.WeakSet()


def freed_by_fork(lock: Lock) -> Lock:
    """Return a `threading.Lock` or `RLock`, which will be free in every forked child."""
    _locks.add(lock)
    return lock


def _free_all() -> None:
    for lock in _locks:
        if lock.acquire(blocking=False):  # free, or an RLock that this thread has yet to release
            lock.release()
        else:
            lock._at_fork_reinit()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_free_all)
