"""Whether results that can vary from run to run are allowed."""

from __future__ import annotations

import warnings

required = warn_only = False


def alert(what: str) -> None:
    """Raise or warn, if the user has asked for results that never vary."""
    if required:
        message = (
            f"{what} does not have a deterministic implementation, but you set "
            "use_deterministic_algorithms(True)."
        )
        if not warn_only:
            raise RuntimeError(f"{message} Pass warn_only=True, or run it on the CPU.")
        warnings.warn(message, stacklevel=2)
