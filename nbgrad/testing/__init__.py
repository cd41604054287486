"""Tools for testing code on tensors. `strategies` needs Hypothesis, and loads on first use."""

import importlib
from types import ModuleType

from .comparison import assert_close

__all__ = ["assert_close"]


def __getattr__(name: str) -> ModuleType:
    if name != "strategies":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.{name}")
