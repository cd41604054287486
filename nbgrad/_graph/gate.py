"""The gate. Every write is `admit`ted, then `announce`d, then made, and then `recorded`.

Nothing changes until `announce`, so all validation comes before it.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from .._check import audit
from .._check.elements import shared_starts
from .._check.messages import refused
from .._check.writes import before_write
from .._core.layout import Layout
from .._core.state import local
from .._core.storage import Region, region_of
from .history import UNTRACKED, edge_of, is_view, set_base_edge
from .nodes import Label, Node, Write, new_node
from .tensor import Tensor


def check_no_self_overlap(target: Tensor, op: str) -> None:
    """Refuse a destination whose elements share memory."""
    if target._layout.overlaps:
        raise refused(
            op,
            "unsupported operation: more than one element of the written-to tensor refers to a "
            "single memory location, as after expand() or unfold().",
            "call .clone() on the tensor before writing to it.",
        )


def admit(target: Tensor, op: str, value_needs_grad: bool = False) -> bool:
    """Raise if autograd forbids a write to `target`. Otherwise say whether to record it."""
    if audit.running:
        audit.running.admitting(target, op, value_needs_grad)
    if not local.state.grad_enabled or not target._layout.dtype.differentiable:
        return False
    root = target._root
    edge = target._edge if root is None else root.edge
    if edge is None and not value_needs_grad:
        return False
    if edge is not None and edge.is_leaf:
        raise _leaf_error(op, "a view of " * is_view(target))
    if root is not None and target._view is UNTRACKED:
        raise refused(
            op,
            "A view was created in no_grad mode and is being modified inplace with grad mode "
            "enabled.",
            "make the view and the write both inside the no_grad block, or both outside it.",
        )
    if (root.layout if root else target._layout).overlaps:
        raise refused(
            op,
            "A write cannot be differentiated when the elements of its base share memory.",
            "call .clone() on the base before writing to it.",
        )
    for reference in root.leaves if root else ():
        leaf = reference()
        if leaf is not None and leaf._edge is not None and leaf._storage is target._storage:
            if shared_starts(region_of(leaf), region_of(target)).size:
                raise _leaf_error(op, "the memory of ")
    return True


def _leaf_error(op: str, prefix: str) -> Exception:
    return refused(
        op,
        f"{prefix}a leaf Variable that requires grad is being used in an in-place operation.",
        "to update it, as an optimizer does, put the line under `with nbgrad.no_grad():`; to "
        "differentiate through the write, make it on a .clone().",
    )


def announce(target: Tensor, op: str, region: Region | Callable[[], Region] | None = None) -> None:
    """Tell the checker of a write to `target`, or to a region located from its first element."""
    storage = target._storage
    if storage.log is None and storage.guard is None:
        storage.version += 1
        return
    start = target._pointer - storage.address
    if region is None:
        before_write(storage, Region(target._layout, start), op)
    elif callable(region):
        before_write(storage, lambda: region().shifted(start), op)
    else:
        before_write(storage, region.shifted(start) if start else region, op)


@functools.lru_cache(1024)
def _label(op: str, indexed: bool, whole: bool) -> Label:
    if indexed:
        named = op.startswith(("index_", "scatter_", "masked_scatter_"))
        return Label(
            op, f"{op.title().replace('_', '')}Backward0" if named else "IndexPutBackward0"
        )
    if whole:
        return Label(
            op, {"zero_": "ZeroBackward0", "fill_": "FillBackward2"}.get(op, "CopyBackwards")
        )
    return Label(op, "CopySlices")


def recorded(
    target: Tensor,
    op: str,
    value: Node | None,
    value_layout: Layout,
    region: Region | None = None,
    accumulates: bool = False,
    saved: tuple[Any, ...] = (),
) -> None:
    """Enter a write in the history of the base. `value` is the edge of what was written."""
    root = target._root
    region = region or Region(target._layout, 0)
    if root is None:
        old, frame = target._edge, target._layout
    else:
        old, frame = root.edge, root.layout
        if target._pointer != root.pointer:
            region = region.shifted(target._pointer - root.pointer)
    label = _label(op, region.index is not None, region.layout is frame and not is_view(target))
    node = new_node(Write, label, (old, value), saved)
    node.frame, node.region = frame, region
    node.value_layout, node.accumulates = value_layout, accumulates
    set_base_edge(target, node)


def replaced(target: Tensor, op: str, node: Node) -> None:
    """Make `node`, which computed all of `target` from its old value, its history."""
    if is_view(target):
        recorded(target, op, node, target._layout)
        if target._leaf is not None:
            edge_of(target)  # moves `retain_grad` on
    else:
        set_base_edge(target, node)
