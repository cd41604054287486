"""Give each innermost loop a second version without checks, for when its ends are in range."""

from __future__ import annotations

import functools
import operator
from dataclasses import replace

from .._scalar.expr import Expr
from . import ir
from .integers import ONE, ZERO, bare, minus, plus, times
from .ir import Block, Loop

Line = tuple[Expr, Expr]  # an integer on the first trip, and what each trip adds to it


class _Inner:
    """An innermost loop, and what can be settled before it starts."""

    def __init__(self, loop: Loop) -> None:
        assert loop.count is not None
        self.last = minus(loop.count, 1)
        self.changing = ir.assigned_in([loop])
        self.lines: dict[Expr, Line] = {loop.index: (ZERO, ONE)}
        self.before: Block = []
        self.guards: list[Expr] = []
        self.plain: Block = []
        self.quick: Block = []
        for each in loop.body:
            self._take(each)

    def is_fixed(self, *values: Expr) -> bool:
        return self.changing.isdisjoint(ir.symbols_in(*values))

    def line(self, value: Expr) -> Line | None:
        value = bare(value)
        if value in self.lines:
            return self.lines[value]
        if self.is_fixed(value):
            return value, ZERO
        if value.op not in ("add", "sub", "mul"):
            return None
        a, b = map(self.line, value.args)
        if a is None or b is None:
            return None
        if value.op != "mul":
            combine = plus if value.op == "add" else minus
            return combine(a[0], b[0]), combine(a[1], b[1])
        if a[1] is not ZERO and b[1] is not ZERO:
            return None
        return times(a[0], b[0]), plus(times(a[0], b[1]), times(a[1], b[0]))

    def _take(self, each: ir.Statement) -> None:
        quick = each
        if isinstance(each, ir.Let | ir.Index | ir.Stretch) and each.target.dtype is ir.INT:
            if self.is_fixed(*each.reads()):
                self.changing.discard(each.target)
                checked = isinstance(each, ir.Index) and each.failure
                self.before.append(replace(each, failure=0) if checked else each)  # type: ignore[call-arg]
                if checked:
                    self.guards += [each.target >= 0, each.target < each.size]  # type: ignore[union-attr]
                    self.plain.append(each)
                return
            line = self.line(each.value)
            if line is not None and (isinstance(each, ir.Let) or self.is_fixed(each.size)):
                self.lines[each.target], quick = line, ir.Let(each.target, each.value)
                if isinstance(each, ir.Stretch):
                    self.guards.append(each.size != 1)
                elif isinstance(each, ir.Index):
                    self._guard(each, *line)
        self.plain.append(each)
        self.quick.append(quick)

    def _guard(self, index: ir.Index, first: Expr, step: Expr) -> None:
        last = plus(first, times(step, self.last))
        if step.value is None or abs(step.value) > 1:  # so that the product cannot wrap round
            self.guards += [step < 2**31, step > -(2**31), self.last < 2**31]
        rises = step.value is not None and step.value >= 0
        if index.wraps:
            self.guards += [each >= 0 for each in ([first] if rises else [first, last]) if each.value is None or each.value < 0]
        if index.failure:
            self.guards += [each < index.size for each in (first, last)] + [last >= 0]


def _versions(loop: Loop) -> Block:
    inner = _Inner(loop)
    quick: Block = [replace(loop, body=inner.quick)]
    if inner.guards:
        test = functools.reduce(operator.and_, dict.fromkeys(inner.guards))
        quick = [ir.Branch(test, quick, [replace(loop, body=inner.plain)])]
    return [*inner.before, *quick]


def tuned(block: Block) -> Block:
    """The same statements, with quicker innermost loops."""
    result: Block = []
    for each in block:
        counted = isinstance(each, Loop) and each.count is not None
        if counted and not any(isinstance(x, Loop) for x in ir.statements(each.blocks()[0])):
            result += _versions(each)  # type: ignore[arg-type]
        else:
            result.append(ir.rebuilt(each, tuned))
    return result
