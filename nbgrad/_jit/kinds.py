"""What `jit` makes of each kind of Python value."""

from __future__ import annotations

import dis
import enum
import functools
import logging
import pathlib
import random
import sys
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._core.devices import device
from .._core.dtypes import dtype

MISSING: Any = object()
_EXACT = (type(None), bool, int, str, bytes, range, types.EllipsisType, enum.Enum, np.dtype)
_EXACT += (pathlib.PurePath, dtype, device)  # type: ignore[assignment]
_PRINTED = (float, complex, np.generic, slice)  # repr tells 0.0 from -0.0, and NaN equals itself
_LIBRARIES = {"nbgrad", "numpy", "scipy", "numba", "llvmlite", "pytest", "_pytest", "matplotlib"}
_LIBRARIES |= {"IPython", "pandas", "sklearn", "tqdm"}
_MACHINERY = tuple(
    f"nbgrad._{name}" for name in "backend core engine graph jit loops ops scalar".split()
)
# The attributes by which each kind of callable leads to other values.
PARTS: dict[Any, tuple[str, ...]] = {
    types.MethodType: ("__func__", "__self__"),
    types.BuiltinMethodType: ("__name__", "__self__"),
    types.MethodWrapperType: ("__name__", "__self__"),
    functools.partial: ("func", "args", "keywords"),
    functools.cached_property: ("func",),
    property: ("fget", "fset"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
}


def is_plain(value: Any) -> bool:
    """Whether a value cannot change, and is all that it is equal to."""
    if isinstance(value, tuple | frozenset):
        return all(map(is_plain, value))
    if type(value) is slice:
        return is_plain((value.start, value.stop, value.step))
    return isinstance(value, _EXACT + _PRINTED)


def classes_in(plain: Any) -> Iterator[type]:
    """The user's classes within a plain value, such as a named tuple's or an enum's."""
    if type(plain).__module__ != "builtins" and not is_library(type(plain).__module__):
        yield type(plain)
    if isinstance(plain, tuple | frozenset):
        for each in plain:
            yield from classes_in(each)


def slot_names(kind: type) -> list[str]:
    """The attributes that `__slots__` gives a class's objects."""
    tables = [vars(each) for each in kind.__mro__ if "__slots__" in vars(each)]
    return [k for x in tables for k, v in x.items() if type(v) is types.MemberDescriptorType]


def same(a: Any, b: Any) -> bool:
    """Whether `a` can stand for `b`, which is plain or else is compared by identity."""
    if a is b:
        return True
    if type(a) is not type(b):
        return False
    if isinstance(b, tuple):
        return len(a) == len(b) and all(map(same, a, b))
    if isinstance(b, _PRINTED):
        return repr(a) == repr(b) and (not isinstance(b, np.generic) or a.data == b.data or a != a)
    return isinstance(b, (*_EXACT, frozenset)) and bool(a == b)


def is_library(module: Any) -> bool:
    """Whether the module of this name is one whose globals are taken never to change."""
    package = str(module).partition(".")[0]
    if package in sys.stdlib_module_names:  # unless a file of the user's has taken the name
        path = getattr(sys.modules.get(package), "__file__", None)
        return path is None or path.startswith((sys.base_prefix, sys.prefix))
    return package in _LIBRARIES


def is_opaque(value: Any) -> bool:
    """Whether an object's inside is no concern of a step, so that its identity stands for it."""
    module = str(type(value).__module__)
    return isinstance(value, logging.Logger) or module.startswith((*_MACHINERY, "numba", "_pytest"))


def random_state(value: Any) -> Any:
    """The state of one of NumPy's or Python's random generators, or None for anything else."""
    if isinstance(value, np.random.Generator):
        return repr(value.bit_generator.state)
    if isinstance(value, np.random.RandomState):
        _, words, *rest = value.get_state()
        return words.tobytes(), rest  # type: ignore[attr-defined]
    if isinstance(value, random.SystemRandom):
        return ()
    return value.getstate() if isinstance(value, random.Random) else None


@functools.lru_cache(4096)
def names_in(code: types.CodeType) -> tuple[tuple[str, ...], frozenset[str]]:
    """The globals that some code uses, and every name and string in it. Inner code counts too."""
    uses = ("LOAD_GLOBAL", "STORE_GLOBAL", "DELETE_GLOBAL", "LOAD_NAME")
    found = [each.argval for each in dis.get_instructions(code) if each.opname in uses]
    names = {*code.co_names, *(each for each in code.co_consts if isinstance(each, str))}
    for each in code.co_consts:
        if isinstance(each, types.CodeType):
            inner_globals, inner_names = names_in(each)
            found += inner_globals
            names |= inner_names
    return tuple(dict.fromkeys(found)), frozenset(names)


def contents(cell: types.CellType) -> Any:
    """What a closure's cell holds, or `MISSING`."""
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


def array_key(array: np.ndarray) -> tuple[Any, ...]:
    """All that a step could learn from an array."""
    return array.shape, array.dtype, array.strides, array.tobytes()


def item_at(sequence: Any, position: int) -> Any:
    """An item, or `MISSING` if the sequence has shrunk."""
    return sequence[position] if position < len(sequence) else MISSING


def item_path(path: str, key: Any) -> str:
    """How to speak of an entry of a dict. That of an object's attributes ends in a dot."""
    if path.endswith("."):
        return f"{path}{key}"
    return f"{path}[{key!r}]" if is_plain(key) else f"{path}[...]"
