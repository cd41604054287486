"""Collects the statements of a program while a function is read."""

from __future__ import annotations

import builtins
import contextlib
import re
from collections import ChainMap
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .._core import dtypes
from .._core.dtypes import dtype
from .._core.errors import explain
from .._graph.tensor import Tensor
from .._scalar.expr import CONSTANT, SYMBOL, Expr, native
from .._scalar.op import cast
from .._scalar.ops.logic import where
from .._scalar.reader import library
from .._scalar.reader.builder import Builder
from .._scalar.reader.limits import Refusal, Stop
from .._scalar.reader.values import FALSE, TRUE, is_number, kind_of
from . import ir
from .integers import ONE, ZERO, Form, combined, linear, minus, times, whole
from .ir import INT, REAL, Block
from .values import Indices, View

FIRST, SECOND = "<first>", "<second>"  # stand for a check's details in its message


class Failure(NamedTuple):
    """An error that a program can stop with."""

    kind: type[Exception]
    message: str


class Emitter(Builder):
    """The state of one reading. Floats are float64 and integers int64, whatever arrays hold."""

    def __init__(self, name: str, check_bounds: bool, frozen: dict[Hashable, Any]) -> None:
        super().__init__(name, REAL, floating=False)
        self.check_bounds, self.frozen = check_bounds, dict(frozen)
        self.block: Block = []
        self.errors: dict[Failure, int] = {}
        self.arrays: list[ir.Root] = []
        self.views: list[View] = []
        self.constants: list[np.ndarray] = []  # the last of `arrays`, which the function names
        self.locals = 0
        self.origins: set[Expr] = set()  # handles that differ from one another
        self.path: tuple[Any, ...] = ()  # the calls and unrolled steps that lead here
        self.plans: dict[Any, Any] = {}  # what each loop carried when it was last read
        self._known: ChainMap[Expr, Expr] = ChainMap()
        self._loaded: dict[Any, Expr] = {}
        self._forms: dict[Expr, Form] = {}
        self._ranges: dict[Expr, tuple[int, Expr | None]] = {}  # an age, and what it stays below
        self._named: dict[int, View] = {}

    def explain(self, headline: str, fix: str) -> str:
        places = self.places[::-1]
        rows = [("from" if k else "in", each.locate()) for k, each in enumerate(places[:4])]
        return explain(f"@kernel {self.name}: {headline}.", rows, f"{fix}.")

    def step(self) -> None:
        """Loops stay loops here, so reading needs no limit."""

    def outside(self, owner: Any, name: Hashable, fetch: Callable[[], Any]) -> Any:
        key = (id(owner), name)
        if key not in self.frozen:
            self.frozen[key] = _snapshot(fetch()), owner
        return self._adopted(self.frozen[key][0])

    def _adopted(self, value: Any) -> Any:
        if isinstance(value, tuple):
            return getattr(value, "_make", tuple)(map(self._adopted, value))
        if isinstance(value, np.ndarray) and id(value) not in self._named:
            self.constants.append(value)
            self._named[id(value)] = self.argument(dtypes.FROM_NUMPY[value.dtype], value.ndim)
        return self._named[id(value)] if isinstance(value, np.ndarray) else value

    def argument(self, element: dtype, ndim: int) -> View:
        """An array that the caller supplies."""
        shape = tuple(self.size(ir.fresh(INT, "n")) for _ in range(ndim))
        strides = [ONE] * ndim
        for axis in reversed(range(ndim - 1)):
            strides[axis] = times(strides[axis + 1], shape[axis + 1])
        view = View(element, ir.fresh(INT, ir.HANDLE), ZERO, shape, tuple(strides))
        self.arrays.append(ir.Root(element, ndim))
        self.views.append(view)
        self.origins.add(view.handle)
        return view

    def emit(self, statement: ir.Statement) -> None:
        """Add a statement."""
        if isinstance(statement, ir.Store | ir.Branch | ir.Loop):
            self._loaded = {}
        self.block.append(statement)

    @contextlib.contextmanager
    def nested(self) -> Iterator[Block]:
        """Collect statements in a new block."""
        outer = self.block, self._known
        self.block, self._known, self._loaded = [], self._known.new_child(), {}
        yield self.block
        (self.block, self._known), self._loaded = outer, {}

    def let(self, value: Expr) -> Expr:
        """A symbol or a constant with this value."""
        if value.kind == "c":
            raise Refusal("complex numbers are not supported", "keep the two parts in two floats")
        if value.op in (SYMBOL, CONSTANT):
            return value
        if value not in self._known:
            target = self._known[value] = ir.fresh(value.dtype)
            if value.dtype is INT:
                self._forms[target] = linear(value, self._forms)
                if value in self._forms[target]:
                    del self._forms[target]
            self.emit(ir.Let(target, value))
        return self._known[value]

    def settled(self, value: Any) -> Any:
        """A value in which each number is a symbol or a Python number."""
        if isinstance(value, Expr):
            return self.let(value) if value.value is None else value.value
        return tuple(map(self.settled, value)) if type(value) is tuple else value

    def scalar(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Call a scalar function that `@elementwise` knows."""
        self.operations, depth = 0, len(self.places)
        try:
            value = library.call(self, function, *args, **kwargs)
        except Stop:
            value = 0
            del self.places[depth:]
        for message, fails in self.failures.items():
            named = re.search(r"\w+Error", message.partition("\n")[0])
            kind = getattr(builtins, named[0], RuntimeError) if named else ValueError
            self.emit(ir.Check(fails, self._number(Failure(kind, message))))
        self.failures, self.live = {}, TRUE
        return self.settled(value)

    def integer(self, value: Any) -> Expr:
        """A value that must be an integer, as an expression."""
        if not is_number(value):
            raise Refusal("an integer is needed here", "index and count with one integer at a time")
        return self.let(self.convert(library.whole_number(self, value), "i"))

    def _number(self, failure: Failure) -> int:
        return self.errors.setdefault(failure, len(self.errors) + 1)

    def check(
        self, fails: Expr, kind: type[Exception], text: str, fix: str, *details: Expr
    ) -> None:
        """Make the program raise, with the current line, if a condition holds."""
        if fails is not FALSE:
            self.emit(
                ir.Check(fails, self._number(Failure(kind, self.explain(text, fix))), details)
            )

    def size(self, value: Expr, below: Expr | None = None) -> Expr:
        """Note that an integer is not negative, and perhaps that it is less than another."""
        value = self.let(value)
        if value.value is None and value not in self._forms:
            self._ranges.setdefault(value, (len(self._ranges), below))
        return value

    def is_nonnegative(self, value: Expr) -> bool:
        """Whether that follows from the ranges of the loops around the current line."""
        form = linear(value, self._forms)
        while terms := [each for each in form if each is not ONE]:
            if not all(each in self._ranges for each in terms):
                bounded = [x for x in terms if x in self._ranges and self._ranges[x][1] is not None]
                if not bounded:
                    return False
                terms = bounded
            term = max(terms, key=lambda each: self._ranges[each][0])
            factor, below = form[term], self._ranges[term][1]
            form = combined(form, {term: 1}, -factor)
            if factor < 0:
                if below is None:
                    return False
                form = combined(form, linear(minus(below, 1), self._forms), factor)
        return form.get(ONE, 0) >= 0

    def are_equal(self, a: Expr, b: Expr) -> bool:
        """Whether two integers are sure to be equal."""
        return not linear(minus(a, b), self._forms)

    def if_negative(self, test: Expr, yes: Expr, no: Expr) -> Expr:
        """`yes if test < 0 else no`."""
        if self.is_nonnegative(test):
            return self.let(no)
        return self.let(yes if self.is_nonnegative(minus(-1, test)) else where(test < 0, yes, no))

    def index(self, value: Any, size: Expr) -> Expr:
        """An index as Python reads it, which is then in range."""
        if kind_of(value) == "b":
            raise Refusal("a bool cannot be an index", "convert it with int()")
        index = self.integer(value)
        wraps = not self.is_nonnegative(index)
        safe = not wraps and self.is_nonnegative(minus(minus(size, 1), index))
        if safe or not (wraps or self.check_bounds):
            return index
        key = native("index", index, size)
        if key not in self._known:
            text = f"index {FIRST} is out of bounds for a dimension of size {SECOND}"
            message = self.explain(text, "correct the index, or the range of its loop")
            failure = self._number(Failure(IndexError, message)) if self.check_bounds else 0
            target = self._known[key] = ir.fresh(INT, "i")
            self.emit(ir.Index(target, index, size, wraps, failure))
        return self._known[key]

    def load(self, place: ir.Place) -> Expr:
        """The value of an element."""
        if place not in self._loaded:
            target = self._loaded[place] = ir.fresh(self.dtype_of(place.dtype.kind), "x")
            self.emit(ir.Load(target, place))
        return self._loaded[place]

    def store(self, place: ir.Place, value: Any, adds: bool = False) -> None:
        """Write a number to an element."""
        value = self.convert(value, kind_of(value))
        self.emit(ir.Store(place, self.let(cast(value, self.dtype_of(place.dtype.kind))), adds))

    def allocate(self, shape: tuple[Expr, ...], element: dtype) -> View:
        """A new array, whose elements are not set."""
        strides, count = [], ONE
        for size in reversed(shape):
            strides.append(count)
            count = self.let(times(count, size))
        handle = ir.fresh(INT, ir.HANDLE)
        self.locals += 1  # numbered downwards, until it is known how many arrays come first
        self.emit(ir.Allocate(handle, -self.locals, times(count, element.itemsize)))
        self.origins.add(handle)
        return View(element, handle, ZERO, shape, tuple(strides[::-1]))

    def fold(self, shape: Indices, step: Callable[[Indices, list[Expr]], Any], *start: Expr) -> Any:
        """Loop over all indices of a shape. `step` takes them, and updates the running values."""

        def nest(indices: list[Expr], values: list[Expr]) -> list[Expr]:
            if len(indices) == len(shape):
                return list(step(indices, values) or ())
            count = whole(shape[len(indices)])
            index, inside = self.size(ir.fresh(INT, "k"), count), list(map(ir.like, values))
            with self.nested() as body:
                following = nest([*indices, index], inside)
            results = list(map(ir.like, values))
            self.emit(
                ir.Loop(index, count, body, list(map(ir.Carry, results, inside, values, following)))
            )
            return results

        return nest([], list(start))


def _snapshot(value: Any) -> Any:
    """A private copy of something from outside the function."""
    if isinstance(value, Tensor):
        raise Refusal(
            "a tensor from outside the function gets no gradient", "pass it as an argument"
        )
    if isinstance(value, np.generic) or (isinstance(value, np.ndarray) and not value.ndim):
        return value.item()
    if isinstance(value, np.ndarray):
        if value.dtype not in dtypes.FROM_NUMPY or value.dtype.kind == "c":
            raise Refusal(f"arrays of {value.dtype} are not supported", "convert it with astype")
        return np.array(value, order="C")
    if isinstance(value, tuple | list):
        return getattr(value, "_make", tuple)(map(_snapshot, value))
    return value
