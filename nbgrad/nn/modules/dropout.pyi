# Written by tools/write_stubs.py: run `make stubs` instead of editing it.
# mypy: disable-error-code="misc, override"

from nbgrad._graph.tensor import Tensor
from nbgrad.nn.modules._factory import Configured
from typing import Any

class _DropoutNd(Configured):
    ...
    def _configure(self, **settings: Any) -> None:
        ...
    def extra_repr(self) -> str:
        """Return the settings."""
class AlphaDropout(_DropoutNd):
    """The `dropout` for `selu` networks, which keeps a mean of 0 and a variance of 1."""
    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        ...
    def forward(self, input: Tensor) -> Tensor:
        """Apply the function."""
class Dropout(_DropoutNd):
    """In training, zero each element with probability `p`, and scale the rest to keep the mean."""
    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        ...
    def forward(self, input: Tensor) -> Tensor:
        """Apply the function."""
class Dropout1d(_DropoutNd):
    """`dropout` of whole channels of a (N, C, L) or (C, L) input."""
    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        ...
    def forward(self, input: Tensor) -> Tensor:
        """Apply the function."""
class Dropout2d(_DropoutNd):
    """`dropout` of whole channels of a (N, C, H, W) or (N, C, L) input."""
    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        ...
    def forward(self, input: Tensor) -> Tensor:
        """Apply the function."""
class Dropout3d(_DropoutNd):
    """`dropout` of whole channels of a (N, C, D, H, W) or (C, D, H, W) input."""
    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        ...
    def forward(self, input: Tensor) -> Tensor:
        """Apply the function."""
class FeatureAlphaDropout(_DropoutNd):
    """`alpha_dropout` of whole channels, which lie along dimension 1."""
    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        ...
    def forward(self, input: Tensor) -> Tensor:
        """Apply the function."""
