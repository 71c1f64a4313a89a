"""Tensors that show given values through other bits or strides, built without any op."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from autobit.bits import BIT_NAMED, BOTH, bit_names, bits_carried_by
from autobit.core.base import stored_values, wrap
from autobit.core.layout import Layout
from autobit.tensor import Tensor
from autobit.testing.creation import spread_out
from autobit.testing.opinfo import OpInfo
from autobit.testing.samples import Sample, shown

_CYCLE = (*BIT_NAMED.values(), BOTH, 0)
_WORDS = {x: " and ".join(f"{name} view" for name in bit_names(x)) or "none" for x in _CYCLE}


class Pattern(tuple[int, ...]):
    """The bits of each tensor of a sample, which failures give in words."""

    def __repr__(self) -> str:
        return f"({', '.join(_WORDS[bits] for bits in self)})"


def twin(tensor: Tensor, bits: int = 0) -> Tensor:
    """The same values and layout on a copy of the storage, with those of `bits` it can have."""
    array, storage = stored_values(tensor, "twin"), tensor._storage
    bits &= bits_carried_by(tensor._layout.dtype)
    flipped = bits ^ tensor._bits
    if array is storage.root and array.flags.forc:
        return wrap(shown(wrap(array, flipped)), bits)
    memory = wrap(shown(wrap(storage.memory().view(array.dtype), flipped)))
    view = Layout.of(array).over(memory._array, storage.offset_of(array))
    return wrap(view, bits, memory._storage)


def with_gaps(tensor: Tensor) -> Tensor:
    return wrap(spread_out(shown(tensor)))


def column_major(tensor: Tensor) -> Tensor:
    return wrap(np.array(shown(tensor), order="F"))


def expanded(tensor: Tensor) -> Tensor:
    """Other values, for once: the first element everywhere, through strides of zero."""
    first = shown(tensor).reshape(-1)[:1]
    return wrap(np.ndarray(tensor.shape, first.dtype, first, 0, (0,) * tensor.ndim))


def bit_patterns(info: OpInfo, tensors: Sequence[Tensor]) -> list[tuple[int, ...]]:
    """Bits for each tensor: each gets every pair that it can have, and at last all get both.

    Neighbours get different bits, since two signs that are both ignored may cancel.
    """
    refused = sum(bit for name, bit in BIT_NAMED.items() if name in info.refuses_bits)
    masks = [bits_carried_by(x._layout.dtype) & ~refused for x in tensors]
    patterns = [
        tuple(_CYCLE[(n + shift) % 4] & mask for n, mask in enumerate(masks)) for shift in range(4)
    ]
    return [Pattern(bits) for bits in dict.fromkeys([*patterns, tuple(masks)]) if any(bits)]


def with_bits(sample: Sample, pattern: Sequence[int]) -> Sample:
    tensors = sample.tensors
    return sample.replacing(tensors, map(twin, tensors, pattern))


def plain_and_bit_views(info: OpInfo, sample: Sample) -> Iterator[Sample]:
    """Copies of a sample: one without bits, then one for each of its `bit_patterns`."""
    yield sample.map(twin)
    for pattern in bit_patterns(info, sample.tensors):
        yield with_bits(sample, pattern)
