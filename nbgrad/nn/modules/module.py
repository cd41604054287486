"""The base class of layers and models."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from ..._core import dtypes
from ..._core.devices import as_device, cuda_device
from ..._graph.tensor import Tensor
from ..._ops.fields import RemovableHandle
from ...autograd.grad_mode import no_grad
from .._grads import clear_grads
from ..parameter import Parameter
from ._loading import IncompatibleKeys, load
from ._registry import Registry

Self = TypeVar("Self", bound="Module")

_REGISTRIES = ("_parameters", "_buffers", "_modules")


@dataclass(frozen=True)
class _Hook:
    """A user's hook and its options."""

    function: Callable[..., Any]
    with_kwargs: bool
    always_call: bool

    def __call__(self, module: Module, args: Any, kwargs: Any, *output: Any) -> Any:
        if self.with_kwargs:
            return self.function(module, args, kwargs, *output)
        return self.function(module, args, *output)


def _add_hook(hooks: OrderedDict[object, _Hook], hook: _Hook, prepend: bool) -> RemovableHandle:
    if not callable(hook.function):
        raise TypeError(f"a hook must be callable, not {type(hook.function).__name__}")
    handle = RemovableHandle(hooks, hook)
    hooks.move_to_end(next(reversed(hooks)), last=not prepend)
    return handle


def _join(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


class Module:
    """A layer or model. Set its parts as attributes in `__init__`, and define `forward`."""

    training: bool
    _parameters: Registry
    _buffers: Registry
    _modules: Registry
    _non_persistent_buffers_set: set[str]
    _forward_pre_hooks: OrderedDict[object, _Hook]
    _forward_hooks: OrderedDict[object, _Hook]

    def __init__(self) -> None:
        vars(self).update(
            {name: Registry(self) for name in _REGISTRIES},
            training=True,
            _non_persistent_buffers_set=set(),
            _forward_pre_hooks=OrderedDict(),
            _forward_hooks=OrderedDict(),
        )

    # Calling

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Compute the output. Call the module itself, not this, so that hooks run."""
        raise NotImplementedError(
            f'Module [{type(self).__name__}] is missing the required "forward" function'
        )

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._forward_hooks or self._forward_pre_hooks:
            return self._call_with_hooks(args, kwargs)
        return self.forward(*args, **kwargs)

    def _call_with_hooks(self, args: Any, kwargs: Any) -> Any:
        output, waiting = None, None
        try:
            for hook in list(self._forward_pre_hooks.values()):
                result = hook(self, args, kwargs)
                if result is None:
                    continue
                if not hook.with_kwargs:
                    args = result if isinstance(result, tuple) else (result,)
                elif isinstance(result, tuple) and len(result) == 2:
                    args, kwargs = result
                else:
                    raise RuntimeError(
                        "a forward pre-hook with with_kwargs=True must return None or "
                        f"(args, kwargs), but got {result!r}"
                    )
            output = self.forward(*args, **kwargs)
            waiting = list(self._forward_hooks.values())
            while waiting:
                result = waiting.pop(0)(self, args, kwargs, output)
                output = output if result is None else result
        except Exception:
            for hook in list(self._forward_hooks.values()) if waiting is None else waiting:
                if hook.always_call:
                    hook(self, args, kwargs, output)
            raise
        return output

    def register_forward_pre_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, args)` before `forward`. What it returns replaces `args`.

        With `with_kwargs` it is `hook(module, args, kwargs)`, and may return both.
        """
        return _add_hook(self._forward_pre_hooks, _Hook(hook, with_kwargs, False), prepend)

    def register_forward_hook(
        self,
        hook: Callable[..., Any],
        *,
        prepend: bool = False,
        with_kwargs: bool = False,
        always_call: bool = False,
    ) -> RemovableHandle:
        """Call `hook(module, args, output)` after `forward`. What it returns replaces `output`.

        `with_kwargs` passes `kwargs` after `args`. `always_call` runs it after an error too.
        """
        return _add_hook(self._forward_hooks, _Hook(hook, with_kwargs, always_call), prepend)

    # Registering

    if TYPE_CHECKING:  # a real one would slow down every attribute

        def __getattr__(self, name: str) -> Any: ...

    def _registry(self, table: str, name: object) -> Registry:
        """The table in which to enter `name`, which must be valid."""
        if table not in vars(self):
            raise AttributeError(
                f"cannot assign {name!r} before Module.__init__() call: begin "
                f"{type(self).__name__}.__init__ with super().__init__()"
            )
        if not isinstance(name, str):
            raise TypeError(f"a name must be a string, not {type(name).__name__}")
        if not name or "." in name:
            raise KeyError(f"a name can't be empty or contain a dot, got {name!r}")
        registry: Registry = vars(self)[table]
        if name not in registry and hasattr(self, name):
            raise KeyError(f"attribute '{name}' already exists")
        return registry

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Add a parameter. None keeps the name, and is left out of `parameters()`."""
        registry = self._registry("_parameters", name)
        _check_kind(param, Parameter, "parameter", name)
        if param is not None and not param.is_leaf:
            raise ValueError(
                f"Cannot assign non-leaf Tensor to parameter '{name}'. To make it a function of "
                "other tensors, compute it in forward()."
            )
        registry[name] = param

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Add a tensor that is not learnt. It is in `state_dict()` if it is `persistent`."""
        registry = self._registry("_buffers", name)
        _check_kind(tensor, Tensor, "buffer", name)
        registry[name] = tensor
        if persistent:
            self._non_persistent_buffers_set.discard(name)
        else:
            self._non_persistent_buffers_set.add(name)

    def add_module(self, name: str, module: Module | None) -> None:
        """Add a child module."""
        registry = self._registry("_modules", name)
        _check_kind(module, Module, "child module", name)
        registry[name] = module

    register_module = add_module

    def __setattr__(self, name: str, value: Any) -> None:
        own = vars(self)
        if isinstance(value, Parameter) or name in own.get("_parameters", ()):
            _check_kind(value, Parameter, "parameter", name)
            self._vacate(name, "_parameters")
            self.register_parameter(name, value)
        elif isinstance(value, Module) or name in own.get("_modules", ()):
            _check_kind(value, Module, "child module", name)
            self._vacate(name, "_modules")
            self.add_module(name, value)
        elif name in own.get("_buffers", ()):
            self.register_buffer(name, value, name not in self._non_persistent_buffers_set)
        elif name in _REGISTRIES:
            entries = dict(value)
            own.get(name, {}).clear()
            own[name] = Registry(self, entries)
        else:
            object.__setattr__(self, name, value)

    def _vacate(self, name: str, table: str) -> None:
        """Free a name for use in `table`. One that is there already keeps its place."""
        if name in vars(self) and name not in vars(self).get(table, ()):
            Module.__delattr__(self, name)

    def __delattr__(self, name: str) -> None:
        for table in _REGISTRIES:
            if name in vars(self).get(table, ()):
                del vars(self)[table][name]
                self._non_persistent_buffers_set.discard(name)
                return
        object.__delattr__(self, name)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self).copy()

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        vars(self).update({name: Registry(self, state[name]) for name in _REGISTRIES})

    # Walking

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """Yield each direct child once, with its name."""
        seen = set()
        for name, child in self._modules.items():
            if child is not None and id(child) not in seen:
                seen.add(id(child))
                yield name, child

    def children(self) -> Iterator[Module]:
        """Yield each direct child once."""
        return (child for _, child in self.named_children())

    def named_modules(
        self, memo: set[Module] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        """Yield this module and all below it, parents first, with their dotted names."""
        memo = set() if memo is None else memo
        if self in memo:
            return
        if remove_duplicate:
            memo.add(self)
        yield prefix, self
        for name, child in self._modules.items():
            if child is not None:
                yield from child.named_modules(memo, _join(prefix, name), remove_duplicate)

    def modules(self) -> Iterator[Module]:
        """Yield this module and all below it, once each."""
        return (module for _, module in self.named_modules())

    def _named(self, table: str, prefix: str, recurse: bool, unique: bool) -> Iterator[Any]:
        seen = set()
        for path, owner in (
            self.named_modules(None, prefix, unique) if recurse else [(prefix, self)]
        ):
            for name, tensor in vars(owner)[table].items():
                if tensor is not None and id(tensor) not in seen:
                    if unique:
                        seen.add(id(tensor))
                    yield _join(path, name), tensor

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """Yield the parameters with their dotted names. A tied one has its first name."""
        return self._named("_parameters", prefix, recurse, remove_duplicate)

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """Yield each parameter once."""
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """Yield the buffers with their dotted names."""
        return self._named("_buffers", prefix, recurse, remove_duplicate)

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """Yield each buffer once."""
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def _find(self, table: str, target: str) -> Any:
        path, _, name = target.rpartition(".")
        owner = self.get_submodule(path)
        if vars(owner)[table].get(name) is None:
            raise AttributeError(f"{type(owner).__name__} has no `{name}` among its {table[1:]}")
        return vars(owner)[table][name]

    def get_submodule(self, target: str) -> Module:
        """Return the module with this dotted name."""
        return self._find("_modules", target) if target else self

    def get_parameter(self, target: str) -> Parameter:
        """Return the parameter with this dotted name."""
        return self._find("_parameters", target)

    def get_buffer(self, target: str) -> Tensor:
        """Return the buffer with this dotted name."""
        return self._find("_buffers", target)

    def apply(self: Self, fn: Callable[[Module], object]) -> Self:
        """Call `fn` on every module, children first."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    # State

    def _persistent_tensors(self) -> list[tuple[str, Tensor]]:
        return [
            (name, tensor)
            for name, tensor in (*self._parameters.items(), *self._buffers.items())
            if tensor is not None and name not in self._non_persistent_buffers_set
        ]

    def state_dict(
        self,
        *,
        destination: dict[str, Any] | None = None,
        prefix: str = "",
        keep_vars: bool = False,
    ) -> dict[str, Any]:
        """Return the parameters and persistent buffers by name. They share the module's memory."""
        destination = OrderedDict() if destination is None else destination
        for name, tensor in self._persistent_tensors():
            destination[prefix + name] = tensor if keep_vars else tensor.detach()
        for name, child in self._modules.items():
            if child is not None:
                path = f"{prefix}{name}."
                child.state_dict(destination=destination, prefix=path, keep_vars=keep_vars)
        return destination

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> IncompatibleKeys:
        """Copy values into the parameters and buffers or, with `assign`, replace them.

        Raises `RuntimeError`, having changed nothing, if a value does not fit or, with
        `strict`, if the names differ.
        """
        return load(self, state_dict, strict, assign)

    def train(self: Self, mode: bool = True) -> Self:
        """Set `training` here and in every module below."""
        if not isinstance(mode, bool):
            raise ValueError("training mode is expected to be boolean")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self: Self) -> Self:
        """The same as `train(False)`."""
        return self.train(False)

    def requires_grad_(self: Self, requires_grad: bool = True) -> Self:
        """Freeze or unfreeze all parameters."""
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop the parameters' gradients, or zero them in place."""
        clear_grads(self.parameters(), set_to_none)

    # Converting

    @no_grad()
    def _apply(self: Self, convert: Callable[[Tensor], Tensor]) -> Self:
        """Convert every tensor. Parameters keep their identity, so optimizers stay valid."""
        # Nothing changes until all are converted, as a device may run out of memory.
        parameters = [
            (x, convert(x), None if x.grad is None else convert(x.grad)) for x in self.parameters()
        ]
        converted = {buffer: convert(buffer) for buffer in self.buffers()}
        for parameter, data, grad in parameters:
            parameter.data = data
            parameter.grad = grad
        for module in self.modules():
            for name, buffer in module._buffers.copy().items():
                module._buffers[name] = converted.get(buffer)
        return self

    def to(
        self: Self, *args: Any, device: Any = None, dtype: Any = None, non_blocking: bool = False
    ) -> Self:
        """Move or convert in place, given a device, a dtype, both, or a tensor to match.

        Integer and bool tensors keep their dtype, and complex ones stay complex.
        """
        for each in args:
            if isinstance(each, Tensor):
                device, dtype = each.device, each.dtype
            elif isinstance(each, dtypes.dtype | type):
                dtype = each
            elif not isinstance(each, bool):
                device = each
        place = None if device is None else as_device(device)
        wanted = None if dtype is None else dtypes.as_dtype(dtype)
        if wanted and not wanted.differentiable:
            raise TypeError(
                f"nn.Module.to only accepts floating point or complex dtypes, but got {wanted}"
            )

        def convert(tensor: Tensor) -> Tensor:
            if wanted is None or not tensor.dtype.differentiable:
                return tensor.to(device=place)
            to = wanted.to_complex() if tensor.is_complex() else wanted
            return tensor.to(device=place, dtype=to)

        return self._apply(convert)

    def cuda(self: Self, device: Any = None) -> Self:
        """Move all tensors to the GPU."""
        return self.to(cuda_device(device))

    def cpu(self: Self) -> Self:
        """Move all tensors to the host."""
        return self.to("cpu")

    def float(self: Self) -> Self:
        """Convert the real floating-point tensors to float32."""
        return self._apply(lambda tensor: tensor.float() if tensor.is_floating_point() else tensor)

    def double(self: Self) -> Self:
        """Convert the real floating-point tensors to float64."""
        return self._apply(lambda tensor: tensor.double() if tensor.is_floating_point() else tensor)

    # Showing

    def extra_repr(self) -> str:
        """Return the settings to show between the brackets of the repr."""
        return ""

    def _child_reprs(self) -> list[str]:
        return [f"({name}): {child!r}" for name, child in self._modules.items()]

    def __repr__(self) -> str:
        settings, children = self.extra_repr().splitlines(), self._child_reprs()
        if len(settings) <= 1 and not children:
            return f"{type(self).__name__}({''.join(settings)})"
        body = "\n".join(settings + children).replace("\n", "\n  ")
        return f"{type(self).__name__}(\n  {body}\n)"

    def __dir__(self) -> list[str]:
        return [name for name in super().__dir__() if not name[0].isdigit()]


def _check_kind(value: object, kind: type, role: str, name: str) -> None:
    if value is not None and not isinstance(value, kind):
        raise TypeError(
            f"cannot assign '{type(value).__name__}' as {role} '{name}' "
            f"({kind.__name__} or None expected)"
        )
