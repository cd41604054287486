"""The CPU backend. These names are all that a backend provides."""

from .blas import plan_matmul
from .memory import allocate, read, write
from .plans import plan_map, plan_move, plan_reduce

__all__ = ["allocate", "plan_map", "plan_matmul", "plan_move", "plan_reduce", "read", "write"]
