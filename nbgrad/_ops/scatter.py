"""The named ops that read and write through indices and masks."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .._backend.launch import read
from .._check.elements import starts
from .._core import dtypes
from .._core.devices import CPU
from .._core.layout import broadcast_shape, contiguous, row_major, wrap_dim
from .._core.storage import Region
from .._graph import gate
from .._graph.nodes import Label
from .._graph.record import needs_grad
from .._graph.tensor import Tensor, as_tensor_argument, detached
from .._scalar.expr import OPS, Expr
from .._scalar.op import Mask, ScalarOp
from .._scalar.ops.logic import where as choose
from . import offsets, views
from .basic import cast_to, clone, computed, expand_to, fill_value, from_host, hosted, require_cpu
from .fills import as_fill, assign, deliver
from .indexing import index_put_
from .pointwise.apply import apply, apply_in_place
from .publish import enter, function, method, public
from .regions import addressable, read_region, write_region

Number = dtypes.Number
_GATHER = Label("gather", "GatherBackward0")


def check_index(index: Tensor, op: str) -> None:
    """Refuse an index of another dtype than int32 or int64."""
    if as_tensor_argument(index, op, "index")._layout.dtype not in (dtypes.int32, dtypes.int64):
        raise RuntimeError(f"{op}(): Expected dtype int32 or int64 for index")


def check_source(target: Tensor, source: Tensor, op: str) -> None:
    """Refuse a source of another dtype, or a target that overlaps itself."""
    if as_tensor_argument(source, op, "source")._layout.dtype is not target._layout.dtype:
        raise RuntimeError(
            f"{op}(): Expected self ({target.dtype}) and source ({source.dtype}) to have the "
            "same dtype"
        )
    gate.check_no_self_overlap(target, op)


def _along(tensor: Tensor, dim: int, index: Tensor, op: str, fill: bool = False) -> Region:
    """The region of whole slices along `dim`. The indices of a `fill` may count from the end."""
    check_index(index, op)
    layout = tensor._layout
    if index._layout.ndim > 1:
        raise IndexError(f"{op}(): Index is supposed to be a vector")
    is_vector = bool(layout.ndim) or fill
    if not is_vector and index._layout.numel != 1:
        raise RuntimeError(f"{op}(): Index to scalar can have only 1 value")
    dim = wrap_dim(dim, layout.ndim)
    verdict = offsets.check_range(
        op, index, dim, layout.shape[dim] if layout.ndim else 1, fill, later=True
    )
    vector = views.reshaped(index, (index._layout.numel,) * is_vector)
    places = offsets.advance(0, vector, layout, dim, verdict)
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
    check_source(target, source, op)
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
    if alpha != 1:
        check_source(self, source, "index_add_")
        source = source * assign(source.new_empty(()), as_fill(alpha, "index_add_"), "index_add_")
    return _write_slices(self, dim, index, source, "index_add_", True)


def _fill(target: Tensor, region: Region, value: Any, op: str, *indices: Tensor) -> Tensor:
    """Write one value to a region. Only a constant may go to elements that share memory."""
    value = as_fill(value, op)
    if needs_grad(value):
        gate.check_no_self_overlap(target, op)
    write_region(target, region, value, op, False, indices)
    return target


@method
def index_fill_(self: Tensor, dim: int, index: Tensor, value: Tensor | Number) -> Tensor:
    """Fill the slices along `dim` that `index` lists."""
    region = _along(self, dim, index, "index_fill_", fill=True)
    return _fill(self, region, value, "index_fill_", index)


@method
def fill_diagonal_(self: Tensor, fill_value: Tensor | Number, wrap: bool = False) -> Tensor:
    """Fill the main diagonal. With `wrap`, it begins again in a tall matrix, after a row's gap."""
    layout = self._layout
    if layout.ndim < 2:
        raise RuntimeError("fill_diagonal_(): dimensions must larger than 1")
    if layout.ndim > 2 and len(set(layout.shape)) > 1:
        raise RuntimeError("fill_diagonal_(): all dimensions of input must be of equal length")
    region = Region(layout.restride([min(layout.shape)], [sum(layout.strides)]), 0)
    if wrap and layout.ndim == 2:
        (height, width), (down, across) = layout.shape, layout.byte_strides
        rows = np.arange(height)
        columns = rows % (width + 1)
        region = offsets.listed_region(layout, (rows * down + columns * across)[columns < width])
    return _fill(self, region, fill_value, "fill_diagonal_")


def elements(tensor: Tensor, dim: int, index: Tensor, op: str) -> Region:
    """The region of one element for each of `index`'s."""
    layout = tensor._layout
    dim, shape, picked = wrap_dim(dim, layout.ndim), layout.shape or (1,), index.shape or (1,)
    verdict = None
    if index._layout.numel:
        check_index(index, op)
        if len(picked) != len(shape):
            raise RuntimeError(
                "Index tensor must have the same number of dimensions as self tensor"
            )
        if any(n > m for each, (n, m) in enumerate(zip(picked, shape, strict=True)) if each != dim):
            raise RuntimeError(
                f"{op}(): Expected index {list(picked)} to be no larger than self {list(shape)} "
                f"apart from dimension {dim}"
            )
        verdict = offsets.check_range(op, index, dim, shape[dim], False, RuntimeError, later=True)
    return offsets.elementwise_region(layout, dim, cast_to(index, dtypes.int64), verdict)


@public
def gather(
    input: Tensor, dim: int, index: Tensor, *, sparse_grad: bool = False, out: Tensor | None = None
) -> Tensor:
    """Return, for each position of `index`, the element that it picks along `dim`."""
    source = addressable(as_tensor_argument(input, "gather"))
    region = elements(source, dim, as_tensor_argument(index, "gather", "index"), "gather")
    result = read_region(source, region, _GATHER, [index])
    return deliver("gather", result, out)


def matching_part(src: Tensor, index: Tensor, op: str) -> Tensor:
    """The corner of `src` that has the shape of `index`."""
    if src._layout.shape == index._layout.shape:
        return src
    have, need = src._layout.shape or (1,), index._layout.shape or (1,)
    if len(have) != len(need) or any(n > m for n, m in zip(need, have, strict=True)):
        raise RuntimeError(
            f"{op}(): Expected index {list(need)} to be no larger than src {list(have)}"
        )
    return views.reshaped(views.reshaped(src, have)[tuple(map(slice, need))], index._layout.shape)


def _scatter(
    target: Tensor, dim: int, index: Tensor, src: Any, op: str, reduce: str | None
) -> Tensor:
    region = elements(target, dim, as_tensor_argument(index, op, "index"), op)
    if isinstance(src, Tensor):
        check_source(target, src, op)
        if not index._layout.numel:
            return target
        src = matching_part(src, index, op)
    else:
        src = as_fill(src, op)
        if reduce:
            gate.check_no_self_overlap(target, op)
    if reduce == "multiply":
        require_cpu(f'{op}(reduce="multiply")', target._layout, "call it on .cpu() copies")
        factors = assign(target.new_empty(index.shape), src, op)
        region, factors = _merge_factors(region, factors)
        src = read_region(target, region, _GATHER) * factors
    write_region(target, region, src, op, reduce == "add", [index])
    return target


def _merge_factors(region: Region, factors: Tensor) -> tuple[Region, Tensor]:
    """Each element of a region once, with the product of its factors, taken two at a time."""
    places = starts(region).ravel()
    order = np.argsort(places, kind="stable")
    places, factors = places[order], views.reshape(factors, -1)[order]
    while (repeats := np.append(places[1:] == places[:-1], False)).any():
        rank = np.arange(len(places)) - np.searchsorted(places, places)
        (left,) = np.nonzero(rank % 2 == 0)
        alone = from_host(~repeats[left], place=region.layout.device)
        factors = factors[left] * masked_fill(factors[left + repeats[left]], alone, 1)
        places = places[left]
    return offsets.listed_region(region.layout, places), factors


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
    if reduce not in (None, "add", "multiply"):
        raise RuntimeError(f"reduce argument must be either add or multiply, not {reduce!r}")
    return _scatter(self, dim, index, value if src is None else src, "scatter_", reduce)


@method
def scatter_add_(self: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """Add each element of `src` where `index` says along `dim`."""
    src = as_tensor_argument(src, "scatter_add_", "src")
    return _scatter(self, dim, index, src, "scatter_add_", "add")


@public
def take(input: Tensor, index: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Return the elements at `index`, counted as if `input` were flat."""
    check_index(index, "take")
    flat = addressable(views.flatten(as_tensor_argument(input, "take")))
    verdict = offsets.check_range("take", index, 0, flat._layout.numel, later=True)
    region = offsets.indexed_region(
        flat._layout, 0, [0], offsets.advance(0, index, flat._layout, 0, verdict)
    )
    return deliver("take", read_region(flat, region, Label("take", "TakeBackward0"), [index]), out)


@public
def take_along_dim(
    input: Tensor, indices: Tensor, dim: int | None = None, *, out: Tensor | None = None
) -> Tensor:
    """`gather`, with the other dimensions broadcast. Without `dim`, both are flattened."""
    as_tensor_argument(input, "take_along_dim")
    check_index(indices, "take_along_dim")
    if dim is None:
        input, indices, dim = views.flatten(input), views.flatten(indices), 0
    if input.ndim != indices.ndim:
        raise RuntimeError(
            "take_along_dim(): input and indices should have the same number of dimensions, but "
            f"got {input.ndim} and {indices.ndim}"
        )
    dim = views.existing_dim(input, dim, "take_along_dim")
    others = broadcast_shape((*x.shape[:dim], 1, *x.shape[dim + 1 :]) for x in (input, indices))
    input, indices = (
        views.expand(x, *others[:dim], -1, *others[dim + 1 :]) for x in (input, indices)
    )
    verdict = offsets.check_range(
        "take_along_dim", indices, dim, input.shape[dim], error=RuntimeError, later=True
    )
    source = addressable(input)
    region = offsets.elementwise_region(source._layout, dim, indices, verdict)
    return deliver("take_along_dim", read_region(source, region, _GATHER, [indices]), out)


def _masked(tensor: Tensor, mask: Tensor, op: str) -> Region:
    """The region of the elements where `mask`, broadcast, is true."""
    if as_tensor_argument(mask, op, "mask")._layout.dtype is not dtypes.bool:
        raise RuntimeError(f"{op}(): expected a bool mask, but got {mask.dtype}")
    layout = tensor._layout
    places = offsets.mask_offsets(expand_to(mask, layout.shape), layout.byte_strides, layout)
    return offsets.indexed_region(layout, 0, range(layout.ndim), places)


@public
def masked_select(input: Tensor, mask: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Return the elements where `mask` is true, in one dimension."""
    source = addressable(views.broadcast_tensors(input, mask)[0])
    region = _masked(source, mask, "masked_select")
    result = read_region(source, region, Label("masked_select", "MaskedSelectBackward0"), [mask])
    return deliver("masked_select", result, out)


@method
def masked_scatter_(self: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """Copy the leading elements of `source` to the places where `mask` is true."""
    check_source(self, source, "masked_scatter_")
    region = _masked(self, mask, "masked_scatter_")
    if source._layout.numel < region.layout.numel:
        raise RuntimeError(
            "masked_scatter_(): Number of elements of source < number of ones in mask"
        )
    values = views.reshape(source, -1)[: region.layout.numel]
    write_region(self, region, values, "masked_scatter_", False, [mask])
    return self


@public
def masked_scatter(input: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """`masked_scatter_`, on a copy that is broadcast with `mask`."""
    return masked_scatter_(clone(views.broadcast_tensors(input, mask)[0]), mask, source)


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
    if self._layout.overlaps:
        return _fill(self, _masked(self, mask, "masked_fill_"), value, "masked_fill_", mask)
    touched = functools.partial(_masked, self, mask, "masked_fill_")
    return apply_in_place(_MASKED_FILL, self, mask, value, touched=touched)


def _coordinate(position: Expr, step: Expr, size: Expr) -> Expr:
    return OPS["remainder"](OPS["floor_divide"](position, step), size)


def _nonzero_by_kernels(mask: Tensor, as_tuple: bool) -> Any:
    layout = mask._layout
    shape = layout.shape or (1,) * as_tuple
    positions = offsets.mask_offsets(mask, row_major(layout.shape), layout)
    steps, sizes = (from_host(x, dtypes.int64, layout.device) for x in (row_major(shape), shape))
    table = contiguous((positions._layout.numel, len(shape)), dtypes.int64, layout.device)
    result = computed(_coordinate, table, views.unsqueeze(positions, 1), steps, sizes)
    return tuple(result[:, dim] for dim in range(len(shape))) if as_tuple else result


@public
def nonzero(input: Tensor, *, as_tuple: bool = False) -> Any:
    """Return the positions of the nonzero elements: one row each, or one tensor per dimension."""
    place = as_tensor_argument(input, "nonzero")._layout.device
    if place is not CPU:
        return _nonzero_by_kernels(detached(input) != 0, as_tuple)
    values = read(input)
    if as_tuple:
        return tuple(
            from_host(each, dtypes.int64, place) for each in np.atleast_1d(values).nonzero()
        )
    return from_host(np.argwhere(values), dtypes.int64, place)


@public
def argwhere(input: Tensor) -> Tensor:
    """Return the position of each nonzero element, as a row."""
    positions: Tensor = nonzero(input)
    return positions


@public
def nonzero_static(input: Tensor, *, size: int, fill_value: int = -1) -> Tensor:
    """`nonzero`, cut or filled to `size` rows."""
    layout = as_tensor_argument(input, "nonzero_static")._layout

    def find(values: np.ndarray) -> np.ndarray:
        found = np.argwhere(values)[:size]
        return np.vstack([found, np.full((size - len(found), layout.ndim), fill_value)])

    table = contiguous((operator.index(size), layout.ndim), dtypes.int64, layout.device)
    return hosted("nonzero_static", find, [input], table)[0]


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
    def copying(input: Tensor, *args: Any, out: Tensor | None = None, **kwargs: Any) -> Tensor:
        return deliver(name, write(clone(as_tensor_argument(input, name)), *args, **kwargs), out)

    name = copying.__name__ = copying.__qualname__ = write.__name__[:-1]
    copying.__doc__ = f"`{write.__name__}`, on a copy. {write.__doc__}"
    public(copying)


for _write in (index_put_, index_copy_, index_add_, index_fill_, scatter_, scatter_add_):
    _out_of_place(_write)
