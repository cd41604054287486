"""The file formats behind `save` and `load`. docs/files.md describes them."""

import pickle


class FileFormatError(pickle.UnpicklingError, RuntimeError):
    """A file is truncated, inconsistent or past a limit, or holds what `load` does not build."""

    __module__ = "nbgrad.serialization"
