"""The layers' operations on vectors of floats. LLVM's own vectoriser serves short rows badly.

Vectors take `+`, `-` and `*`, with another vector or a number on the right.
"""

from __future__ import annotations

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, type_callable

from ...._core.moved_loads import TAIL_LOAD
from ...._core.numba_internals import call_symbol, counted_loop, stack_slot
from ..machine_code.object_code import vector_bytes
from ..maths.exponential import exponential
from ..maths.values import Real, where
from ..runtime.intrinsics import stack_array
from ..simd import INT32, WORD, Vector, broadcast, float_suffix, reduce_lanes, shuffle


def _vector_at(pointer: Any, registers: int = 1) -> Vector:
    return Vector(pointer.dtype, registers * vector_bytes() * 8 // pointer.dtype.bitwidth)


def _operands(context: Any, builder: Any, signature: Any, args: Any) -> list[Real]:
    """The arguments, as vectors like the first."""
    like, values = signature.args[0], []
    for value, kind in zip(args, signature.args, strict=True):
        if not isinstance(kind, Vector):
            value = broadcast(builder, context.cast(builder, value, kind, like.dtype), like.count)
        values.append(Real(builder, value))
    return values


def _lowering(formula: Any) -> Any:
    return lambda *call: formula(*_operands(*call)).llvm


for _operator in (operator.add, operator.sub, operator.mul):
    type_callable(_operator)(lambda _: lambda a, b: a if isinstance(a, Vector) else None)
    lower_builtin(_operator, Vector, types.Any)(_lowering(_operator))


@intrinsic
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, as one instruction where the processor has it."""
    return a(a, b, c), _lowering(lambda a, b, c: a.call("fmuladd", a, b, c))


@intrinsic
def exp(typing: Any, a: Any) -> Any:
    """The exponential of each lane."""
    return a(a), _lowering(exponential)


def _larger(a: Real, b: Real) -> Real:
    return where(b > a, b, a)


@intrinsic
def larger(typing: Any, a: Any, b: Any) -> Any:
    """`b` where that is greater, and otherwise `a`."""
    return a(a, b), _lowering(_larger)


@intrinsic
def unless_zero(typing: Any, a: Any, test: Any) -> Any:
    """`a`, with zeros where `test` has them."""
    return a(a, test), _lowering(lambda a, test: where(test.equals(0.0), 0.0, a))


@intrinsic
def if_beaten(typing: Any, no: Any, yes: Any, best: Any, new: Any) -> Any:
    """`yes` where `new` is greater than `best` or is NaN, and `no` elsewhere."""

    def formula(no: Real, yes: Real, best: Real, new: Real) -> Real:
        return where((new > best) | ~new.equals(new), yes, no)

    return no(no, yes, best, new), _lowering(formula)


def _across_lanes(combine: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return reduce_lanes(
            builder, args[0], lambda a, b: combine(Real(builder, a), Real(builder, b)).llvm
        )

    return intrinsic(lambda typing, a: (a.dtype(a), emit))


total, largest = _across_lanes(operator.add), _across_lanes(_larger)


@intrinsic
def widen(typing: Any, a: Any) -> Any:
    """The same values, as float64."""
    result = Vector(types.float64, a.count)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return args[0] if a == result else builder.fpext(args[0], result.llvm)

    return result(a), emit


@intrinsic
def lanes(typing: Any, pointer: Any) -> Any:
    """How many of a pointer's elements make a vector."""
    return types.int64(pointer), lambda *_: WORD(_vector_at(pointer).count)


@intrinsic
def at(typing: Any, pointer: Any, index: Any) -> Any:
    """The pointer to `pointer[index]`."""
    return pointer(pointer, types.int64), lambda _, builder, __, args: builder.gep(
        args[0], args[1:]
    )


@intrinsic(prefer_literal=True)
def scratch(typing: Any, like: Any, count: Any) -> Any:
    """A pointer of the type of `like`, to a constant number of elements on the stack."""
    if not isinstance(count, types.IntegerLiteral):
        return None

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return stack_array(builder, context.get_value_type(like.dtype), count.literal_value)

    return like(like, count), emit


def _pointer_to(builder: Any, args: Any, kind: Any) -> Any:
    """A pointer to `kind`, from arguments that begin with a pointer and an index."""
    return builder.bitcast(builder.gep(args[0], [args[1]]), kind.as_pointer())


@intrinsic
def prefetch(typing: Any, pointer: Any, index: Any) -> Any:
    """Begin to bring `pointer[index]` into the cache. It need not exist."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands = [_pointer_to(builder, args, ir.IntType(8)), INT32(0), INT32(2), INT32(1)]
        call_symbol(builder, "llvm.prefetch.p0", ir.VoidType(), operands)

    return types.void(pointer, types.int64), emit


def _loader(registers: int) -> Any:
    def typed(typing: Any, pointer: Any, index: Any) -> Any:
        result = _vector_at(pointer, registers)

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.load(_pointer_to(builder, args, result.llvm), align=1)

        return result(pointer, types.int64), emit

    return intrinsic(typed)


def _zeros(registers: int) -> Any:
    def typed(typing: Any, pointer: Any) -> Any:
        result = _vector_at(pointer, registers)
        return result(pointer), lambda *_: ir.Constant(result.llvm, 0.0)

    return intrinsic(typed)


# A pair is a vector of twice the length.
load, load_pair, zeros, zero_pair = _loader(1), _loader(2), _zeros(1), _zeros(2)


@intrinsic
def store(typing: Any, pointer: Any, index: Any, value: Any) -> Any:
    """Write a vector, beginning at `pointer[index]`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _pointer_to(builder, args, value.llvm), align=1)

    return types.void(pointer, types.int64, value), emit


def _lane_pointers(builder: Any, count: int, pointer: Any, step: Any, valid: Any) -> list[Any]:
    """A pointer for each lane, `step` apart. Those past the `valid` ones repeat the first."""
    places = []
    for k in map(WORD, range(count)):
        offset = builder.select(builder.icmp_signed("<", k, valid), builder.mul(k, step), WORD(0))
        places.append(builder.gep(pointer, [offset]))
    return places


@intrinsic
def gather(typing: Any, pointer: Any, step: Any, valid: Any) -> Any:
    """A vector that begins with `valid` elements, which lie `step` apart."""
    kind = _vector_at(pointer)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = ir.Constant(kind.llvm, ir.Undefined)
        for k, place in enumerate(_lane_pointers(builder, kind.count, *args)):
            result = builder.insert_element(result, builder.load(place), INT32(k))
        return result

    return kind(pointer, types.int64, types.int64), emit


@intrinsic
def scatter(typing: Any, pointer: Any, step: Any, valid: Any, value: Any) -> Any:
    """The reverse of `gather`, with a cast to the pointer's type."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        places = _lane_pointers(builder, value.count, *args[:3])
        for k in reversed(range(value.count)):
            lane = builder.extract_element(args[3], INT32(k))
            builder.store(context.cast(builder, lane, value.dtype, pointer.dtype), places[k])

    return types.void(pointer, types.int64, types.int64, value), emit


def _masked(builder: Any, name: str, kind: Vector, result: Any, *args: Any) -> Any:
    return call_symbol(builder, f"llvm.masked.{name}.{float_suffix(kind.llvm)}.p0", result, args)


def _branches(builder: Any, kind: Vector, index: Any, end: Any) -> Any:
    """Code for a whole vector and for the last part of a row, and the mask of that part."""
    left = builder.sub(end, index)
    numbers = ir.Constant(ir.VectorType(INT32, kind.count), list(range(kind.count)))

    def mask() -> Any:
        limit = broadcast(builder, builder.trunc(left, INT32), kind.count)
        return builder.icmp_signed("<", numbers, limit)

    return builder.if_else(builder.icmp_signed(">=", left, WORD(kind.count)), likely=True), mask


@intrinsic
def load_until(typing: Any, pointer: Any, index: Any, end: Any, fill: Any) -> Any:
    """`load`, with `fill` in place of the elements from `pointer[end]` on, which are not read."""
    kind = _vector_at(pointer)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        place = _pointer_to(builder, args, kind.llvm)
        result = stack_slot(builder, kind.llvm(ir.Undefined))
        branches, mask = _branches(builder, kind, *args[1:3])
        with branches as (whole, part):
            with whole:
                builder.store(builder.load(place, align=1), result)
            with part:
                operands = place, INT32(1), mask(), broadcast(builder, args[3], kind.count)
                tail = _masked(builder, "load", kind, kind.llvm, *operands)
                tail.name = TAIL_LOAD
                builder.store(tail, result)
        return builder.load(result)

    return kind(pointer, types.int64, types.int64, pointer.dtype), emit


@intrinsic
def store_until(typing: Any, pointer: Any, index: Any, end: Any, value: Any) -> Any:
    """`store`, leaving the elements from `pointer[end]` on as they are."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        place = _pointer_to(builder, args, value.llvm)
        branches, mask = _branches(builder, value, *args[1:3])
        with branches as (whole, part):
            with whole:
                builder.store(args[3], place, align=1)
            with part:
                _masked(builder, "store", value, ir.VoidType(), args[3], place, INT32(1), mask())

    return types.void(pointer, types.int64, types.int64, value), emit


@intrinsic
def copy(typing: Any, to: Any, to_step: Any, source: Any, step: Any, count: Any) -> Any:
    """Copy a few elements that are these steps apart, in a loop that LLVM leaves as it is."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        with counted_loop(builder, args[4]) as loop:
            places = [builder.gep(args[k], [builder.mul(loop.index, args[k + 1])]) for k in (0, 2)]
            builder.store_atomic(builder.load(places[1]), places[0], "unordered", size)

    size, word = to.dtype.bitwidth // 8, types.int64
    return types.void(to, word, source, word, word), emit


@intrinsic
def side(typing: Any, pointer: Any) -> Any:
    """How many of a pointer's elements make a side of the square that `transpose` copies."""
    return types.int64(pointer), lambda *_: WORD(256 // pointer.dtype.bitwidth)


@intrinsic
def transpose(typing: Any, to: Any, to_step: Any, source: Any, step: Any) -> Any:
    """Copy a square of 32 bytes a side, between rows that are these many elements apart."""
    count = 256 // to.dtype.bitwidth
    kind, half = Vector(to.dtype, count).llvm, count // 2
    narrow = Vector(to.dtype, half).llvm

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def part(row: int, column: int) -> Any:
            index = builder.add(builder.mul(args[3], WORD(row)), WORD(column))
            return builder.load(_pointer_to(builder, (args[2], index), narrow), align=1)

        # Loads exchange the quarters, so that shuffles stay within 16 bytes, where they are quick.
        for column in (0, half):
            rows = [
                shuffle(builder, part(k, column), part(k + half, column), range(count))
                for k in range(half)
            ]
            for _ in range(half.bit_length() - 1):
                rows = [
                    shuffle(builder, rows[k], rows[k + half // 2], _woven(count, start))
                    for k in range(half // 2)
                    for start in (0, half // 2)
                ]
            for k, row in enumerate(rows, column):
                place = _pointer_to(builder, (args[0], builder.mul(args[1], WORD(k))), kind)
                builder.store(row, place, align=1)

    return types.void(to, types.int64, source, types.int64), emit


def _woven(count: int, start: int) -> list[int]:
    """Picks that alternate between two vectors, from `start` within each of their halves."""
    firsts = [base + start + k for base in (0, count // 2) for k in range(count // 4)]
    return [pick for first in firsts for pick in (first, first + count)]
