"""Rounding. The gradient of a step is zero."""

from __future__ import annotations

from ..expr import Expr, native
from ..op import pointwise


def _whole(name: str, x: Expr) -> Expr:
    return native(name, x) if x.kind == "f" else x


@pointwise(kinds="if", reference="np.floor(x)", dx=lambda: 0)
def floor(x: Expr) -> Expr:
    """Round down."""
    return _whole("floor", x)


@pointwise(kinds="if", reference="np.ceil(x)", dx=lambda: 0)
def ceil(x: Expr) -> Expr:
    """Round up."""
    return _whole("ceil", x)


@pointwise(kinds="if", reference="np.trunc(x)", aliases="fix", dx=lambda: 0)
def trunc(x: Expr) -> Expr:
    """Round towards zero."""
    return _whole("trunc", x)


@pointwise(
    kinds="if",
    reference="np.round(x, decimals)",
    aliases="special.round",
    overloads={"decimals": "RoundBackward1"},
    dx=lambda: 0,
)
def round(x: Expr, *, decimals: int = 0) -> Expr:
    """Round to `decimals` places, with halves going to the even neighbour."""
    if not decimals:
        return _whole("rint", x)
    if x.kind != "f":
        raise NotImplementedError(f'"round" with decimals is not implemented for {x.dtype}')
    scale = 10.0 ** min(abs(decimals), 308)
    return round(x * scale) / scale if decimals > 0 else round(x / scale) * scale


@pointwise(kinds="f", reference="x - np.trunc(x)", dx=lambda g: g)
def frac(x: Expr) -> Expr:
    """The fractional part, with the sign of `input`."""
    return x - trunc(x)
