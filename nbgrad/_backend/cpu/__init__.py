"""The CPU backend. These names are all that a backend provides."""

from .memory import allocate, read, write
from .plans import plan_map, plan_move, plan_reduce

__all__ = ["allocate", "plan_map", "plan_move", "plan_reduce", "read", "write"]
