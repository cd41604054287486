"""NumPy's functions, called on tensors.

Without a gradient NumPy computes, as it does on PyTorch's tensors. With one, a function that is
listed here runs as nbgrad's op. Any other asks for an array, which such a tensor refuses.
"""

from __future__ import annotations

import functools
import inspect
import math
import opcode
import sys
from collections.abc import Callable, Iterable
from types import FrameType
from typing import Any

import numpy as np

from .._core import dtypes
from .._graph.record import needs_grad
from .._graph.tensor import Tensor, detached
from .basic import from_host
from .interop import __array_wrap__
from .publish import NAMESPACES, method

_OPS = NAMESPACES["function"]
# The method that `array OP tensor` means, by the ufunc that NumPy turns it into.
_REFLECTED = {
    getattr(np, ufunc): f"__{name}__"
    for ufunc, name in (
        pair.split(":")
        for pair in """add:radd subtract:rsub multiply:rmul divide:rtruediv floor_divide:rfloordiv
        remainder:rmod power:rpow bitwise_and:rand bitwise_or:ror bitwise_xor:rxor
        left_shift:rlshift right_shift:rrshift less:gt less_equal:ge greater:lt greater_equal:le
        equal:eq not_equal:ne""".split()
    )
}
_OPERATORS = {
    code for name, code in opcode.opmap.items() if name.startswith(("BINARY", "INPLACE", "COMPARE"))
}
_UFUNCS = {
    getattr(np, name.partition(":")[0]): name.rpartition(":")[2]
    for name in """add subtract multiply divide floor_divide remainder fmod negative positive
    power:pow float_power square sqrt reciprocal absolute fabs:abs sign:sgn conjugate:conj_physical
    exp exp2 expm1 log log2 log10 log1p logaddexp logaddexp2 sin cos tan arcsin arccos arctan
    arctan2 hypot sinh cosh tanh arcsinh arccosh arctanh deg2rad rad2deg radians:deg2rad
    degrees:rad2deg floor ceil trunc rint:round maximum minimum fmax fmin copysign heaviside
    matmul""".split()
}
# What these return has no gradient, so they may see the values.
_BLIND = {
    getattr(np, name)
    for name in """less less_equal greater greater_equal equal not_equal isnan isinf isfinite
    signbit logical_and logical_or logical_xor logical_not allclose isclose array_equal array_equiv
    argsort count_nonzero iscomplexobj isrealobj zeros_like ones_like empty_like""".split()
}


def _is_tracked(values: Iterable[Any]) -> bool:
    return any(
        any(map(needs_grad, each)) if isinstance(each, list | tuple) else needs_grad(each)
        for each in values
    )


def _untracked(value: Any) -> Any:
    return detached(value) if isinstance(value, Tensor) else value


def _operands(values: Iterable[Any], numbers: bool = False) -> list[Any]:
    """Tensors for array-like values, beside the tensors among them. `numbers` stay if asked."""
    values = list(values)
    place = next((x._layout.device for x in values if isinstance(x, Tensor)), None)
    kept = (Tensor, int, float, complex, np.generic, type(None)) if numbers else Tensor
    return [x if isinstance(x, kept) else from_host(x).to(place) for x in values]


def _promoted(values: Iterable[Any]) -> list[Tensor]:
    tensors = _operands(values)
    common = functools.reduce(dtypes.promote_types, (each._layout.dtype for each in tensors))
    return [each.to(common) for each in tensors]


def _op_for(ufunc: np.ufunc) -> Any:
    if getattr(sys.modules.get("scipy.special"), ufunc.__name__, None) is ufunc:
        return NAMESPACES["special"].get(ufunc.__name__)
    return _OPS.get(_UFUNCS.get(ufunc, ""))


def _is_at_operator(frame: FrameType) -> bool:
    """Whether a frame is at `array + tensor` or `+=`, which NumPy passes on as calls of `add`."""
    return frame.f_code.co_code[frame.f_lasti] in _OPERATORS


@method
def __array_ufunc__(
    self: Tensor, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any
) -> Any:
    first, plain = inputs[0], method == "__call__"
    if plain and ufunc in _REFLECTED and inputs[1] is self:
        fits = isinstance(first, np.number | np.bool_) or (
            isinstance(first, np.ndarray) and first.dtype.newbyteorder("=") in dtypes.FROM_NUMPY
        )
        if fits and (_is_at_operator(sys._getframe(1)) or (self.is_cuda and not options)):
            return getattr(self, _REFLECTED[ufunc])(first)
    written = (first,) if method == "at" else options.get("out", ())
    if any(isinstance(each, Tensor) for each in written):
        raise TypeError(f"{ufunc.__name__} cannot write to a tensor: use nbgrad's op, or copy_()")
    if ufunc in _BLIND:
        inputs = tuple(map(_untracked, inputs))
    elif _is_tracked((*inputs, *options.values())):
        op = _op_for(ufunc) if plain and not options else None
        if op is None:
            call = ufunc.__name__ + f".{method}" * (not plain)
            raise RuntimeError(
                f"NumPy's {call}({', '.join(f'{name}=' for name in options)}) would drop the "
                "gradient of a tensor that requires grad. Use nbgrad's op, or tensor.detach()."
            )
        return op(*(_promoted(inputs) if ufunc is np.matmul else _operands(inputs, numbers=True)))
    arrays = [np.asarray(x) if isinstance(x, Tensor) else x for x in inputs]
    options = {name: np.asarray(x) if isinstance(x, Tensor) else x for name, x in options.items()}
    result = getattr(ufunc, method)(*arrays, **options)
    if written or not any(isinstance(x, Tensor) for x in inputs):
        return result
    if isinstance(result, tuple):
        return tuple(__array_wrap__(self, np.asarray(each)) for each in result)
    return __array_wrap__(self, np.asarray(result))


class _OnlyOnTheClass:
    """NumPy looks here. A masked array asks the tensor itself, and defers if it finds none."""

    def __get__(self, instance: object, kind: type) -> Any:
        if instance is not None:
            raise AttributeError("__array_ufunc__")
        return __array_ufunc__


Tensor.__array_ufunc__ = _OnlyOnTheClass()  # type: ignore[assignment, method-assign]


def _dims(axis: Any) -> Any:
    return () if axis is None else axis


def _inexact(a: Tensor) -> Tensor:
    return a if a._layout.dtype.differentiable else a.double()


def _scan(name: str) -> Callable[..., Tensor]:
    return lambda a, axis=None: _OPS[name](a.reshape(-1) if axis is None else a, axis or 0)


def _spread(name: str) -> Callable[..., Tensor]:
    return lambda a, axis=None, *, ddof=0, keepdims=False: _OPS[name](
        _inexact(a), axis, correction=ddof, keepdim=keepdims
    )


def _extreme(name: str) -> Callable[..., Tensor]:
    return lambda a, axis=None, *, keepdims=False: _OPS[name](a, _dims(axis), keepdims)


def _concatenate(arrays: Any, axis: int | None = 0) -> Any:
    tensors = _operands(arrays)
    return _OPS["cat"]([x.reshape(-1) for x in tensors] if axis is None else tensors, axis or 0)


def _dot(a: Any, b: Any) -> Any:
    a, b = _promoted((a, b))
    return _OPS["tensordot"](a, b, ([-1], [max(b.ndim - 2, 0)])) if a.ndim and b.ndim else a * b


def _where(condition: Any, x: Any, y: Any) -> Any:
    mask, x, y = _operands((condition, x, y), numbers=True)
    return _OPS["where"](_operands((mask, x, y))[0].bool(), x, y)


def _expand_dims(a: Tensor, axis: Any) -> Tensor:
    return a.reshape(np.expand_dims(np.broadcast_to(0, a.shape), axis).shape)


# NumPy would call a method or an attribute of the same name, which means something else.
_ALWAYS: dict[Any, Callable[..., Any]] = {
    **dict.fromkeys((np.max, np.amax), _extreme("amax")),
    **dict.fromkeys((np.min, np.amin), _extreme("amin")),
    np.std: _spread("std"),
    np.var: _spread("var"),
    np.mean: lambda a, axis=None, *, keepdims=False: _inexact(a).mean(axis, keepdims),
    np.size: lambda a, axis=None: math.prod(a.shape) if axis is None else a.shape[axis],
    np.flip: lambda m, axis=None: m.flip(tuple(range(m.ndim)) if axis is None else axis),
    np.moveaxis: lambda a, source, destination: a.movedim(source, destination),
}
_TRACKED: dict[Any, Callable[..., Any]] = _ALWAYS | {
    np.angle: lambda z: z.angle(),
    np.broadcast_to: lambda array, shape: array.expand(shape),
    np.clip: lambda a, a_min, a_max: _OPS["clamp"](*_operands((a, a_min, a_max), numbers=True)),
    np.concatenate: _concatenate,
    np.copy: lambda a: a.clone(),
    np.cumprod: _scan("cumprod"),
    np.cumsum: _scan("cumsum"),
    np.diag: lambda v, k=0: v.diag(k),
    np.diff: lambda a, n=1, axis=-1: a.diff(n, axis),
    np.dot: _dot,
    np.einsum: lambda equation, *operands: _OPS["einsum"](equation, *_promoted(operands)),
    np.expand_dims: _expand_dims,
    np.linalg.norm: lambda x, *, axis=None, keepdims=False: x.norm(2, axis, keepdims),
    np.outer: lambda a, b: _OPS["outer"](*(x.reshape(-1) for x in _promoted((a, b)))),
    np.ravel: lambda a: a.reshape(-1),
    np.reshape: lambda a, shape: a.reshape(shape),
    np.roll: lambda a, shift, axis=None: a.roll(shift, _dims(axis)),
    np.sinc: lambda x: x.sinc(),
    np.stack: lambda arrays, axis=0: _OPS["stack"](_operands(arrays), axis),
    np.tensordot: lambda a, b, axes=2: _OPS["tensordot"](*_promoted((a, b)), axes),
    np.trace: lambda a: a.diagonal().sum(-1),
    np.transpose: lambda a, axes=None: a.permute(*(range(a.ndim)[::-1] if axes is None else axes)),
    np.where: _where,
}


def _takes(handler: Callable[..., Any], args: tuple[Any, ...], options: dict[str, Any]) -> bool:
    try:
        inspect.signature(handler).bind(*args, **options)
    except TypeError:
        return False
    return True


@method
def __array_function__(
    self: Tensor, func: Any, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    if func in _BLIND:
        args, kwargs = tuple(map(_untracked, args)), {k: _untracked(x) for k, x in kwargs.items()}
    handler = (_TRACKED if _is_tracked((*args, *kwargs.values())) else _ALWAYS).get(func)
    if handler is not None and _takes(handler, args, kwargs):
        return handler(*args, **kwargs)
    # What NumPy does for an object that does not have this method.
    own = getattr(func, "_implementation", None)
    return NotImplemented if own is None else own(*args, **kwargs)
