"""Complex Fourier transforms of many signals at once, with the signals in the vector lanes.

After the stages that have used the factors of `done`, row (k, j) holds frequency k of the transform
of the samples j, j + n / done, and so on. A stage is one loop around an unrolled small transform.
"""

from __future__ import annotations

import cmath
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autobit.codegen.expression import Complex, NotLowered, fma
from autobit.compiler.graph import Apply, Call, Ref, Statement, constant_table, temporary
from autobit.compiler.lowering.table import Statements, copy, lowers
from autobit.core.layout import CACHE_LINE, Shape, dense_strides
from autobit.ops.fourier import C2C

_LARGEST_RADIX = 16
_FEWEST_SIGNALS = 8


@functools.cache
def _radices(length: int) -> Shape:
    """The fewest factors, as even as they can be."""
    if length == 1:
        return ()
    divisors = [n for n in range(2, _LARGEST_RADIX + 1) if length % n == 0]
    if not divisors:
        raise NotLowered(f"a length with a prime factor above {_LARGEST_RADIX}")
    return min(((n, *_radices(length // n)) for n in divisors), key=lambda x: (len(x), sum(x)))


def _times(z: Any, w: Any) -> Complex:
    return Complex(fma(z.real, w.real, -(z.imag * w.imag)), fma(z.real, w.imag, z.imag * w.real))


def _turned(z: Any, steps: int, length: int) -> Any:
    """`z` turned by `steps / length` of a circle. Quarter turns need no arithmetic."""
    quarters, rest = divmod(4 * steps % (4 * length), length)
    if rest:
        return _times(z, cmath.exp(2j * math.pi * steps / length))
    for _ in range(quarters):
        z = Complex(-z.imag, z.real)
    return z


def _small_transform(values: Sequence[Any], sign: int) -> list[Any]:
    length = len(values)
    if length == 1:
        return list(values)
    factor = next(n for n in range(2, length + 1) if length % n == 0)
    parts, results = [_small_transform(values[p::factor], sign) for p in range(factor)], {}
    for k in range(length // factor):
        turned = [_turned(part[k], sign * k * p, length) for p, part in enumerate(parts)]
        for q in range(factor):
            terms = [_turned(z, sign * q * p, factor) for p, z in enumerate(turned)]
            results[k + q * length // factor] = functools.reduce(np.add, terms)
    return [results[k] for k in range(length)]


@functools.cache
def _butterfly(radix: int, sign: int, scale: float) -> Callable[..., Any]:
    """The formula of a stage. It takes the values, then any twiddles of all but the first."""

    def butterfly(*operands: Any) -> tuple[Any, ...]:
        values = list(operands[:radix])
        for p, twiddle in enumerate(operands[radix:], 1):
            values[p] = _times(values[p], twiddle)
        results = _small_transform(values, sign)
        return tuple(z if scale == 1 else Complex(z.real * scale, z.imag * scale) for z in results)

    return butterfly


def _by_rows(x: Ref, dim: int) -> Ref:
    """A temporary like `x`, with a row of all the signals for each index of `dim`."""
    others = sorted(set(range(len(x.shape))) - {dim}, key=lambda n: -x.strides[n])
    size, strides = x.dtype.itemsize, list(dense_strides(x.shape, x.dtype.itemsize, [dim, *others]))
    # Rows that are a power of two apart would all fall on the same cache sets.
    strides[dim] += CACHE_LINE
    buffer = temporary((x.shape[dim] * strides[dim] // size,), x.dtype).buffer
    return Ref(buffer, 0, x.dtype, x.shape, tuple(strides))


def _stage(x: Ref, dim: int, done: int, radix: int, sign: int, scale: float) -> Statements:
    """Returns the next stage of `x`, which is laid out by `_by_rows`."""
    result, length = _by_rows(x, dim), x.shape[dim]
    source, target = (
        ref._replace(shape=(length, x.size // length), strides=(ref.strides[dim], x.dtype.itemsize))
        for ref in (x, result)
    )
    # Each as (k, j, signals).
    source, target = source.split(0, done).split(1, radix), target.split(0, radix).split(1, done)
    inputs = [source.sliced(1, p, 1).arranged([0, 2, 3]) for p in range(radix)]
    outputs = [target.sliced(0, q, 1).arranged([1, 2, 3]) for q in range(radix)]
    if done > 1:
        turns = np.outer(range(done), range(radix)) / (done * radix)
        table = constant_table(np.exp(sign * 2j * np.pi * turns).astype(x.dtype))
        inputs += [table.sliced(1, p, 1).arranged([0, None, None]) for p in range(1, radix)]
    reads, writes = (
        tuple(y.broadcast_to(outputs[0].shape) for y in ys) for ys in (inputs, outputs)
    )
    yield Statement(Apply(_butterfly(radix, sign, scale), (x.dtype,) * len(reads)), reads, writes)
    return result


@lowers(C2C)
def _transform(call: Call) -> Statements:
    (x,), sign = call.operands, 1 if call.params["inverse"] else -1
    dims = [dim for dim in call.params["dims"] if x.shape[dim] > 1]
    if not x.size or any(x.size // x.shape[dim] < _FEWEST_SIGNALS for dim in dims):
        raise NotLowered("too few signals to fill the vector lanes")
    scale = math.prod(x.shape[dim] for dim in dims) ** (-call.params["shrink"] / 2)
    for dim in sorted(dims, reverse=True):
        yield from copy(rows := _by_rows(x, dim)._replace(bits=x.bits), x)
        x, done = rows, 1
        for radix in _radices(x.shape[dim]):
            x = yield from _stage(x, dim, done, radix, sign, scale)
            done, scale = done * radix, 1.0
    yield from copy(call.results[0], x)
