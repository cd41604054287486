"""cuDNN, which nbgrad never uses. The flags can be set, and do nothing."""

import contextlib
from collections.abc import Iterator
from typing import Any

__all__ = [
    "allow_tf32",
    "benchmark",
    "deterministic",
    "enabled",
    "flags",
    "is_available",
    "version",
]

enabled = benchmark = deterministic = allow_tf32 = False


def is_available() -> bool:
    """Return False."""
    return False


def version() -> None:
    """Return None, as PyTorch does without cuDNN."""


@contextlib.contextmanager
def flags(*args: Any, **settings: Any) -> Iterator[None]:
    """Run a block as it is: the flags would do nothing."""
    yield
