"""Stochastic gradient descent."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from .._graph.tensor import Tensor
from .._ops.basic import filled
from .._ops.fills import update
from .._scalar.expr import Expr
from ._fused import FusedOptimizer, Kernel, check_fit, kernel_of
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

    def _update_group(self, group: dict[str, Any]) -> None:
        lr, decay = float(group["lr"]), float(group["weight_decay"])
        momentum, damped = float(group["momentum"]), 1.0 - float(group["dampening"])
        kernel = _kernel(momentum != 0, decay != 0, group["nesterov"], group["maximize"])
        for param in group["params"]:
            leaf = param._leaf
            if leaf is None or (grad := leaf.grad) is None:
                continue
            if not momentum:
                check_fit("SGD.step", param, (grad,))
                update("SGD.step", kernel, (grad, param, lr, decay), param)
                continue
            state = self.state[param]
            velocity, taken = state.get("momentum_buffer"), damped
            if velocity is None:  # the first gradient is taken whole, by the same kernel
                velocity, taken = filled(param._layout.compact(), 0), 1.0
            check_fit("SGD.step", param, (grad, velocity))
            inputs = (grad, param, velocity, lr, decay, momentum, taken)
            update("SGD.step", kernel, inputs, param, velocity)
            state["momentum_buffer"] = velocity
