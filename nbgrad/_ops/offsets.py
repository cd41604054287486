"""From index tensors and masks to regions. Every index is checked before it is used."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .._backend.launch import any_true, counter, identity, read, run_map, scatter
from .._backend.loops import check_devices
from .._core import dtypes
from .._core.devices import CPU
from .._core.layout import Layout, Shape, broadcast_shape, contiguous
from .._core.storage import Array, Region, array_at
from .._graph.tensor import Tensor, empty
from .._scalar.expr import Expr
from .._scalar.op import cast
from .._scalar.ops.logic import where
from .basic import computed, filled, from_host


def _outside(index: Expr, low: Expr, size: Expr) -> Expr:
    return (index < low) | (index >= size)


def _advance(offset: Expr, index: Expr, size: Expr, step: Expr) -> Expr:
    index = cast(index, dtypes.int64)
    return offset + where(index < 0, index + size, index) * step


def check_range(
    op: str,
    index: Tensor,
    dim: int,
    size: int,
    negative: bool = True,
    error: type[Exception] = IndexError,
) -> None:
    """Raise unless every index is below `size`, and counts from the end only if it may."""
    low = -size if negative else 0
    if any_true(_outside, (index, low, size), index._layout):
        values = read(index).astype(np.int64)
        bad = values[(values < low) | (values >= size)].flat[0]
        raise error(f"{op}(): index {bad} is out of bounds for dimension {dim} with size {size}")


def advance(offsets: Array | int, index: Tensor, layout: Layout, dim: int) -> Tensor:
    """`offsets`, plus the bytes to each checked `index` along `dim`."""
    shape = index._layout.shape
    if isinstance(offsets, Array):
        shape = broadcast_shape([offsets._layout.shape, shape])
    size, step = (layout.shape[dim], layout.byte_strides[dim]) if layout.ndim else (1, 0)
    result = contiguous(shape, dtypes.int64, layout.device)
    return computed(_advance, result, offsets, index, size, step)


def _running(count: Expr, earlier: Expr) -> Expr:
    return count + earlier


def _slot(count: Expr) -> Expr:
    return where(count > 0, count - 1, 0) * 8


def _kept(mask: Expr, offset: Expr) -> Expr:
    return where(mask, offset, 0)


def _compacted(mask: Tensor, steps: Shape) -> Tensor:
    """`mask_offsets` by kernels alone, so that only the count goes to the host."""
    shape, size, place = mask._layout.shape, mask._layout.numel, mask._layout.device
    whole = contiguous(shape, dtypes.int64, place)

    def part(counts: Array, start: int, length: int) -> Array:
        layout = contiguous((length,), dtypes.int64, place)
        return array_at(counts._storage, layout, counts._pointer + 8 * start)

    counts, gap = computed(identity, whole, mask), 1
    while gap < size:  # each pass doubles the number of elements that a count covers
        wider = empty(whole)
        run_map(identity, (part(counts, 0, gap),), part(wider, 0, gap))
        terms = part(counts, gap, size - gap), part(counts, 0, size - gap)
        run_map(_running, terms, part(wider, gap, size - gap))
        counts, gap = wider, 2 * gap
    total = int(read(part(counts, size - 1, 1))[0]) if size else 0
    result = filled(contiguous((total,), dtypes.int64, place), 0)
    if total:
        region = Region(whole.restride(shape, (0,) * len(shape)), 0, computed(_slot, whole, counts))
        scatter(result._pointer, region, computed(_kept, whole, mask, counter(shape, steps)), True)
    return result


def mask_offsets(mask: Tensor, steps: Shape, layout: Layout) -> Tensor:
    """The bytes to each true element of a mask, which covers dimensions with these `steps`."""
    check_devices(layout.device, mask._layout)
    if layout.device is not CPU:
        return _compacted(mask, steps[: mask._layout.ndim])
    values = read(mask)
    if not values.ndim:
        return from_host(np.zeros(int(values), np.int64), place=layout.device)
    offsets = sum(
        positions * step for positions, step in zip(np.nonzero(values), steps, strict=True)
    )
    return from_host(offsets, dtypes.int64, layout.device)


def indexed_region(layout: Layout, offset: int, dims: Sequence[int], index: Array) -> Region:
    """The region in which `index`, a contiguous array of offsets, replaces `dims`.

    Its dimensions go where `dims` were, or first if those are not adjacent.
    """
    rest = [dim for dim in range(layout.ndim) if dim not in dims]
    at = dims[0] if dims and dims[-1] - dims[0] == len(dims) - 1 else 0
    shape, strides = [layout.shape[dim] for dim in rest], [layout.strides[dim] for dim in rest]
    picked = index._layout.shape
    shape[at:at], strides[at:at] = picked, [0] * len(picked)
    aligned = contiguous(picked + (1,) * (len(rest) - at), dtypes.int64, layout.device)
    return Region(
        layout.restride(shape, strides), offset, array_at(index._storage, aligned, index._pointer)
    )


def listed_region(layout: Layout, places: np.ndarray) -> Region:
    """The elements at these byte offsets, which the caller has worked out on the host."""
    index = from_host(places, dtypes.int64, layout.device)
    return Region(layout.restride(places.shape, (0,) * places.ndim), 0, index)


def elementwise_region(layout: Layout, dim: int, index: Tensor) -> Region:
    """The region of `gather` and `scatter`: `index` along `dim`, and its own position elsewhere."""
    shape = index._layout.shape
    steps = [0 if each == dim else step for each, step in enumerate(layout.byte_strides)]
    positions = counter(shape, tuple(steps) if len(steps) == len(shape) else (0,) * len(shape))
    return Region(
        layout.restride(shape, (0,) * len(shape)), 0, advance(positions, index, layout, dim)
    )
