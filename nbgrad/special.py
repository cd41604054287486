"""Special functions, as in `torch.special`."""

from ._ops.publish import NAMESPACES as _NAMESPACES

globals().update(_NAMESPACES["special"])
__all__ = sorted(_NAMESPACES["special"])
