"""Device memory. Blocks are reused, since the driver's own calls are slow and wait for the GPU.

With one stream, a block is safe to hand out as soon as its storage dies: whatever uses it next is
queued behind whatever used it last.
"""

from __future__ import annotations

import gc
from typing import Any

from ..._core.devices import CUDA
from ..._core.errors import OutOfMemoryError
from ..._core.interpreter import dies_in_a_cycle
from ..._core.storage import Storage, storage_on
from ..tracing import note_allocation, tracers
from .driver import runtime

_SMALLEST = 512
Block = tuple[object, int]  # what keeps the memory alive, and its address


class Pool:
    """Blocks by size. It takes no lock, since a block can come back during a collection.

    It owns the blocks in use too. The driver's package frees memory from a weak reference's
    callback, which the collector calls for all that dies in a cycle, whatever a finalizer revives.
    """

    def __init__(self) -> None:
        self.idle: dict[int, list[Block]] = {}
        self.leased: dict[int, tuple[int, Block]] = {}  # each block in use and its size, by address

    def allocated(self) -> int:
        """The bytes in use."""
        return sum(size for size, _ in self.leased.copy().values())

    def cached(self) -> int:
        """The bytes kept for reuse."""
        return sum(size * len(blocks) for size, blocks in self.idle.copy().items())

    def take(self, size: int) -> int:
        """The address of a block of `size` bytes."""
        try:
            block = self.idle[size].pop()
        except (KeyError, IndexError):
            block = self._reserve(size)
        self.leased[block[1]] = size, block
        return block[1]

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

    def give_back(self, address: int) -> None:
        """Keep a block for reuse."""
        size, block = self.leased.pop(address)
        self.idle.setdefault(size, []).append(block)

    def empty(self) -> None:
        """Return the idle blocks to the driver."""
        if self.idle:
            self.idle.clear()
            runtime().release()


pool = Pool()


class _Lease:
    """Returns a block to the pool when its storage dies."""

    __slots__ = ("address", "heir")

    def __init__(self, address: int) -> None:
        self.address = address

    def __del__(self, give_back: Any = pool.give_back, in_cycle: Any = dies_in_a_cycle) -> None:
        if in_cycle(self):  # the storage may yet be used, so a new lease waits until it is freed
            self.heir = type(self)(self.address)
        else:
            give_back(self.address)


def allocate(nbytes: int) -> Storage:
    """A storage of unset bytes."""
    step = max(1 << nbytes.bit_length() >> 4, _SMALLEST)  # eight sizes to each doubling
    address = pool.take((max(nbytes, 1) + step - 1) & -step)
    storage = storage_on(_Lease(address), address, nbytes)
    if tracers:
        note_allocation(storage, CUDA)
    return storage
