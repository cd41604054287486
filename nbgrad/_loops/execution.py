"""Compile a program and its derivatives, and run them on NumPy arrays."""

from __future__ import annotations

import ctypes
import functools
import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from .._backend.cpu import table, threads
from .._backend.cpu.compiler import address_of
from .._check.aliases import Loan
from .._core.devices import CPU
from .._core.layout import contiguous
from .._graph.tensor import Tensor
from .._ops.basic import filled
from . import frame as f
from .analysis import Memory, active, outputs_of, with_held_blocks
from .checkpoints import with_checkpoints
from .emitter import FIRST, SECOND, Failure
from .ir import Cell, Program
from .parallel import with_safe_threads
from .reverse import reverse
from .source import source_of
from .tangent import with_tangents

MAX_PLANES = 8  # three tangents deep, which is enough for fourth derivatives
_SWEEP = ctypes.CFUNCTYPE(None, ctypes.c_int64)
_SERVICE = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 5)
_spare = np.zeros(2 + f.SPARE_BLOCKS, np.int64)
_blank_block = np.zeros(f.PLANES + 2 * MAX_PLANES, np.int64)


@functools.cache
def _service() -> tuple[int, Callable[..., None]]:
    files = [Path(__file__).with_name(name) for name in ("runtime.py", "frame.py")]
    digest = hashlib.sha256(b"".join(each.read_bytes() for each in files)).hexdigest()
    names = "SERVICE_SIGNATURE as SIGNATURE, service as kernel"
    address = address_of(f"from {__package__}.runtime import {names}  # {digest}\n")
    return address, _SERVICE(address)


@functools.cache  # for good, since `@njit` callers have its address compiled in
def _table(addresses: tuple[int, ...]) -> np.ndarray:
    return np.array(addresses, np.int64)


class Sweep:
    """Generated source, which is compiled when it is first needed."""

    def __init__(self, modules: list[str]) -> None:
        self.source, *self._parts = modules
        self.text = "\n# the trips of a parallel loop\n".join(modules)

    @functools.cached_property
    def parts(self) -> np.ndarray:
        """The addresses of the functions of its parallel loops."""
        return _table(tuple(map(address_of, self._parts)))

    @functools.cached_property
    def address(self) -> int:
        """Of the C function."""
        return address_of(self.source)

    @functools.cached_property
    def run(self) -> Callable[[int], None]:
        """Takes the address of a frame."""
        return _SWEEP(self.address)

    def prepare(self) -> tuple[Callable[[int], None], int]:
        """Compile it, and give `run` and the address of `parts`."""
        return self.run, _address(self.parts)


class Sweeps(NamedTuple):
    """A forward sweep that records, its backward, and the roots that have adjoints."""

    forward: Sweep
    backward: Sweep
    shadowed: set[int]


class Compiled:
    """A program, with the derivatives that have been asked of it.

    Its inputs are its arrays for each plane in turn, and `outputs` are the cells that it leaves.
    """

    def __init__(
        self, name: str, program: Program, failures: list[Failure], checkpoint: bool
    ) -> None:
        self.name, self.program, self.failures = name, program, failures
        self.checkpoint = checkpoint
        self.outputs = outputs_of(program)
        self.headers = f.ROOTS + program.roots + program.words  # where the arrays' blocks start
        self.header = f.PLANES + 2 * program.planes
        self._sweeps: dict[tuple[int, ...], Sweeps] = {}
        self._varying: dict[tuple[int, ...], set[int]] = {}
        self._tangents: dict[tuple[int, ...], Compiled] = {}

    def cell(self, position: int) -> Cell:
        """The root and plane of an input."""
        plane, root = divmod(position, len(self.program.arrays))
        return root, plane

    @functools.cached_property
    def plain(self) -> Sweep:
        """The sweep that records nothing."""
        program = with_held_blocks(with_safe_threads(self.program))
        return Sweep(source_of(program, program.body))

    def sweeps(self, wanted: tuple[int, ...]) -> Sweeps:
        """For the gradients of the inputs at these positions."""
        if wanted not in self._sweeps:
            program = with_safe_threads(self.program)
            program = with_held_blocks(with_checkpoints(program) if self.checkpoint else program)
            *bodies, shadowed = reverse(program, map(self.cell, wanted))
            shadowed |= {self.cell(position)[0] for position in wanted}
            forward, backward = (Sweep(source_of(program, each, shadowed)) for each in bodies)
            self._sweeps[wanted] = Sweeps(forward, backward, shadowed)
        return self._sweeps[wanted]

    def varying(self, moving: tuple[int, ...]) -> set[int]:
        """The roots that carry a derivative from the inputs at these positions to an output."""
        if moving not in self._varying:
            found = active(self.program, Memory(self.program), map(self.cell, moving))
            self._varying[moving] = {each[0] for each in found if isinstance(each, tuple)}
        return self._varying[moving]

    def tangent(self, moving: tuple[int, ...]) -> Compiled:
        """The program whose inputs and outputs are followed by their tangents."""
        if self.program.planes == MAX_PLANES:
            raise NotImplementedError(f"@kernel {self.name}: derivatives stop at the fourth order")
        if moving not in self._tangents:
            program = with_tangents(self.program, map(self.cell, moving))
            self._tangents[moving] = Compiled(self.name, program, self.failures, self.checkpoint)
        return self._tangents[moving]

    @functools.cached_property
    def blank_frame(self) -> np.ndarray:
        """A frame with all that is the same for every call."""
        words = np.zeros(self.headers + self.header * len(self.program.arrays), np.int64)
        words[f.SERVICE], words[f.SHARED] = _service()[0], _spare.ctypes.data
        words[f.FIRST_LOCAL], words[f.ROOT_COUNT] = len(self.program.arrays), self.program.roots
        words[f.THREADS] = threads.POOL_ADDRESS + 8 * table.THREADS
        words[f.BLANK] = _blank_block.ctypes.data
        return words

    def error(self, number: int, first: object, second: object) -> Exception:
        """The exception for a frame's failure."""
        if number == f.OUT_OF_MEMORY:
            return MemoryError(
                f"@kernel {self.name} ran out of memory. For a long loop, try checkpoint=True."
            )
        kind, message = self.failures[number - 1]
        return kind(message.replace(FIRST, str(first)).replace(SECOND, str(second)))


def _address(array: np.ndarray) -> int:
    return array.__array_interface__["data"][0]  # type: ignore[no-any-return]


class Run:
    """One call of a program, which owns its local arrays and its tape.

    `inputs` are contiguous, and are written to in place; None stands for zeros. `numbers` are the
    bits of the other arguments.
    """

    def __init__(
        self,
        compiled: Compiled,
        inputs: Sequence[np.ndarray | None],
        numbers: Sequence[int],
        wanted: tuple[int, ...] = (),
    ) -> None:
        self.address = 0
        self.compiled, self.wanted, program = compiled, wanted, compiled.program
        self.sweeps = compiled.sweeps(wanted) if wanted else None
        self.sweep = self.sweeps.forward if self.sweeps else compiled.plain
        self.sweep.prepare()
        self.frame = frame = compiled.blank_frame.copy()
        self.release, self.address = _service()[1], _address(frame)
        self.arrays: dict[Cell, np.ndarray] = {}
        words: list[int] = []
        for position, array in enumerate(inputs):
            root, plane = compiled.cell(position)
            self._attach(root, plane, np.zeros_like(inputs[root]) if array is None else array)
            if not plane:
                header = compiled.headers + root * compiled.header
                frame[f.ROOTS + root] = self.address + 8 * header
                frame[header + f.BYTES] = self.arrays[root, 0].nbytes
                words += self.arrays[root, 0].shape
        words += numbers
        start = f.ROOTS + program.roots
        frame[start : start + len(words)] = words

    def _attach(self, root: int, plane: int, array: np.ndarray) -> None:
        self.arrays[root, plane] = array
        header = self.compiled.headers + root * self.compiled.header
        self.frame[header + f.PLANES + plane] = _address(array)

    def _finish(self, sweep: Sweep) -> None:
        run, self.frame[f.PARTS] = sweep.prepare()
        run(self.address)
        if self.frame[f.FAILURE]:
            error = self.compiled.error(*self.frame[: f.OTHER_DETAIL + 1].tolist())
            self.close()
            raise error

    def forward(self) -> None:
        """Run the program."""
        self._finish(self.sweep)

    def view(self, root: int, plane: int) -> np.ndarray:
        """An array or a result. That of a result is valid only until the run is closed."""
        if (root, plane) in self.arrays:
            return self.arrays[root, plane]
        program = self.compiled.program
        result = next(each for each in program.results if each.root == root)
        start = f.ROOTS + program.roots + result.word
        handle, *shape = self.frame[start : start + 1 + result.ndim].tolist()
        address = ctypes.c_int64.from_address(handle + 8 * (f.PLANES + plane)).value
        interface = {"version": 3, "shape": tuple(shape), "typestr": result.dtype.numpy.str}
        return np.asarray(
            SimpleNamespace(__array_interface__=interface | {"data": (address, False)})
        )

    def backward(self, seeds: Sequence[np.ndarray | None]) -> list[Tensor]:
        """The wanted gradients, given one for each output. This closes the run."""
        assert self.sweeps is not None
        compiled, shadowed, planes = (
            self.compiled,
            self.sweeps.shadowed,
            self.compiled.program.planes,
        )
        grads = {}
        for (root, plane), array in list(self.arrays.items()):
            if root in shadowed:
                layout = contiguous(array.shape, compiled.program.arrays[root].dtype, CPU)
                grads[root, plane] = filled(layout, 0)
                self._attach(root, plane + planes, np.asarray(Loan(grads[root, plane], False)))
        for (root, plane), seed in zip(compiled.outputs, seeds, strict=True):
            if seed is not None and root in shadowed:
                self.view(root, plane + planes)[...] = seed
        self._finish(self.sweeps.backward)
        self.close()
        return [grads[compiled.cell(position)] for position in self.wanted]

    def close(self) -> None:
        """Free the local arrays and the tape."""
        address, self.address = self.address, 0
        if address:
            self.release(address, f.RELEASE, 0, 0, 0)

    __del__ = close
