"""The CUDA backend. It is imported when a CUDA tensor is first made."""

from .matmul import plan_matmul
from .memory import allocate
from .plans import plan_map, plan_reduce
from .scatter import plan_move
from .transfer import read, write

__all__ = ["allocate", "plan_map", "plan_matmul", "plan_move", "plan_reduce", "read", "write"]
