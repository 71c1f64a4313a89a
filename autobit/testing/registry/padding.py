"""Margins around a tensor."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from autobit.core.layout import Array
from autobit.testing.opinfo import ErrorInput, Maker, OpInfo, Sample

_NUMPY_MODES: dict[str, Any] = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def _samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make((2, 3)), (2, -1, 0, 1), value=1)
    for mode in _NUMPY_MODES:
        yield Sample(make((1, 2, 3)), (2, 1, 1, 0), mode)
        yield Sample(make((1, 3)), (-1, 2), mode)
    yield Sample(make(0), (1, 1))
    yield Sample(make(()), ())


def _errors(make: Maker) -> Iterator[ErrorInput]:
    for args, kind, pattern in [
        (((1,),), RuntimeError, "two for each"),
        (((-2, -2),), RuntimeError, "cuts more"),
        (((3, 0), "reflect"), RuntimeError, "at most 2"),
        (((4, 0), "circular"), RuntimeError, "at most 3"),
        (((1, 1), "replicate", 2), RuntimeError, "takes no value"),
        (((1, 1, 1, 1), "reflect"), NotImplementedError, "first one or two"),
        (((1, 1), "mirror"), NotImplementedError, "mode is"),
    ]:
        yield ErrorInput(Sample(make((2, 3)), *args), kind, pattern)


def _pad(x: Array, pad: tuple[int, ...], mode: str = "constant", value: float = 0) -> Array:
    if not pad:
        return x
    margins = np.reshape(pad + (0,) * (2 * x.ndim - len(pad)), (-1, 2))[::-1]
    grown, cut = np.maximum(margins, 0), np.maximum(-margins, 0)
    kept = tuple(slice(before, -after or None) for before, after in cut)
    if mode == "constant":
        return np.pad(x[kept], grown, constant_values=value)
    if mode == "circular":
        return np.pad(x[kept], grown, "wrap")
    return np.pad(x, grown, _NUMPY_MODES[mode])[kept]


OPINFOS = [
    OpInfo("nn.functional.pad", _samples, _pad, errors=_errors),
    OpInfo(
        "constant_pad_nd",
        lambda make: [Sample(make((2, 3)), (2, -1), 1)],
        lambda x, pad, value: np.pad(x[:, :-1], ((0, 0), (2, 0)), constant_values=value),
    ),
]
