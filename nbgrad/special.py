"""Special functions, as in `torch.special`."""

from ._core.lookup import serve as _serve
from ._ops.publish import NAMESPACES as _NAMESPACES

globals().update(_NAMESPACES["special"])
__all__ = sorted(_NAMESPACES["special"])
_serve(__name__)
