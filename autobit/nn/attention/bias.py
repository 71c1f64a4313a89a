"""Causal masks for `scaled_dot_product_attention`, where queries and keys may differ in number."""

from __future__ import annotations

from autobit.core import dtypes
from autobit.ops.creation.filled import ones
from autobit.tensor import Tensor

__all__ = ["causal_lower_right", "causal_upper_left"]


def _everything(op: str, size: tuple[int, ...]) -> Tensor:
    if len(size) != 2:
        raise AssertionError(f"{op}: got {size}; pass the numbers of queries and of keys")
    return ones(size, dtype=dtypes.bool)


def causal_upper_left(*size: int) -> Tensor:
    """The bool mask in which the first query sees the first key alone, as with `is_causal`."""
    return _everything("causal_upper_left", size).tril()


def causal_lower_right(*size: int) -> Tensor:
    """The bool mask in which the last query sees all the keys, as in decoding with a cache."""
    return _everything("causal_lower_right", size).tril(size[1] - size[0])
