"""Saved values that are computed when backward first asks for them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any


class Deferred:
    """Acts as a node's tuple of saves. Those of `entries` that are not tuples are yet to come."""

    def __init__(self, entries: list[Any]) -> None:
        self.entries = entries

    def filled(self) -> tuple[Any, ...]:
        """All the saves. They stay alive until this thread asks another node for its own."""
        raise NotImplementedError

    def __len__(self) -> int:
        return len(self.entries)

    def __getitem__(self, position: int) -> Any:
        return self.filled()[position]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.filled())
