"""Clipping gradients, and moving parameters to and from one vector."""

from __future__ import annotations

from collections.abc import Iterable

from .._graph.tensor import Tensor
from .._ops.basic import from_host
from .._ops.joining import cat, stack
from ..autograd.grad_mode import no_grad

__all__ = ["clip_grad_norm_", "clip_grad_value_", "parameters_to_vector", "vector_to_parameters"]

Tensors = Tensor | Iterable[Tensor]


def _grads(parameters: Tensors) -> list[Tensor]:
    tensors = [parameters] if isinstance(parameters, Tensor) else parameters
    return [grad for tensor in tensors if (grad := tensor.grad) is not None]


def clip_grad_norm_(
    parameters: Tensors,
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Scale gradients in place to a joint norm of at most `max_norm`. Return the old norm."""
    grads, order = _grads(parameters), float(norm_type)
    if not grads:
        return from_host(0.0).float()
    with no_grad():
        total: Tensor = stack([grad.norm(order).to(grads[0].device) for grad in grads]).norm(order)
        if error_if_nonfinite and not total.isfinite():
            raise RuntimeError(
                f"The total norm of order {order} for gradients from `parameters` is non-finite, "
                "so it cannot be clipped."
            )
        scale = (float(max_norm) / (total + 1e-6)).clamp(max=1.0)
        for grad in grads:
            grad.mul_(scale.to(grad.device))
    return total


def clip_grad_value_(parameters: Tensors, clip_value: float, foreach: bool | None = None) -> None:
    """Clamp each gradient in place to at most `clip_value` in size."""
    with no_grad():
        for grad in _grads(parameters):
            grad.clamp_(-float(clip_value), float(clip_value))


def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    """Return the elements of all the parameters as one new vector."""
    return cat([parameter.reshape(-1) for parameter in parameters])


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    """Point the `.data` of each parameter at its stretch of `vec`."""
    tensors = list(parameters)
    sizes = [tensor.numel() for tensor in tensors]
    parts = vec.detach().narrow(0, 0, sum(sizes)).split(sizes)
    for tensor, part in zip(tensors, parts, strict=True):
        tensor.data = part.view_as(tensor)
