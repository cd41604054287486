"""What the normalisations share: standardise over some dimensions, then scale and shift."""

from __future__ import annotations

import math

from .._backend.loops import check_devices
from .._core.layout import Layout, Shape
from .._graph.nodes import Label
from .._graph.tensor import Tensor
from .axes import require_kind
from .views import reshaped


class Norm:
    """A normalisation of one layout.

    The input is regrouped to `shape`, and statistics run over `dims` of that. The weight and the
    bias are regrouped to `affine`, which broadcasts against it.
    """

    def __init__(
        self,
        label: Label,
        layout: Layout,
        shape: Shape,
        dims: Shape,
        affine: Shape,
        centred: bool = True,
    ) -> None:
        require_kind(label.op, layout.dtype, "f")
        self.label, self.layout, self.centred = label, layout, centred
        self.shape, self.dims, self.affine = shape, dims, affine
        self.count = math.prod(shape[dim] for dim in dims)

    def check(self, shape: Shape, **layouts: Layout | None) -> None:
        """Refuse a parameter that has not this shape, and the input's dtype and device."""
        for name, layout in layouts.items():
            if layout is None:
                continue
            check_devices(self.layout.device, layout)
            if layout.shape != shape or layout.dtype is not self.layout.dtype:
                raise RuntimeError(
                    f"{self.label.op}(): Expected {name} of shape {list(shape)} and "
                    f"{self.layout.dtype}, but got {list(layout.shape)} and {layout.dtype}"
                )

    def moments(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The regrouped input less its mean, and the mean square of that."""
        x = reshaped(x, self.shape)
        if self.centred:
            x = x - x.mean(self.dims, True)
        return x, (x * x).mean(self.dims, True)

    def finish(self, x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
        """Scale and shift a standardised input, and give it its shape back."""
        if weight is not None:
            x = x * reshaped(weight, self.affine)
        if bias is not None:
            x = x + reshaped(bias, self.affine)
        return reshaped(x, self.layout.shape)

    def __call__(self, x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float) -> Tensor:
        """Normalise by the input's own statistics."""
        deviation, variance = self.moments(x)
        return self.finish(deviation * (variance + eps).rsqrt(), weight, bias)
