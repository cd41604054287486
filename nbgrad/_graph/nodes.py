"""The nodes of the graph. Edges point only to older nodes, so a graph has no cycle."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeVar

from .._backend.cpu.collector import hider, reveal
from .._check import audit
from .._check.messages import freed
from .._check.saves import LOG, STORAGE, recover
from .._core.layout import Layout
from .._core.sites import Site, user_site
from .._core.state import local, next_order
from .._core.storage import Hideable, Region
from .handles import RemovableHandle
from .tensor import Tensor, tensor_at

Edges = tuple["Node | None", ...]
# The edge of a saved result, which the node cannot hold without a cycle.
OWN_RESULT: object = object()


class Label(NamedTuple):
    """An op's name in errors, and the name that its `grad_fn` shows."""

    op: str
    backward: str


class Freed(NamedTuple):
    """Replaces a node's saved values, and says which call released them."""

    op: str
    site: Site


class Patch(NamedTuple):
    """A gradient for one region of a tensor whose layout is `frame`."""

    frame: Layout
    region: Region
    grad: Tensor
    owned: bool


class Run(Protocol):
    """What a node can ask of the backward pass that is running it.

    A gradient is `owned` if nothing else can reach its memory, so that it may be written to.
    """

    plain: bool  # nothing is being recorded, so kernels may be launched directly
    create_graph: bool
    started: int  # the order of the newest node

    def send(self, edge: Node, grad: Tensor, owned: bool) -> None:
        """Add to the gradient of a node's result. It must have that shape and dtype."""

    def send_alive(self, edge: Node, grad: Tensor, owned: bool, alive: Tensor | None) -> None:
        """`send` a gradient that is dead where `alive` is zero; or that holds its own marks."""

    def owned_total(self, edge: Node) -> Tensor | None:
        """The gradient sent to a node so far, if it may be added to directly."""

    def through_read(self, node: Read, grad: Tensor, owned: bool, edges: Edges) -> None:
        """Send a view's or a gather's gradient to its source."""

    def through_write(self, node: Write, grad: Tensor, owned: bool, edges: Edges) -> None:
        """Divide a gradient between what was written and what was there before."""


class Hooks:
    """Whatever wants to see a node's gradient."""

    __slots__ = ("after", "before", "functions", "metadata", "origin", "sinks")

    def __init__(self) -> None:
        self.functions: dict[object, Callable[[Tensor], Tensor | None]] = {}
        self.before: dict[object, Callable[..., Any]] = {}  # see `_engine/node_hooks.py`
        self.after: dict[object, Callable[..., Any]] = {}
        self.metadata: dict[Any, Any] = {}
        self.sinks: list[Leaf] = []  # where `retain_grad` has asked for the gradient to be kept
        self.origin: Site | None = None  # under `detect_anomaly`

    def count(self) -> int:
        """How many functions backward will call."""
        return len(self.functions) + len(self.before) + len(self.after)


class Node(Hideable):
    """One step of backward."""

    __slots__ = ("edges", "hooks", "label", "order", "saved", "site")

    order: int
    edges: Edges
    label: Any  # a `Label`, or something with its fields
    hooks: Hooks | None
    saved: Any  # a tuple of `Saved`, or `Freed`
    site: Site | None  # set if the node has something to free
    is_leaf = False
    plain = False  # whether it can hold no object of the user's
    is_transparent = False  # whether backward may run twice, and takes any gradient
    skips_dead = False  # whether its gradient may be marked: see `_scalar/dead.py`

    def backward(self, run: Run, grad: Tensor, owned: bool, edges: Edges) -> None:
        """Send gradients along those of `edges` that are not None."""
        raise NotImplementedError

    def watched(self) -> Hooks:
        """The hooks, made on first use."""
        if self.hooks is None:
            reveal(self)
            stop_hiding()
            self.hooks = Hooks()
        return self.hooks

    def unpack(self, position: int, run: Run) -> Any:
        """A saved tensor as it was, with the history that it had; or a saved number."""
        site: Any = self.site
        if type(self.saved) is Freed:
            raise freed(self.label.op, site, self.saved)
        saved = self.saved[position]
        storage, version, layout, pointer, note, edge, _ = saved
        if layout is None:
            return pointer
        if storage.version != version or note is not None:
            copy = recover(saved, self.label.op, site, run.started)
            if note and audit.running:
                audit.running.recovered(note, self.label.op, site, run.started, copy)
            if copy:
                storage, layout, pointer = copy._storage, copy._layout, copy._pointer
        value = tensor_at(storage, layout, pointer, self if edge is OWN_RESULT else edge)
        return value if type(saved) is tuple else saved.restore(value)  # with its tangent

    def name(self) -> str:
        """The name of this step, such as `MulBackward0`."""
        return str(self.label.backward)

    @property
    def next_functions(self) -> tuple[tuple[Node | None, int], ...]:
        """The steps that this one sends gradients to."""
        edges = [self.edges[k] for k in self.input_positions()]
        return tuple((edge.shown(), edge.output_number()) if edge else (None, 0) for edge in edges)

    def input_positions(self) -> list[int]:
        """Which of the edges users see."""
        return list(range(len(self.edges)))

    def output_number(self) -> int:
        """Which output of the node that is `shown` this edge belongs to."""
        return 0

    @property
    def metadata(self) -> dict[Any, Any]:
        """A dict for the program's own notes on this step."""
        return self.watched().metadata

    def register_prehook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Call `hook(grad_outputs)` before this step. A tuple that it returns replaces those."""
        return RemovableHandle(self.watched().before, hook)

    def register_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Call `hook(grad_inputs, grad_outputs)` after this step.

        `grad_inputs` has a gradient or None for each of `next_functions`, and a tuple that the hook
        returns replaces it.
        """
        return RemovableHandle(self.watched().after, hook)

    def shown(self) -> Any:
        """This node as users see it, with a class named after the op."""
        # The engine is quicker with few classes, so a node gets its own only when looked at.
        if type(self).__name__ != self.name():
            self.__class__ = _named(type(self), self.name())  # type: ignore[arg-type]
        return self

    def __repr__(self) -> str:
        return f"<{self.name()} object at {id(self):#x}>"


@functools.cache
def _named(base: type, name: str) -> Any:
    return type(name, (base,), {"__slots__": ()})


def stop_hiding() -> None:
    """Show new nodes to the collector until the next backward, as when a cycle is likely."""
    local.state.hide_below = -math.inf


AnyNode = TypeVar("AnyNode", bound=Node)


def new_node(kind: type[AnyNode], label: Any, edges: Edges, saved: tuple[Any, ...] = ()) -> AnyNode:
    """A node with the fields that all kinds have."""
    node = kind()
    node.order, node.label, node.edges = next_order(), label, edges
    node.hooks, node.saved = None, saved
    node.site = user_site() if saved else None
    state = local.state
    if not kind.plain:
        stop_hiding()
    elif node.order < state.hide_below and edges:
        hider()(node, edges)
        for each in saved:
            hider()(saved, each, each[STORAGE], each[LOG])
    if state.anomaly:
        node.watched().origin = user_site()
    return node


class Leaf(Node):
    """Holds a tensor's `.grad`. It does not keep the tensor alive."""

    __slots__ = ("after_accumulate", "grad", "layout", "tensor")

    grad: Tensor | None
    layout: Layout | None  # None once the tensor has been given data of another shape or dtype
    tensor: Callable[[], Tensor | None]
    after_accumulate: dict[object, Callable[[Tensor], None]]
    is_leaf = plain = True

    @property
    def variable(self) -> Tensor | None:
        """The tensor, if it is still alive."""
        return self.tensor()


class Read(Node):
    """A view of, or a gather from, a region of a tensor whose layout is `frame`."""

    __slots__ = ("frame", "region", "skips_dead")

    skips_dead: bool  # as its source does
    frame: Layout
    region: Region
    plain = is_transparent = True

    def backward(self, run: Run, grad: Tensor, owned: bool, edges: Edges) -> None:
        run.through_read(self, grad, owned, edges)


class Write(Node):
    """A base after a region of it was written. Its edges are the old base and the value."""

    __slots__ = ("accumulates", "frame", "region", "value_layout")

    frame: Layout
    region: Region
    value_layout: Layout
    accumulates: bool
    plain = skips_dead = is_transparent = True

    def backward(self, run: Run, grad: Tensor, owned: bool, edges: Edges) -> None:
        run.through_write(self, grad, owned, edges)
