"""Optimizers."""

from .._core.lookup import serve as _serve
from .adam import Adam, AdamW
from .optimizer import Optimizer
from .sgd import SGD

_serve(__name__)

__all__ = ["SGD", "Adam", "AdamW", "Optimizer"]
