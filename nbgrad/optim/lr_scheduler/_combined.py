"""Schedules made of others."""

from __future__ import annotations

import bisect
from collections.abc import Mapping, Sequence
from typing import Any

from ..optimizer import Optimizer
from ._base import LRScheduler
from ._plateau import ReduceLROnPlateau


class _Combined(LRScheduler):
    def __init__(self, optimizer: Optimizer | None, schedulers: Sequence[LRScheduler]) -> None:
        name = type(self).__name__
        if not schedulers:
            raise ValueError(f"{name} needs at least one scheduler")
        for each in schedulers:
            if not isinstance(each, LRScheduler):
                raise TypeError(f"{name} takes schedulers, not {type(each).__name__}")
            if isinstance(each, ReduceLROnPlateau):
                raise ValueError(f"{name} has no metric to pass to ReduceLROnPlateau")
            if each.optimizer is not (optimizer or schedulers[0].optimizer):
                raise ValueError(f"{name} needs all its schedulers to have the same optimizer")
        self.optimizer, self._schedulers = schedulers[0].optimizer, list(schedulers)
        self._last_lr = self._rates()

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"_schedulers": [s.state_dict() for s in self._schedulers]}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        pairs = list(zip(self._schedulers, state_dict["_schedulers"], strict=True))
        for scheduler, state in pairs:
            scheduler.load_state_dict(state)
        super().load_state_dict({**state_dict, "_schedulers": self._schedulers})


class ChainedScheduler(_Combined):
    """Steps all of `schedulers`, so that their factors multiply."""

    def __init__(
        self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None
    ) -> None:
        super().__init__(optimizer, schedulers)

    def step(self, epoch: Any = None) -> None:
        for each in self._schedulers:
            each.step() if epoch is None else each.step(epoch)
        self._last_lr = self._rates()


class SequentialLR(_Combined):
    """Follows each of `schedulers` in turn. The next one starts afresh at each of `milestones`."""

    def __init__(
        self,
        optimizer: Optimizer,
        schedulers: Sequence[LRScheduler],
        milestones: Sequence[int],
        last_epoch: int = -1,
    ) -> None:
        super().__init__(optimizer, schedulers)
        if len(milestones) != len(schedulers) - 1:
            raise ValueError(
                f"{len(schedulers)} schedulers need {len(schedulers) - 1} milestones, but got "
                f"{len(milestones)}"
            )
        self._milestones, self.last_epoch = list(milestones), last_epoch
        # Each scheduler took a step when it was made, but only the first should have.
        self._set_rates([group["initial_lr"] for group in optimizer.param_groups])
        for each in schedulers:
            _step_back(each)
        self._initial_step()

    def _initial_step(self) -> None:
        self.last_epoch += 1
        self._schedulers[0]._initial_step()
        self._last_lr = self._rates()

    def step(self, epoch: Any = None) -> None:
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        index = bisect.bisect_right(self._milestones, self.last_epoch)
        begin = self._milestones[index - 1] if index else 0
        if epoch is None and not (index and begin == self.last_epoch):
            self._schedulers[index].step()
        else:
            self._schedulers[index].step(self.last_epoch - begin)
        self._last_lr = self._rates()


def _step_back(scheduler: LRScheduler) -> None:
    if not isinstance(scheduler, ChainedScheduler):
        scheduler.last_epoch -= 1
    if isinstance(scheduler, SequentialLR):
        _step_back(scheduler._schedulers[0])
    elif isinstance(scheduler, ChainedScheduler):
        for each in scheduler._schedulers:
            _step_back(each)
