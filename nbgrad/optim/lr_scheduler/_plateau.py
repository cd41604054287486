"""The schedule that watches a metric."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from ..._graph.tensor import Tensor
from ..optimizer import Optimizer
from ._base import LRScheduler, as_optimizer, per_group, require


class ReduceLROnPlateau(LRScheduler):
    """Multiplies the rate by `factor` once a metric has not improved for over `patience` steps.

    An improvement must pass `threshold`. A change of the rate by no more than `eps` is skipped.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0,
        eps: float = 1e-8,
    ) -> None:
        require(factor < 1, "factor", "below 1", factor)
        require(mode in ("min", "max"), "mode", '"min" or "max"', mode)
        known = threshold_mode in ("rel", "abs")
        require(known, "threshold_mode", '"rel" or "abs"', threshold_mode)
        self.optimizer = as_optimizer(optimizer)
        self.min_lrs = per_group(optimizer, "min_lr", min_lr)
        self.default_min_lr = None if isinstance(min_lr, list | tuple) else min_lr
        self.factor, self.patience, self.cooldown, self.eps = factor, patience, cooldown, eps
        self.mode, self.threshold, self.threshold_mode = mode, threshold, threshold_mode
        self.best = self.mode_worse = math.inf if mode == "min" else -math.inf
        self.last_epoch = self.cooldown_counter = self.num_bad_epochs = 0
        self._last_lr = self._rates()

    @property
    def in_cooldown(self) -> bool:
        """Whether the rate was lowered within the last `cooldown` steps."""
        return self.cooldown_counter > 0

    def _improves(self, value: float) -> bool:
        margin = -self.threshold if self.mode == "min" else self.threshold
        bar = self.best * (1 + margin) if self.threshold_mode == "rel" else self.best + margin
        return value < bar if self.mode == "min" else value > bar

    def _lowered(self) -> list[float]:
        rates = self._rates()
        if len(rates) != len(self.min_lrs):
            if self.default_min_lr is None:
                raise RuntimeError("a param group was added: extend the scheduler's min_lrs too")
            self.min_lrs = [self.default_min_lr] * len(rates)
        lower = [max(x * self.factor, least) for x, least in zip(rates, self.min_lrs, strict=True)]
        return [new if old - new > self.eps else old for old, new in zip(rates, lower, strict=True)]

    def step(self, metrics: Any, epoch: Any = None) -> None:  # type: ignore[override]
        """Take note of this epoch's metric, such as the validation loss."""
        value = float(metrics.detach() if isinstance(metrics, Tensor) else metrics)
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self.num_bad_epochs += 1
        if self._improves(value):
            self.best, self.num_bad_epochs = value, 0
        if self.in_cooldown:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
        if self.num_bad_epochs > self.patience:
            self._set_rates(self._lowered())
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
        self._last_lr = self._rates()
