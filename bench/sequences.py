"""Attention and recurrent layers: forward and backward, in float32."""

from __future__ import annotations

from typing import Any

import numpy as np

from .harness import Case, Job, Section, in_both, measure


def _normal(lib: Any, rng: np.random.Generator, shape: Any) -> Any:
    return lib.tensor(rng.normal(0, 1, shape).astype("f4"))


def attention(lib: Any, shape: tuple[int, ...], is_causal: bool) -> Job:
    """Attention of (batch, heads, length, width) tensors."""
    rng = np.random.default_rng(0)
    inputs = [_normal(lib, rng, shape).requires_grad_() for _ in range(3)]
    seed = _normal(lib, rng, shape)

    def step() -> list[Any]:
        out = lib.nn.functional.scaled_dot_product_attention(*inputs, is_causal=is_causal)
        return [out, *lib.autograd.grad(out, inputs, seed)]

    return Job(step)


def recurrent(lib: Any, kind: str) -> Job:
    """A layer of 64 units, over 50 steps of a batch of 32."""
    rng, layer = np.random.default_rng(0), getattr(lib.nn, kind)(32, 64)
    layer.load_state_dict(
        {k: _normal(lib, rng, v.shape) / 16 for k, v in layer.state_dict().items()}
    )
    x, parameters = _normal(lib, rng, (50, 32, 32)), list(layer.parameters())

    def step() -> list[Any]:
        out = layer(x)[0]
        return [out, *lib.autograd.grad(out.sum(), parameters)]

    return Job(step)


def run() -> Section:
    """Two sizes of attention, and the gated layers."""
    cases = {
        "Attention, 8 x 4 heads, 64 x 16": in_both(attention, (8, 4, 64, 16), False),
        "Causal attention, 2 x 4 heads, 512 x 64": in_both(attention, (2, 4, 512, 64), True),
        "LSTM, 50 steps of 32 x 64": in_both(recurrent, "LSTM"),
        "GRU, 50 steps of 32 x 64": in_both(recurrent, "GRU"),
    }
    return Section([measure(Case(name, jobs, 1e-4)) for name, jobs in cases.items()])
