"""The usual mistakes in a `Function`, each with its cause and its fix."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from ..._core.errors import DeviceError
from ..._core.layout import Layout


class ContextError(RuntimeError, AttributeError):
    """`ctx` lacks an attribute. It is an AttributeError too, so that `hasattr` works."""


def mixed_styles(function: type, name: str) -> str:
    """A static method wants what `__init__` set."""
    title = function.__name__
    return (
        f"{title} mixes the two styles of Function: `{name}` belongs to an instance, but a static "
        f"forward and {title}.apply() have none. Either pass the value to {title}.apply(x, value) "
        f"and keep it on ctx, or drop @staticmethod and call {title}(value)(x)."
    )


def missing_attribute(function: type, name: str) -> ContextError:
    """Why `ctx.name` is not there."""
    title = function.__name__
    if name in ("register_buffer", "register_parameter", "parameters", "buffers"):
        return ContextError(
            f"{title}: ctx has no {name}(), which is a method of nn.Module. A Function keeps no "
            f"state between calls: hold the tensor in a Module, and pass it to {title}.apply()."
        )
    initialisers = [vars(each).get("__init__") for each in function.__mro__]
    if any(name in each.__code__.co_names for each in initialisers if inspect.isfunction(each)):
        return ContextError(mixed_styles(function, f"self.{name}"))
    return ContextError(f"{title}: ctx has no attribute '{name}'. Set ctx.{name} in forward.")


def bypassed_backward(function: type) -> str:
    """`forward` was called as a plain function."""
    title = function.__name__
    return (
        f"{title}.forward() was called directly on a tensor that requires grad, which bypasses "
        f"{title}.backward(). Call {title}.apply(x), or {title}(...)(x) for the instance style."
    )


def no_backward(function: type) -> NotImplementedError:
    """There is nothing to call."""
    return NotImplementedError(
        f"{function.__name__} has no backward, so no gradient can pass through it. Define "
        "backward(ctx, *grads); or, if forward uses only tensor ops, make it a plain function or "
        "an nn.Module, which needs none."
    )


def check_parameters(function: type, backward: Callable[..., Any], outputs: int) -> None:
    """Raise if `backward` cannot take `ctx` and one gradient per output."""
    signature = inspect.signature(backward)
    try:
        signature.bind(*[None] * (1 + outputs))
    except TypeError:
        raise WrongParameters(
            f"{function.__name__}.backward{signature} has the wrong number of parameters. It must "
            f"take ctx and one gradient for each of forward's {outputs} output(s), tensors or not."
        ) from None


class WrongParameters(RuntimeError, TypeError):
    """Python raises TypeError for this, and PyTorch RuntimeError for its neighbours."""


def wrong_count(function: type, expected: int, got: int) -> RuntimeError:
    """`backward` returned too few or too many."""
    return RuntimeError(
        f"{function.__name__}.backward returned an incorrect number of gradients (expected "
        f"{expected}, got {got}). Return one for each argument of forward, in order, with None "
        "for those that are not tensors or need no gradient."
    )


def invalid_gradient(function: type, position: int, problem: str) -> RuntimeError:
    """One of `backward`'s results is no gradient of its input."""
    return RuntimeError(
        f"{function.__name__}.backward returned an invalid gradient at index {position}: "
        f"{problem}. Return one gradient for each argument of forward, in order, each of that "
        "argument's shape, or None."
    )


def opaque_backward(function: type) -> RuntimeError:
    """A Jacobian-vector product needs the derivative of a backward that has none."""
    return RuntimeError(
        f"This Jacobian-vector product differentiates {function.__name__}.backward, whose result "
        "has no history. Compute it from the incoming gradient with tensor ops; or add a jvp "
        "method, and use func.jvp outside any other forward mode."
    )


def misfit(grad: Layout, wanted: Layout) -> str | None:
    """Why a gradient cannot be summed and cast to its input, if it cannot."""
    if grad.device is not wanted.device:
        return (
            f"it is on {grad.device}, but the input is on {wanted.device} (make it with grad.new_*)"
        )
    pairs = zip(reversed(wanted.shape), reversed(grad.shape), strict=False)
    if wanted.ndim > grad.ndim or any(n not in (1, m) for n, m in pairs):
        return f"got {list(grad.shape)} but expected shape compatible with {list(wanted.shape)}"
    if grad.dtype.is_complex and not wanted.dtype.is_complex:
        return f"it is {grad.dtype}, but the input is real"
    return None


def mixed_devices(function: type, method: str) -> DeviceError:
    """A tensor that was made inside a Function is not where its arguments are."""
    return DeviceError(
        f"{function.__name__}.{method} mixed tensors on cuda:0 and cpu, but expected all tensors "
        "to be on the same device. Make new tensors from an argument x, with x.new_zeros(), "
        "x.new_tensor() or another x.new_*(), so that they are on its device."
    )
