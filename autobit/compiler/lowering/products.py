"""Matrix products and convolutions, as contractions."""

from __future__ import annotations

import numpy as np

from autobit.codegen.expression import NotLowered
from autobit.codegen.loops import merge_dims
from autobit.compiler.graph import Call, Contract, Ref, Statement, temporary
from autobit.compiler.lowering.table import Statements, copy, fill, fold, lowers
from autobit.core.layout import Shape
from autobit.kernels.sliding import Window
from autobit.ops.convolution import CONV, CONV_INPUT, CONV_WEIGHT
from autobit.ops.matmul import MATMUL

# A matrix beyond this many bytes leaves the cache between tiles, and BLAS's blocking wins.
_MOST_MATRIX_BYTES = 1 << 21
_FEWEST_COLUMNS = 3


def _check_generated(call: Call) -> None:
    refs = (*call.operands, *call.results)
    if refs[0].dtype.kind not in "fc" or refs[0].dtype == np.float16:
        raise NotLowered(str(refs[0].dtype))
    if not all(ref.size for ref in refs):
        raise NotLowered("an empty operand")


def _innermost(ref: Ref, dim: int) -> Statements:
    """Returns `ref` with one dimension contiguous, after a copy if need be."""
    if ref.strides[dim] == ref.dtype.itemsize or ref.shape[dim] == 1:
        return ref
    order = [other for other in range(len(ref.shape)) if other != dim]
    packed = temporary(ref.shape, ref.dtype, [*order, dim])._replace(bits=ref.bits)
    yield from copy(packed, ref)
    return packed


def contract(out: Ref, left: Ref, right: Ref, rows: int, columns: int) -> Statements:
    """`out` is the product summed over the operands' further dimensions. Sizes of 1 broadcast."""
    shape, kept = tuple(map(max, left.shape, right.shape)), len(out.shape)
    if shape[columns] < _FEWEST_COLUMNS <= shape[rows]:
        left, right, rows, columns = right, left, columns, rows
    if right.dtype.kind == "c":
        right = yield from _innermost(right, columns)
    left, right = left.broadcast_to(shape), right.broadcast_to(shape)
    depth, *steps = merge_dims(shape[kept:], [left.strides[kept:], right.strides[kept:]], None)
    inputs = [
        x._replace(shape=out.shape + depth, strides=x.strides[:kept] + strides)
        for x, strides in zip((left, right), steps)
    ]
    yield Statement(Contract(rows, columns), tuple(inputs), (out.broadcast_to(out.shape),))


@lowers(MATMUL)
def _matmul(call: Call) -> Statements:
    _check_generated(call)
    (a, b), (out,) = call.operands, call.results
    (height, depth), width = a.shape[-2:], b.shape[-1]
    if min(height, width) > 1 and depth * width * b.dtype.itemsize > _MOST_MATRIX_BYTES:
        raise NotLowered("a product that is large enough for BLAS")
    if len(b.shape) == 2:
        # One matrix serves the whole batch, whose rows may then be one run.
        rows, *steps = merge_dims(out.shape[:-1], [a.strides[:-1], out.strides[:-1]], None)
        a, out = (
            x._replace(shape=rows + x.shape[-1:], strides=strides + x.strides[-1:])
            for x, strides in zip((a, out), steps)
        )
        height = rows[-1]
    batch = len(out.shape) - 2

    def spread(x: Ref, *last: int | None) -> Ref:
        own = len(x.shape) - 2
        ends = [dim if dim is None else own + dim for dim in last]
        return x.arranged([*[None] * (batch - own), *range(own), *ends])

    # Both as (batch..., rows, columns, depth).
    left, right = spread(a, 0, None, 1), spread(b, None, 1, 0)
    along_depth = left.strides[-1] == right.strides[-1] == a.dtype.itemsize
    if max(height, width) < _FEWEST_COLUMNS or (1 in (height, width) and along_depth):
        total = out.arranged([*range(batch + 2), None])
        yield from fold(total, np.add, np.multiply, [left, right], (*out.shape, depth))
        return
    if width >= _FEWEST_COLUMNS and height > 1:
        right = yield from _innermost(right, batch + 1)
    yield from contract(out, left, right, batch, batch + 1)


def _placed(x: Ref, sizes: Shape, before: Shape, steps: Shape) -> Statements:
    """Returns planes of `sizes` with the elements of `x` at `before + i * step`, else zeros."""
    if x.shape[2:] == sizes and not any(before) and max(steps) == 1:
        return x
    whole = inside = temporary(x.shape[:2] + sizes, x.dtype)
    for dim, (size, start, step) in enumerate(zip(sizes, before, steps), 2):
        first = max(0, -(start // step))
        count = max(0, min(x.shape[dim], (size - 1 - start) // step + 1) - first)
        x, inside = (
            x.sliced(dim, first, count),
            inside.sliced(dim, start + first * step, count, step),
        )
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
    padded = yield from _placed(x, sizes, window.padding, (1,) * len(sizes))
    return _windows(padded, *path)


def _slide(out: Ref, filters: Ref, windows: Ref, groups: int) -> Statements:
    """Filters (groups, outputs, inputs, taps...) on windows, with positions in the lanes."""
    rank = len(out.shape) - 2
    taps, absent = range(3, 3 + rank), [None] * rank
    left = filters.arranged([None, 0, 1, *absent, 2, *taps])
    right = windows.split(1, groups).arranged([0, 1, None, *taps, 2, *(n + rank for n in taps)])
    return contract(out.split(1, groups), left, right, 2, 2 + rank)


@lowers(CONV)
def _convolution(call: Call) -> Statements:
    _check_generated(call)
    (x, weight), groups = call.operands, call.params["groups"]
    windows = yield from windows_of(x, call.params["window"])
    yield from _slide(call.results[0], weight.split(0, groups), windows, groups)


@lowers(CONV_INPUT)
def _convolution_input(call: Call) -> Statements:
    """The flipped filters slide over the gradient, which is spread out by the stride."""
    _check_generated(call)
    (y, weight), window, groups = call.operands, call.params["window"], call.params["groups"]
    rank = len(window.input)
    path = window.input, window.kernel, (1,) * rank, window.dilation
    before = [(k - 1) * d - p for k, d, p in zip(window.kernel, window.dilation, window.padding)]
    spread = yield from _placed(y, _reach(*path), tuple(before), window.stride)
    for dim, taps in enumerate(window.kernel, 2):
        weight = weight.sliced(dim, taps - 1, taps, -1)
    filters = weight.split(0, groups).arranged([0, 2, 1, *range(3, 3 + rank)])
    yield from _slide(call.results[0], filters, _windows(spread, *path), groups)


@lowers(CONV_WEIGHT)
def _convolution_weight(call: Call) -> Statements:
    """The output channels go in the lanes, against the input channels or the last taps."""
    _check_generated(call)
    (y, x), window, groups = call.operands, call.params["window"], call.params["groups"]
    out, rank = call.results[0].split(0, groups), len(window.input)
    places, absent = range(3, 3 + rank), [None] * rank
    windows = (yield from windows_of(x, window)).split(1, groups)
    y = yield from _innermost(y.split(1, groups), 2)
    left = windows.arranged([1, None, 2, *(n + rank for n in places), 0, *places])
    right = y.arranged([1, 2, None, *absent, 0, *places])
    rows = 2 if out.shape[2] >= out.shape[-1] else 2 + rank
    yield from contract(out, left, right, rows, 1)
