"""Where a tensor's memory lives."""

from __future__ import annotations

from typing import Any


class device:
    """A place for tensors, such as `device("cpu")`."""

    __module__ = "nbgrad"

    def __init__(self, type: str | device, index: int | None = None) -> None:
        if not isinstance(type, str | device):
            raise TypeError(f"device must be a string or an nbgrad.device, not {type!r}")
        kind, colon, number = str(type).partition(":")
        if kind not in ("cpu", "cuda") or (colon and not (number.isdecimal() and index is None)):
            raise RuntimeError(f"Expected one of cpu, cuda device type in device string: {type}")
        self.type = kind
        self.index = int(number) if colon else index

    def __str__(self) -> str:
        return self.type if self.index is None else f"{self.type}:{self.index}"

    def __repr__(self) -> str:
        index = "" if self.index is None else f", index={self.index}"
        return f"device(type={self.type!r}{index})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, device) and (self.type, self.index) == (other.type, other.index)

    def __hash__(self) -> int:
        return hash((self.type, self.index))


CPU = device("cpu")


def as_device(value: Any, default: device = CPU) -> device:
    """Read a `device=` argument. The result can be compared by identity."""
    if value is None:
        return default
    if value is CPU or device(value).type == "cpu":
        return CPU
    raise RuntimeError(f"device {value} is not available: nbgrad runs on the CPU only")
