"""Convolutions, against their definition as a sum over taps."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from autobit.core import dtypes
from autobit.core.layout import Array
from autobit.testing.opinfo import INEXACT, Dtypes, ErrorInput, Maker, OpInfo, Sample


def _convolve(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Array:
    if x.ndim < weight.ndim:
        return _convolve(x[None], weight, bias, stride, padding, dilation, groups)[0]
    rank = weight.ndim - 2
    stride, dilation = np.broadcast_to(stride, rank), np.broadcast_to(dilation, rank)
    reach = dilation * (np.array(weight.shape[2:]) - 1)
    if padding == "same":
        before, after = reach // 2, reach - reach // 2
    else:
        before = after = np.broadcast_to(0 if padding == "valid" else padding, rank)
    x = np.pad(x, [(0, 0), (0, 0), *zip(before, after)])
    output = (np.array(x.shape[2:]) - reach - 1) // stride + 1
    result = np.zeros((len(x), len(weight), *output), x.dtype)
    for filter, channel, *tap in np.ndindex(weight.shape):
        source = filter // (len(weight) // groups) * weight.shape[1] + channel
        starts = dilation * tap
        seen = map(slice, starts, starts + stride * (output - 1) + 1, stride)
        result[:, filter] += weight[(filter, channel, *tap)] * x[(slice(None), source, *seen)]
    return result if bias is None else result + bias.reshape(-1, *[1] * rank)


def _samples_1d(make: Maker) -> Iterator[Sample]:
    yield Sample(make((2, 4, 6)), make((2, 2, 3)), make(2), 2, 2, 2, 2)
    yield Sample(make((2, 5)), make((3, 2, 4)), padding="same")
    yield Sample(make((1, 1, 2)), make((1, 1, 1)), padding=3)
    yield Sample(make((1, 1, 1)), make((1, 1, 2)), padding=1, dilation=2)


def _samples_2d(make: Maker) -> Iterator[Sample]:
    yield Sample(make((2, 2, 3, 4)), make((2, 2, 2, 3)), make(2), padding=1)
    yield Sample(make((1, 4, 4, 5)), make((4, 2, 2, 2)), None, (2, 3), (0, 1), (1, 2), 2)
    yield Sample(make((2, 4, 3)), make((2, 1, 2, 3)), make(2), padding="same", groups=2)
    yield Sample(make((2, 3, 2, 2)), make((2, 3, 1, 1)), padding="valid", stride=[1])
    yield Sample(make((0, 2, 3, 3)), make((3, 2, 2, 2)), make(3))
    yield Sample(make((2, 0, 3, 3)), make((3, 0, 2, 2)), make(3))


def _samples_3d(make: Maker) -> Iterator[Sample]:
    yield Sample(make((1, 2, 3, 2, 3)), make((2, 1, 2, 2, 2)), make(2), (2, 1, 1), (1, 0, 1), 1, 2)
    yield Sample(make((1, 3, 3, 2)), make((2, 1, 2, 3, 1)), padding="same", dilation=(2, 1, 1))


def _errors(make: Maker) -> Iterator[ErrorInput]:
    x, weight = make((1, 4, 5, 5)), make((2, 4, 3, 3))
    for sample, match in [
        (Sample(make((5, 5)), weight), "3D .unbatched. or 4D"),
        (Sample(make((1, 4, 0, 5)), weight, padding=2), "non-empty"),
        (Sample(x, make((2, 4, 3))), "the weight has shape"),
        (Sample(x, make((2, 3, 3, 3))), "to have 3 channels"),
        (Sample(x, make((2, 4, 6, 3))), "can't be greater"),
        (Sample(x, weight.double()), "should be the same"),
        (Sample(x, weight, make(3)), "the bias has shape"),
        (Sample(x, weight, groups=0), "groups is 0"),
        (Sample(x, make((3, 2, 3, 3)), groups=2), "groups is 2"),
        (Sample(x, weight, stride=0), "stride is 0"),
        (Sample(x, weight, stride=(1, 1, 1)), "each of 2"),
        (Sample(x, weight, padding=-1), "padding is -1"),
        (Sample(x, weight, dilation=2**62), "dilation is"),
        (Sample(x, weight, padding="full"), "invalid padding"),
        (Sample(x, weight, stride=2, padding="same"), "strided"),
    ]:
        yield ErrorInput(sample, RuntimeError, match)
    yield ErrorInput(Sample(x, weight, stride=1.5), TypeError, "pass an integer")
    yield ErrorInput(Sample(x.bool(), weight.bool()), NotImplementedError, "bool")


def _transposed(
    x: Array,
    weight: Array,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
) -> Array:
    if x.ndim < weight.ndim:
        return _transposed(
            x[None], weight, bias, stride, padding, output_padding, groups, dilation
        )[0]
    rank = weight.ndim - 2
    stride, padding = np.broadcast_to(stride, rank), np.broadcast_to(padding, rank)
    span = stride * (np.array(x.shape[2:]) - 1) + 1
    full = span + np.multiply(dilation, np.array(weight.shape[2:]) - 1) + output_padding
    result = np.zeros((len(x), weight.shape[1] * groups, *full), x.dtype)
    for channel, filter, *tap in np.ndindex(weight.shape):
        target = channel // (len(weight) // groups) * weight.shape[1] + filter
        starts = np.multiply(dilation, tap)
        reached = map(slice, starts, starts + span, stride)
        result[(slice(None), target, *reached)] += weight[(channel, filter, *tap)] * x[:, channel]
    kept: Any = (..., *map(slice, padding, full - padding))
    result = result[kept]
    return result if bias is None else result + bias.reshape(-1, *[1] * rank)


def _transposed_samples(rank: int, make: Maker) -> Iterator[Sample]:
    sizes, kernel = (1, 2, 3)[-rank:], (2, 1, 2)[-rank:]
    stride, margin = (1, 1, 2)[-rank:], (0, 0, 1)[-rank:]
    yield Sample(make((1, 2, *sizes)), make((2, 2, *kernel)), make(4), stride, margin, margin, 2)
    yield Sample(make((2, *sizes)), make((2, 1, *kernel)), output_padding=1, dilation=2)
    yield Sample(make((0, 2, *sizes)), make((2, 1, *kernel)))


def _transposed_errors(make: Maker) -> Iterator[ErrorInput]:
    x, weight = make((1, 2, 3, 3)), make((2, 3, 2, 2))
    yield ErrorInput(Sample(x, make((3, 2, 2, 2))), RuntimeError, "2 channels")
    yield ErrorInput(Sample(x, weight, make(2)), RuntimeError, "the bias has shape")
    yield ErrorInput(Sample(x, weight, groups=3), RuntimeError, "groups is 3")
    yield ErrorInput(Sample(x, weight, output_padding=1), RuntimeError, "must be smaller")
    yield ErrorInput(Sample(x, weight, padding=2), RuntimeError, "too small")


# Each dtype costs a compilation of the loops, and the integer types all take the same path.
_DTYPES: Dtypes = (dtypes.int64, *INEXACT)

OPINFOS = [
    OpInfo(
        f"conv{rank}d",
        samples,
        _convolve,
        _DTYPES,
        errors=errors,
        aliases=(f"nn.functional.conv{rank}d",),
    )
    for rank, samples, errors in [
        (1, _samples_1d, None),
        (2, _samples_2d, _errors),
        (3, _samples_3d, None),
    ]
]
OPINFOS += [
    OpInfo(
        f"nn.functional.conv_transpose{rank}d",
        partial(_transposed_samples, rank),
        _transposed,
        _DTYPES,
        errors=_transposed_errors if rank == 2 else None,
    )
    for rank in (1, 2, 3)
]
