"""Convolution and its two transposes, as matrix products with columns of gathered windows.

`x` is (sample, channel, *input), `weight` is (filter, channel of its group, *kernel) and `y` is
(sample, filter, *output). Nothing here conjugates.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from autobit.core.layout import Array, Layout, Shape, allocate
from autobit.targets.numpy.blas import product
from autobit.targets.numpy.sliding import Runs, Window, loops, planes_of, ranges, tiled_runs

# The columns of one block should stay in the second-level cache between the gather and the product,
_BLOCK_BYTES = 256 * 1024
# but the product must be wide enough to repay packing the weights.
_FEWEST_COLUMNS = 512


def _blocks(x: Array, window: Window) -> Iterator[tuple[slice, Runs, Array]]:
    """Samples, their positions, and scratch for columns (channel, tap, sample, position)."""
    batch, channels = x.shape[:2]
    height = channels * window.taps
    width = max(_BLOCK_BYTES // (height * x.itemsize), _FEWEST_COLUMNS)
    scratch = allocate((height * min(width, batch * window.positions),), x.dtype)
    for start, stop in ranges(batch, width // window.positions):
        for tile in tiled_runs(window, width):
            shape = channels, window.taps, stop - start, tile.positions.stop - tile.positions.start
            yield slice(start, stop), tile, scratch[: math.prod(shape)].reshape(shape)


def _gathered(x: Array, window: Window) -> Iterator[tuple[slice, slice, Array]]:
    planes, step = planes_of(x, x.shape[:2], window.input), np.uint64(window.stride[-1])
    gather = loops(x).gather_columns
    for samples, tile, columns in _blocks(x, window):
        gather(planes[samples], tile.runs, tile.holes, step, columns)
        yield samples, tile.positions, columns


def _matrices(block: Array, groups: int) -> Array:
    """A block (..., sample, position) as one matrix for each group."""
    return block.reshape(groups, -1, block.shape[-2] * block.shape[-1])


def _by_filter(y: Array) -> Array:
    """(filter, sample, position), which is a view if `y` is contiguous."""
    return np.ascontiguousarray(y).reshape(*y.shape[:2], -1).swapaxes(0, 1)


def _filters(weight: Array, groups: int) -> Array:
    return np.ascontiguousarray(weight).reshape(groups, len(weight) // groups, -1)


def _zeros(shape: tuple[int, ...], like: Array) -> Array:
    zeros = allocate(shape, like.dtype)
    zeros.fill(0)
    return zeros


def output_shape(x: Array | Layout, weight: Array | Layout, window: Window, groups: int) -> Shape:
    return (x.shape[0], weight.shape[0], *window.output)


def input_shape(y: Array | Layout, weight: Array | Layout, window: Window, groups: int) -> Shape:
    return (y.shape[0], weight.shape[1] * groups, *window.input)


def weight_shape(y: Array | Layout, x: Array | Layout, window: Window, groups: int) -> Shape:
    return (y.shape[1], x.shape[1] // groups, *window.kernel)


def convolve(x: Array, weight: Array, *, window: Window, groups: int) -> Array:
    shape = output_shape(x, weight, window, groups)
    if not x.size:
        return _zeros(shape, x)
    y = allocate(shape, x.dtype)
    filters, results = _filters(weight, groups), _by_filter(y)
    for samples, positions, columns in _gathered(x, window):
        block = results[:, samples, positions]
        block[...] = product(filters, _matrices(columns, groups)).reshape(block.shape)
    return y


def transpose_for_input(y: Array, weight: Array, *, window: Window, groups: int) -> Array:
    x = _zeros(input_shape(y, weight, window, groups), y)
    if not x.size:
        return x
    planes, step = planes_of(x, x.shape[:2], window.input), np.uint64(window.stride[-1])
    filters, results = _filters(weight, groups).swapaxes(1, 2), _by_filter(y)
    # With one filter in a group the product is an outer one, for which matmul is slow.
    multiply = np.multiply if len(weight) == groups else product
    scatter = loops(x).scatter_columns
    for samples, tile, columns in _blocks(x, window):
        block = results[:, samples, tile.positions]
        multiply(filters, _matrices(block, groups), _matrices(columns, groups))
        scatter(columns, tile.runs, tile.holes, step, planes[samples])
    return x


def transpose_for_weight(y: Array, x: Array, *, window: Window, groups: int) -> Array:
    weight = _zeros(weight_shape(y, x, window, groups), x)
    if not x.size:
        return weight
    filters, results = _filters(weight, groups), _by_filter(y)
    # Under `vmap` each sample is a group, and the columns of them all would leave the cache.
    channels, outputs = x.shape[1] // groups, len(weight) // groups
    group_bytes = channels * window.taps * window.positions * x.itemsize
    for first, end in ranges(groups, _BLOCK_BYTES // group_bytes if len(x) == 1 else groups):
        count, own = end - first, results[first * outputs : end * outputs]
        for samples, positions, columns in _gathered(
            x[:, first * channels : end * channels], window
        ):
            block, taps = _matrices(own[:, samples, positions], count), _matrices(columns, count)
            filters[first:end] += product(block, taps.swapaxes(1, 2))
    return weight
