"""Walk all that a step can reach, and write the tests that say whether it is still the same.

Objects are tested by their type and contents, and tensors by their layout and their part in
autograd, so fresh arguments pass. The tests are lines of source, in which the user's values and
names appear only as constants.
"""

from __future__ import annotations

import builtins
import collections
import copyreg
import functools
import types
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .._graph.history import UNTRACKED, edge_of
from .._graph.tensor import Tensor
from ..optim.lr_scheduler import LRScheduler
from .entry import Jitted
from .kinds import MISSING, contents, is_library, is_opaque, is_plain, names_in, random_state, same
from .passes import Untraceable

MAX_VALUES = 50_000
MAX_ARRAY_BYTES = 2**24
_DYNAMIC = {"eval", "exec", "globals"}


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


class Held(NamedTuple):
    """A tensor as it was before the step."""

    tensor: Tensor
    name: str
    path: str
    storage: Any
    layout: Any
    pointer: int
    edge: Any
    hooks: tuple[int, ...]


def standing(tensor: Tensor) -> tuple[Any, ...] | None:
    """What the gate would ask of a view's base, if any of it is out of the ordinary."""
    root = tensor._root
    if root is None or (tensor._view is None and not root.leaves and not root.dropped):
        return None
    edge = root.edge
    facts = tensor._view is UNTRACKED, edge and edge.is_leaf, root.layout.overlaps
    if edge is None and not (facts[0] or facts[2] or root.leaves or root.dropped):
        return None
    return *facts, tensor._view is None, bool(root.leaves), bool(root.dropped)


def hook_counts(tensor: Tensor, edge: Any) -> tuple[int, ...]:
    """How many hooks of each kind there are."""
    hooks, leaf = edge and edge.hooks, tensor._leaf
    after = len(leaf.after_accumulate) if leaf else 0
    return (len(hooks.functions), len(hooks.sinks), after) if hooks else (0, 0, after)


def _array_key(array: np.ndarray) -> tuple[Any, ...]:
    return array.shape, array.dtype, array.strides, array.tobytes()


class Surroundings:
    """The arguments, and all that they, the function's closure and its globals lead to."""

    def __init__(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.tests: list[Test] = []
        self.namespace: dict[str, Any] = {
            each.__name__: each for each in (same, edge_of, standing, contents, _array_key)
        } | {"MISSING": MISSING}
        self.variables: dict[int, str] = {}
        self.tensors: list[Held] = []
        self.slots: list[Slot] = []
        self.dicts: list[tuple[dict[Any, Any], dict[Any, Any], str, str]] = []
        self.objects: list[str] = []  # which the step could tell apart by identity
        self.containers: list[str] = []
        self.names: set[str] = set()  # in the user's code
        self.shared: set[int] = set()  # reached by more than one way
        self.scheduled: set[str] = set()  # variables that only a scheduler leads to
        self.problem: str | None = None
        self._alive: list[Any] = []
        self._entries: set[tuple[int, str]] = set()  # of namespaces, by their id
        self._array_bytes = 0
        self._owner: object = None
        self._waiting: collections.deque[tuple[Any, str, str, object]] = collections.deque()
        self._tables: list[tuple[Any, str, set[str], Callable[[str, Any], bool]]] = []
        self._schedulers: list[tuple[Any, str, str]] = []
        self._test("", f"len(args) != {len(args)}", "the number of arguments")
        for position, value in enumerate(args):
            self._visit(value, f"args[{position}]", f"argument {position + 1}")
        self._visit(kwargs, "kwargs", "keyword arguments")
        self._visit(function, self.constant(function), getattr(function, "__name__", "the module"))
        try:
            self._finish()
        except Untraceable as error:
            self.problem = str(error)

    def constant(self, value: Any) -> str:
        """A name for a value, in the generated source."""
        name = f"c{len(self.namespace)}"
        self.namespace[name] = value
        return name

    def forget(self) -> None:
        """Let go of the values, once the source that needs them has been written."""
        del self._alive, self.tensors, self.slots, self.dicts, self._tables, self._waiting

    def _test(self, statement: str, differs: str, path: str, owner: object = None) -> None:
        self.tests.append(Test(statement, differs, path, self._owner or owner))

    def _visit(self, value: Any, source: str, path: str, owner: object = None) -> None:
        self._waiting.append((value, source, path, self._owner or owner))

    def _finish(self) -> None:
        """Schedulers come last, so that all else is tested even if their tests are left out."""
        while self._waiting or self._schedulers:
            if not self._waiting:
                self._owner = LRScheduler
                self._attributes(*self._schedulers.pop())
            while self._waiting:
                self._value(*self._waiting.popleft())
                if len(self.tests) > MAX_VALUES:
                    raise Untraceable(f"it can reach more than {MAX_VALUES:,} Python values")
            for table in self._tables:
                self._named_entries(*table)
        self._owner = None

    def _value(self, value: Any, source: str, path: str, owner: object) -> None:
        if known := self.variables.get(id(value)):
            if not self._owner:
                self.shared.add(id(value))
            self._test("", f"{source} is not {known}", path)
            return
        if value is None or value is MISSING or type(value) is bool:
            self._test(
                "", f"{source} is not {'MISSING' if value is MISSING else value}", path, owner
            )
            return
        if is_plain(value):
            held = self.constant(value)
            self._test("", f"{source} is not {held} and not same({source}, {held})", path, owner)
            return
        name = self.variables[id(value)] = f"v{len(self.variables)}"
        self._alive.append(value)
        if self._owner:
            self.scheduled.add(name)
        if isinstance(value, type | types.ModuleType) or (
            is_opaque(value) and not isinstance(value, Tensor)
        ):
            self._test(f"{name} = {source}", f"{name} is not {self.constant(value)}", path)
            self._namespace_of(value, path)
            return
        self._test(f"{name} = {source}", f"type({name}) is not {self.constant(type(value))}", path)
        if not is_library(type(value).__module__):
            self._namespace_of(type(value), type(value).__name__)
        if isinstance(value, Tensor):
            self._tensor(value, name, path)
        elif isinstance(value, types.FunctionType):
            self._function(value, name)
        elif isinstance(value, Jitted):
            self._visit(value.__wrapped__, f"{name}.__wrapped__", path)
        elif isinstance(value, LRScheduler) and not self._owner:
            self._schedulers.append((value, name, path))
        else:
            self._object(value, name, path)

    def _object(self, value: Any, name: str, path: str) -> None:
        if isinstance(value, dict):
            self._dict(value, name, path)
        elif isinstance(value, tuple | list | collections.deque):
            self._sequence(value, name, path)
        elif isinstance(value, set | frozenset | bytearray):
            self._whole(lambda: type(value)(value), name, path)
        elif isinstance(value, np.ndarray):
            self._array_bytes += value.nbytes
            if self._array_bytes > MAX_ARRAY_BYTES or value.dtype.hasobject:
                raise Untraceable(f"{path} is a NumPy array that it cannot compare at each call")
            self._whole(lambda: _array_key(value), f"_array_key({name})", path)
        elif (state := random_state(value)) is not None:
            self.slots.append(Slot(lambda: random_state(value) == state, True, None, path))
            return
        elif isinstance(value, weakref.ref):
            self._visit(value(), f"{name}()", path)
        elif parts := next((x for kind, x in _PARTS.items() if isinstance(value, kind)), None):
            for part in parts:
                self._visit(getattr(value, part), f"{name}.{part}", path)
        elif isinstance(value, Iterator):
            raise Untraceable(f"{path} is an iterator, whose state it cannot see")
        elif not hasattr(value, "__dict__") and not _slot_names(value):
            self._test("", f"{name} is not {self.constant(value)}", path)
        if type(value) is not collections.OrderedDict:
            self._attributes(value, name, path)

    def _whole(self, read: Callable[[], Any], source: str, path: str) -> None:
        """Something that is compared as a whole, and must not be changed by the step."""
        old = read()
        self._test("", f"{source} != {self.constant(old)}", path)
        self.slots.append(Slot(lambda: read() == old, True, None, path))

    def _attributes(self, value: Any, name: str, path: str) -> None:
        if isinstance(value, types.MethodType):
            return
        if type(getattr(value, "__dict__", None)) is dict:
            self.objects.append(name)
            self._visit(vars(value), f"{name}.__dict__", f"{path}.")
        for slot in _slot_names(value):
            key, read = self.constant(slot), functools.partial(getattr, value, slot, MISSING)
            assignment = f"object.__setattr__({name}, {key}, {{}})"
            self._slot(read, f"getattr({name}, {key}, MISSING)", assignment, f"{path}.{slot}")

    def _slot(self, read: Callable[[], Any], source: str, assignment: Any, path: str) -> None:
        self.slots.append(Slot(read, read(), assignment, path))
        self._visit(self.slots[-1].old, source, path)

    def _unpacked(self, source: str, count: int) -> list[str]:
        names = [f"i{len(self.tests)}_{k}" for k in range(count)]
        self._test(f"{', '.join(names)}, = {source}", "", "")
        return names

    def _dict(self, value: dict[Any, Any], name: str, path: str) -> None:
        self.dicts.append((value, dict(value), name, path))
        self.containers.append(name)
        if not value:
            self._test("", name, path)
            return
        keys = list(value)
        if all(type(key) is str for key in keys):
            self._test("", f"[*{name}] != {self.constant(keys)}", path)
        else:
            self._test("", f"len({name}) != {len(keys)}", path)
            for key, source in zip(keys, self._unpacked(name, len(keys)), strict=True):
                self._visit(key, source, path)
        for key, source in zip(keys, self._unpacked(f"{name}.values()", len(keys)), strict=True):
            self._visit(value[key], source, item_path(path, key), id(value))

    def _sequence(self, value: Any, name: str, path: str) -> None:
        items = tuple(value)
        if not isinstance(value, tuple):
            self.containers.append(name)
            self.slots.append(Slot(value.__len__, len(items), None, f"the length of {path}"))
        if len(items) > 16 and is_plain(items):
            self._test("", f"not same((*{name},), {self.constant(items)})", path)
            self.slots.append(Slot(lambda: tuple(value), items, None, path))
            return
        self._test("", f"len({name}) != {len(items)}", f"the length of {path}")
        for k, item in enumerate(items):
            read = functools.partial(_item, value, k)
            self.slots.append(Slot(read, item, f"{name}[{k}] = {{}}", f"{path}[{k}]"))
            self._visit(item, f"{name}[{k}]", f"{path}[{k}]")

    def _tensor(self, tensor: Tensor, name: str, path: str) -> None:
        try:
            edge = edge_of(tensor)
        except RuntimeError:
            raise Untraceable(f"{path} is a view that can no longer be used") from None
        fields = tensor._storage, tensor._layout, tensor._pointer, edge, hook_counts(tensor, edge)
        self.tensors.append(Held(tensor, name, path, *fields))
        layout, leaf = self.constant(tensor._layout), tensor._leaf
        self._test(
            f"p{name} = {name}._pointer",
            f"{name}._layout is not {layout} and not {name}._layout.same_as({layout})",
            f"the shape, dtype or strides of {path}",
        )
        facts = standing(tensor)
        usual = f"{name}._root is not None and " * (facts is None)
        self._test("", f"{usual}standing({name}) != {self.constant(facts)}", f"the base of {path}")
        wanted = "is not None" if edge is None else f"is not {name}._leaf or e{name} is None"
        self._test(
            f"e{name} = {name}._edge if {name}._root is None else edge_of({name})",
            f"e{name} is None or e{name}.is_leaf"
            if edge and edge is not leaf
            else f"e{name} {wanted}",
            f"whether {path} requires grad",
        )
        self._test("", f"len({name}.__dict__) != {len(vars(tensor))}", f"{path}.grad")
        for key in vars(tensor).keys() - {"_leaf"}:
            source = f"{name}.__dict__[{self.constant(key)}]"
            self._slot(functools.partial(vars(tensor).get, key), source, source + " = {}", path)
        count = len(vars(tensor).keys() - {"_leaf"})
        self.slots.append(Slot(lambda: len(vars(tensor).keys() - {"_leaf"}), count, None, path))
        self.slots.append(Slot(lambda: tensor.grad, tensor.grad, f"{name}.grad = {{}}", path))
        if leaf is None:
            return
        self._visit(leaf.grad, f"{name}._leaf.grad", f"{path}.grad")
        hooks = f"a hook on {path}"
        if leaf.hooks is None and not leaf.after_accumulate:
            self._test("", f"{name}._leaf.hooks or {name}._leaf.after_accumulate", hooks)
        else:
            self._visit(leaf.after_accumulate, f"{name}._leaf.after_accumulate", hooks)
            functions = leaf.hooks and leaf.hooks.functions
            self._visit(functions, f"({name}._leaf.hooks and {name}._leaf.hooks.functions)", hooks)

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
        for part in ("__defaults__", "__kwdefaults__", "__dict__"):
            if getattr(function, part):
                self._visit(getattr(function, part), f"{name}.{part}", f"{path}.{part}")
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

    def _namespace_of(self, value: Any, path: str) -> None:
        """Watch what the user's code could name in a module or a class of the user's."""
        if isinstance(value, types.ModuleType) and not is_library(value.__name__):
            self._tables.append((vars(value), path, set(), lambda key, _: key in self.names))
        if not isinstance(value, type):
            return
        # A library may call what its own classes define, such as `forward`.
        inherited = {key for x in value.__mro__ if is_library(x.__module__) for key in vars(x)}

        def matters(key: str, entry: Any) -> bool:
            if not callable(entry) and not isinstance(entry, tuple(_PARTS)):
                return not key.startswith(("__", "_abc_")) and not hasattr(type(entry), "__get__")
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


_PARTS: dict[Any, tuple[str, ...]] = {
    types.MethodType: ("__func__", "__self__"),
    types.BuiltinMethodType: ("__name__", "__self__"),
    functools.partial: ("func", "args", "keywords"),
    functools.cached_property: ("func",),
    property: ("fget", "fset"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
}


def _slot_names(value: Any) -> list[str]:
    return copyreg._slotnames(type(value))  # type: ignore[attr-defined, no-any-return]


def _item(sequence: Any, position: int) -> Any:
    return sequence[position] if position < len(sequence) else MISSING


def item_path(path: str, key: Any) -> str:
    """How to speak of an entry of a dict. That of an object's attributes ends in a dot."""
    if path.endswith("."):
        return f"{path}{key}"
    return f"{path}[{key!r}]" if is_plain(key) else f"{path}[...]"
