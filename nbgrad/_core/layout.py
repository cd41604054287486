"""Shapes, strides and what follows from them."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from . import state
from .devices import device
from .dtypes import dtype

MAX_DIMS = 60  # NumPy allows 64, and the checker adds some of its own
MAX_BYTES = 2**62

Shape = tuple[int, ...]


class Size(tuple[int, ...]):
    """A tensor's shape: a tuple of ints."""

    __module__ = "nbgrad"
    __slots__ = ()

    def numel(self) -> int:
        """Return the number of elements in a tensor of this shape."""
        return math.prod(self)

    def __getitem__(self, key: Any) -> Any:
        item = tuple.__getitem__(self, key)
        return Size(item) if type(key) is slice else item

    def __add__(self, other: Any) -> Size:
        return Size(tuple.__add__(self, other))

    def __repr__(self) -> str:
        return f"nbgrad.Size({list(self)})"


class Layout:
    """How elements lie in memory, apart from where they begin. Strides count elements.

    Layouts are interned, so plans are keyed by their identity. The table is bounded, so two
    equal layouts can still be different objects: only `same_as` proves them different.
    """

    __slots__ = (
        "byte_strides",
        "contiguous",
        "dense",
        "device",
        "dtype",
        "nbytes",
        "ndim",
        "numel",
        "overlaps",
        "row",
        "shape",
        "size",
        "strides",
    )

    def __init__(self, shape: Shape, strides: Shape, dtype: dtype, device: device) -> None:
        if len(shape) > MAX_DIMS:
            raise RuntimeError(f"a tensor has at most {MAX_DIMS} dimensions, not {len(shape)}")
        if any(n < 0 for n in shape):
            raise RuntimeError(f"Trying to create tensor with negative dimension: {list(shape)}")
        self.shape, self.strides, self.dtype, self.device = shape, strides, dtype, device
        self.size = Size(shape)
        self.row: Layout | None = None
        self.ndim = len(shape)
        self.numel = math.prod(shape)
        self.byte_strides = tuple(step * dtype.itemsize for step in strides)
        moving = [(step, n) for step, n in zip(strides, shape, strict=True) if n != 1]
        span = 1 + sum(step * (n - 1) for step, n in moving) if self.numel else 0
        self.nbytes = span * dtype.itemsize  # from the first byte to the last, gaps included
        extent = math.prod(max(n, 1) for n in shape) * dtype.itemsize
        if max(self.nbytes, extent, *self.byte_strides) >= MAX_BYTES:
            raise RuntimeError(f"Storage size calculation overflowed with sizes={list(shape)}")
        self.contiguous = not self.numel or _is_packed(reversed(moving))
        self.dense = self.contiguous or _is_packed(sorted(moving))
        self.overlaps = not self.dense and _overlaps(sorted(moving), span)

    def find_row(self) -> Layout:
        """The layout without its first dimension, kept in `row` since loops ask at every step."""
        self.row = self.restride(self.shape[1:], self.strides[1:])
        return self.row

    def same_as(self, other: Layout) -> bool:
        """Whether both put each element at the same place."""
        if self is other:
            return True
        if (self.shape, self.dtype, self.device) != (other.shape, other.dtype, other.device):
            return False
        steps = zip(self.shape, self.strides, other.strides, strict=True)
        return all(n == 1 or a == b for n, a, b in steps)

    def restride(self, shape: Sequence[int], strides: Sequence[int]) -> Layout:
        """Another arrangement of elements of this dtype and device."""
        return strided(tuple(shape), tuple(strides), self.dtype, self.device)

    def compact(self, dtype: dtype | None = None) -> Layout:
        """A dense layout of this shape, with dimensions in the same order in memory."""
        dtype = dtype or self.dtype
        if self.dense:
            if dtype is self.dtype:
                return self
            return strided(self.shape, self.strides, dtype, self.device)
        if self.overlaps:
            return contiguous(self.shape, dtype, self.device)
        order = sorted(range(self.ndim), key=lambda d: -self.strides[d])
        packed = dict(zip(order, row_major([self.shape[d] for d in order]), strict=True))
        return strided(self.shape, tuple(packed[d] for d in range(self.ndim)), dtype, self.device)

    def on(self, place: device) -> Layout:
        """The same arrangement on a device."""
        return (
            self if place is self.device else strided(self.shape, self.strides, self.dtype, place)
        )

    def unexpanded(self) -> Layout:
        """This layout with size 1 along each dimension that only repeats elements."""
        if not self.overlaps:
            return self
        shape = [n if step else 1 for n, step in zip(self.shape, self.strides, strict=True)]
        return self.restride(shape, self.strides)

    def broadcast_to(self, shape: Shape) -> Layout:
        """This layout repeated to `shape`."""
        if shape == self.shape:
            return self
        check_broadcasts_to(self.shape, shape)
        kept = (0 if n == 1 else step for n, step in zip(self.shape, self.strides, strict=True))
        return self.restride(shape, (*(0,) * (len(shape) - self.ndim), *kept))

    def __repr__(self) -> str:
        return f"Layout({self.shape}, {self.strides}, {self.dtype.name}, {self.device})"


def _is_packed(dims: Iterable[tuple[int, int]]) -> bool:
    expected = 1
    for step, n in dims:
        if step != expected:
            return False
        expected *= n
    return True


def _overlaps(dims: list[tuple[int, int]], span: int) -> bool:
    """Whether two elements share an address, for (stride, size) pairs sorted by stride."""
    reach, tangled = 1, 0
    for count, (step, n) in enumerate(dims, 1):
        if step == 0:
            return True
        if step < reach:
            tangled = count
        reach += step * (n - 1)
    if not tangled:
        return False
    # Dimensions interleave, as `unfold` and `as_strided` allow: only counting can tell.
    dims = dims[:tangled]
    count = math.prod(n for _, n in dims)
    if count > span or count > 2**24:
        return True
    places = sum(np.ix_(*(np.arange(n) * step for step, n in dims)))
    return np.unique(places).size < count


_interned: dict[Any, Layout] = {}


def strided(shape: Shape, strides: Shape, dtype: dtype, device: device) -> Layout:
    """The layout with these plain tuples of non-negative Python ints."""
    key = (shape, strides, dtype, device.type)
    return _interned.get(key) or state.remember(
        _interned, key, Layout(tuple(shape), strides, dtype, device)
    )


def contiguous(shape: Shape, dtype: dtype, device: device) -> Layout:
    """The row-major layout of `shape`."""
    key = (shape, dtype, device.type)
    return _interned.get(key) or state.remember(
        _interned, key, strided(shape, row_major(shape), dtype, device)
    )


def row_major(shape: Sequence[int]) -> Shape:
    """Strides with the last dimension fastest."""
    strides, step = [], 1
    for n in reversed(shape):
        strides.append(step)
        step *= max(n, 1)
    return tuple(reversed(strides))


def broadcast_shape(shapes: Iterable[Shape]) -> Shape:
    """The shape that all of `shapes` broadcast to."""
    result: Shape = ()
    for shape in shapes:
        if not result or shape == result:
            result = tuple(shape)
            continue
        ndim = max(len(result), len(shape))
        left, right = ((1,) * (ndim - len(s)) + tuple(s) for s in (result, shape))
        for dim in reversed(range(ndim)):
            if left[dim] != right[dim] and 1 not in (left[dim], right[dim]):
                raise RuntimeError(
                    f"The size of tensor a ({left[dim]}) must match the size of tensor b "
                    f"({right[dim]}) at non-singleton dimension {dim}"
                )
        result = tuple(b if a == 1 else a for a, b in zip(left, right, strict=True))
    return result


def check_broadcasts_to(shape: Shape, target: Shape) -> None:
    """Raise unless `shape` can be repeated to `target`."""
    pairs = zip(reversed(shape), reversed(target), strict=False)
    if len(shape) > len(target) or any(n not in (1, m) for n, m in pairs):
        raise RuntimeError(f"shape {list(shape)} cannot be broadcast to shape {list(target)}")


def as_shape(sizes: Sequence[Any]) -> Shape:
    """Read `*sizes`, given as ints or as one sequence of them."""
    if len(sizes) == 1 and isinstance(sizes[0], tuple | list):
        sizes = sizes[0]
    return tuple(map(operator.index, sizes))


def wrap_dim(dim: Any, ndim: int) -> int:
    """Read a `dim` argument, which may count from the end. A 0-d tensor accepts 0 and -1."""
    dim, ndim = operator.index(dim), max(ndim, 1)
    if not -ndim <= dim < ndim:
        raise IndexError(
            f"Dimension out of range (expected to be in range of [{-ndim}, {ndim - 1}], "
            f"but got {dim})"
        )
    return dim % ndim
