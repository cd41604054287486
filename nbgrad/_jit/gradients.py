"""The history of a compiled step's outputs: one node, whose backward is compiled too.

While the traced graph is still at hand, its backward is recorded on trial gradients, for all the
outputs together and for each alone. Anything else is served by running the step again, eagerly.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .._backend import backend_for
from .._backend.launch import copy_of, put
from .._check.messages import freed
from .._check.saves import recover, save
from .._check.verdict import INTACT, verdict
from .._core import dtypes
from .._core.layout import Layout, contiguous
from .._core.sites import Site, user_site
from .._core.state import local
from .._core.storage import Region, array_at
from .._engine.custom.node import Port
from .._engine.run import Backward
from .._graph.nodes import Edges, Freed, Label, Node, new_node
from .._graph.tensor import Tensor, tensor_at
from .._graph.walk import made_since
from .._ops.basic import clone, copy_as, filled
from .fusion import fused
from .passes import Buffer, Place, Untraceable
from .program import Program
from .tracer import Tracer

LABEL = Label("jit", "CompiledFunctionBackward")
MOST_ALONE = 4  # outputs that each get a backward of their own


class Inner(Backward):
    """A backward pass that stops at the inputs of a step, and at any node from before it."""

    def __init__(self, start: int, inputs: Sequence[Node], create_graph: bool) -> None:
        super().__init__("backward", True, create_graph)
        self._start, self._inputs = start, {each.order for each in inputs}

    def _stop(self, edge: Node) -> Node:
        if edge.order < self._start and edge.order not in self._inputs:
            return edge
        stop = Node()
        stop.order, stop.edges, stop.hooks = edge.order, (), None
        return stop

    def send(self, edge: Node, grad: Tensor, owned: bool) -> None:
        super().send(self._stop(edge), grad, owned)

    def send_patch(self, edge: Node, patch: Any) -> None:
        super().send_patch(self._stop(edge), patch)


def _fills_storage(tensor: Tensor) -> bool:
    return tensor._layout.dense and tensor._layout.nbytes == tensor._storage.nbytes


class Saving(NamedTuple):
    """A value that a node saved, in memory that the user can reach."""

    buffer: Buffer
    offset: int
    layout: Layout
    op: str
    site: Site


class Way:
    """The recorded backward from some of the outputs."""

    def __init__(
        self, tracer: Tracer, seeds: list[tuple[Node, Layout]], inputs: list[Node]
    ) -> None:
        self.nodes = list(made_since(tracer.start, [edge for edge, _ in seeds]))
        if any(each.hooks is not None and not each.is_leaf for each in self.nodes):
            raise Untraceable("it leaves a hook on a graph that outlives the call")
        tracer.stage += 1
        grads = [filled(layout.compact(), 1) for _, layout in seeds]
        tracer.events = []
        run = Inner(tracer.start, inputs, False)
        run.run([(edge, grad) for (edge, _), grad in zip(seeds, grads, strict=True)], None)
        reached = {
            node.order: grad if owned and _fills_storage(grad) else clone(grad)
            for node, grad, owned in run.reached
        }
        self.events, self.stage = tracer.events, tracer.stage
        self.seeds = [self._buffer(tracer, each) for each in grads]
        self.results = {k: (self._buffer(tracer, x), x._layout) for k, x in reached.items()}
        self.savings: list[int] = []
        self.program: Program | None = None

    @staticmethod
    def _buffer(tracer: Tracer, tensor: Tensor) -> Buffer:
        return (
            tracer.locate(tensor._storage.address)[0]
            if tensor._layout.numel
            else Buffer(0, tensor._layout.device)
        )

    def reads(self) -> dict[Buffer, None]:
        """What it takes from forward, which it must leave as it is."""
        for op, inputs, outputs, _ in self.events:
            touched = [b.born for b, _ in inputs if b.born > 0] + [b.born for b, _ in outputs]
            if any(born != self.stage for born in touched):
                raise Untraceable("its backward changes a tensor that it did not make")
            if not op.numel and op.can_fail and not outputs:
                raise Untraceable("its backward looks at the values of a tensor")
        return {
            b: None
            for _, inputs, _, _ in self.events
            for b, _ in inputs
            if b.born < 1 and b.base is None
        }


class Spent(Node):
    """The history of an output whose backward can only raise."""

    __slots__ = ("error",)
    error: Exception
    plain = True

    def backward(self, run: Any, grad: Tensor, owned: bool, edges: Edges) -> None:
        raise copy.copy(self.error)


class Gradients:
    """Takes the traced `outputs` and the edges of `inputs`, and keeps nothing of either."""

    def __init__(
        self,
        tracer: Tracer,
        outputs: list[tuple[Node, Layout]],
        inputs: dict[str, Node],
        reachable: set[Buffer],
        is_pure: bool,
    ) -> None:
        self.is_pure, self.layouts = is_pure, [layout.compact() for _, layout in outputs]
        self.errors = [_freed_error(tracer.start, edge) for edge, _ in outputs]
        self.live = tuple(k for k, error in enumerate(self.errors) if error is None)
        self.ways: dict[tuple[int, ...], Way] = {}
        self.savings: list[Saving] = []
        self.frees: dict[
            int, dict[int, tuple[str, Site]]
        ] = {}  # by output, the nodes that it frees
        self.inputs: list[str] = []
        self.orders: list[int] = []
        self.taken: list[Buffer] = []  # from forward, by any way
        self.blocks: dict[Any, Buffer] = {}
        self.inside: dict[Buffer, Place] = {}
        if not self.live:
            return
        if len(self.live) > MOST_ALONE and not is_pure:
            raise Untraceable(
                f"it writes to tensors and has over {MOST_ALONE} outputs with history"
            )
        self._buffers = tracer.buffers
        alone = [(k,) for k in self.live] * (1 < len(self.live) <= MOST_ALONE)
        state = local.state
        enabled, state.grad_enabled = state.grad_enabled, False
        try:
            with tracer.running():
                for chosen in [self.live, *alone]:
                    way = Way(tracer, [outputs[k] for k in chosen], list(inputs.values()))
                    self._note(way, chosen, tracer, reachable)
        finally:
            state.grad_enabled = enabled
        reached = self.ways[self.live].results
        known = {edge.order: name for name, edge in inputs.items()}
        if any(order > tracer.start and order not in known for order in reached):
            raise Untraceable("its outputs depend on a graph that it cannot reach from its inputs")
        self.orders = [order for order in reached if order in known]
        self.inputs = [known[order] for order in self.orders]
        for k in self.live:  # too many to tell apart, unless each has a way
            self.frees.setdefault(k, {})

    def _note(
        self, way: Way, chosen: tuple[int, ...], tracer: Tracer, reachable: set[Buffer]
    ) -> None:
        """Find what the checker must guard for one way."""
        found: dict[Any, Saving] = {}
        for node in way.nodes:
            if type(node.saved) is not tuple:
                raise Untraceable("it uses checkpoint() in a graph that outlives the call")
            for storage, _, layout, pointer, *_ in node.saved:
                if layout is not None and layout.numel:
                    buffer, offset = tracer.locate(pointer, layout.nbytes)
                    if buffer in reachable and (buffer.is_outside or storage.nbytes):
                        saving = Saving(buffer, offset, layout, node.label.op, node.site)  # type: ignore[arg-type]
                        found.setdefault(saving[:3], saving)
        for buffer in way.reads().keys() & reachable - {each.buffer for each in found.values()}:
            found[buffer] = Saving(buffer, 0, whole_layout(buffer), LABEL.op, user_site())
        numbers = {each: k for k, each in enumerate(self.savings)}
        way.savings = [numbers.setdefault(each, len(numbers)) for each in found.values()]
        self.savings = list(numbers)
        frees = {x.order: (x.label.op, x.site) for x in way.nodes if x.site is not None}
        self.frees |= dict.fromkeys(chosen, frees)  # type: ignore[arg-type]
        way.nodes = []
        self.ways[chosen] = way

    def plan(self, reachable: set[Buffer], padded: Callable[[int], int]) -> set[Buffer]:
        """Fuse each way. Returns the buffers that forward must keep, which go in `blocks`."""
        taken: dict[Buffer, None] = {}
        for way in self.ways.values():
            way.events = fused(way.events, self._buffers, {x for x, _ in way.results.values()})
            taken |= way.reads()
        for buffer in taken:
            if buffer.device is not None and buffer not in reachable:
                block = self.blocks.setdefault(buffer.device, Buffer(0, buffer.device))
                self.inside[buffer] = block, block.nbytes
                block.nbytes += padded(max(buffer.nbytes, 1))
        used = [*taken, *(each.buffer for each in self.savings), *self.blocks.values()]
        self.taken = [each for each in dict.fromkeys(used) if each not in self.inside]
        self._positions = {buffer: k for k, buffer in enumerate(self.taken)}
        self._buffers = []
        return set(self.inside)

    def spent(self, output: int) -> Node:
        """The edge of an output whose graph the step itself has freed."""
        node = new_node(Spent, LABEL, (None,))
        node.error = self.errors[output]  # type: ignore[assignment]
        return node

    def record(self, edges: Edges, places: list[Any], rerun: Rerun | None) -> list[Node]:
        """The edge of each output. `places` has a storage and a word for each of `taken`."""
        node = new_node(Compiled, LABEL, edges or (None,))
        node.gradients, node.places, node.rerun, node.used = self, places, rerun, {}
        state, positions = local.state, self._positions
        node.saves = []
        for buffer, offset, layout, op, _ in self.savings:
            storage, pointer = places[positions[buffer]]
            node.saves.append(save(array_at(storage, layout, pointer + offset), None, op, state))
        found: list[Node] = []
        for output, error in enumerate(self.errors):
            if error is not None:
                found.append(self.spent(output))
            elif len(self.live) == 1:
                found.append(node)
            else:
                found.append(port := new_node(Port, LABEL, (node,)))
                port.output = output
        return found

    def run(
        self, way: Way, node: Compiled, grads: list[Tensor], started: int
    ) -> dict[int, Tensor] | None:
        """The gradients of the inputs, by their traced order, unless host code raised."""
        words = [word for _, word in node.places]
        shadows = {}
        for number in way.savings:
            buffer, offset, layout, op, site = self.savings[number]
            if (old := recover(node.saves[number], op, site, started)) is not None:
                position = self._positions[buffer]
                if buffer not in shadows:
                    shadows[buffer] = copy_of(words[position], Region(whole_layout(buffer), 0))
                    words[position] = shadows[buffer]._pointer
                layout = layout.unexpanded()
                old = array_at(
                    old._storage,
                    old._layout.restride(layout.shape, old._layout.strides),
                    old._pointer,
                )
                put(layout, words[position] + offset, old)
        results = {}
        for order, (buffer, layout) in way.results.items():
            storage = backend_for(buffer.device).allocate(buffer.nbytes)
            results[order] = tensor_at(storage, layout, storage.address)
        if way.program is None:
            given = [*self.taken, *way.seeds, *(buffer for buffer, _ in way.results.values())]
            kinds = "".join("d" if type(each) is float else "q" for each in words)
            kinds += "q" * (len(given) - len(words))
            way.program = Program(way.events, given, kinds, self.inside, False)
        words += [each._pointer for each in (*grads, *results.values())]
        return None if way.program.run(words) else results


def whole_layout(buffer: Buffer) -> Layout:
    """All the bytes of a buffer."""
    return contiguous((buffer.nbytes,), dtypes.uint8, buffer.device)


def _freed_error(start: int, edge: Node) -> Exception | None:
    for node in made_since(start, [edge]):
        if type(node.saved) is Freed:
            return freed(node.label.op, node.site, node.saved)  # type: ignore[arg-type]
    return None


class Rerun(NamedTuple):
    """How to make a step's eager graph after all, if nothing that it read has changed."""

    again: Callable[[], tuple[int, list[Node]] | None]  # gives its start and its outputs' edges
    watched: list[Any]
    refusal: Callable[[], Exception]


class Compiled(Node):
    """A run of a compiled step. It frees its own saves, as its outputs may share none."""

    __slots__ = ("gradients", "places", "rerun", "saves", "used")

    gradients: Gradients
    places: list[Any]
    rerun: Any
    saves: list[Any]
    used: dict[int, Freed]  # the outputs whose backward has freed what it saved

    def backward(self, run: Any, grad: Any, owned: bool, edges: Edges) -> None:
        gradients = self.gradients
        grads = (
            {k: grad[k][0] for k in sorted(grad)}
            if type(grad) is dict
            else {gradients.live[0]: grad}
        )
        for earlier, by in self.used.items():
            for output in grads:
                for order in sorted(gradients.frees[output].keys() & gradients.frees[earlier]):
                    raise freed(*gradients.frees[output][order], by)
        chosen = tuple(grads)
        choices = [chosen] if chosen in gradients.ways else [(k,) for k in chosen]
        found: list[Any] = [None]
        if run.plain and all(each in gradients.ways for each in choices):
            for k, each in grads.items():
                if not each._layout.same_as(gradients.layouts[k]):
                    grads[k] = copy_as(each, gradients.layouts[k])
            found = [
                gradients.run(gradients.ways[each], self, [grads[k] for k in each], run.started)
                for each in choices
            ]
        if None in found:
            self._backward_eagerly(run, grads, edges)
        else:
            for results in found:
                for order, edge in zip(gradients.orders, edges, strict=False):
                    if edge is not None and order in results:
                        run.send(edge, results[order], True)
        if run.freed is not None:
            self.used |= {k: run.freed for k in grads if gradients.frees[k]}
            if len(self.used) == len(gradients.live):
                self.places, self.saves, self.rerun = [], [], None

    def _backward_eagerly(self, run: Any, grads: dict[int, Tensor], edges: Edges) -> None:
        again, watched, refusal = self.rerun
        for saved, saving in zip(self.saves, self.gradients.savings, strict=True):
            recover(saved, saving.op, saving.site, run.started)
        made = again() if all(verdict(each)[0] == INTACT for each in watched) else None
        if made is None:
            raise refusal()
        start, outputs = made
        wanted = {edge.order: edge for edge in edges if edge is not None}
        inner = Inner(start, list(filter(None, self.edges)), run.create_graph)
        inner.run([(outputs[k], grad) for k, grad in grads.items()], None)
        for stop, grad, owned in inner.reached:
            if stop.order in wanted:
                run.send(wanted[stop.order], grad, owned)
