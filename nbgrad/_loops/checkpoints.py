"""Cut long loops into stretches, which backward runs again from a snapshot of their state."""

from __future__ import annotations

from dataclasses import replace

from .._scalar.expr import Expr
from .._scalar.ops.logic import where
from .._scalar.reader.values import TRUE
from . import ir
from .analysis import Memory
from .integers import ZERO, minus, plus
from .ir import INT, Block, Carry, Loop, Program


def _steps_in_time(loop: Loop, memory: Memory) -> bool:
    """Whether a loop's trips update one state, rather than each its own part of an array."""
    moving = {loop.index}
    state = memory.touched(loop.body, ir.Load) & memory.touched(loop.body, ir.Store)
    sweeps = []
    for each in ir.statements(loop.body):
        if isinstance(each, ir.Let | ir.Index | ir.Stretch):
            if not moving.isdisjoint(ir.symbols_in(each.value)):
                moving.add(each.target)
        elif isinstance(each, ir.Store) and state & memory.cells(each.place):
            sweeps.append(not moving.isdisjoint(ir.symbols_in(each.place.offset)))
    return not sweeps or not all(sweeps)


def _cut(loop: Loop) -> Loop:
    """Stretch number n has n trips, so that both stay near the square root of an unknown total."""
    number, done, step, trips, length = (ir.fresh(INT, stem) for stem in "knknn")
    outer = [Carry(x.result, ir.like(x.inside), x.first, ir.like(x.inside)) for x in loop.carries]
    carries = [
        Carry(own.following, x.inside, own.inside, x.following)
        for x, own in zip(loop.carries, outer, strict=True)
    ]
    body = [ir.Let(loop.index, plus(done, step)), *loop.body]
    inner = Loop(step, length, body, carries, replayed=True)
    wanted, total = plus(number, 1), plus(done, length)
    goes_on: Expr = TRUE
    if loop.count is not None:
        wanted = where(minus(loop.count, done) < wanted, minus(loop.count, done), wanted)
        goes_on = total < loop.count
    if loop.goes_on is not None:
        unbroken = ir.fresh(ir.BOOL)
        carries.append(Carry(unbroken, ir.fresh(ir.BOOL), TRUE, loop.goes_on))
        inner.goes_on, inner.trips, goes_on = loop.goes_on, loop.trips, goes_on & unbroken
    outer.append(Carry(ir.fresh(INT), done, ZERO, total))
    return Loop(number, None, [ir.Let(length, wanted), inner], outer, goes_on, trips)


def with_checkpoints(program: Program) -> Program:
    """Cut each outermost loop that steps in time."""
    memory = Memory(program)

    def visit(block: Block) -> Block:
        result: Block = []
        for each in block:
            if isinstance(each, Loop) and (each.parallel or each.lanes):
                result.append(replace(each, taped=False))
            elif isinstance(each, Loop) and _steps_in_time(each, memory):
                result.append(_cut(each))
            else:
                result.append(ir.rebuilt(each, visit))
        return result

    return replace(program, body=visit(program.body))
