"""Attention, embedding, dropout and the other layers of `nn.functional` without a window."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from autobit.core import dtypes
from autobit.testing.opinfo import FLOATS, INEXACT, ErrorInput, Maker, OpInfo, Sample
from autobit.testing.pointwise import unary


def _attention_samples(make: Maker) -> Iterator[Sample]:
    def operands() -> tuple[Any, ...]:
        return make((2, 2)), make((3, 2)), make((3, 1))

    nothing_for_one_query = make.of([[1, 0, 1], [0, 0, 0]], dtype=dtypes.bool)
    yield Sample(make((2, 2, 2)), make((2, 3, 2)), make((1, 3, 1)), make((2, 3)), is_causal=True)
    yield Sample(*operands(), nothing_for_one_query, scale=-0.5)
    yield Sample(make((4, 1, 2)), make((2, 2, 2)), make((1, 2, 1)), enable_gqa=True)
    yield Sample(*operands(), is_causal=True)
    yield Sample(*operands(), make.mask(3), is_causal=True)
    yield Sample(*operands(), make.of([[0], [-np.inf]], constant=True))
    yield Sample(make((2, 2)), make((0, 2)), make((0, 3)))


def _attention_errors(make: Maker) -> Iterator[ErrorInput]:
    x = make((2, 3))
    yield ErrorInput(Sample(x, make((2, 4)), x), RuntimeError, r"\[2, 4\]")
    yield ErrorInput(Sample(x, x, make((2, 3), dtype=dtypes.float64)), RuntimeError, "same")
    yield ErrorInput(Sample(x, x, x, make.index((2, 2), 2)), RuntimeError, "attn_mask")
    yield ErrorInput(Sample(x, x, x, make.mask((3, 2, 2))), RuntimeError, "broadcasts to")
    three, two = make((3, 1, 1)), make((2, 1, 1))
    yield ErrorInput(Sample(three, two, two, enable_gqa=True), RuntimeError, "divide")


def attention_reference(
    q: Any,
    k: Any,
    v: Any,
    mask: Any = None,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    if enable_gqa:
        k, v = (np.repeat(x, q.shape[-3] // x.shape[-3], -3) for x in (k, v))
    weights = np.exp(q @ k.swapaxes(-1, -2) * (scale or q.shape[-1] ** -0.5))
    if mask is not None:
        weights = weights * (mask if mask.dtype == bool else np.exp(mask))
    weights = np.tril(weights) if is_causal else weights
    totals = weights.sum(-1, keepdims=True)
    return weights / np.where(totals == 0, 1, totals) @ v


def _embedding_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make.of([[2, 0], [2, 2]], dtype=dtypes.int64), make((3, 2)))
    yield Sample(make.of(1, dtype=dtypes.int32), make((3, 2)))
    yield Sample(make.index((0, 2), 3), make((3, 2)))


def _embedding_errors(make: Maker) -> Iterator[ErrorInput]:
    table, index = make((3, 2)), make.index(2, 3)
    for bad in (3, -1):
        outside = make.of([0, bad], dtype=dtypes.int64)
        yield ErrorInput(Sample(outside, table, max_norm=0.1), IndexError, f"index {bad}")
    yield ErrorInput(Sample(make(2), table), RuntimeError, "long")
    yield ErrorInput(Sample(index, make(3)), RuntimeError, "2-D")
    yield ErrorInput(Sample(index, table, padding_idx=3), AssertionError, "padding_idx")


def _one_hot_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make.index((2, 3), 4), 5)
    yield Sample(make.index(3, 4))
    yield Sample(make.index((), 4))
    yield Sample(make.index(0, 4), num_classes=2)


def _one_hot_errors(make: Maker) -> Iterator[ErrorInput]:
    yield ErrorInput(Sample(make.of([3]), 3), RuntimeError, "out of bounds")
    yield ErrorInput(Sample(make.of([-1])), RuntimeError, "out of bounds")
    yield ErrorInput(Sample(make.of([])), RuntimeError, "num_classes")
    yield ErrorInput(Sample(make(2, dtype=dtypes.float32)), RuntimeError, "long")


def _one_hot(index: Any, num_classes: int | None = None) -> Any:
    return np.eye(num_classes or index.max() + 1, dtype=np.int64)[index]


def _dropout_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make((2, 3)), 0.4)
    yield Sample(make(()))
    yield Sample(make(3), p=1)
    yield Sample(make((0, 2)))


def _dropout_errors(make: Maker) -> Iterator[ErrorInput]:
    yield ErrorInput(Sample(make(2), 1.5), ValueError, "between 0 and 1")
    yield ErrorInput(Sample(make.index(2, 3)), RuntimeError, "float")


def _normalize_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make((2, 3)))
    yield Sample(make((2, 3)), 1, 0)
    yield Sample(make((2, 2)), dim=(0, 1), eps=9.0)
    yield Sample(make.of([[0, 0], [3, 4]])).values_only()


def _normalize(x: Any, p: float = 2, dim: Any = 1, eps: float = 1e-12) -> Any:
    return x / np.maximum((abs(x) ** p).sum(dim, keepdims=True) ** (1 / p), eps)


def _linear_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make((2, 1, 3)), make((2, 3)), make(2))
    yield Sample(make(3), make((2, 3)), bias=make(2))
    yield Sample(make((2, 3)), make(3))
    yield Sample(make((0, 3)), make((2, 3)))


def _linear_errors(make: Maker) -> Iterator[ErrorInput]:
    yield ErrorInput(Sample(make((2, 3)), make((2, 4))), RuntimeError, "linear")


def _softmax_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make((2, 3)), dim=0)


def _softmax(x: Any, dim: int) -> Any:
    return np.exp(x) / np.exp(x).sum(dim, keepdims=True)


OPINFOS = [
    OpInfo(
        "nn.functional.linear",
        _linear_samples,
        lambda x, weight, bias=0: x @ weight.T + bias,
        INEXACT,
        errors=_linear_errors,
    ),
    unary("nn.functional.relu", lambda x: np.maximum(x, 0), FLOATS),
    OpInfo("nn.functional.softmax", _softmax_samples, _softmax, FLOATS),
    OpInfo(
        "nn.functional.log_softmax",
        _softmax_samples,
        lambda x, dim: np.log(_softmax(x, dim)),
        FLOATS,
    ),
    OpInfo(
        "nn.functional.scaled_dot_product_attention",
        _attention_samples,
        attention_reference,
        FLOATS,
        errors=_attention_errors,
        range_limits=dict.fromkeys(("float32 huge", "float32 largest"), "the scores must fit"),
    ),
    OpInfo(
        "nn.functional.embedding",
        _embedding_samples,
        lambda index, table: table[index],
        errors=_embedding_errors,
    ),
    OpInfo(
        "nn.functional.one_hot",
        _one_hot_samples,
        _one_hot,
        (dtypes.int64,),
        errors=_one_hot_errors,
        needs_values=True,
    ),
    OpInfo(
        "nn.functional.dropout",
        _dropout_samples,
        None,
        INEXACT,
        errors=_dropout_errors,
        random=True,
    ),
    OpInfo("nn.functional.normalize", _normalize_samples, _normalize, INEXACT),
]
