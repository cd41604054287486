"""The gradient of a linear solve, whatever the form of its matrix."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from ..._graph.nodes import Label
from ..._graph.record import record
from ..._graph.tensor import Tensor
from ..basic import sum_to


class System(NamedTuple):
    """A way to store a matrix in a tensor `a`.

    `solve(b, adjoint, a, *factors)` solves for matrices `b`, without history. `pick(left, right)`
    gives the entries of `left @ right.mH` that `a` stores, with any batch dimensions.
    """

    label: Label
    solve: Callable[..., Tensor]
    pick: Callable[[Tensor, Tensor], Tensor]


def solved(system: System, b: Tensor, adjoint: bool, a: Tensor, *factors: Tensor) -> Tensor:
    """The solution with the matrix, or with its adjoint. The `factors` count as constants."""
    x = system.solve(b, adjoint, a, *factors)
    return record(
        system.label,
        x,
        (b, _right_side_gradient, b._layout.shape, system, adjoint, a, *factors),
        (a, _matrix_gradient, x, system, adjoint, a, *factors),
    )


def _right_side_gradient(
    grad: Tensor, shape: tuple[int, ...], system: System, adjoint: bool, *matrix: Tensor
) -> Tensor:
    return sum_to(solved(system, grad, not adjoint, *matrix), shape)


def _matrix_gradient(
    grad: Tensor, x: Tensor, system: System, adjoint: bool, *matrix: Tensor
) -> Tensor:
    pulled = -solved(system, grad, not adjoint, *matrix)
    entries = system.pick(x, pulled) if adjoint else system.pick(pulled, x)
    return sum_to(entries, matrix[0]._layout.shape)
