"""Reverse mode: a program that records, and one that runs it backwards.

Backward gets a value by computing it again where that is cheap, by loading it again where memory
has not changed since, and otherwise from the tape. A store is undone only if such a load needs it.
If the tape is no longer without such undoing, for all arrays or for those that are updated most
often, it holds the values themselves.
"""

from __future__ import annotations

import functools
import operator
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..._core.dtypes import dtype
from ..._scalar.expr import Expr, constant, native, printed_operands, walk
from ..._scalar.ops.logic import where
from ..._scalar.reader.values import FALSE
from .. import ir
from ..analysis import Memory, active, lengths_in
from ..frame import NOT_FINITE
from ..integers import ONE, ZERO, bare, plus, whole
from ..ir import REAL, Block, MemoryCell, Program, Statement
from ..products import is_symmetric
from ..schedule.decisions import Recompute, Schedule
from ..schedule.parallel import is_sum, own_origins
from ..schedule.sparse import filters_of, may_be_discarded, with_listed_iterations
from ..schedule.tape import tape_length, weighted
from .checkpoints import recorded_again
from .tangent import chained, strict_product

NOTHING = constant(-0.0, REAL)  # LLVM drops an addition of this zero, and not of the other
_UNIT = constant(1, REAL)
_COSTLY = {"exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "pow", "sin", "cos", "tan"}
_COSTLY |= {"tanh", "sigmoid", "erf", "erfc", "atan", "atan2", "asin", "acos", "sinh", "cosh"}


class Adjoint(NamedTuple):
    """The two sweeps, and the origins that need planes for adjoints, with their values' dtypes.

    functions: those of the program as they record, and then their reverses. A reverse takes the
        adjoints of the active results, and gives those of the active parameters.
    """

    forward: Block
    backward: Block
    shadowed: dict[int, dtype]
    functions: list[ir.Function]


class _Scope:
    """A block that is being reversed, from its end down to `position`."""

    def __init__(self, block: Block) -> None:
        self.block, self.position = block, len(block) - 1
        self.backward: Block = []
        lets = [x for x in reversed(block) if isinstance(x, ir.Let) and x.target.kind == "f"]
        self.costly = {x.value: x.target for x in lets if _is_costly(x.value)}
        self.shortcut: tuple[int, Expr] | None = None  # from where backward needs a condition
        self.pushes: dict[int, Block] = defaultdict(list)  # what follows each forward statement


def _is_costly(value: Expr) -> bool:
    natives = [each for each in walk([value], printed_operands) if each.expansion is None]
    return any(each.op in _COSTLY or not isinstance(each.op, str) for each in natives)


def _with_inverses(part: Expr) -> Expr:
    """A product with inverses in place of divisions. Those are shared, and wait for no adjoint.

    The inverse of a subnormal number is infinite, so only an unguarded backward may use this.
    """
    part = bare(part)
    if part.op == "div":
        return native("mul", _with_inverses(part.args[0]), native("div", _UNIT, part.args[1]))
    if part.op in ("mul", "neg", "select") and part.dtype is REAL:
        return native(part.op, *map(_with_inverses, part.args))
    return part


def _has_any_order(loop: ir.Loop, back: Block) -> bool:
    """Whether the reverses of a loop's iterations could run in any order."""
    if not loop.rows.owns_writes or ir.find(back, ir.Pop | ir.Snapshot | ir.NativeCall):
        return False
    return all(is_sum(loop, each) for each in loop.carries)


class _Reversal:
    """Derives the two sweeps of one program under one schedule."""

    def __init__(self, program: Program, inputs: Iterable[MemoryCell], schedule: Schedule) -> None:
        self.schedule = schedule
        self.program, self.memory = program, Memory(program)
        self.active = active(program, self.memory, inputs)
        self.order: dict[Statement, int] = {}
        self.since: dict[Statement, int] = {}  # the first statement that can run after it
        # Any statement may run before a function's, or after them, so those are numbered last.
        self.since |= {x: -1 for each in program.functions for x in ir.statements(each.body)}
        for number, each in enumerate(ir.statements(program.code)):
            self.order[each] = number
            for inner in ir.statements([each]) if isinstance(each, ir.Loop) else [each]:
                self.since.setdefault(inner, number)
        loops = ir.find(program.code, ir.Loop)
        self.fleeting = {MemoryCell(x.origin, 0) for x in ir.find(program.code, ir.Foreign)}
        self.nested = {x for each in loops for x in ir.statements(each.body)}
        in_lanes = {x for each in loops if each.lanes for x in ir.statements(each.body)}
        self.nested -= in_lanes
        self.forks = {x: each for each in loops if each.parallel for x in ir.statements(each.body)}
        hot = [each.body for each in loops if schedule.unguarded]
        self.unguarded = {name for body in hot for name in ir.assigned_in(body)}
        self.stores = {each: self.memory.touched([each], ir.Store) for each in self.order}
        self.last_store = {cell: k for each, k in self.order.items() for cell in self.stores[each]}
        self.float_inputs: dict[Statement, list[Expr]] = {}
        self.reloaded: dict[MemoryCell, int] = {}  # the stores from here on must be undone

    def run(self) -> Adjoint:
        while True:  # undoing a store needs its index, which can need another load
            before = dict(self.reloaded)
            self.owners: dict[Expr, tuple[_Scope, int]] = {}
            self.known: set[Expr] = set()
            self.losing_few: set[Expr] = set()
            self.adjoints: dict[Expr, Expr] = {}
            self.shadowed: dict[int, dtype] = {}
            pairs = list(map(self.function, self.program.functions))
            functions = [pair[side] for side in (0, 1) for pair in pairs]
            forward, backward = self.block(self.program.body)
            if self.reloaded == before:
                return Adjoint(forward, backward, self.shadowed, functions)

    def function(self, function: ir.Function) -> tuple[ir.Function, ir.Function]:
        """A function that records, and its reverse."""
        ends = [(each, ir.fresh(REAL, "g")) for each in function.results if each in self.active]
        forward, backward = self.block(function.body, ends, function.parameters)
        found = [self.adjoints.get(x, NOTHING) for x in function.parameters if x in self.active]
        return function._replace(body=forward), ir.Function([g for _, g in ends], backward, found)

    def _reload(self, cells: Iterable[MemoryCell], statement: Statement) -> None:
        start = self.since[statement]
        for cell in cells:
            self.reloaded[cell] = min(self.reloaded.get(cell, start), start)

    def _is_recomputed(self, statement: Statement) -> bool:
        policy = self.schedule.recompute
        if policy is Recompute.CHEAP and isinstance(statement, ir.Let):
            return not _is_costly(statement.value)
        return policy is not Recompute.NOTHING and isinstance(statement, ir.Computation)

    def _source(self, name: Expr) -> Statement:
        scope, position = self.owners[name]
        return scope.block[position] if position >= 0 else Statement()

    def _is_overwritten(self, load: ir.Load) -> bool:
        cells = self.memory.cells(load.address)
        return any(self.last_store.get(cell, -1) > self.since[load] for cell in cells)

    def _is_lost(self, load: ir.Load) -> bool:
        """Whether an element is overwritten by a store that backward is not to undo."""
        origins = self.memory.origins[load.address.handle]
        undoes = self.schedule.undoes and self.schedule.spared.isdisjoint(origins)
        return not undoes and self._is_overwritten(load)

    def _loses_several_loads(self, name: Expr) -> bool:
        """Whether backward would need several loads on the tape to compute a float again."""
        if name.kind != "f" or name in self.losing_few:
            return False
        found, waiting, lost = {name}, [name], 0
        for each in waiting:
            source = self._source(each)
            lost += isinstance(source, ir.Load) and self._is_lost(source)
            if lost > 1:
                return True
            if source not in self.float_inputs:
                names = ir.symbols_in(*source.reads()) if self._is_recomputed(source) else []
                self.float_inputs[source] = [x for x in names if x.kind == "f"]
            for x in self.float_inputs[source]:
                if x in self.owners and x not in self.known and x not in found:
                    found.add(x)
                    waiting.append(x)
        self.losing_few |= found  # for good, as backward only comes to know more
        return False

    def need(self, *values: Expr) -> None:
        """Make backward have these values, from the block that defines each."""
        for name in ir.symbols_in(*values):
            if name in self.known or name not in self.owners:
                continue
            self.known.add(name)
            scope, position = self.owners[name]
            source = self._source(name)
            if isinstance(source, ir.Graft):
                source = ir.Let(name, source.value)
            loses = self.schedule.spared or not self.schedule.undoes
            again = self._is_recomputed(source) and not (loses and self._loses_several_loads(name))
            if isinstance(source, ir.Load) and self.schedule.recompute is not Recompute.NOTHING:
                cells = self.memory.cells(source.address)
                between = scope.block[position : scope.position + 1]
                again = not any(cells & self.stores[each] for each in between)
                again = again and cells.isdisjoint(self.fleeting)
                if again := again and not self._is_lost(source):
                    self._reload(cells, source)
            if again:
                self.need(*source.reads())
                scope.backward.append(
                    replace(source, failure=0) if isinstance(source, ir.Index) else source
                )
            else:
                scope.backward.append(ir.Pop(name))
                scope.pushes[scope.position].insert(0, ir.Push(name))

    def _reusing(self, scope: _Scope, part: Expr) -> Expr:
        """A derivative, with the block's own symbol for a costly value, as the cosine of a sine."""
        found = {
            each: name
            for each in walk([part], printed_operands)
            if (name := scope.costly.get(each)) is not None
            if name in self.known or self.owners[name][1] < scope.position
        }
        return ir.substituted(part, found) if found else part

    def spread(self, scope: _Scope, value: Expr, adjoint: Expr, result: Expr | None = None) -> None:
        """Add to the adjoint of each symbol that `value` reads."""
        guarded = result not in self.unguarded
        for name in ir.symbols_in(value):
            part = chained(value, name, adjoint, result, guarded) if name in self.active else None
            if part is None:
                continue
            part = self._reusing(scope, part)
            self.need(part)
            part = part if guarded else _with_inverses(part)
            owner, _ = self.owners[name]
            if name not in self.adjoints:
                self.adjoints[name] = ir.fresh(REAL, "g")
                if owner is scope:
                    scope.backward.append(ir.Let(self.adjoints[name], part))
                    continue
                owner.backward.append(ir.Let(self.adjoints[name], NOTHING))
            total = self.adjoints[name]
            scope.backward.append(ir.Let(total, native("accumulate", total, part)))

    def shadow_plane(self, handle: Expr, like: ir.Address) -> int:
        """Give a handle's blocks adjoints, and say in which plane those of `like` lie."""
        self.need(handle)
        self.shadowed |= dict.fromkeys(self.memory.origins[handle], like.dtype)
        return like.plane + self.program.planes

    def shadow(self, address: ir.Address) -> ir.Address:
        """Where an element's adjoint lies."""
        plane = self.shadow_plane(address.handle, address)
        self.need(address.offset)
        return address._replace(plane=plane, dtype=REAL)

    def block(
        self, block: Block, ends: Sequence[tuple[Expr, Expr]] = (), given: Sequence[Expr] = ()
    ) -> tuple[Block, Block]:
        """Both sweeps of a block. The `given` symbols enter it; `ends` leave, with adjoints."""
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
        if scope.shortcut and self.schedule.skips:
            start, test = scope.shortcut
            rest = scope.backward[start:]
            leaving = {self.adjoints[each] for each in given if each in self.adjoints}
            pops = ir.find(rest, ir.Pop | ir.Snapshot | ir.Call)
            if rest and not pops and leaving.isdisjoint(ir.assigned_in(rest)):
                scope.backward[start:] = [ir.Branch(test, rest, [])]
        return [*scope.pushes[-1], *(each for part in parts[::-1] for each in part)], scope.backward

    def statement(self, scope: _Scope, each: Statement) -> Block:
        """Add a statement's reverse to its scope, and give what forward runs in its place."""
        if isinstance(each, ir.Let) and each.target in self.adjoints:
            self.spread(scope, each.value, self.adjoints[each.target], each.target)
        elif isinstance(each, ir.Graft) and each.target in self.adjoints:
            self.spread(scope, each.source, self.adjoints[each.target])
        elif isinstance(each, ir.Call):
            self.call(scope, each)
        elif isinstance(each, ir.Routine):
            return self.routine(scope, each)
        elif isinstance(each, ir.Product):
            self.product(scope, each)
        elif isinstance(each, ir.Load) and each.target in self.adjoints:
            address = self.shadow(each.address)
            scope.backward.append(ir.Store(address, self.adjoints[each.target], adds=True))
        elif isinstance(each, ir.Store):
            return self.store(scope, each)
        elif isinstance(each, ir.Branch):
            return self.branch(scope, each)
        elif isinstance(each, ir.Loop):
            return self.loop(scope, each)
        return [each]

    def is_undone(self, cell: MemoryCell, statement: Statement) -> bool:
        return self.reloaded.get(cell, len(self.order)) < self.order[statement]

    def _undone_in(self, loop: ir.Loop) -> set[MemoryCell]:
        *_, last = ir.statements([loop])
        return {cell for cell in self.stores[loop] if self.is_undone(cell, last)}

    def _undoes_shared_stores(self, loop: ir.Loop) -> bool:
        return not own_origins(loop).issuperset(cell.origin for cell in self._undone_in(loop))

    def _reads_shared_stores(self, loop: ir.Loop) -> bool:
        updated = self.memory.touched(loop.body, ir.Load) & self.stores[loop]
        return not own_origins(loop).issuperset(cell.origin for cell in updated)

    def _fetches_shared_arrays(self, loop: ir.Loop) -> bool:
        """Whether it takes an array from a container. No thread gets its own adjoint of that."""
        own, loads = own_origins(loop), ir.find(loop.body, ir.Load)
        fetched = [self.memory.origins[x.target] for x in loads if ir.is_handle(x.target)]
        return not all(map(own.issuperset, fetched))

    def _renames_shared_arrays(self, loop: ir.Loop) -> bool:
        """Whether a thread's tape could name the adjoint that all share, and not its own copy."""
        own, handles = own_origins(loop), filter(ir.is_handle, ir.assigned_in([loop]))
        return not all(self.memory.origins[each] <= own for each in handles)

    def store(self, scope: _Scope, each: ir.Store) -> Block:
        cells = self.memory.cells(each.address)
        undone = not each.is_partial and any(self.is_undone(cell, each) for cell in cells)
        if not self.active.isdisjoint(cells):
            address, adjoint = self.shadow(each.address), ir.fresh(REAL, "g")
            scope.backward.append(ir.Load(adjoint, address))
            if not each.adds:
                scope.backward.append(ir.Store(address, constant(0, REAL)))
            self.spread(scope, each.value, adjoint)
        if undone:
            self.need(each.address.handle, each.address.offset)
            old = ir.fresh(each.value.dtype, "x")
            scope.backward += [ir.Pop(old), ir.Store(each.address, old)]
            return [ir.Load(old, each.address), ir.Push(old), each]
        return [each]

    def call(self, scope: _Scope, each: ir.Call) -> None:
        parameters, _, results = self.program.functions[each.function]
        ends = zip(each.targets, results, strict=True)
        seeds = tuple(self.adjoints.get(x, NOTHING) for x, result in ends if result in self.active)
        starts = zip(each.args, parameters, strict=True)
        found = [(x, ir.fresh(REAL, "g")) for x, parameter in starts if parameter in self.active]
        number = each.function + len(self.program.functions)
        scope.backward.append(ir.Call(tuple(g for _, g in found), number, seeds))
        for value, adjoint in found:
            self.spread(scope, value, adjoint)

    def routine(self, scope: _Scope, each: ir.Routine) -> Block:
        if not self.active.isdisjoint(self.stores[each]):
            assert each.transposed is not None
            adjoints = tuple(map(self.shadow, each.outputs))
            transposed = replace(each, numbers=each.transposed, outputs=adjoints)
            self.need(*transposed.reads())
            self._reload([cell for x in each.inputs for cell in self.memory.cells(x)], each)
            scope.backward.append(transposed)
        saves: Block = []
        restores: Block = []  # these follow all of `need`, whose values lie above them on the tape
        for address, count in zip(each.outputs, each.counts, strict=True):
            if any(self.is_undone(cell, each) for cell in self.memory.cells(address)):
                self.need(address.handle, address.offset, count)
                step, old = ir.fresh(ir.INT, "k"), ir.fresh(ir.widened(address.dtype), "x")
                element = address._replace(offset=plus(address.offset, step))
                saves.insert(0, ir.Loop(step, count, [ir.Load(old, element), ir.Push(old)]))
                body: Block = [ir.Pop(old), ir.Store(element, old)]
                restores.append(ir.Loop(step, count, body, backwards=True))
        scope.backward += restores
        return [*saves, each]

    def product(self, scope: _Scope, product: ir.Product) -> None:
        # `with_loops` has seen to it that there is nothing to undo, nor an adjoint to clear.
        symmetric = is_symmetric(product)
        for each in (product, product.transposed):
            sides = each.a, each.result
            if not any(self.active.isdisjoint(self.memory.cells(x.address)) for x in sides):
                a, result = (x._replace(address=self.shadow(x.address)) for x in sides)
                (m, n, k), b = each.sizes, each.b.transposed
                back = ir.Product(a, result, b, (m, k, n), each.dtype, adds=True, guarded=True)
                if symmetric is not None and each is product:  # it does the work of both
                    back.paired = where(symmetric, ONE, ZERO)
                elif symmetric is not None:
                    back.sizes = where(symmetric, ZERO, m), k, n
                self.need(*back.reads())
                self._reload(self.memory.cells(b.address), product)
                scope.backward.append(back)

    def branch(self, scope: _Scope, each: ir.Branch) -> Block:
        merges = [(x, self.adjoints[x.result]) for x in each.merges if x.result in self.adjoints]
        earlier = scope.block[: scope.position]
        names = [name for statement in earlier for name in statement.defines()]
        idle = not any(self.stores[x] for x in earlier) and self.adjoints.keys().isdisjoint(names)
        yes, back_yes = self.block(each.yes, [(x.yes, adjoint) for x, adjoint in merges])
        no, back_no = self.block(each.no, [(x.no, adjoint) for x, adjoint in merges])
        if back_yes or back_no:
            self.need(each.test)
            if back_no:  # lanes run both sides, so the one that ran last is reversed first
                scope.backward.append(ir.Branch(~each.test, back_no, back_yes))
            else:
                scope.backward.append(ir.Branch(each.test, back_yes, []))
            # If one side alone uses what came before, as under a cutoff, the other skips all that.
            adjoints = {self.adjoints[name] for name in names if name in self.adjoints}
            for unused, test in ((back_no, each.test), (back_yes, ~each.test)):
                if idle and adjoints and adjoints.isdisjoint(ir.assigned_in(unused)):
                    scope.shortcut = len(scope.backward), test
        return [replace(each, yes=yes, no=no)]

    def loop(self, scope: _Scope, each: ir.Loop) -> Block:
        carries = [(x, ir.fresh(REAL, "g")) for x in each.carries if x.inside in self.active]
        ends = [(x.following, adjoint) for x, adjoint in carries]
        body, back = self.block(each.body, ends, [x.inside for x in each.carries])
        can_repeat = each.parallel and not self._reads_shared_stores(each)
        can_repeat = can_repeat and not self._fetches_shared_arrays(each)
        taped = each.parallel and (each.taped or not can_repeat)
        taped = taped and not self._renames_shared_arrays(each)
        forward: Block = [each]
        reversal: Block
        if can_repeat and back and not taped and not self._undoes_shared_stores(each):
            reversal = [self.in_parallel(each, body, back)]
        elif (each.lanes or taped) and back:
            # Each lane or thread starts from the adjoint of a sum, and has its part of the others.
            each = replace(each, taped=taped)
            together = replace(each, body=back, carries=self.totals(each, back), backwards=True)
            if taped:
                self.need(*each.tests())
                together.private, together.is_reversal = self.private(each), True
                together.backwards = not _has_any_order(each, back)
            forward, reversal = [replace(each, body=body)], [together]
        else:
            back += [ir.Let(g, self.adjoints.get(x.inside, NOTHING)) for x, g in carries]
            if not back:
                return forward
            forward, reversal = self.in_order(scope, each, body, back)
            if carries and self.schedule.skips_zeros and self._may_be_idle(scope, each, reversal):
                test = functools.reduce(operator.or_, [g != 0 for _, g in carries])
                reversal = [ir.Branch(test, reversal, [])]
        scope.backward += [ir.Let(g, self.adjoints.get(x.result, NOTHING)) for x, g in carries]
        scope.backward += reversal
        for carry, adjoint in carries:
            self.spread(scope, carry.first, adjoint)
        return forward

    def _may_be_idle(self, scope: _Scope, loop: ir.Loop, reversal: Block) -> bool:
        """Whether a loop gives only numbers that a comparison may discard, and needs no tape."""
        if self.stores[loop] or ir.find(reversal, ir.Pop | ir.Snapshot | ir.Call):
            return False
        if any(each.value.op is strict_product for each in ir.find(loop.body, ir.Let)):
            return False
        return may_be_discarded(loop, scope.block[scope.position + 1 :], self.memory)

    def in_order(
        self, scope: _Scope, loop: ir.Loop, body: Block, back: Block
    ) -> tuple[Block, Block]:
        """Both sweeps of a loop that runs one iteration at a time, given those of its body."""
        recording = replace(loop, body=body, parallel=False)
        count = loop.count if loop.iterations is None else loop.iterations
        assert count is not None
        self.need(count)
        # Vectors that run downwards must be shuffled. An outer loop starts on what is in the cache.
        backwards = bool(ir.find(back, ir.Loop)) or not _has_any_order(loop, back)
        reversal: Block = [ir.Loop(loop.index, count, back, backwards=backwards, is_reversal=True)]
        if loop.segment is not None:
            if ir.find(body, ir.Push | ir.Call):
                return self.replay(scope, loop, recording), reversal
        elif loop in self.nested and (rarity := self.schedule.rarity):
            if filters := filters_of(body, [(x.following, x.inside) for x in loop.carries]):
                return with_listed_iterations(recording, len(filters), count, back, rarity)
        return [recording], reversal

    def replay(self, scope: _Scope, segment: ir.Loop, recording: ir.Loop) -> Block:
        """Make backward record a segment again, and give what forward runs in its place."""
        loaded, stored = self.memory.touched(segment.body, ir.Load), self.stores[segment]
        state = sorted(loaded & stored | self._undone_in(segment))
        fork = self.forks.get(segment)
        if fork and not own_origins(fork).issuperset(origin for origin, _ in state):
            return [recording]  # a thread can restore only its own arrays
        self._reload(loaded - stored, segment)
        self.need(*ir.free_symbols(segment))
        forward, again = recorded_again(recording, state, self.schedule.segment_words)
        scope.backward.append(again)
        return forward

    def totals(self, loop: ir.Loop, back: Block) -> list[ir.Carry]:
        """The adjoints from outside a loop that its reverse adds to, as sums."""
        assigned = ir.assigned_in(back)
        adjoints = [self.adjoints.get(each) for each in ir.free_symbols(loop)]
        return [ir.Carry(x, x, x, x) for x in adjoints if x is not None and x in assigned]

    def private(self, loop: ir.Loop) -> tuple[ir.Address, ...]:
        """The planes of adjoints from outside a loop that several iterations may add to at once.

        Each has the dtype of its values, from which the runtime counts its elements.
        """
        origins, free, found = self.memory.origins, ir.free_symbols(loop), {}
        apart = set(loop.rows.apart)
        loaded = [x.address for x in ir.find(loop.body, ir.Load) if x.target in self.adjoints]
        factors = [x for each in ir.find(loop.body, ir.Product) for x in each.loads()]
        for address in loaded + [x for x in factors if self.active & self.memory.cells(x)]:
            # Another block of the same origin may be one whose adjoint each thread must read.
            named = [x for x in free if x is address.handle]
            alike = (x for x in free if origins.get(x, set()) & origins[address.handle])
            for handle in named or alike:
                if handle not in apart:
                    plane = self.shadow_plane(handle, address)
                    found[id(handle), plane] = ir.Address(handle, plane, ZERO, address.dtype)
        return tuple(found.values())

    def in_parallel(self, loop: ir.Loop, body: Block, back: Block) -> ir.Loop:
        """A reversed loop whose threads record each iteration again, so forward keeps nothing."""
        own, origins, free = own_origins(loop), self.memory.origins, ir.free_symbols(loop)

        def is_shared_store(each: Statement) -> bool:
            return isinstance(each, ir.Store) and not origins[each.address.handle] <= own

        def unwritten(block: Block) -> Block:
            return [ir.rebuilt(each, unwritten) for each in block if not is_shared_store(each)]

        self.need(*free)
        loaded = self.memory.touched(loop.body, ir.Load)
        self._reload([cell for cell in loaded if cell.origin not in own], loop)
        private = self.private(loop)
        iteration = [*(ir.Let(x.inside, NOTHING) for x in loop.carries), *unwritten(body), *back]
        sums = self.totals(loop, back)
        return replace(loop, body=iteration, carries=sums, private=private, taped=False)


def _tape_length(adjoint: Adjoint) -> float:
    bodies = adjoint.forward, adjoint.backward, *(each.body for each in adjoint.functions)
    return sum(map(tape_length, bodies))


def _shortest(program: Program, inputs: Sequence[MemoryCell], schedule: Schedule) -> Adjoint:
    """The sweeps that undo nothing, everything, or all but the arrays that are updated most."""
    undoing = _Reversal(program, inputs, schedule._replace(undoes=True))
    taping = _Reversal(program, inputs, schedule._replace(undoes=False))
    best = min(taping.run(), undoing.run(), key=_tape_length)
    undone = [
        (runs, cell.origin)
        for each, runs in weighted(program.code)
        if isinstance(each, ir.Store)
        for cell in undoing.stores[each]
        if undoing.is_undone(cell, each)
    ]
    most = max(undone, default=(0, 0))[0]
    spared = frozenset(origin for runs, origin in undone if runs == most)
    if most > _tape_length(best) or all(origin in spared for _, origin in undone):
        return best
    mixed = _Reversal(program, inputs, schedule._replace(undoes=True, spared=spared)).run()
    return mixed if 2 * _tape_length(mixed) < _tape_length(best) else best


def _refusing_nonfinite(program: Program, origin: int, plane: int) -> Block:
    handle, element = program.handles[origin], program.arrays[origin].dtype
    count = native("floor_divide", lengths_in(program)[handle], whole(element.itemsize))
    index, value, found, inside = map(ir.fresh, (ir.INT, REAL, ir.BOOL, ir.BOOL))
    carry = ir.Carry(found, inside, FALSE, inside | (value - value != 0))
    load = ir.Load(value, ir.Address(handle, plane, index, REAL))
    return [ir.Loop(index, count, [load], [carry]), ir.Check(found, NOT_FINITE)]


def reverse(program: Program, inputs: Sequence[MemoryCell], schedule: Schedule) -> Adjoint:
    """Derive both sweeps. Backward turns the outputs' adjoints into those of `inputs`.

    On an unguarded schedule, loops let a zero times an infinite slope be NaN, and multiply by
    inverses that may overflow, which saves up to a third of their work. Neither fault can turn
    finite again, so backward then fails with `NOT_FINITE` if any gradient is not.
    """
    if schedule.undoes is None:
        best = _shortest(program, inputs, schedule)
    else:
        best = _Reversal(program, inputs, schedule).run()
    is_unguarded = schedule.unguarded and any(
        ir.assigned_in(each.body) for each in ir.find(program.code, ir.Loop)
    )
    for origin, plane in inputs if is_unguarded else ():
        best.backward.extend(_refusing_nonfinite(program, origin, plane + program.planes))
    return best
