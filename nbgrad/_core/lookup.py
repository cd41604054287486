"""What a public module does when it is asked for a name that it does not hold."""

from __future__ import annotations

import importlib
import pkgutil
import sys
from typing import Any


def submodules(module_name: str) -> list[str]:
    """The public modules and packages directly inside a package, imported or not."""
    found = pkgutil.iter_modules(getattr(sys.modules[module_name], "__path__", []))
    return [each.name for each in found if not each.name.startswith("_")]


def serve(module_name: str) -> None:
    """Make a module import each public submodule at its first use, and list them in `dir`."""
    module = sys.modules[module_name]

    def __getattr__(name: str) -> Any:
        if not name.startswith("_") and name in submodules(module_name):
            return importlib.import_module(f"{module_name}.{name}")
        raise AttributeError(f"module {module_name!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*vars(module), *submodules(module_name)})

    # Set from here, they do not make a type checker accept every name.
    vars(module).update(__getattr__=__getattr__, __dir__=__dir__)
