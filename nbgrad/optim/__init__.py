"""Optimizers."""

from .._core.lookup import serve as _serve
from . import lr_scheduler
from ._adaptive import Adadelta, Adagrad, Adamax, NAdam, RAdam, RMSprop
from .adam import Adam, AdamW
from .lbfgs import LBFGS
from .optimizer import Optimizer
from .sgd import SGD

_serve(__name__)

__all__ = [
    "LBFGS",
    "SGD",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "NAdam",
    "Optimizer",
    "RAdam",
    "RMSprop",
    "lr_scheduler",
]
