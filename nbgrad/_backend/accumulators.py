"""What a reduction accumulates, on any device."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .._core import dtypes
from .._scalar.expr import Expr, constant, native
from .._scalar.op import cast
from .._scalar.ops.logic import isnan, where

_WIDE = {"b": dtypes.int64, "i": dtypes.int64, "f": dtypes.float64, "c": dtypes.complex128}


def _flip_negatives(bits: Expr) -> Expr:
    """Turns a float's bits into an integer that sorts as the float does, and back."""
    return where(bits < 0, bits ^ int(np.iinfo(bits.dtype.numpy).max), bits)


def accumulator(reducer: str, value: Expr) -> tuple[Expr, Expr, Callable[[Expr], Expr]]:
    """What to accumulate, what to start from, and how to read a total."""
    if reducer in ("sum", "prod"):
        wide = _WIDE[value.kind]
        return cast(value, wide), constant(reducer == "prod", wide), lambda total: total
    # Extremes are taken over integers, which vectorise and can let NaN win.
    integer = dtypes.FROM_NUMPY[np.dtype(f"i{value.dtype.itemsize}")]
    integer = value.dtype if value.kind == "i" else integer
    loser, winner = int(np.iinfo(integer.numpy).min), int(np.iinfo(integer.numpy).max)
    if reducer == "min":
        loser, winner = winner, loser
    if value.kind == "b":
        return cast(value, integer), constant(reducer == "min", integer), lambda total: total != 0
    if value.kind == "i":
        return value, constant(loser, integer), lambda total: total
    key = where(isnan(value), winner, _flip_negatives(native("reinterpret", value, dtype=integer)))
    return (
        key,
        constant(loser, integer),
        lambda total: native("reinterpret", _flip_negatives(total), dtype=value.dtype),
    )
