"""Layers, activations and losses as functions, as in `torch.nn.functional`."""

from .._ops.publish import NAMESPACES as _NAMESPACES

globals().update(_NAMESPACES["functional"])
__all__ = sorted(_NAMESPACES["functional"])
