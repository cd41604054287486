"""A scalar loop whose length depends on the data, as one opaque node of an expression."""

from __future__ import annotations

from dataclasses import dataclass

from .expr import Expr


@dataclass(frozen=True, eq=False)
class Loop:
    """While `variables[0]` holds, give all the variables their `updates` at once.

    The variables are symbols, and the updates depend on no others. A node with this op takes
    their first values, and stands for the tuple of the last values of those at `results`.
    """

    variables: tuple[Expr, ...]
    updates: tuple[Expr, ...]
    results: tuple[int, ...]


@dataclass(frozen=True)
class Item:
    """The op that takes one result from a `Loop` node."""

    position: int
