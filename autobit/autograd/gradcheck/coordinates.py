"""Tensors as real vectors.

Directions and gradients are NumPy arrays here, so that the verdict does not rest on the ops under
test. A complex element counts as two real coordinates, in which a gradient is plainly `J.T @ v`.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Mapping
from functools import cache
from itertools import accumulate
from typing import Any, TypeAlias

import numpy as np

from autobit.bits import apply_bits, bits_of_real_part
from autobit.core.base import wrap
from autobit.core.dtypes import limits_of
from autobit.core.layout import Array
from autobit.dispatch import read
from autobit.tensor import Tensor

Key: TypeAlias = int | str

_MOST_KEPT = 4096


def parts_of(tensor: Tensor) -> int:
    return 2 if tensor._dtype.is_complex else 1


def rounding_of(tensor: Tensor) -> float:
    return float(limits_of(tensor._layout.dtype).eps)


def from_coordinates(vector: Array, like: Tensor, bits: int = 0) -> Tensor:
    """A tensor like `like`, with those of `bits` that it can have."""
    if like._dtype.is_complex:
        vector = vector.view(complex)
    else:
        bits = bits_of_real_part(bits)
    return wrap(
        apply_bits(vector, bits).reshape(like._layout.shape).astype(like._layout.dtype), bits
    )


def _drawn(stream: int, count: int) -> Array:
    levels = np.random.default_rng(stream).integers(-512, 512, count, np.int16) / 1024
    levels += np.copysign(0.5, levels)
    levels.flags.writeable = False
    return levels


# Starting a generator takes as long as checking a small function.
_kept = cache(_drawn)


def random_weights(stream: int, count: int) -> Array:
    """Between 0.5 and 1 in size, so that no entry hides, and exact in any precision."""
    return _kept(stream, _MOST_KEPT)[:count] if count <= _MOST_KEPT else _drawn(stream, count)


class Space:
    """Several tensors, end to end in one vector."""

    def __init__(self, tensors: Mapping[Key, Tensor]) -> None:
        self.tensors = dict(tensors)
        counts = [x._layout.size * parts_of(x) for x in tensors.values()]
        self._keys, self._starts = list(tensors), list(accumulate(counts, initial=0))
        self.spans = dict(zip(tensors, map(slice, self._starts, self._starts[1:])))
        self.size = self._starts[-1]

    def vector(self, tensors: Mapping[Any, Any], keys: Iterable[Any] | None = None) -> Array:
        """The shown values of tensors like these, which may go by other keys. None is zero."""
        vector = np.zeros(self.size)
        for key, span in zip(keys or self.spans, self.spans.values()):
            if (tensor := tensors.get(key)) is not None:
                values = read(tensor, "gradcheck").ravel()
                vector[span] = (
                    values.view(values.real.dtype) if tensor._dtype.is_complex else values
                )
        return vector

    def split(self, vector: Array) -> dict[Key, Array]:
        return {key: vector[span] for key, span in self.spans.items()}

    def key_of(self, coordinate: int) -> Key:
        return self._keys[bisect_right(self._starts, coordinate) - 1]

    def indices(self, key: Key) -> Array:
        return np.arange(self.spans[key].start, self.spans[key].stop)

    def subscript(self, coordinate: int) -> str:
        """A coordinate as Python would select it from its tensor, such as `[1, 0].imag`."""
        key = self.key_of(coordinate)
        tensor = self.tensors[key]
        element, part = divmod(coordinate - self.spans[key].start, parts_of(tensor))
        index = [int(n) for n in np.unravel_index(element, tensor.shape)]
        return f"{index or ''}{('.real', '.imag')[part] if tensor.is_complex() else ''}"
