"""Layers, activations and losses as functions, as in `torch.nn.functional`."""

from .._core.lookup import serve as _serve
from .._ops.publish import NAMESPACES as _NAMESPACES
from . import _functions  # noqa: F401

globals().update(_NAMESPACES["functional"])
__all__ = sorted(_NAMESPACES["functional"])
_serve(__name__)
