"""Device memory. Blocks are reused, since the driver's own calls are slow and wait for the GPU.

With one stream, a block is safe to hand out as soon as its storage dies: whatever uses it next is
queued behind whatever used it last.
"""

from __future__ import annotations

import gc
from typing import Any

from ..._core.devices import CUDA
from ..._core.errors import OutOfMemoryError
from ..._core.storage import Storage, storage_on
from ..tracing import note_allocation, tracers
from .driver import runtime

_SMALLEST = 512
Block = tuple[object, int]


class Pool:
    """Blocks by size. It takes no lock, since a block can come back during a collection."""

    def __init__(self) -> None:
        self.idle: dict[int, list[Block]] = {}
        self.leased: dict[int, int] = {}  # the size at each address in use

    def allocated(self) -> int:
        """The bytes in use."""
        return sum(self.leased.copy().values())

    def cached(self) -> int:
        """The bytes kept for reuse."""
        return sum(size * len(blocks) for size, blocks in self.idle.copy().items())

    def take(self, size: int) -> Block:
        """A block of `size` bytes."""
        try:
            block = self.idle[size].pop()
        except (KeyError, IndexError):
            block = self._reserve(size)
        self.leased[block[1]] = size
        return block

    def _reserve(self, size: int) -> Block:
        try:
            return runtime().reserve(size)
        except MemoryError:
            gc.collect()
            self.empty()
        try:
            return runtime().reserve(size)
        except MemoryError:
            raise OutOfMemoryError(
                f"CUDA out of memory: tried to allocate {size} bytes, while tensors hold "
                f"{self.allocated()}. Use smaller batches, or drop tensors and graphs that are "
                "no longer needed."
            ) from None

    def give_back(self, block: Block) -> None:
        """Keep a block for reuse."""
        self.idle.setdefault(self.leased.pop(block[1]), []).append(block)

    def empty(self) -> None:
        """Return the idle blocks to the driver."""
        if self.idle:
            self.idle.clear()
            runtime().release()


pool = Pool()


class _Lease:
    """Returns a block to the pool when its storage dies."""

    __slots__ = ("block",)

    def __init__(self, block: Block) -> None:
        self.block = block

    def __del__(self, give_back: Any = pool.give_back) -> None:
        give_back(self.block)


def allocate(nbytes: int) -> Storage:
    """A storage of unset bytes."""
    step = max(1 << nbytes.bit_length() >> 4, _SMALLEST)  # eight sizes to each doubling
    block = pool.take((max(nbytes, 1) + step - 1) & -step)
    storage = storage_on(_Lease(block), block[1], nbytes)
    if tracers:
        note_allocation(storage, CUDA)
    return storage
