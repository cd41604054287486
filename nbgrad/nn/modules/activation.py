"""Activation functions as modules."""

from __future__ import annotations

import inspect
from typing import Any

from .. import functional
from .module import Module


def _extra_repr(self: Module) -> str:
    """Return the settings, leaving out `inplace` unless it is on."""
    shown = [name for name in self._settings if name != "inplace" or self.inplace]
    return ", ".join(f"{name}={getattr(self, name)!r}" for name in shown)


def _module(name: str, function_name: str) -> type[Module]:
    """A module whose settings are the parameters of a function in `functional`.

    Its methods are generated, so that they have true signatures and unpack nothing per call.
    """
    function = getattr(functional, function_name)
    _, *parameters = inspect.signature(function).parameters.values()
    settings = [each for each in parameters if each.name not in ("dtype", "_stacklevel")]
    names = [each.name for each in settings]
    declared = [
        f"{each.name}: {each.annotation}"
        + f" = defaults[{each.name!r}]" * (each.default is not each.empty)
        for each in settings
    ]
    lines = [
        "from __future__ import annotations",
        f"class {name}(Module):",
        f"    def __init__({', '.join(['self', *declared])}) -> None:",
        "        super().__init__()",
        *(f"        self.{each} = {each}" for each in names),
        "    def forward(self, input: Tensor) -> Tensor:",
        "        'Apply the function.'",
        f"        return function({', '.join(['input', *(f'self.{each}' for each in names)])})",
    ]
    scope: dict[str, Any] = {"__name__": __name__, "Module": Module, "function": function}
    scope["defaults"] = {each.name: each.default for each in settings}
    # The file name keeps these frames inside the package, so errors name their caller.
    exec(compile("\n".join(lines), f"{__file__}/{name}", "exec"), scope)
    made = scope[name]
    made.__doc__, made._settings, made.extra_repr = function.__doc__, names, _extra_repr
    return made


CELU = _module("CELU", "celu")
ELU = _module("ELU", "elu")
GELU = _module("GELU", "gelu")
Hardshrink = _module("Hardshrink", "hardshrink")
Hardsigmoid = _module("Hardsigmoid", "hardsigmoid")
Hardswish = _module("Hardswish", "hardswish")
Hardtanh = _module("Hardtanh", "hardtanh")
LeakyReLU = _module("LeakyReLU", "leaky_relu")
LogSigmoid = _module("LogSigmoid", "logsigmoid")
LogSoftmax = _module("LogSoftmax", "log_softmax")
Mish = _module("Mish", "mish")
ReLU = _module("ReLU", "relu")
ReLU6 = _module("ReLU6", "relu6")
SELU = _module("SELU", "selu")
SiLU = _module("SiLU", "silu")
Sigmoid = _module("Sigmoid", "sigmoid")
Softmax = _module("Softmax", "softmax")
Softplus = _module("Softplus", "softplus")
Softshrink = _module("Softshrink", "softshrink")
Softsign = _module("Softsign", "softsign")
Tanh = _module("Tanh", "tanh")
Tanhshrink = _module("Tanhshrink", "tanhshrink")
Threshold = _module("Threshold", "threshold")
