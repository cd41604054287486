"""Training one model on several processes."""

from ..modules.container import DataParallel
from .distributed import DistributedDataParallel

__all__ = ["DataParallel", "DistributedDataParallel"]
