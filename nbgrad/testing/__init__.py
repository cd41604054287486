"""Tools for testing code on tensors. `check_op` and `strategies` load Hypothesis on first use."""

from .._core.lookup import serve as _serve
from .comparison import assert_close
from .properties import check_op

__all__ = ["assert_close", "check_op"]
_serve(__name__)
del globals()["__dir__"]  # listing `strategies` would make `help` need Hypothesis
