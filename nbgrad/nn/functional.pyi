# Written by tools/write_stubs.py: run `make stubs` instead of editing it.
# mypy: disable-error-code="misc, override"

from collections.abc import Sequence
from nbgrad._core import dtypes
from nbgrad._core.dtypes import Number
from nbgrad._graph.tensor import Tensor

def alpha_dropout(input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False) -> Tensor:
    """The `dropout` for `selu` networks, which keeps a mean of 0 and a variance of 1."""
def celu(input: Tensor, alpha: Number = 1.0, inplace: bool = False) -> Tensor:
    """`input` above zero, and `alpha * (exp(input / alpha) - 1)` below."""
def celu_(self: Tensor, alpha: Number = 1.0) -> Tensor:
    """`celu`, in place. `input` above zero, and `alpha * (exp(input / alpha) - 1)` below."""
def cross_entropy(input: Tensor, target: Tensor, weight: Tensor | None = None, size_average: bool | None = None, ignore_index: int = -100, reduce: bool | None = None, reduction: str = 'mean', label_smoothing: float = 0.0) -> Tensor:
    """Return the cross entropy between logits and targets. Classes lie along dimension 1.

    `target` holds class indices, or probabilities in the shape of `input`. For indices, "mean"
    divides by the total weight of the targets that are not `ignore_index`.
    """
def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """In training, zero each element with probability `p`, and scale the rest to keep the mean."""
def dropout1d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """`dropout` of whole channels of a (N, C, L) or (C, L) input."""
def dropout2d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """`dropout` of whole channels of a (N, C, H, W) or (N, C, L) input."""
def dropout3d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """`dropout` of whole channels of a (N, C, D, H, W) or (C, D, H, W) input."""
def elu(input: Tensor, alpha: Number = 1.0, inplace: bool = False) -> Tensor:
    """`input` above zero, and `alpha * (exp(input) - 1)` below."""
def elu_(self: Tensor, alpha: Number = 1.0) -> Tensor:
    """`elu`, in place. `input` above zero, and `alpha * (exp(input) - 1)` below."""
def embedding(input: Tensor, weight: Tensor, padding_idx: int | None = None, max_norm: float | None = None, norm_type: float = 2.0, scale_grad_by_freq: bool = False, sparse: bool = False) -> Tensor:
    """Return the rows of `weight` that `input` lists. The row `padding_idx` gets no gradient.

    `max_norm` first shrinks those rows in place. The gradient is dense, whatever `sparse` says.
    """
def feature_alpha_dropout(input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False) -> Tensor:
    """`alpha_dropout` of whole channels, which lie along dimension 1."""
def gelu(input: Tensor, approximate: str = 'none', inplace: bool = False) -> Tensor:
    """`input` times the normal distribution function, or its "tanh" approximation."""
def gelu_(self: Tensor, approximate: str = 'none') -> Tensor:
    """`gelu`, in place. `input` times the normal distribution function, or its "tanh" approximation."""
def hardshrink(input: Tensor, lambd: Number = 0.5, inplace: bool = False) -> Tensor:
    """Zero the elements within `lambd` of zero."""
def hardshrink_(self: Tensor, lambd: Number = 0.5) -> Tensor:
    """`hardshrink`, in place. Zero the elements within `lambd` of zero."""
def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    """A line from 0 at -3 to 1 at 3, and flat outside."""
def hardsigmoid_(self: Tensor) -> Tensor:
    """`hardsigmoid`, in place. A line from 0 at -3 to 1 at 3, and flat outside."""
def hardswish(input: Tensor, inplace: bool = False) -> Tensor:
    """`input * hardsigmoid(input)`."""
def hardswish_(self: Tensor) -> Tensor:
    """`hardswish`, in place. `input * hardsigmoid(input)`."""
def hardtanh(input: Tensor, min_val: Number = -1, max_val: Number = 1, inplace: bool = False) -> Tensor:
    """Limit each element to the range from `min_val` to `max_val`."""
def hardtanh_(self: Tensor, min_val: Number = -1, max_val: Number = 1) -> Tensor:
    """`hardtanh`, in place. Limit each element to the range from `min_val` to `max_val`."""
def l1_loss(input: Tensor, target: Tensor, size_average: bool | None = None, reduce: bool | None = None, reduction: str = 'mean', weight: Tensor | None = None) -> Tensor:
    """Return the absolute error. With `weight`, "mean" divides by the total weight."""
def layer_norm(input: Tensor, normalized_shape: Sequence[int], weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-05) -> Tensor:
    """Standardise over the last dimensions, then multiply by `weight` and add `bias`."""
def leaky_relu(input: Tensor, negative_slope: Number = 0.01, inplace: bool = False) -> Tensor:
    """`input` above zero, and `negative_slope * input` below."""
def leaky_relu_(self: Tensor, negative_slope: Number = 0.01) -> Tensor:
    """`leaky_relu`, in place. `input` above zero, and `negative_slope * input` below."""
def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return `input @ weight.T + bias`."""
def log_softmax(input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: dtypes.dtype | None = None) -> Tensor:
    """Return `input.log_softmax(dim)`, computed in `dtype` if that is given."""
def logsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    """`log(sigmoid(input))`, without overflow."""
def logsigmoid_(self: Tensor) -> Tensor:
    """`logsigmoid`, in place. `log(sigmoid(input))`, without overflow."""
def mish(input: Tensor, inplace: bool = False) -> Tensor:
    """`input * tanh(softplus(input))`."""
def mish_(self: Tensor) -> Tensor:
    """`mish`, in place. `input * tanh(softplus(input))`."""
def mse_loss(input: Tensor, target: Tensor, size_average: bool | None = None, reduce: bool | None = None, reduction: str = 'mean', weight: Tensor | None = None) -> Tensor:
    """Return the squared error. With `weight`, "mean" divides by the total weight."""
def nll_loss(input: Tensor, target: Tensor, weight: Tensor | None = None, size_average: bool | None = None, ignore_index: int = -100, reduce: bool | None = None, reduction: str = 'mean') -> Tensor:
    """Return the negated log-probability of each target class. Classes lie along dimension 1."""
def one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """Return int64 rows that are 1 at each index. By default, the largest index is the last."""
def pad(input: Tensor, pad: Sequence[int], mode: str = 'constant', value: float | None = None) -> Tensor:
    """Add elements before and after each dimension, from the last one backwards.

    `mode` is "constant", "reflect", "replicate" or "circular". A negative count removes elements.
    """
def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """`max(input, 0)`."""
def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    """Limit each element to the range from 0 to 6."""
def relu6_(self: Tensor) -> Tensor:
    """`relu6`, in place. Limit each element to the range from 0 to 6."""
def relu_(self: Tensor) -> Tensor:
    """`relu`, in place. `max(input, 0)`."""
def rms_norm(input: Tensor, normalized_shape: Sequence[int], weight: Tensor | None = None, eps: float | None = None) -> Tensor:
    """Divide by the root mean square over the last dimensions. `eps` defaults to the dtype's."""
def scaled_dot_product_attention(query: Tensor, key: Tensor, value: Tensor, attn_mask: Tensor | None = None, dropout_p: float = 0.0, is_causal: bool = False, *, scale: float | None = None, enable_gqa: bool = False) -> Tensor:
    """Return `softmax(scale * query @ key.mT + attn_mask) @ value`.

    A bool mask is true where a key may be seen, and a query that sees none gives zeros. `scale`
    defaults to one over the root of the width. With `enable_gqa`, groups of heads share keys.
    """
def selu(input: Tensor, inplace: bool = False) -> Tensor:
    """`elu`, scaled to keep the mean and variance of activations."""
def selu_(self: Tensor) -> Tensor:
    """`selu`, in place. `elu`, scaled to keep the mean and variance of activations."""
def sigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    """`1 / (1 + exp(-input))`."""
def sigmoid_(self: Tensor) -> Tensor:
    """`sigmoid`, in place. `1 / (1 + exp(-input))`."""
def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """`input * sigmoid(input)`."""
def silu_(self: Tensor) -> Tensor:
    """`silu`, in place. `input * sigmoid(input)`."""
def softmax(input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: dtypes.dtype | None = None) -> Tensor:
    """Return `input.softmax(dim)`, computed in `dtype` if that is given."""
def softplus(input: Tensor, beta: Number = 1.0, threshold: Number = 20.0, inplace: bool = False) -> Tensor:
    """`log(1 + exp(beta * input)) / beta`, and `input` once the exponent passes `threshold`."""
def softplus_(self: Tensor, beta: Number = 1.0, threshold: Number = 20.0) -> Tensor:
    """`softplus`, in place. `log(1 + exp(beta * input)) / beta`, and `input` once the exponent passes `threshold`."""
def softshrink(input: Tensor, lambd: Number = 0.5, inplace: bool = False) -> Tensor:
    """Move each element towards zero by `lambd`, stopping there."""
def softshrink_(self: Tensor, lambd: Number = 0.5) -> Tensor:
    """`softshrink`, in place. Move each element towards zero by `lambd`, stopping there."""
def softsign(input: Tensor, inplace: bool = False) -> Tensor:
    """`input / (1 + abs(input))`."""
def softsign_(self: Tensor) -> Tensor:
    """`softsign`, in place. `input / (1 + abs(input))`."""
def tanh(input: Tensor, inplace: bool = False) -> Tensor:
    """The hyperbolic tangent."""
def tanh_(self: Tensor) -> Tensor:
    """`tanh`, in place. The hyperbolic tangent."""
def tanhshrink(input: Tensor, inplace: bool = False) -> Tensor:
    """`input - tanh(input)`."""
def tanhshrink_(self: Tensor) -> Tensor:
    """`tanhshrink`, in place. `input - tanh(input)`."""
def threshold(input: Tensor | Number, threshold: Number, value: Number, inplace: bool = False) -> Tensor:
    """`input` above `threshold`, and `value` elsewhere."""
def threshold_(self: Tensor, threshold: Number, value: Number) -> Tensor:
    """`threshold`, in place. `input` above `threshold`, and `value` elsewhere."""
