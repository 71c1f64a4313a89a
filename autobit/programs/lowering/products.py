"""Matrix products and convolutions, as contractions."""

from __future__ import annotations

import math

import numpy as np

from autobit.core.layout import Shape
from autobit.core.symbols import sample_of
from autobit.ir.builders import Statements, contract, copy, fill, fold
from autobit.ir.scalar.expression import NotLowered
from autobit.ir.statements import Call, Ref, temporary
from autobit.targets.numpy.sliding import Window

# From this size in every dimension, BLAS's blocking in several levels wins.
_HUGE = 2048
_FEWEST_COLUMNS, _MANY_TAPS, _MANY_CHANNELS = 3, 32, 16
# The eager kernels never store padding, of which a wide stride or dilation can skip any amount.
_MOST_GROWTH, _SMALL_PLANE = 64, 1 << 16


def _check_generated(call: Call) -> None:
    refs = (*call.operands, *call.results)
    if refs[0].dtype.kind not in "fc":
        raise NotLowered(str(refs[0].dtype))
    if not all(ref.size for ref in refs):
        raise NotLowered("an empty operand")


def matmul(call: Call) -> Statements:
    (a, b), (out,) = call.operands, call.results
    is_whole = a.dtype.kind in "iu" and out.size
    if not is_whole:
        _check_generated(call)
    (height, depth), width = a.shape[-2:], b.shape[-1]
    if min(map(sample_of, (height, depth, width))) >= _HUGE:
        raise NotLowered("a product that is large enough for BLAS")
    batch = len(out.shape) - 2

    def spread(x: Ref, *last: int | None) -> Ref:
        own = len(x.shape) - 2
        ends = [dim if dim is None else own + dim for dim in last]
        return x.arranged([*[None] * (batch - own), *range(own), *ends])

    # Both as (batch..., rows, columns, depth).
    left, right = spread(a, 0, None, 1), spread(b, None, 1, 0)
    along_depth = left.strides[-1] == right.strides[-1] == a.dtype.itemsize
    is_tiny = all(type(n) is int and n < _FEWEST_COLUMNS for n in (height, width))
    # Stacked vectors that all meet one matrix are the rows of a second one.
    is_shared = any(
        n > 1 and 0 in (x, y)
        for n, x, y in zip(
            out.shape[:-2], *(z.broadcast_to(out.shape + (depth,)).strides for z in (left, right))
        )
    )
    if is_whole or is_tiny or (1 in (height, width) and along_depth and not is_shared):
        total = out.arranged([*range(batch + 2), None])
        yield from fold(total, np.add, np.multiply, [left, right], (*out.shape, depth))
        return
    yield from contract(out, left, right, call.uses)


def _placed(x: Ref, sizes: Shape, before: Shape) -> Statements:
    """Returns planes of `sizes` with the elements of `x` from `before` on, and zeros around."""
    if x.shape[2:] == sizes and not any(before):
        return x
    if math.prod(sizes) > _MOST_GROWTH * math.prod(x.shape[2:]) + _SMALL_PLANE:
        raise NotLowered("planes that are nearly all padding")
    whole = inside = temporary(x.shape[:2] + sizes, x.dtype)
    for dim, (size, start) in enumerate(zip(sizes, before), 2):
        first = max(0, -start)
        count = max(0, min(x.shape[dim], size - start) - first)
        x, inside = x.sliced(dim, first, count), inside.sliced(dim, start + first, count)
    yield from fill(whole, 0)
    yield from copy(inside, x)
    return whole


def _windows(x: Ref, positions: Shape, kernel: Shape, stride: Shape, dilation: Shape) -> Ref:
    """`x` as (samples, channels, positions..., taps...)."""
    strides = [s * step for steps in (stride, dilation) for s, step in zip(x.strides[2:], steps)]
    return x._replace(shape=x.shape[:2] + positions + kernel, strides=(*x.strides[:2], *strides))


def _reach(positions: Shape, kernel: Shape, stride: Shape, dilation: Shape) -> Shape:
    return tuple(
        (n - 1) * s + (k - 1) * d + 1 for n, k, s, d in zip(positions, kernel, stride, dilation)
    )


def windows_of(x: Ref, window: Window) -> Statements:
    """Returns what each tap reads at each position, with zeros in the padding."""
    path = window.output, window.kernel, window.stride, window.dilation
    sizes = tuple(map(max, _reach(*path), window.input))
    padded = yield from _placed(x, sizes, window.padding)
    return _windows(padded, *path)


def _slide(out: Ref, filters: Ref, windows: Ref, groups: int) -> Statements:
    """Filters (groups, outputs, inputs, taps...) on windows."""
    rank = len(out.shape) - 2
    taps, absent = range(3, 3 + rank), [None] * rank
    left = filters.arranged([None, 0, 1, *absent, 2, *taps])
    right = windows.split(1, groups).arranged([0, 1, None, *taps, 2, *(n + rank for n in taps)])
    return contract(out.split(1, groups), left, right)


def convolution(call: Call) -> Statements:
    _check_generated(call)
    (x, weight), groups = call.operands, call.params["groups"]
    windows = yield from windows_of(x, call.params["window"])
    yield from _slide(call.results[0], weight.split(0, groups), windows, groups)


def convolution_input(call: Call) -> Statements:
    """The flipped filters slide over the gradient, once for each phase of the stride.

    The inputs of one phase lie a stride apart, and the same few taps reach them all.
    """
    _check_generated(call)
    (y, weight), window, groups = call.operands, call.params["window"], call.params["groups"]
    is_long = sample_of(window.taps) > _MANY_TAPS and sample_of(y.size) > _SMALL_PLANE
    if is_long and weight.shape[1] < _FEWEST_COLUMNS <= weight.shape[0] // groups:
        raise NotLowered("long filters into few channels, which fill no tile")
    rank, axes = len(window.input), list(zip(*window))
    before = tuple(((k - 1) * d - p) // s for _, k, s, p, d, _ in axes)
    sizes = tuple(max(b + (n - 1 + p) // s + 1, 1) for b, (n, _, s, p, *_) in zip(before, axes))
    padded = yield from _placed(y, sizes, before)
    dilation = tuple(d // math.gcd(s, d) for s, d in zip(window.stride, window.dilation))
    (result,) = (whole,) = call.results
    if math.prod(window.stride) > 1 and sample_of(weight.shape[1]) >= _MANY_CHANNELS:
        # A phase leaves gaps between its positions, but none between its channels.
        whole = temporary(result.shape, result.dtype, [0, *range(2, 2 + rank), 1])
    for phases in np.ndindex(*map(min, window.stride, window.input)):
        out, filters, seen = whole, weight, padded
        for dim, (phase, zeros, (n, k, s, p, d, _)) in enumerate(zip(phases, before, axes), 2):
            taps = [tap for tap in range(k) if (phase + p - tap * d) % s == 0]
            out, last = out.sliced(dim, phase, (n - phase + s - 1) // s, s), max(taps, default=0)
            filters = filters.sliced(dim, last, len(taps), -s // math.gcd(s, d))
            seen = seen.sliced(dim, zeros + (phase + p - last * d) // s, out.shape[dim])
        if filters.size:
            windows = _windows(seen, out.shape[2:], filters.shape[2:], (1,) * rank, dilation)
            filters = filters.split(0, groups).arranged([0, 2, 1, *range(3, 3 + rank)])
            yield from _slide(out, filters, windows, groups)
        else:
            yield from fill(out, 0)
    if whole is not result:
        yield from copy(result, whole)


def convolution_weight(call: Call) -> Statements:
    _check_generated(call)
    (y, x), window, groups = call.operands, call.params["window"], call.params["groups"]
    out, rank = call.results[0].split(0, groups), len(window.input)
    places, absent = range(3, 3 + rank), [None] * rank
    windows = (yield from windows_of(x, window)).split(1, groups)
    y = y.split(1, groups)
    left = windows.arranged([1, None, 2, *(n + rank for n in places), 0, *places])
    right = y.arranged([1, 2, None, *absent, 0, *places])
    yield from contract(out, left, right)
