"""Which Python function Numba runs for a call, and the casts that it puts around it.

Numba is imported only once the program itself has used it. All that the readers know of its
dispatchers and registries is here.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import itertools
import sys
import sysconfig
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from types import FunctionType
from typing import Any

import numpy as np

from ..._core.cautions import warn_once
from .builder import Builder, Options
from .frozen import equality_test
from .limits import Refusal
from .values import is_library, is_number, package_of

_INSTALLED = sysconfig.get_path("purelib")


@dataclass(frozen=True)
class Callee:
    """A Python function, and how Numba compiles it.

    options: None for a plain function, which is read as its caller is.
    signatures: the declared ones, of which a call takes the nearest.
    ufunc: the `@vectorize` or `@guvectorize` object that loops over it.
    """

    function: Any
    options: Options | None = None
    signatures: Sequence[Any] = ()
    ufunc: Any = None


@dataclass(frozen=True, eq=False)
class BoundOverload:
    """An `@overload_method` or `@overload_attribute`, and the value that it was looked up on."""

    template: Any
    owner: Any
    is_method: bool


def plain(function: Any) -> Any:
    """What Python or NumPy has behind a function or type of Numba's; anything else as it is."""
    if package_of(type(function)) == "numba":
        if hasattr(function, "bitwidth"):
            return getattr(np, function.name, function)
        return getattr(getattr(function, "_dispatcher", function), "py_func", function)
    return function


def _options(given: dict[str, Any], declared: Any, is_ufunc: bool = False) -> Options | None:
    if given.get("forceobj"):
        return None
    return Options(True, is_ufunc or given.get("error_model") == "numpy", dict(declared or {}))


def callee_of(b: Builder, function: Any) -> Callee | None:
    """How a user's function is run, or None if it has no Python to read."""
    python = plain(function)
    if not isinstance(python, FunctionType) or is_library(python):
        return None
    if python is function:
        return Callee(python)
    dispatcher = getattr(function, "_dispatcher", function)
    ufunc = None if dispatcher is function else function
    is_closed = ufunc._frozen if ufunc else not getattr(dispatcher, "_can_compile", True)
    compiled = [each for each in dispatcher.overloads.values() if not each.objectmode]
    options = _options(dispatcher.targetoptions, dispatcher.locals, bool(ufunc))
    callee = Callee(python, options, [each.signature for each in compiled if is_closed], ufunc)
    return _as_called(b, callee, dispatcher.targetoptions.get("inline", "never"))


def _as_called(b: Builder, callee: Callee, inline: Any) -> Callee:
    """When Numba inlines a function, its code becomes the caller's, and loses its declarations."""
    if inline == "never" or not b.options.compiled:
        return callee
    if inline != "always" and (callee.signatures or (callee.options and callee.options.locals)):
        raise Refusal(
            f"whether `{callee.function.__name__}` keeps its declared types depends on `inline=`",
            "remove that option",
        )
    return Callee(callee.function)


def warn_if_numba_is_stale(b: Builder, function: Any) -> None:
    """Warn if Numba compiled a function while one of its globals had another value."""
    python = plain(function)
    if python is function:
        return
    code = python.__code__
    current = {name: python.__globals__.get(name) for name in code.co_names}
    for name, cell in zip(code.co_freevars, python.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # the cell is empty
            current[name] = cell.cell_contents
    for name, value in _compiled_in(getattr(function, "_dispatcher", function), code.co_filename):
        is_data = isinstance(value, int | float | np.number | np.ndarray | tuple)
        if is_data and current.get(name) is not None and not equality_test(value)(current[name]):
            headline = (
                f"`{name}` has changed since Numba compiled {python.__name__}, so a direct call "
                "of that function uses the old value, and this one the new"
            )
            message = b.explain(headline, f"pass `{name}` as an argument")
            warn_once(message, message)
            return


def _compiled_in(dispatcher: Any, filename: str) -> Iterator[tuple[str, Any]]:
    from numba.core import ir

    for result in dispatcher.overloads.values():
        for block in getattr(result.type_annotation, "blocks", {}).values():  # none if cached
            for each in (line.value for line in block.find_insts(ir.Assign)):
                if isinstance(each, ir.Global | ir.FreeVar) and each.loc.filename == filename:
                    yield each.name, each.value


def numba_type(b: Builder, value: Any, literal: bool = False) -> Any:
    """The type that Numba gives a value. With `literal`, that of a constant holds its value."""
    import numba
    from numba import types

    if literal and type(value) in (int, bool, str):
        return types.literal(value)
    if is_number(value):
        return numba.from_dtype(b.type_of(value))
    if isinstance(value, tuple):
        items = [numba_type(b, each) for each in value]
        return types.BaseTuple.from_types(items, type(value))
    if array := b.array_type(value):
        return types.Array(numba.from_dtype(array[0]), *array[1:])
    try:
        return numba.typeof(value)
    except ValueError:
        return types.pyobject


def _listed(b: Builder, values: Sequence[Any]) -> str:
    return f"({', '.join(str(numba_type(b, each)) for each in values)})"


# Signatures


def conformed(b: Builder, value: Any, declared: Any) -> Any:
    """A value, cast to a type of Numba's. Only numbers change, alone or in tuples."""
    if declared is None:
        return value
    from numba import types
    from numba.np.numpy_support import as_dtype

    if isinstance(declared, types.Optional):
        return conformed(b, value, declared.type)
    if is_number(value) and isinstance(declared, types.Number | types.Boolean):
        return b.cast(value, as_dtype(types.unliteral(declared)))
    if isinstance(value, tuple) and isinstance(declared, types.BaseTuple):
        if len(value) != len(declared):
            raise Refusal(f"{len(value)} values do not fit the type {declared}", "make them match")
        items = [conformed(b, *pair) for pair in zip(value, declared, strict=True)]
        return getattr(value, "_make", tuple)(items)
    return value


def _signature_for(b: Builder, callee: Callee, values: Sequence[Any], passed: list[bool]) -> Any:
    """The declared signature that Numba picks for these arguments, or None if there are none."""
    if not callee.signatures:
        return None
    given = [numba_type(b, each) for each in values]
    if callee.ufunc and not callee.ufunc.signature:
        found = callee.ufunc.find_ewise_function(tuple(given))[0]
        matches = [
            x for x in callee.signatures if found and x.args == getattr(found, "args", found)
        ]
        chosen = matches[0] if matches else _nearest(callee.signatures, given, floats_only=True)
    else:
        from numba.core.types import Omitted

        def omits_an_argument(signature: Any) -> bool:
            return any(isinstance(x, Omitted) for x in itertools.compress(signature.args, passed))

        chosen = _nearest([x for x in callee.signatures if not omits_an_argument(x)], given)
    if chosen is None:
        raise Refusal(
            f"no signature of `{callee.function.__name__}` takes {_listed(b, values)}",
            "convert the arguments, or declare a signature for them",
        )
    return chosen


def _nearest(signatures: Sequence[Any], given: list[Any], floats_only: bool = False) -> Any:
    """Rank signatures as Numba does. If none fits, try again whatever the arrays' dtypes.

    A tensor of float32 can then go to a function that was declared for float64 arrays.
    """
    from numba import types
    from numba.core.registry import cpu_target

    if floats_only:  # a ufunc does not turn a float into an integer
        signatures = [x for x in signatures if all(isinstance(t, types.Float) for t in x.args)]
    signatures = [each for each in signatures if len(each.args) == len(given)]
    for any_dtype in (False, True):
        cases = [
            types.none(*(_relaxed(*pair, any_dtype) for pair in zip(x.args, given, strict=True)))
            for x in signatures
        ]
        best = cpu_target.typing_context.resolve_overload("", cases, tuple(given), {})
        if best is not None:
            return signatures[cases.index(best)]
    return None


def _relaxed(declared: Any, given: Any, any_dtype: bool) -> Any:
    """A declared type, without what cannot change a value, such as the layout of an array."""
    from numba import types

    if isinstance(declared, types.Optional):
        return given if given == types.none else _relaxed(declared.type, given, any_dtype)
    if isinstance(declared, types.BaseTuple) and isinstance(given, types.BaseTuple):
        if len(declared) == len(given):
            items = [_relaxed(*pair, any_dtype) for pair in zip(declared, given, strict=True)]
            return types.BaseTuple.from_types(items, getattr(given, "instance_class", None))
    if isinstance(declared, types.Array) and isinstance(given, types.Array):
        fits = declared.ndim == given.ndim and (any_dtype or declared.dtype == given.dtype)
        return given if fits else declared
    if isinstance(declared, types.Array) and isinstance(given, types.BaseTuple):
        return given  # `@elementwise` holds a constant array as a tuple
    decides = types.Number | types.Boolean | types.Array | types.BaseTuple | types.NoneType
    return declared if isinstance(declared, decides) else given


def cast_arguments(
    b: Builder, callee: Callee, values: dict[str, Any], passed: Container[str]
) -> Any:
    """Cast the value of each parameter as the function declares, and give its return type.

    The parameters that were not `passed` have their defaults.
    """
    signature = _signature_for(b, callee, list(values.values()), [x in passed for x in values])
    for position, (name, value) in enumerate(values.items()):
        value = conformed(b, value, signature and signature.args[position])
        values[name] = conformed(b, value, callee.options and callee.options.locals.get(name))
    return signature and signature.return_type


def core_dimensions(callee: Callee) -> list[int] | None:
    """For a `@guvectorize` function, the number of dimensions that each argument has in it."""
    builder = getattr(callee.ufunc, "gufunc_builder", None)
    return builder and [len(each) for each in (*builder.sin, *builder.sout)]


# Overloads


def _registry() -> Any:
    return getattr(sys.modules.get("numba.core.typing.templates"), "builtin_registry", None)


def _is_users_template(template: Any) -> bool:
    """An installed package that overloads a library's function is trusted to keep its meaning."""
    chooser = getattr(template, "_overload_func", None)
    if chooser is None or package_of(chooser) == "numba":
        return False
    return not getattr(getattr(chooser, "__code__", None), "co_filename", "").startswith(_INSTALLED)


@functools.lru_cache(1)
def _overloads(count: int) -> dict[int, list[Any]]:
    """By each function's id, its templates that matter here, once `count` are registered."""
    found: dict[int, list[Any]] = {}
    for function, kind in _registry().globals[:count]:
        is_users = isinstance(function, FunctionType) and not is_library(function)
        for template in getattr(kind, "templates", ()):
            if is_users or _is_users_template(template):
                found.setdefault(id(function), []).append(template)
    return found


def _for_the_cpu(templates: Sequence[Any]) -> list[Any]:
    """The templates that Numba tries, in its order."""
    targets = [getattr(each, "metadata", {}).get("target", "generic") for each in templates]
    pairs = list(zip(templates, targets, strict=True))
    return [each for wanted in ("cpu", "generic") for each, target in pairs if target == wanted]


def _typing_context() -> Any:
    from numba.core.registry import cpu_target

    cpu_target.target_context.refresh()  # imports Numba's own overloads
    cpu_target.typing_context.refresh()
    return cpu_target.typing_context


def overload_of(
    b: Builder, function: Any, args: Sequence[Any], kwargs: dict[str, Any]
) -> Callee | None:
    """The implementation that `@overload` gives a call, or None if the function is itself run."""
    if isinstance(function, BoundOverload):
        found = _implementation(b, function.template, args, kwargs)
        return found or _refuse_types(b, function.template._attr, [*args, *kwargs.values()])
    registry = _registry()
    own = registry and _for_the_cpu(_overloads(len(registry.globals)).get(id(function), ()))
    if not own:
        return None
    name = getattr(function, "__name__", "this")
    is_users = isinstance(function, FunctionType) and not is_library(function)
    for template in own:
        if not hasattr(template, "_overload_func"):
            raise Refusal(
                f"Numba compiles `{name}` from LLVM instructions, which have no derivative",
                "write it as an @njit function, or call it outside and pass the result in",
            )
        if found := _implementation(b, template, args, kwargs):
            if is_users:
                return found
            # Loading Numba's own templates is slow, so it waits until an overload has applied.
            tried = _for_the_cpu(_typing_context().resolve_value_type(function).templates)
            earlier = [each for each in tried[: tried.index(template)] if each not in own]
            return None if any(_accepts(b, each, args, kwargs) for each in earlier) else found
    return _refuse_types(b, name, [*args, *kwargs.values()]) if is_users else None


def _refuse_types(b: Builder, name: str, values: Sequence[Any]) -> Any:
    raise Refusal(
        f"no @overload of `{name}` takes {_listed(b, values)}",
        "convert the arguments, or add an overload for them",
    )


def _accepts(b: Builder, template: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    """Whether one of Numba's own templates takes a call."""
    from numba.core.errors import NumbaError

    named = {key: numba_type(b, each) for key, each in kwargs.items()}
    try:
        given = tuple(numba_type(b, each) for each in args)
        return template(_typing_context()).apply(given, named) is not None
    except NumbaError:
        return False


def _implementation(
    b: Builder, template: Any, args: Sequence[Any], kwargs: dict[str, Any]
) -> Callee | None:
    """Ask an overload for its implementation, with plain types and with literal ones."""
    from numba.core.errors import NumbaError

    chooser = template._overload_func
    for literal in (True, False) if template.prefer_literal else (False, True):
        given = [numba_type(b, each, literal) for each in args]
        named = {key: numba_type(b, each, literal) for key, each in kwargs.items()}
        try:
            inspect.signature(chooser).bind(*given, **named)
        except TypeError:
            return None
        try:
            found = chooser(*given, **named)
        except NumbaError:
            continue
        signature, found = found if isinstance(found, tuple) else (None, found)
        if isinstance(found, FunctionType) and (
            literal or "literally" not in found.__code__.co_names  # which asks for the other round
        ):
            options = getattr(template, "_jit_options", {})
            signatures = [signature] if signature else []
            callee = Callee(found, _options(options, options.get("locals")), signatures)
            return _as_called(b, callee, template._inline.value)
    return None


def overloaded_attribute(b: Builder, owner: Any, name: str) -> BoundOverload | None:
    """The user's overload that Numba finds for `owner.name`, if there is one."""
    if not (is_number(owner) or isinstance(owner, tuple) or b.array_type(owner)):
        return None
    templates = getattr(_registry(), "attributes", ())
    if not any(
        getattr(each, "_attr", "") == name and _is_users_template(each) for each in templates
    ):
        return None
    from numba.core.errors import NumbaError

    try:
        found = _typing_context().find_matching_getattr_template(numba_type(b, owner), name)
    except NumbaError:
        return None
    if found and _is_users_template(found["template"]):
        return BoundOverload(found["template"], owner, found["template"].is_method)
    return None
