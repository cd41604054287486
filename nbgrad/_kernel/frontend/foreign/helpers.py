"""What a foreign call may reach, and whether LLVM has miscompiled any of that."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from types import FunctionType, ModuleType
from typing import Any

from ...._core import numba_internals as internals
from ...._core.interpreter.bytecode import with_inner
from ...._scalar.reader import dispatch
from ...._scalar.reader.values import is_library
from .c_functions import name_of_callee


def names_in(function: Any) -> list[str]:
    """The globals, attributes and free variables that a user's Python function names."""
    is_users = isinstance(function, FunctionType) and not is_library(function)
    codes = with_inner(function.__code__) if is_users else ()
    return [name for code in codes for name in (*code.co_names, *code.co_freevars)]


def _named(function: FunctionType, names: Sequence[str]) -> list[Any]:
    """What the names may mean: globals, defaults, free variables, and members of modules."""
    found = [*map(function.__globals__.get, names), function.__defaults__]
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # the cell is empty
            found.append(cell.cell_contents)
    modules = set()
    for each in found:
        if isinstance(each, ModuleType) and each not in modules and not is_library(each):
            modules.add(each)
            found += map(vars(each).get, names)
    return found


def _parts(value: Any) -> list[Any]:
    """What compiled code can reach from a value in one step."""
    if isinstance(value, tuple):
        return list(value)
    if made := internals.type_made_by(value):
        accessors = [x for pair in made.jit_props.values() for x in pair.values()]
        return [*made.jit_methods.values(), *made.jit_static_methods.values(), *accessors]
    if not isinstance(python := dispatch.plain(value), FunctionType) or is_library(python):
        return []
    names = names_in(python)
    templates = [own for each, own in internals.function_templates() if each is value]
    templates += [own for name in names for own in internals.attribute_templates(name)]
    overloads = filter(None, map(internals.overload_in, templates))
    return [*_named(python, names), *(each.chooser for each in overloads)]


def reachable(roots: Iterable[Any]) -> Iterator[Any]:
    """Some values, and all that the user's functions among them name, at any depth."""
    waiting, seen = list(roots), set()
    for each in waiting:
        if id(each) not in seen:
            seen.add(id(each))
            yield each
            waiting += _parts(each)


def refuse_if_miscompiled(wrapper: Any, constants: Sequence[Any]) -> None:
    """Raise if a compiled wrapper, or a helper of the constants that it calls, reads too late."""
    if internals.reads_too_late([wrapper, *reachable(constants)]):
        raise RuntimeError(
            f"a kernel calls `{name_of_callee(constants[0])}`, which Numba has compiled wrongly: "
            "LLVM 22 has moved a read that is under a condition past a write to the same array.\n"
            "Fix: in that function and its helpers, read and write the element on every iteration, "
            "as in `old = a[i]; a[i] = new if condition else old`. Or set NUMBA_LOOP_VECTORIZE=0, "
            "and delete any cache of Numba's."
        )
