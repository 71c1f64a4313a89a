"""Pointwise work that keeps zeros at zero, and its in-place forms."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from autobit.core.base import Number
from autobit.core.modes import current
from autobit.core.promotion import can_cast, result_type
from autobit.core.shapes import broadcasts_to
from autobit.ops.copies.joining import cat
from autobit.sparse.conversion import from_entries, in_layout, without_repeats
from autobit.sparse.fields import unsupported
from autobit.sparse.patterns import constant, groups_of
from autobit.sparse.tensor import (
    HANDLERS,
    SparseTensor,
    handles,
    pattern_of,
    values_at,
    with_values,
)
from autobit.tensor import Tensor

_LINEAR = "conj conj_physical detach neg negative positive resolve_conj resolve_neg"
_KEEP_ZERO = """
    abs absolute angle arcsin arcsinh arctan arctanh asin asinh atan atanh ceil deg2rad erf erfinv
    expm1 fix floor frac isinf isnan isneginf isposinf log1p nan_to_num rad2deg relu round sgn sign
    signbit sin sinh sqrt square tan tanh trunc
"""


def _on_values(name: str, is_linear: bool) -> Callable[..., Tensor]:
    def apply(input: SparseTensor, *args: Any, **kwargs: Any) -> Tensor:
        source = input if is_linear else without_repeats(name, input)
        values = getattr(source._entries, name)(*args, **kwargs)
        if values is input._entries:
            return input
        return with_values(source, values, is_view=name in ("conj", "detach"))

    return apply


def _check_alike(op: str, a: Tensor, b: Tensor) -> None:
    if a.shape != b.shape or a.dense_dim() != b.dense_dim():
        raise RuntimeError(
            f"{op}: got sparse tensors of shapes {list(a.shape)} and {list(b.shape)}, with "
            f"{a.dense_dim()} and {b.dense_dim()} dense dimensions; both must be the same"
        )


def _sum(op: str, input: Any, other: Any, *, alpha: Number = 1) -> Tensor:
    if not (isinstance(input, Tensor) and isinstance(other, Tensor)):
        raise unsupported(op, "the sum of a number and a sparse tensor")
    if not (isinstance(input, SparseTensor) and isinstance(other, SparseTensor)):
        return getattr(input.to_dense(), op)(other.to_dense(), alpha=alpha)
    _check_alike(op, input, other)
    dtype = result_type(input._entries, other._entries)
    input, other = input.to(dtype), other.to(dtype)
    own, others = pattern_of(op, input), pattern_of(op, other)
    if own is others:
        return with_values(input, getattr(input._entries, op)(other._entries, alpha=alpha))
    terms = getattr(other._entries.new_zeros(()), op)(other._entries, alpha=alpha)
    places = np.hstack([own.coordinates, others.coordinates])
    return from_entries(input._kind, places, cat([input._entries, terms]), input._layout.shape)


def _beside(op: str, input: SparseTensor, other: Tensor | Number) -> Any:
    """A number or a dense tensor, as an operand for the values."""
    if not isinstance(other, Tensor) or not other.ndim:
        return other
    if not broadcasts_to(other._layout.shape, input._layout.shape):
        raise RuntimeError(
            f"{op}: shape {list(other.shape)} does not broadcast to the sparse tensor's "
            f"{list(input.shape)}; reshape it, or use .to_dense()"
        )
    return other.expand(input.shape)[pattern_of(op, input).index]


def _ready_to_scale(op: str, input: SparseTensor) -> SparseTensor:
    """Booleans and narrow integers do not add up as their promoted values do."""
    is_inexact = input.is_floating_point() or input.is_complex()
    return input if is_inexact else without_repeats(op, input)


@handles("mul multiply")
def _mul(input: Any, other: Any) -> Tensor:
    if not isinstance(input, SparseTensor):
        input, other = other, input
    input = _ready_to_scale("mul", input)
    if not isinstance(other, SparseTensor):
        return with_values(input, input._entries * _beside("mul", input, other))
    _check_alike("mul", input, other)
    input, other = in_layout("mul", input, input._kind), without_repeats("mul", other)
    own, others = pattern_of("mul", input), pattern_of("mul", other)
    if own is others:
        return with_values(input, input._entries * other._entries)
    group = groups_of(np.hstack([own.coordinates, others.coordinates]), own.shape).of_entry.numpy()
    _, left, right = np.intersect1d(group[: own.count], group[own.count :], True, True)
    values = input._entries[constant(left)] * other._entries[constant(right)]
    return from_entries(input._kind, own.coordinates[:, left], values, input._layout.shape)


@handles("div divide true_divide")
def _div(input: Any, other: Any, *, rounding_mode: str | None = None) -> Tensor:
    if isinstance(other, SparseTensor):
        raise unsupported("div", "a sparse divisor")
    input = without_repeats("div", input) if rounding_mode else _ready_to_scale("div", input)
    divisor = _beside("div", input, other)
    return with_values(input, input._entries.div(divisor, rounding_mode=rounding_mode))


@handles("pow")
def _pow(input: Any, exponent: Any) -> Tensor:
    if not (isinstance(exponent, (int, float)) and exponent > 0):
        raise unsupported("pow", "a sparse tensor with any exponent but a positive number")
    input = without_repeats("pow", input)
    return with_values(input, input._entries**exponent)


def rebind(input: SparseTensor, source: SparseTensor) -> Tensor:
    """Give a tensor the parts of another. One that is to stay a leaf keeps its gradient."""
    old, grad = input._entries, input.grad
    values = source._entries
    if old.requires_grad and not values.requires_grad:
        values = values.detach().requires_grad_()
    values._storage.version = max(values._storage.version, old._storage.version + 1)
    input._entries, input._index_tensors = values, source._index_tensors
    input._kind, input._layout = source._kind, source._layout
    input._pattern, input._coalesced = source._pattern, source._coalesced
    if grad is not None and grad.shape == input.shape and values.is_leaf:
        input.grad = grad.to(input.dtype)
    return input


def overwrite(op: str, input: Tensor, result: Tensor) -> Tensor:
    """Put a result in place: into the values if its entries lie at the same places."""
    if not can_cast(result.dtype, input.dtype) or result.shape != input.shape:
        raise RuntimeError(
            f"{op}: a {result.dtype} result of shape {list(result.shape)} does not fit the "
            f"{input.dtype} tensor of shape {list(input.shape)}; use the form that is not in place"
        )
    if isinstance(input, SparseTensor) != isinstance(result, SparseTensor):
        raise unsupported(op, "writing between a sparse tensor and a dense one")
    if not (isinstance(input, SparseTensor) and isinstance(result, SparseTensor)):
        return input.copy_(result)
    if pattern_of(op, input) is pattern_of(op, result):
        input._entries.copy_(result._entries)
        return input
    if input.requires_grad and (current.recording == input.is_leaf):
        raise RuntimeError(
            f"{op}: this changes the entries of a sparse tensor that requires grad; do that to a "
            "leaf inside no_grad, or use the form that is not in place"
        )
    result = result if result._kind is input._kind else in_layout(op, result, input._kind)
    return rebind(input, result.to(input.dtype).clone())  # type: ignore[arg-type]


def _in_place(name: str) -> Callable[..., Tensor]:
    def write(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        # The tape keeps what the op has read, so that must not be what is then written.
        is_taped = any(getattr(x, "requires_grad", False) for x in (input, *args))
        source = input.clone() if is_taped and current.recording else input
        return overwrite(f"{name}_", input, HANDLERS[name](source, *args, **kwargs))

    return write


@handles("copy_")
def _copy(input: Tensor, other: Tensor, non_blocking: bool = False) -> Tensor:
    return overwrite("copy_", input, other.to(input.dtype))


def _relu(input: SparseTensor, inplace: bool = False) -> Tensor:
    return input.relu_() if inplace else _on_values("relu", False)(input)


@handles("zero_")
def _zero(input: SparseTensor) -> Tensor:
    input._entries.zero_()
    return input


@handles("equal")
def _equal(input: Tensor, other: Tensor) -> bool:
    if not (isinstance(input, SparseTensor) and isinstance(other, SparseTensor)):
        raise unsupported("equal", "a sparse tensor beside a dense one")
    if input.shape != other.shape:
        return False
    patterns = [(pattern_of("equal", x), x.dense_dim()) for x in (input, other)]
    return all(values_at(*at, input).equal(values_at(*at, other)) for at in patterns)


HANDLERS.update({x: _on_values(x, True) for x in _LINEAR.split()})
HANDLERS.update({x: _on_values(x, False) for x in _KEEP_ZERO.split()})
HANDLERS.update(
    __abs__=HANDLERS["abs"],
    __neg__=HANDLERS["neg"],
    __pos__=HANDLERS["positive"],
    __rsub__=lambda input, other: _sum("sub", other, input),
    add=functools.partial(_sum, "add"),
    imag=lambda input: with_values(input, input._entries.imag),
    is_conj=lambda input: input._entries.is_conj(),
    is_neg=lambda input: input._entries.is_neg(),
    real=lambda input: with_values(input, input._entries.real),
    relu=_relu,
    sub=functools.partial(_sum, "sub"),
    subtract=functools.partial(_sum, "sub"),
)
_WRITERS = f"add sub subtract mul multiply div divide true_divide pow neg negative {_KEEP_ZERO}"
HANDLERS.update({f"{x}_": _in_place(x) for x in _WRITERS.split()})
