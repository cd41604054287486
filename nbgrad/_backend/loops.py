"""What a kernel is asked to do, and the loop nest that covers its operands."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from .._core.devices import device
from .._core.layout import Layout, Shape
from .._scalar.expr import Expr

# A launch takes one value per operand: an address, a number or a counter's first value.
Launch = Callable[..., None]

# An operand on this device has no memory: each element's value is its own offset.
COUNTER = device("cpu")
COUNTER.type = "counter"


class Input(NamedTuple):
    """A symbol, and the layout that it is read from. None stands for a number."""

    symbol: Expr
    layout: Layout | None


class Output(NamedTuple):
    """An expression, and where it goes: to a layout, or over the input at some position."""

    value: Expr
    target: Layout | int


class Loop(NamedTuple):
    """Sizes, and each operand's steps, innermost dimension first. There are at least two."""

    sizes: list[int]
    steps: list[list[int]]


def steps_of(layout: Layout | None, shape: Shape) -> Shape:
    """How far an operand's value moves along each dimension of `shape`."""
    if layout is None:
        return (0,) * len(shape)
    layout = layout.broadcast_to(shape)
    return layout.strides if layout.device is COUNTER else layout.byte_strides


def memory_order(shape: Shape, steps: Shape) -> list[int]:
    """The dimensions that move, innermost first, for an operand with these steps."""
    dims = [dim for dim in reversed(range(len(shape))) if shape[dim] != 1]
    return sorted(dims, key=lambda dim: steps[dim] or float("inf"))


def make_loop(shape: Shape, steps: Sequence[Shape], order: Sequence[int]) -> Loop:
    """Nest the dimensions in `order`, and merge neighbours that every operand allows."""
    sizes: list[int] = []
    merged: list[list[int]] = [[] for _ in steps]
    for dim in order:
        if shape[dim] == 1:
            continue
        pairs = list(zip(merged, steps, strict=True))
        if sizes and all(new[dim] == old[-1] * sizes[-1] for old, new in pairs):
            sizes[-1] *= shape[dim]
            continue
        sizes.append(shape[dim])
        for old, new in pairs:
            old.append(new[dim])
    missing = max(2 - len(sizes), 0)
    return Loop(sizes + [1] * missing, [each + [0] * missing for each in merged])


def transposed(layout: Layout) -> Layout:
    """The same matrices, with rows and columns exchanged."""
    (*batch, m, n), (*steps, down, across) = layout.shape, layout.strides
    return layout.restride((*batch, n, m), (*steps, across, down))
