"""NumPy's meaning for subscripts, whole-array expressions and array functions, as loops."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._core import dtypes
from .._core.dtypes import dtype
from .._scalar.expr import Expr
from .._scalar.op import cast
from .._scalar.ops.arithmetic import floor_divide
from .._scalar.ops.logic import where
from .._scalar.reader.limits import Refusal
from .._scalar.reader.values import FALSE, is_number, kind_of, widest
from . import ir
from .emitter import FIRST, SECOND, Emitter
from .integers import ONE, ZERO, bare, minus, plus, times, whole
from .values import Array, Bound, Indices, Pending, View

USE_LOOP = "write it as a loop over the elements, or do it outside the kernel"
FUNCTIONS: dict[Any, Callable[..., Any]] = {}  # each takes the emitter, then the call's arguments
METHODS: dict[str, Callable[..., Any]] = {}


def _handles(*names: Any) -> Callable[[Any], Any]:
    def enter(handler: Any) -> Any:
        for each in names:
            (METHODS if isinstance(each, str) else FUNCTIONS)[each] = handler
        return handler

    return enter


def _array(value: Any) -> Array:
    if not isinstance(value, Array):
        raise Refusal("an array is needed here", "make one with np.zeros or np.array")
    return value


def rank_of(value: Any) -> int:
    """The number of dimensions of an array or a number."""
    return 0 if is_number(value) else len(_array(value).shape)


def element(e: Emitter, value: Any, indices: Indices, shape: Indices | None = None) -> Any:
    """An element of a number or an array, which is broadcast to `shape` if that is given."""
    if not isinstance(value, Array):
        return value
    if shape is not None:
        extra, own = len(shape) - len(value.shape), []
        for index, total, size in zip(indices[extra:], shape[extra:], value.shape, strict=True):
            own.append(ZERO if size is ONE else index)
            if size.value is None and not e.are_equal(size, total):
                own[-1] = ir.fresh(ir.INT, "i")
                e.emit(ir.Stretch(own[-1], index, size))
        indices = own
    return e.load(value.at(indices)) if isinstance(value, View) else value.element(indices)


def _mismatch(e: Emitter, fails: Expr, a: Expr, b: Expr) -> None:
    text = f"the sizes {FIRST} and {SECOND} do not match"
    e.check(fails, ValueError, text, "give the arrays shapes that fit together", a, b)


def _broadcast(e: Emitter, shapes: Sequence[Indices]) -> tuple[Expr, ...]:
    result = []
    for axis in range(-max(map(len, shapes)), 0):
        total = ONE
        for size in (shape[axis] for shape in shapes if len(shape) >= -axis):
            if total is ONE:
                total = size
            elif size is not ONE and not e.are_equal(size, total):
                _mismatch(e, (size != total) & (size != 1) & (total != 1), total, size)
                total = e.size(where(total == 1, size, total))
        result.append(total)
    return tuple(result)


def _sources(values: Sequence[Any]) -> tuple[View, ...]:
    views = [each for each in values if isinstance(each, View)]
    return (*views, *(x for each in values if isinstance(each, Pending) for x in each.sources))


def mapped(e: Emitter, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call a scalar function on numbers, or on each element of arrays."""
    given = [*args, *kwargs.values()]
    arrays = [each for each in given if isinstance(each, Array)]
    if not arrays:
        return e.scalar(function, *args, **kwargs)
    if isinstance(function, np.ufunc) and (len(args) > function.nin or kwargs):
        raise Refusal("a ufunc's `out` and keywords are not supported", "write `out[:] = ...`")
    if all(
        each.dtype.kind == "b" if isinstance(each, Array) else kind_of(each) == "b"
        for each in given
    ):
        function = _ON_MASKS.get(function, function)
    shape = _broadcast(e, [each.shape for each in arrays])

    def compute(indices: Indices) -> Any:
        named = {key: element(e, each, indices, shape) for key, each in kwargs.items()}
        value = e.scalar(function, *(element(e, x, indices, shape) for x in args), **named)
        return narrowed(e, value, common) if common.kind == kind_of(value) == "i" else value

    numbers = arrays[1:] if function is np.where and arrays[0] is args[0] else arrays
    common = functools.reduce(dtypes.promote_types, [x.dtype for x in numbers], dtypes.bool)
    with e.nested():  # only to learn the kind of the result
        kind = kind_of(compute([ir.fresh(ir.INT) for _ in shape]))
    return Pending(
        common if common.kind == kind else e.dtype_of(kind), shape, compute, _sources(given)
    )


_ON_MASKS = {operator.add: operator.or_, operator.mul: operator.and_}
_ON_MASKS |= {np.add: operator.or_, np.multiply: operator.and_}


def narrowed(e: Emitter, value: Any, to: dtype) -> Expr:
    """A number, rounded or wrapped to a dtype."""
    return e.let(cast(cast(e.convert(value, kind_of(value)), to), e.dtype_of(to.kind)))


def _write(e: Emitter, target: View, value: Any, adds: bool = False) -> View:
    e.fold(
        target.shape,
        lambda at, _: e.store(target.at(at), element(e, value, at, target.shape), adds),
    )
    return target


def _copied(e: Emitter, value: Array, to: dtype | None = None) -> View:
    return _write(e, e.allocate(value.shape, to or value.dtype), value)


def stored(e: Emitter, value: Any) -> Any:
    """A value that can be kept in a variable: a whole-array expression is computed now."""
    return _copied(e, value) if isinstance(value, Pending) else e.settled(value)


def _may_clash(e: Emitter, target: View, source: View) -> bool:
    """Whether writing `target` in order could change an element of `source` before it is read."""
    if source.handle is not target.handle:
        return not (source.handle in e.origins and target.handle in e.origins)
    own, other = ((x.offset, *x.shape, *x.strides) for x in (target, source))
    return len(own) != len(other) or not all(map(e.are_equal, own, other))


def assign(e: Emitter, target: View, value: Any, adds: bool = False) -> None:
    """`target[...] = value`, or `+=`. An overlapping value is read first."""
    if isinstance(value, tuple):
        value = _from_items(e, value)
    if isinstance(value, Array):
        if len(value.shape) > len(target.shape):
            raise Refusal("the value has more dimensions than its destination", "index it first")
        for size, total in zip(value.shape[::-1], target.shape[::-1], strict=False):
            if size is not ONE and not e.are_equal(size, total):
                _mismatch(e, (size != total) & (size != 1), size, total)
        if any(_may_clash(e, target, each) for each in _sources([value])):
            value = _copied(e, value)
    _write(e, target, value, adds)


def steps_in(e: Emitter, start: Expr, stop: Expr, step: Expr) -> Expr:
    """The length of a range, or a negative number if it is empty."""
    if step.value is None or step is ZERO:
        e.check(step == 0, ValueError, "the step is zero", "give it another")
    span = e.if_negative(step, minus(start, stop), minus(stop, start))
    stride = e.if_negative(step, minus(0, step), step)
    return span if stride is ONE else e.let(plus(_over(minus(span, 1), stride), 1))


def _over(a: Expr, b: Expr) -> Expr:
    return bare(floor_divide(a, where(b == 0, ONE, b)))


def _at_least_zero(e: Emitter, value: Expr) -> Expr:
    return e.size(e.if_negative(value, ZERO, value))


def _sliced(e: Emitter, key: slice, size: Expr) -> tuple[Expr, Expr, Expr]:
    """The start, length and step of a slice."""
    step = ONE if key.step is None else e.integer(key.step)
    low = e.if_negative(step, whole(-1), ZERO)
    high = e.let(plus(size, low))

    def bound(given: Any, backwards: Expr, forwards: Expr) -> Expr:
        if given is None:
            return e.if_negative(step, backwards, forwards)
        value = e.integer(given)
        from_end = e.if_negative(plus(value, size), low, plus(value, size))
        return e.if_negative(value, from_end, e.if_negative(minus(high, value), high, value))

    start, stop = bound(key.start, high, low), bound(key.stop, low, high)
    return start, _at_least_zero(e, steps_in(e, start, stop, step)), step


def subscript(e: Emitter, array: View, key: Any) -> View:
    """`array[key]`, as a view even if it is one element."""
    keys = list(key) if isinstance(key, tuple) else [key]
    if any(isinstance(each, Array | tuple) for each in keys):
        raise Refusal("an array or a list cannot be an index here", USE_LOOP)
    missing = len(array.shape) - sum(each is not None and each is not ... for each in keys)
    dots = [k for k, each in enumerate(keys) if each is ...] or [len(keys)]
    if missing < 0 or len(dots) > 1:
        raise Refusal(f"too many indices for {len(array.shape)} dimensions", "remove some")
    keys[dots[0] : dots[0] + 1] = [slice(None)] * missing
    offset, shape, strides = array.offset, [], []
    row = array.row
    axes = zip(array.shape, array.strides, strict=True)
    for each in keys:
        size, stride = (ONE, ZERO) if each is None else next(axes)
        if isinstance(each, slice):
            start, size, step = _sliced(e, each, size)
            offset, stride = plus(offset, times(start, stride)), e.let(times(stride, step))
        elif each is not None:
            index = e.index(each, size)
            offset = plus(offset, times(index, stride))
            row = row or (index, stride, array.offset, *array.strides)
            continue
        shape.append(size)
        strides.append(stride)
    return View(
        array.dtype,
        array.handle,
        e.let(offset) if shape else offset,
        tuple(shape),
        tuple(strides),
        row,
    )


def item(e: Emitter, array: View, key: Any) -> Any:
    """The value of `array[key]`."""
    if isinstance(key, Array) and key.dtype.kind == "i":  # a gather, which NumPy makes at once
        rank = len(key.shape)

        def gather(at: Indices) -> Expr:
            return e.load(
                array.at([e.index(element(e, key, at[:rank]), array.shape[0]), *at[rank:]])
            )

        return _copied(e, Pending(array.dtype, (*key.shape, *array.shape[1:]), gather, ()))
    view = subscript(e, array, key)
    return view if view.shape else e.load(view.at(()))


def attribute(e: Emitter, array: Array, name: str) -> Any:
    """`array.name`. A method comes with its array bound."""
    if name in METHODS:
        return functools.partial(METHODS[name], e, array)
    if name in ("shape", "ndim", "size", "T"):
        return FUNCTIONS[getattr(np, "transpose" if name == "T" else name)](e, array)
    if name in ("cumsum", "std", "var", "trace"):
        return Bound(getattr(np, name), array)
    if name == "dtype":
        return array.dtype.numpy
    raise Refusal(f"an array's `{name}` is not supported", USE_LOOP)


def as_dtype(given: Any, default: dtype | None = None) -> dtype:
    """Read a `dtype=` argument: one of NumPy's or of Numba's."""
    if given is None and default is not None:
        return default
    try:
        found = dtypes.FROM_NUMPY[np.dtype(str(given) if is_numba_type(given) else given)]
    except (TypeError, KeyError):
        found = dtypes.complex128
    if found.kind == "c":
        raise Refusal("this dtype is not supported", "use a float, a signed integer, uint8 or bool")
    return found


def is_numba_type(value: Any) -> bool:
    """Whether a value is a type such as `numba.float64`."""
    return type(value).__module__ == "numba.core.types.scalars"


def shape_from(e: Emitter, given: Any) -> tuple[Expr, ...]:
    """Read and check a shape."""
    shape = tuple(map(e.integer, given if isinstance(given, tuple) else (given,)))
    if not shape:
        raise Refusal("an array needs a dimension here", "use a plain number")
    for size in shape:
        if not e.is_nonnegative(size):
            e.check(size < 0, ValueError, f"a dimension of {FIRST} is negative", "correct it", size)
    total = functools.reduce(operator.mul, [cast(each, ir.REAL) for each in shape])
    e.check(total > 2.0**50, MemoryError, "the array is too large", "correct its shape")
    return shape


@_handles(np.full)
def _full(e: Emitter, shape: Any, fill_value: Any, dtype: Any = None) -> View:
    to = as_dtype(dtype, e.dtype_of(kind_of(0.0 if fill_value is None else fill_value)))
    array = e.allocate(shape_from(e, shape), to)
    return array if fill_value is None else _write(e, array, fill_value)


@_handles(np.full_like)
def _full_like(e: Emitter, a: Any, fill_value: Any, dtype: Any = None) -> View:
    array = e.allocate(_array(a).shape, as_dtype(dtype, a.dtype))
    return array if fill_value is None else _write(e, array, fill_value)


def _filled(make: Any, value: Any) -> Callable[..., Any]:
    return lambda e, shape, dtype=None: make(e, shape, value, dtype)


for _name, _value in {"empty": None, "zeros": 0.0, "ones": 1.0}.items():
    FUNCTIONS[getattr(np, _name)] = _filled(_full, _value)
    FUNCTIONS[getattr(np, f"{_name}_like")] = _filled(_full_like, _value)


@_handles(np.array, np.copy, "copy", "astype")
def _from_items(e: Emitter, items: Any, dtype: Any = None) -> View:
    if isinstance(items, Array):
        return _copied(e, items, as_dtype(dtype, items.dtype))
    if not isinstance(items, tuple) or not items:
        raise Refusal("np.array needs an array, or a list that is not empty", "use np.zeros")
    rows = [_from_items(e, each) if isinstance(each, tuple) else each for each in items]
    inner: tuple[Expr, ...]
    if all(map(is_number, rows)):
        inner, to = (), e.dtype_of(widest(*rows))
    else:
        inner = _array(rows[0]).shape
        to = functools.reduce(dtypes.promote_types, [_array(each).dtype for each in rows])
    array = e.allocate((whole(len(rows)), *inner), as_dtype(dtype, to))
    for k, each in enumerate(rows):
        assign(e, subscript(e, array, k), each)
    return array


@_handles(np.asarray)
def _asarray(e: Emitter, a: Any, dtype: Any = None) -> Any:
    fits = isinstance(a, Array) and as_dtype(dtype, a.dtype) is a.dtype
    return a if fits else _from_items(e, a, dtype)


@_handles(np.arange)
def _arange(e: Emitter, *bounds: Any, dtype: Any = None) -> Pending:
    start, stop, step = map(
        e.integer, {1: (0, *bounds, 1), 2: (*bounds, 1)}.get(len(bounds), bounds)
    )
    to, shape = (
        as_dtype(dtype, ir.INT),
        shape_from(e, _at_least_zero(e, steps_in(e, start, stop, step))),
    )
    return Pending(to, shape, lambda at: narrowed(e, plus(start, times(at[0], step)), to), ())


@_handles(np.linspace)
def _linspace(e: Emitter, start: Any, stop: Any, num: Any = 50) -> Pending:
    shape = shape_from(e, num)
    gaps = e.scalar(max, e.let(minus(shape[0], 1)), 1)
    step = e.scalar(operator.truediv, e.scalar(operator.sub, stop, start), gaps)

    def point(at: Indices) -> Any:
        inner = e.scalar(operator.add, e.scalar(operator.mul, at[0], step), start)
        return e.scalar(np.where, e.scalar(operator.eq, at[0], gaps), stop, inner)

    return Pending(ir.REAL, shape, point, ())


@_handles(np.eye, np.identity)
def _eye(e: Emitter, n: Any, *, dtype: Any = None) -> Pending:
    to = as_dtype(dtype, ir.REAL)
    return Pending(to, shape_from(e, (n, n)), lambda at: narrowed(e, at[0] == at[1], to), ())


@_handles("fill")
def _fill(e: Emitter, a: Any, value: Any) -> None:
    _write(e, stored(e, a), value if is_number(value) else kind_of(value))


@_handles(np.transpose, "transpose")
def _transpose(e: Emitter, a: Any) -> View:
    view = stored(e, _array(a))
    return replace(view, shape=view.shape[::-1], strides=view.strides[::-1])  # type: ignore[no-any-return]


@_handles(np.size)
def _size(e: Emitter, a: Any) -> Any:
    return e.settled(functools.reduce(times, _array(a).shape))


FUNCTIONS[np.shape] = lambda e, a: e.settled(_array(a).shape)
FUNCTIONS[np.ndim] = lambda e, a: rank_of(a)
FUNCTIONS[np.result_type] = lambda e, *given: np.result_type(
    *((each.dtype if isinstance(each, Array) else as_dtype(each)).numpy for each in given)
)


@_handles(np.reshape, "reshape")
def _reshape(e: Emitter, a: Any, *sizes: Any) -> View:
    view, count = stored(e, _array(a)), ONE
    for size, stride in zip(view.shape[::-1], view.strides[::-1], strict=True):
        if not e.are_equal(stride, count):
            text, fix = "only a contiguous array can be reshaped", "call .copy() on it first"
            e.check((stride != count) & (size > 1), ValueError, text, fix)
        count = e.let(times(count, size))
    given = list(sizes[0] if len(sizes) == 1 and isinstance(sizes[0], tuple) else sizes)
    for k, each in enumerate(given):
        if isinstance(each, int) and each == -1:
            rest = functools.reduce(times, map(e.integer, given[:k] + given[k + 1 :]), ONE)
            given[k] = e.let(_over(count, rest))
    shape, strides, total = shape_from(e, tuple(given)), [], ONE
    for size in shape[::-1]:
        strides.append(total)
        total = e.let(times(total, size))
    _mismatch(e, FALSE if e.are_equal(total, count) else total != count, count, total)
    return replace(view, shape=shape, strides=tuple(strides[::-1]))  # type: ignore[no-any-return]


_handles(np.ravel, "ravel")(lambda e, a: _reshape(e, a, -1))
_handles("flatten")(lambda e, a: _reshape(e, _copied(e, a), -1))


def _along(e: Emitter, a: Array, axis: Any, to: dtype, reduce: Callable[[Array], Any]) -> Any:
    """Apply a reduction of whole arrays along one axis, or all of them."""
    if axis is not None and not (isinstance(axis, int) and -len(a.shape) <= axis < len(a.shape)):
        raise Refusal("`axis` must be a constant that names one dimension", USE_LOOP)
    if axis is None or len(a.shape) == 1:
        return e.settled(reduce(a))
    k = axis % len(a.shape)

    def line(at: Indices) -> Any:
        return reduce(
            Pending(a.dtype, (a.shape[k],), lambda i: element(e, a, [*at[:k], *i, *at[k:]]), ())
        )

    return _copied(e, Pending(to, a.shape[:k] + a.shape[k + 1 :], line, ()))


def _reduction(combine: Any, identity: Any) -> Callable[..., Any]:
    def handler(e: Emitter, a: Any, axis: Any = None) -> Any:
        kind = "b" if isinstance(identity, bool) else "f" if _array(a).dtype.kind == "f" else "i"

        def reduce(part: Array) -> Any:
            def step(at: Indices, total: list[Expr]) -> list[Expr]:
                return [e.convert(e.scalar(combine, total[0], element(e, part, at)), kind)]

            return e.fold(part.shape, step, e.convert(identity, kind))[0]

        return _along(e, _array(a), axis, a.dtype if kind == "f" else e.dtype_of(kind), reduce)

    return handler


_sum = _handles(np.sum, "sum")(_reduction(operator.add, 0))
_handles(np.prod, "prod")(_reduction(operator.mul, 1))
_handles(np.any, "any")(_reduction(np.logical_or, False))
_handles(np.all, "all")(_reduction(np.logical_and, True))


def _extreme(beats: Any, position: bool) -> Callable[..., Any]:
    def handler(e: Emitter, a: Any, axis: Any = None) -> Any:
        def reduce(part: Array) -> Any:
            def step(at: Indices, best: list[Expr]) -> list[Expr]:
                value = e.convert(element(e, part, at), a.dtype.kind)
                wins = e.let(beats(value, best[0]) | ((value != value) & (best[0] == best[0])))
                chosen = where(wins, value, best[0]), where(wins, best[2], best[1])
                return list(map(e.let, (*chosen, plus(best[2], 1))))

            empty = functools.reduce(times, part.shape) == 0
            e.check(empty, ValueError, "an empty array has no extreme", "test its size first")
            first = e.convert(element(e, part, [ZERO] * len(part.shape)), a.dtype.kind)
            return e.fold(part.shape, step, first, ZERO, ZERO)[position]

        return _along(e, _array(a), axis, ir.INT if position else a.dtype, reduce)

    return handler


_handles(np.max, np.amax, "max")(_extreme(operator.gt, False))
_handles(np.min, np.amin, "min")(_extreme(operator.lt, False))
_handles(np.argmax, "argmax")(_extreme(operator.gt, True))
_handles(np.argmin, "argmin")(_extreme(operator.lt, True))


@_handles(np.mean, "mean")
def _mean(e: Emitter, a: Any, axis: Any = None) -> Any:
    total = _sum(e, a, axis)
    count = e.convert(_size(e, a) if axis is None else a.shape[axis], "f")
    return mapped(e, operator.truediv, total, count)


@_handles(np.linalg.norm)
def _norm(e: Emitter, x: Any) -> Any:
    return e.scalar(math.sqrt, _sum(e, mapped(e, np.square, x)))


@_handles(np.dot, np.matmul, "dot")
def dot(e: Emitter, a: Any, b: Any) -> Any:
    """`a @ b`, for vectors and matrices."""
    a, b = stored(e, _array(a)), stored(e, _array(b))
    if max(len(a.shape), len(b.shape)) > 2:
        raise Refusal("a product takes vectors and matrices here", "loop over the batch")
    if not e.are_equal(a.shape[-1], b.shape[0]):
        _mismatch(e, a.shape[-1] != b.shape[0], a.shape[-1], b.shape[0])
    rows, to = len(a.shape) - 1, dtypes.promote_types(a.dtype, b.dtype)

    def term(at: Indices) -> Any:
        return e.scalar(operator.mul, element(e, a, at[: rows + 1]), element(e, b, at[rows:]))

    terms = Pending(to, (*a.shape, *b.shape[1:]), term, ())
    return _sum(e, terms, rows)


@_handles(np.outer)
def _outer(e: Emitter, a: Any, b: Any) -> Any:
    if len(_array(a).shape) != 1 or len(_array(b).shape) != 1:
        raise Refusal("np.outer takes two vectors here", "call .ravel() on them")
    return mapped(e, operator.mul, subscript(e, stored(e, a), (slice(None), None)), b)
