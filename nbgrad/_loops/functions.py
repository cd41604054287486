"""A program and its gradient as nodes of the graph.

Both are pure functions of private tensors. The derivatives of each are again these two, on the
program's tangent, which gives every order.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._backend.launch import read
from .._check.aliases import Loan
from .._core.state import local
from .._graph.history import edge_of
from .._graph.tangents import is_dual
from .._graph.tensor import Tensor
from .._ops.basic import clone, copy_without_history, from_host
from ..autograd.function import Function
from .execution import Compiled, Run

Tensors = Sequence[Any]  # each a tensor or None


class Call(NamedTuple):
    """All of a call but its tensors. After a failure, `partial` has the arrays as it left them."""

    compiled: Compiled
    numbers: Sequence[int]
    partial: dict[int, np.ndarray]

    def tangent(self, tangents: Tensors) -> Call:
        """The call that takes these tangents after the inputs."""
        return Call(self.compiled.tangent(_present(tangents)), self.numbers, {})

    def start(self, inputs: Tensors, wanted: tuple[int, ...]) -> Run:
        """Run forward, on copies of what it writes to."""
        compiled, arrays = self.compiled, []
        for position, each in enumerate(inputs):
            writes = compiled.cell(position)[0] in compiled.program.written
            convert: Any = np.array if writes else np.asarray
            # A loan keeps the memory alive for the run, whatever becomes of the node's saves.
            arrays.append(None if each is None else convert(Loan(each), order="C"))
        run = Run(compiled, arrays, self.numbers, wanted)
        try:
            run.forward()
        except Exception:
            self.partial.update({root: run.view(root, 0) for root in compiled.program.written})
            raise
        return run


def _present(values: Tensors) -> tuple[int, ...]:
    return tuple(k for k, each in enumerate(values) if each is not None and each is not False)


def _placed(values: Tensors, positions: Sequence[int], count: int) -> list[Any]:
    found = dict(zip(positions, values, strict=True))
    return [found.get(position) for position in range(count)]


def _private(tensor: Tensor | None) -> Tensor | None:
    """A copy with the same history, so that the original may be overwritten before backward."""
    if tensor is None or is_dual(tensor):
        return tensor if tensor is None else clone(tensor)
    copy = copy_without_history(tensor)
    copy._edge = edge_of(tensor)
    return copy


def _gradients(run: Run, grads: Tensors) -> tuple[Tensor, ...]:
    return tuple(run.backward([None if each is None else read(each) for each in grads]))


def _begin(ctx: Any, call: Call, tensors: Tensors) -> None:
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*tensors)
    ctx.call = lambda: call  # out of sight of the search for arrays on ctx


class _Evaluate(Function):
    @staticmethod
    def forward(ctx: Any, call: Call, *inputs: Any) -> Any:
        _begin(ctx, call, inputs)
        ctx.run = run = call.start(inputs, _present(ctx.needs_input_grad[1:]))
        outputs = tuple(from_host(run.view(*cell)) for cell in call.compiled.outputs)
        if not run.wanted:
            run.close()
        return outputs

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        inputs, wanted = ctx.saved_tensors, _present(ctx.needs_input_grad[1:])
        run, state = vars(ctx).pop("run", None), local.state  # a later backward runs forward again
        if state.grad_enabled or state.dual is not None:
            found = _pull(ctx.call(), wanted, inputs, grads, run)
        else:
            found = _gradients(run or ctx.call().start(inputs, wanted), grads)
        return None, *_placed(found, wanted, len(inputs))

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Any) -> Any:
        outputs = evaluate(ctx.call().tangent(tangents), [*ctx.saved_tensors, *tangents])
        return outputs[len(outputs) // 2 :]


class _Pull(Function):
    """The gradient `J(inputs)ᵀ grads`. Its own derivatives come from those of `grads · J c`."""

    @staticmethod
    def forward(ctx: Any, job: Any, *tensors: Any) -> Any:
        call, ctx.wanted, ctx.count, run = job()
        _begin(ctx, call, tensors)
        return _gradients(run or call.start(tensors[: ctx.count], ctx.wanted), tensors[ctx.count :])

    @staticmethod
    def backward(ctx: Any, *incoming: Any) -> Any:
        count, saved, needs = ctx.count, ctx.saved_tensors, ctx.needs_input_grad[1:]
        tangents, grads = _placed(incoming, ctx.wanted, count), saved[count:]
        call, inputs = ctx.call().tangent(tangents), [*saved[:count], *tangents]
        wanted, blanks = _present(needs[:count]), [None] * len(grads)
        found = _pull(call, wanted, inputs, [*blanks, *grads]) if wanted else ()
        moved = evaluate(call, inputs)[len(grads) :] if any(needs[count:]) else blanks
        kept = [each if need else None for each, need in zip(moved, needs[count:], strict=True)]
        return None, *_placed(found, wanted, count), *kept

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Any) -> Any:
        count, saved, call = ctx.count, ctx.saved_tensors, ctx.call()
        inputs = [*saved[:count], *tangents[:count]]
        seeds = [*tangents[count:], *saved[count:]]
        return _pull(call.tangent(tangents[:count]), ctx.wanted, inputs, seeds)


@functools.lru_cache(256)
def _named(base: Any, name: str) -> Any:
    """A Function whose nodes show a kernel's name."""
    return type(name, (base,), {})


def evaluate(call: Call, inputs: Tensors) -> tuple[Tensor, ...]:
    """The outputs of a program."""
    function = _named(_Evaluate, call.compiled.name)
    return function.apply(call, *map(_private, inputs))  # type: ignore[no-any-return]


def _pull(
    call: Call, wanted: tuple[int, ...], inputs: Tensors, grads: Tensors, run: Any = None
) -> Any:
    function = _named(_Pull, f"{call.compiled.name}Backward")
    return function.apply(
        lambda: (call, wanted, len(inputs), run), *map(_private, [*inputs, *grads])
    )
