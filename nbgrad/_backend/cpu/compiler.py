"""From generated source to the address of machine code, by way of the disk cache.

Numba is imported only to compile. Cached code is linked by llvmlite alone, each kernel in a
library of its own, so symbols from different runs cannot clash.
"""

from __future__ import annotations

import ctypes
import functools
import hashlib
import importlib.util
import json
import os
import sys
import threading
import time
from pathlib import Path
from typing import Any

from ..._core.interpreter import collector_paused, with_room
from .. import cache

_HERE = Path(__file__).parent
_CALLEES = (
    "compiler.py intrinsics.py replay.py runtime.py table.py trig_limit.py maths/*.py".split()
)
_HARMLESS_SETTINGS = {"NUMBA_NUM_THREADS", "NUMBA_CACHE_DIR", "NUMBA_ENABLE_CUDASIM"}
_REPORTING = ("numba_", "NRT_")

statistics = {"compiled": 0, "loaded": 0, "compile_seconds": 0.0}
_addresses: dict[str, int] = {}
_lock = threading.RLock()
if hasattr(os, "register_at_fork"):  # a child must not inherit half a compilation
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


def _immortal(value: Any) -> Any:
    """Never free `value`: worker threads may still be in its code when Python shuts down."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))
    return value


@functools.cache
def _linker() -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return _immortal(llvm.create_lljit_compiler(suppress_errors=True))


@functools.cache
def _environment() -> bytes:
    """A digest of all that the machine code depends on, besides its own source."""
    import llvmlite
    import llvmlite.binding as llvm

    numba = importlib.util.find_spec("numba")
    assert numba and numba.origin, "nbgrad needs numba"
    settings = {k: v for k, v in os.environ.items() if k.startswith("NUMBA_")}
    facts = (
        sys.version_info[:2],
        llvmlite.__version__,
        llvm.get_process_triple(),
        llvm.get_host_cpu_name(),
        llvm.get_host_cpu_features().flatten(),
        sorted(item for item in settings.items() if item[0] not in _HARMLESS_SETTINGS),
    )
    files = [path for pattern in _CALLEES for path in sorted(_HERE.glob(pattern))]
    files.append(Path(numba.origin).with_name("_version.py"))
    return hashlib.sha256(repr(facts).encode() + b"".join(f.read_bytes() for f in files)).digest()


def _compile(source: str) -> bytes:
    started = time.perf_counter()
    import llvmlite.binding as llvm
    import numba

    namespace: dict[str, Any] = {"__name__": "nbgrad_kernel"}
    exec(compile(source, "<nbgrad kernel>", "exec"), namespace)
    function = numba.cfunc(namespace["SIGNATURE"], error_model="numpy")(namespace["kernel"])
    _, _, (code, bitcode) = function._library.serialize_using_object_code()
    module = llvm.parse_bitcode(bitcode)
    imports = _imports(module, function.native_name)
    statistics["compiled"] += 1
    statistics["compile_seconds"] += time.perf_counter() - started
    return json.dumps([function.native_name, imports]).encode() + b"\n" + code


def _imports(module: Any, wrapper: str) -> dict[str, bool]:
    """The symbols that a module needs, and for each whether running it can reach them.

    Numba's wrapper calls on Numba only to report an exception, which most kernels cannot raise.
    """
    bodies = "".join(str(f) for f in module.functions if not f.is_declaration and f.name != wrapper)
    can_raise = "picklebuf" in bodies  # where Numba keeps an exception's class and text
    return {
        value.name: can_raise or not value.name.startswith(_REPORTING) or f"@{value.name}" in bodies
        for value in (*module.functions, *module.global_variables)
        if value.is_declaration and not value.name.startswith("llvm.")
    }


def _link(key: str, payload: bytes) -> int:
    import llvmlite.binding as llvm

    header, code = payload.split(b"\n", 1)
    name, imports = json.loads(header)
    builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
    for needed, reachable in imports.items():
        if not reachable:
            builder.import_symbol(needed, id(None))  # any address will do
        elif not hasattr(ctypes.pythonapi, needed):
            from numba.core.registry import cpu_target

            cpu_target.target_context.refresh()  # makes Numba publish its own helpers
            if address := llvm.address_of_symbol(needed):
                builder.import_symbol(needed, address)
    library = builder.export_symbol(name).link(_linker(), f"{key}.{time.monotonic_ns()}")
    return int(_immortal(library)[name])


def address_of(source: str) -> int:
    """The address of the C function that `source` defines as `kernel`, with `SIGNATURE`."""
    if source not in _addresses:
        with _lock:
            if source not in _addresses:
                key = hashlib.sha256(_environment() + source.encode()).hexdigest()[:40]
                payload = cache.load(key)
                if payload is None:
                    with collector_paused():
                        payload = with_room(_compile, source)
                    cache.store(key, payload)
                else:
                    statistics["loaded"] += 1
                _addresses[source] = _link(key, payload)
    return _addresses[source]
