"""Print how many bytes the stencil's value and gradient add to the resident set, at its peak.

The operating system counts them, so tapes are included wherever they come from. It needs Linux.

    python -m bench.stencil_memory STEPS CHECKPOINT
"""

from __future__ import annotations

import ctypes
import sys
from pathlib import Path

import nbgrad

from .loop_programs import heat, programs


def status(field: str) -> int:
    """One of this process's sizes, in bytes."""
    return 1024 * int(Path("/proc/self/status").read_text().partition(f"{field}:")[2].split()[0])


def main(steps: int, checkpoint: int) -> None:
    """The command."""
    kernel = nbgrad.kernel(heat, checkpoint=bool(checkpoint))
    arrays = [nbgrad.tensor(each, requires_grad=True) for each in programs()[0].arguments[:2]]
    nbgrad.autograd.grad(kernel(*arrays, 1), arrays)  # compiles
    ctypes.CDLL(None).malloc_trim(0)  # or else the tapes would hide in pages that were freed
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before = status("VmRSS")
    nbgrad.autograd.grad(kernel(*arrays, steps), arrays)
    print(status("VmHWM") - before)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
