"""Choose the loop order, the kernel variant and the threads for an operation."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from ..._core import dtypes
from ..._core.devices import CPU
from ..._core.layout import Layout, Shape, row_major
from ..._scalar.expr import Expr, symbol
from ..._scalar.op import cast
from ..accumulators import accumulator
from ..loops import (
    COUNTER,
    Input,
    Launch,
    Loop,
    Output,
    check_devices,
    make_loop,
    memory_order,
    operands_of,
    steps_of,
)
from . import source
from . import table as t
from .binding import PLAIN, WORK_PER_THREAD, Passing, bind, widest
from .memory import allocate


def _classify(each: Input, loop: Loop, k: int, access: int = t.READ) -> tuple[str, Passing]:
    """How the kernel finds operand `k`, and how it gets there."""
    if each.layout is None:
        return source.NUMBER, Passing(is_float=each.symbol.kind == "f")
    if each.layout.device is COUNTER:
        return source.COUNT, PLAIN
    step, itemsize = loop.steps[k][0], each.layout.dtype.itemsize
    if step == itemsize or loop.sizes[0] == 1:
        return source.UNIT, PLAIN
    if step == 0:
        return source.ZERO, PLAIN
    return source.UNIT, Passing(staged_itemsize=itemsize, access=access)


def _pair_with_columns(loop: Loop, passings: Sequence[Passing]) -> None:
    """Make the rows run along a staged operand's own fastest dimension, so tiles are compact."""
    for passing, steps in zip(passings, loop.steps, strict=True):
        if passing.staged_itemsize and passing.staged_itemsize in steps[1:]:
            dim = steps.index(passing.staged_itemsize, 1)
            for each in (loop.sizes, *loop.steps):
                each[1], each[dim] = each[dim], each[1]
            return


def plan_map(inputs: Sequence[Input], outputs: Sequence[Output]) -> Launch:
    """A launch that takes the inputs' values, then the addresses of outputs that are not inputs."""
    operands, targets, first = operands_of(inputs, outputs, CPU)
    steps = [steps_of(each.layout, first.shape) for each in operands]
    loop = make_loop(first.shape, steps, memory_order(first.shape, first.byte_strides))
    hows, passings = zip(
        *(
            _classify(each, loop, k, t.READ * (k < len(inputs)) | t.WRITE * (k in targets))
            for k, each in enumerate(operands)
        ),
        strict=True,
    )
    _pair_with_columns(loop, passings)
    values = tuple(value for value, _ in outputs)
    reads = tuple((each.symbol, how) for each, how in zip(inputs, hows, strict=False))
    if not first.numel:
        return bind("", loop, passings, 0)
    text = source.map_source(reads, values, tuple(targets))
    return bind(text, loop, passings, source.cost_of(values), widest(loop, range(len(loop.sizes))))


def _plan_totals(
    reducer: str, inputs: Sequence[Input], value: Expr, start: Expr, shape: Shape, kept: Shape
) -> tuple[Launch, Layout, int]:
    """A launch that combines into totals; their layout; and how many copies of them it fills."""
    steps = [steps_of(each.layout, shape) for each in inputs]
    arrays = [s for s, each in zip(steps, inputs, strict=True) if each.layout]
    order = memory_order(shape, max(arrays, key=lambda s: sum(map(bool, s))))
    surviving = [dim for dim in reversed(order) if kept[dim] != 1]
    packed = dict(zip(surviving, row_major([kept[dim] for dim in surviving]), strict=True))
    strides = tuple(packed.get(dim, 0) for dim in range(len(shape)))
    totals = Layout(kept, strides, value.dtype, CPU)
    loop = make_loop(shape, [*steps, totals.byte_strides], order)
    hows, passings = zip(*(_classify(each, loop, k) for k, each in enumerate(inputs)), strict=True)
    reads = tuple((each.symbol, how) for each, how in zip(inputs, hows, strict=True))
    text = source.reduce_source(reducer, reads, value, start, loop.steps[-1][0] == 0)

    cost, dims = source.cost_of([value]), range(len(loop.sizes))
    free = [dim for dim in dims if loop.steps[-1][dim]]
    # A share of the totals must be wide enough that threads do not write the same cache lines.
    if any(loop.sizes[dim] >= (1024 if dim == 0 else 16) for dim in free):
        return bind(text, loop, [*passings, PLAIN], cost, widest(loop, free)), totals, 1
    # Otherwise slices of the input get totals of their own. Their number depends on the shape
    # alone, so the result does not depend on the number of threads.
    split = widest(loop, [dim for dim in dims if dim not in free] or dims)
    parts = min(int(math.prod(shape) * cost) // WORK_PER_THREAD, loop.sizes[split], 64)
    if parts < 2:
        return bind(text, loop, [*passings, PLAIN], cost), totals, 1
    own = Passing(part_step=_padded(totals))
    return bind(text, loop, [*passings, own], cost, split, parts), totals, parts


def _padded(totals: Layout) -> int:
    return (totals.nbytes + 127) & -128


def plan_reduce(
    reducer: str,
    inputs: Sequence[Input],
    value: Expr,
    shape: Shape,
    out: Layout,
    finish: Callable[[Expr, Expr], Expr] | None,
) -> Launch:
    """A launch that takes the inputs' values, the address of `out`, and `finish`'s parameter."""
    check_devices(CPU, out, *(each.layout for each in inputs))
    out.broadcast_to(shape)
    kept = (1,) * (len(shape) - out.ndim) + out.shape
    term, start, decode = accumulator(reducer, value)
    accumulate, totals, parts = _plan_totals(reducer, inputs, term, start, shape, kept)
    total, parameter = symbol("total", term.dtype), symbol("parameter", dtypes.float64)
    size = _padded(totals)
    stride = size // term.dtype.itemsize
    clear = plan_map([], [Output(start, totals.restride([parts * stride], [1]))])
    result = finish(decode(total), parameter) if finish else decode(total)
    target = out.restride(kept, (0,) * (len(kept) - out.ndim) + out.strides)
    store = plan_map(
        [Input(total, totals), Input(parameter, None)], [Output(cast(result, out.dtype), target)]
    )
    merge = None
    if parts > 1:
        itemsize = term.dtype.itemsize
        loop = Loop([totals.numel, parts - 1], [[itemsize, size], [itemsize, 0]])
        text = source.reduce_source(reducer, ((total, source.UNIT),), total, start, False)
        merge = bind(text, loop, [PLAIN, PLAIN], 1)

    def launch(*values: Any) -> None:
        scratch = allocate(parts * size)
        clear(scratch.address)
        accumulate(*values[:-2], scratch.address)
        if merge:
            merge(scratch.address + size, scratch.address)
        store(scratch.address, values[-1], values[-2])

    return launch


def plan_move(kind: str, region: Layout, index: Layout | None, dense: Layout) -> Launch:
    """A gather or scatter that takes the addresses of the region, its index and the dense side."""
    check_devices(CPU, region, index, dense)
    steps = [steps_of(layout, region.shape) for layout in (region, index, dense)]
    loop = make_loop(region.shape, steps, list(reversed(range(region.ndim))))
    itemsize = region.dtype.itemsize
    whole_rows = [each[0] for each in loop.steps] == [itemsize, 0, itemsize]
    text = source.move_source(kind, region.dtype, index is not None, whole_rows)
    # A scatter stays on one thread, so that the last value for an element wins.
    split = widest(loop, range(len(loop.sizes))) if kind == "gather" else None
    return bind(text, loop, [PLAIN] * 3, 1 if whole_rows else 4, split)
