"""One trace of a step: the tests under which it holds, and the function that replays it."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Callable
from typing import Any

from .._backend import backend_for
from .._check.saves import save
from .._core import devices, dtypes
from .._core.interpreter import collector_paused
from .._core.sites import Site, user_site
from .._core.state import RAISE, local
from .._core.storage import array_at
from .._graph.history import edge_of
from .._ops.basic import filled
from .._ops.generator import random_states
from ..optim.lr_scheduler import LRScheduler
from .bytecode import IS
from .custom_backward import check_backward_is_self_contained
from .entry import Declined
from .fusion import fused
from .gradients import Gradients, Rerun
from .guards import Surroundings
from .kinds import same
from .outside import DroppedGrads, is_unwatched, outside_buffers
from .passes import Buffer, Untraceable
from .program import Program
from .results import Results
from .tracer import Tracer
from .uses import Usage, Watcher
from .walk import Test
from .ways import whole_layout

_SETTINGS = {
    "state.grad_enabled": "grad mode",
    "state.inference": "inference mode",
    "state.mode": "the in-place mode",
    "dtypes._default": "the default dtype",
    "devices._default": "the default device",
}
_TWICE = "its outputs are differentiated with create_graph, outside it"
# Code that names one of these may read an optimizer's settings, which must then be tested.
_OPTIMIZER_VIEWS = {"param_groups", "state", "state_dict", "add_param_group", "copy", "deepcopy"}
# A step that has strayed into a large library can only stay eager, so is not worth more tests.
_MOST_EAGER_TESTS = 1000
_FEW = 8  # objects, for which testing each pair is quicker than making a set
Reason = tuple[str, Site | None]  # why a step stays eager, and the line at fault
DIFFERS, EAGER, MATCHES, BUSY, FAILED = "differs", "eager", "matches", "busy", "failed"


def _note_order(sites: list[Site], grad: object) -> None:
    if local.state.grad_enabled:
        sites.append(user_site())


def _any_are_one(names: list[str]) -> str:
    """The source of a test that two of these variables hold the same object."""
    if len(names) <= _FEW:
        return " or ".join(f"{a} is {b}" for a, b in itertools.combinations(names, 2))
    return f"len({{{', '.join(f'id({name})' for name in names)}}}) != {len(names)}"


class Variant:
    """Make one, and call `trace` once. `replay` then returns a result or `Declined`.

    `learnt` has the names that earlier calls used. The traced call is watched if it `learns`, or if
    its code leaves doubts, and `usage` then has its names. The trace is void if it turns out that
    its tests cover too little.
    """

    replay: Callable[..., Any]

    def __init__(
        self, function: Any, args: Any, kwargs: Any, learnt: Usage | None, learns: bool
    ) -> None:
        found = self.found = Surroundings(function, args, kwargs, learnt)
        self.function, self._learnt = function, learnt
        self.is_void = self.has_begun_compiling = False
        may_read_settings = found.optimizers and _OPTIMIZER_VIEWS & found.assumed.attributes.keys()
        is_watched = learns or found.needs_watching or found.schedulers or may_read_settings
        self._watcher = Watcher(found.codes | found.assumed.codes) if is_watched else None
        self.usage = self._watcher.usage if self._watcher else None
        self.lasting_reason: Reason | None = None  # one that other values would probably meet too
        self._exempt: set[Any] = set()  # the owners of the tests that can be left out
        self.reason: Reason | None = None
        self.program: Program | None = None
        self.gradients: Gradients | None = None
        self._twice: list[Site] = []  # where the traced graph's backward was itself recorded
        self._namespace = self.found.namespace
        self._namespace |= {"dtypes": dtypes, "devices": devices, "state": local.state}
        self._settings = self._current_settings()
        for source, value in self._settings.items():
            differs = f"{source} is not {self.found.constant(value)}"
            self.found.tests.insert(0, Test("", differs, _SETTINGS[source], None))
        self._members = outside_buffers(self.found)
        self.tracer = Tracer(list(self._members), lambda value: id(value) in self.found.variables)
        self.tracer.has_old_graph = any(x.edge and not x.edge.is_leaf for x in self.found.tensors)

    def _current_settings(self) -> dict[str, Any]:
        return {source: eval(source, self._namespace) for source in _SETTINGS}

    def _run(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if self._watcher:
            return self._watcher.run(function, *args, **kwargs)
        return function(*args, **kwargs)

    def record(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Run the step, and return its result. If it can be replayed, `results` then says how."""
        tracer, found = self.tracer, self.found
        if found.problem:
            self.reason = found.problem, None
            return self._run(self.function, *args, **kwargs)
        versions = [(x.storage.version, x.storage.unseen) for x in found.tensors]
        dropped = DroppedGrads(found, tracer)
        with tracer.running():
            result = self._run(self.function, *args, **kwargs)
        self._bumps = {
            x.name: (x.storage.version - version, x.storage.unseen - unseen)
            for x, (version, unseen) in zip(found.tensors, versions, strict=True)
        }
        self._events = tracer.events
        tracer.check_complete()
        self.reason = tracer.reason
        try:
            self._exempt = self._left_to_afresh()
            if self._current_settings() != self._settings:
                raise Untraceable("it changes a mode, or the default dtype or device")
            if not self.reason:
                self.results = Results(found, self._members, tracer, result, self._exempt)
                self._dropped = dropped.unused(self._members, self.results)
        except Untraceable as error:
            self.reason = self.reason or (str(error), None)
        except RecursionError:
            self.reason = "it returns or keeps an object that contains itself", None
        except Exception as error:  # an object may answer a question in any way
            self.reason = f"looking at what it left raises {type(error).__name__}", None
        return result

    def _left_to_afresh(self) -> set[Any]:
        """The ids of the dicts whose plain values nothing else can have used."""
        found, tracer = self.found, self.tracer
        exempt = {id(each) for late in tracer.lates for each, _ in late.left}
        for optimizer in found.optimizers:
            groups, state = optimizer.param_groups, optimizer.state
            for name, held, dicts in (
                ("param_groups", groups, groups),
                ("state", state, state.values()),
            ):
                is_read = self.usage and self.usage.has(type(optimizer), name)
                if is_read or {id(held), id(vars(optimizer))} & found.shared:
                    exempt.difference_update(map(id, dicts))
        return exempt - found.shared - {id(each) for each in tracer.plain_dicts}

    def _judge_names(self) -> None:
        """Decide whether the tests cover all that the call used."""
        found, usage = self.found, self.usage
        if usage is None:  # the call may still have imported a module that it names
            self.is_void = not found.covers(found.assumed)
        elif self._watcher and not self._watcher.is_complete:
            self.is_void, self.lasting_reason = True, ("a debugger is running it", None)
        else:
            for name in found.implied:
                usage.note(None, name, (self._judge_names.__code__, -1))
            found.note_assignments(usage)
            self.is_void = not found.is_informed if found.problem else not found.covers(usage)
            if objection := found.objection(usage):
                self.lasting_reason = self.tracer.reason or objection
        if self.tracer.has_raised:
            self.is_void, self.lasting_reason = True, self.tracer.reason
        self.reason = self.lasting_reason or self.reason

    def trace(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """`record`, and then prepare to tell whether a later call is the same."""
        with collector_paused():
            result = self.record(args, kwargs)
            if not self.reason:
                self._trace_gradients()
            self._judge_names()
            if self.is_void:
                return result
            self._tests = self._test_lines()
            if self.found.problem or (self.lasting_reason and self._learnt):
                del self._tests[_MOST_EAGER_TESTS:]
            self._written = self._written_tensors() if not self.reason else {}
            self._forget_values()
        if self.reason:
            self.stay_eager(*self.reason)
        else:
            self.replay = self._function([f"return {self._constant(Declined(MATCHES))}"])
        return result

    def _constant(self, value: Any) -> str:
        return self.found.constant(value)

    def _trace_gradients(self) -> None:
        results, tracer = self.results, self.tracer
        self._is_pure = not (
            results.effects or results.flags or any(x.writes for x in self._members)
        )
        self._is_pure &= not any(late.left for late in tracer.lates)
        if not results.outputs:
            return
        inputs = {}
        for held in self.found.tensors:
            if held.edge is not None and not held.edge.is_leaf:
                inputs[f"e{held.name}"] = held.edge
            elif (edge := edge_of(held.tensor)) is not None and edge.is_leaf:
                inputs[f"{held.name}._leaf"] = edge
        reachable = {*self._members, *results.escaped}
        try:
            check_backward_is_self_contained(self.found, tracer.start, results.outputs)
            before = self.found.snapshot()
            self.gradients = self._run(
                Gradients, tracer, results.outputs, inputs, results.unshared, reachable
            )
            if not same(self.found.snapshot(), before):
                raise Untraceable("its backward changes a Python value")
            if self.gradients.levels and local.state.mode is not RAISE:
                raise Untraceable(f"its graph outlives the call in {local.state.mode} mode")
            for edge, _ in results.outputs if self.gradients.levels else ():
                edge.watched().functions[Variant] = functools.partial(_note_order, self._twice)
            self.reason = tracer.reason
        except Untraceable as error:
            self.reason = str(error), None
        except Exception as error:  # the user's own backward will raise it from the right place
            self.reason = f"its backward raises {type(error).__name__}", None

    def _reads_a_scheduler(self) -> bool:
        usage, schedulers = self.usage, self.found.schedulers
        return bool(usage and any(usage.has(type(x), key) for x in schedulers for key in vars(x)))

    def _test_lines(self) -> list[str]:
        found, tracer = self.found, self.tracer
        exempt = self._exempt & self._left_to_afresh() if self._exempt else set()
        exempt |= set() if self._reads_a_scheduler() else {LRScheduler}
        needed = [each.name for each in found.tensors]
        needed += [found.variables.get(id(x), "") for late in tracer.lates for x in late.args]
        if not self.reason:
            needed += [*self.results.lines, *self.results.effects, self.results.value]
        if self.reason or found.scheduled.intersection(re.findall(r"v\d+", " ".join(needed))):
            exempt.discard(LRScheduler)
        tests = [each for each in found.tests if each.owner not in exempt]
        distinct = [each.name for each in found.tensors] + found.objects
        if not self.reason and self.results.assigns_to_containers:
            distinct += found.containers
        elif IS in (self.usage or found.assumed).attributes:  # a module's own tables never alias
            names = {name for key, name in found.variables.items() if "._" not in found.paths[key]}
            distinct += [name for name in found.containers if name in names]
        distinct = [name for name in distinct if name not in found.scheduled]
        if len(distinct) > 1:
            tests.append(Test("", _any_are_one(distinct), "which objects are one", None))
        asked = (self.usage.identities if self.usage else set()) | found.assumed.identities
        tests += [
            Test("", f"id({name}) != {key}", f"the identity of {found.paths[key]}", None)
            for key, name in found.variables.items()
            if (key in asked or None in asked and name in distinct + found.containers)
            and name not in found.scheduled
        ]
        for buffer, members in self._members.items():
            if any(0 <= address - buffer.address < buffer.nbytes for address in tracer.placed):
                tests += [
                    Test(
                        "",
                        f"p{x.name} - {x.name}._storage.address != {x.pointer - x.storage.address}",
                        f"the storage offset of {x.path}",
                        None,
                    )
                    for x in members
                ]
        lines = []
        for statement, differs, path, _ in tests:
            lines += [statement] * bool(statement)
            if differs:
                lines.append(
                    f"if {differs}: return {self._constant(Declined(DIFFERS, path.rstrip('.')))}"
                )
        return lines

    def _written_tensors(self) -> dict[str, tuple[int, int]]:
        """For a tensor on each storage that is written to, how far its counts of writes move."""
        written, seen = {}, set()
        for buffer, members in self._members.items():
            for held in {id(each.storage): each for each in members}.values():
                bump = self._bumps[held.name]
                if buffer.writes or bump[0]:
                    written[held.name] = (0, 0) if id(held.storage) in seen else bump
                    seen.add(id(held.storage))
        return written

    def _forget_values(self) -> None:
        """Keep no tensor or graph of the traced call alive."""
        variables = self.found.variables
        self._late_arguments = [
            f"({''.join(f'{variables.get(id(x)) or self._constant(x)}, ' for x in late.args)})"
            for late in self.tracer.lates
        ]
        self._lates = [late._replace(args=(), left=[]) for late in self.tracer.lates]
        self._repeats = [  # with the results that are not numbers, the last one first
            (
                late.function,
                len(late.results),
                [each for each in enumerate(late.results) if type(each[1]) is not Buffer][::-1],
            )
            for late in self._lates
        ]
        self._pointers = {buffer: each[0].name for buffer, each in self._members.items()}
        self._held = [held.name for each in self._members.values() for held in each]
        self._buffers = self.tracer.buffers
        self.found.forget()
        if not self.reason:
            self.results.forget()
        del self.tracer, self._members, self._watcher

    def _function(self, body: list[str]) -> Callable[..., Any]:
        changed = self._constant(Declined(DIFFERS, "something that it can reach"))
        lines = ["def replay(args, kwargs, state):", "  try:", *(f"    {x}" for x in self._tests)]
        lines += ["  except Exception:", f"    return {changed}", *(f"  {x}" for x in body)]
        made: dict[str, Callable[..., Any]] = {}
        exec(compile("\n".join(lines), "<nbgrad.jit>", "exec"), self._namespace, made)
        return made["replay"]

    def stay_eager(self, reason: str, site: Site | None) -> None:
        """From now on, let every call that matches run eagerly."""
        self.reason, self.program, self._events, self._buffers = (reason, site), None, [], []
        self.replay = self._function([f"return {self._constant(Declined(EAGER))}"])

    def launches_held(self) -> int:
        """The length of the record that waits to be compiled."""
        return len(self._events)

    def compile(self) -> None:
        """Make `replay` run the step, now that a second call has matched."""
        gradients, self.has_begun_compiling = self.gradients, True
        if self._twice:
            self.stay_eager(_TWICE, self._twice[0])
            return
        escaped = self.results.escaped
        with collector_paused():
            kept = gradients.plan({*self._pointers, *escaped}) if gradients else set()
            events = fused(self._events, self._buffers, {*escaped, *kept})
            blocks = gradients.blocks.values() if gradients else ()
            storages = escaped | {block: f"k{n}" for n, block in enumerate(blocks)}
            numbers = [x for late in self._lates for x in late.results if isinstance(x, Buffer)]
            given = [*self._pointers, *storages, *numbers]
            kinds = "q" * (len(given) - len(numbers)) + "".join(x.kinds for x in self._lates)
            program = Program(events, given, kinds, gradients.inside if gradients else {}, True)
        read = {buffer for _, inputs, _, _ in self._events for buffer, _ in inputs}
        self._events, self._buffers = [], []
        self._matches = self.replay
        self.replay = self._function(self._body(program, storages, numbers, read))
        self.program = program

    def _body(
        self,
        program: Program,
        storages: dict[Buffer, str],
        numbers: list[Buffer],
        read: set[Buffer],
    ) -> list[str]:
        constant, results = self._constant, self.results
        busy, unwatched = constant(Declined(BUSY)), constant(is_unwatched)
        lines = []
        for name in self._written:
            lines.append(f"s{name} = {name}._storage")
            watched = f"(s{name}.log is not None or s{name}.guard is not None)"
            lines.append(f"if {watched} and not {unwatched}(s{name}): return {busy}")
        lines += [f"{name}._leaf.grad = {grad} = None" for name, grad, _ in self._dropped]
        # The step would have dropped them unread, so any values will do.
        undo = "".join(
            f"{name}._leaf.grad = {constant(filled)}({constant(layout)}, 0); "
            for name, _, layout in self._dropped
        )
        for buffer, name in storages.items():
            lines.append(
                f"{name} = {constant(backend_for(buffer.device).allocate)}({buffer.nbytes})"
            )
        words = [f"p{name}" for name in self._pointers.values()]
        words += [f"{name}.address" for name in storages.values()]
        reruns = self.gradients is not None and bool(self.gradients.levels)
        if reruns:
            lines.append(
                f"streams = {constant(random_states)}()" if self._lates else "streams = {}"
            )
        if self._lates:
            lines.append(f"given = ({', '.join(self._late_arguments)},)")
            lines.append(f"numbers = {constant(self._numbers)}(given)")
            other = constant(Declined(DIFFERS, "a setting of its optimizer"))
            lines.append(f"if numbers is None: {undo}return {other}")
            words.append("*numbers")
        lines.append(f"failure = {constant(program.run)}([{', '.join(words)}])")
        undo += f"{constant(self._take_back)}(given); " * bool(self._lates)
        lines.append(f"if failure: {undo}return {constant(Declined)}({FAILED!r}, failure)")
        for name, (version, unseen) in self._written.items():
            lines += [f"s{name}.version += {version}"] * bool(version)
            lines += [f"s{name}.unseen += {unseen}"] * bool(unseen)
        rest = [*results.flags, *self._history(storages, numbers, read), *results.lines]
        rest += [*results.effects, f"return {results.value}"]
        text = "\n".join(rest)
        lines += [
            f"s{x} = {x}._storage" for x in self._held if f"s{x}," in text or f"s{x})" in text
        ]
        return lines + rest

    def _history(
        self, storages: dict[Buffer, str], numbers: list[Buffer], read: set[Buffer]
    ) -> list[str]:
        gradients, constant = self.gradients, self._constant
        if gradients is None:
            return []
        record = constant(gradients.record)
        edges = "".join(f"{each}, " for each in gradients.inputs.values())
        if not gradients.levels:
            return [f"edges = {record}(({edges}), None, None)"]
        places = {x: f"(s{name}, p{name})" for x, name in self._pointers.items()}
        watched = [x for x in places if x in read and self._is_pure]
        sources = ", ".join(places[each] for each in watched)
        places |= {x: f"({name}, {name}.address)" for x, name in storages.items()}
        places |= {x: f"(None, numbers[{k}])" for k, x in enumerate(numbers)}
        layouts = constant([whole_layout(each) for each in watched])
        rerun = f"{constant(self._rerun)}(args, kwargs, streams, {layouts}, [{sources}])"
        taken = ", ".join(places[each] for each in gradients.taken)
        return [f"edges = {record}(({edges}), [{taken}], {rerun})"]

    def _numbers(self, given: tuple[Any, ...]) -> list[Any] | None:
        """Call again what was called `afresh`, unless that now gives something else."""
        numbers: list[Any] = []
        done = 0
        try:
            for function, count, fixed in self._repeats:
                results = function(*given[done])
                done += 1
                if len(results) != count:
                    raise ValueError
                if fixed:
                    results = list(results)
                    for position, wanted in fixed:
                        if (value := results.pop(position)) is not wanted and not same(
                            value, wanted
                        ):
                            raise ValueError
                numbers += results
        except Exception:  # the eager step will raise it again
            self._take_back(given[:done])
            return None
        return numbers

    def _take_back(self, given: tuple[Any, ...]) -> None:
        for late, args in reversed(list(zip(self._lates, given, strict=False))):
            late.undo(*args)

    def _rerun(self, args: Any, kwargs: Any, streams: Any, layouts: Any, places: Any) -> Rerun:
        state, site = local.state, user_site()
        watched = [
            save(array_at(storage, layout, pointer), None, "jit", state)
            for layout, (storage, pointer) in zip(layouts, places, strict=False)
        ]

        def again() -> Any:
            state = local.state
            enabled, state.grad_enabled = state.grad_enabled, self._settings["state.grad_enabled"]
            now = random_states()
            try:
                self.stay_eager(_TWICE, site)
                if not self._is_pure or self._matches(args, kwargs, state).kind != MATCHES:
                    return None
                for generator, position in streams.items():
                    generator._restart(*position)
                twin = Variant(self.function, args, kwargs, self._learnt, False)
                twin.record(args, kwargs)
                outputs = None if twin.reason else [edge for edge, _ in twin.results.outputs]
                return outputs and (twin.tracer.start, outputs)
            finally:
                state.grad_enabled = enabled
                for generator in streams:
                    generator._restart(*now[generator])

        return Rerun(again, watched)
