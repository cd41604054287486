"""Calls that cross between arrays and tensors: of kernels on arrays, and of NumPy on tensors."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from .._check.messages import refused
from .._core.numba_internals import declare_untypable
from .._graph import trees
from .._graph.tensor import Tensor, TensorHolder
from .array import from_tensor, ndarray, peek, tensor_from, wrap
from .table import call, finished
from .ufuncs import apply_method
from .writes import assign, preserving


class _KernelCall:
    """Gives a kernel tensors for arrays, and passes on what it does to them."""

    def __init__(self) -> None:
        self._tensors: dict[int, Tensor] = {}  # by the id of each array
        self._arrays: dict[int, Any] = {}  # the reverse, for containers too
        self._versions: list[tuple[ndarray, Tensor, int]] = []
        self._containers: list[tuple[Any, Any]] = []

    def given(self, value: Any) -> Any:
        if isinstance(value, ndarray):
            return peek(value) if value._tensor is None else self._tensor(value)
        if not any(isinstance(each, ndarray) for each in trees.leaves(value)):
            return value
        if isinstance(value, tuple):
            return getattr(value, "_make", tuple)(map(self.given, value))
        is_dict = isinstance(value, dict)
        made = (
            {k: self.given(x) for k, x in value.items()} if is_dict else [*map(self.given, value)]
        )
        self._containers.append((value, made))
        self._arrays[id(made)] = value
        return made

    def _tensor(self, array: ndarray) -> Tensor:
        if id(array) not in self._tensors:
            tensor, guard = tensor_from(array), array._tensor._storage.guard
            # Only `assign` can tell whether a write to one of these is allowed.
            if tensor is array._tensor and (array._unusual or (guard and guard.exports)):
                tensor = tensor.clone()
            self._tensors[id(array)], self._arrays[id(tensor)] = tensor, array
            self._versions.append((array, tensor, tensor._storage.version))
        return self._tensors[id(array)]

    def taken(self, value: Any) -> Any:
        if id(value) in self._arrays:
            return self._arrays[id(value)]
        if isinstance(value, Tensor):
            return wrap(value) if value.ndim else finished(value)
        if isinstance(value, dict):
            return {key: self.taken(each) for key, each in value.items()}
        if isinstance(value, tuple | list):
            return getattr(value, "_make", type(value))(map(self.taken, value))
        return value

    def finish(self, name: str) -> None:
        """Write back the copies and the containers."""
        for one, other in itertools.permutations(self._versions, 2):
            (a, x, version), (b, y, _) = one, other
            is_apart = x is not a._tensor or y is not b._tensor
            if is_apart and x._storage.version != version and np.shares_memory(peek(a), peek(b)):
                reason = "It writes to an argument that shares memory with another."
                raise refused(name, reason, "pass a .copy() of one of them.")
        for array, tensor, version in self._versions:
            if tensor is not array._tensor and tensor._storage.version != version:
                assign(array, wrap(tensor))
        for original, made in self._containers:
            is_dict = isinstance(original, dict)
            items = (
                {k: self.taken(x) for k, x in made.items()} if is_dict else [*map(self.taken, made)]
            )
            original.clear()
            original.update(items) if is_dict else original.extend(items)


def call_kernel(kernel: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Call a kernel that has been given arrays."""
    crossing = _KernelCall()
    try:
        args, kwargs = crossing.given(args), {key: crossing.given(x) for key, x in kwargs.items()}
    except RecursionError:
        raise TypeError(
            f"@kernel {kernel.__name__} was given containers that hold themselves, or that nest "
            "too deeply. Pass their values in lists or arrays."
        ) from None
    result = preserving(lambda: kernel(*args, **kwargs))
    crossing.finish(kernel.__name__)
    return crossing.taken(result)


def _on_arrays(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    tensors: dict[int, Tensor] = {}

    def given(value: Any) -> Any:
        if not isinstance(value, Tensor):
            return value
        arrays.append(from_tensor(value))
        tensors[id(arrays[-1])] = value
        return arrays[-1]

    def taken(value: Any) -> Any:
        if not isinstance(value, ndarray):
            return value
        if value._tensor is None:
            return np.asarray(value)
        return tensors[id(value)] if id(value) in tensors else tensor_from(value)

    arrays: list[ndarray] = []
    return trees.mapped(taken, function(*trees.mapped(given, (args, kwargs))))


def call_on_tensors(function: Any, method: str | None, args: Any, kwargs: Any) -> Any:
    """Call one of NumPy's functions, or a `method` of a ufunc, by the table that arrays use."""
    if method is None:
        return _on_arrays(lambda *given: call(function, *given), args, kwargs)
    return _on_arrays(lambda *given: apply_method(function, method, *given), args, kwargs)


TensorHolder.call_kernel = call_kernel
declare_untypable(
    ndarray,
    "A function under @njit cannot take an array of nbgrad.numpy, whose gradient it would lose.\n"
    "Fix: wrap the function in nbgrad.kernel, which differentiates it. If the array is meant as a "
    "constant, pass numpy.asarray of it.",
)
