"""Limit gradients in place, between `backward` and the optimizer's step."""

from __future__ import annotations

import math
import types
import warnings
from collections.abc import Iterable
from typing import Any

from autobit.core.base import layout_of
from autobit.core.deferring import deferrable
from autobit.core.grad_mode import no_grad
from autobit.ops.copies.joining import stack
from autobit.ops.creation.filled import zeros
from autobit.ops.reductions.sums import narrowed, widened
from autobit.tensor import Tensor

__all__ = [
    "clip_grad_norm",
    "clip_grad_norm_",
    "clip_grad_value_",
    "clip_grads_with_norm_",
    "get_total_norm",
]

Tensors = Tensor | Iterable[Tensor]


def _listed(op: str, tensors: Tensors) -> list[Tensor]:
    listed = [tensors] if isinstance(tensors, Tensor) else list(tensors)
    if isinstance(tensors, types.GeneratorType) and not listed:
        warnings.warn(f"{op}: the generator is empty or used up; pass a fresh one", stacklevel=4)
    for tensor in listed:
        layout_of(op, tensor)
    return listed


def _grads_of(op: str, parameters: Tensors) -> list[Tensor]:
    return [grad for p in _listed(op, parameters) if (grad := p.grad) is not None]


@no_grad()
def _total_norm(tensors: list[Tensor], order: float, error_if_nonfinite: bool) -> Tensor:
    """In single precision at least, since that of float16 gradients seldom fits their dtype."""
    norms = [widened(tensor).norm(order) for tensor in tensors if tensor.numel()]
    if not norms:
        return zeros((), device=tensors[0].device if tensors else None)
    total = stack(norms).norm(order)
    if error_if_nonfinite and not total.is_meta and not math.isfinite(value := total.item()):
        raise RuntimeError(
            f"the total norm of order {order} is {value}, which is non-finite and cannot be "
            "clipped; pass error_if_nonfinite=False to scale the gradients by it anyway"
        )
    return total


def _as_returned(total: Tensor, tensors: list[Tensor]) -> Tensor:
    return narrowed(total, tensors[0]) if len({x._dtype for x in tensors}) == 1 else total


def get_total_norm(
    tensors: Tensors,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """The norm of all the elements taken as one vector. `foreach` is a hint without effect."""
    listed = [tensors] if isinstance(tensors, Tensor) else list(tensors)
    return _as_returned(_total_norm(listed, float(norm_type), error_if_nonfinite), listed)


@no_grad()
def clip_grads_with_norm_(
    parameters: Tensors, max_norm: float, total_norm: Tensor, foreach: bool | None = None
) -> None:
    """Scale the gradients by `max_norm / total_norm`, unless that is more than 1."""
    _scale(_grads_of("clip_grads_with_norm_", parameters), max_norm, total_norm)


def _scale(grads: list[Tensor], max_norm: float, total_norm: Tensor) -> None:
    factor = (max_norm / (widened(total_norm) + 1e-6)).clamp_max(1)
    for grad in grads:
        grad.mul_(factor)


@deferrable
@no_grad()
def _clip(grads: list[Tensor], max_norm: float, order: float, error_if_nonfinite: bool) -> Tensor:
    total = _total_norm(grads, order, error_if_nonfinite)
    _scale(grads, max_norm, total)
    return _as_returned(total, grads)


def clip_grad_norm_(
    parameters: Tensors,
    max_norm: float,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Scale the gradients so that their joint norm is at most `max_norm`; return the old norm."""
    grads = _grads_of("clip_grad_norm_", parameters)
    return _clip(grads, max_norm, float(norm_type), error_if_nonfinite)


def clip_grad_norm(parameters: Tensors, max_norm: float, *args: Any, **kwargs: Any) -> Tensor:
    """The deprecated name of `clip_grad_norm_`."""
    warnings.warn("clip_grad_norm is deprecated; call clip_grad_norm_", FutureWarning, stacklevel=2)
    return clip_grad_norm_(parameters, max_norm, *args, **kwargs)


@no_grad()
def clip_grad_value_(parameters: Tensors, clip_value: float, foreach: bool | None = None) -> None:
    """Clamp the gradients to [-clip_value, clip_value]; each part of a complex one by itself."""
    for grad in _grads_of("clip_grad_value_", parameters):
        for part in (grad.real, grad.imag) if grad.is_complex() else (grad,):
            part.clamp_(-clip_value, clip_value)
