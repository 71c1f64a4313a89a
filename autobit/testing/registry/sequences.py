"""Multi-head attention, bags of embeddings, and the bilinear layer."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from autobit.core import dtypes
from autobit.testing.opinfo import FLOATS, INEXACT, ErrorInput, Maker, OpInfo, Sample


def _attention_sample(make: Maker, *batch: int, **options: Any) -> Sample:
    operands = make((2, *batch, 2)), make((3, *batch, 2)), make((3, *batch, 2))
    unused = None, None, None, False, 0.0
    return Sample(*operands, 2, 2, make((6, 2)), *unused, make((2, 2)), make(2), **options)


def _attention_samples(make: Maker) -> Iterator[Sample]:
    yield _attention_sample(make, attn_mask=make((2, 3)))
    padding = make.of([[0, 0, 1], [0, 1, 0]], dtype=dtypes.bool)
    yield _attention_sample(make, 2, key_padding_mask=padding).values_only()


def _attention_errors(make: Maker) -> Iterator[ErrorInput]:
    yield ErrorInput(_attention_sample(make, attn_mask=make((3, 2))), RuntimeError, "attn_mask")
    yield ErrorInput(_attention_sample(make, is_causal=True), RuntimeError, "causal mask")


def _attention(*args: Any, attn_mask: Any = 0, key_padding_mask: Any = None) -> Any:
    """Each head has one feature."""
    q, k, v = (x @ weight.T for x, weight in zip(args[:3], np.split(args[5], 3)))
    weights = np.exp(np.einsum("l...h,s...h->...hls", q, k) + attn_mask)
    if key_padding_mask is not None:
        weights = weights * ~key_padding_mask[:, None, None]
    weights /= weights.sum(-1, keepdims=True)
    return np.einsum("...hls,s...h->l...h", weights, v) @ args[-2].T + args[-1], weights.mean(-3)


def _bag_samples(make: Maker) -> Iterator[Sample]:
    index, offsets = (make.of(x, dtype=dtypes.int64) for x in ([2, 0, 2, 1], [0, 3, 3]))
    yield Sample(index, make((3, 2)), offsets, padding_idx=1)
    yield Sample(index, make.distinct((3, 2)), offsets, mode="max")
    yield Sample(make.index((2, 2), 3), make((3, 2)), mode="sum", per_sample_weights=make((2, 2)))


def _bag_errors(make: Maker) -> Iterator[ErrorInput]:
    yield ErrorInput(Sample(make.index(2, 3), make((3, 2))), ValueError, "offsets")
    yield ErrorInput(Sample(make.index((1, 2), 3), make((3, 2)), mode="min"), ValueError, "mode")


def _bags(
    index: Any,
    table: Any,
    offsets: Any = None,
    mode: str = "mean",
    padding_idx: int | None = None,
    per_sample_weights: Any = None,
) -> Any:
    if offsets is None:
        return (table[index] * per_sample_weights[..., None]).sum(1)
    bags = [table[bag[bag != padding_idx]] for bag in np.split(index, offsets[1:])]
    return np.stack([getattr(bag, mode)(0) if len(bag) else 0 * table[0] for bag in bags])


def _bilinear_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make((2, 2)), make((2, 3)), make((2, 2, 3)), make(2))
    yield Sample(make(2), make(1), make((3, 2, 1)))


def _bilinear_errors(make: Maker) -> Iterator[ErrorInput]:
    yield ErrorInput(Sample(make(2), make(3), make((1, 3, 2))), RuntimeError, "shapes")


OPINFOS = [
    OpInfo(
        "nn.functional.multi_head_attention_forward",
        _attention_samples,
        _attention,
        FLOATS[2:],
        errors=_attention_errors,
        range_limits=dict.fromkeys(("large", "huge", "largest"), "the scores must fit"),
    ),
    OpInfo("nn.functional.embedding_bag", _bag_samples, _bags, FLOATS, errors=_bag_errors),
    OpInfo(
        "nn.functional.bilinear",
        _bilinear_samples,
        lambda x, y, weight, bias=0: np.einsum("...i,kij,...j->...k", x, weight, y) + bias,
        INEXACT[2:],
        errors=_bilinear_errors,
    ),
]
