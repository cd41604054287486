"""Dense linear algebra, as in `torch.linalg`. Factorisations and solves run on the CPU."""

from ._core.lookup import serve as _serve
from ._ops.publish import NAMESPACES as _NAMESPACES

globals().update(_NAMESPACES["linalg"])
__all__ = sorted(_NAMESPACES["linalg"])
_serve(__name__)
