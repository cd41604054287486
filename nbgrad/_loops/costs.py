"""Guess the cycles that loops take for a call's sizes, to choose those that go in lanes."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from .._scalar.expr import Expr, printed_operands, walk
from . import frame as f
from . import ir
from .analysis import Memory, lengths_in
from .dependence import POLYNOMIALS, Lockstep, lockstep
from .integers import polynomial
from .ir import Block, Loop, Program
from .sparse import filters_of

MIN_SAVING = 50_000  # cycles, below which the longer compilation does not pay
MIN_SHARED = 300_000  # cycles, from which threads pay
MIN_GAIN = 1.5
_TRIPS = 8  # of a loop whose count depends on data
_OPERATORS: dict[Any, Any] = {
    x: getattr(operator, x) for x in "add sub mul neg lt le eq ne".split()
}
_OPERATORS |= {"select": lambda test, yes, no: yes if test else no}
_OPERATORS |= {"floor_divide": lambda a, b: a // (b or 1)}
# Cycles for one element, alone and in lanes. Memory includes what backward does with it.
_PLAIN, _ROOT, _POLYNOMIAL, _ROW, _GAPS = (0.5, 0.15), (4, 1.2), (25, 4), (0.8, 0.25), (0.8, 2)
_LOOP, _CHAIN = 8, 3  # to start a loop, and for the least trip that waits for the one before


Choice = tuple[Expr, bool]  # the index of a loop, and whether it goes on threads too


def _arithmetic(statement: ir.Statement, wide: bool) -> float:
    natives = [x for x in walk(statement.reads(), printed_operands) if x.expansion is None]
    natives = [x for x in natives if x.kind != "i" and printed_operands(x)]
    costs = {"div": _ROOT, "sqrt": _ROOT} | dict.fromkeys(POLYNOMIALS, _POLYNOMIAL)
    return sum(costs.get(each.op, _PLAIN)[wide] for each in natives)


class Planner:
    """Chooses loops for one program."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.memory, self.lengths = Memory(program), lengths_in(program)
        self._plans: dict[Loop, Lockstep | None] = {}

    def choose(self, words: Sequence[int], threads: bool) -> frozenset[Choice]:
        """The loops that should go in lanes, given the parameters and whether there are threads."""
        values = {
            x: n for x, n in zip(self.program.parameters, words, strict=True) if x.kind == "i"
        }
        chosen = self._best(self.program.body, values, 1)[1]
        forked = [x for x in ir.statements(self.program.body) if vars(x).get("parallel")]
        busy = ir.assigned_in(forked)
        return frozenset((x, large and threads and x not in busy) for x, large in chosen)

    def plan_for(self, loop: Loop) -> Lockstep | None:
        """How a loop can run in lanes, if it can."""
        if loop not in self._plans:
            self._plans[loop] = lockstep(loop, self.memory, self.lengths)
        return self._plans[loop]

    def _guess(self, value: Expr, values: dict[Expr, int]) -> Any:
        found: dict[Expr, Any] = {}
        for each in walk([value], printed_operands):
            args = [found[x] for x in printed_operands(each)]
            if not args:
                found[each] = values.get(each, each.value)
            elif each.expansion is not None:
                found[each] = args[0]
            else:
                known = each.op in _OPERATORS and None not in args
                found[each] = _OPERATORS[each.op](*args) if known else None
        return found[value]

    def _trips(self, loop: Loop, values: dict[Expr, int]) -> int:
        count = None if loop.count is None else self._guess(loop.count, values)
        count = _TRIPS if count is None else min(max(count, 0), 2**40)
        values[loop.index] = count // 2
        for carry in loop.carries:  # such as the shapes of arrays that are swapped
            values[carry.inside] = values[carry.result] = self._guess(carry.first, values)
        return count

    def _best(
        self, block: Block, values: dict[Expr, int], runs: float
    ) -> tuple[float, list[Choice]]:
        """The cycles for a block that runs so many times, and the loops that give them."""
        total, chosen = 0.0, []
        for each in block:
            if isinstance(each, ir.Let | ir.Index) and each.target.kind != "f":
                values[each.target] = self._guess(each.value, values)
            total += runs * (
                _arithmetic(each, False) + _ROW[0] * isinstance(each, ir.Load | ir.Store)
            )
            if isinstance(each, Loop):
                parts = [self._loop(each, values, runs)]
            else:
                parts = [self._best(inner, values, runs / 2) for inner in each.blocks()]
            total += sum(cost for cost, _ in parts)
            chosen += [index for _, indices in parts for index in indices]
        return total, chosen

    def _loop(self, loop: Loop, values: dict[Expr, int], runs: float) -> tuple[float, list[Choice]]:
        trips = self._trips(loop, values)
        cost, chosen = self._best(loop.body, values, runs * trips)
        inner = list(ir.statements(loop.body))
        if any(each.inside.kind == "f" for each in loop.carries):
            cost = max(cost, runs * trips * _CHAIN)
        elif trips >= f.LANES and not any(x.blocks() or _arithmetic(x, False) >= 25 for x in inner):
            cost /= 3  # LLVM finds these lanes itself, if there are any
        cost += runs * _LOOP
        if cost < MIN_SAVING or trips < f.LANES * (
            16 if loop.parallel else 1
        ):  # threads need trips
            return cost, chosen
        if runs > 1 and filters_of(loop.body, [(x.following, x.inside) for x in loop.carries]):
            return cost, chosen  # backward can skip most of its trips
        plan = self.plan_for(loop)
        if plan is None:
            return cost, chosen
        quick = runs * trips * (self._in_lanes(loop.body, loop, plan, values) + 2 / plan.width)
        quick += cost * plan.width / 2 / trips  # for the trips that are left over
        if plan.skew:
            quick *= 1 + plan.skew * plan.width / max(self._trips(loop.body[-1], values), 1)  # type: ignore[arg-type]
        if cost - quick >= MIN_SAVING and cost >= MIN_GAIN * quick:
            return quick, [(loop.index, plan.threads and quick >= runs * MIN_SHARED)]
        return cost, chosen

    def _in_lanes(self, block: Block, loop: Loop, plan: Lockstep, values: dict[Expr, int]) -> float:
        total = 0.0
        for each in block:
            varies = not plan.varying.isdisjoint(ir.symbols_in(*each.reads(), *each.defines()))
            total += (
                _arithmetic(each, True) if varies else (1 + _arithmetic(each, False)) / plan.width
            )
            if isinstance(each, ir.Load | ir.Store):
                form, handle = polynomial(each.place.offset, plan.forms), each.place.handle
                near = handle in plan.private or handle in plan.own or each in plan.staged
                if not near and not plan.skew:
                    near = plan.varying.isdisjoint(ir.symbols_in(*form.terms() - {loop.index}))
                    near = near and form.factor_of(loop.index).value in (0, 1)
                total += (_ROW if near else _GAPS)[1]
            trips = self._trips(each, values) if isinstance(each, Loop) else 1
            total += sum(trips * self._in_lanes(x, loop, plan, values) for x in each.blocks())
        return total
