"""The Numba source of CPU kernels. `runtime/table.py` describes the frame that they read."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from ..._core import dtypes
from ..._scalar import expr as expressions
from ..._scalar.expr import Expr, printed_operands, walk
from ..._scalar.loop import WhileLoop
from ..._scalar.ops.parts import abs as magnitude
from ..._scalar.printer import Printer, indent, numpy_type, stored
from .machine_code.object_code import converts_float16, vector_bytes
from .trig_limit import TRIG_LIMIT

# How a kernel finds an operand's value.
UNIT, ZERO, NUMBER, COUNT = "unit", "zero", "number", "count"

BLOCK = 2048  # elements per partial sum, and per check for huge angles
SHORT_ROW = 16  # a row with fewer elements than this needs narrow vectors
_FEW_LINES = 8
_ITERATIONS = 32  # a guess at how many iterations a loop in an element's formula makes

_VECTORISED = {"exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "tanh", "sigmoid", "pow"}
_VECTORISED |= {"sin", "cos", "erf", "erfc", "normal_cdf"}
_INTRINSICS = {"select", "truncate", "ordinal", "floor", "ceil", "trunc", "rint", "sqrt", "fmod"}
_HEADER = f"""import math
import numpy as np
from {__package__}.runtime.intrinsics import *
"""


def cost_of(values: Sequence[Expr]) -> float:
    """Roughly how many additions one element takes."""
    return _cost_of(tuple(values))


@functools.lru_cache(4096)
def _cost_of(values: tuple[Expr, ...]) -> float:
    natives = [e for e in walk(values, printed_operands) if e.expansion is None]
    costly = sum(e.op in _VECTORISED or e.op in ("div", "sqrt") or callable(e.op) for e in natives)
    loops = sum(_ITERATIONS * cost_of(e.op.updates) for e in natives if isinstance(e.op, WhileLoop))
    return 1 + len(natives) // 8 + 4 * costly + loops


class Generated:
    """A routine as lines of source. They may not assign to `frame`, `row` or `i`.

    is_serial: whether it must not run on several threads at once.
    """

    def __init__(
        self, name: str, parameters: str, lines: Sequence[str], is_serial: bool = False
    ) -> None:
        self.__name__, self.parameters, self.lines = name, parameters.split(), lines
        self.is_serial = is_serial


def imported(function: Callable[..., Any]) -> tuple[str, str]:
    """A name for a plain function, and the line that defines it."""
    alias = f"{function.__module__.rpartition('.')[2]}_{function.__name__}"
    where = f"{function.__module__!r}, {function.__name__!r}"
    return alias, f"{alias} = jitable({where})"


def wrap(body: Sequence[str], definitions: Sequence[str] = (), parameters: str = "frame") -> str:
    """A whole module around the lines of a kernel."""
    return "\n".join([_HEADER, *definitions, f"def kernel({parameters}):", *indent(body), ""])


def for_each_matrix(lines: Sequence[str]) -> str:
    """A kernel that runs some lines for each `row` and `i`, and whose loops stay as they are."""
    inner = ["for i in range(frame[0]):", *indent(lines)]
    return wrap(["as_written()", "for row in range(frame[1]):", *indent(inner)])


def row_start(operand: int) -> str:
    """Source for an operand's value at the start of the current row."""
    return f"frame[{2 + 3 * operand}] + row * frame[{3 + 3 * operand}]"


def _element(like: Expr) -> str:
    return f"np.{stored(like.dtype)}"


def _pointer(operand: int, like: Expr) -> str:
    return f"pointer({row_start(operand)}, {_element(like)})"


def _number(word: str, like: Expr) -> str:
    return f"{numpy_type(like)}({f'reinterpret({word}, np.float64)' if like.kind == 'f' else word})"


class _Kernel:
    """The parts that maps and reductions have in common."""

    def __init__(self, inputs: Sequence[tuple[Expr, str]], values: Sequence[Expr]) -> None:
        self.values = values
        self.printer = Printer(self._spell, '@register_jitable(error_model="numpy")')
        self.definitions: dict[str, None] = {}
        self.wide_angles = self.widens = self.has_totals = self.maps_halves = False
        self.once, self.per_row, self.loads = ["n = frame[0]"], [], []
        self.names = {symbol: f"x{k}" for k, (symbol, _) in enumerate(inputs)}
        for k, (symbol, how) in enumerate(inputs):
            if how == NUMBER:
                self.once.append(f"x{k} = {_number(f'frame[{2 + 3 * k}]', symbol)}")
            elif how == COUNT:
                self.per_row.append(f"p{k}, step{k} = {row_start(k)}, frame[{4 + 3 * k}]")
                self.loads.append(f"x{k} = p{k} + i * step{k}")
            else:
                self.per_row.append(f"p{k} = {_pointer(k, symbol)}")
                test = " != 0" * (symbol.kind == "b")
                if how == ZERO:
                    self.per_row.append(f"x{k} = p{k}[0]{test}")
                else:
                    self.loads.append(f"x{k} = p{k}[i]{test}")

    def _spell(self, expr: Expr) -> str:
        name, slots = expr.op, [f"{{{k}}}" for k in range(len(expr.args))]
        if callable(name):
            alias, definition = imported(name)
            self.definitions[definition] = None
            wide = "np.float64" if expr.kind == "f" else "np.int64"
            return f"{numpy_type(expr)}({alias}({', '.join(f'{wide}({s})' for s in slots)}))"
        arguments = ", ".join(slots)
        if name == "reinterpret":
            return f"reinterpret({arguments}, {numpy_type(expr)})"
        if expr.kind == "c" and name != "select":
            return f"np.{'arc' + name[1:] if name.startswith('a') else name}({arguments})"
        if name in _INTRINSICS:
            return f"{name}({arguments})"
        if name in ("from_float16", "to_float16"):
            self.definitions[f"from {__package__}.maths import float16"] = None
            return f"float16.{name}{'' if converts_float16() else '_in_software'}({arguments})"
        if name in _VECTORISED:
            self.definitions[f"from {__package__} import maths"] = None
            prefix = "wide_" if self.wide_angles and name in ("sin", "cos") else ""
            return f"maths.{prefix}{name}({arguments})"
        return f"{numpy_type(expr)}(math.{name}({arguments}))"

    def _loop(self, span: str, values: Sequence[Expr], uses: Sequence[str]) -> list[str]:
        lines, results = self.printer.assign(values, self.names)
        ends = [use.format(result) for use, result in zip(uses, results, strict=True)]
        if not self.wide_angles:
            ends += self._hints(lines)
        return [f"for i in range({span}):", *indent([*self.loads, *lines, *ends])]

    def _hints(self, lines: Sequence[str]) -> list[str]:
        """The last statements of a loop, which tell LLVM how to vectorise it."""
        hints, polynomials = ["independent()"], sum("maths." in line for line in lines)
        widens = self.widens and len(lines) > 1
        if widens:  # LLVM would fit the float64s in one register, and half fill the others
            hints.append(f"vectorise({vector_bytes() // 4})")
        # A polynomial is a long chain of instructions that each wait for the one before, so it
        # needs several vectors at once. Many polynomials would then run out of registers.
        if 0 < polynomials <= 4:
            hints.append(f"interleave({4 if polynomials == 1 and not widens else 2})")
            # Converting half precision makes the chain longer. Only AVX-512 has registers to spare.
            if self.maps_halves and vector_bytes() == 64:
                hints.append("vectorise(32)")
        elif len(lines) <= _FEW_LINES and (widens or not self.has_totals):
            hints.append("interleave(2)")  # more takes longer to compile, and is no faster
        return hints

    def source(
        self, uses: Sequence[str], before: Sequence[str] = (), after: Sequence[str] = ()
    ) -> str:
        """The module. Each of `uses` consumes one value; `before` and `after` frame a block."""
        natives = walk(self.values, printed_operands)
        angles = [e.args[0] for e in natives if e.op in ("sin", "cos") and e.kind == "f"]
        if any(isinstance(e.op, WhileLoop) for e in natives):  # no vector lanes are there to lose
            angles, self.wide_angles = [], True
        span = "start, stop" if angles or before else "n"
        row = self._loop(span, self.values, uses)
        if angles:
            # The vectorised sine and cosine stop at a limit, so look at a block's angles first.
            tests = [magnitude(x) > TRIG_LIMIT[8 * x.dtype.itemsize] for x in angles]
            self.wide_angles = True
            row = [
                "wide = False",
                *self._loop(span, tests, ["wide |= {}"] * len(tests)),
                *["if wide:", *indent(self._loop(span, self.values, uses))],
                *["else:", *indent(row)],
            ]
        if span != "n":
            block = [f"stop = min(start + {BLOCK}, n)", *before, *row, *after]
            row = [f"for start in range(0, n, {BLOCK}):", *indent(block)]
        body = [*self.once, "for row in range(frame[1]):", *indent([*self.per_row, *row])]
        return wrap(body, [*self.definitions, *self.printer.constants])


def _combine(reducer: str, value: Expr, a: str, b: str) -> str:
    if reducer in ("max", "min"):
        return f"select({a} {'>' if reducer == 'max' else '<'} {b}, {a}, {b})"
    if value.kind == "f":
        return f"{'add' if reducer == 'sum' else 'multiply'}_in_any_order({a}, {b})"
    return f"{a} {'+' if reducer == 'sum' else '*'} {b}"


def _is_widened(value: Expr) -> bool:
    while value.expansion is not None:
        value = value.expansion
    return value.op == "cast" and (value.args[0].dtype.itemsize, value.dtype.itemsize) == (4, 8)


def _may_keep(value: Expr, old: Expr) -> bool:
    """Whether some choice within a value picks an element's old value."""
    natives = walk([value], printed_operands)
    return any(e.op == "select" and any(old is each for each in e.args[1:]) for e in natives)


def _stored(value: Expr) -> str:
    return "np.uint8({})" if value.kind == "b" else "{}"


@functools.lru_cache(4096)
def loop_source(
    inputs: tuple[tuple[Expr, str], ...],
    stores: tuple[tuple[Expr, int], ...],
    totals: tuple[tuple[Expr, int, str, Expr, bool], ...] = (),
    short_rows: bool = False,
) -> str:
    """A kernel that stores values in operands, which may be inputs, and combines others into them.

    A total has a value, an operand, a reducer, a start, and whether a row has just one total.
    Operands must be the same elements or apart.
    """
    written = [*stores, *(each[:2] for each in totals)]
    kernel = _Kernel(inputs, [value for value, _ in written])
    kernel.has_totals = bool(totals)
    kernel.widens = not short_rows and any(_is_widened(value) for value, *_ in totals)
    kernel.maps_halves = not (short_rows or totals) and all(x.dtype.is_half for x, _ in stores)
    for value, k in written:
        if k >= len(inputs):
            kernel.per_row.append(f"p{k} = {_pointer(k, value)}")
    uses, before, after = [], [], []
    for value, k in stores:
        # LLVM would store only the elements that change, which is several times as slow on some
        # processors. It cannot see that the shift gives zero.
        hidden = k < len(inputs) and _may_keep(value, inputs[k][0])
        uses.append(f"p{k}[i{' + (n >> 62)' * hidden}] = {_stored(value)}")
    for value, k, reducer, start, along_row in totals:
        total = f"total{k}" if along_row else f"p{k}[i]"
        uses.append(f"{total} = {_combine(reducer, value, total, '{0}')}")
        if along_row:
            before.append(f"{total} = {kernel.printer.constant(start)}")
            after.append(f"p{k}[0] = {_combine(reducer, value, f'p{k}[0]', total)}")
    return kernel.source(uses, before, after)


def scalar_source(inputs: Sequence[tuple[Expr, str]], stores: Sequence[tuple[Expr, int]]) -> str:
    """`loop_source` for single elements, with a frame of one word for each operand."""
    kernel = _Kernel([], [])
    kernel.wide_angles = True
    names, loads = {symbol: f"x{k}" for k, (symbol, _) in enumerate(inputs)}, []
    for k, (symbol, how) in enumerate(inputs):
        held = f"load(frame, {k}, {_element(symbol)}){' != 0' * (symbol.kind == 'b')}"
        loads.append(f"x{k} = {held if how == UNIT else _number(f'frame[{k}]', symbol)}")
    lines, results = kernel.printer.assign([value for value, _ in stores], names)
    for (value, k), result in zip(stores, results, strict=True):
        lines.append(f"store(frame, {k}, {_element(value)}, {_stored(value).format(result)})")
    return wrap(loads + lines, [*kernel.definitions, *kernel.printer.constants])


def move_source(kind: str, dtype: dtypes.dtype, indexed: bool, whole_rows: bool) -> str:
    """A gather or scatter. Its operands are a region's start, its index, and the dense side."""
    if kind == "scatter_add":
        element = f"np.{stored(dtype)}"
    else:
        element = "np.complex128" if dtype.itemsize == 16 else f"np.int{8 * dtype.itemsize}"
    per_row = [f"far, index, near = {', '.join(map(row_start, range(3)))}"]
    if whole_rows:
        per_row += ["far += pointer(index, np.int64)[0]"] * indexed
        far, near = f"pointer(far, {element})[i]", f"pointer(near, {element})[i]"
    else:
        jump = " + pointer(index + i * index_step, np.int64)[0]" * indexed
        far = f"pointer(far + i * far_step{jump}, {element})[0]"
        near = f"pointer(near + i * near_step, {element})[0]"
    assign = "=" if kind == "scatter" else "|=" if dtype.kind == "b" else "+="
    move = f"{near} = {far}" if kind == "gather" else f"{far} {assign} {near}"
    moves, definitions = [move], list[str]()
    if kind == "scatter_add" and dtype.is_half:
        old, term = (expressions.symbol(name, dtype) for name in ("old", "term"))
        kernel = _Kernel([], [])
        lines, (total,) = kernel.printer.assign([old + term], {old: "old", term: "term"})
        moves = [f"old, term = {far}, {near}", *lines, f"{far} = {total}"]
        definitions = [*kernel.definitions, *kernel.printer.constants]
    return wrap(
        [
            "n, far_step, index_step, near_step = frame[0], frame[4], frame[7], frame[10]",
            "for row in range(frame[1]):",
            *indent([*per_row, "for i in range(n):", *indent(moves)]),
        ],
        definitions,
    )
