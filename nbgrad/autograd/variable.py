"""`Variable`, for code from before PyTorch merged it with `Tensor`."""

from __future__ import annotations

import warnings
from typing import Any

from .._graph.tensor import Tensor, as_tensor_argument
from .._ops.fields import detach, requires_grad_

__all__ = ["Variable"]


class _AnyTensor(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Tensor)


class Variable(metaclass=_AnyTensor):
    """`Variable(x)` is a new leaf on the memory of `x`. Every tensor counts as an instance."""

    def __new__(cls, data: Tensor, requires_grad: bool = False, volatile: bool = False) -> Any:
        if volatile:
            warnings.warn("volatile has no effect: use `with nbgrad.no_grad():`", stacklevel=2)
        return requires_grad_(detach(as_tensor_argument(data, "Variable", "data")), requires_grad)
