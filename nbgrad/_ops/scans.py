"""Running sums and products, in about log2(n) whole-tensor steps, and differences."""

from __future__ import annotations

from .._core import dtypes
from .._core.layout import wrap_dim
from .._graph.nodes import Label
from .._graph.record import record
from .._graph.tensor import Tensor, as_tensor_argument, detached
from .arranging import flip
from .basic import cast_to, clone
from .fills import assign, deliver
from .joining import cat
from .publish import method, public
from .views import existing_dim, narrow

_CUMSUM = Label("cumsum", "CumsumBackward0")


def _operand(op: str, input: Tensor, dim: int, dtype: dtypes.dtype | None) -> tuple[Tensor, int]:
    """The input in the result's dtype, and its length along `dim`."""
    layout = as_tensor_argument(input, op)._layout
    dim = wrap_dim(dim, layout.ndim)
    to = dtype or (layout.dtype if layout.dtype.differentiable else dtypes.int64)
    return cast_to(input, to), layout.shape[dim] if layout.ndim else 1


def _sums_from_the_end(grad: Tensor, dim: int) -> Tensor:
    return flip(cumsum(flip(grad, dim), dim), dim)


@public
def cumsum(
    input: Tensor, dim: int, *, dtype: dtypes.dtype | None = None, out: Tensor | None = None
) -> Tensor:
    """Return the running sum along `dim`."""
    source, size = _operand("cumsum", input, dim, dtype)
    sums, reach = clone(detached(source)), 1
    while reach < size:
        narrow(sums, dim, reach, size - reach).add_(narrow(sums, dim, 0, size - reach))
        reach *= 2
    return deliver(
        "cumsum", record(_CUMSUM, detached(sums), (source, _sums_from_the_end, dim)), out
    )


@public
def cumprod(
    input: Tensor, dim: int, *, dtype: dtypes.dtype | None = None, out: Tensor | None = None
) -> Tensor:
    """Return the running product along `dim`."""
    source, size = _operand("cumprod", input, dim, dtype)
    products, reach = clone(source), 1
    while reach < size:
        later = narrow(products, dim, reach, size - reach) * narrow(products, dim, 0, size - reach)
        products = cat([narrow(products, dim, 0, reach), later], dim)
        reach *= 2
    return deliver("cumprod", products, out)


@method
def cumsum_(self: Tensor, dim: int) -> Tensor:
    """`cumsum`, in place."""
    return assign(self, cumsum(self, dim), "cumsum_")


@method
def cumprod_(self: Tensor, dim: int) -> Tensor:
    """`cumprod`, in place."""
    return assign(self, cumprod(self, dim), "cumprod_")


@public
def diff(
    input: Tensor,
    n: int = 1,
    dim: int = -1,
    prepend: Tensor | None = None,
    append: Tensor | None = None,
) -> Tensor:
    """Return the differences of neighbours along `dim`, taken `n` times."""
    dim = existing_dim(as_tensor_argument(input, "diff"), dim, "diff", RuntimeError)
    if n < 0:
        raise RuntimeError(f"diff(): order must be non-negative but got {n}")
    if not n:
        return clone(input)
    parts = [each for each in (prepend, input, append) if each is not None]
    result = cat(parts, dim) if len(parts) > 1 else input
    for _ in range(n):
        size = result.shape[dim]
        length = max(size - 1, 0)
        later, earlier = narrow(result, dim, size - length, length), narrow(result, dim, 0, length)
        result = later != earlier if result.dtype is dtypes.bool else later - earlier
    return result
