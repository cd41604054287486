"""Schedules that scale the rates. Most scale the current ones, so that they can be chained."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from ..optimizer import Optimizer
from ._base import LRScheduler, per_group, require, restore, state_of

Factor = Callable[[int], float]


class _ByFunctions(LRScheduler):
    def __init__(
        self, optimizer: Optimizer, lr_lambda: Factor | Sequence[Factor], last_epoch: int = -1
    ) -> None:
        self.lr_lambdas = per_group(optimizer, "lr_lambda", lr_lambda)
        for each in self.lr_lambdas:
            if not callable(each):
                raise TypeError(f"lr_lambda should be a function, not {type(each).__name__}")
        super().__init__(optimizer, last_epoch)

    def _scaled(self, rates: list[float]) -> list[float]:
        return [x * f(self.last_epoch) for x, f in zip(rates, self.lr_lambdas, strict=False)]

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"lr_lambdas": list(map(state_of, self.lr_lambdas))}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        for function, state in zip(self.lr_lambdas, state_dict["lr_lambdas"], strict=True):
            restore(function, state)
        super().load_state_dict({**state_dict, "lr_lambdas": self.lr_lambdas})


class LambdaLR(_ByFunctions):
    """The initial rate times `lr_lambda(epoch)`. Each group may have its own function."""

    def get_lr(self) -> list[float]:
        return self._scaled(self.base_lrs)


class MultiplicativeLR(_ByFunctions):
    """Multiplies the rate by `lr_lambda(epoch)` at each step."""

    def get_lr(self) -> list[float]:
        return self._rates() if self._is_initial else self._scaled(self._rates())


class _ByFactor(LRScheduler):
    def _change(self, epoch: int) -> float:
        """The factor by which the rate changes on reaching `epoch`."""
        raise NotImplementedError

    def _total(self, epoch: int) -> float:
        """The product of the changes up to `epoch`."""
        raise NotImplementedError

    def get_lr(self) -> list[float]:
        return [rate * self._change(self.last_epoch) for rate in self._rates()]

    def _get_closed_form_lr(self) -> list[float]:
        return [rate * self._total(self.last_epoch) for rate in self.base_lrs]


class StepLR(_ByFactor):
    """Multiplies the rate by `gamma` every `step_size` epochs."""

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        require(step_size > 0, "step_size", "positive", step_size)
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def _change(self, epoch: int) -> float:
        return self.gamma if epoch and not epoch % self.step_size else 1

    def _total(self, epoch: int) -> float:
        return self.gamma ** (epoch // self.step_size)


class MultiStepLR(_ByFactor):
    """Multiplies the rate by `gamma` at each epoch in `milestones`."""

    def __init__(
        self,
        optimizer: Optimizer,
        milestones: Iterable[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
    ) -> None:
        self.milestones, self.gamma = Counter(milestones), gamma
        super().__init__(optimizer, last_epoch)

    def _change(self, epoch: int) -> float:
        return self.gamma ** self.milestones.get(epoch, 0)

    def _total(self, epoch: int) -> float:
        return self.gamma ** sum(n for at, n in self.milestones.items() if at <= epoch)


class ExponentialLR(_ByFactor):
    """Multiplies the rate by `gamma` at every epoch."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def _change(self, epoch: int) -> float:
        return 1 if self._is_initial else self.gamma

    def _total(self, epoch: int) -> float:
        return self.gamma**epoch


class ConstantLR(_ByFactor):
    """Scales the rate by `factor` for the first `total_iters` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        factor: float = 1 / 3,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        require(0 <= factor <= 1, "factor", "between 0 and 1", factor)
        self.factor, self.total_iters = factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _change(self, epoch: int) -> float:
        return self.factor if not epoch else 1 / self.factor if epoch == self.total_iters else 1

    def _total(self, epoch: int) -> float:
        return self.factor if epoch < self.total_iters else 1


class _Ramp(_ByFactor):
    total_iters: int

    def _change(self, epoch: int) -> float:
        if epoch and (self._is_initial or epoch > self.total_iters):
            return 1
        return self._total(epoch) / (self._total(epoch - 1) if epoch else 1)

    def _progress(self, epoch: int) -> float:
        return min(epoch, self.total_iters) / self.total_iters if epoch else 0


class LinearLR(_Ramp):
    """Scales the rate by a factor that goes evenly from `start_factor` to `end_factor`."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        require(0 < start_factor <= 1, "start_factor", "above 0 and at most 1", start_factor)
        require(0 <= end_factor <= 1, "end_factor", "between 0 and 1", end_factor)
        self.start_factor, self.end_factor, self.total_iters = start_factor, end_factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _total(self, epoch: int) -> float:
        return self.start_factor + (self.end_factor - self.start_factor) * self._progress(epoch)


class PolynomialLR(_Ramp):
    """Scales the rate by `(1 - epoch / total_iters) ** power`, down to zero."""

    def __init__(
        self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1
    ) -> None:
        self.total_iters, self.power = total_iters, power
        super().__init__(optimizer, last_epoch)

    def _total(self, epoch: int) -> float:
        return (1 - self._progress(epoch)) ** self.power
