# Written by tools/write_stubs.py: run `make stubs` instead of editing it.
# mypy: disable-error-code="misc, override"

from nbgrad.nn.modules.module import Module
from typing import Any

class Configured(Module):
    """The base of the modules that `layer` makes."""
    def _configure(self, **settings: Any) -> None:
        ...
    def extra_repr(self) -> str:
        """Return the settings, leaving out `inplace` unless it is on."""
