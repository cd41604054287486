"""The name of a kernel's entry in the disk cache, which changes whenever its machine code would."""

from __future__ import annotations

import ast
import functools
import hashlib
import importlib.util
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ...._core.numba_internals import version_file
from .object_code import processor

_PACKAGE = Path(__file__).parents[3]
# All the source that compiled code may reach. Generated source may name no other module of this
# package, and a test checks that these import no other.
COMPILED_FILES = (
    "_backend/cpu/layers/*.py",
    "_backend/cpu/machine_code/lowering/*.py",
    "_backend/cpu/machine_code/object_code.py",
    "_backend/cpu/maths/*.py",
    "_backend/cpu/routines/*.py",
    "_backend/cpu/runtime/intrinsics.py",
    "_backend/cpu/runtime/launcher.py",
    "_backend/cpu/runtime/replay.py",
    "_backend/cpu/runtime/table.py",
    "_backend/cpu/simd.py",
    "_backend/cpu/trig_limit.py",
    "_core/moved_loads.py",
    "_core/numba_internals.py",
    "_kernel/cpu/crossing.py",
    "_kernel/cpu/native_steps.py",
    "_kernel/cpu/pointers.py",
    "_kernel/cpu/product_routine.py",
    "_kernel/cpu/runtime.py",
    "_kernel/cpu/vectors.py",
    "_kernel/frame.py",
    "_scalar/special.py",
    "_scalar/whole_numbers.py",
)
_HARMLESS_SETTINGS = {"NUMBA_NUM_THREADS", "NUMBA_CACHE_DIR", "NUMBA_ENABLE_CUDASIM"}


@functools.cache
def compiled_files() -> list[Path]:
    """The files of this package that every key covers."""
    paths: list[Path] = []
    for entry in COMPILED_FILES:
        path = _PACKAGE / entry
        paths += sorted(path.parent.glob(path.name)) if "*" in entry else [path]
    return paths


def _digest_of_files() -> bytes:
    digest = hashlib.sha256()
    for path in (*compiled_files(), version_file()):
        digest.update(path.read_bytes())
    return digest.digest()


_first_digest_of_files = functools.cache(_digest_of_files)


def files_are_unchanged() -> bool:
    """Whether the keys still describe the files. An upgrade may replace them under a process."""
    try:
        return _digest_of_files() == _first_digest_of_files()
    except OSError:
        return False


@functools.cache
def _platform() -> bytes:
    import llvmlite
    import llvmlite.binding as llvm

    settings = {k: v for k, v in os.environ.items() if k.startswith("NUMBA_")}
    facts = (
        sys.version_info[:2],
        np.__version__,
        llvmlite.__version__,
        llvm.get_process_triple(),
        processor(),
        sorted(item for item in settings.items() if item[0] not in _HARMLESS_SETTINGS),
    )
    return repr(facts).encode()


def key_of(source: str) -> str:
    """A digest of generated source, of all that it may call, and of the compiler and processor."""
    parts = _platform(), _first_digest_of_files(), source.encode()
    return hashlib.sha256(b"".join(parts)).hexdigest()[:40]


def _file_of(module: str) -> Path | None:
    path = _PACKAGE.parent.joinpath(*module.split("."))
    return next((x for x in (path / "__init__.py", path.with_suffix(".py")) if x.is_file()), None)


def _modules_named_by(source: str, package: str) -> Iterator[str]:
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            for each in node.names:
                yield f"{base}.{each.name}" if _file_of(f"{base}.{each.name}") else base
        elif isinstance(node, ast.Call) and getattr(node.func, "id", None) == "jitable":
            if isinstance(node.args[0], ast.Constant):
                yield str(node.args[0].value)


def uncovered_modules(source: str, package: str = "") -> set[str]:
    """The modules of this package that `source` names, and that no key covers."""
    source = source.partition("\ndef kernel(")[0]  # which may be long, and cannot import
    own = (x for x in _modules_named_by(source, package) if x.split(".")[0] == _PACKAGE.name)
    return {module for module in own if _file_of(module) not in compiled_files()}
