# Written by tools/write_stubs.py: run `make stubs` instead of editing it.
# mypy: disable-error-code="misc, override"

from nbgrad._core.dtypes import Number
from nbgrad._graph.tensor import Tensor
from nbgrad.nn.modules._factory import Configured
from nbgrad.nn.modules.module import Module
from typing import Any

class CELU(Configured):
    """`input` above zero, and `alpha * (exp(input / alpha) - 1)` below."""
    def __init__(self, alpha: Number = 1.0, inplace: bool = False) -> None:
        ...
    def forward(self, input: Tensor) -> Tensor:
        """Apply the function."""
class ELU(Configured):
    """`input` above zero, and `alpha * (exp(input) - 1)` below."""
    def __init__(self, alpha: Number = 1.0, inplace: bool = False) -> None:
        ...
    def forward(self, input: Tensor) -> Tensor:
        """Apply the function."""
class GELU(Configured):
    """`input` times the normal distribution function, or its "tanh" approximation."""
    def __init__(self, approximate: str = 'none', inplace: bool = False) -> None:
        ...
    def forward(self, input: Tensor) -> Tensor:
        """Apply the function."""
class GLU(Configured):
    """Return the first half along `dim`, times the sigmoid of the second."""
    def __init__(self, dim: int = -1) -> None:
        ...
    def forward(self, input: Tensor) -> Tensor:
        """Apply the function."""
class Hardshrink(Configured):
    """Zero the elements within `lambd` of zero."""
    def __init__(self, lambd: Number = 0.5, inplace: bool = False) -> None:
        ...
    def forward(self, input: Tensor) -> Tensor:
        """Apply the function."""
class Hardsigmoid(Configured):
    """A line from 0 at -3 to 1 at 3, and flat outside."""
    def __init__(self, inplace: bool = False) -> None:
        ...
    def forward(self, input: Tensor) -> Tensor:
        """Apply the function."""
class Hardswish(Configured):
    """`input * hardsigmoid(input)`."""
    def __init__(self, inplace: bool = False) -> None:
        ...
    def forward(self, input: Tensor) -> Tensor:
        """Apply the function."""
class Hardtanh(Configured):
    """Limit each element to the range from `min_val` to `max_val`."""
    def __init__(self, min_val: Number = -1, max_val: Number = 1, inplace: bool = False) -> None:
        ...
    def forward(self, input: Tensor) -> Tensor:
        """Apply the function."""
class LeakyReLU(Configured):
    """`input` above zero, and `negative_slope * input` below."""
    def __init__(self, negative_slope: Number = 0.01, inplace: bool = False) -> None:
        ...
    def forward(self, input: Tensor) -> Tensor:
        """Apply the function."""
class LogSigmoid(Configured):
    """`log(sigmoid(input))`, without overflow."""
    def __init__(self, inplace: bool = False) -> None:
        ...
    def forward(self, input: Tensor) -> Tensor:
        """Apply the function."""
class LogSoftmax(Configured):
    """Return `input.log_softmax(dim)`, computed in `dtype` if that is given."""
    def __init__(self, dim: int | None = None) -> None:
        ...
    def forward(self, input: Tensor) -> Tensor:
        """Apply the function."""
class Mish(Configured):
    """`input * tanh(softplus(input))`."""
    def __init__(self, inplace: bool = False) -> None:
        ...
    def forward(self, input: Tensor) -> Tensor:
        """Apply the function."""
class RReLU(Configured):
    """`leaky_relu` with slopes that are uniform between the bounds in training, or else midway."""
    def __init__(self, lower: float = 0.125, upper: float = 0.3333333333333333, inplace: bool = False) -> None:
        ...
    def forward(self, input: Tensor) -> Tensor:
        """Apply the function."""
class ReLU(Configured):
    """`max(input, 0)`."""
    def __init__(self, inplace: bool = False) -> None:
        ...
    def forward(self, input: Tensor) -> Tensor:
        """Apply the function."""
class ReLU6(Configured):
    """Limit each element to the range from 0 to 6."""
    def __init__(self, inplace: bool = False) -> None:
        ...
    def forward(self, input: Tensor) -> Tensor:
        """Apply the function."""
class SELU(Configured):
    """`elu`, scaled to keep the mean and variance of activations."""
    def __init__(self, inplace: bool = False) -> None:
        ...
    def forward(self, input: Tensor) -> Tensor:
        """Apply the function."""
class SiLU(Configured):
    """`input * sigmoid(input)`."""
    def __init__(self, inplace: bool = False) -> None:
        ...
    def forward(self, input: Tensor) -> Tensor:
        """Apply the function."""
class Sigmoid(Configured):
    """`1 / (1 + exp(-input))`."""
    def __init__(self, inplace: bool = False) -> None:
        ...
    def forward(self, input: Tensor) -> Tensor:
        """Apply the function."""
class Softmax(Configured):
    """Return `input.softmax(dim)`, computed in `dtype` if that is given."""
    def __init__(self, dim: int | None = None) -> None:
        ...
    def forward(self, input: Tensor) -> Tensor:
        """Apply the function."""
class Softmin(Configured):
    """Return the `softmax` of `-input`."""
    def __init__(self, dim: int | None = None) -> None:
        ...
    def forward(self, input: Tensor) -> Tensor:
        """Apply the function."""
class Softplus(Configured):
    """`log(1 + exp(beta * input)) / beta`, and `input` once the exponent passes `threshold`."""
    def __init__(self, beta: Number = 1.0, threshold: Number = 20.0, inplace: bool = False) -> None:
        ...
    def forward(self, input: Tensor) -> Tensor:
        """Apply the function."""
class Softshrink(Configured):
    """Move each element towards zero by `lambd`, stopping there."""
    def __init__(self, lambd: Number = 0.5, inplace: bool = False) -> None:
        ...
    def forward(self, input: Tensor) -> Tensor:
        """Apply the function."""
class Softsign(Configured):
    """`input / (1 + abs(input))`."""
    def __init__(self, inplace: bool = False) -> None:
        ...
    def forward(self, input: Tensor) -> Tensor:
        """Apply the function."""
class Tanh(Configured):
    """The hyperbolic tangent."""
    def __init__(self, inplace: bool = False) -> None:
        ...
    def forward(self, input: Tensor) -> Tensor:
        """Apply the function."""
class Tanhshrink(Configured):
    """`input - tanh(input)`."""
    def __init__(self, inplace: bool = False) -> None:
        ...
    def forward(self, input: Tensor) -> Tensor:
        """Apply the function."""
class Threshold(Configured):
    """`input` above `threshold`, and `value` elsewhere."""
    def __init__(self, threshold: Number, value: Number, inplace: bool = False) -> None:
        ...
    def forward(self, input: Tensor | Number) -> Tensor:
        """Apply the function."""
class PReLU(Module):
    """`leaky_relu` with a learnt slope, or with one for each of `num_parameters` channels."""
    def __init__(self, num_parameters: int = 1, init: float = 0.25, device: Any = None, dtype: Any = None) -> None:
        ...
    def reset_parameters(self) -> None:
        """Set every slope to `init`."""
    def forward(self, input: Tensor) -> Tensor:
        """Apply the function."""
    def extra_repr(self) -> str:
        """Return the number of slopes."""
class Softmax2d(Module):
    """The softmax over the channels of (N, C, H, W) or (C, H, W) images."""
    def forward(self, input: Tensor) -> Tensor:
        """Apply the function."""
