"""The named ops that read and write through indices and masks."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from .._backend.launch import read
from .._core import dtypes
from .._core.layout import wrap_dim
from .._core.storage import Region
from .._graph import gate
from .._graph.nodes import Label
from .._graph.tensor import Tensor, as_tensor_argument, detached
from .._scalar.expr import OPS, Expr
from .._scalar.op import Mask, ScalarOp
from .._scalar.ops.logic import where as choose
from . import offsets, views
from .basic import cast_to, clone, expand_to, fill_value, from_host
from .fills import as_fill, deliver
from .indexing import index_put_
from .pointwise.apply import apply, apply_in_place
from .publish import enter, function, method, public
from .regions import addressable, read_region, write_region

Number = dtypes.Number


def _check_index(index: Tensor, op: str) -> None:
    if as_tensor_argument(index, op, "index")._layout.dtype not in (dtypes.int32, dtypes.int64):
        raise RuntimeError(f"{op}(): Expected dtype int32 or int64 for index")


def _check_source(target: Tensor, source: Tensor, op: str) -> None:
    if as_tensor_argument(source, op, "source")._layout.dtype is not target._layout.dtype:
        raise RuntimeError(
            f"{op}(): Expected self ({target.dtype}) and source ({source.dtype}) to have the same dtype"
        )
    gate.check_no_self_overlap(target, op)


def _along(tensor: Tensor, dim: int, index: Tensor, op: str, negative: bool = False) -> Region:
    """The region of whole slices along `dim`."""
    _check_index(index, op)
    layout = tensor._layout
    if index._layout.ndim > 1:
        raise IndexError(f"{op}(): Index is supposed to be a vector")
    if not layout.ndim and index._layout.numel != 1:
        raise RuntimeError(f"{op}(): Index to scalar can have only 1 value")
    dim = wrap_dim(dim, layout.ndim)
    offsets.check_range(index, dim, layout.shape[dim] if layout.ndim else 1, negative)
    vector = views.reshaped(index, (index._layout.numel,) * bool(layout.ndim))
    places = offsets.advance(0, vector, layout, dim)
    return offsets.indexed_region(layout, 0, [dim] * bool(layout.ndim), places)


@public
def index_select(input: Tensor, dim: int, index: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Return the slices along `dim` that `index` lists."""
    source = addressable(as_tensor_argument(input, "index_select"))
    region = _along(source, dim, index, "index_select")
    result = read_region(source, region, Label("index_select", "IndexSelectBackward0"), [index])
    return deliver("index_select", result, out)


def _write_slices(
    target: Tensor, dim: int, index: Tensor, source: Tensor, op: str, accumulate: bool
) -> Tensor:
    _check_source(target, source, op)
    region = _along(target, dim, index, op)
    wanted, given = region.layout.shape, source._layout.shape
    if given != wanted:
        if len(given) + len(wanted) > 1 or source._layout.numel != region.layout.numel:
            raise RuntimeError(
                f"{op}(): source has shape {list(given)}, but must have {list(wanted)}"
            )
        source = views.reshaped(source, wanted)
    write_region(target, region, source, op, accumulate, [index])
    return target


@method
def index_copy_(self: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    """Copy the slices of `source` to the positions along `dim` that `index` lists."""
    return _write_slices(self, dim, index, source, "index_copy_", False)


@method
def index_add_(
    self: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: Number = 1
) -> Tensor:
    """Add `alpha` times the slices of `source` at the positions along `dim` that `index` lists."""
    return _write_slices(
        self, dim, index, source if alpha == 1 else source * alpha, "index_add_", True
    )


@method
def index_fill_(self: Tensor, dim: int, index: Tensor, value: Tensor | Number) -> Tensor:
    """Fill the slices along `dim` that `index` lists."""
    region = _along(self, dim, index, "index_fill_", negative=True)
    write_region(self, region, as_fill(value, "index_fill_"), "index_fill_", False, [index])
    return self


def _elements(tensor: Tensor, dim: int, index: Tensor, op: str) -> Region:
    """The region of one element for each of `index`'s."""
    layout = tensor._layout
    dim, shape, picked = wrap_dim(dim, layout.ndim), layout.shape or (1,), index.shape or (1,)
    if index._layout.numel:
        _check_index(index, op)
        if len(picked) != len(shape):
            raise RuntimeError(
                "Index tensor must have the same number of dimensions as self tensor"
            )
        if any(n > m for each, (n, m) in enumerate(zip(picked, shape, strict=True)) if each != dim):
            raise RuntimeError(
                f"{op}(): Expected index {list(picked)} to be no larger than self {list(shape)} "
                f"apart from dimension {dim}"
            )
        offsets.check_range(index, dim, shape[dim], False, RuntimeError)
    return offsets.elementwise_region(layout, dim, cast_to(index, dtypes.int64))


@public
def gather(
    input: Tensor, dim: int, index: Tensor, *, sparse_grad: bool = False, out: Tensor | None = None
) -> Tensor:
    """Return, for each position of `index`, the element that it picks along `dim`."""
    source = addressable(as_tensor_argument(input, "gather"))
    region = _elements(source, dim, as_tensor_argument(index, "gather", "index"), "gather")
    result = read_region(source, region, Label("gather", "GatherBackward0"), [index])
    return deliver("gather", result, out)


def _scatter(
    target: Tensor, dim: int, index: Tensor, src: Any, op: str, accumulate: bool
) -> Tensor:
    region = _elements(target, dim, as_tensor_argument(index, op, "index"), op)
    if isinstance(src, Tensor):
        _check_source(target, src, op)
        have, need = src._layout.shape or (1,), index._layout.shape or (1,)
        if not index._layout.numel:
            return target
        if len(have) != len(need) or any(n > m for n, m in zip(need, have, strict=True)):
            raise RuntimeError(
                f"{op}(): Expected index {list(need)} to be no larger than src {list(have)}"
            )
        if src._layout.shape != index._layout.shape:
            src = views.reshaped(
                views.reshaped(src, have)[tuple(map(slice, need))], index._layout.shape
            )
    else:
        src = as_fill(src, op)
        if accumulate:
            gate.check_no_self_overlap(target, op)
    write_region(target, region, src, op, accumulate, [index])
    return target


@method
def scatter_(
    self: Tensor,
    dim: int,
    index: Tensor,
    src: Tensor | Number | None = None,
    *,
    value: Number | None = None,
    reduce: str | None = None,
) -> Tensor:
    """Write each element of `src` where `index` says along `dim`. The last one written wins."""
    if reduce not in (None, "add"):
        raise NotImplementedError(f"scatter_ supports reduce='add' only, not {reduce!r}")
    return _scatter(self, dim, index, value if src is None else src, "scatter_", reduce == "add")


@method
def scatter_add_(self: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """Add each element of `src` where `index` says along `dim`."""
    src = as_tensor_argument(src, "scatter_add_", "src")
    return _scatter(self, dim, index, src, "scatter_add_", True)


@public
def take(input: Tensor, index: Tensor) -> Tensor:
    """Return the elements at `index`, counted as if `input` were flat."""
    _check_index(index, "take")
    return views.reshaped(views.reshape(input, -1)[views.reshape(index, -1)], index._layout.shape)


def _masked(tensor: Tensor, mask: Tensor, op: str) -> Region:
    """The region of the elements where `mask`, broadcast, is true."""
    if as_tensor_argument(mask, op, "mask")._layout.dtype is not dtypes.bool:
        raise RuntimeError(f"{op}(): expected a bool mask, but got {mask.dtype}")
    layout = tensor._layout
    places = offsets.mask_offsets(expand_to(mask, layout.shape), layout.byte_strides, layout)
    return offsets.indexed_region(layout, 0, range(layout.ndim), places)


@public
def masked_select(input: Tensor, mask: Tensor) -> Tensor:
    """Return the elements where `mask` is true, in one dimension."""
    source = addressable(views.broadcast_tensors(input, mask)[0])
    region = _masked(source, mask, "masked_select")
    return read_region(source, region, Label("masked_select", "MaskedSelectBackward0"), [mask])


@method
def masked_scatter_(self: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """Copy the leading elements of `source` to the places where `mask` is true."""
    _check_source(self, source, "masked_scatter_")
    region = _masked(self, mask, "masked_scatter_")
    if source._layout.numel < region.layout.numel:
        raise RuntimeError(
            "masked_scatter_(): Number of elements of source < number of ones in mask"
        )
    values = views.reshape(source, -1)[: region.layout.numel]
    write_region(self, region, values, "masked_scatter_", False, [mask])
    return self


def _masked_fill(x: Expr, mask: Mask, value: Expr) -> Expr:
    return choose(mask, value, x)


_masked_fill.__name__ = "masked_fill"
_MASKED_FILL = ScalarOp(_masked_fill, lambda common, given: given["x"].dtype)


def _fill_for(tensor: Tensor, value: Any, op: str) -> Any:
    value = as_fill(value, op)
    return value if isinstance(value, Tensor) else fill_value(value, tensor._layout)


@public
def masked_fill(input: Tensor, mask: Tensor, value: Tensor | Number) -> Tensor:
    """Return a copy with `value` where `mask` is true."""
    value = _fill_for(as_tensor_argument(input, "masked_fill"), value, "masked_fill")
    return apply(_MASKED_FILL, input, mask, value)


@method
def masked_fill_(self: Tensor, mask: Tensor, value: Tensor | Number) -> Tensor:
    """Write `value` where `mask` is true."""
    value = _fill_for(self, value, "masked_fill_")
    if self._layout.overlaps and not isinstance(value, Tensor):
        write_region(
            self, _masked(self, mask, "masked_fill_"), value, "masked_fill_", False, [mask]
        )
        return self
    touched = functools.partial(_masked, self, mask, "masked_fill_")
    return apply_in_place(_MASKED_FILL, self, mask, value, touched=touched)


@public
def nonzero(input: Tensor, *, as_tuple: bool = False) -> Any:
    """Return the positions of the nonzero elements: one row each, or one tensor per dimension."""
    values, place = read(detached(as_tensor_argument(input, "nonzero"))), input._layout.device
    if as_tuple:
        return tuple(
            from_host(each, dtypes.int64, place) for each in np.atleast_1d(values).nonzero()
        )
    return from_host(np.argwhere(values), dtypes.int64, place)


@function
def where(
    condition: Tensor,
    input: Tensor | Number | None = None,
    other: Tensor | Number | None = None,
    *,
    out: Tensor | None = None,
) -> Any:
    """Return `input` where `condition` holds and `other` elsewhere; or, alone, where it holds."""
    if input is None and other is None:
        return nonzero(condition, as_tuple=True)
    return apply(OPS["where"], condition, input, other, out=out)


def _where(self: Tensor, condition: Tensor, other: Tensor | Number) -> Tensor:
    """Return this tensor where `condition` holds, and `other` elsewhere."""
    return apply(OPS["where"], condition, self, other)


enter("method", "where", _where)


def _out_of_place(write: Callable[..., Tensor]) -> None:
    @functools.wraps(write)
    def copying(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        return write(clone(as_tensor_argument(input, name)), *args, **kwargs)

    name = copying.__name__ = copying.__qualname__ = write.__name__[:-1]
    copying.__doc__ = f"`{write.__name__}`, on a copy. {write.__doc__}"
    public(copying)


for _write in (
    index_put_,
    index_copy_,
    index_add_,
    index_fill_,
    scatter_,
    scatter_add_,
    masked_scatter_,
):
    _out_of_place(_write)
