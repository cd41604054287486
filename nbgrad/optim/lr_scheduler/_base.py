"""The base class of schedulers, and the checks that they share."""

from __future__ import annotations

import copy
import types
from collections.abc import Mapping, Sequence
from typing import Any

from ..._backend.launch import untraceable
from ..._graph.tensor import Tensor
from ..optimizer import Optimizer


class LRScheduler:
    """Sets an optimizer's learning rates at each `step`. A subclass defines `get_lr`.

    `last_epoch` counts the steps. Pass it only to resume with an optimizer that was loaded.
    """

    _is_initial = False  # during the step that the constructor takes

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        self.optimizer = as_optimizer(optimizer)
        for position, group in enumerate(optimizer.param_groups):
            if last_epoch == -1:
                group.setdefault("initial_lr", float(group["lr"]))
            elif "initial_lr" not in group:
                raise KeyError(
                    f"param 'initial_lr' is not specified in param_groups[{position}]: load the "
                    "optimizer's state before resuming a scheduler with last_epoch"
                )
        self.base_lrs = [float(group["initial_lr"]) for group in optimizer.param_groups]
        self.last_epoch = last_epoch
        self._initial_step()

    def _initial_step(self) -> None:
        self._step_count, self._is_initial = 0, True
        self.step()
        self._is_initial = False

    def _rates(self) -> list[float]:
        return [float(group["lr"]) for group in self.optimizer.param_groups]

    def _set_rates(self, rates: Sequence[float]) -> None:
        untraceable("a scheduler was stepped: step it outside the compiled function")
        for group, rate in zip(self.optimizer.param_groups, rates, strict=False):
            if isinstance(group["lr"], Tensor):
                group["lr"].fill_(rate)
            else:
                group["lr"] = rate
        self._last_lr = self._rates()

    def get_lr(self) -> list[float]:
        """Compute each group's rate for `last_epoch`. To read the rates, use `get_last_lr`."""
        raise NotImplementedError(f"{type(self).__name__} must define get_lr()")

    def _get_closed_form_lr(self) -> list[float]:
        """The rates for `last_epoch`, whatever they were before."""
        return self.get_lr()

    def get_last_lr(self) -> list[float]:
        """Return each group's rate, as the last step set it."""
        return self._last_lr

    def step(self, epoch: Any = None) -> None:
        """Move on by one epoch, or jump to `epoch`."""
        self._step_count += 1
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self._set_rates(self.get_lr() if epoch is None else self._get_closed_form_lr())

    def state_dict(self) -> dict[str, Any]:
        """Return every attribute but the optimizer and any functions."""
        return {name: copy.copy(v) for name, v in vars(self).items() if name != "optimizer"}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Take what `state_dict()` returned. The rates themselves are in the optimizer's state."""
        vars(self).update({name: copy.copy(value) for name, value in state_dict.items()})


def as_optimizer(value: Any) -> Optimizer:
    """Read the `optimizer` argument."""
    if not isinstance(value, Optimizer):
        raise TypeError(f"{type(value).__name__} is not an Optimizer")
    return value


def per_group(optimizer: Optimizer, name: str, value: Any) -> list[Any]:
    """Read an argument that is one value for all groups, or a list with one for each."""
    count = len(as_optimizer(optimizer).param_groups)
    if not isinstance(value, list | tuple):
        return [value] * count
    if len(value) != count:
        raise ValueError(f"{name} needs {count} values, one per param group, but got {len(value)}")
    return list(value)


def require(holds: bool, name: str, condition: str, value: Any) -> None:
    """Refuse a setting."""
    if not holds:
        raise ValueError(f"{name} must be {condition}, but got {value!r}")


def state_of(function: Any) -> dict[str, Any] | None:
    """The attributes of a callable object. A plain function has none to save."""
    plain = isinstance(function, types.FunctionType | types.MethodType)
    return None if plain or not hasattr(function, "__dict__") else dict(vars(function))


def restore(function: Any, state: dict[str, Any] | None) -> None:
    """Undo `state_of`."""
    if state is not None:
        vars(function).update(state)
