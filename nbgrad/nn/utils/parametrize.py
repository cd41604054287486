"""Making a module's tensor a function of other tensors, which are learnt in its place."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any, TypeVar

from ..._graph.tensor import Tensor
from ...autograd.grad_mode import no_grad
from ..modules.container import ModuleDict, ModuleList
from ..modules.module import Module
from ..parameter import Parameter

__all__ = [
    "ParametrizationList",
    "cached",
    "is_parametrized",
    "register_parametrization",
    "remove_parametrizations",
    "type_before_parametrizations",
]

AnyModule = TypeVar("AnyModule", bound=Module)
_cache: ContextVar[dict[Module, Tensor] | None] = ContextVar("cache", default=None)


@contextlib.contextmanager
def cached() -> Iterator[None]:
    """Compute each parametrized tensor only once inside this block."""
    outer = _cache.get()
    token = _cache.set({} if outer is None else outer)
    try:
        yield
    finally:
        _cache.reset(token)


def _inverse(function: Module, value: Any) -> Any:
    if hasattr(function, "right_inverse"):
        with contextlib.suppress(NotImplementedError):
            return function.right_inverse(value)
    return value


class ParametrizationList(ModuleList):
    """The functions of one tensor, with their argument: `original`, or `original0` and so on."""

    def __init__(self, modules: list[Module], original: Tensor, unsafe: bool = False) -> None:
        super().__init__(modules)
        with no_grad():
            start: Any = original
            for function in reversed(modules):
                start = _inverse(function, start)
        self.is_tensor = isinstance(start, Tensor)
        parts = {f"original{k}": each for k, each in enumerate(() if self.is_tensor else start)}
        self.names = list(parts) or ["original"]
        for name, each in (parts or {"original": start}).items():
            if isinstance(original, Parameter):
                self.register_parameter(name, Parameter(each, original.requires_grad))
            else:
                self.register_buffer(name, each)
        if not unsafe:
            _check_same(self(), original)
        if self.is_tensor:  # an optimizer may hold it already
            if start is not original:
                original.data = start
            setattr(self, "original", original)  # noqa: B010

    def right_inverse(self, value: Tensor) -> None:
        """Set the originals so that they give `value`."""
        start: Any = value
        with no_grad():
            for function in reversed(list(self)):
                if not hasattr(function, "right_inverse"):
                    kind = type(function).__name__
                    raise RuntimeError(f"parametrization {kind} does not implement right_inverse.")
                start = function.right_inverse(start)
        for name, each in zip(self.names, [start] if self.is_tensor else start, strict=True):
            getattr(self, name).data = each

    def forward(self) -> Tensor:
        """Compute the tensor."""
        values = [getattr(self, name) for name in self.names]
        for function in self:
            values = [function(*values)]
        result: Tensor = values[0]
        return result


def _check_same(new: Any, old: Tensor) -> None:
    if not isinstance(new, Tensor) or (new.shape, new.dtype) != (old.shape, old.dtype):
        raise ValueError(
            f"A parametrization must return the same shape and dtype, {list(old.shape)} "
            f"{old.dtype}, unless unsafe=True is passed."
        )


def _get(name: str, module: Module) -> Tensor:
    functions, cache = module.parametrizations[name], _cache.get()
    if cache is None:
        return functions()  # type: ignore[no-any-return]
    if functions not in cache:
        cache[functions] = functions()
    return cache[functions]


def _set(name: str, module: Module, value: Tensor) -> None:
    module.parametrizations[name].right_inverse(value)


def _reduce(module: Module, protocol: int) -> tuple[Any, ...]:
    names = frozenset(module.parametrizations)
    return _blank, (type_before_parametrizations(module), names), module.__getstate__()


def _blank(base: type, names: frozenset[str]) -> Any:
    return object.__new__(_class_with(base, names))


@functools.cache
def _class_with(base: type, names: frozenset[str]) -> Any:
    """A subclass in which each of `names` is computed."""
    members: dict[str, Any] = {
        name: property(functools.partial(_get, name), functools.partial(_set, name))
        for name in names
    }
    members["__reduce_ex__"] = _reduce
    return type(f"Parametrized{base.__name__}", (base,), members) if names else base


def is_parametrized(module: Module, tensor_name: str | None = None) -> bool:
    """Whether that tensor of the module, or any, is parametrized."""
    table = getattr(module, "parametrizations", None)
    return isinstance(table, ModuleDict) and (tensor_name in table if tensor_name else bool(table))


def type_before_parametrizations(module: Module) -> type:
    """Return the class that the module had before it was parametrized."""
    return type(module).__bases__[0] if is_parametrized(module) else type(module)


def register_parametrization(
    module: AnyModule, tensor_name: str, parametrization: Module, *, unsafe: bool = False
) -> AnyModule:
    """From now on, reading that attribute of `module` gives `parametrization` of its value.

    The parametrization's `right_inverse`, if it has one, sets the start and allows assignment.
    """
    parametrization.train(module.training)
    if is_parametrized(module, tensor_name):
        if not unsafe:
            value = getattr(module, tensor_name)
            _check_same(parametrization(value), value)
        module.parametrizations[tensor_name].append(parametrization)
        return module
    original = module._parameters.get(tensor_name, module._buffers.get(tensor_name))
    if original is None:
        raise ValueError(f"{type(module).__name__} has no parameter or buffer '{tensor_name}'")
    functions = ParametrizationList([parametrization], original, unsafe)
    base = type_before_parametrizations(module)
    delattr(module, tensor_name)
    if not is_parametrized(module):
        module.add_module("parametrizations", ModuleDict())
    module.parametrizations[tensor_name] = functions
    module.__class__ = _class_with(base, frozenset(module.parametrizations))
    return module


def remove_parametrizations(
    module: AnyModule, tensor_name: str, leave_parametrized: bool = True
) -> AnyModule:
    """Make the tensor a plain one again, with its present value or else its original."""
    if not is_parametrized(module, tensor_name):
        raise ValueError(f"{type(module).__name__} has no parametrization on '{tensor_name}'")
    table, base = module.parametrizations, type_before_parametrizations(module)
    functions = table[tensor_name]
    tensor = getattr(functions, functions.names[0])
    if leave_parametrized:
        with no_grad():
            value = functions()
        if functions.is_tensor:
            tensor.data = value
        else:
            is_learnt = isinstance(tensor, Parameter)
            tensor = Parameter(value, tensor.requires_grad) if is_learnt else value
    elif not functions.is_tensor:
        raise ValueError("A tensor that is computed from several has no original to go back to.")
    del table[tensor_name]
    module.__class__ = _class_with(base, frozenset(table))
    if not table:
        delattr(module, "parametrizations")
    if isinstance(tensor, Parameter):
        module.register_parameter(tensor_name, tensor)
    else:
        module.register_buffer(tensor_name, tensor)
    return module
