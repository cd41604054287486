"""Looking at the graph, and choosing what a write to a value that it has saved does."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from .._core.lookup import serve as _serve
from .._core.state import PRESERVE, checked_mode
from .._graph import gate
from .._graph.nodes import Node
from .._graph.tensor import Tensor, as_tensor_argument
from ._drawing import Drawing, draw
from .grad_mode import _Switch

__all__ = [
    "Drawing",
    "Node",
    "allow_mutation_on_saved_tensors",
    "draw",
    "increment_version",
    "inplace_mode",
]
_serve(__name__)


class inplace_mode(_Switch):
    """Choose, for a block or a function, what a write to a saved value does.

    "raise": backward raises, if it needs the value.
    "at_write": the write raises, before the value is lost.
    "preserve": the value is copied first, and the gradient is right.

    The environment variable `NBGRAD_INPLACE` sets the default.
    """

    def __init__(self, mode: str) -> None:
        super().__init__()
        self.mode = checked_mode(mode, "mode")

    def _settings(self) -> dict[str, Any]:
        return {"mode": self.mode, "mode_chosen": True}


def increment_version(tensor: Tensor | Iterable[Tensor]) -> None:
    """Tell the checker of a write that it cannot see, such as one through `data_ptr()`.

    Call it before the write, so that preserve mode can copy the old values.
    """
    for each in [tensor] if isinstance(tensor, Tensor) else tensor:
        gate.announce(as_tensor_argument(each, "increment_version", "tensor"), "increment_version")


def allow_mutation_on_saved_tensors() -> inplace_mode:
    """Return `inplace_mode("preserve")`, under which any in-place program gets its gradient."""
    return inplace_mode(PRESERVE)
