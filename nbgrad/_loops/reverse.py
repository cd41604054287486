"""Reverse mode: a program that records, and one that runs it backwards.

Backward gets a value by computing it again where that is cheap, by loading it again where memory
has not changed since, and otherwise from the tape. A store is undone only if such a load needs it.
If the tape is no longer without any such undoing, it holds the values themselves.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from .._scalar.expr import Expr, constant, native, printed_operands, walk
from . import ir
from .analysis import Memory, active, lengths_in
from .frame import NOT_A_NUMBER
from .integers import ZERO, bare, whole
from .ir import REAL, Block, Cell, Program, Statement
from .parallel import own_roots
from .sparse import filters_of, with_listed_trips
from .tangent import chained

NOTHING = constant(-0.0, REAL)  # LLVM drops an addition of this zero, and not of the other
_UNIT = constant(1, REAL)
_COSTLY = {"exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "pow", "sin", "cos", "tan"}
_COSTLY |= {"tanh", "sigmoid", "erf", "erfc", "atan", "atan2", "asin", "acos", "sinh", "cosh"}


class Adjoint(NamedTuple):
    """The two sweeps, and the roots that need planes for adjoints."""

    forward: Block
    backward: Block
    shadowed: set[int]


class _Scope:
    """A block that is being reversed, from its end down to `position`."""

    def __init__(self, block: Block) -> None:
        self.block, self.position = block, len(block) - 1
        self.backward: Block = []
        self.shortcut: tuple[int, Expr] | None = None  # from where backward needs a condition
        self.pushes: dict[int, Block] = defaultdict(list)  # what follows each forward statement


def _is_cheap(statement: Statement) -> bool:
    if isinstance(statement, ir.Let):
        natives = walk([statement.value], printed_operands)
        return not any(
            each.expansion is None and (each.op in _COSTLY or not isinstance(each.op, str))
            for each in natives
        )
    return isinstance(statement, ir.Index | ir.Stretch)


def _with_inverses(part: Expr) -> Expr:
    """A product that divides by nothing. Inverses are shared, and wait for no adjoint."""
    part = bare(part)
    if part.op == "div":
        return native("mul", _with_inverses(part.args[0]), native("div", _UNIT, part.args[1]))
    if part.op in ("mul", "neg", "select") and part.dtype is REAL:
        return native(part.op, *map(_with_inverses, part.args))
    return part


class _Reversal:
    def __init__(self, program: Program, inputs: Iterable[Cell], undoes: bool, hasty: bool) -> None:
        self.undoes = undoes
        self.program, self.memory = program, Memory(program)
        self.active = active(program, self.memory, inputs)
        self.order: dict[Statement, int] = {}
        self.since: dict[Statement, int] = {}  # the first statement that can run after it
        for number, each in enumerate(ir.statements(program.body)):
            self.order[each] = number
            for inner in ir.statements([each]) if isinstance(each, ir.Loop) else [each]:
                self.since.setdefault(inner, number)
        loops = [each for each in self.order if isinstance(each, ir.Loop)]
        self.nested = {x for each in loops for x in ir.statements(each.body)}
        in_lanes = {x for each in loops if each.lanes for x in ir.statements(each.body)}
        self.nested -= in_lanes
        hot = [each.body for each in loops if hasty]
        self.unguarded = {name for body in hot for name in ir.assigned_in(body)}
        self.stores = {each: self.memory.touched([each], ir.Store) for each in self.order}
        self.last_store = {cell: k for each, k in self.order.items() for cell in self.stores[each]}
        self.reloaded: dict[Cell, int] = {}  # the stores from here on must be undone

    def run(self) -> Adjoint:
        while True:  # undoing a store needs its index, which can need another load
            before = dict(self.reloaded)
            self.owners: dict[Expr, tuple[_Scope, int]] = {}
            self.known: set[Expr] = set()
            self.adjoints: dict[Expr, Expr] = {}
            self.shadowed: set[int] = set()
            forward, backward = self.block(self.program.body)
            if self.reloaded == before:
                return Adjoint(forward, backward, self.shadowed)

    def _reload(self, cells: Iterable[Cell], statement: Statement) -> None:
        for cell in cells:
            self.reloaded[cell] = min(
                self.reloaded.get(cell, len(self.order)), self.since[statement]
            )

    def _source(self, name: Expr) -> Statement:
        scope, position = self.owners[name]
        return scope.block[position] if position >= 0 else Statement()

    def _is_overwritten(self, load: ir.Load) -> bool:
        cells = self.memory.cells(load.place)
        return any(self.last_store.get(cell, -1) > self.since[load] for cell in cells)

    def _lost_loads(self, statement: Statement) -> int:
        """How many loads the tape would have to hold for backward to compute a float again."""
        if statement.defines()[0].kind != "f":
            return 0

        def inputs(name: Expr) -> list[Expr]:
            names = (
                ir.symbols_in(*self._source(name).reads()) if _is_cheap(self._source(name)) else []
            )
            return [x for x in names if x.kind == "f" and x in self.owners and x not in self.known]

        sources = map(self._source, walk(statement.defines(), inputs))
        return sum(isinstance(each, ir.Load) and self._is_overwritten(each) for each in sources)

    def need(self, *values: Expr) -> None:
        """Make backward have these values, from the block that defines each."""
        for name in ir.symbols_in(*values):
            if name in self.known or name not in self.owners:
                continue
            self.known.add(name)
            scope, position = self.owners[name]
            source = self._source(name)
            again = _is_cheap(source) and (self.undoes or self._lost_loads(source) < 2)
            if isinstance(source, ir.Load):
                cells = self.memory.cells(source.place)
                between = scope.block[position : scope.position + 1]
                again = not any(cells & self.stores[each] for each in between)
                if again := again and (self.undoes or not self._is_overwritten(source)):
                    self._reload(cells, source)
            if again:
                self.need(*source.reads())
                scope.backward.append(
                    replace(source, failure=0) if isinstance(source, ir.Index) else source
                )
            else:
                scope.backward.append(ir.Pop(name))
                scope.pushes[scope.position].insert(0, ir.Push(name))

    def spread(self, scope: _Scope, value: Expr, adjoint: Expr, result: Expr | None = None) -> None:
        """Add to the adjoint of each symbol that `value` reads."""
        guarded = result not in self.unguarded
        for name in ir.symbols_in(value):
            if (
                name not in self.active
                or (part := chained(value, name, adjoint, result, guarded)) is None
            ):
                continue
            self.need(part)
            part = _with_inverses(part)
            owner = self.owners[name][0]
            if name not in self.adjoints:
                self.adjoints[name] = ir.fresh(REAL, "g")
                if owner is scope:
                    scope.backward.append(ir.Let(self.adjoints[name], part))
                    continue
                owner.backward.append(ir.Let(self.adjoints[name], NOTHING))
            total = self.adjoints[name]
            scope.backward.append(ir.Let(total, native("accumulate", total, part)))

    def shadow(self, place: ir.Place) -> ir.Place:
        """Where an element's adjoint lies."""
        self.need(place.handle, place.offset)
        self.shadowed |= self.memory.roots[place.handle]
        return place._replace(plane=place.plane + self.program.planes)

    def block(
        self, block: Block, ends: Sequence[tuple[Expr, Expr]] = (), given: Sequence[Expr] = ()
    ) -> tuple[Block, Block]:
        """Both sweeps. `ends` are values that leave it, with their adjoints; `given` come in."""
        scope = _Scope(block)
        self.owners.update(dict.fromkeys(given, (scope, -1)))
        for position, each in enumerate(block):
            self.owners.update(dict.fromkeys(each.defines(), (scope, position)))
        for value, adjoint in ends:
            self.spread(scope, value, adjoint)
        parts = []
        for scope.position in reversed(range(len(block))):
            own = self.statement(scope, block[scope.position])
            parts.append([*own, *scope.pushes[scope.position]])
        if scope.shortcut:
            start, test = scope.shortcut
            rest = scope.backward[start:]
            leaving = {self.adjoints[each] for each in given if each in self.adjoints}
            pops = any(isinstance(each, ir.Pop | ir.Snapshot) for each in ir.statements(rest))
            if rest and not pops and leaving.isdisjoint(ir.assigned_in(rest)):
                scope.backward[start:] = [ir.Branch(test, rest, [])]
        return [*scope.pushes[-1], *(each for part in parts[::-1] for each in part)], scope.backward

    def statement(self, scope: _Scope, each: Statement) -> Block:
        """Add a statement's reverse to its scope, and give what forward runs in its place."""
        if isinstance(each, ir.Let) and each.target in self.adjoints:
            self.spread(scope, each.value, self.adjoints[each.target], each.target)
        elif isinstance(each, ir.Load) and each.target in self.adjoints:
            place = self.shadow(each.place)
            scope.backward.append(ir.Store(place, self.adjoints[each.target], adds=True))
        elif isinstance(each, ir.Store):
            return self.store(scope, each)
        elif isinstance(each, ir.Branch):
            return self.branch(scope, each)
        elif isinstance(each, ir.Loop):
            return self.loop(scope, each)
        return [each]

    def _is_undone(self, cell: Cell, statement: Statement) -> bool:
        return self.reloaded.get(cell, len(self.order)) < self.order[statement]

    def store(self, scope: _Scope, each: ir.Store) -> Block:
        cells, forward = self.memory.cells(each.place), [each]
        undone = any(self._is_undone(cell, each) for cell in cells)
        if not self.active.isdisjoint(cells):
            place, adjoint = self.shadow(each.place), ir.fresh(REAL, "g")
            scope.backward.append(ir.Load(adjoint, place))
            if not each.adds:
                scope.backward.append(ir.Store(place, constant(0, REAL)))
            self.spread(scope, each.value, adjoint)
        if undone:
            self.need(each.place.handle, each.place.offset)
            old = ir.fresh(each.value.dtype, "x")
            scope.backward += [ir.Pop(old), ir.Store(each.place, old)]
            return [ir.Load(old, each.place), ir.Push(old), each]
        return list(forward)

    def branch(self, scope: _Scope, each: ir.Branch) -> Block:
        merges = [(x, self.adjoints[x.result]) for x in each.merges if x.result in self.adjoints]
        earlier = scope.block[: scope.position]
        names = [name for statement in earlier for name in statement.defines()]
        idle = not any(self.stores[x] for x in earlier) and self.adjoints.keys().isdisjoint(names)
        yes, back_yes = self.block(each.yes, [(x.yes, adjoint) for x, adjoint in merges])
        no, back_no = self.block(each.no, [(x.no, adjoint) for x, adjoint in merges])
        if back_yes or back_no:
            self.need(each.test)
            scope.backward.append(ir.Branch(each.test, back_yes, back_no))
            # If one side alone uses what came before, as under a cutoff, the other skips all that.
            adjoints = {self.adjoints[name] for name in names if name in self.adjoints}
            for unused, test in ((back_no, each.test), (back_yes, ~each.test)):
                if idle and adjoints and adjoints.isdisjoint(ir.assigned_in(unused)):
                    scope.shortcut = len(scope.backward), test
        return [replace(each, yes=yes, no=no)]

    def loop(self, scope: _Scope, each: ir.Loop) -> Block:
        carries = [(x, ir.fresh(REAL, "g")) for x in each.carries if x.inside in self.active]
        ends = [(x.following, adjoint) for x, adjoint in carries]
        body, back = self.block(each.body, ends, each.locals()[1:])
        if each.parallel and back and not each.taped:
            shared = {cell for cell in self.stores[each] if cell[0] not in own_roots(each)}
            last = list(ir.statements([each]))[-1]
            if not any(self._is_undone(cell, last) for cell in shared):
                self.in_parallel(scope, each, body, back, carries)
                return [each]
        if (each.lanes or each.taped) and back:
            # Each lane or thread starts from the adjoint of a sum, and has its part of the others.
            scope.backward += [ir.Let(g, self.adjoints.get(x.result, NOTHING)) for x, g in carries]
            reversed_loop = replace(
                each, body=back, carries=self.totals(each, back), backwards=True
            )
            if each.taped:
                self.need(*each.reads()[:1])
                reversed_loop.private = self.private(each)
            scope.backward.append(reversed_loop)
            for carry, adjoint in carries:
                self.spread(scope, carry.first, adjoint)
            return [replace(each, body=body)]
        back += [ir.Let(adjoint, self.adjoints.get(x.inside, NOTHING)) for x, adjoint in carries]
        if not back:
            return [each]
        recording = replace(each, body=body, parallel=False)
        forward: Block = [recording]
        count = each.count if each.trips is None else each.trips
        assert count is not None
        if each.replayed and any(isinstance(x, ir.Push) for x in ir.statements(body)):
            loaded = self.memory.touched(each.body, ir.Load)
            self._reload(loaded, each)
            state = sorted(cell for cell in self.stores[each] if cell in self.reloaded)
            self.need(*ir.free_symbols(each))
            scope.backward += [*(ir.Snapshot(cell, True) for cell in state[::-1]), recording]
            forward = [*(ir.Snapshot(cell, False) for cell in state), each]
        else:
            self.need(count)
        reversal: Block = [ir.Loop(each.index, count, back, backwards=True)]
        if each in self.nested and not each.replayed:
            if filters := filters_of(body, [(x.following, x.inside) for x in each.carries]):
                forward, reversal = with_listed_trips(recording, len(filters), count, back)
        scope.backward += [ir.Let(g, self.adjoints.get(x.result, NOTHING)) for x, g in carries]
        scope.backward += reversal
        for carry, adjoint in carries:
            self.spread(scope, carry.first, adjoint)
        return forward

    def totals(self, loop: ir.Loop, back: Block) -> list[ir.Carry]:
        """The adjoints from outside a loop that its reverse adds to, as sums."""
        assigned = ir.assigned_in(back)
        adjoints = [self.adjoints.get(each) for each in ir.free_symbols(loop)]
        return [ir.Carry(x, x, x, x) for x in adjoints if x is not None and x in assigned]

    def private(self, loop: ir.Loop) -> tuple[ir.Place, ...]:
        """The planes of adjoints from outside a loop that its reverse adds to."""
        roots, free, found = self.memory.roots, ir.free_symbols(loop), {}
        for each in ir.statements(loop.body):
            if isinstance(each, ir.Load) and each.target in self.adjoints:
                for handle in (x for x in free if roots.get(x, set()) & roots[each.place.handle]):
                    place = self.shadow(ir.Place(handle, each.place.plane, ZERO, each.place.dtype))
                    found[id(handle), place.plane] = place
        return tuple(found.values())

    def in_parallel(
        self, scope: _Scope, loop: ir.Loop, body: Block, back: Block, carries: list[Any]
    ) -> None:
        """Each thread records a trip again and reverses it at once, so forward keeps nothing."""
        own, roots, free = own_roots(loop), self.memory.roots, ir.free_symbols(loop)

        def unwritten(block: Block) -> Block:
            kept = [x for x in block if not isinstance(x, ir.Store) or roots[x.place.handle] <= own]
            return [ir.rebuilt(each, unwritten) for each in kept]

        self.need(*free)
        self._reload(self.memory.touched(loop.body, ir.Load), loop)
        private = self.private(loop)
        scope.backward += [ir.Let(g, self.adjoints.get(x.result, NOTHING)) for x, g in carries]
        trip = [*(ir.Let(x.inside, NOTHING) for x in loop.carries), *unwritten(body), *back]
        sums = self.totals(loop, back)
        scope.backward.append(replace(loop, body=trip, carries=sums, private=private))
        for carry, adjoint in carries:
            self.spread(scope, carry.first, adjoint)


def _pushes(block: Block) -> float:
    """Roughly how long a tape the block writes."""
    total: float = sum(isinstance(each, ir.Push) for each in block)
    for each in block:
        trips = 32 if isinstance(each, ir.Loop) and not each.lanes else 1
        total += trips * sum(map(_pushes, each.blocks()))
    return total


def _refusing_nan(program: Program, root: int, plane: int) -> Block:
    handle, element = program.handles[root], program.arrays[root].dtype
    count = native("floor_divide", lengths_in(program)[handle], whole(element.itemsize))
    index, value, found, inside = map(ir.fresh, (ir.INT, REAL, ir.BOOL, ir.BOOL))
    carry = ir.Carry(found, inside, ir.nothing(found), inside | (value != value))
    load = ir.Load(value, ir.Place(handle, plane, index, element))
    return [ir.Loop(index, count, [load], [carry]), ir.Check(found, NOT_A_NUMBER)]


def reverse(program: Program, inputs: Sequence[Cell], hasty: bool) -> Adjoint:
    """Backward turns the adjoints of the outputs into those of `inputs`, and uses up the tape.

    If `hasty`, loops let a zero times an infinite slope be NaN, which saves up to a third of
    their work. Backward then fails with `NOT_A_NUMBER` if any gradient is that.
    """
    ways = [_Reversal(program, inputs, undoes, hasty) for undoes in (False, True)]
    best = min((x.run() for x in ways), key=lambda x: _pushes(x.forward) + _pushes(x.backward))
    for root, plane in inputs if ways[0].unguarded else ():
        best.backward.extend(_refusing_nan(program, root, plane + program.planes))
    return best
