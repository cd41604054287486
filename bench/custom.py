"""Users' own ops: a fused `@elementwise` formula, and the overhead of a Function."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .harness import Case, Job, Section, Target, in_both, measure


def _forward_and_backward(lib: Any, op: Any, size: int) -> Job:
    values, weights = np.random.default_rng(0).uniform(-2, 2, (2, size)).astype("f4")
    x, g = lib.tensor(values, requires_grad=True), lib.tensor(weights)

    def reset() -> None:
        x.grad = None

    def step() -> list[Any]:
        y = op(x)
        y.backward(g)
        return [y, x.grad]

    return Job(step, reset)


def fused_formula(lib: Any) -> Job:
    """Ten operations on 1M float32 elements: one op in nbgrad, and eager ops in PyTorch."""
    maths = math if hasattr(lib, "elementwise") else lib

    def formula(x: Any) -> Any:
        return maths.tanh(1.5 * x + 0.5) * maths.exp(-0.5 * x * x) / (1 + x * x)

    return _forward_and_backward(lib, lib.elementwise(formula) if maths is math else formula, 10**6)


def small_function(lib: Any) -> Job:
    """A Function that saves its input, on 16 elements."""

    class Square(lib.autograd.Function):
        @staticmethod
        def forward(ctx: Any, x: Any) -> Any:
            ctx.save_for_backward(x)
            return x * x

        @staticmethod
        def backward(ctx: Any, g: Any) -> Any:
            (x,) = ctx.saved_tensors
            return 2 * x * g

    return _forward_and_backward(lib, Square.apply, 16)


def run() -> Section:
    """The formula and the Function."""
    fused = measure(Case("@elementwise of ten ops, 1M elements", in_both(fused_formula)))
    small = measure(Case("Function.apply and backward, 16 elements", in_both(small_function)))
    targets = [Target(fused.name, fused.ratio(), 4), Target(small.name, small.ratio(), 1.5)]
    return Section([fused, small], targets)
