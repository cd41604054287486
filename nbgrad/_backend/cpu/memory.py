"""Host memory. Large blocks are reused, since page faults cost as much as arithmetic."""

from __future__ import annotations

import ctypes
import itertools
import os
import sys
from typing import Any

import numpy as np

from ..._core.devices import CPU
from ..._core.interpreter import dies_in_a_cycle
from ..._core.layout import Layout
from ..._core.storage import Storage
from ..tracing import note_allocation, tracers

SMALL = 4096
_CHOSEN = os.environ.get("NBGRAD_POOL_MIB") or "1024"
if not _CHOSEN.isdecimal():
    raise ValueError(f"NBGRAD_POOL_MIB must be a whole number; got {_CHOSEN!r}")
POOL_CAP = int(_CHOSEN) * 2**20  # bytes of idle blocks
_CACHE_LINE, _PAGE = 64, 4096

_SMALL_TYPES = [ctypes.c_char * (64 * lines) for lines in range(1, SMALL // 64 + 2)]
_ADDRESS_SPACE: Any = (ctypes.c_char * (sys.maxsize - 1)).from_address(1)
_address_of = ctypes.addressof
_serial = itertools.count()


class Pool:
    """Idle blocks by size. It takes no lock, since a block can come back during a collection."""

    def __init__(self) -> None:
        self.idle: dict[int, list[tuple[np.ndarray, int]]] = {}
        self.idle_bytes = 0

    def take(self, size: int) -> tuple[np.ndarray, int]:
        """A block of `size` bytes, and its address."""
        try:
            block = self.idle[size].pop()
        except (KeyError, IndexError):
            return self._make(size)
        self.idle_bytes -= size
        return block

    def _make(self, size: int) -> tuple[np.ndarray, int]:
        slack = _PAGE if size > 16 * _PAGE else _CACHE_LINE
        try:
            memory = np.empty(size + slack, np.uint8)
        except MemoryError:
            if not self.idle_bytes:
                raise RuntimeError(f"not enough memory: tried to allocate {size} bytes") from None
            self.shrink(0)
            return self._make(size)
        # Blocks that begin at the same place in a page compete for the same cache sets.
        start = next(_serial) * 17 * _CACHE_LINE
        address = memory.ctypes.data
        return memory, address + (start - address) % slack

    def give_back(self, size: int, block: tuple[np.ndarray, int]) -> None:
        """Keep a block for reuse, and drop others to stay under the cap."""
        if size <= POOL_CAP:
            if self.idle_bytes + size > POOL_CAP:
                self.shrink(POOL_CAP - size)
            self.idle.setdefault(size, []).append(block)
            self.idle_bytes += size

    def shrink(self, limit: int) -> None:
        """Free idle blocks, those of the sizes first seen first, down to `limit` bytes."""
        for size in list(self.idle):
            if self.idle_bytes <= limit:
                return
            self.idle.pop(size, None)
            self.idle_bytes = sum(n * len(blocks) for n, blocks in list(self.idle.items()))
        self.idle_bytes = 0


pool = Pool()


class _Lease:
    """Returns a block to the pool when its storage dies."""

    __slots__ = ("block", "heir", "size")
    block: tuple[np.ndarray, int]
    size: int

    def __del__(self, give_back: Any = pool.give_back, in_cycle: Any = dies_in_a_cycle) -> None:
        if in_cycle(self):  # the storage may yet be used, so a new lease waits until it is freed
            self.heir = heir = type(self)()
            heir.size, heir.block = self.size, self.block
        else:
            give_back(self.size, self.block)


def allocate(nbytes: int) -> Storage:
    """A storage of unset bytes."""
    storage = Storage()
    if nbytes <= SMALL:
        memory = storage.memory = _SMALL_TYPES[nbytes >> 6]()
        storage.address = _address_of(memory)
    else:
        step = 1 << (nbytes.bit_length() - 4)  # eight sizes to each doubling
        size = (nbytes + step - 1) & -step
        block = pool.take(size)
        lease = storage.memory = _Lease()
        lease.size, lease.block = size, block
        storage.address = block[1]
    storage.nbytes = nbytes
    storage.version = storage.unseen = 0
    storage.log = storage.guard = None
    if tracers:
        note_allocation(storage, CPU)
    return storage


def read(layout: Layout, pointer: int) -> np.ndarray:
    """A NumPy view of memory that the caller keeps alive."""
    if not layout.numel:
        return np.empty(layout.shape, layout.dtype.numpy)
    dtype = layout.dtype.numpy
    return np.ndarray(layout.shape, dtype, _ADDRESS_SPACE, pointer - 1, layout.byte_strides)


def write(layout: Layout, pointer: int, values: Any) -> None:
    """Set elements from host values."""
    read(layout, pointer)[...] = values
