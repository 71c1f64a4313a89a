"""Batches of sequences of different lengths: padded to one length, or packed step by step."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from autobit.core import dtypes
from autobit.core.base import layout_of, wrap
from autobit.core.deferring import aside
from autobit.core.device import CPU
from autobit.core.layout import Array
from autobit.ops.copies.joining import cat
from autobit.tensor import Tensor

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


class _Packed(NamedTuple):
    data: Tensor
    batch_sizes: Tensor
    sorted_indices: Tensor | None
    unsorted_indices: Tensor | None


class PackedSequence(_Packed):
    """The first step of every sequence, longest first, then each second step, and so on.

    `batch_sizes` counts the sequences at each step; the indices lead to that order and back.
    """

    def __new__(
        cls,
        data: Tensor,
        batch_sizes: Tensor,
        sorted_indices: Tensor | None = None,
        unsorted_indices: Tensor | None = None,
    ) -> Self:
        if unsorted_indices is None:
            unsorted_indices = invert_permutation(sorted_indices)
        return super().__new__(cls, data, batch_sizes, sorted_indices, unsorted_indices)

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """`Tensor.to` on the data. The counts and indices stay on the CPU."""
        return self._replace(data=self.data.to(*args, **kwargs))

    def cuda(self, *args: Any, **kwargs: Any) -> Self:
        """`Tensor.cuda` on the data."""
        return self._replace(data=self.data.cuda(*args, **kwargs))

    def cpu(self) -> Self:
        """The sequence with its data on the CPU: itself, if that is there already."""
        return self if self.data.device is CPU else self.to(CPU)

    def float(self) -> Self:
        """`to(float32)`."""
        return self.to(dtypes.float32)

    def double(self) -> Self:
        """`to(float64)`."""
        return self.to(dtypes.float64)

    def half(self) -> Self:
        """`to(float16)`."""
        return self.to(dtypes.float16)

    def long(self) -> Self:
        """`to(int64)`."""
        return self.to(dtypes.int64)

    @property
    def is_cuda(self) -> bool:
        """That of the data."""
        return self.data.is_cuda


def invert_permutation(permutation: Tensor | None) -> Tensor | None:
    """The indices that undo these."""
    return None if permutation is None else permutation.argsort()


def _on_host(numbers: Any) -> Tensor:
    """Counts and orders decide shapes, so they keep their values wherever the data is."""
    return wrap(np.array(numbers, np.int64))


def _counts_above(counts: Sequence[int]) -> Array:
    """How many counts exceed 0, 1, 2 and so on. It turns lengths into batch sizes, and back."""
    return (np.array(counts) > np.arange(max(counts))[:, None]).sum(1)


def _padded(
    parts: Sequence[Tensor], sizes: Array, longest: int, value: float, left: bool, transposed: bool
) -> Tensor:
    """Runs of the rows of `parts`, which have these sizes, as (runs, longest) or its transpose."""
    first, ends = parts[0], np.cumsum(sizes)[:, None]
    places = np.arange(longest) + (ends - longest if left else ends - sizes[:, None])
    places[(places >= ends) | (places < ends - sizes[:, None])] = ends[-1, 0]
    rows = cat([*parts, first.new_full((1, *first.shape[1:]), value)])
    return rows[_on_host(np.ascontiguousarray(places.T) if transposed else places)]


def pad_sequence(
    sequences: Iterable[Tensor],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> Tensor:
    """Stack sequences of shape (length, *) into (longest, batch, *), filling up the short ones."""
    if padding_side not in ("left", "right"):
        raise RuntimeError(
            f"pad_sequence: padding_side is {padding_side!r}; pass 'left' or 'right'"
        )
    pieces = list(sequences)
    shapes = [layout_of("pad_sequence", piece).shape for piece in pieces]
    if not shapes or not all(shape and shape[1:] == shapes[0][1:] for shape in shapes):
        raise RuntimeError(
            f"pad_sequence: got shapes {shapes}; pass some that differ in dimension 0 only"
        )
    dtype, sizes = pieces[0]._dtype, np.array([shape[0] for shape in shapes])
    parts = [x if x._dtype is dtype else x.to(dtype) for x in pieces]
    how = int(sizes.max()), padding_value, padding_side == "left", not batch_first
    # So many sizes would never come together again.
    return (
        aside(_padded, parts, sizes, *how)
        if not any(x.requires_grad for x in parts)
        else _padded(parts, sizes, *how)
    )


def unpad_sequence(
    padded_sequences: Tensor, lengths: Tensor, batch_first: bool = False
) -> list[Tensor]:
    """Undo `pad_sequence`: a copy of each sequence, cut to its length."""
    sequences = padded_sequences.unbind(0 if batch_first else 1)
    return [sequence[: int(length)].clone() for sequence, length in zip(sequences, lengths)]


def pack_padded_sequence(
    input: Tensor,
    lengths: Tensor | Sequence[int],
    batch_first: bool = False,
    enforce_sorted: bool = True,
) -> PackedSequence:
    """Drop the padding of a batch. With `enforce_sorted`, the lengths must not increase."""
    op = "pack_padded_sequence"
    layout_of(op, input)
    input = input.transpose(0, 1) if batch_first else input
    sizes = [int(length) for length in lengths]
    if (
        input.ndim < 2
        or not sizes
        or len(sizes) != input.shape[1]
        or not 0 < min(sizes) <= max(sizes) <= len(input)
    ):
        raise RuntimeError(
            f"{op}: got lengths {sizes} for (steps, batch) = {tuple(input.shape[:2])}; "
            "pass one for each sequence, from 1 to the number of steps"
        )
    order = sorted(range(len(sizes)), key=lambda n: -sizes[n])
    if enforce_sorted and order != sorted(order):
        raise RuntimeError(
            f"{op}: lengths {sizes} are not sorted in decreasing order; pass enforce_sorted=False"
        )
    batch_sizes = _counts_above(sizes)
    steps, places = np.nonzero(np.arange(len(sizes)) < batch_sizes[:, None])
    rows = steps * len(sizes) + np.array(order)[places]
    data = input.flatten(0, 1).index_select(0, _on_host(rows))
    return PackedSequence(data, _on_host(batch_sizes), None if enforce_sorted else _on_host(order))


def pad_packed_sequence(
    sequence: PackedSequence,
    batch_first: bool = False,
    padding_value: float = 0.0,
    total_length: int | None = None,
) -> tuple[Tensor, Tensor]:
    """Undo `pack_padded_sequence`: the padded batch, of `total_length` steps, and the lengths."""
    op, batch_sizes = "pad_packed_sequence", sequence.batch_sizes.tolist()
    spare = 0 if total_length is None else total_length - len(batch_sizes)
    if spare < 0:
        raise ValueError(f"{op}: total_length is {total_length}; pass at least {len(batch_sizes)}")
    if sum(batch_sizes) != len(sequence.data):
        raise RuntimeError(
            f"{op}: got batch sizes {batch_sizes} for {len(sequence.data)} rows; pass a "
            "sequence that pack_padded_sequence has made"
        )
    sizes, batch_dim = np.array(batch_sizes + [0] * spare), 0 if batch_first else 1
    padded = _padded([sequence.data], sizes, max(batch_sizes), padding_value, False, batch_first)
    lengths = _on_host(_counts_above(batch_sizes))
    if (order := sequence.unsorted_indices) is None:
        return padded, lengths
    return padded.index_select(batch_dim, order), lengths[order]


def pack_sequence(sequences: Sequence[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    """Pack a list of sequences of shape (length, *)."""
    lengths = [len(sequence) for sequence in sequences]
    return pack_padded_sequence(pad_sequence(sequences), lengths, enforce_sorted=enforce_sorted)


def unpack_sequence(packed_sequences: PackedSequence) -> list[Tensor]:
    """Undo `pack_sequence`."""
    return unpad_sequence(*pad_packed_sequence(packed_sequences))
