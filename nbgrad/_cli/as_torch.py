"""Making `import torch` give nbgrad's own module objects."""

from __future__ import annotations

import contextlib
import importlib
import importlib.abc
import re
import sys
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from .._graph.tensor import Tensor


def _is_in(package: str, name: str) -> bool:
    return name.partition(".")[0] == package


class _Redirect(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if not _is_in("torch", name):
            return None
        ours = "nbgrad" + name.removeprefix("torch")
        if "._" not in name:  # private modules that share a name have nothing else in common
            try:
                return ModuleSpec(name, self, loader_state=importlib.import_module(ours))
            except ModuleNotFoundError as error:
                if error.name != ours:
                    raise
        raise ModuleNotFoundError(f"No module named {name!r}", name=name)

    def exec_module(self, module: ModuleType) -> None:
        # An import returns whatever is left in the table, so the real module keeps its identity.
        assert module.__spec__ is not None
        sys.modules[module.__name__] = module.__spec__.loader_state


def _take_torch() -> dict[str, ModuleType]:
    return {name: sys.modules.pop(name) for name in list(sys.modules) if _is_in("torch", name)}


@contextlib.contextmanager
def nbgrad_as_torch() -> Iterator[None]:
    """Redirect imports of `torch` and its submodules for the length of a block."""
    real, finder = _take_torch(), _Redirect()
    sys.meta_path.insert(0, finder)
    try:
        yield
    finally:
        sys.meta_path[:] = [each for each in sys.meta_path if each is not finder]
        _take_torch()
        sys.modules.update(real)


def missing_name(failure: BaseException | None) -> str:
    """An explanation, if a script failed for want of a part of PyTorch."""
    name = ""
    if isinstance(failure, AttributeError):
        if isinstance(failure.obj, ModuleType):
            name = f"{failure.obj.__name__}.{failure.name}"
        elif isinstance(failure.obj, Tensor) or failure.obj is Tensor:
            name = f"torch.Tensor.{failure.name}"
    elif isinstance(failure, ImportError):
        wanted = re.match(r"cannot import name '(\w+)'", str(failure))
        name = f"{failure.name}.{wanted[1]}" if wanted else failure.name or ""
    name = re.sub(r"^nbgrad\b", "torch", name)
    if not _is_in("torch", name):
        return ""
    return (
        f"nbgrad has no {name}. With --as-torch, `torch` is nbgrad, which covers only part of "
        "PyTorch: replace or skip that line to check the rest."
    )
