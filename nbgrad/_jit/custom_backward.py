"""Whether the `backward` of a user's Function can be recorded in advance.

A graph that outlives the call runs that method later, when the settings that it reads may have
changed. The tests before a replay come too early to see that.
"""

from __future__ import annotations

import types
from typing import Any

from .._core.layout import Layout
from .._engine.custom.node import FunctionNode
from .._graph.nodes import Freed, Node
from .._graph.walk import made_since
from .entry import Jitted
from .guards import Surroundings
from .kinds import MISSING, is_plain
from .passes import Untraceable
from .trust import is_opaque, is_trusted

_CODE = (type, types.ModuleType, types.FunctionType, property, classmethod, staticmethod, Jitted)


class _Reach(Surroundings):
    """All that one function could read, wherever it is installed."""

    def _switches(self) -> None:
        pass

    def _is_left_to_watching(self, code: types.CodeType) -> bool:
        return False


def check_backward_is_self_contained(
    outer: Surroundings, start: int, outputs: list[tuple[Node, Layout]]
) -> None:
    """Raise if a Function behind these outputs could read a value that outlives the call."""
    checked = set()
    for node in made_since(start, [edge for edge, _ in outputs]):
        if isinstance(node, FunctionNode) and type(node.saved) is not Freed:
            function, kept = node.ctx._function, vars(node.ctx)
            key = function, *((name, id(each)) for name, each in kept.items() if not is_plain(each))
            if key not in checked and function._backward and not is_trusted(function._backward):
                checked.add(key)
                if path := _setting_read_by(function._backward, kept, outer):
                    raise Untraceable(
                        f"{function.__name__}.backward can read {path}, which may change before "
                        "it runs: copy the value to ctx in forward"
                    )


def _setting_read_by(backward: Any, kept: dict[str, Any], outer: Surroundings) -> str | None:
    inner = _Reach(backward, (), kept, None)
    for path, value in inner.variable_values:
        if not _is_code(value):
            return path
    tensors = {id(each.tensor) for each in outer.tensors}  # the checker guards those on ctx
    for value in inner.values:
        if id(value) in outer.variables and id(value) not in tensors and not _is_code(value):
            return outer.paths[id(value)]
    return "values that its code does not name" if inner.needs_watching else None


def _is_code(value: Any) -> bool:
    if value is MISSING or isinstance(value, _CODE):
        return True
    return is_trusted(value) or (is_opaque(value) and callable(value))
