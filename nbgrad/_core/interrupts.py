"""Work that Ctrl-C must not cut in half."""

from __future__ import annotations

import importlib
import signal
import sys
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from .locks import delaying_fork

Result = TypeVar("Result")


def uninterrupted(function: Callable[..., Result], *args: Any) -> Result:
    """Call a function, and hold back one Ctrl-C until it ends. A second goes through at once."""
    handler = signal.getsignal(signal.SIGINT)
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        return function(*args)
    held: list[Any] = []

    def hold(number: int, frame: Any) -> None:
        if held:
            handler(*held.pop())
        else:
            held.append((number, frame))

    try:
        signal.signal(signal.SIGINT, hold)
        return function(*args)
    finally:
        if signal.getsignal(signal.SIGINT) is hold:
            signal.signal(signal.SIGINT, handler)
        if held:
            handler(*held.pop())


def import_whole(name: str) -> Any:
    """Import a module at its first use. A package that is left half imported never recovers."""
    if name in sys.modules:
        return importlib.import_module(name)  # waits, if another thread is still importing it
    with delaying_fork():
        return uninterrupted(importlib.import_module, name)
