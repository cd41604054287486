"""Error functions, gamma functions and their relatives."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from .. import special as functions
from ..expr import Expr, constant, native
from ..op import ScalarOp, pointwise, to_float
from .exponential import POSITIVE, exp, log
from .logic import where
from .parts import sign

real_function = partial(pointwise, to_float, kinds="bif", forms="function method inplace special")

ERF_SLOPE = 2 / math.sqrt(math.pi)


def special_only(**options: Any) -> Callable[[Callable[..., Expr]], ScalarOp]:
    """Define an op that is published in `special` alone."""

    def define(body: Callable[..., Expr]) -> ScalarOp:
        backward = f"Special{body.__name__.title().replace('_', '')}Backward0"
        return real_function(forms="special", backward=backward, **options)(body)

    return define


def normal_density(x: Expr) -> Expr:
    """The density of the standard normal distribution."""
    return exp(-0.5 * x * x) * (1 / math.sqrt(2 * math.pi))


@real_function(reference="sp.erf(x)", dx=lambda g, x: g * ERF_SLOPE * exp(-x * x))
def erf(x: Expr) -> Expr:
    """The error function."""
    return native("erf", x)


@real_function(reference="sp.erfc(x)", dx=lambda g, x: g * -ERF_SLOPE * exp(-x * x))
def erfc(x: Expr) -> Expr:
    """`1 - erf(input)`, accurate for large inputs."""
    return native("erfc", x)


@real_function(
    reference="sp.erfinv(x)",
    domain=(-0.9, 0.9),
    dx=lambda g, x: g * exp(erfinv(x) ** 2) / ERF_SLOPE,
)
def erfinv(x: Expr) -> Expr:
    """The inverse of `erf`."""
    return native(functions.erfinv, x)


@special_only(
    reference="sp.erfcx(x)", domain=(-1, 4), dx=lambda g, x, out: g * (2 * x * out - ERF_SLOPE)
)
def erfcx(x: Expr) -> Expr:
    """`exp(input ** 2) * erfc(input)`, without overflow."""
    return native(functions.erfcx, x)


@special_only(reference="sp.ndtr(x)", saves_copies=True, dx=lambda g, x: g * normal_density(x))
def ndtr(x: Expr) -> Expr:
    """The distribution function of the standard normal distribution."""
    return 0.5 * erfc(x * -math.sqrt(0.5))


@special_only(reference="sp.ndtri(x)", domain=(0.1, 0.9), dx=lambda g, out: g / normal_density(out))
def ndtri(x: Expr) -> Expr:
    """The inverse of `ndtr`."""
    return native(functions.ndtri, x)


@special_only(
    reference="sp.log_ndtr(x)",
    dx=lambda g, x: g * math.sqrt(2 / math.pi) / erfcx(x * -math.sqrt(0.5)),
)
def log_ndtr(x: Expr) -> Expr:
    """`log(ndtr(input))`, accurate far into the lower tail."""
    return native(functions.log_ndtr, x)


@real_function(
    reference="sp.gammaln(x)",
    aliases="special.gammaln",
    domain=POSITIVE,
    forms="function method inplace",
    dx=lambda g, x: g * digamma(x),
)
def lgamma(x: Expr) -> Expr:
    """The logarithm of the absolute value of the gamma function."""
    return native("lgamma", x)


@real_function(
    kinds="if",
    reference="sp.multigammaln(x, p)",
    domain=(1.2, 5),
    aliases="special.multigammaln",
    forms="function method inplace",
)
def mvlgamma(x: Expr, p: int) -> Expr:
    """The logarithm of the gamma function of dimension `p`."""
    if p < 1:
        raise RuntimeError("p has to be greater than or equal to 1")
    total = lgamma(x) + p * (p - 1) * math.log(math.pi) / 4
    for k in range(1, p):
        total = total + lgamma(x - k / 2)
    return total


@real_function(
    reference="sp.digamma(x)",
    aliases="special.psi",
    domain=POSITIVE,
    dx=lambda g, x: g * polygamma(x, 1),
)
def digamma(x: Expr) -> Expr:
    """The derivative of `lgamma`."""
    return native(functions.digamma, x)


@real_function(
    reference="sp.polygamma(n, x)",
    domain=(0.7, 4),
    forms="method inplace",
    dx=lambda g, x, n: g * polygamma(x, n + 1),
)
def polygamma(x: Expr, n: int) -> Expr:
    """The `n`-th derivative of `digamma`."""
    if n < 0:
        raise RuntimeError("polygamma(n, x) does not support negative n.")
    return native(functions.polygamma, constant(n, x.dtype), x)


@special_only(
    reference="sp.zeta(x, y)",
    domain=(1.5, 4),
    overloads={"x": "SpecialZetaBackward1", "y": "SpecialZetaBackward2"},
    dy=lambda g, x, y: -g * x * zeta(x + 1, y),
)
def zeta(x: Expr, y: Expr) -> Expr:
    """The sum of `(other + k) ** -input` over k from 0. Only `other` has a gradient."""
    return native(functions.zeta, x, y)


@special_only(reference="sp.entr(x)", domain=POSITIVE, dx=lambda g, x: -g * (1 + log(x)))
def entr(x: Expr) -> Expr:
    """`-input * log(input)`: 0 at 0, and minus infinity below."""
    return where(x < 0, -math.inf, where(x == 0, 0, -x * log(x)))


@real_function(reference="sp.i0(x)", dx=lambda g, x: g * i1(x))
def i0(x: Expr) -> Expr:
    """The modified Bessel function of the first kind, of order 0."""
    return native(functions.i0, x)


def _over_x(value: Expr, x: Expr) -> Expr:
    """`value / x` for a value that tends to x / 2 at zero."""
    return where(x == 0, 0.5, value / where(x == 0, 1, x))


@special_only(reference="sp.i1(x)", dx=lambda g, x, out: g * (i0(x) - _over_x(out, x)))
def i1(x: Expr) -> Expr:
    """The modified Bessel function of the first kind, of order 1."""
    return native(functions.i1, x)


@special_only(reference="sp.i0e(x)", dx=lambda g, x, out: g * (i1e(x) - sign(x) * out))
def i0e(x: Expr) -> Expr:
    """`exp(-abs(input)) * i0(input)`."""
    return native(functions.i0e, x)


@special_only(
    reference="sp.i1e(x)", dx=lambda g, x, out: g * (i0e(x) - sign(x) * out - _over_x(out, x))
)
def i1e(x: Expr) -> Expr:
    """`exp(-abs(input)) * i1(input)`."""
    return native(functions.i1e, x)
