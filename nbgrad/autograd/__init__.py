"""Automatic differentiation."""

from .._core.errors import (
    AnomalyError,
    AutogradError,
    FreedGraphError,
    InplaceError,
    RefusedWriteError,
)
from .._core.lookup import serve as _serve
from .._engine.entry import backward, grad
from . import forward_ad, functional, graph
from .anomaly_mode import detect_anomaly, set_detect_anomaly
from .function import Function
from .grad_mode import enable_grad, inference_mode, no_grad, set_grad_enabled
from .gradcheck import GradcheckError, gradcheck, gradgradcheck
from .variable import Variable

__all__ = [
    "AnomalyError",
    "AutogradError",
    "FreedGraphError",
    "Function",
    "GradcheckError",
    "InplaceError",
    "RefusedWriteError",
    "Variable",
    "backward",
    "detect_anomaly",
    "enable_grad",
    "forward_ad",
    "functional",
    "grad",
    "gradcheck",
    "gradgradcheck",
    "graph",
    "inference_mode",
    "no_grad",
    "set_detect_anomaly",
    "set_grad_enabled",
]
_serve(__name__)
