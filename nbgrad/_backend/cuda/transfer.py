"""Copies between the host and the device. Each waits for the work queued before it."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._core.layout import Layout
from .driver import runtime
from .memory import allocate
from .plans import plan_copy


def _on(data: np.ndarray, layout: Layout) -> np.ndarray:
    return np.ndarray(layout.shape, layout.dtype.numpy, data, 0, layout.byte_strides)


def read(layout: Layout, pointer: int) -> np.ndarray:
    """A copy of the values, on the host."""
    if not layout.numel:
        return np.empty(layout.shape, layout.dtype.numpy)
    if layout.nbytes > 4096 + 2 * layout.numel * layout.dtype.itemsize:  # mostly gaps
        packed = layout.compact()
        scratch = allocate(packed.nbytes)
        plan_copy(layout, packed)(pointer, scratch.address)
        return read(packed, scratch.address)
    return _on(runtime().download(pointer, layout.nbytes), layout)


def write(layout: Layout, pointer: int, values: Any) -> None:
    """Set elements from host values."""
    if not layout.numel:
        return
    if not layout.dense:
        packed = layout.compact()
        scratch = allocate(packed.nbytes)
        write(packed, scratch.address, values)
        plan_copy(packed, layout)(scratch.address, pointer)
        return
    data = np.empty(layout.nbytes, np.uint8)
    _on(data, layout)[...] = values
    runtime().upload(pointer, data)
