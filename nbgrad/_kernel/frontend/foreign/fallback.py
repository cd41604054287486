"""A call that cannot be read runs as it is, provided that no gradient has to pass through it."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

from ...._core import numba_internals as internals
from ...._scalar.reader import dispatch, inlining
from ...._scalar.reader.limits import Unsupported
from ...._scalar.reader.values import is_library, package_of
from ..core.emitter import Emitter
from ..core.obstacles import Obstacle, Refused, numbered
from ..core.promotion import BOOL
from ..core.values import ConstantType, NumberType, View
from ..lowering import arrays, rules
from .c_functions import is_c_function, name_of_callee
from .call import compiled, emit_call, result_by_numba
from .helpers import names_in, reachable
from .packing import Packing, Pointer
from .wrappers import Plan, definition, jitted

_ADVICE = (
    "remove what stands in the way, as listed below. Or give a helper that makes this call a rule "
    "with nbgrad.kernels.tangent, or mark it with nbgrad.kernels.constant if it needs none"
)
_OPAQUE = "<machine code>"
_POINTERS = {_OPAQUE, "ctypes", "from_buffer"}
_UNSAFE = _POINTERS | {"view", "frombuffer", "random"}


@functools.cache
def _stand_in(function: ConstantType) -> Any:
    stand_in = lambda *args: None  # noqa: E731
    stand_in.__name__ = name_of_callee(function.value)
    return stand_in


def key_for_rules(function: Any) -> Any:
    """The Python function under which a helper's rule is kept, or None if it cannot have one."""
    if isinstance(python := dispatch.plain(function), FunctionType):
        return python
    is_numbas = callable(python) and package_of(type(python)) == "numba"
    return _stand_in(ConstantType(python)) if is_numbas or is_c_function(python) else None


def read_or_run(
    e: Emitter, function: Any, read: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    """`read(args, kwargs)`, or a foreign call if that meets obstacles and Numba does not."""
    if not e.settings.falls_back:
        return read(args, kwargs)
    args = [arrays.stored(e, each) for each in args]
    kwargs = {key: arrays.stored(e, each) for key, each in kwargs.items()}
    noted, take_back, values = len(e.obstacles), e.checkpoint(), []
    with contextlib.suppress(Refused), e.contained():
        values.append(read(args, kwargs))
    if obstacles := e.obstacles[noted:]:
        take_back()
        del e.obstacles[noted:]
        with contextlib.suppress(Refused), e.contained():
            value = _by_rule(e, function, args, kwargs, obstacles)
            if len(e.obstacles) == noted:
                return value
        e.obstacles[noted:] = obstacles  # the first value still helps to find further ones
    if not values:
        raise Refused
    return values[0]


def _by_rule(
    e: Emitter, function: Any, args: Any, kwargs: dict[str, Any], obstacles: list[Obstacle]
) -> Any:
    name = name_of_callee(function)
    headline = f"a gradient reaches `{name}`, which can run here but has no derivative"
    refusal = "\n\n".join([e.explain(headline, _ADVICE), *numbered(obstacles)])
    key = key_for_rules(function)
    run = functools.partial(_run, e, function, args, kwargs, refusal)
    if key is None or key not in rules.RULES:
        return run()
    bound = inlining.bind(inspect.signature(key, follow_wrapped=False), args, kwargs)
    inlining.complete(e, dispatch.Callee(key), bound)
    given = list(bound.arguments.values()) if key is dispatch.plain(function) else args
    return rules.call_by_rule(e, key, lambda _: run(), given)


@functools.cache
def _with_njit(function: FunctionType) -> Any:
    import numba

    return numba.njit(function)


def _run(e: Emitter, function: Any, args: Any, kwargs: dict[str, Any], refusal: str) -> Any:
    """Numba gives the types. Python makes the call if Python would have made it."""
    is_plain = isinstance(function, FunctionType) and not is_library(function)
    is_plain = is_plain and all(each is not function for each, _ in internals.function_templates())
    is_numpys = is_library(function) and package_of(function) != "numba"
    is_hosted = not e.options.compiled and (is_plain or is_numpys) and not is_c_function(function)
    for layout in "AC":  # an array that a loop carries is not known to be contiguous
        packing = Packing(e, layout=layout)
        callee = packing.text(_with_njit(function) if is_plain else function)
        expression = packing.call(callee, args, kwargs)
        try:
            result = result_by_numba(packing, expression, "")
            break
        except Unsupported:
            if all(packing.layout_of(each.value) != "A" for each in packing.arrays):
                raise
    for each in packing.arrays if layout == "C" else ():
        if e.array_type(each.value)[2] == "A":  # type: ignore[index]
            _require_packed(e, each.value)
    hints = _hints(function) | {_OPAQUE for x in args if isinstance(x, Pointer)}
    written, watched = _writes(e, function, packing, expression, hints)
    if is_hosted:
        packing.constants[0] = ConstantType(function)
    plan = Plan(result, is_hosted, written, watched, copies=is_hosted or "objmode" in hints)
    # An integer passes no gradient, which is wrong if it holds a float's bits or a random count.
    is_strict = not hints.isdisjoint(_UNSAFE) and (result != NumberType(BOOL) or bool(written))
    is_strict &= e.settings.order > 0
    has_state = (is_hosted and is_plain) or "objmode" in hints
    return emit_call(packing, expression, plan, refusal, is_strict, has_state)


def _require_packed(e: Emitter, view: View) -> None:
    wanted, _ = e.packed_strides(view.shape, view.dtype)
    for size, stride, packed in zip(view.shape, view.strides, wanted, strict=True):
        text = "this call takes only contiguous arrays"
        e.require((stride == packed) | (size <= 1), TypeError, text, "pass a copy")


def _hints(function: Any) -> set[str]:
    """The names that a function and its helpers use, and `_OPAQUE` if any has no Python."""
    found = set[str]()
    templates = internals.function_templates()
    lowered = {id(x) for x, own in templates if not (internals.overload_in(own) or is_library(x))}
    for each in map(dispatch.plain, reachable([function])):
        if internals.is_intrinsic(each) or is_c_function(each) or id(each) in lowered:
            found.add(_OPAQUE)
        found.update(names_in(each))
    return found


def _writes(
    e: Emitter, function: Any, packing: Packing, expression: str, hints: set[str]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The arrays that a call may write to, and the others for which nothing proves the opposite.

    Numba lets some writes to a read-only array pass, so a call's type is no proof.
    """
    source, constants = definition(packing, expression), tuple(packing.constants)
    kinds, names = packing.numba_types(), [each.name for each in packing.parameters]
    outside = {each.handle for each in e.views[len(e.views) - len(e.constants) :]}
    views = {each.name: each.value for each in packing.arrays}
    proved = internals.only_reads(jitted(source, constants), kinds, list(views))
    doubtful = [name for name in views if name not in proved]
    if internals.is_cpu_function(function) and (callee := dispatch.callee_of(e, function)):
        if callee.signatures and not callee.ufunc:  # which take no read-only array
            constants = (ConstantType(_with_njit(callee.function)), *constants[1:])

    def compiles_with(fixed: list[str]) -> bool:
        pairs = zip(names, kinds, strict=True)
        changed = tuple(x.copy(readonly=True) if name in fixed else x for name, x in pairs)
        return compiled(source, constants, changed) is not None

    keys = [key_for_rules(function), *(each.key[0] for each in e.calls)]
    has_rule = any(isinstance(x, FunctionType) and rules.RULES.get(x) for x in keys)
    if not hints.isdisjoint(_POINTERS) and not has_rule:
        written = [name for name in doubtful if views[name].handle not in outside]
    elif doubtful and not compiles_with(doubtful):
        written = [name for name in doubtful if not compiles_with([name])]
    else:
        written = []
    return tuple(written), tuple(name for name in doubtful if name not in written)
