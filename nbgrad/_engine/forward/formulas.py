"""Tangents from backward's rules.

A rule is linear in the incoming gradient, so its own gradient with respect to that is its
transpose, which pushes a tangent forward. That holds for complex values too.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ..._core.state import local
from ..._graph.history import edge_of, leaf_of
from ..._graph.record import needs_grad
from ..._graph.tensor import Tensor, detached
from ..._ops.basic import clone, filled
from ..._ops.pointwise.apply import run_plan
from ..._ops.pointwise.plan import Plan, plan_for_formula
from ..._scalar.formula import RESULT, Formula
from ..run import Backward
from .buffers import suspended

Tangents = Sequence[Tensor | None]


def total(terms: Sequence[Tensor | None]) -> Tensor | None:
    """The sum of the terms that there are."""
    found = [term for term in terms if term is not None]
    return sum(found[1:], found[0]) if found else None


def _evaluate(formula: Formula, operands: Sequence[Any]) -> Tensor:
    return run_plan(plan_for_formula(formula, operands), operands)


def of_elementwise(
    plan: Plan, operands: Sequence[Any], tangents: Tangents, result: Tensor | None
) -> Tensor | None:
    """The tangent of a plan's result, perhaps not yet broadcast, in memory of its own.

    With no `result`, the op is about to overwrite an operand.
    """
    if not plan.layout.dtype.differentiable:
        return None
    if any(map(needs_grad, (*operands, *tangents))):  # what is saved must outlast later writes
        tangents = [None if each is None else clone(each) for each in tangents]
        if result is None:
            operands = [clone(each) if isinstance(each, Tensor) else each for each in operands]
    terms = []
    for position, tangent in enumerate(tangents):
        if tangent is None:
            continue
        gradient, reads = plan.formula.gradient(position)
        if result is None and RESULT in reads:
            result = _evaluate(plan.formula, operands)
        values = [result if k == RESULT else operands[k] for k in reads]
        formula, uses = gradient.gradient(0)
        if 0 in uses:
            raise NotImplementedError(
                f"{plan.formula.name} has no forward mode: its derivative is not linear in the "
                "incoming gradient."
            )
        inputs = [tangent, *(values[k - 1] for k in uses)]
        terms.append(_evaluate(formula, inputs))
    return total(terms)


def of_rule(
    result: Tensor, tangent: Tensor, rule: Callable[..., Tensor], args: Sequence[Any]
) -> Tensor | None:
    """The part of the tangent of `result` that comes through one rule of `record`."""
    records = any(map(needs_grad, (tangent, *args)))
    if records:
        tangent = clone(tangent)
    else:
        args = [detached(each) if isinstance(each, Tensor) else each for each in args]
    dummy = filled(result._layout.compact(), 0)
    leaf = dummy._edge = leaf_of(dummy)
    with suspended(grad_enabled=True):
        edge = edge_of(rule(dummy, *args))
        if edge is None:
            return None
        local.state.grad_enabled = records
        run = Backward("jvp", True, records)
        run.run([(edge, tangent)], [leaf])
    return run.reached[0][1] if run.reached else None
