"""The bookkeeping of a walk over a step's surroundings, and its part that follows code."""

from __future__ import annotations

import builtins
import collections
import functools
import types
from collections.abc import Callable
from typing import Any, NamedTuple

from .kinds import MISSING, PARTS, array_key, contents, is_library, names_in, same
from .passes import Untraceable

_DYNAMIC = {"eval", "exec", "globals"}
# Code with one of these names may look for an attribute that it does not name, or a missing one.
_SEARCHES = {"getattr", "hasattr", "vars", "__dict__", "AttributeError"}


class Test(NamedTuple):
    """A statement, a condition under which the step has changed, or both."""

    statement: str
    differs: str
    path: str
    owner: object  # the id of the dict that holds a plain value, or `LRScheduler` within one


class Slot(NamedTuple):
    """Somewhere that a step can assign to: how to read it, and the source that sets it."""

    read: Callable[[], Any]
    old: Any
    assignment: str | None  # with {} for the value, or None if a change cannot be repeated
    path: str


class Walk:
    """Collects tests and slots, and follows functions, classes and modules to what they name."""

    def __init__(self) -> None:
        self.tests: list[Test] = []
        self.namespace: dict[str, Any] = {x.__name__: x for x in (same, contents, array_key)}
        self.namespace["MISSING"] = MISSING
        self.slots: list[Slot] = []
        self.dicts: list[tuple[dict[Any, Any], dict[Any, Any], str, str]] = []
        self.names: set[str] = set()  # in the user's code
        self._entries: set[tuple[int, str]] = set()  # of namespaces, by their id
        self._owner: object = None
        self._waiting: collections.deque[tuple[Any, str, str, object]] = collections.deque()
        self._tables: list[tuple[Any, str, set[str], Callable[[str, Any], bool]]] = []
        self._bare: list[tuple[dict[str, Any], str, str]] = []  # functions' unused attributes

    def constant(self, value: Any) -> str:
        """A name for a value, in the generated source."""
        name = f"c{len(self.namespace)}"
        self.namespace[name] = value
        return name

    def _test(self, statement: str, differs: str, path: str, owner: object = None) -> None:
        self.tests.append(Test(statement, differs, path, self._owner or owner))

    def _visit(self, value: Any, source: str, path: str, owner: object = None) -> None:
        self._waiting.append((value, source, path, self._owner or owner))

    def _slot(self, read: Callable[[], Any], source: str, assignment: Any, path: str) -> None:
        self.slots.append(Slot(read, read(), assignment, path))
        self._visit(self.slots[-1].old, source, path)

    def snapshot(self) -> tuple[Any, ...]:
        """What all that can be assigned to holds now, for `same` to compare."""
        return *[x.read() for x in self.slots], *[(*x[0].items(),) for x in self.dicts]

    def _follow_names(self) -> None:
        """Visit what the names that have been met so far could lead to."""
        for table in self._tables:
            self._named_entries(*table)
        while self._bare and self.names & _SEARCHES:
            self._visit(*self._bare.pop())

    def _function_attributes(self, function: Any, name: str, path: str, usual: bool) -> None:
        """Few functions have attributes, so a test that they still have none is mostly spared."""
        entry = vars(function), f"{name}.__dict__", f"{path}."
        self._bare.append(entry) if usual else self._visit(*entry)

    def _function(self, function: types.FunctionType, name: str) -> None:
        code, scope, path = function.__code__, function.__globals__, function.__qualname__
        where = self.constant(scope)
        differs = (
            f"{name}.__code__ is not {self.constant(code)} or {name}.__globals__ is not {where}"
        )
        self._test("", differs, path)
        for k, cell in enumerate(function.__closure__ or ()):
            source = f"{name}.__closure__[{k}]"
            reading = (
                f"contents({source})" if contents(cell) is MISSING else f"{source}.cell_contents"
            )
            assignment = f"{source}.cell_contents = {{}}"
            self._slot(functools.partial(contents, cell), reading, assignment, code.co_freevars[k])
        if is_library(scope.get("__name__")):
            return
        for part in ("__defaults__", "__kwdefaults__"):
            if getattr(function, part):
                self._visit(getattr(function, part), f"{name}.{part}", f"{path}.{part}")
        self._function_attributes(function, name, path, not vars(function))
        used, names = names_in(code)
        self.names |= names
        for each in used:
            if each in _DYNAMIC and each not in scope:
                raise Untraceable(f"{path} calls {each}()")
            if each in scope or not hasattr(builtins, each):
                self._entry(scope, where, each, each)

    def _entry(self, table: Any, where: str, key: str, path: str) -> None:
        if (id(table), key) not in self._entries:
            self._entries.add((id(table), key))
            name, read = self.constant(key), functools.partial(table.get, key, MISSING)
            assignment = f"{where}[{name}] = {{}}" if type(table) is dict else None
            source = f"{where}[{name}]" if key in table else f"{where}.get({name}, MISSING)"
            self._slot(read, source, assignment, path)

    def _could_be_named(self, key: str, entry: Any) -> bool:
        is_public = not key.startswith("_") and not isinstance(entry, types.ModuleType)
        return key in self.names or (is_public and bool(self.names & _SEARCHES))

    def _namespace_of(self, value: Any, path: str) -> None:
        """Watch what the user's code could name in a module or a class of the user's."""
        if isinstance(value, types.ModuleType) and not is_library(value.__name__):
            self._tables.append((vars(value), path, set(), self._could_be_named))
        if not isinstance(value, type):
            return
        # A library may call what its own classes define, such as `forward`.
        inherited = {key for x in value.__mro__ if is_library(x.__module__) for key in vars(x)}

        def matters(key: str, entry: Any) -> bool:
            if not callable(entry) and not isinstance(entry, tuple(PARTS)):
                if not hasattr(type(entry), "__get__"):
                    return not key.startswith(("__", "_abc_"))
                if not hasattr(entry, "__dict__"):  # it gives what the instance holds
                    return False
            named = key in self.names or "getattr" in self.names
            return named or key in inherited or key.startswith("__")

        for each in value.__mro__:
            if not is_library(each.__module__) and (id(each), "") not in self._entries:
                self._entries.add((id(each), ""))
                self._tables.append((table := vars(each), each.__name__, set(), matters))
                self._test("", f"len({self.constant(table)}) != {len(table)}", each.__name__)

    def _named_entries(
        self, table: Any, path: str, done: set[str], matters: Callable[[str, Any], bool]
    ) -> None:
        for key, entry in list(table.items()):
            if key not in done and matters(key, entry):
                done.add(key)
                self._entry(table, self.constant(table), key, f"{path}.{key}")
