"""Switches for recording. Each belongs to one thread, and works as a block or as a decorator."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Generator
from typing import Any, TypeVar

from .._core.state import local

__all__ = [
    "enable_grad",
    "inference_mode",
    "is_grad_enabled",
    "is_inference_mode_enabled",
    "no_grad",
    "set_grad_enabled",
]

Function = TypeVar("Function", bound=Callable[..., Any])


class _Switch:
    """Sets fields of the thread's state for the length of a block or a call."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        if len(args) == 1 and callable(args[0]):  # used as a decorator without brackets
            return cls()(args[0])
        return super().__new__(cls)

    def __init__(self) -> None:
        self._undo: list[dict[str, Any]] = []

    def _settings(self) -> dict[str, Any]:
        raise NotImplementedError

    def __enter__(self) -> Any:
        self._undo.append(local.state.switch(self._settings()))

    def __exit__(self, *exception: object) -> None:
        local.state.switch(self._undo.pop())

    def _call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        before = local.state.switch(self._settings())
        try:
            return function(*args, **kwargs)
        finally:
            local.state.switch(before)

    def __call__(self, function: Function) -> Function:
        def plain(*args: Any, **kwargs: Any) -> Any:
            return self._call(function, *args, **kwargs)

        def generating(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            generator = function(*args, **kwargs)
            resume, value = generator.send, None
            while True:  # the switch holds only while the generator's own code runs
                try:
                    item = self._call(resume, value)
                except StopIteration as stop:
                    return stop.value
                try:
                    resume, value = generator.send, (yield item)
                except BaseException as error:
                    resume, value = generator.throw, error

        wrapper: Any = generating if inspect.isgeneratorfunction(function) else plain
        decorated: Any = functools.wraps(function)(wrapper)
        return decorated  # type: ignore[no-any-return]


class _ImmediateSwitch(_Switch):
    """A switch that also works as a plain call."""

    def __init__(self) -> None:
        self._undo = [local.state.switch(self._settings())]
        self._pending = True

    def __enter__(self) -> Any:
        if not self._pending:
            super().__enter__()
        self._pending = False

    def __call__(self, function: Function) -> Function:
        if self._pending:
            self._pending = False
            local.state.switch(self._undo.pop())
        return super().__call__(function)


class no_grad(_Switch):
    """Record nothing. Writes made here are checked, but are not themselves differentiated."""

    def _settings(self) -> dict[str, Any]:
        return {"grad_enabled": False}


class enable_grad(_Switch):
    """Record again inside `no_grad`."""

    def _settings(self) -> dict[str, Any]:
        return {"grad_enabled": not local.state.inference}


class set_grad_enabled(_ImmediateSwitch):
    """Turn recording on or off: from now on, for a block, or for a function."""

    def __init__(self, mode: bool) -> None:
        self.mode = bool(mode)
        super().__init__()

    def _settings(self) -> dict[str, Any]:
        return {"grad_enabled": self.mode and not local.state.inference}


class inference_mode(_Switch):
    """Record nothing, even under `enable_grad`. Tensors made here are ordinary afterwards."""

    def __init__(self, mode: bool = True) -> None:
        super().__init__()
        self.mode = bool(mode)

    def _settings(self) -> dict[str, Any]:
        return {"inference": self.mode, "grad_enabled": not self.mode}


def is_grad_enabled() -> bool:
    """Return whether this thread records ops."""
    return local.state.grad_enabled


def is_inference_mode_enabled() -> bool:
    """Return whether this thread is inside `inference_mode`."""
    return local.state.inference
