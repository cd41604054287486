# Written by tools/write_stubs.py: run `make stubs` instead of editing it.
# mypy: disable-error-code="misc, override"

from collections.abc import Callable
from collections.abc import Sequence
from nbgrad._graph.tensor import Tensor
from nbgrad.nn.modules._factory import Configured
from typing import Any

class _Loss(Configured):
    """`reduction` is "mean", "sum" or "none". The two older flags override it."""
    def __init__(self, size_average: bool | None = None, reduce: bool | None = None, reduction: str = 'mean') -> None:
        ...
    def _configure(self, **settings: Any) -> None:
        ...
    def extra_repr(self) -> str:
        """Show no settings."""
class _WeightedLoss(_Loss):
    """A base for losses that keep `weight` as a buffer."""
    def __init__(self, weight: Tensor | None = None, size_average: bool | None = None, reduce: bool | None = None, reduction: str = 'mean') -> None:
        ...
class BCELoss(_Loss):
    """Return the cross entropy between probabilities. A logarithm counts as at least -100."""
    def __init__(self, weight: Tensor | None = None, size_average: bool | None = None, reduce: bool | None = None, reduction: str = 'mean') -> None:
        ...
    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        """Apply the function."""
class BCEWithLogitsLoss(_Loss):
    """`binary_cross_entropy` of `sigmoid(input)`. `pos_weight` scales the positive term."""
    def __init__(self, weight: Tensor | None = None, size_average: bool | None = None, reduce: bool | None = None, reduction: str = 'mean', pos_weight: Tensor | None = None) -> None:
        ...
    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        """Apply the function."""
class CTCLoss(_Loss):
    """Return the negative log likelihood of label sequences, summed over their alignments.

    `log_probs` is (T, N, C) or (T, C), and `targets` is padded rows or all labels end to end.
    "mean" first divides each loss by the length of its target. `log_probs` is normalised again.
    """
    def __init__(self, blank: int = 0, reduction: str = 'mean', zero_infinity: bool = False) -> None:
        ...
    def forward(self, log_probs: Tensor, targets: Tensor, input_lengths: Tensor | Sequence[int], target_lengths: Tensor | Sequence[int]) -> Tensor:
        """Apply the function."""
class CosineEmbeddingLoss(_Loss):
    """Return one less the cosine where the target is 1, and its excess over `margin` where -1."""
    def __init__(self, margin: float = 0.0, size_average: bool | None = None, reduce: bool | None = None, reduction: str = 'mean') -> None:
        ...
    def forward(self, input1: Tensor, input2: Tensor, target: Tensor) -> Tensor:
        """Apply the function."""
class CrossEntropyLoss(_Loss):
    """Return the cross entropy between logits and targets. Classes lie along dimension 1.

    `target` holds class indices, or probabilities in the shape of `input`. For indices, "mean"
    divides by the total weight of the targets that are not `ignore_index`.
    """
    def __init__(self, weight: Tensor | None = None, size_average: bool | None = None, ignore_index: int = -100, reduce: bool | None = None, reduction: str = 'mean', label_smoothing: float = 0.0) -> None:
        ...
    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        """Apply the function."""
class GaussianNLLLoss(_Loss):
    """Return the negative log likelihood of normal values. `full` includes the constant term."""
    def __init__(self, full: bool = False, eps: float = 1e-06, reduction: str = 'mean') -> None:
        ...
    def forward(self, input: Tensor, target: Tensor, var: Tensor | float) -> Tensor:
        """Apply the function."""
class HingeEmbeddingLoss(_Loss):
    """Return `input` where the target is 1, and its shortfall from `margin` where it is -1."""
    def __init__(self, margin: float = 1.0, size_average: bool | None = None, reduce: bool | None = None, reduction: str = 'mean') -> None:
        ...
    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        """Apply the function."""
class HuberLoss(_Loss):
    """Return half the squared error, continued as a straight line beyond `delta`."""
    def __init__(self, reduction: str = 'mean', delta: float = 1.0) -> None:
        ...
    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        """Apply the function."""
class KLDivLoss(_Loss):
    """Return the divergence of `target` from the distribution whose logarithm is `input`.

    The reduction "batchmean" divides the sum by the size of the batch, as the definition asks.
    """
    def __init__(self, size_average: bool | None = None, reduce: bool | None = None, reduction: str = 'mean', log_target: bool = False) -> None:
        ...
    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        """Apply the function."""
class L1Loss(_Loss):
    """Return the absolute error. With `weight`, "mean" divides by the total weight."""
    def __init__(self, size_average: bool | None = None, reduce: bool | None = None, reduction: str = 'mean') -> None:
        ...
    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        """Apply the function."""
class MSELoss(_Loss):
    """Return the squared error. With `weight`, "mean" divides by the total weight."""
    def __init__(self, size_average: bool | None = None, reduce: bool | None = None, reduction: str = 'mean') -> None:
        ...
    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        """Apply the function."""
class MarginRankingLoss(_Loss):
    """Return the shortfall of `target * (input1 - input2)` from `margin`."""
    def __init__(self, margin: float = 0.0, size_average: bool | None = None, reduce: bool | None = None, reduction: str = 'mean') -> None:
        ...
    def forward(self, input1: Tensor, input2: Tensor, target: Tensor) -> Tensor:
        """Apply the function."""
class MultiLabelMarginLoss(_Loss):
    """Return the hinge loss of each target class against each other class, over the class count.

    A row of `target` lists its classes, and ends at the first -1.
    """
    def __init__(self, size_average: bool | None = None, reduce: bool | None = None, reduction: str = 'mean') -> None:
        ...
    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        """Apply the function."""
class MultiLabelSoftMarginLoss(_Loss):
    """Return `binary_cross_entropy_with_logits`, averaged first over the last dimension."""
    def __init__(self, weight: Tensor | None = None, size_average: bool | None = None, reduce: bool | None = None, reduction: str = 'mean') -> None:
        ...
    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        """Apply the function."""
class MultiMarginLoss(_Loss):
    """Return the `p`-th power of the target's shortfall against each class, averaged over them."""
    def __init__(self, p: int = 1, margin: float = 1.0, weight: Tensor | None = None, size_average: bool | None = None, reduce: bool | None = None, reduction: str = 'mean') -> None:
        ...
    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        """Apply the function."""
class NLLLoss(_Loss):
    """Return the negated log-probability of each target class. Classes lie along dimension 1."""
    def __init__(self, weight: Tensor | None = None, size_average: bool | None = None, ignore_index: int = -100, reduce: bool | None = None, reduction: str = 'mean') -> None:
        ...
    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        """Apply the function."""
class PoissonNLLLoss(_Loss):
    """Return the negative log likelihood of counts. `full` adds Stirling's term for `target!`."""
    def __init__(self, log_input: bool = True, full: bool = False, size_average: bool | None = None, eps: float = 1e-08, reduce: bool | None = None, reduction: str = 'mean') -> None:
        ...
    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        """Apply the function."""
class SmoothL1Loss(_Loss):
    """Return the absolute error, rounded off to a parabola within `beta` of zero."""
    def __init__(self, size_average: bool | None = None, reduce: bool | None = None, reduction: str = 'mean', beta: float = 1.0) -> None:
        ...
    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        """Apply the function."""
class SoftMarginLoss(_Loss):
    """Return the logistic loss, for targets of 1 and -1."""
    def __init__(self, size_average: bool | None = None, reduce: bool | None = None, reduction: str = 'mean') -> None:
        ...
    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        """Apply the function."""
class TripletMarginLoss(_Loss):
    """`triplet_margin_with_distance_loss`, with `pairwise_distance` in the `p`-norm."""
    def __init__(self, margin: float = 1.0, p: float = 2.0, eps: float = 1e-06, swap: bool = False, size_average: bool | None = None, reduce: bool | None = None, reduction: str = 'mean') -> None:
        ...
    def forward(self, anchor: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
        """Apply the function."""
class TripletMarginWithDistanceLoss(_Loss):
    """Return how far `negative` is from being `margin` farther from `anchor` than `positive` is.

    With `swap`, its distance from `positive` counts instead if that is smaller.
    """
    def __init__(self, distance_function: Callable[[Tensor, Tensor], Tensor] | None = None, margin: float = 1.0, swap: bool = False, reduction: str = 'mean') -> None:
        ...
    def forward(self, anchor: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
        """Apply the function."""
