"""Sorting. The order is found on the host, and the values are gathered by it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._core import dtypes
from .._core.layout import contiguous, wrap_dim
from .._graph.tensor import Tensor, as_tensor_argument
from .axes import require_kind
from .basic import hosted
from .publish import public
from .scatter import gather


class Sorted(NamedTuple):
    """What `sort` and `topk` return."""

    values: Tensor
    indices: Tensor


def _order(op: str, input: Tensor, dim: int, descending: bool, count: int | None = None) -> Tensor:
    """The first `count` positions in sorted order. NaN is largest, and ties keep their order."""
    layout = as_tensor_argument(input, op)._layout
    require_kind(op, layout.dtype, "bif")
    dim, shape = wrap_dim(dim, layout.ndim), list(layout.shape or (1,))
    size = shape[dim]
    if count is not None and not 0 <= count <= size:
        raise RuntimeError(f"{op}(): selected index k out of range")
    shape[dim] = size if count is None else count

    def find(values: np.ndarray) -> np.ndarray:
        values = np.atleast_1d(values)
        if descending:
            order = size - 1 - np.flip(np.argsort(np.flip(values, dim), dim, "stable"), dim)
        else:
            order = np.argsort(values, dim, "stable")
        return order[(slice(None),) * dim + (slice(count),)] if layout.ndim else order[0]

    result = contiguous(tuple(shape[: layout.ndim]), dtypes.int64, layout.device)
    return hosted(op, find, [input], result)[0]


@public
def argsort(input: Tensor, dim: int = -1, descending: bool = False, stable: bool = False) -> Tensor:
    """Return the indices that sort along `dim`. The sort is always stable."""
    return _order("argsort", input, dim, descending)


@public
def sort(input: Tensor, dim: int = -1, descending: bool = False, stable: bool = False) -> Sorted:
    """Return the values sorted along `dim`, and where each came from. It is always stable."""
    order = _order("sort", input, dim, descending)
    return Sorted(gather(input, dim, order), order)


@public
def topk(input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Sorted:
    """Return the `k` largest or smallest values along `dim`, in order, and their indices."""
    order = _order("topk", input, dim, largest, k)
    return Sorted(gather(input, dim, order), order)
