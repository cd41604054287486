"""Reading no more than a file has, and replacing a file all at once."""

from __future__ import annotations

import contextlib
import errno
import io
import os
import stat
from collections.abc import Iterator
from typing import Any

import numpy as np

from . import FileFormatError

CHUNK = 2**24  # some file objects copy all that they are asked for


def bytes_of(array: np.ndarray) -> memoryview:
    """The memory of a contiguous array."""
    return array.reshape(-1).view(np.uint8).data


class Source:
    """The next `size` bytes of a file. Nothing is allocated for bytes that are not there."""

    def __init__(self, file: Any, size: int) -> None:
        self.file, self.size, self.left = file, size, size

    def require(self, nbytes: int) -> None:
        """Raise unless so many bytes are left."""
        if nbytes > self.left:
            raise FileFormatError(f"it is truncated: {nbytes} bytes are due, and {self.left} left")

    def fill(self, target: memoryview) -> None:
        """Read exactly as many bytes as `target` holds."""
        self.require(len(target))
        self.left -= len(target)
        while len(target):
            done = self.file.readinto(target[:CHUNK])
            if not done:
                raise FileFormatError(f"it is truncated: it ended {len(target)} bytes early")
            target = target[done:]

    def read(self, nbytes: int) -> bytes:
        """Return exactly `nbytes` bytes."""
        self.require(nbytes)
        data: bytes = self.file.read(nbytes)
        self.left -= len(data)
        if len(data) < nbytes:  # a raw file may stop short
            rest = bytearray(nbytes - len(data))
            self.fill(memoryview(rest))
            data += rest
        return data

    def readline(self) -> bytes:
        """Return a short line, with its end."""
        line: bytes = self.file.readline(min(self.left, 1024))
        self.left -= len(line)
        self.require(not line.endswith(b"\n"))
        return line

    def seek(self, position: int) -> None:
        """Go to a position, counted from the first byte."""
        self.file.seek(self.file.tell() + position - (self.size - self.left))
        self.left = self.size - position


def _is_path(f: Any, method: str) -> bool:
    if isinstance(f, str | os.PathLike):
        return True
    if isinstance(f, io.TextIOBase):
        raise TypeError(f"the file is open as text: use the mode '{method[0]}b'")
    if not hasattr(f, method):
        raise AttributeError(
            f"expected 'f' to be a path, or a binary file with {method}(), not {type(f).__name__}"
        )
    return False


@contextlib.contextmanager
def reading(f: Any) -> Iterator[Source]:
    """All of a path, or the rest of a file object."""
    with open(f, "rb") if _is_path(f, "read") else contextlib.nullcontext(f) as file:
        if not (hasattr(file, "readinto") and hasattr(file, "seekable") and file.seekable()):
            file = io.BytesIO(file.read())
        start = file.tell()
        file.seek(0, os.SEEK_END)
        size = max(file.tell() - start, 0)
        file.seek(start)
        yield Source(file, size)


def write_all(file: Any, data: memoryview) -> None:
    """Write everything, even to a raw file that takes a part at a time."""
    while len(data):
        part = data[:CHUNK]
        done = file.write(part if isinstance(file, io.IOBase) else bytes(part))
        if isinstance(file, io.RawIOBase) and not done:
            raise BlockingIOError(errno.EAGAIN, "the file takes no more bytes")
        data = data[done if isinstance(file, io.RawIOBase) else len(part) :]


class _NoDirectoryError(FileNotFoundError, RuntimeError):
    """PyTorch raises the second of these."""


@contextlib.contextmanager
def writing(f: Any) -> Iterator[Any]:
    """A file object as it is, or a new file that takes the place of a path if all goes well."""
    if not _is_path(f, "write"):
        yield f
        getattr(f, "flush", lambda: None)()
        return
    old = os.stat(f) if os.path.exists(f) else None
    if old and not stat.S_ISREG(old.st_mode):  # a pipe or a device must stay what it is
        with open(f, "wb") as file:
            yield file
        return
    path = os.path.realpath(os.fsdecode(f))  # so that a link stays a link
    folder, name = os.path.split(path)
    if not os.path.isdir(folder):
        raise _NoDirectoryError(f"Parent directory {folder} does not exist.")
    if old and not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), os.fspath(f))
    partial = os.path.join(folder, f".{name[:40]}.{os.urandom(6).hex()}.partial")
    try:
        with open(partial, "xb") as file:
            if old:
                with contextlib.suppress(PermissionError):  # some file systems have no modes
                    os.chmod(partial, stat.S_IMODE(old.st_mode))
            yield file
            file.flush()
            os.fsync(file.fileno())  # or a power cut could leave the new name on no data
        os.replace(partial, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.remove(partial)
