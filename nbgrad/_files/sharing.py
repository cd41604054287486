"""Which memory to write, so that tensors that overlap still do and nothing else is written."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .._check.aliases import owner_of
from .._core import dtypes
from .._core.layout import Layout, Shape, contiguous
from .._core.storage import Array, array_at


class Block(NamedTuple):
    """Elements to write once, and each tensor on them with its strides and its offset in bytes.

    The strides and offsets hold once the elements are laid out as `source._layout.compact()`.
    """

    source: Array
    views: list[tuple[Array, Shape, int]]


def _end(array: Array) -> int:
    return array._pointer + array._layout.nbytes


def _clusters(tensors: Sequence[Array]) -> Iterator[list[Array]]:
    """Runs of tensors in one storage whose ranges of addresses meet."""
    storages: dict[int, list[Array]] = {}
    for each in tensors:
        owner = owner_of(each._storage) if each._layout.numel else each
        storages.setdefault(id(owner), []).append(each)
    for members in storages.values():
        members.sort(key=lambda each: each._pointer)
        first, end = 0, _end(members[0])
        for position, each in enumerate(members):
            if position and each._pointer >= end:
                yield members[first:position]
                first = position
            end = max(end, _end(each))
        yield members[first:]


def _are_disjoint(parts: list[tuple[int, Layout]], start: int, end: int) -> bool:
    """Whether no byte is in two parts, as with the columns of a matrix."""
    if len(parts) == 1:
        return True
    taken = np.zeros(end - start, bool)
    for pointer, layout in parts:
        shape, steps = (*layout.shape, layout.dtype.itemsize), (*layout.byte_strides, 1)
        marks = np.ndarray(shape, bool, taken, pointer - start, steps)
        if marks.any():
            return False
        marks[...] = True
    return True


def _apart(members: list[Array], start: int, end: int, whole: bool) -> list[Block]:
    """A block for each different view, without its gaps. Empty if that would lose an overlap."""
    blocks: dict[object, Block] = {}
    for each in members:
        core = each._layout if whole else each._layout.unexpanded()
        if core.overlaps and not whole:
            return []
        source = each if core is each._layout else array_at(each._storage, core, each._pointer)
        identity = each._pointer, core.shape, core.strides, core.dtype
        sizes = zip(core.compact().strides, core.shape, each._layout.shape, strict=True)
        strides = tuple(step * (kept == n) for step, kept, n in sizes)
        blocks.setdefault(identity, Block(source, [])).views.append((each, strides, 0))
    parts = [(each.source._pointer, each.source._layout) for each in blocks.values()]
    return list(blocks.values()) if _are_disjoint(parts, start, end) else []


def blocks_of(tensors: Sequence[Array], whole: bool) -> Iterator[Block]:
    """The blocks that hold the tensors. With `whole`, repeated elements are written out."""
    for members in _clusters(tensors):
        start, end = members[0]._pointer, max(map(_end, members))
        aligned = not any((x._pointer - start) % x._layout.dtype.itemsize for x in members)
        covers = (x for x in members if x._layout.dense and x._layout.nbytes == end - start)
        source = next(covers, None) if aligned else None
        if source is None:
            if blocks := _apart(members, start, end, whole):
                yield from blocks
                continue
            storage = members[0]._storage
            start -= (start - storage.address) % dtypes.complex128.itemsize
            span = contiguous((end - start,), dtypes.uint8, members[0]._layout.device)
            source = array_at(storage, span, start)
        yield Block(source, [(x, x._layout.strides, x._pointer - start) for x in members])
