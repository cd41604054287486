"""Index arithmetic, folded as it is built, and its linear form."""

from __future__ import annotations

from collections.abc import Mapping

from .._scalar.expr import Expr, constant, native
from .ir import INT

Form = dict[Expr, int]  # the coefficient of each term; that of ONE is the constant


def whole(value: Expr | int) -> Expr:
    """An integer as an expression. It wraps round as the compiled code would."""
    return value if isinstance(value, Expr) else constant((value + 2**63) % 2**64 - 2**63, INT)


ZERO, ONE = whole(0), whole(1)


def plus(a: Expr | int, b: Expr | int) -> Expr:
    """`a + b`."""
    a, b = whole(a), whole(b)
    if a.value is not None and b.value is not None:
        return whole(a.value + b.value)
    return b if a is ZERO else a if b is ZERO else native("add", a, b)


def minus(a: Expr | int, b: Expr | int) -> Expr:
    """`a - b`."""
    a, b = whole(a), whole(b)
    if b.value is not None:
        return plus(a, -b.value)
    return ZERO if a is b else native("sub", a, b)


def times(a: Expr | int, b: Expr | int) -> Expr:
    """`a * b`."""
    a, b = whole(a), whole(b)
    if a.value is not None and b.value is not None:
        return whole(a.value * b.value)
    if a is ZERO or b is ZERO:
        return ZERO
    return b if a is ONE else a if b is ONE else native("mul", a, b)


def bare(expr: Expr) -> Expr:
    """The native operation that an op stands for."""
    while expr.expansion is not None:
        expr = expr.expansion
    return expr


def combined(a: Form, b: Form, factor: int) -> Form:
    """`a + factor * b`."""
    total = {term: a.get(term, 0) + factor * b.get(term, 0) for term in {**a, **b}}
    return {term: each for term, each in total.items() if each}


def linear(expr: Expr, known: Mapping[Expr, Form]) -> Form:
    """An integer as a sum of multiples of terms. `known` has the forms of some symbols."""
    expr = bare(expr)
    if expr in known:
        return known[expr]
    if expr.value is not None:
        return {ONE: expr.value} if expr.value else {}
    if expr.op == "neg":
        return combined({}, linear(expr.args[0], known), -1)
    if expr.op in ("add", "sub", "mul"):
        a, b = (linear(each, known) for each in expr.args)
        if expr.op != "mul":
            return combined(a, b, 1 if expr.op == "add" else -1)
        for factor, other in ((a, b), (b, a)):
            if all(term is ONE for term in factor):
                return combined({}, other, factor.get(ONE, 0))
    return {expr: 1}
