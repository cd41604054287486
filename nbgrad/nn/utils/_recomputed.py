"""Weights that a hook computes before each call: the older form of a parametrization."""

from __future__ import annotations

from typing import Any

from ..._graph.tensor import Tensor
from ..modules.module import Module
from ..parameter import Parameter


class Recomputed:
    """A pre-hook that sets the attribute `name` from those named by `name` and a suffix."""

    name: str
    suffixes: tuple[str, ...]

    def compute(self, training: bool, *parts: Tensor) -> Tensor:
        """The weight, from its parts."""
        raise NotImplementedError

    def _weight(self, module: Module, training: bool) -> Tensor:
        return self.compute(training, *(getattr(module, self.name + x) for x in self.suffixes))

    def __call__(self, module: Module, inputs: Any) -> None:
        setattr(module, self.name, self._weight(module, module.training))

    def install(self, module: Module, *parts: Tensor) -> None:
        """Replace the weight by its parts. Those that are not parameters become buffers."""
        if self.name not in module._parameters:
            raise RuntimeError(f"'{self.name}' is not a parameter, or is normalised already")
        delattr(module, self.name)
        for suffix, part in zip(self.suffixes, parts, strict=True):
            if isinstance(part, Parameter):
                module.register_parameter(self.name + suffix, part)
            else:
                module.register_buffer(self.name + suffix, part)
        setattr(module, self.name, self.first(module).detach())
        module.register_forward_pre_hook(self)

    def first(self, module: Module) -> Tensor:
        """What the attribute holds until the first call."""
        return self._weight(module, False)

    @classmethod
    def remove(cls, module: Module, name: str) -> None:
        """Make the weight a plain parameter again, with its present value."""
        for key, hook in module._forward_pre_hooks.items():
            if isinstance(found := hook.function, cls) and found.name == name:
                weight = found._weight(module, False)
                for suffix in found.suffixes:
                    delattr(module, name + suffix)
                setattr(module, name, Parameter(weight))
                del module._forward_pre_hooks[key]
                return
        raise ValueError(f"{cls.__name__} of '{name}' not found in {type(module).__name__}")
