"""Apple's GPUs, which nbgrad does not use."""

__all__ = ["is_available", "is_built"]


def is_available() -> bool:
    """Return False."""
    return False


is_built = is_available
