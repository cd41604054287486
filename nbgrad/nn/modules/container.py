"""Modules that hold a sequence of modules or parameters."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar

from ..._graph.tensor import Tensor
from ..parameter import Parameter
from .module import Module

Self = TypeVar("Self", bound="_Numbered")


class _Numbered(Module):
    """A list whose items are registered under their positions."""

    _table = "_modules"

    def _checked(self, item: Any) -> Any:
        if item is not None and not isinstance(item, Module):
            raise TypeError(f"{type(item).__name__} is not a Module subclass")
        return item

    def _name_at(self, index: int) -> str:
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"index {index} is out of range")
        return list(vars(self)[self._table])[index]

    def _refill(self, items: list[Any]) -> None:
        setattr(self, self._table, {str(position): item for position, item in enumerate(items)})

    def _slice(self, index: slice) -> Any:
        kind: Any = type(self)
        return kind(list(self)[index])

    def __len__(self) -> int:
        return len(vars(self)[self._table])

    def __iter__(self) -> Iterator[Any]:
        return iter(vars(self)[self._table].values())

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return self._slice(index)
        return vars(self)[self._table][self._name_at(index)]

    def __setitem__(self, index: int, item: Any) -> None:
        vars(self)[self._table][self._name_at(index)] = self._checked(item)

    def __delitem__(self, index: int | slice) -> None:
        items = list(self)
        del items[index]
        self._refill(items)

    def append(self: Self, item: Any, /) -> Self:
        """Add an item at the end."""
        return self.extend([item])

    def extend(self: Self, items: Iterable[Any], /) -> Self:
        """Add several items at the end."""
        if isinstance(items, Tensor):
            raise TypeError("expected an iterable of items, but got one tensor: put it in a list")
        table = vars(self)[self._table]
        names = (name for name in map(str, itertools.count(len(table))) if name not in table)
        for item in [self._checked(item) for item in items]:
            table[next(names)] = item
        return self

    __iadd__ = extend

    def insert(self: Self, index: int, item: Any, /) -> Self:
        """Add an item before `index`, and number all afresh."""
        items = list(self)
        items.insert(index, self._checked(item))
        self._refill(items)
        return self

    def pop(self, key: int | slice) -> Any:
        """Remove and return an item, and number the rest afresh."""
        item = self[key]
        del self[key]
        return item


class Sequential(_Numbered):
    """Call modules in turn, each on the output of the last. Give one dict to name them."""

    def __init__(self, *modules: Module | Mapping[str, Module]) -> None:
        super().__init__()
        if len(modules) == 1 and isinstance(modules[0], Mapping):
            for name, module in modules[0].items():
                self.add_module(name, module)
        else:
            self.extend(modules)

    def forward(self, input: Any) -> Any:
        """Pass `input` through each module."""
        for module in self._modules.values():
            input = module(input)
        return input

    def _slice(self, index: slice) -> Sequential:
        return type(self)(dict(list(self._modules.items())[index]))

    def __add__(self, other: Sequential) -> Sequential:
        return Sequential(*self, *other) if isinstance(other, Sequential) else NotImplemented


class ModuleList(_Numbered):
    """A list of modules that registers them."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        self.extend(() if modules is None else modules)

    def __add__(self, other: Iterable[Module]) -> ModuleList:
        return ModuleList([*self, *other])

    def _child_reprs(self) -> list[str]:
        lines, start = [], 0
        for text, run in itertools.groupby(map(repr, self)):
            count = len(list(run))
            span = f"({start}-{start + count - 1}): {count} x" if count > 1 else f"({start}):"
            lines.append(f"{span} {text}")
            start += count
        return lines


class ParameterList(_Numbered):
    """A list of parameters that registers them. A plain tensor is made a parameter."""

    _table = "_parameters"

    def __init__(self, values: Iterable[Tensor] | None = None) -> None:
        super().__init__()
        self.extend(() if values is None else values)

    def _checked(self, item: Any) -> Any:
        return item if item is None or isinstance(item, Parameter) else Parameter(item)

    def _child_reprs(self) -> list[str]:
        return [f"({position}): {_summary(item)}" for position, item in enumerate(self)]


def _summary(item: Parameter | None) -> str:
    if item is None:
        return "None"
    return f"Parameter containing: [{item.dtype} of size {'x'.join(map(str, item.shape))}]"
