"""All of nbgrad's uses of CPython's private parts, and of what changes from version to version.

`bytecode` and `name_uses` read instructions, and the rest is here. tests/core/test_interpreter.py
has a test for each use, and checks that no other module makes one.
"""

from __future__ import annotations

import contextlib
import gc
import itertools
import linecache
import operator
import os
import sys
import threading
import types
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

Result = TypeVar("Result")

# In a `__del__`, whether the collector called it. The collector calls the finalizers of a cycle in
# any order, so another of them may still use the object, or keep it alive for good.
dies_in_a_cycle = gc.is_finalized
frame_at = sys._getframe  # the frame that is this many calls above the caller's
COLLECTS_BY_GENERATIONS = sys.version_info < (3, 14)  # later versions collect in increments
C_METHODS = (types.MethodDescriptorType, types.WrapperDescriptorType)
_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8  # bits of a class's `__flags__`

_pausing: set[int] = set()  # the threads that have switched the collector off


# What `references` gives for an attribute, or through `map` for an item, that has no other holder.
references = sys.getrefcount
(HELD_ONCE,) = map(references, [object()])


def require_the_gil() -> None:
    """Refuse a free-threaded Python. The pools, plans and write logs have no locks of their own."""
    if not getattr(sys, "_is_gil_enabled", lambda: True)():
        raise ImportError(
            "nbgrad needs the GIL, and this free-threaded Python runs without it. Threads could "
            "then lose a write that the checker must see.\nFix: start Python with the environment "
            "variable PYTHON_GIL=1, or use an ordinary build."
        )


require_the_gil()


def reference_counts(objects: list[Any]) -> list[int]:
    """How many references each object has, besides the one in this list."""
    *counts, least = map(sys.getrefcount, [*objects, [object()][0]])
    return [each - least - 1 for each in counts]


def _kept(objects: Iterator[Any], feature: Any, test: Any, other: object) -> Iterator[Any]:
    """A lazy filter that runs no Python.

    The objects may include the filter's own parts, so it ends by dropping them all. With `tee`,
    that cycle would keep them alive, and references to them would be counted in the next search.
    """
    held: list[Any] = []
    fill, empty = map(held.extend, [objects]), map(list.clear, [held])
    kept = itertools.compress(held, map(test, map(feature, held), itertools.repeat(other)))
    return itertools.chain(filter(None, fill), kept, filter(None, empty))


def _generation(number: int) -> Iterator[Any]:
    """The collector's objects, listed only once this is consumed.

    Some are tuples that are still being filled. Reading one can crash, and so much as holding one
    makes its maker fail. So consume this without running Python, which lets other threads run.
    """
    return itertools.chain.from_iterable(map(gc.get_objects, [number]))


def instances_in(generation: int, kind: type) -> list[Any]:
    """The objects of a class in one of the collector's generations."""
    return list(_kept(_generation(generation), type, issubclass, kind))


def records_in(generation: int, length: int) -> list[tuple[Any, ...]]:
    """The tuples of some length in a generation. Look inside one only with `gc.get_referents`."""
    tuples = _kept(_generation(generation), type, operator.is_, tuple)
    return list(_kept(tuples, len, operator.eq, length))


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Hold off the cyclic collector, which would walk the same live objects again and again."""
    if not gc.isenabled():
        yield
        return
    try:
        _pausing.add(threading.get_ident())
        gc.disable()
        yield
    finally:
        gc.enable()
        _pausing.discard(threading.get_ident())


def _end_pauses_of_other_threads() -> None:
    """A forked child has none of the threads that would have switched the collector on again."""
    if _pausing - {threading.get_ident()}:
        _pausing.clear()
        gc.enable()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_end_pauses_of_other_threads)


def collection_is_due() -> bool:
    """Whether the full collection that is starting was due, and so is no call of `gc.collect`."""
    young, _, old = gc.get_count()
    young_threshold, _, old_threshold = gc.get_threshold()
    return gc.isenabled() and young > young_threshold > 0 and old > old_threshold


def cached_results(function: Any) -> list[Any]:
    """The keys and results that a `functools.lru_cache` holds, in turn, oldest first.

    It offers no way to read them, but it has to show them to the garbage collector: in a dict if it
    is unbounded, and otherwise one after the other.
    """
    held, info = gc.get_referents(function), function.cache_info()
    *_, table = (x for x in held if type(x) is dict and x is not vars(function))
    if info.maxsize is not None:
        positions = {id(held[k]): k for k in range(len(held) - 2, -1, -1)}
        table = {key: held[positions[id(key)] + 1] for key in table}
    return [each for pair in table.items() for each in pair]


def with_room(function: Callable[..., Result], *args: Any) -> Result:
    """Call a function whose frames will lie in one chunk of memory.

    CPython keeps frames in chunks of 16 KiB, and maps and unmaps one at each call that crosses the
    end of the last. That can be a quarter of Numba's time. This frame claims half of a large chunk.
    """
    return function(*args)


with_room.__code__ = with_room.__code__.replace(co_stacksize=2**15)


def allow_opcode_events() -> None:
    """Call this before `sys.settrace`, or Python 3.12 may report no instructions to the hook."""
    frame_at().f_trace_opcodes = True
    frame_at().f_trace_opcodes = False


def source_lines(code: types.CodeType, scope: dict[str, Any] | None = None) -> list[str]:
    """The lines of the file that some code came from, or none. `scope` is its module's globals."""
    lines = linecache.getlines(code.co_filename, scope)
    if not lines and hasattr(linecache, "_getlines_from_code"):  # the REPL, from Python 3.13.3
        return list(linecache._getlines_from_code(code))
    return lines


def reset_lock(lock: Any) -> None:
    """Free a lock in a forked child, which lacks the thread that holds it."""
    lock._at_fork_reinit()


def is_native(kind: type) -> bool:
    """Whether a class is written in C, so that its objects may hold more than their attributes."""
    if not kind.__flags__ & _HEAP_TYPE or kind.__flags__ & _IMMUTABLE_TYPE:
        return True
    entries = vars(kind)
    if getattr(entries.get("__new__"), "__self__", None) is kind:
        return True
    if {*map(type, entries.values())}.isdisjoint(C_METHODS):  # which is quick, and usual
        return False
    return any(type(each) in C_METHODS and each.__objclass__ is kind for each in entries.values())


def gives_dicts(kind: type) -> bool:
    """Whether the objects of a class have a `__dict__`."""
    return kind.__dictoffset__ != 0


class _Unlisted(type):
    """The class of a class whose attributes `dir` and `help` do not find."""

    __dict__ = property(lambda cls: {})  # type: ignore[assignment, misc]


def add_unlisted_base(kind: type, name: str, attributes: dict[str, Any]) -> None:
    """Give an existing class one more base, with attributes that `dir` does not list."""
    kind.__bases__ += (_Unlisted(name, (), {"__slots__": (), **attributes}),)
