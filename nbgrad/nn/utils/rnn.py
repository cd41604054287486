"""Padding and packing batches of sequences that differ in length."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._core import dtypes
from ..._core.devices import CPU
from ..._graph.tensor import Tensor, as_tensor_argument
from ..._ops.basic import from_host

__all__ = [
    "PackedSequence",
    "invert_permutation",
    "pack_padded_sequence",
    "pack_sequence",
    "pad_packed_sequence",
    "pad_sequence",
    "unpack_sequence",
    "unpad_sequence",
]


class _Fields(NamedTuple):
    data: Tensor
    batch_sizes: Tensor
    sorted_indices: Tensor | None
    unsorted_indices: Tensor | None


class PackedSequence(_Fields):
    """The steps of sequences, by time and then longest first, and how many reach each time."""

    __slots__ = ()

    def __new__(
        cls,
        data: Any,
        batch_sizes: Any = None,
        sorted_indices: Tensor | None = None,
        unsorted_indices: Tensor | None = None,
    ) -> PackedSequence:
        if batch_sizes is None:  # code that rebuilds any tuple passes all the fields as one
            return cls(*data)
        if batch_sizes.device is not CPU:
            raise ValueError("batch_sizes should always be on CPU")
        if unsorted_indices is None:
            unsorted_indices = invert_permutation(sorted_indices)
        return super().__new__(cls, data, batch_sizes, sorted_indices, unsorted_indices)

    def to(self, *args: Any, **kwargs: Any) -> PackedSequence:
        """Move or convert the data, as `Tensor.to` does."""
        data = self.data.to(*args, **kwargs)
        orders = [x if x is None else x.to(data.device) for x in self[2:]]
        return self if data is self.data else PackedSequence(data, self.batch_sizes, *orders)

    def cuda(self) -> PackedSequence:
        """Move the data to the GPU."""
        return self.to("cuda")

    def cpu(self) -> PackedSequence:
        """Move the data to the host."""
        return self.to("cpu")

    def float(self) -> PackedSequence:
        """Convert the data to float32."""
        return self.to(dtypes.float32)

    def double(self) -> PackedSequence:
        """Convert the data to float64."""
        return self.to(dtypes.float64)


def invert_permutation(permutation: Tensor | None) -> Tensor | None:
    """Return the permutation that undoes this one, or None for None."""
    if permutation is None:
        return None
    return permutation.scatter(0, permutation, _indices(np.arange(len(permutation)), permutation))


def _indices(values: Any, like: Tensor) -> Tensor:
    return from_host(values, dtypes.int64, like.device)


def pack_padded_sequence(
    input: Tensor,
    lengths: Tensor | Sequence[int],
    batch_first: bool = False,
    enforce_sorted: bool = True,
) -> PackedSequence:
    """Pack a (T, B, *) batch. With `enforce_sorted`, the longest must come first."""
    as_tensor_argument(input, "pack_padded_sequence")
    sizes = np.array(lengths.tolist() if isinstance(lengths, Tensor) else list(lengths), np.int64)
    input = input.transpose(0, 1) if batch_first else input
    if input.ndim < 2 or not input.numel():
        raise RuntimeError("Cannot pack empty tensors, or ones with fewer than 2 dimensions.")
    if sizes.shape != (input.shape[1],):
        raise RuntimeError(f"Expected {input.shape[1]} lengths, but got the shape {sizes.shape}")
    if sizes.min() <= 0 or sizes.max() > len(input):
        raise RuntimeError(
            f"Length of all samples has to be greater than 0, and at most {len(input)}"
        )
    if enforce_sorted and (np.diff(sizes) > 0).any():
        raise RuntimeError(
            "`lengths` must be sorted in decreasing order: sort them, or pass enforce_sorted=False."
        )
    order = np.argsort(-sizes, kind="stable")
    times, ranks = np.nonzero(np.arange(sizes.max())[:, None] < sizes[order])
    data = input[_indices(times, input), _indices(order[ranks], input)]
    batch_sizes = from_host(np.bincount(times), dtypes.int64)
    return PackedSequence(data, batch_sizes, None if enforce_sorted else _indices(order, input))


def checked_batch_sizes(sequence: PackedSequence) -> list[int]:
    """The number of sequences at each time, once it is known that they describe the data."""
    sizes: list[int] = sequence.batch_sizes.tolist()
    is_ordered = sizes and sizes[-1] > 0 and sizes == sorted(sizes, reverse=True)
    if not is_ordered or sum(sizes) != len(sequence.data):
        raise RuntimeError(
            "batch_sizes must be positive, must not increase, and must sum to the length of data"
        )
    return sizes


def pad_packed_sequence(
    sequence: PackedSequence,
    batch_first: bool = False,
    padding_value: float = 0.0,
    total_length: int | None = None,
) -> tuple[Tensor, Tensor]:
    """Undo `pack_padded_sequence`. Return the padded batch and the lengths."""
    data, sizes = sequence.data, np.array(checked_batch_sizes(sequence))
    if total_length is not None and total_length < len(sizes):
        raise ValueError(
            f"Expected total_length to be at least the length of the longest sequence, "
            f"{len(sizes)}, but got {total_length}"
        )
    times, columns = np.nonzero(np.arange(sizes[0]) < sizes[:, None])
    if sequence.sorted_indices is not None:
        columns = np.array(sequence.sorted_indices.tolist())[columns]
    shape = (total_length or len(sizes), int(sizes[0]), *data.shape[1:])
    padded = data.new_full(shape, padding_value)
    padded[_indices(times, data), _indices(columns, data)] = data
    lengths = from_host(np.bincount(columns), dtypes.int64)
    return padded.transpose(0, 1) if batch_first else padded, lengths


def pad_sequence(
    sequences: Iterable[Tensor],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> Tensor:
    """Stack (L, *) tensors into a (T, B, *) one, where T is the greatest length."""
    items = [as_tensor_argument(each, "pad_sequence", "sequences") for each in sequences]
    if not items:
        raise RuntimeError("received an empty list of sequences")
    if padding_side not in ("left", "right"):
        raise RuntimeError(f"Expected padding_side to be left or right, but got {padding_side}.")
    longest = max(map(len, items))
    shape = (len(items), longest) if batch_first else (longest, len(items))
    padded = items[0].new_full((*shape, *items[0].shape[1:]), padding_value)
    rows = padded if batch_first else padded.transpose(0, 1)
    for row, each in enumerate(items):
        start = longest - len(each) if padding_side == "left" else 0
        rows[row, start : start + len(each)] = each
    return padded


def unpad_sequence(
    padded_sequences: Tensor, lengths: Tensor, batch_first: bool = False
) -> list[Tensor]:
    """Undo `pad_sequence`."""
    rows = padded_sequences if batch_first else padded_sequences.transpose(0, 1)
    return [row[: int(length)].clone() for row, length in zip(rows, lengths, strict=True)]


def pack_sequence(sequences: Sequence[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    """Pack (L, *) tensors. With `enforce_sorted`, the longest must come first."""
    lengths = [len(each) for each in sequences]
    return pack_padded_sequence(pad_sequence(sequences), lengths, False, enforce_sorted)


def unpack_sequence(packed_sequences: PackedSequence) -> list[Tensor]:
    """Undo `pack_sequence`."""
    return unpad_sequence(*pad_packed_sequence(packed_sequences))
