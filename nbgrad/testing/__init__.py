"""Tools for testing code on tensors. `check_op` and `strategies` load Hypothesis on first use."""

import importlib
from types import ModuleType

from .comparison import assert_close
from .properties import check_op

__all__ = ["assert_close", "check_op"]


def __getattr__(name: str) -> ModuleType:
    if name != "strategies":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.{name}")
