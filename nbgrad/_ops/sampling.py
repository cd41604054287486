"""Random orders and choices. Kernels draw the numbers, and the host sorts and searches them."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from .._backend.launch import any_true, read
from .._core import dtypes
from .._core.layout import contiguous
from .._graph.tensor import Tensor, as_tensor_argument
from .._scalar import random
from .._scalar.expr import Expr
from .._scalar.op import cast
from .._scalar.ops.exponential import log
from .._scalar.ops.logic import isfinite
from .basic import computed, from_host, require_cpu
from .distributions import exponential
from .fills import deliver
from .generator import Generator
from .options import finished, new_layout
from .publish import function, public
from .random import check_kind, draws, integer_range, rand


@function
def randperm(
    n: int,
    *,
    generator: Generator | None = None,
    out: Tensor | None = None,
    dtype: Any = None,
    device: Any = None,
    requires_grad: bool = False,
    **options: Any,
) -> Tensor:
    """Return the integers from 0 to `n - 1` in a random order."""
    op, n = "randperm", operator.index(n)
    layout = new_layout(op, (n,), dtype, device, out, options, dtypes.int64)
    check_kind(op, layout, "if")
    require_cpu(op, layout, 'write randperm(n, device="cpu").cuda()')
    if n - 1 > integer_range(layout.dtype)[1]:
        raise RuntimeError(f"{op}(): n = {n} is too large for {layout.dtype}")
    keys = computed(random.bits, layout.compact(dtypes.int64), *draws(layout, generator))
    order = from_host(np.argsort(read(keys)), layout.dtype, layout.device)
    return finished(op, order, requires_grad, out)


def _not_a_weight(weight: Expr) -> Expr:
    return ~(isfinite(weight) & (weight >= 0))


def _arrival(key: Expr, position: Expr, weight: Expr) -> Expr:
    """The log of a waiting time at rate `weight`. The order of arrival is a weighted shuffle."""
    return log(exponential(key, position, 1.0)) - log(cast(weight, dtypes.float64))


def _with_replacement(weights: np.ndarray, count: int, generator: Generator | None) -> np.ndarray:
    totals = np.cumsum(weights / weights.max(1, keepdims=True), 1, np.float64)
    uniform = rand(len(totals), count, generator=generator, dtype=dtypes.float64, device="cpu")
    points = read(uniform) * totals[:, -1:]
    chosen = np.empty(points.shape, np.int64)
    for row, (steps, values) in enumerate(zip(totals, points, strict=True)):
        chosen[row] = steps.searchsorted(values, "right")
    return chosen


def _without_replacement(weights: Tensor, count: int, generator: Generator | None) -> np.ndarray:
    layout = contiguous(weights._layout.shape, dtypes.float64, weights._layout.device)
    times = computed(_arrival, layout, *draws(layout, generator), weights)
    return read(times).argmin(-1) if count == 1 else np.argsort(read(times))[..., :count]


@public
def multinomial(
    input: Tensor,
    num_samples: int,
    replacement: bool = False,
    *,
    generator: Generator | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Return indices into each row of `input`, drawn in proportion to its entries."""
    op, count = "multinomial", operator.index(num_samples)
    layout = as_tensor_argument(input, op)._layout
    if layout.ndim not in (1, 2):
        raise RuntimeError("prob_dist must be 1 or 2 dim")
    check_kind(op, layout, "f")
    require_cpu(op, layout, "call it on input.cpu()")
    if count <= 0:
        raise RuntimeError("cannot sample n_sample <= 0 samples")
    if not layout.shape[-1] or (count > layout.shape[-1] and not replacement):
        raise RuntimeError(
            "cannot sample n_sample > prob_dist.size(-1) samples without replacement"
        )
    if layout.numel and any_true(_not_a_weight, (input,), layout):
        raise RuntimeError("probability tensor contains either `inf`, `nan` or element < 0")
    rows = np.atleast_2d(read(input))
    if not rows.any(1).all():
        raise RuntimeError("invalid multinomial distribution (sum of probabilities <= 0)")
    if replacement and count > 1:
        chosen = _with_replacement(rows, count, generator)
    else:
        chosen = _without_replacement(input, count, generator)
    result = from_host(chosen.reshape(*layout.shape[:-1], count), dtypes.int64, layout.device)
    return deliver(op, result, out)
