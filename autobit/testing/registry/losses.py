"""The losses of `nn.functional`."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from autobit.core import dtypes
from autobit.testing.opinfo import FLOATS, INEXACT, ErrorInput, Maker, OpInfo, Sample


def _reduce(losses: Any, reduction: str, weights: Any = None) -> Any:
    if reduction == "none":
        return losses
    count = losses.size if weights is None else weights.sum()
    return losses.sum() / np.float64(count) if reduction == "mean" else losses.sum()


def _label_samples(make: Maker) -> Iterator[Sample]:
    labels = make.of([2, -100, 0], dtype=dtypes.int64)
    yield Sample(make((3, 3)), labels)
    yield Sample(make((2, 3, 2)), make.index((2, 2), 3), make(3, low=0.5), ignore_index=1)
    yield Sample(make((2, 2, 1, 2)), make.index((2, 1, 2), 2), reduction="none")
    yield Sample(make(3), make.index((), 3), reduction="sum")
    yield Sample(make((2, 3)), make.of([0, 2], dtype=dtypes.uint8))
    yield Sample(make((0, 3)), make.index(0, 3), reduction="sum")
    yield Sample(make((2, 3)), make.index(2, 1), ignore_index=0).values_only()


def _cross_entropy_samples(make: Maker) -> Iterator[Sample]:
    yield from _label_samples(make)
    yield Sample(make.of([[-np.inf, 1, 2]]), make.of([1], dtype=dtypes.int64)).values_only()


def _smoothed_samples(make: Maker) -> Iterator[Sample]:
    labels = make.of([2, -100, 0], dtype=dtypes.int64)
    yield Sample(make((3, 3)), labels, make(3, low=0.5), label_smoothing=0.25)
    yield Sample(make((2, 3, 2)), make.index((2, 2), 3), label_smoothing=1.0, reduction="none")


def _probability_samples(make: Maker) -> Iterator[Sample]:
    shares = functools.partial(make, low=0.1, high=1)
    yield Sample(make((2, 3, 2)), shares((2, 3, 2)), make(3, low=0.5), label_smoothing=0.25)
    yield Sample(make((2, 3)), shares((2, 3)), reduction="none")
    yield Sample(make(3), shares(3))
    yield Sample(make.of([[-np.inf, 1, 2]]), make.of([[0, 0.5, 0.5]])).values_only()


def _label_errors(make: Maker) -> Iterator[ErrorInput]:
    x, labels = make((2, 3)), make.index(2, 3)
    for bad in (3, -1):
        target = make.of([0, bad], dtype=dtypes.int64)
        yield ErrorInput(Sample(x, target), IndexError, f"{bad} is out of bounds")
    yield ErrorInput(Sample(x, make.index(3, 3)), ValueError, "batch_size")
    yield ErrorInput(Sample(x, make.index((2, 1), 3)), RuntimeError, r"shape \[2\]")
    yield ErrorInput(Sample(x, make(2)), RuntimeError, "long")
    yield ErrorInput(Sample(x, labels, make(2)), RuntimeError, "3 classes")
    yield ErrorInput(Sample(x, labels, reduction="average"), ValueError, "'mean'")
    yield ErrorInput(Sample(make((2, 3), dtype=dtypes.complex64), labels), RuntimeError, "real")


def _probability_errors(make: Maker) -> Iterator[ErrorInput]:
    x = make((2, 3))
    yield ErrorInput(Sample(x, make.index((2, 3), 2)), RuntimeError, "probabilities")
    yield ErrorInput(Sample(x, make((2, 3)), ignore_index=1), RuntimeError, "ignore_index")
    yield ErrorInput(Sample(x, make((2, 3)), label_smoothing=2), RuntimeError, "between 0 and 1")


def _nll_loss(
    x: Any,
    target: Any,
    weight: Any = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0,
) -> Any:
    dim = min(x.ndim - 1, 1)
    classes, counted = x.shape[dim], None
    weight = np.ones(classes) if weight is None else weight
    if target.dtype.kind == "f":
        shares, kept = np.moveaxis(target, dim, -1), True
    else:
        kept = target.astype(int)[..., None] != ignore_index
        shares = (target[..., None] == np.arange(classes)) & kept
        counted = shares * weight
    shares = (shares * (1 - label_smoothing) + label_smoothing / classes) * weight * kept
    losses = -(np.where(shares == 0, 0, np.moveaxis(x, dim, -1)) * shares).sum(-1)
    return _reduce(losses, reduction, counted)


def _cross_entropy(x: Any, *args: Any, **kwargs: Any) -> Any:
    totals = np.exp(x).sum(min(x.ndim - 1, 1), keepdims=True)
    return _nll_loss(x - np.log(totals), *args, **kwargs)


def _distance_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make((2, 3)), make((2, 3)))
    yield Sample(make(3), make(3), weight=make(3, low=0.5, dtype=make.dtype.to_real()))
    yield Sample(make(3), make(3), reduction="none")
    yield Sample(make(()), make(()), reduction="sum")
    yield Sample(make((0, 2)), make((0, 2)), reduction="sum")


def _distance_errors(make: Maker) -> Iterator[ErrorInput]:
    yield ErrorInput(Sample(make(3), make(3), weight=make(2)), ValueError, "weight")
    yield ErrorInput(Sample(make(3), make(3), reduction="total"), ValueError, "'sum'")


def _distance(power: int, x: Any, y: Any, reduction: str = "mean", weight: Any = None) -> Any:
    return _reduce(abs(x - y) ** power * (1 if weight is None else weight), reduction, weight)


def _binary_samples(make: Maker) -> Iterator[Sample]:
    shares = functools.partial(make, low=0.1, high=0.9)
    yield Sample(make((2, 3)), shares((2, 3)), shares((2, 1)), pos_weight=make(3, low=0.5))
    yield Sample(make.of([0, 1, -1]), make.of([1, 0, 1]), reduction="none")
    yield Sample(make(()), shares(()), reduction="sum")
    yield Sample(make.of([900, -900, 900]), make.of([1, 1, 0]), reduction="none").values_only()


def _binary_errors(make: Maker) -> Iterator[ErrorInput]:
    yield ErrorInput(Sample(make(3), make((3, 1))), ValueError, "same as input size")
    yield ErrorInput(Sample(make(3), make.index(3, 2)), RuntimeError, "floating-point")
    yield ErrorInput(Sample(make(3), make(3), make((2, 3))), RuntimeError, "broadcasts to")


def _binary(x: Any, y: Any, weight: Any = 1, reduction: str = "mean", pos_weight: Any = 1) -> Any:
    losses = pos_weight * y * np.logaddexp(0, -x) + (1 - y) * np.logaddexp(0, x)
    return _reduce(weight * losses, reduction)


EACH_LOSS_MUST_FIT = dict.fromkeys(
    ("float32 largest", "complex64 largest"), "each loss is a term of a sum, and must fit"
)
_cross_entropy_info = functools.partial(
    OpInfo, "nn.functional.cross_entropy", reference=_cross_entropy, dtypes=FLOATS
)

OPINFOS = [
    OpInfo(
        "nn.functional.linear_cross_entropy",
        lambda make: [
            Sample(make((2, 3)), make((4, 3)), make.index(2, 4), linear_bias=make(4)),
            Sample(make((2, 2)), make((3, 2, 2)), make.index((2, 2), 3), reduction="none"),
        ],
        lambda x, table, labels, linear_bias=0, **options: _cross_entropy(
            np.tensordot(x, table, (1, -1)) + linear_bias, labels, **options
        ),
        FLOATS,
        errors=lambda make: [ErrorInput(Sample(make(2), make((2, 3)), make(2)), match="shapes")],
        range_limits=dict.fromkeys(("huge", "largest"), "the logits are products, and must fit"),
    ),
    OpInfo("nn.functional.nll_loss", _label_samples, _nll_loss, FLOATS, errors=_label_errors),
    _cross_entropy_info(
        _cross_entropy_samples, errors=_label_errors, range_limits=EACH_LOSS_MUST_FIT
    ),
    _cross_entropy_info(_smoothed_samples, variant="smoothed", range_limits=EACH_LOSS_MUST_FIT),
    _cross_entropy_info(_probability_samples, variant="probabilities", errors=_probability_errors),
    *(
        OpInfo(
            f"nn.functional.{name}",
            _distance_samples,
            functools.partial(_distance, power),
            INEXACT,
            errors=_distance_errors,
            range_limits=EACH_LOSS_MUST_FIT if power == 1 else {},
        )
        for name, power in (("l1_loss", 1), ("mse_loss", 2))
    ),
    OpInfo(
        "nn.functional.binary_cross_entropy_with_logits",
        _binary_samples,
        _binary,
        FLOATS,
        errors=_binary_errors,
    ),
]
