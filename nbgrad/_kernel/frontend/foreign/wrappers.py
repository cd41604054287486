"""The C function through which a program makes a foreign call.

It rebuilds the arguments from words, makes the call, and leaves the results in a block. That has
its length, any flags, each number, each array's shape and offset, and then the arrays' elements.
"""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ...._backend.cpu.machine_code.compiler import address_of
from ...._core.interrupts import import_whole
from ...._core.locks import delaying_fork
from ...._scalar.printer import indent
from ... import frame as f
from ..core.promotion import kind_of_type
from ..core.values import ArrayType, ConstantType, NumberType, OptionalType, TupleType, Type
from ..interface.random_generators import GeneratorType, addresses_of
from . import hosted
from .helpers import refuse_if_miscompiled
from .packing import Packing, spelled

NONE = ConstantType(None)
SHARES, CHANGED = 1, 2  # flags: two arrays share memory; an array that was to be read has changed

_PACKAGE = __package__.rsplit(".", 2)[0]
_IMPORTS = f"""import random
import numpy as np
from numba import njit
from nbgrad._backend.cpu.runtime.intrinsics import pointer
from {_PACKAGE}.cpu.crossing import SIGNATURE, array_at, copy_into, differs, generator_at
from {_PACKAGE}.cpu.crossing import overlap, put, raised_by, reserve
"""
_KERNEL = f"""
def kernel(frame, given, origin):
    error = raised_by(run, frame, given, origin)
    if error:
        frame[{f.FAILURE}], frame[{f.DETAIL}] = {f.RAISED}, error
"""


class Plan(NamedTuple):
    """How a call is made.

    is_hosted: whether Python runs it, and not Numba.
    written: the parameters whose new elements follow the result. Their memory is left as it was.
    watched: those that nothing is known to write to, although that is not proved.
    copies: whether it gets copies of the arrays, as Python might keep them for too long.
    is_library: whether it is sure to return new arrays, and to mean the same in every process.
    """

    result: Type
    is_hosted: bool
    written: tuple[str, ...] = ()
    watched: tuple[str, ...] = ()
    copies: bool = False
    is_library: bool = False


class Wrapper(NamedTuple):
    """What gives the function's address, and whether its results have a word of flags."""

    code: Callable[[], int]
    has_flags: bool


def definition(packing: Packing, expression: str) -> str:
    """Source for the function `call`, which takes the parameters and gives an expression."""
    return f"def call({', '.join(x.name for x in packing.parameters)}):\n    return {expression}\n"


def _named(constants: tuple[ConstantType, ...]) -> dict[str, Any]:
    return {f"constant{k}": each.value for k, each in enumerate(constants)}


@functools.cache
def jitted(source: str, constants: tuple[ConstantType, ...]) -> Any:
    """A `definition` as an `@njit` function."""
    space = _named(constants) | {"__name__": "nbgrad_kernel"}
    with delaying_fork():
        import_whole("numba")
        exec(f"{_IMPORTS}@njit\n{source}", space)
    return space["call"]


def _fields(kind: Type, text: str) -> Iterator[tuple[str, Any]]:
    """Source for each number and array of a result, with its kind or, for an array, its type."""
    if isinstance(kind, TupleType):
        for k, each in enumerate(kind.items):
            yield from _fields(each, f"{text}[{k}]")
    elif isinstance(kind, GeneratorType):
        yield from ((f"{text}[{k}]", "i") for k in range(len(kind.slots())))
    elif isinstance(kind, OptionalType):  # of a real number
        yield f"{text} is None", "i"
        for _, own in _fields(kind.inner, text):
            yield f"{spelled(kind.inner.dtype)}(0) if {text} is None else {text}", own  # type: ignore[attr-defined]
    elif isinstance(kind, ArrayType):
        yield text, kind
    elif isinstance(kind, NumberType) and kind.dtype.kind == "c":
        yield from ((f"{text}.{part}", "f") for part in ("real", "imag"))
    elif isinstance(kind, NumberType):
        yield text, kind_of_type(kind.dtype)


def _flags(packing: Packing, plan: Plan, results: list[str]) -> list[tuple[str, int]]:
    """Each test that is made after the call, with its flag."""
    places = {x.name: x.source for x in packing.arrays}
    pairs = [(x, y) for k, x in enumerate(results) for y in (*results[:k], *places)]
    pairs = [] if plan.is_library else pairs
    if plan.copies:
        pairs += [(places[x], places[y]) for x in plan.written for y in places if x != y]
    found = [(f"overlap({x}, {y})", SHARES) for x, y in pairs]
    before = {x: places[x] if plan.copies else f"old_{x}" for x in plan.watched}
    return found + [(f"differs({name}, {old})", CHANGED) for name, old in before.items()]


def _run(packing: Packing, plan: Plan) -> tuple[str, bool]:
    """Source for the function `run`, and whether it gives flags."""
    arrays = {x.name: x.value for x in packing.arrays}
    lines = ["words, reals = pointer(given, np.int64), pointer(given, np.float64)"]
    if arrays:
        first = 8 * (f.ARGUMENTS + len(packing.numbers))
        lines.append(f"starts = pointer(given + {first}, np.int64)")
    for name, _, source in packing.parameters:
        lines.append(f"{name} = {source}" + ".copy()" * (plan.copies and name in arrays))
    saved = () if plan.copies else (*plan.written, *plan.watched)
    lines += [f"old_{name} = {name}.copy()" for name in saved]
    lines.append(f"result = call({', '.join(each.name for each in packing.parameters)})")
    lines += ["result = conformed(result, frame)"] * plan.is_hosted
    fields = list(_fields(plan.result, "result"))
    flags = _flags(packing, plan, [text for text, x in fields if isinstance(x, ArrayType)])
    if flags:
        fields.insert(0, (" | ".join(f"({flag} if {test} else 0)" for test, flag in flags), "i"))
    fields += [(name, arrays[name].type(packing.e)) for name in plan.written]

    words, contents = list[tuple[str, str]](), list[str]()
    for k, (text, kind) in enumerate(fields):
        if not isinstance(kind, ArrayType):
            words.append((text, kind))
            continue
        words += [(f"{text}.shape[{axis}]", "i") for axis in range(kind.ndim)] + [(f"at{k}", "i")]
        lines += [f"at{k} = count", f"count += ({text}.size * {kind.dtype.itemsize} + 7) // 8"]
        contents.append(f"put(out + 8 * at{k}, {spelled(kind.dtype)}, {text})")
    lines.insert(0, f"count = {1 + len(words)}")
    stores = [
        f"pointer(out, np.{'float64' if kind == 'f' else 'int64'})[{word}] = {text}"
        for word, (text, kind) in enumerate(words, 1)
    ]
    lines += ["out = reserve(frame, origin, count)", "if out:"]
    lines += indent([*stores, *contents] or ["pass"])
    lines += [f"copy_into({name}, old_{name})" for name in saved if name in plan.written]
    return "\n".join(["def run(frame, given, origin):", *indent(lines), ""]), bool(flags)


def _conformed(kind: Type, value: Any, frame: Any) -> Any:
    """What Python has returned, as a value of the type that the program expects."""
    if isinstance(kind, OptionalType):
        return value if value is None else _conformed(kind.inner, value, frame)
    if isinstance(kind, GeneratorType):
        hosted.keep(frame, value)
        return addresses_of(value)
    if isinstance(kind, TupleType) and isinstance(value, tuple) and len(value) == len(kind.items):
        return [_conformed(*pair, frame) for pair in zip(kind.items, value, strict=True)]
    if isinstance(kind, NumberType | ArrayType):
        found = np.asarray(value)
        fits = found.dtype.kind in "biufc"[: 3 + "ifc".find(kind_of_type(kind.dtype))]
        if fits and found.ndim == getattr(kind, "ndim", 0):
            if found.ndim:
                return found.astype(kind.dtype, copy=False)
            return kind.dtype.type(found.item()).item()
    elif kind == NONE and value is None:
        return None
    raise TypeError(f"a call in a kernel has returned {value!r}, which is not of its expected type")


@functools.cache  # for good, since programs have the address
def _code(
    call: str, run: str, constants: tuple[ConstantType, ...], plan: Plan
) -> Callable[[], int]:
    @functools.cache
    def make() -> tuple[int, Any]:
        if plan.is_hosted:
            space: dict[str, Any] = _named(constants) | hosted.NAMES
            space["conformed"] = functools.partial(_conformed, plan.result)
            exec(f"import random\n{call}{run}", space)
            function = hosted.callback(space["run"])
            return ctypes.cast(function, ctypes.c_void_p).value or 0, function
        if plan.is_library and not constants:
            return address_of(f"{_IMPORTS}@njit\n{call}@njit\n{run}{_KERNEL}"), None
        space = {"call": jitted(call, constants), "__name__": "nbgrad_kernel"}
        with delaying_fork():
            import numba

            exec(f"{_IMPORTS}@njit\n{run}{_KERNEL}", space)
            function = numba.cfunc(space["SIGNATURE"])(space["kernel"])
            refuse_if_miscompiled(function, [each.value for each in constants])
        return function.address, function

    return lambda: make()[0]


def wrapper_for(packing: Packing, expression: str, plan: Plan) -> Wrapper:
    """The wrapper for an expression of some arguments. It is compiled when it is first needed."""
    run, has_flags = _run(packing, plan)
    call = definition(packing, expression)
    return Wrapper(_code(call, run, tuple(packing.constants), plan), has_flags)
