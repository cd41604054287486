"""Which attributes a traced call touches, learnt by standing in for its classes' methods.

A trainer holds its log, its data and its counters beside its model. A step that never touches
those need not be traced again when they change.
"""

from __future__ import annotations

import contextlib
import random
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ..optim import LBFGS, Optimizer
from ..optim.lr_scheduler import LRScheduler
from .kinds import MISSING, is_library

EVERYTHING = "__dict__"
_WHOLE = {EVERYTHING, "__getstate__", "__reduce__", "__reduce_ex__"}
_METHODS = ("__getattribute__", "__setattr__", "__delattr__")
_STEPPING = {"step", "zero_grad", "_update_group"}  # these leave the settings to `afresh`
_TABLE_KEEPERS = {f"nbgrad.nn.modules.{x}" for x in ("module", "_calling", "_registry")}

_lock = threading.Lock()
_replaced: dict[tuple[Any, str], list[Any]] = {}  # what was there, and how many need it replaced
_listening: list[Uses] = []


def can_be_followed(kind: type) -> bool:
    """Whether all use of the attributes of this class's objects can be seen."""
    if kind is LBFGS:  # its closure is compiled alone, and touches none of its history
        return True
    if is_library(kind.__module__) or issubclass(kind, Optimizer | LRScheduler | dict | tuple):
        return False
    metaclass: Any = type(kind)
    return metaclass.__setattr__ is type.__setattr__ and not any(
        "__getattribute__" in vars(each) for each in kind.__mro__[:-1]
    )


def _spy(kind: Any, method: str, own: Any) -> Callable[..., Any]:
    def spy(self: Any, name: str, *value: Any) -> Any:
        frame = sys._getframe(1)
        for uses in _listening:
            uses.note(self, name, frame)
        if own is not MISSING:
            return own.__get__(self)(name, *value)
        return getattr(super(kind, self), method)(name, *value)

    return spy


def _entropy(module: Any, name: str, own: Any) -> Callable[..., Any]:
    def draw(count: int) -> Any:
        for uses in _listening:
            uses.has_entropy |= uses.thread == threading.get_ident()
        return own(count)

    return draw


@contextlib.contextmanager
def _standing_in(owner: Any, name: str, make: Callable[..., Any]) -> Iterator[None]:
    with _lock:
        if (entry := _replaced.get((owner, name))) is None:
            own = vars(owner).get(name, MISSING)
            setattr(owner, name, make(owner, name, own))
            entry = _replaced[owner, name] = [own, 0]
        entry[1] += 1
    try:
        yield
    finally:
        with _lock:
            entry[1] -= 1
            if not entry[1]:
                del _replaced[owner, name]
                delattr(owner, name) if entry[0] is MISSING else setattr(owner, name, entry[0])


class Uses:
    """What one trace touches: of these classes' objects, of optimizers and of schedulers."""

    def __init__(self, classes: Iterable[type]) -> None:
        self.names: dict[type, set[str]] = {each: set() for each in classes}
        self.settings: set[tuple[int, str]] = set()  # by the id of each one's optimizer
        self.has_scheduler = False
        self.has_entropy = False  # the system's, as for a generator without a seed
        self.thread = threading.get_ident()

    def note(self, value: Any, name: str, frame: Any) -> None:
        """Take note that the code of `frame` gets, sets or deletes an attribute."""
        kind, function = type(value), frame.f_code.co_name
        module = str(frame.f_globals.get("__name__"))
        if name == "__class__" or module == __name__:
            return
        if (names := self.names.get(kind)) is not None:
            # A module's own methods go to its dict only for the tables, which are always watched.
            if name != EVERYTHING or module not in _TABLE_KEEPERS:
                names.add(EVERYTHING if name in _WHOLE else name)
        elif threading.get_ident() == self.thread:
            self.has_scheduler |= issubclass(kind, LRScheduler)
            if function not in _STEPPING or not module.startswith("nbgrad.optim"):
                self.settings.add((id(value), EVERYTHING if name in _WHOLE else name))

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        """The classes are as they were once this ends."""
        global _listening
        with contextlib.ExitStack() as stack:
            stack.enter_context(_standing_in(random, "_urandom", _entropy))
            for kind in (Optimizer, LRScheduler, *self.names):
                for method in _METHODS:
                    stack.enter_context(_standing_in(kind, method, _spy))
            try:
                with _lock:
                    _listening = [*_listening, self]
                yield
            finally:
                with _lock:
                    _listening = [each for each in _listening if each is not self]
