"""Half-precision floats in a kernel, which holds their bits as an int16.

Nothing is computed on those bits: an op widens its operands to float32, and rounds its result.
"""

from __future__ import annotations

from .._core import dtypes
from .._core.dtypes import dtype
from .._core.floats import QUIET_BFLOAT16
from .expr import Expr, constant, native, predicate


def _word(number: int) -> Expr:
    return constant(number, dtypes.int32)


def to_float32(x: Expr) -> Expr:
    """The same value as a float32."""
    bits = native("reinterpret", x, dtype=dtypes.int16)
    if x.dtype is dtypes.float16:
        return native("from_float16", bits, dtype=dtypes.float32)
    # A bfloat16 is the upper half of a float32.
    upper = native("shift_left", native("cast", bits, dtype=dtypes.int32), _word(16))
    return native("reinterpret", upper, dtype=dtypes.float32)


def from_float32(x: Expr, to: dtype) -> Expr:
    """The nearest half-precision value. Ties go to the even one."""
    if to is dtypes.float16:
        return native("reinterpret", native("to_float16", x, dtype=dtypes.int16), dtype=to)
    bits = native("reinterpret", x, dtype=dtypes.int32)
    # A choice of two sums takes one instruction fewer on AVX-512 than adding the odd bit does.
    is_odd = predicate("ne", native("and", bits, _word(1 << 16)), _word(0))
    rounded = native("select", is_odd, bits + 0x8000, bits + 0x7FFF)
    nearest = native("shift_right", rounded, _word(16))
    nearest = native("select", predicate("ne", x, x), _word(QUIET_BFLOAT16), nearest)
    return native("reinterpret", native("cast", nearest, dtype=dtypes.int16), dtype=to)
