"""Stochastic gradient descent."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from .._graph.tensor import Tensor
from .._scalar.expr import Expr
from ._fused import FusedOptimizer, Kernel, kernel_of
from .optimizer import Params

__all__ = ["SGD"]


@functools.cache
def _kernel(has_momentum: bool, decays: bool, nesterov: bool, maximize: bool) -> Kernel:
    def rule(values: Sequence[Expr], lr: Expr, decay: Expr, *momentum: Expr) -> list[Expr]:
        grad, param = values[:2]
        grad = -grad if maximize else grad
        grad = grad + decay * param if decays else grad
        if not has_momentum:
            return [param - lr * grad]
        kept, taken = momentum
        velocity = kept * values[2] + taken * grad
        return [param - lr * (grad + kept * velocity if nesterov else velocity), velocity]

    return kernel_of(rule, 2 + has_momentum)


class SGD(FusedOptimizer):
    """Gradient descent, with optional momentum and weight decay.

    `foreach` and `fused` have no effect: a step is always one kernel for each parameter.
    """

    _state_tensors = ("momentum_buffer",)
    _non_negative = ("lr", "momentum", "weight_decay")

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        defaults = {
            "lr": lr,
            "momentum": momentum,
            "dampening": dampening,
            "weight_decay": weight_decay,
            "nesterov": nesterov,
            "maximize": maximize,
            "foreach": foreach,
            "differentiable": differentiable,
            "fused": fused,
        }
        super().__init__(params, defaults)

    def _check_settings(self, group: dict[str, Any]) -> None:
        super()._check_settings(group)
        if group["nesterov"] and (group["momentum"] <= 0 or group["dampening"] != 0):
            raise ValueError("Nesterov momentum requires a momentum and zero dampening")

    def _recipe(self, group: dict[str, Any], state: dict[str, Any]) -> tuple[Any, ...]:
        lr, decay = float(group["lr"]), float(group["weight_decay"])
        momentum = float(group["momentum"])
        kernel = _kernel(momentum != 0, decay != 0, group["nesterov"], group["maximize"])
        if not momentum:
            return kernel, (), lr, decay
        is_first = state.get("momentum_buffer") is None  # the first gradient is taken whole
        taken = 1.0 if is_first else 1.0 - float(group["dampening"])
        return kernel, self._state_tensors, lr, decay, momentum, taken
