# Written by tools/write_stubs.py: run `make stubs` instead of editing it.
# mypy: disable-error-code="misc, override"

from nbgrad._graph.tensor import Tensor
from nbgrad.nn.modules._factory import Configured

class CosineSimilarity(Configured):
    """Return the cosine between vectors along `dim`. A norm counts as at least `eps`."""
    def __init__(self, dim: int = 1, eps: float = 1e-08) -> None:
        ...
    def forward(self, x1: Tensor, x2: Tensor) -> Tensor:
        """Apply the function."""
class PairwiseDistance(Configured):
    """Return the `p`-norm of `x1 - x2 + eps` along the last dimension."""
    def __init__(self, p: float = 2.0, eps: float = 1e-06, keepdim: bool = False) -> None:
        ...
    def forward(self, x1: Tensor, x2: Tensor) -> Tensor:
        """Apply the function."""
