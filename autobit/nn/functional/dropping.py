"""Dropout."""

from __future__ import annotations

import numpy as np

from autobit.core import dtypes
from autobit.core.base import layout_of
from autobit.core.deferring import deferrable
from autobit.core.events import warn
from autobit.nn.functional.rectifiers import SELU_ALPHA, SELU_SCALE
from autobit.ops.copies.writes import InPlace, Out, compute, deliver
from autobit.ops.pointwise.kind import ANY, Pointwise
from autobit.ops.random.generator import generator_or_default
from autobit.ops.random.primitives import KEPT
from autobit.tape.nodes import next_turn
from autobit.tensor import Tensor

__all__ = [
    "alpha_dropout",
    "dropout",
    "dropout1d",
    "dropout2d",
    "dropout3d",
    "feature_alpha_dropout",
]

DROPOUT: Pointwise = Pointwise(
    "dropout",
    lambda x, keep, scale: np.where(keep != 0, x * scale.real, 0),
    ANY,
    lambda grad, keep, scale: DROPOUT(grad, keep, scale),
    None,
    None,
)


def check_probability(op: str, p: float) -> None:
    if not 0 <= p <= 1:
        raise ValueError(f"{op}: the dropout probability is {p}; pass one between 0 and 1")


def _draw_mask(op: str, input: Tensor, p: float, training: bool, dims: int | None) -> Tensor | None:
    """What to keep, drawn over the first `dims` dimensions or all; None if nothing is dropped."""
    layout = layout_of(op, input)
    shape, order = layout.shape, layout.order
    check_probability(op, p)
    if not (training and p):
        return None
    if not dtypes.is_inexact(input._dtype):
        raise RuntimeError(f"{op}: cannot scale {input._dtype}; convert it with .float()")
    if dims is not None:
        if len(shape) < dims:
            raise RuntimeError(f"{op}: got shape {list(shape)}; pass a batch (N, C, ...)")
        shape, order = shape[:dims] + (1,) * (len(shape) - dims), None
    return KEPT(
        float(p),
        shape=shape,
        dtype=dtypes.bool,
        order=order,
        generator=generator_or_default(op, None, layout.device),
        device=layout.device,
    )


def _destination(op: str, input: Tensor, inplace: bool) -> Out:
    return InPlace(op, input, next_turn()) if inplace else None


def _drop(
    op: str, input: Tensor, p: float, training: bool, inplace: bool, dims: int | None
) -> Tensor:
    keep = _draw_mask(op, input, p, training, dims)
    if keep is None:
        return input
    scale = 1 / (1 - float(p)) if p < 1 else 0.0
    return compute(DROPOUT, _destination(op, input, inplace), input, keep, scale)


@deferrable
def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Zero each element with probability `p`, and scale the others by `1 / (1 - p)`.

    The two parts of a complex value are kept or dropped together.
    """
    return _drop("dropout", input, p, training, inplace, None)


def dropout1d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """`dropout` of whole channels of ([N,] C, L)."""
    ndim = layout_of("dropout1d", input).ndim
    if ndim not in (2, 3):
        raise RuntimeError(f"dropout1d: got shape {list(input.shape)}; pass 2D or 3D input")
    return _drop("dropout1d", input, p, training, inplace, ndim - 1)


def _warn_unless(op: str, input: Tensor, ndims: tuple[int, ...], expected: str) -> None:
    if layout_of(op, input).ndim not in ndims:
        warn(
            f"{op}: got shape {list(input.shape)}, not {expected}; use the dropout that has the "
            "input's number of spatial dimensions"
        )


def dropout2d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """`dropout` of whole channels of (N, C, H, W). A 3D input is read as (N, C, L)."""
    _warn_unless("dropout2d", input, (4,), "(N, C, H, W)")
    return _drop("dropout2d", input, p, training, inplace, 2)


def dropout3d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """`dropout` of whole channels of ([N,] C, D, H, W)."""
    _warn_unless("dropout3d", input, (4, 5), "([N,] C, D, H, W)")
    return _drop("dropout3d", input, p, training, inplace, 2 if input._layout.ndim == 5 else 1)


def _saturate(
    op: str, input: Tensor, p: float, training: bool, inplace: bool, dims: int | None
) -> Tensor:
    keep = _draw_mask(op, input, p, training, dims)
    if keep is None:
        return input
    out, floor = _destination(op, input, inplace), -SELU_ALPHA * SELU_SCALE
    # The scale and the shift restore a mean of 0 and a variance of 1.
    scale = ((1 - p) * (1 + p * floor**2)) ** -0.5 if p < 1 else 0.0
    return deliver(op, (input.where(keep, floor) - p * floor) * scale, out)


def alpha_dropout(
    input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False
) -> Tensor:
    """Set each element to `selu(-inf)` with probability `p`, keeping mean 0 and variance 1."""
    return _saturate("alpha_dropout", input, p, training, inplace, None)


def feature_alpha_dropout(
    input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False
) -> Tensor:
    """`alpha_dropout` of whole channels of (N, C, ...)."""
    return _saturate("feature_alpha_dropout", input, p, training, inplace, 2)
