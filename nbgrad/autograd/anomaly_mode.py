"""Finding the forward line behind a gradient that is not finite."""

from __future__ import annotations

from typing import Any

from .._core.state import local
from .grad_mode import _ImmediateSwitch, _Switch

__all__ = ["detect_anomaly", "is_anomaly_enabled", "set_detect_anomaly"]


class detect_anomaly(_Switch):
    """Make backward raise at the first NaN or infinity, naming the forward line. It is slow."""

    def __init__(self, check_nan: bool = True) -> None:
        super().__init__()
        self.check_nan = bool(check_nan)

    def _settings(self) -> dict[str, Any]:
        return {"anomaly": self.check_nan}


class set_detect_anomaly(_ImmediateSwitch):
    """Turn `detect_anomaly` on or off: from now on, or for a block."""

    def __init__(self, mode: bool, check_nan: bool = True) -> None:
        self.mode = bool(mode and check_nan)
        super().__init__()

    def _settings(self) -> dict[str, Any]:
        return {"anomaly": self.mode}


def is_anomaly_enabled() -> bool:
    """Return whether this thread is inside `detect_anomaly`."""
    return local.state.anomaly
