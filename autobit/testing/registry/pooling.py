"""Pooling, against a visit to each window in turn."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from autobit.core import dtypes
from autobit.core.layout import Array
from autobit.testing.opinfo import (
    INEXACT,
    Dtypes,
    ErrorInput,
    Function,
    Maker,
    OpInfo,
    Sample,
)


def _windows(
    shape: tuple[int, ...], kernel: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool
) -> list[list[list[int]]]:
    """For each dimension and each window, the coordinates in the input or in its padding."""
    settings = (
        np.broadcast_to(x, len(shape)) for x in (kernel, stride or kernel, padding, dilation)
    )
    found = []
    for size, taps, step, pad, gap in zip(shape, *settings):
        end, reach = size + pad, gap * (taps - 1) + 1
        overhang = step - 1 if ceil_mode else 0
        starts = [at for at in range(-pad, size, step) if at + reach <= end + overhang]
        found.append([list(range(at, min(at + reach, end), gap)) for at in starts])
    return found


def _inside(window: Any, shape: tuple[int, ...]) -> list[int]:
    """The flat indices of a window's elements that are not padding."""
    kept = [[at for at in along if 0 <= at < size] for along, size in zip(window, shape)]
    return [int(np.ravel_multi_index(at, shape)) for at in itertools.product(*kept)]


def _flat(x: Array, rank: int) -> Array:
    return x.reshape(*x.shape[:-rank], math.prod(x.shape[-rank:]))


def _assembled(results: list[Array], x: Array, windows: Any) -> Array:
    shape = (*x.shape[: -len(windows)], *map(len, windows))
    return np.stack(results, -1).reshape(shape) if results else np.empty(shape, x.dtype)


def _max_pool(
    rank: int,
    x: Array,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    shape = x.shape[-rank:]
    windows = _windows(shape, kernel_size, stride, padding, dilation, ceil_mode)
    seen = [np.array(_inside(window, shape)) for window in itertools.product(*windows)]
    return _maxima(x, seen, windows, return_indices)


def _maxima(x: Array, seen: list[Array], windows: Any, return_indices: bool) -> Any:
    flat = _flat(x, len(windows))
    ranked = abs(flat) if x.dtype.kind == "c" else flat
    found = np.stack([at[ranked[..., at].argmax(-1)] for at in seen], -1)
    shape = (*flat.shape[:-1], *map(len, windows))
    values, indices = np.take_along_axis(flat, found, -1).reshape(shape), found.reshape(shape)
    return (values, indices) if return_indices else values


def _avg_pool(
    rank: int,
    x: Array,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Array:
    shape, means = x.shape[-rank:], []
    windows = _windows(shape, kernel_size, stride, padding, 1, ceil_mode)
    for window in itertools.product(*windows):
        seen = _inside(window, shape)
        count = math.prod(map(len, window)) if count_include_pad else len(seen)
        means.append(_flat(x, rank)[..., seen].sum(-1) / (divisor_override or count))
    return _assembled(means, x, windows).astype(x.dtype)


def _bins(shape: tuple[int, ...], output_size: Any) -> tuple[list[Array], Any]:
    rank = len(shape)
    sizes = output_size if isinstance(output_size, tuple) else (output_size,) * rank
    counts = [size if bins is None else bins for size, bins in zip(shape, sizes)]
    windows = [
        [range(n * size // bins, math.ceil((n + 1) * size / bins)) for n in range(bins)]
        for size, bins in zip(shape, counts)
    ]
    return [np.array(_inside(window, shape)) for window in itertools.product(*windows)], windows


def _adaptive_avg_pool(rank: int, x: Array, output_size: Any) -> Array:
    seen, windows = _bins(x.shape[-rank:], output_size)
    return _assembled([_flat(x, rank)[..., at].mean(-1) for at in seen], x, windows)


def _adaptive_max_pool(rank: int, x: Array, output_size: Any, return_indices: bool = False) -> Any:
    return _maxima(x, *_bins(x.shape[-rank:], output_size), return_indices)


def _adaptive_max_samples(rank: int, make: Maker) -> Iterator[Sample]:
    shape = (2, 2, 5)[-rank:]
    yield Sample(make.distinct((1, 2, *shape)), (None, 3, 3)[-rank:], True)
    yield Sample(make.distinct((1, *shape)), 1)


def _fractional(rank: int, x: Array, kernel: int, output: Any, _random_samples: Array) -> Any:
    values = np.empty((*x.shape[:2], *output), x.dtype)
    indices = np.empty(values.shape, np.int64)
    for plane in np.ndindex(x.shape[:2]):
        draws, windows = _random_samples[plane][:: -1 if rank == 2 else 1], []
        for draw, size, count in zip(draws, x.shape[2:], output):
            step = (size - kernel) / max(count - 1, 1)
            starts = [int((n + draw) * step) - int(draw * step) for n in range(count - 1)]
            windows.append([range(at, at + kernel) for at in (*starts, size - kernel)])
        seen = [np.array(_inside(window, x.shape[2:])) for window in itertools.product(*windows)]
        values[plane], indices[plane] = _maxima(x[plane], seen, windows, True)
    return values, indices


def _fractional_samples(rank: int, make: Maker) -> Iterator[Sample]:
    draws = np.reshape([0.125, 0.75, 0.875, 0.25, 0.5, 0.0][: 2 * rank], (1, 2, rank))
    fixed = make.of(draws, dtype=make.dtype.to_real(), constant=True)
    yield Sample(
        make.distinct((1, 2, *(2, 3, 5)[-rank:])), 2, (1, 2, 3)[-rank:], _random_samples=fixed
    )


def _fractional_errors(make: Maker) -> Iterator[ErrorInput]:
    x = make((1, 4, 4))
    yield ErrorInput(Sample(x, 2), ValueError, "output_size or output_ratio")
    yield ErrorInput(Sample(x, 2, 4), RuntimeError, "do not fit")
    yield ErrorInput(Sample(x, 2, 2, _random_samples=x), RuntimeError, "_random_samples")


def _first(reference: Function, *args: Any, **kwargs: Any) -> Any:
    return reference(*args, **kwargs)[0]


def _one_sample(*args: Any) -> Function:
    return lambda rank, make: [Sample(make.distinct((1, *(2, 2, 3)[-rank:])), *args)]


def _lp_pool(rank: int, x: Array, power: float, kernel: int, stride: Any = None) -> Array:
    return (_avg_pool(rank, abs(x) ** power, kernel, stride) * kernel**rank) ** (1 / power)


def _lp_samples(rank: int, make: Maker) -> Iterator[Sample]:
    yield Sample(make((1, *(2, 2, 3)[-rank:])), 2, 2, 1)
    yield Sample(make((1, 1, *(2,) * rank), low=0.5), 1.5, 2)


def _unpool(rank: int, x: Array, indices: Array, kernel: int, output_size: Any = None) -> Array:
    result = np.zeros(
        (*x.shape[:-rank], *(output_size or np.multiply(x.shape[-rank:], kernel))), x.dtype
    )
    np.put_along_axis(_flat(result, rank), _flat(indices, rank), _flat(x, rank), -1)
    return result


def _unpool_samples(rank: int, make: Maker) -> Iterator[Sample]:
    shape = (2, *(1, 1, 2)[-rank:])
    indices = make.of(np.reshape([1, 3, 0, 2], shape), dtype=dtypes.int64)
    yield Sample(make(shape), indices, 2)
    yield Sample(make(shape), indices, 2, output_size=(2, 3, 5)[-rank:])


def _unpool_errors(make: Maker) -> Iterator[ErrorInput]:
    x, indices = make((1, 1, 2)), make.index((1, 1, 2), 8)
    yield ErrorInput(Sample(x, indices + 8, 2), RuntimeError, "out of bounds")
    yield ErrorInput(Sample(x, x, 2), RuntimeError, "int64")
    yield ErrorInput(Sample(x, indices, 2, output_size=(2, 9)), ValueError, "output_size")


def _max_samples(rank: int, make: Maker) -> Iterator[Sample]:
    shape = (3, 4, 5)[-rank:]
    yield Sample(make.distinct((1, 2, *shape)), 3, 2, 1, return_indices=True)
    yield Sample(make.distinct((1, *shape)), 2, ceil_mode=True)
    yield Sample(make.distinct((2, 1, *shape)), 2, (2, 1, 3)[-rank:], 1, 2, True, True)
    yield Sample(make((0, 2, *shape)), 2)
    yield Sample(make.of(np.ones((1, *shape))), 3, 1, 1, return_indices=True).values_only()
    if make.dtype.is_floating_point:
        extremes = np.reshape([-np.inf, -np.inf, 1, np.nan, np.inf], (1,) * rank + (5,))
        kernel = (1,) * (rank - 1) + (2,)
        yield Sample(make.of(extremes), kernel, 1, return_indices=True).values_only()


def _avg_samples(rank: int, make: Maker) -> Iterator[Sample]:
    shape = (3, 3, 4)[-rank:]
    yield Sample(make((1, 2, *shape)), 3, 2, 1, True)
    yield Sample(make((1, *shape)), 3, 2, 1, ceil_mode=True, count_include_pad=False)
    yield Sample(make((2, 1, *shape)), (1, 3, 2)[-rank:])
    yield Sample(make((0, 2, *shape)), 2)
    if rank > 1:
        yield Sample(make((1, 1, *shape)), 2, 1, 1, divisor_override=-3)


def _adaptive_samples(rank: int, make: Maker) -> Iterator[Sample]:
    shape = (2, 4, 5)[-rank:]
    yield Sample(make((1, 2, *shape)), (None, 2, 3)[-rank:])
    yield Sample(make((2, *shape)), 1)
    yield Sample(make((1, 1, *(2,) * rank)), 3)
    yield Sample(make((0, 2, *shape)), 2)
    yield Sample(make((1, 2, *shape)), 0)


def _window_errors(make: Maker) -> Iterator[ErrorInput]:
    x = make((1, 2, 4, 4))
    for sample, match in [
        (Sample(make((1, 1, 2, 4, 4)), 2), "3D .unbatched. or 4D"),
        (Sample(make((1, 0, 4, 4)), 2), "no channels"),
        (Sample(x, 0), "kernel_size is 0"),
        (Sample(x, 5), "can't be greater"),
        (Sample(x, 2, 0), "stride is 0"),
        (Sample(x, 2, padding=2), "at most half"),
    ]:
        yield ErrorInput(sample, RuntimeError, match)
    yield ErrorInput(Sample(x.bool(), 2), NotImplementedError, "bool")


def _avg_errors(make: Maker) -> Iterator[ErrorInput]:
    yield from _window_errors(make)
    yield ErrorInput(Sample(make((1, 4, 4)), 2, divisor_override=0), RuntimeError, "is 0")


def _adaptive_errors(make: Maker) -> Iterator[ErrorInput]:
    x = make((1, 4, 4))
    yield ErrorInput(Sample(x, (2,)), RuntimeError, "pass 2 sizes")
    yield ErrorInput(Sample(x, -1), RuntimeError, "output_size is")
    yield ErrorInput(Sample(x.long(), 2), NotImplementedError, "int64")


def _in_each_rank(
    name: str,
    samples: Function,
    reference: Function,
    accepted: Dtypes,
    errors: Function | None,
    suffix: str = "",
    least: int = 1,
) -> Iterator[OpInfo]:
    for rank in range(least, 4):
        yield OpInfo(
            f"nn.functional.{name}{rank}d{suffix}",
            partial(samples, rank),
            partial(reference, rank),
            accepted,
            errors=errors if rank == 2 else None,
        )


OPINFOS = [
    *_in_each_rank("max_pool", _max_samples, _max_pool, (dtypes.int64, *INEXACT), _window_errors),
    *_in_each_rank("adaptive_max_pool", _adaptive_max_samples, _adaptive_max_pool, INEXACT, None),
    *_in_each_rank(
        "max_pool",
        _one_sample(2, 1),
        partial(_max_pool, return_indices=True),
        INEXACT,
        None,
        "_with_indices",
    ),
    *_in_each_rank(
        "adaptive_max_pool",
        _one_sample(2),
        partial(_adaptive_max_pool, return_indices=True),
        INEXACT,
        None,
        "_with_indices",
    ),
    *_in_each_rank(
        "fractional_max_pool",
        _fractional_samples,
        partial(_first, _fractional),
        INEXACT,
        _fractional_errors,
        least=2,
    ),
    *_in_each_rank(
        "fractional_max_pool", _fractional_samples, _fractional, INEXACT, None, "_with_indices", 2
    ),
    *_in_each_rank("lp_pool", _lp_samples, _lp_pool, INEXACT, None),
    *_in_each_rank("max_unpool", _unpool_samples, _unpool, INEXACT, _unpool_errors),
    *_in_each_rank("avg_pool", _avg_samples, _avg_pool, (dtypes.int64, *INEXACT), _avg_errors),
    *_in_each_rank(
        "adaptive_avg_pool", _adaptive_samples, _adaptive_avg_pool, INEXACT, _adaptive_errors
    ),
]
