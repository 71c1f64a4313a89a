"""Margins around a tensor. `nn.functional` exports `pad`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from autobit.core.autocast import in_float32
from autobit.core.base import Number, layout_of
from autobit.core.deferring import deferrable
from autobit.core.device import device
from autobit.core.layout import check_room
from autobit.core.modes import autocasting
from autobit.core.shapes import as_ints
from autobit.ops.copies.joining import channels_last_order
from autobit.ops.copies.writes import assign, check_fits
from autobit.ops.creation.filled import FULL
from autobit.ops.creation.options import as_constant
from autobit.ops.creation.ranges import arange
from autobit.ops.indexing.primitives import pick
from autobit.ops.views.dimensions import SLICE, along

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = ["constant_pad_nd"]

_Margins = dict[int, tuple[int, int]]  # for each padded dimension, the widths before and after


def _margins(input: Tensor, pad: Sequence[int]) -> _Margins:
    ndim, widths = layout_of("pad", input).ndim, as_ints("pad", (pad,))
    if len(widths) % 2 or len(widths) > 2 * ndim:
        raise RuntimeError(
            f"pad: got {len(widths)} widths for shape {list(input.shape)}; pass two for each "
            "padded dimension"
        )
    return {ndim - 1 - n: pair for n, pair in enumerate(zip(widths[::2], widths[1::2]))}


def _pad_constant(input: Tensor, margins: _Margins, value: Number) -> Tensor:
    check_fits("pad", value, input._dtype)
    shape, inside = list(input._layout.shape), [slice(None)] * input._layout.ndim
    kept = _cropped(input, margins)
    for dim, (before, after) in margins.items():
        shape[dim] += before + after
        inside[dim] = slice(max(before, 0), shape[dim] - max(after, 0))
    order = channels_last_order([input])
    result = FULL(value, shape=tuple(shape), dtype=input._dtype, order=order, device=input.device)
    assign("pad", SLICE(result, key=(*inside, ...)), kept)
    return result


def _cropped(input: Tensor, margins: _Margins) -> Tensor:
    """The view without what the negative margins cut off."""
    for dim, (before, after) in margins.items():
        size = input._layout.shape[dim]
        start, stop = max(-before, 0), size - max(-after, 0)
        if start > stop:
            raise RuntimeError(
                f"pad: ({before}, {after}) cuts more than the size {size} of dimension {dim}; "
                "cut less"
            )
        if stop - start < size:
            input = SLICE(input, key=along(dim, slice(start, stop)))
    return input


def _source_positions(mode: str, size: int, before: int, after: int, where: device) -> Tensor:
    """For each position of a padded dimension, the position of the input that it shows."""
    widest = {"reflect": size - 1, "circular": size, "replicate": math.inf}[mode]
    length = size + before + after
    if max(before, after) > widest or length < 0 or (length and not size):
        limit = "" if mode == "replicate" else f" by at most {widest} on each side"
        raise RuntimeError(
            f"pad: cannot {mode}-pad size {size} by ({before}, {after}); pad a dimension that is "
            f"not empty{limit}, and cut no more than it has"
        )
    positions, last = arange(-before, size + after, device=where), size - 1
    if mode == "replicate":
        return positions.clamp(0, last)
    return positions % (size or 1) if mode == "circular" else last - (last - positions.abs()).abs()


@deferrable
def pad(
    input: Tensor, pad: Sequence[int], mode: str = "constant", value: Number | None = None
) -> Tensor:
    """The tensor with margins, given as a pair (before, after) a dimension, from the last one back.

    A negative margin crops. "constant" fills the margins with `value` or zero; "reflect",
    "replicate" and "circular" fill them from the tensor, after one or two leading dimensions.
    """
    margins = _margins(input, pad)
    if mode == "constant":
        return _pad_constant(
            input, margins, 0 if value is None else as_constant("pad", "value", value)
        )
    if mode not in ("reflect", "replicate", "circular"):
        raise NotImplementedError(
            f'pad: mode is {mode!r}; pass "constant", "reflect", "replicate" or "circular"'
        )
    if value:
        raise RuntimeError(f"pad: mode {mode!r} takes no value, got {value}; leave it out")
    if not margins or input._layout.ndim - len(margins) not in (1, 2):
        raise NotImplementedError(
            f"pad: got {list(pad)} for shape {list(input.shape)}; in mode {mode!r}, pad "
            "all the dimensions but the first one or two"
        )
    if mode == "circular":
        # Unlike the other modes, this one fills the margins from what is left after cropping.
        input = _cropped(input, margins)
        margins = {dim: (max(pair[0], 0), max(pair[1], 0)) for dim, pair in margins.items()}
    elif autocasting and (mode, len(margins)) != ("reflect", 3):  # as PyTorch has it
        (input,) = in_float32(input)
    shape = [max(n + sum(margins.get(dim, ())), 0) for dim, n in enumerate(input._layout.shape)]
    check_room("pad", shape, input._layout.itemsize, input.device)
    order = channels_last_order([input])
    for dim, pair in margins.items():
        positions = _source_positions(
            mode, input._layout.shape[dim], pair[0], pair[1], input.device
        )
        input = pick("pad", input, dim, positions, order)
    return input


def constant_pad_nd(input: Tensor, pad: Sequence[int], value: Number = 0) -> Tensor:
    """`nn.functional.pad`, with margins that hold `value`."""
    return _pad_constant(input, _margins(input, pad), value)
