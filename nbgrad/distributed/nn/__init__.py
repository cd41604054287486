"""Communication that has a gradient."""

from . import functional
from .functional import all_gather, all_reduce, exchange_halos

__all__ = ["all_gather", "all_reduce", "exchange_halos", "functional"]
