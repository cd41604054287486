"""From a function and the types of its arguments to a program."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from .._core import dtypes
from .._scalar.reader.limits import Refusal
from .._scalar.reader.values import describe, is_number, kind_of
from . import arrays, ir
from .analysis import Memory, pruned
from .emitter import Emitter, Failure
from .statements import read_call
from .values import View, split

# An argument's type is one of these, followed by the details.
ARRAY, NUMBER, TUPLE, CONSTANT = "array", "number", "tuple", "constant"
RESULT, ARGUMENT = "result", "argument"  # what is returned is one of these, a TUPLE or a CONSTANT


class Reading(NamedTuple):
    """A program, the arrays that it takes after the caller's, its errors, and what it returns."""

    program: ir.Program
    constants: list[np.ndarray]
    failures: list[Failure]
    returns: Any


def read(
    function: FunctionType, types: Any, check_bounds: bool, frozen: dict[Hashable, Any]
) -> Reading:
    """`types` has the positional arguments' types, and then the names and types of the others."""
    e = Emitter(function.__name__, check_bounds, frozen)
    try:
        reading = _read(e, function, types)
    except Refusal as refusal:
        raise NotImplementedError(e.explain(refusal.reason, refusal.fix)) from None
    except RecursionError:
        raise NotImplementedError(e.explain("its code nests too deeply", "split it")) from None
    frozen.update(e.frozen)
    return reading


def _read(e: Emitter, function: FunctionType, types: Any) -> Reading:
    numbers = []
    results: list[tuple[View, int]] = []

    def supply(kind: Any) -> Any:
        if kind[0] == ARRAY:
            view = e.argument(kind[1], kind[2])
            return view if view.shape else e.load(view.at(()))
        if kind[0] == NUMBER:
            numbers.append(ir.fresh(kind[1], "a"))
            return numbers[-1]
        if kind[0] == TUPLE:
            return getattr(kind[1], "_make", tuple)(map(supply, kind[2]))
        return kind[1]

    args, kwargs = [supply(each) for each in types[0]], {k: supply(x) for k, x in types[1]}
    given = list(e.views)
    floats = {each.dtype for each in given if each.dtype.kind == "f"}
    real = dtypes.float32 if floats == {dtypes.float32} else ir.REAL

    def deliver(value: Any) -> Any:
        if value is None:
            return CONSTANT, None
        if isinstance(value, tuple):
            return TUPLE, type(value), [deliver(each) for each in value]
        if isinstance(value, View):
            for root, each in enumerate(given):
                pairs = zip(split(each)[1], split(value)[1], strict=False)
                if len(each.shape) == len(value.shape) and all(a is b for a, b in pairs):
                    return ARGUMENT, root
            copy = e.allocate(value.shape, value.dtype)
        elif is_number(value):
            copy = e.allocate((), real if kind_of(value) == "f" else e.dtype_of(kind_of(value)))
        else:
            raise Refusal(
                f"it returns {describe(value)}", "return numbers, arrays or a tuple of them"
            )
        results.append((copy, -e.locals))
        e.fold(copy.shape, lambda at, _: e.store(copy.at(at), arrays.element(e, value, at)))
        return RESULT, len(results) - 1

    value = read_call(e, function, args, kwargs)
    e.places += [e.last] if e.last else []
    returns = deliver(value)
    parameters = [size for view in e.views for size in view.shape] + numbers
    words, starts = len(parameters), []
    for view, _ in results:
        starts.append(words)
        for part in (view.handle, *view.shape):
            e.emit(ir.Report(words, part))
            words += 1
    body = pruned(e.block)
    roots: dict[int, int] = {}
    for each in ir.statements(body):
        if isinstance(each, ir.Allocate):
            roots[each.root] = each.root = len(e.arrays) + len(roots)
    described = [
        ir.Result(roots[root], word, view.dtype, len(view.shape))
        for (view, root), word in zip(results, starts, strict=True)
    ]
    handles = [view.handle for view in e.views]
    program = ir.Program(
        body, e.arrays, handles, parameters, described, len(e.arrays) + len(roots), words
    )
    stored = {root for root, _ in Memory(program).touched(body, ir.Store)}
    if not stored.isdisjoint(range(len(given), len(e.arrays))):
        raise Refusal(
            "it may write to an array from outside the function", "pass that as an argument"
        )
    program = replace(program, written=sorted(stored.intersection(range(len(given)))))
    return Reading(program, e.constants, list(e.errors), returns)
