"""One call of a function for a whole batch, its backward, and the loop that both fall back to."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ..._backend.batching import examples
from ..._backend.batching.buffers import Abandoned
from ..._check.messages import freed
from ..._check.saves import LAYOUT, STORAGE
from ..._core import dtypes
from ..._core.layout import contiguous
from ..._core.sites import user_site
from ..._core.state import local
from ..._core.storage import Region
from ..._graph.history import edge_of
from ..._graph.nodes import Edges, Freed, Label, Leaf, Node, Patch, new_node, stop_hiding
from ..._graph.tangents import is_dual
from ..._graph.tensor import Tensor, detached
from ..._graph.walk import newest_first
from ..._ops.assembly.concatenation import stack
from ..._ops.basic import cast_to, clone, filled
from ..._ops.pointwise.marks import set_marked
from ..._ops.random.generator import random_states
from ..custom.node import OutputEdge, SkippingOutput
from .arguments import Argument, are_aliased, from_parts, parts_of
from .escapes import is_shared, mark_escaped
from .history import Batch, BatchBackward, is_entry, joined, summed

Found = list[Any]  # each a tensor or None
# For each result or None: for it and any tangent, a tensor without history and its edge inside.
Left = list[list[tuple[Tensor, Node | None]] | None]
_LABEL = Label("vmap", "VmapBackward")
_with_nodes: weakref.WeakKeyDictionary[Batch, None] = weakref.WeakKeyDictionary()


def run_together(
    batch: Batch, function: Callable[..., Found], inputs: Sequence[Tensor]
) -> Found | None:
    """Call a function on the rows of some tensors at once, and give its results as rows.

    If that has left the batch pinned, they are the results for the first row alone, or else None.
    """
    stop_hiding()  # or `mark_escaped` would search the whole heap for the saves that are hidden
    arguments = [Argument(each, batch) for each in inputs]
    with examples.along(batch) as running, batch.span():
        watches = running.watches[:]
        try:
            try:
                results = list(function(*(each.enter(running) for each in arguments)))
            finally:
                running.watches = watches
            changed = [each for each in arguments if each.is_written()]
            if batch.is_abandoned or are_aliased(arguments, changed):
                raise Abandoned(batch)
            results += [each.copy for each in changed]
            if not batch.is_pinned:
                left = _left(batch, results)
        except BaseException as error:
            running.deferred = None
            running.pin([batch.dim])  # so that whatever outlives the call has values
            if isinstance(error, Abandoned) and error.axis is batch:
                return None
            raise
    for each in arguments:
        del each.copy
    if not batch.is_pinned:
        results, saves = _with_history(batch, left)
        mark_escaped(batch, saves)
    for each in reversed(changed):
        each.receive(results.pop())
    return results


def _run_turn(
    batch: Batch, example: int, function: Callable[..., Found], inputs: Sequence[Tensor]
) -> Found:
    """Call a function while the buffers of a reentered batch hold just one example."""
    with examples.along(batch) as running, batch.span():
        try:
            running.pin([batch.dim], example)
            left = _parted(_copies(function(*inputs)), detached)
        finally:
            running.unpin(batch)
    return _with_history(batch, left, example)[0]


def _copies(found: Found) -> Found:
    return [None if each is None else clone(each) for each in found]


def _parted(results: Found, values: Callable[[Tensor], Tensor]) -> Left:
    records = local.state.grad_enabled
    return [
        None if each is None else [(values(x), edge_of(x) if records else None) for x in parts]
        for each in results
        for parts in [parts_of(each)]
    ]


def _left(batch: Batch, results: Found) -> Left:
    """The results' rows. They may take the examples' own memory if no graph can need that."""
    is_recorded = any(edge for each in _parted(results, detached) for _, edge in each or ())
    takes, taken = not is_recorded and not batch.is_reentered, set()

    def rows(example: Tensor) -> Tensor:
        is_first = id(example._storage) not in taken
        taken.add(id(example._storage))
        return joined(example, batch, takes and is_first)

    return _parted(results, rows)


def _with_history(batch: Batch, left: Left, example: int | None = None) -> tuple[Found, list[Any]]:
    """Some results as tensors, and all that their graph has saved."""
    tracked = [(rows, edge) for each in left for rows, edge in each or () if edge is not None]
    inside, ends = batch.graph(edge for _, edge in tracked)
    saves = [each for node in inside if type(node.saved) is tuple for each in node.saved]
    # A leaf that has no tensor was made by a transform inside.
    live = [
        x
        for x in ends
        if not (isinstance(x, Leaf) and x.tensor() is None and x.order < batch.spans[0][0])
    ]
    if live:
        edges = tuple(x.whole if is_entry(x, batch) else x for x in live)  # type: ignore[attr-defined]
        batched = {id(each()) for each in batch.living()}
        shared = [x for x in saves if x[LAYOUT] is not None and id(x[STORAGE]) not in batched]
        node = new_node(BatchNode, _LABEL, edges, tuple(shared))
        node.batch, node.ends, node.example, node.site = batch, live, example, user_site()
        node.roots, node.frees = [edge for _, edge in tracked], any(x.site for x in inside)
        _with_nodes[batch] = None
        for number, (rows, root) in enumerate(tracked):
            kind = SkippingOutput if root.skips_dead else OutputEdge
            rows._edge = edge = new_node(kind, _LABEL, (node,))
            edge.output = number
    return [each and from_parts([rows for rows, _ in each]) for each in left], saves


class _Pull:
    """The pass through the examples' graph, as a function of its seeds.

    It gives a gradient for each of `wanted`, and then for each of `sinks`.
    sinks: those of the tensors that retain their gradients, and are the same for all examples.
    totals: by position, those that were summed over the examples instead.
    marks: for each call, which of its results are marked.
    """

    def __init__(self, node: BatchNode, seeds: dict[int, Tensor], wanted: list[Node], run: Any):
        self.batch, self.wanted, self.run = node.batch, wanted, run
        self.roots, self.seeds = [node.roots[k] for k in seeds], list(seeds.values())
        self.inside, self.ends = node.batch.graph(self.roots, node.ends)
        self.sinks: list[Any] = []
        self.totals: dict[int, Any] = {}
        self.marks: list[list[bool]] = []

    def __call__(self, *given: Tensor) -> Found:
        inner = BatchBackward(self.batch, self.inside, self.ends, self.run)
        for each, seed in zip(given, self.seeds, strict=True):
            set_marked(each, seed._marked)
        found = inner.gradients(list(zip(self.roots, given, strict=True)), self.wanted)
        retained: dict[Any, Tensor] = {sink: grad for sink, grad, _ in inner.retained}
        self.sinks += [x for x in retained if x not in self.sinks and is_shared(x.tensor())]
        found += map(retained.get, self.sinks)
        self.marks.append([each is not None and each._marked for each in found])
        self.has_summed = inner.has_summed
        for k, end in enumerate(self.wanted):
            if inner.is_summed(end):
                self.totals[k], found[k] = found[k], None
        return found

    def for_all(self) -> Found:
        """The results as rows: from one call if it can be, and else from one for each example."""
        batch = self.batch
        try:
            found = run_together(batch, self, self.seeds)
            if found is not None and not batch.is_pinned:
                return found
            # The first example's results stand, unless they are mixed with the others' or need it.
            stands = not (found is None or self.has_summed or self.run.create_graph)
            turns = [_copies(found)] if found and stands and not any(map(is_dual, found)) else []
        finally:
            examples.unpin(batch)
        self.totals = {}
        for k in range(len(turns), batch.size):
            turns.append(_run_turn(batch, k, self, [each[k] for each in self.seeds]))
        return _stacked(turns)


class BatchNode(Node):
    """The history of a batch's results. Its edges stand for the `ends` of the examples' graph.

    It shows what that graph has saved from outside as its own saves, for `jit` to check.
    """

    __slots__ = ("batch", "ends", "example", "frees", "roots")

    batch: Batch
    ends: list[Node]
    example: int | None  # the one whose turn made the results, unless they are rows
    frees: bool  # whether the examples' graph has saved anything
    roots: list[Any]  # for each result, its edge inside, or what has freed that

    def backward(self, run: Any, grad: Any, owned: bool, edges: Edges) -> None:
        batch, example = self.batch, self.example
        for k in grad:
            if type(self.roots[k]) is Freed:
                raise freed(_LABEL.op, self.site, self.roots[k])  # type: ignore[arg-type]
        wanted = [x for x, edge in zip(self.ends, edges, strict=True) if edge is not None]
        pull = _Pull(self, {k: each for k, (each, _) in grad.items()}, wanted, run)
        with batch.lock:
            batch.is_reentered = True
            found = (
                pull.for_all() if example is None else _run_turn(batch, example, pull, pull.seeds)
            )
        for k, (end, edge) in enumerate(zip(wanted, filter(None, edges), strict=True)):
            if (given := found[k]) is None:
                if pull.totals.get(k) is not None:
                    send = run.send_total if isinstance(run, BatchBackward) else run.send
                    send(edge, pull.totals[k], False)
                continue
            set_marked(given, all(each[k] for each in pull.marks))
            if example is None:
                run.send(edge, given if is_entry(end, batch) else summed(given), False)
            elif is_entry(end, batch):
                run.send_patch(edge, _as_row(given, example, batch.size))
            else:
                run.send(edge, given, False)
        for sink, given in zip(pull.sinks, found[len(wanted) :], strict=True):
            if given is not None:
                run.retained.append((sink, summed(given) if example is None else given, False))
        for k in grad if self.frees and run.freed else ():
            self.roots[k] = run.freed

    def inside(self) -> list[Node]:
        """The nodes of the examples' graph that have not been freed."""
        return self.batch.graph([x for x in self.roots if isinstance(x, Node)], self.ends)[0]

    def expose(self, targets: Sequence[Node]) -> None:
        """End the examples' graph at any of some nodes, so that a pass from outside finds them."""
        _expose(self.inside(), targets)
        hidden = [each for each in self.inside() if each in targets]
        self.ends, self.edges = self.ends + hidden, (*self.edges, *hidden)


def _as_row(grad: Tensor, row: int, count: int) -> Patch:
    layout = contiguous(grad.shape, grad.dtype, grad.device)
    return Patch(
        examples.rows_like(layout, count), Region(layout, row * layout.nbytes), grad, False
    )


def _expose(nodes: Iterable[Node], targets: Sequence[Node]) -> None:
    for node in nodes:
        if isinstance(node, BatchNode):
            node.expose(targets)


def expose(roots: Iterable[Node], targets: Sequence[Node]) -> None:
    """Let backward reach the targets that were made in a batch, but are the same for all of it."""
    batches = [x for each in _with_nodes.keyrefs() if (x := each()) and not x.is_active]
    if hidden := [x for x in targets if any(batch.owns(x) for batch in batches)]:
        _expose(newest_first(roots), hidden)


def _stacked(turns: Sequence[Found]) -> Found:
    """The results of a call for each example, as rows. One that only some gave is else zero."""
    found: Found = []
    for column in itertools.zip_longest(*turns):
        model = next((each for each in column if each is not None), None)
        rows = [
            filled(model._layout.compact(), 0) if x is None else x
            for x in column
            if model is not None
        ]
        found.append(stack(rows) if rows else None)
    return found


def for_each_row(
    function: Callable[..., Found],
    inputs: Sequence[Tensor],
    randomness: str = "same",
    refuses: bool = False,
) -> Found:
    """A function's results for each row of some tensors, stacked. `Axis` explains the options.

    It is called once if it can be. Otherwise that call goes on as the first row's, unless it is
    abandoned, and the other rows take turns.
    """
    size, turns = inputs[0]._layout.shape[0], []
    if size > 1:
        batch, before = Batch(size, randomness, refuses), random_states()
        found = run_together(batch, function, inputs)
        if found is None:
            for generator, state in before.items():
                generator._return_to(*state)
        elif batch.is_pinned:
            turns.append(_copies(found))
        else:
            return found
    for row in range(len(turns), size):
        turns.append(_copies(function(*(each[row] for each in inputs))))
    return _stacked(turns)


def in_chunks(size: int, chunk_size: int | None, run: Callable[[slice], Found]) -> Found:
    """The rows that `run` gives for each slice of a range, joined."""
    if chunk_size is None or chunk_size >= size:
        return run(slice(0, size))
    found: Found = []
    for start in range(0, size, chunk_size):
        rows = slice(start, min(start + chunk_size, size))
        parts = run(rows)
        found = found or [None] * len(parts)
        for k, part in enumerate(parts):
            if part is not None:
                found[k] = _with_room_for(found[k], part, size)
                found[k][rows] = part
        parts = part = None  # type: ignore[assignment]
    return found


def _with_room_for(whole: Tensor | None, part: Tensor, size: int) -> Tensor:
    if whole is None:
        return filled(contiguous((size, *part.shape[1:]), part.dtype, part.device), 0)
    if whole.shape[1:] != part.shape[1:]:
        raise RuntimeError(
            "vmap(): every call must return the same shapes, but got "
            f"{list(whole.shape[1:])} and {list(part.shape[1:])}"
        )
    return cast_to(whole, dtypes.promote_types(whole.dtype, part.dtype))
