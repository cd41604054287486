# Written by tools/write_stubs.py: run `make stubs` instead of editing it.
# mypy: disable-error-code="misc, override"

from collections.abc import Sequence
from nbgrad._core.layout import Shape
from nbgrad._graph.tensor import Tensor
from nbgrad.nn.modules._factory import Configured
from nbgrad.nn.modules.module import Module
from typing import Any

class _Affine(Module):
    """A layer that may end by multiplying by a `weight`, and adding a `bias`."""
    def _make_affine(self, shape: Shape, device: Any, dtype: Any, **wanted: bool) -> None:
        ...
    def reset_parameters(self) -> None:
        """Set the weight to one, and the bias to zero."""
class LayerNorm(_Affine):
    """Standardise over the last dimensions, then scale and shift each element."""
    def __init__(self, normalized_shape: int | Sequence[int], eps: float = 1e-05, elementwise_affine: bool = True, bias: bool = True, device: Any = None, dtype: Any = None) -> None:
        ...
    def forward(self, input: Tensor) -> Tensor:
        """Apply the layer."""
    def extra_repr(self) -> str:
        ...
class RMSNorm(_Affine):
    """Divide by the root mean square over the last dimensions, then scale each element."""
    def __init__(self, normalized_shape: int | Sequence[int], eps: float | None = None, elementwise_affine: bool = True, device: Any = None, dtype: Any = None) -> None:
        ...
    def forward(self, x: Tensor) -> Tensor:
        """Apply the layer."""
    def extra_repr(self) -> str:
        ...
class GroupNorm(_Affine):
    """Standardise each sample's groups of channels, then scale and shift each channel."""
    def __init__(self, num_groups: int, num_channels: int, eps: float = 1e-05, affine: bool = True, device: Any = None, dtype: Any = None, *, bias: bool = True) -> None:
        ...
    def forward(self, input: Tensor) -> Tensor:
        """Apply the layer."""
    def extra_repr(self) -> str:
        ...
class LocalResponseNorm(Configured):
    """Divide by `(k + alpha * m) ** beta`, where `m` is the mean square of `size` channels."""
    def __init__(self, size: int, alpha: float = 0.0001, beta: float = 0.75, k: float = 1.0) -> None:
        ...
    def forward(self, input: Tensor) -> Tensor:
        """Apply the function."""
