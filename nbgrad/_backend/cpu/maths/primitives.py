"""The bridge from formulas over `Real` to functions that nopython code can call."""

import functools
from collections.abc import Callable
from typing import Any

from numba import types
from numba.extending import intrinsic

from .values import Real


def inlined(formula: Callable[..., Real]) -> Any:
    """Make `formula` a Numba intrinsic over floats. Mixed widths are promoted to the widest."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return formula(*(Real(builder, argument) for argument in arguments)).llvm

    def typer(typing_context: Any, *argument_types: Any) -> Any:
        if not all(isinstance(each, types.Float) for each in argument_types):
            return None
        widest = max(argument_types)
        return widest(*[widest] * len(argument_types)), emit

    # Numba binds a call against the typer's own parameters, so *args will not do.
    fixed_arity: dict[int, Callable[..., Any]] = {
        1: lambda context, x: typer(context, x),
        2: lambda context, x, y: typer(context, x, y),
        3: lambda context, x, y, z: typer(context, x, y, z),
    }
    definition = fixed_arity[formula.__code__.co_argcount]
    functools.update_wrapper(definition, formula)
    del definition.__wrapped__  # type: ignore[attr-defined]
    function = intrinsic(definition)
    function.formula = formula  # for callers whose values are vectors
    return function


@inlined
def fma(a: Real, b: Real, c: Real) -> Real:
    """Return a * b + c, rounded once."""
    return a.fma(b, c)


def _bitcast(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.bitcast(arguments[0], context.get_value_type(signature.return_type))


@intrinsic
def float_bits(typing_context: Any, x: Any) -> Any:
    """Reinterpret a float32 as an int32, or a float64 as an int64."""
    result: Any = {types.float32: types.int32, types.float64: types.int64}.get(x)
    return None if result is None else (result(x), _bitcast)


@intrinsic
def bits_float(typing_context: Any, bits: Any) -> Any:
    """Reinterpret a 32-bit integer as a float32, or a 64-bit integer as a float64.

    Numba widens integer arithmetic to 64 bits: cast back with `int32` to get a float32.
    """
    if bits in (types.int32, types.uint32):
        return types.float32(bits), _bitcast
    return (types.float64(bits), _bitcast) if bits in (types.int64, types.uint64) else None
