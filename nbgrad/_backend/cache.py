"""Compiled code on disk. A bad or missing entry costs a recompile and nothing else."""

from __future__ import annotations

import contextlib
import hashlib
import os
import threading
from pathlib import Path


def folder() -> Path:
    """Where entries are kept."""
    if chosen := os.environ.get("NBGRAD_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "nbgrad")


def _seal(key: str, payload: bytes) -> bytes:
    # The key is hashed in, so that a whole entry under the wrong name is refused too.
    return hashlib.sha256(key.encode() + payload).digest()


def load(key: str) -> bytes | None:
    """The payload stored under `key`, if it is there and whole."""
    try:
        entry = (folder() / key).read_bytes()
    except OSError:
        return None
    return entry[32:] if entry[:32] == _seal(key, entry[32:]) else None


def store(key: str, payload: bytes) -> None:
    """Write an entry by renaming, so that no process ever sees half of one."""
    draft = folder() / f"{key}.{os.getpid()}.{threading.get_ident()}.tmp"
    try:
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        draft.write_bytes(_seal(key, payload) + payload)
        draft.replace(folder() / key)
    except OSError:
        with contextlib.suppress(OSError):
            draft.unlink()
