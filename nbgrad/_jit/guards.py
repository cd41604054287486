"""Walk all that a step can reach, and write the tests that say whether it is still the same.

Objects are tested by their type and contents, and tensors by their layout and their part in
autograd, so fresh arguments pass. The tests are lines of source, in which the user's values and
names appear only as constants.
"""

from __future__ import annotations

import array
import collections
import contextvars
import functools
import sys
import types
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .._graph.history import UNTRACKED, edge_of
from .._graph.tensor import Tensor
from .._ops.generator import Generator
from ..nn.modules._calling import _everywhere
from ..nn.modules.module import _REGISTRIES, Module
from ..optim import Optimizer
from ..optim.lr_scheduler import LRScheduler
from .entry import Jitted
from .kinds import (
    MISSING,
    PARTS,
    array_key,
    classes_in,
    is_library,
    is_opaque,
    is_plain,
    item_at,
    item_path,
    random_state,
    slot_names,
)
from .passes import Untraceable
from .uses import EVERYTHING, can_be_followed
from .walk import Slot, Walk

MAX_VALUES = 50_000
MAX_ARRAY_BYTES = 2**24
_VIEWS = tuple(type(getattr({}, name)()) for name in ("keys", "values", "items"))
_MODULE_STATE = tuple(vars(Module()))
_WRAPPED = {*functools.WRAPPER_ASSIGNMENTS, "__wrapped__"}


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


class Surroundings(Walk):
    """The arguments, and all that they, the function's closure and its globals lead to.

    Of an object whose class is in `used`, only those attributes are followed.
    """

    def __init__(self, function: Any, args: Any, kwargs: Any, used: dict[type, set[str]]) -> None:
        super().__init__()
        self.namespace |= {"edge_of": edge_of, "standing": standing}
        self.variables: dict[int, str] = {}
        self.tensors: list[Held] = []
        self.objects: list[str] = []  # which the step could tell apart by identity
        self.containers: list[str] = []
        self.shared: set[int] = set()  # reached by more than one way
        self.scheduled: set[str] = set()  # variables that only a scheduler leads to
        self.optimizers: list[Optimizer] = []
        self.classes: dict[type, None] = {}  # whose objects' attributes need not all be followed
        self.skipped: list[tuple[type, dict[str, Any], dict[str, Any], set[str]]] = []
        self.problem: str | None = None
        self._used = used
        self._alive: list[Any] = []
        self._array_bytes = 0
        self._schedulers: list[tuple[Any, str, str]] = []
        self._test("", f"len(args) != {len(args)}", "the number of arguments")
        for position, value in enumerate(args):
            self._visit(value, f"args[{position}]", f"argument {position + 1}")
        self._visit(kwargs, "kwargs", "keyword arguments")
        self._visit(function, self.constant(function), getattr(function, "__name__", "the module"))
        self._switches()
        self._finish()
        self.dicts += [(table, dict(table), source, path) for table, source, path in self._bare]

    def forget(self) -> None:
        """Let go of the values, once the source that needs them has been written."""
        del self._alive, self.tensors, self.slots, self.dicts, self._tables, self._waiting
        del self.optimizers, self.skipped, self._schedulers, self._bare

    def _switches(self) -> None:
        """What the package itself keeps in globals."""
        hooks, path = self.constant(_everywhere), "the hooks of all modules"
        if _everywhere:
            self._visit(_everywhere, hooks, path)
        else:
            self._test("", hooks, path)
            self.slots.append(Slot(_everywhere.__len__, 0, None, path))
        if module := sys.modules.get("nbgrad.distributions.distribution"):
            table = vars(module.Distribution)
            self._entry(table, self.constant(table), "_validate_args", "validate_args")

    def _finish(self) -> None:
        """Schedulers come last, so that all else is tested even if their tests are left out."""
        while self._waiting or self._schedulers:
            if not self._waiting:
                self._owner = LRScheduler
                self._attributes(*self._schedulers.pop())
            while self._waiting:
                waiting = self._waiting.popleft()
                try:
                    self._value(*waiting)
                except Untraceable as error:
                    self.problem = self.problem or str(error)
                except Exception:  # an object may answer a question in any way
                    self.problem = self.problem or f"it cannot look into {waiting[2]}"
                if len(self.tests) + len(self._waiting) > MAX_VALUES:
                    self.problem = f"it can reach more than {MAX_VALUES:,} Python values"
                    return
            self._follow_names()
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
            self._classes_of(value)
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
            self._function_attributes(value, name, path, vars(value).keys() <= _WRAPPED)
        elif isinstance(value, Generator):  # each run draws from it anew
            self.objects.append(name)
        elif isinstance(value, LRScheduler) and not self._owner:
            self._schedulers.append((value, name, path))
        else:
            self._object(value, name, path)

    def _classes_of(self, plain: Any) -> None:
        for kind in dict.fromkeys(classes_in(plain)):
            self._namespace_of(kind, kind.__name__)

    def _object(self, value: Any, name: str, path: str) -> None:
        if isinstance(value, dict):
            self._dict(value, name, path)
            if isinstance(value, collections.defaultdict) and value.default_factory is not dict:
                self._visit(value.default_factory, f"{name}.default_factory", path)
        elif isinstance(value, tuple | list | collections.deque):
            self._sequence(value, name, path)
        elif isinstance(value, set | frozenset):
            self._whole(lambda: frozenset(value), name, path)
            for each in value:
                if not is_plain(each):
                    self._visit(each, self.constant(each), f"{path}[...]")
        elif isinstance(value, bytearray | memoryview | array.array):
            self._whole(lambda: bytes(value), f"bytes({name})", path)
        elif isinstance(value, types.MappingProxyType):
            self._visit(dict(value), f"dict({name})", path)
        elif isinstance(value, _VIEWS):
            self._visit([*value], f"[*{name}]", path)
        elif isinstance(value, contextvars.ContextVar):
            self._slot(functools.partial(value.get, MISSING), f"{name}.get(MISSING)", None, path)
        elif isinstance(value, np.ndarray):
            self._array_bytes += value.nbytes
            if self._array_bytes > MAX_ARRAY_BYTES or value.dtype.hasobject:
                raise Untraceable(f"{path} is a NumPy array that it cannot compare at each call")
            self._whole(lambda: array_key(value), f"array_key({name})", path)
        elif (state := random_state(value)) is not None:
            self.slots.append(Slot(lambda: random_state(value) == state, True, None, path))
            return
        elif isinstance(value, weakref.ref):
            self._visit(value(), f"{name}()", path)
        elif parts := next((x for kind, x in PARTS.items() if isinstance(value, kind)), None):
            for part in parts:
                self._visit(getattr(value, part), f"{name}.{part}", path)
        elif isinstance(value, Iterator):
            raise Untraceable(f"{path} is an iterator, whose state it cannot see")
        elif not hasattr(value, "__dict__") and not slot_names(type(value)):
            self._test("", f"{name} is not {self.constant(value)}", path)
        elif isinstance(value, Optimizer):
            self.optimizers.append(value)
        elif type(value).__module__ == "nbgrad.nn.utils.parametrize":
            cache = sys.modules[type(value).__module__]._cache
            self._visit(cache, self.constant(cache), "the cache of parametrize.cached()")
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
            self._dict_of(value, name, path)
        for slot in slot_names(type(value)):
            key, read = self.constant(slot), functools.partial(getattr, value, slot, MISSING)
            assignment = f"object.__setattr__({name}, {key}, {{}})"
            self._slot(read, f"getattr({name}, {key}, MISSING)", assignment, f"{path}.{slot}")

    def _dict_of(self, value: Any, name: str, path: str) -> None:
        kind, table = type(value), vars(value)
        if kind in self.classes or can_be_followed(kind):
            self.classes[kind] = None
        if kind not in self.classes or EVERYTHING in self._used.get(kind, (EVERYTHING,)):
            self._visit(table, f"{name}.__dict__", f"{path}.")
            return
        kept = set(self._used[kind])
        if isinstance(value, Module):
            kept.update(_MODULE_STATE, *(table.get(each, ()) for each in _REGISTRIES))
        self.skipped.append((kind, table, dict(table), kept))
        self._test(f"d{name} = {name}.__dict__", "", path)
        for key in sorted(kept):
            place = f"d{name}[{self.constant(key)}]"
            source = place if key in table else f"d{name}.get({self.constant(key)}, MISSING)"
            read = functools.partial(table.get, key, MISSING)
            self._slot(read, source, place + " = {}", f"{path}.{key}")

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
            self._classes_of(items)
            return
        if len(items) > MAX_VALUES:
            raise Untraceable(f"it can reach more than {MAX_VALUES:,} Python values")
        self._test("", f"len({name}) != {len(items)}", f"the length of {path}")
        for k, item in enumerate(items):
            read = functools.partial(item_at, value, k)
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
        holder = name if leaf is None else f"{name}._leaf"  # the trace has checked that it fits
        self.slots.append(Slot(lambda: tensor.grad, tensor.grad, f"{holder}.grad = {{}}", path))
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
