"""History for a layer whose kernels give only the first derivative."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ..._check.saves import save
from ..._core.state import local
from ..._graph.history import edge_of
from ..._graph.nodes import Edges, Label, Node, Run, new_node
from ..._graph.tensor import Tensor
from ...autograd import enable_grad, grad

Gradients = Sequence[Tensor | None]


class FusedNode(Node):
    """Runs the kernels or, if backward is itself differentiated, the layer again as plain ops."""

    __slots__ = ("composed", "present", "quick")

    composed: Callable[..., Tensor]
    quick: Callable[..., Gradients]
    present: list[bool]
    plain = True

    def backward(self, run: Run, seed: Tensor, owned: bool, edges: Edges) -> None:
        positions = iter(range(len(self.present)))
        values = [self.unpack(next(positions), run) if each else None for each in self.present]
        needs = [edge is not None for edge in edges]
        is_quick = not local.state.grad_enabled and local.state.dual is None
        if is_quick:
            found = self.quick(seed, needs, *values)
        else:
            found = self._recomputed(seed, needs, values, run.create_graph)
        for edge, each in zip(edges, found, strict=True):
            if edge is not None and each is not None:
                run.send(edge, each, is_quick and run.plain and each._layout.dense)

    def _recomputed(self, seed: Tensor, needs: list[bool], values: Any, record: bool) -> Gradients:
        with enable_grad():
            # Fresh views, so that an input gets only its own part even if another depends on it.
            inputs = [x.view_as(x) if need else x for x, need in zip(values, needs, strict=False)]
            wanted = [x for x, need in zip(inputs, needs, strict=True) if need]
            result = self.composed(*inputs)
        found = iter(grad(result, wanted, seed, create_graph=record, allow_unused=True))
        return [next(found) if need else None for need in needs]


def record_fused(
    label: Label,
    result: Tensor,
    inputs: Sequence[Tensor | None],
    kept: Sequence[Tensor | None],
    quick: Callable[..., Gradients],
    composed: Callable[..., Tensor],
) -> Tensor:
    """Give a fresh `result`, which equals `composed(*inputs)`, its history. There is no tangent.

    `quick(grad, needs, *inputs, *kept)` returns a new tensor for each input that `needs` marks.
    """
    state = local.state
    if state.grad_enabled and any(edges := [None if x is None else edge_of(x) for x in inputs]):
        pairs = [*zip(inputs, edges, strict=True), *((each, None) for each in kept)]
        saved = tuple(save(x, edge, label.op, state) for x, edge in pairs if x is not None)
        node = result._edge = new_node(FusedNode, label, tuple(edges), saved)
        node.quick, node.composed = quick, composed
        node.present = [x is not None for x, _ in pairs]
    return result
