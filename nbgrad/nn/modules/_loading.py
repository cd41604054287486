"""Loading a state dict: all of it, or none."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from ..._core.state import AT_WRITE, local
from ..._graph.tensor import Tensor
from ..._ops import fills
from ..._ops.basic import copy_without_history
from ...autograd.grad_mode import no_grad
from ..parameter import Parameter

if TYPE_CHECKING:
    from .module import Module


class IncompatibleKeys(NamedTuple):
    """The names that only the module has, and those that only the state dict has."""

    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if self.missing_keys or self.unexpected_keys:
            return f"IncompatibleKeys(missing_keys={self[0]}, unexpected_keys={self[1]})"
        return "<All keys matched successfully>"


def load(module: Module, values: Mapping[str, Any], strict: bool, assign: bool) -> IncompatibleKeys:
    """Carry out `Module.load_state_dict`."""
    if not isinstance(values, Mapping):
        raise TypeError(f"Expected state_dict to be dict-like, got {type(values).__name__}.")
    places = {
        f"{prefix}.{name}" if prefix else name: (owner, name, tensor)
        for prefix, owner in module.named_modules(remove_duplicate=False)
        for name, tensor in owner._persistent_tensors()
    }
    keys = IncompatibleKeys(
        [key for key in places if key not in values], [key for key in values if key not in places]
    )
    found = {key: place for key, place in places.items() if key in values}
    problems = [
        f"{label} key(s) in state_dict: " + ", ".join(f'"{name}"' for name in names) + "."
        for label, names in zip(("Missing", "Unexpected"), keys, strict=True)
        if strict and names
    ]
    for key, (_, _, tensor) in found.items():
        if problem := _misfit(key, values[key], tensor, assign):
            problems.append(problem)
    if problems:
        headline = f"Error(s) in loading state_dict for {type(module).__name__}:"
        raise RuntimeError("\n\t".join([headline, *problems]))

    if assign:
        for key, (owner, name, tensor) in found.items():
            value = values[key]
            if name in owner._parameters:
                value = value if isinstance(value, Parameter) else Parameter(value, False)
                value.requires_grad_(tensor.requires_grad)
            setattr(owner, name, value)
    else:
        _copy_all([(tensor, values[key]) for key, (_, _, tensor) in found.items()])
    return keys


def _misfit(key: str, value: Any, target: Tensor, assign: bool) -> str:
    """Why `value` cannot be loaded, or nothing if it can."""
    if not isinstance(value, Tensor):
        kind = f"{type(value).__module__}.{type(value).__name__}"
        return f'"{key}" must be an nbgrad.Tensor, not {kind}: convert it with nbgrad.tensor().'
    if value.shape != target.shape:
        return (
            f"size mismatch for {key}: copying a param with shape {value.shape} from checkpoint, "
            f"the shape in current model is {target.shape}."
        )
    if assign:
        if target.requires_grad and not value.dtype.differentiable:
            return f'"{key}" requires grad, so it cannot be replaced by a {value.dtype} tensor.'
    elif value.is_complex() and not target.is_complex():
        return f'"{key}" is complex in the checkpoint, and {target.dtype} in the model.'
    elif target._layout.overlaps:
        return f'the elements of "{key}" share memory in the model, as after expand(): clone it.'
    return ""


@no_grad()
def _copy_all(pairs: list[tuple[Tensor, Tensor]]) -> None:
    """Copy each source to its target, as if all sources were read first."""
    written = {target._storage.address for target, _ in pairs}
    sources = [copy_without_history(s) if s._storage.address in written else s for _, s in pairs]
    # Only in this mode can the checker refuse a write after the ones before it were made.
    may_stop = local.state.mode is AT_WRITE
    undo = []
    try:
        for (target, _), source in zip(pairs, sources, strict=True):
            before = copy_without_history(target) if may_stop else None
            fills.assign(target, source.to(target.device), "load_state_dict")
            if before is not None:
                undo.append((target, before))
    except RuntimeError:
        for target, before in reversed(undo):
            fills.assign(target, before, "load_state_dict")
        raise
