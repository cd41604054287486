"""The memory of the tensors that a step finds, as buffers."""

from __future__ import annotations

from .._check.log import live_log
from .._core.storage import Storage
from .guards import Held, Surroundings, Test
from .passes import Buffer


def is_unwatched(storage: Storage) -> bool:
    """Whether a write would concern no saved value and break no rule, and so needs no gate."""
    if live_log(storage) is not None:
        return False
    guard = storage.guard
    if guard is None:
        return True
    if guard.read_only or guard.sealed_logs():
        return False
    return guard.owner is None or is_unwatched(guard.owner)


def outside_buffers(found: Surroundings) -> dict[Buffer, list[Held]]:
    """A buffer for each run of tensors that overlap, and tests that they still do just so."""
    members: dict[Buffer, list[Held]] = {}
    buffer = Buffer(0, None)
    for held in sorted(found.tensors, key=lambda each: each.pointer):
        layout, offset = held.layout, held.pointer - buffer.address
        if not layout.numel:
            continue
        if offset >= buffer.nbytes or layout.device is not buffer.device:
            buffer = Buffer(layout.nbytes, layout.device, -1, held.pointer)
            buffer.is_outside, buffer.storage = True, lambda: True
            members[buffer] = [held]
            continue
        buffer.nbytes = max(buffer.nbytes, offset + layout.nbytes)
        first = members[buffer][0]
        a, b, root = held.name, first.name, held.tensor._root
        differences = [
            f"p{a} - p{b} != {offset}",
            f"({a}._storage is {b}._storage) != {held.storage is first.storage}",
            f"({a}._root is {b}._root is not None) != {root is first.tensor._root is not None}",
        ]
        path = f"how {held.path} shares memory with {first.path}"
        found.tests.append(Test("", " or ".join(differences), path, None))
        members[buffer].append(held)
    return members
