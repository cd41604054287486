"""Linear maps that act on each of the last dimensions in turn: averaging and interpolation."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._core.layout import Layout, contiguous
from .._core.locks import cached_property
from .._core.state import local
from .._graph.nodes import Label
from .._graph.record import record
from .._graph.tensor import Tensor, empty
from .axes import require_kind
from .basic import filled, from_host
from .jobs import has_loops, packed, prepare, row_major_of, shares, table


class Matrix(NamedTuple):
    """A sparse matrix of `count` rows and `size` columns. Repeated entries add up."""

    count: int  # type: ignore[assignment]  # hides tuple.count
    size: int
    rows: np.ndarray
    columns: np.ndarray
    weights: np.ndarray

    def transposed(self) -> Matrix:
        """The transpose."""
        return Matrix(self.size, self.count, self.columns, self.rows, self.weights)


def banded(size: int, columns: np.ndarray, weights: Any, present: Any = True) -> Matrix:
    """A matrix from the columns of each row's entries, less those that are not `present`."""
    rows = np.arange(len(columns))[:, None]
    *arrays, present = np.broadcast_arrays(rows, columns.astype(np.int64), weights, present)
    return Matrix(len(columns), size, *(each[present] for each in arrays))


def means(size: int, starts: np.ndarray, ends: np.ndarray, divisors: Any) -> Matrix:
    """The sums over ranges, each over its divisor."""
    columns = starts[:, None] + np.arange(np.max(ends - starts, initial=0))
    return banded(size, columns, 1 / np.reshape(divisors, (-1, 1)), columns < ends[:, None])


def adaptive_ranges(size: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The starts and ends of `count` ranges that cover `size` evenly."""
    edges = np.arange(count + 1) * size
    return edges[:-1] // max(count, 1), -(-edges[1:] // max(count, 1))


class _Pass:
    """One matrix, along one dimension."""

    def __init__(self, source: Layout, dim: int, matrix: Matrix, loops: bool) -> None:
        before, after = source.shape[:dim], source.shape[dim + 1 :]
        self.dim, place = dim, source.device
        self.layout = contiguous((*before, matrix.count, *after), source.dtype, place)
        self.launch: Any = None
        weights = matrix.weights.astype(source.dtype.numpy)
        if not loops:
            arrays = matrix.rows, matrix.columns, weights.reshape(-1, *[1] * len(after))
            self.tables = [from_host(each, place=place) for each in arrays]
            return
        order = np.argsort(matrix.rows, kind="stable")
        bounds = np.searchsorted(matrix.rows[order], np.arange(matrix.count + 1))
        self.tables = [table(each) for each in (bounds, matrix.columns[order], weights[order])]
        outer, inner = math.prod(before), math.prod(after)
        share = shares(4096, matrix.count * inner) if inner > 1 else 4 * shares(1024, matrix.count)
        self.numbers = (outer, share, matrix.size, matrix.count, inner)
        name, work = "pooling.mix" + "_last" * (inner == 1), 2 * outer * len(order) * (inner + 3)
        reads = [source, *(each._layout for each in self.tables)]
        self.launch = prepare(name, shares(outer, share), reads, [self.layout], self.numbers, work)

    def __call__(self, x: Tensor) -> Tensor:
        rows, columns, weights = self.tables
        if self.launch is None:
            terms = x.index_select(self.dim, columns) * weights
            return filled(self.layout, 0).index_add_(self.dim, rows, terms)
        out = empty(self.layout)
        pointers = (rows._pointer, columns._pointer, weights._pointer)
        self.launch(x._pointer, *pointers, out._pointer, *self.numbers)
        return out


class Resampling:
    """A matrix for each of the last dimensions of a layout."""

    def __init__(self, label: Label, source: Layout, matrices: Sequence[Matrix]) -> None:
        require_kind(label.op, source.dtype, "f")
        self.label, self.matrices, self.passes = label, matrices, []
        layout, along = row_major_of(source), list(enumerate(matrices, source.ndim - len(matrices)))
        self.has_loops = has_loops(source) and all(each.count for each in matrices)
        # The last dimension cannot use vectors, so it goes when the tensor is smallest.
        for dim, matrix in sorted(
            along, key=lambda x: (1, -x[0]) if x[1].count > x[1].size else (0, x[0])
        ):
            self.passes.append(_Pass(layout, dim, matrix, self.has_loops))
            layout = self.passes[-1].layout
        self.layout = layout

    @cached_property
    def transposed(self) -> Resampling:
        """The map that gives the gradient."""
        return Resampling(self.label, self.layout, [each.transposed() for each in self.matrices])

    def __call__(self, x: Tensor) -> Tensor:
        """The result."""
        result = x = packed(x)
        for each in self.passes:
            result = each(result)
        if not self.has_loops or not (local.state.grad_enabled or local.state.dual):
            return result
        return record(self.label, result, (x, _gradient, self))


def _gradient(grad: Tensor, forward: Resampling) -> Tensor:
    return forward.transposed(grad)
