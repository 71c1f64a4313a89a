"""Batches of sequences of different lengths: padded to one length, or packed step by step."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

from autobit.core import dtypes
from autobit.core.base import layout_of
from autobit.core.device import CPU
from autobit.ops.copies.joining import cat, stack
from autobit.ops.creation.from_data import tensor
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
        """`Tensor.to` on the data."""
        return self._replace(data=self.data.to(*args, **kwargs))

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


def _on_host(numbers: list[int]) -> Tensor:
    """Counts and orders decide shapes, so they keep their values wherever the data is."""
    return tensor(numbers, device=CPU)


def _counts_above(counts: list[int]) -> list[int]:
    """How many counts exceed 0, 1, 2 and so on. It turns lengths into batch sizes, and back."""
    return [sum(count > level for count in counts) for level in range(max(counts))]


def _padded(op: str, pieces: Sequence[Tensor], value: float, left: bool = False) -> list[Tensor]:
    """The pieces, filled up along their first dimension to one length."""
    shapes = [layout_of(op, piece).shape for piece in pieces]
    if not shapes or not all(shape and shape[1:] == shapes[0][1:] for shape in shapes):
        raise RuntimeError(f"{op}: got shapes {shapes}; pass some that differ in dimension 0 only")
    longest, padded = max(shapes)[0], []
    for piece, (length, *rest) in zip(pieces, shapes):
        parts = [piece.to(pieces[0].dtype), pieces[0].new_full((longest - length, *rest), value)]
        padded.append(cat(parts[::-1] if left else parts))
    return padded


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
    padded = _padded("pad_sequence", list(sequences), padding_value, padding_side == "left")
    return stack(padded, 0 if batch_first else 1)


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
    rows = [step * len(sizes) + n for step, size in enumerate(batch_sizes) for n in order[:size]]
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
    steps = _padded(op, sequence.data.split(batch_sizes + [0] * spare), padding_value)
    batch_dim = 0 if batch_first else 1
    padded, lengths = stack(steps, 1 - batch_dim), _on_host(_counts_above(batch_sizes))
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
