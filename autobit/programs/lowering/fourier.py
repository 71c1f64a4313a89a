"""Fourier transforms: in stages with many signals in the lanes, or if short as a matrix product.

After the stages that have used the factors of `done`, row (k, j) holds frequency k of the transform
of the samples j, j + n / done, and so on. A stage is one loop around an unrolled small transform.
Many signals go through all the stages slab by slab, which threads share.
"""

from __future__ import annotations

import cmath
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autobit.bits import bits_of_real_part, is_conjugated
from autobit.core.layout import CACHE_LINE, Array, Shape, dense_strides
from autobit.core.symbols import is_symbolic, sample_of
from autobit.ir.builders import Statements, apply, contract, copy, fill, like
from autobit.ir.scalar.expression import Complex, NotLowered, fma
from autobit.ir.statements import (
    Apply,
    Buffer,
    Call,
    Ref,
    Repeat,
    Statement,
    constant_table,
    temporary,
)

_LARGEST_RADIX = 16
_FEWEST_SIGNALS = 8
_LONGEST_BY_MATRIX = 128
_MOST_TURNED = 1 << 15
_LANES, _SLAB_BYTES, _LONGEST_IN_A_SLAB = 16, 1 << 14, 2048


@functools.cache
def _radices(length: int) -> Shape:
    """The fewest factors, as even as they can be; none if there is a large prime."""
    if length <= _LARGEST_RADIX:
        return (length,)
    divisors = [n for n in range(2, _LARGEST_RADIX + 1) if length % n == 0]
    choices = [(n, *rest) for n in divisors if (rest := _radices(length // n))]
    return min(choices, key=lambda x: (len(x), sum(x)), default=())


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
        return tuple(z if scale == 1 else _scaled(z, scale) for z in results)

    return butterfly


def _others(x: Ref, dim: int) -> list[int]:
    """The dimensions that count signals, outermost first."""
    return sorted(set(range(len(x.shape))) - {dim}, key=lambda n: -x.strides[n])


def _by_rows(x: Ref, dim: int) -> Ref:
    """A complex temporary like `x`, with a row of all the signals for each index of `dim`."""
    dtype = np.result_type(x.dtype, np.complex64)
    strides = list(dense_strides(x.shape, dtype.itemsize, [dim, *_others(x, dim)]))
    # Rows that are a power of two apart would all fall on the same cache sets.
    strides[dim] += CACHE_LINE
    buffer = temporary((x.shape[dim] * strides[dim] // dtype.itemsize,), dtype).buffer
    return Ref(buffer, 0, dtype, x.shape, tuple(strides))


def _stage(out: Ref, x: Ref, done: int, radix: int, sign: int, scale: float) -> Statements:
    """Along the first dimension."""
    rest = range(3, len(x.shape) + 2)
    # Each as (k, j, signals...).
    source, target = x.split(0, done).split(1, radix), out.split(0, radix).split(1, done)
    inputs = [source.sliced(1, p, 1).arranged([0, 2, *rest]) for p in range(radix)]
    outputs = [target.sliced(0, q, 1).arranged([1, 2, *rest]) for q in range(radix)]
    if done > 1:
        turns = np.outer(range(done), range(radix)) / (done * radix)
        table = constant_table(np.exp(sign * 2j * np.pi * turns).astype(x.dtype))
        inputs += [
            table.sliced(1, p, 1).arranged([0, *[None] * len(x.shape)]) for p in range(1, radix)
        ]
    reads, writes = (
        tuple(y.broadcast_to(outputs[0].shape) for y in ys) for ys in (inputs, outputs)
    )
    yield Statement(Apply(_butterfly(radix, sign, scale), (x.dtype,) * len(reads)), reads, writes)


def _in_stages(out: Ref, x: Ref, sign: int, scale: float, on_gpu: bool = False) -> Statements:
    """Along the first dimension, into rows. The last dimension is the innermost of the others."""
    width, radices, done = x.shape[-1], _radices(x.shape[0]), 1
    fills_lanes = on_gpu or (
        not is_symbolic(width) and not width % _LANES and x.strides[-1] == out.dtype.itemsize
    )
    if not (fills_lanes and x.dtype == out.dtype):
        yield from copy(rows := _by_rows(x, 0)._replace(bits=x.bits), x)
        x = rows
    for n, radix in enumerate(radices, 1):
        result = out if n == len(radices) else _by_rows(x, 0)
        yield from _stage(result, x, done, radix, sign, scale)
        x, done, scale = result, done * radix, 1.0


def _by_slabs(out: Ref, x: Ref, sign: int, scale: float) -> Statements:
    """`_in_stages` for a few signals at a time, whose stages then stay in the cache."""
    signals = max(_SLAB_BYTES // (x.shape[0] * out.dtype.itemsize), _LANES)
    dim = len(x.shape) - 1
    while dim > 1 and x.shape[dim] < signals:
        dim, signals = dim - 1, -(-signals // x.shape[dim])
    extent = x.shape[dim]
    height = min(signals + -signals % _LANES * (dim == len(x.shape) - 1), extent)
    for start, count, size in (
        (0, extent // height, height),
        (extent - extent % height, 1, extent % height),
    ):
        if not size:
            continue
        slabs = [y.sliced(dim, start, count * size).split(dim, count) for y in (x, out)]
        inner = [y.arranged([0, *range(dim + 1, len(y.shape))]) for y in slabs]
        source, target = (Buffer(y.layout, given=True).whole for y in inner)
        stacks = tuple([y.arranged([*range(1, dim + 1), None]) for y in slabs])
        parameters = {y.buffer: (n, 0, -1) for n, y in enumerate((source, target))}
        body = [*_in_stages(target, source, sign, scale)]
        yield Statement(Repeat(stacks[0].shape, parameters, set(), body), stacks, stacks[1:])


@functools.lru_cache(maxsize=64)
def _matrix(length: int, sign: int, scale: float, dtype: np.dtype[Any], real: str = "") -> Ref:
    """The transform as (inputs, outputs). If one side is `real`, the other is pairs of parts."""
    bins = np.arange(length // 2 + 1 if real else length)
    turns = np.exp(sign * 2j * np.pi / length * (np.outer(range(length), bins) % length))
    parts = turns.view(float).reshape(*turns.shape, 2)
    parts[abs(parts) < 1e-12] = 0
    if real == "output":
        parts = (parts * _multiplicities(length)[:, None] * [1, -1]).transpose(1, 2, 0)
    return constant_table(np.array((parts if real else turns) * scale, dtype, order="C"))


def _multiplicities(length: int) -> Array:
    """How many frequencies each bin of a half spectrum stands for."""
    return np.where(2 * np.arange(length // 2 + 1) % length, 2.0, 1.0)


def _as_pairs(x: Ref, dim: int) -> Ref:
    """The stored parts of complex numbers, as (other dimensions..., `dim`, 2)."""
    x, real = _last(x, dim), np.finfo(x.dtype).dtype
    shape, strides = (*x.shape, 2), (*x.strides, real.itemsize)
    return Ref(x.buffer, x.offset, real, shape, strides, bits_of_real_part(x.bits))


def _last(x: Ref, dim: int) -> Ref:
    return x.arranged([*(n for n in range(len(x.shape)) if n != dim), dim])


def _times_matrix(out: Ref, x: Ref, matrix: Ref, summed: int = 1) -> Statements:
    """Sum over the last dimensions of `x` and the first of `matrix`."""
    batch, added = len(x.shape) - summed, len(matrix.shape) - summed
    x = x.arranged([*range(batch), *[None] * added, *range(batch, batch + summed)])
    matrix = matrix.arranged([*[None] * batch, *range(summed, summed + added), *range(summed)])
    return contract(out, x, matrix)


def _takes_slabs(x: Ref, dim: int) -> bool:
    is_large = not x.layout.is_symbolic and x.size > _MOST_TURNED
    return is_large and x.shape[dim] <= _LONGEST_IN_A_SLAB


def _along(x: Ref, dim: int, sign: int, scale: float, on_gpu: bool) -> Statements:
    """Returns the complex transform of `x` along one dimension."""
    length, dtype = x.shape[dim], np.result_type(x.dtype, np.complex64)
    if x.size // length >= _FEWEST_SIGNALS and _radices(length):
        result, order = _by_rows(x, dim), [dim, *(n for n in _others(x, dim) if x.shape[n] != 1)]
        arguments = result.arranged(order), x.arranged(order), sign, scale
        is_by_slabs = _takes_slabs(x, dim) and not on_gpu
        yield from _by_slabs(*arguments) if is_by_slabs else _in_stages(*arguments, on_gpu)
        return result
    if length > 2 * _LONGEST_BY_MATRIX:
        raise NotLowered(
            f"long signals that are few, or have a prime factor above {_LARGEST_RADIX}"
        )
    given, result = temporary(x.shape, dtype), temporary(x.shape, dtype)
    yield from copy(given, x)
    matrix = _matrix(length, sign, scale, dtype)
    yield from _times_matrix(_last(result, dim), _last(given, dim), matrix)
    return result


def _along_each(call: Call, x: Ref, dims: Shape, sign: int) -> Statements:
    for dim in sorted(dims, reverse=True):
        if x.shape[dim] > 1:
            scale = x.shape[dim] ** (-call.params["shrink"] / 2)
            x = yield from _along(x, dim, sign, scale, call.is_on_gpu)
    return x


def _operand(call: Call) -> Ref:
    if not call.operands[0].size:
        raise NotLowered("an empty tensor")
    (x,), (dim, *others) = call.operands, call.params["dims"] or (0, 0)
    # Turning the signals into the lanes and back then costs more than the transform.
    is_along_rows = not others and x.strides[dim] == x.dtype.itemsize
    is_long = is_along_rows and x.shape[dim] > _LONGEST_BY_MATRIX
    if is_long and sample_of(x.size) > _MOST_TURNED and not _takes_slabs(x, dim):
        raise NotLowered("long rows that do not fit the cache")
    return x


def complex_to_complex(call: Call) -> Statements:
    sign, params = 1 if call.params["inverse"] else -1, call.params
    result = yield from _along_each(call, _operand(call), params["dims"], sign)
    yield from copy(call.results[0], result)


def real_to_complex(call: Call) -> Statements:
    x, (out,), (*others, dim) = _operand(call), call.results, call.params["dims"]
    length, shrink = x.shape[dim], call.params["shrink"]
    if length <= _LONGEST_BY_MATRIX:
        half = like(out) if others else out
        matrix = _matrix(length, -1, length ** (-shrink / 2), x.dtype, "input")
        yield from _times_matrix(_as_pairs(half, dim), _last(x, dim), matrix)
    else:
        half = (yield from _along_each(call, x, (dim,), -1)).with_size(dim, out.shape[dim])
    if half is not out:
        yield from copy(out, (yield from _along_each(call, half, tuple(others), -1)))


def complex_to_real(call: Call) -> Statements:
    (out,), (*others, dim), shrink = call.results, call.params["dims"], call.params["shrink"]
    half, length = (
        (yield from _along_each(call, _operand(call), tuple(others), 1)),
        out.shape[dim],
    )
    if half.dtype.kind != "c":
        given, half = half, temporary(half.shape, np.result_type(half.dtype, np.complex64))
        yield from copy(half, given)
    if length <= _LONGEST_BY_MATRIX:
        # The real part is the same if the spectrum and the turns are both conjugated.
        sign = -1 if is_conjugated(half.bits) else 1
        matrix = _matrix(length, sign, length ** (-shrink / 2), out.dtype, "output")
        yield from _times_matrix(_last(out, dim), _as_pairs(half, dim), matrix, 2)
        return
    # The real part of the transform of the half spectrum, with each bin counted for its twin too.
    whole, bins = temporary(out.shape, half.dtype), half.shape[dim]
    counts = constant_table(_multiplicities(length).astype(out.dtype))
    yield from apply(_last(whole.with_size(dim, bins), dim), _scaled, [_last(half, dim), counts])
    yield from fill(whole.sliced(dim, bins, length - bins), 0)
    yield from copy(out, (yield from _along_each(call, whole, (dim,), 1)))


def _scaled(z: Any, factor: Any) -> Complex:
    return Complex(z.real * factor, z.imag * factor)
