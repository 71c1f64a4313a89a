"""What the distributions share."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from autobit.core import dtypes
from autobit.core.deferring import deferrable
from autobit.core.grad_mode import enable_grad
from autobit.core.promotion import NUMBER_TYPES
from autobit.ops.copies.joining import broadcast_tensors
from autobit.ops.creation.filled import scalar_tensor
from autobit.ops.indexing.index_sets import tril_indices
from autobit.ops.pointwise.double_precision import doubled, rounded_to
from autobit.ops.random.from_shapes import rand, randn
from autobit.tensor import Tensor

__all__ = [
    "broadcast_all",
    "clamp_probs",
    "lazy_property",
    "logits_to_probs",
    "probs_to_logits",
    "tril_matrix_to_vec",
    "vec_to_tril_matrix",
]

euler_constant = 0.5772156649015329


class lazy_property:
    """An attribute that is computed on first use, on the tape even if that is inside `no_grad`."""

    def __init__(self, wrapped: Callable[[Any], Any]) -> None:
        self.wrapped = wrapped
        functools.update_wrapper(self, wrapped)  # type: ignore[arg-type]

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self
        with enable_grad():
            value = vars(instance)[self.wrapped.__name__] = self.wrapped(instance)
        return value


class _Derived:
    def __init__(self, wrapped: Callable[[Any], Any]) -> None:
        self.wrapped, self.__doc__ = wrapped, wrapped.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else self.wrapped(instance)


def derived(method: Callable[[Any], Any]) -> Any:
    """Like `property`, but a subclass or a pickle may give the instance a value of its own."""
    return _Derived(method)


def broadcast_all(*values: Tensor | float) -> tuple[Tensor, ...]:
    """Tensors of one shape. Numbers take the dtype of the first floating-point tensor."""
    for value in values:
        if not isinstance(value, (Tensor, *NUMBER_TYPES)):
            raise ValueError(
                f"broadcast_all: got a {type(value).__name__}; pass tensors or numbers"
            )
    floats = (x.dtype for x in values if isinstance(x, Tensor) and dtypes.is_inexact(x.dtype))
    dtype = next(floats, None)
    device = next((x.device for x in values if isinstance(x, Tensor)), None)
    return broadcast_tensors(
        *[
            x if isinstance(x, Tensor) else scalar_tensor(x, dtype=dtype, device=device)
            for x in values
        ]
    )


def clamp_probs(probs: Tensor) -> Tensor:
    """Probabilities kept one rounding step away from 0 and 1."""
    eps = dtypes.finfo(probs.dtype).eps
    return probs.clamp(eps, 1 - eps)


def logits_to_probs(logits: Tensor, is_binary: bool = False) -> Tensor:
    """Probabilities from log odds if `is_binary`, else from log weights in the last dimension."""
    return logits.sigmoid() if is_binary else logits.softmax(-1)


@deferrable
def probs_to_logits(probs: Tensor, is_binary: bool = False) -> Tensor:
    """The inverse of `logits_to_probs`, kept finite."""
    probs = clamp_probs(probs)
    return probs.log() - (-probs).log1p() if is_binary else probs.log()


def log_of(x: Tensor) -> Tensor:
    """The logarithm, whose -inf at 0 can be masked without leaving NaN in the gradient."""
    return x.where(x != 0, 1).log().masked_fill(x == 0, -math.inf)


@deferrable
def shares_of(weights: Tensor) -> Tensor:
    """Each weight over the total of its last dimension, which need not fit their dtype."""
    wide = doubled(weights)
    return rounded_to(wide / wide.sum(-1, keepdim=True), weights.dtype)


def check_one_given(op: str, **choices: object) -> None:
    if sum(given is not None for given in choices.values()) != 1:
        raise ValueError(f"{op}: pass exactly one of {', '.join(choices)}")


def _sum_rightmost(value: Tensor, dim: int) -> Tensor:
    """The sum over the last `dim` dimensions."""
    return value.sum(tuple(range(-dim, 0))) if dim else value


def _standard_normal(shape: Sequence[int], dtype: dtypes.dtype, device: Any) -> Tensor:
    return randn(shape, dtype=dtype, device=device)


def uniform_like(parameter: Tensor, shape: Sequence[int]) -> Tensor:
    """Numbers in [0, 1) of this shape, with the dtype and device of a parameter."""
    return rand(shape, dtype=parameter.dtype, device=parameter.device)


def log_beta(a: Tensor, b: Tensor | float) -> Tensor:
    """The logarithm of the beta function. Its terms are far larger than their sum."""
    first, second = broadcast_all(doubled(a), doubled(b))
    return rounded_to(first.lgamma() + second.lgamma() - (first + second).lgamma(), a.dtype)


def _triangle(op: str, side: int, diag: int, device: Any) -> tuple[Tensor, ...]:
    if not -side <= diag < side:
        raise ValueError(f"{op}: diag is {diag}; pass one from {-side} to {side - 1}")
    return tril_indices(side, side, diag, device=device).unbind()


def tril_matrix_to_vec(mat: Tensor, diag: int = 0) -> Tensor:
    """The elements of square matrices on and below the diagonal `diag`, row by row."""
    rows, columns = _triangle("tril_matrix_to_vec", mat.shape[-1], diag, mat.device)
    return mat[..., rows, columns]


def vec_to_tril_matrix(vec: Tensor, diag: int = 0) -> Tensor:
    """The inverse of `tril_matrix_to_vec`, with zeros above the diagonal `diag`."""
    # The triangle that reaches that diagonal has a side of `reach`; two tips of it may lie outside.
    count, above = vec.shape[-1], max(diag, 0)
    whole = count + above * (above + 1)
    reach = math.isqrt(2 * whole)
    if reach * (reach + 1) != 2 * whole:
        raise ValueError(
            f"vec_to_tril_matrix: got {count} elements; pass as many as a square matrix has on "
            f"and below the diagonal {diag}"
        )
    side = reach - diag
    rows, columns = _triangle("vec_to_tril_matrix", side, diag, vec.device)
    matrix = vec.new_zeros((*vec.shape[:-1], side, side))
    matrix[..., rows, columns] = vec
    return matrix


def strictly_inside(fraction: Tensor) -> Tensor:
    """Like `clamp_probs`, but small values keep their precision."""
    limits = dtypes.finfo(fraction.dtype)
    return fraction.clamp(limits.tiny, 1 - limits.eps)
