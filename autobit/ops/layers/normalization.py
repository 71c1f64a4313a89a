"""Batch, layer and RMS normalization: one op, which standardizes over some dimensions.

Note [Statistics are operands]
The mean and the scale, 1 / sqrt(variance + eps), are computed off the tape and passed to the op,
whose rule accounts for how they depend on the input. So the result is not saved, and may be changed
in place. A backward that is itself recorded computes them again, on the tape.

The variance of complex numbers is the mean of |x - mean|^2. Unless `centred`, the mean counts as 0.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from autobit.core import dtypes
from autobit.core.base import TensorBase, layout_of
from autobit.core.deferring import deferrable
from autobit.core.layout import Shape
from autobit.core.loaded_weights import is_loaded_bfloat16, widened_beside
from autobit.core.modes import current, differentiating
from autobit.core.shapes import as_ints
from autobit.dispatch import FusedOp, check_writable
from autobit.ops.copies.writes import assign
from autobit.ops.creation.options import as_constant
from autobit.ops.layers.sliding import format_of
from autobit.ops.pointwise.kind import FLOATING, Pointwise, conjugate
from autobit.ops.reductions.statistics import HALF_GAP
from autobit.ops.reductions.sums import SUM, Reduction, reduced_count, widened
from autobit.ops.views.reshaping import VIEW
from autobit.targets.numpy.wide_folds import double_square

if TYPE_CHECKING:
    from autobit.tensor import Tensor


def _fused(name: str, formula: Callable[..., Any]) -> Callable[..., Tensor]:
    """A formula as one loop; or, where it must be differentiable, as the tensor ops it spells."""
    op = Pointwise(name, formula, FLOATING)
    return lambda *operands: (formula if differentiating() else op)(*operands)


def _conj(z: Any) -> Any:
    return conjugate(z) if isinstance(z, TensorBase) else np.conjugate(z)


def _inverse_root(variance: Any, eps: Any) -> Any:
    shifted = variance + eps
    return shifted.rsqrt() if hasattr(shifted, "rsqrt") else 1 / np.sqrt(shifted)


def _input_gradient(
    grad: Any, weight: Any, x: Any, mean: Any, scale: Any, total: Any, along: Any, share: Any
) -> Any:
    """What is left of the weighted gradient without its parts along 1 and along the result."""
    return (grad * weight - (total + (x - mean) * scale * along.real) * share) * scale


# Always called with `keepdim`.
_SQUARES = Reduction(
    "sum_of_squares", np.add, lambda grad, x: (2 * grad * x).to(x._dtype), term=double_square
)
_scale_for = _fused("inverse_root", _inverse_root)
_affine = _fused("normalize_affine", lambda x, mean, scale, w, b: (x - mean) * scale * w + b)
_along_result = _fused(
    "normalize_projection", lambda grad, x, mean, scale: grad * _conj((x - mean) * scale)
)
_for_input = _fused("normalize_adjoint", _input_gradient)
_BLEND = Pointwise(
    "running_average",
    lambda old, new, momentum, correction: (1 - momentum) * old + momentum * correction * new,
    FLOATING,
)


def _total(x: Tensor, dims: Shape) -> Tensor:
    if reduced_count(x._layout.shape, dims) == 1:
        return x
    return SUM(x, dims=dims, keepdim=True, dtype=x._dtype)


def _statistics(
    x: Tensor, *, dims: Shape, eps: float, centred: bool = True
) -> tuple[Tensor, Tensor, Tensor]:
    """The mean, variance and scale over `dims`, in two passes so that nothing cancels.

    The variance is in double precision, since it may overflow where the scale does not.
    """
    count = reduced_count(x._layout.shape, dims)
    # Summed in double precision, the mean of equal numbers is exact and they standardize to 0.
    wide = dtypes.complex128 if x._dtype.is_complex else dtypes.float64
    if centred:
        mean = (SUM(x, dims=dims, keepdim=True, dtype=wide) / count).to(x._dtype)
        terms, divisor = HALF_GAP(x, mean), count / 4  # a whole distance need not fit
    else:
        mean, terms, divisor = x.new_zeros(1), x, count
    variance = _SQUARES(terms, dims=dims, keepdim=True, dtype=dtypes.float64) / divisor
    return mean, variance, _scale_for(variance, eps).to(x._dtype.to_real())


def _normalize(
    x: Tensor,
    mean: Tensor,
    scale: Tensor,
    weight: Any,
    bias: Any,
    *,
    dims: Shape,
    eps: float,
    centred: bool,
) -> Tensor:
    """`dims` are those that the statistics were taken over: none, if they are constants."""
    return _affine(x, mean, scale, weight, bias)


def _normalize_backward(
    grad: Tensor,
    needs: Sequence[bool],
    x: Tensor,
    mean: Tensor,
    scale: Tensor,
    weight: Any,
    dims: Shape,
    eps: float,
    centred: bool,
) -> list[Tensor | None]:
    if dims and differentiating():
        mean, _, scale = _statistics(x, dims=dims, eps=eps, centred=centred)
    # The engine sums the gradients of the weight and the bias down to their shapes.
    for_input, for_weight, for_bias = None, None, grad
    if not (needs[0] and dims):
        if needs[0]:
            for_input = grad * (scale * conjugate(weight))
        if needs[3]:
            for_weight = _along_result(grad, x, mean, scale)
        return [for_input, None, None, for_weight, for_bias]
    for_weight = _along_result(grad, x, mean, scale)
    if dims[0] == 0 and 1 not in dims and x._layout.ndim > 1:
        # In a batch norm the parameters are constant over `dims`, so one pair of sums serves all.
        for_weight, for_bias = _total(for_weight, dims), _total(for_bias, dims)
    total = _total(for_bias * conjugate(weight), dims) if centred else 0
    along = _total(for_weight * conjugate(weight), dims)
    share = 1 / max(reduced_count(x._layout.shape, dims), 1)
    for_input = _for_input(grad, conjugate(weight), x, mean, scale, total, along, share)
    return [for_input, None, None, for_weight, for_bias]


STATISTICS = FusedOp("normalize_statistics", _statistics, ())
NORMALIZE = FusedOp("normalize", _normalize, joint=_normalize_backward)


def check_operands(op: str, input: Tensor, shape: Shape, **operands: Tensor | None) -> None:
    """Each operand has `shape`, and the input's dtype or its real or widened form."""
    dtype = input._dtype
    if not dtypes.is_inexact(dtype):
        raise NotImplementedError(f"{op}: got {dtype}; convert the input with .float()")
    other = dtypes.float32 if dtype._is_narrow else dtype.to_real()
    for name, operand in operands.items():
        if operand is None:
            continue
        if layout_of(op, operand).shape != shape:
            raise RuntimeError(
                f"{op}: {name} has shape {list(operand.shape)}, which does not fit the input of "
                f"shape {list(input.shape)}; pass one of shape {list(shape)}"
            )
        if operand._dtype not in (dtype, other):
            # The kernels widen a weight or bias themselves. A statistic would be written rounded.
            if name in ("weight", "bias") and widened_beside(input, operand)[1]._dtype is dtype:
                continue
            raise RuntimeError(
                f"{op}: mixed dtype: the input is {dtype} and {name} is {operand._dtype}; "
                "convert one with .to(dtype)"
            )


def real_setting(op: str, name: str, number: Any) -> float:
    number = as_constant(op, name, number)
    if not isinstance(number, (int, float, np.integer, np.floating)):
        raise TypeError(f"{op}: {name} is {number!r}; pass a real number")
    return float(number)


def trailing_dims(op: str, input: Tensor, normalized_shape: Sequence[int]) -> Shape:
    """The last dimensions of `input`, which must have `normalized_shape`."""
    shape, last = layout_of(op, input).shape, as_ints(op, (normalized_shape,))
    if not last or shape[-len(last) :] != last:
        raise RuntimeError(
            f"{op}: given normalized_shape={list(last)}, got an input of shape "
            f"{list(shape)}; pass the sizes of one or more of its last dimensions"
        )
    return tuple(range(len(shape) - len(last), len(shape)))


@deferrable
def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Standardize over the last dimensions, which have `normalized_shape`; then scale and shift."""
    dims = trailing_dims("layer_norm", input, normalized_shape)
    check_operands("layer_norm", input, input._layout.shape[dims[0] :], weight=weight, bias=bias)
    x, eps = widened(input).contiguous(), real_setting("layer_norm", "eps", eps)
    mean, _, scale = STATISTICS.results(x, dims=dims, eps=eps)
    affine = 1 if weight is None else weight, 0 if bias is None else bias
    return NORMALIZE(x, mean, scale, *affine, dims=dims, eps=eps, centred=True).to(input._dtype)


def check_running(op: str, input: Tensor, mean: Tensor | None, variance: Tensor | None) -> None:
    if (mean is None) != (variance is None):
        raise ValueError(f"{op}: got one of running_mean and running_var; pass both or neither")
    if mean is None or variance is None:
        return
    if current.recording and (mean.requires_grad or variance.requires_grad):
        raise RuntimeError(
            f"{op}: it is not differentiable with respect to the running statistics, but "
            "they require grad; detach them"
        )
    if input._dtype.is_complex and not mean._dtype.is_complex:
        raise RuntimeError(
            f"{op}: running_mean is {mean._dtype} and cannot hold the mean of a "
            f"{input._dtype} input; convert it, or the layer, with .to({input._dtype})"
        )


def track(running: Tensor, batch: Tensor, momentum: Tensor | float, correction: float) -> None:
    observed = VIEW(batch, shape=running._layout.shape)
    assign("batch_norm", running, _BLEND(running, observed, momentum, correction))


@deferrable
def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: Tensor | float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Standardize each channel of (N, C, ...); then scale and shift it.

    In training it uses the batch's statistics, and moves the running ones toward them by the
    fraction `momentum`. Otherwise it uses the running ones.
    """
    op = "batch_norm"
    shape, eps = layout_of(op, input).shape, real_setting(op, "eps", eps)
    if shape == (0,):  # PyTorch takes this for a batch of no samples and no channels
        return input.clone()
    if len(shape) < 2:
        raise IndexError(
            f"{op}: got an input of shape {list(shape)}; pass one of shape (N, C, ...)"
        )
    if not training and is_loaded_bfloat16(running_mean):
        _, running_mean, running_var = widened_beside(input, running_mean, running_var)
    running = {"running_mean": running_mean, "running_var": running_var}
    check_operands(op, input, shape[1:2], **running, weight=weight, bias=bias)
    check_running(op, input, running_mean, running_var)
    if eps < 0 or (training and eps == 0):
        raise ValueError(f"{op}: eps is {eps}; it must be non-negative, and positive in training")
    dims = (0, *range(2, len(shape))) if training else ()
    count = reduced_count(input._layout.shape, dims)
    if training and count == 1:
        raise ValueError(
            f"{op}: expected more than 1 value per channel when training, got an input of shape "
            f"{list(shape)}; use a larger batch, or eval()"
        )

    def per_channel(vector: Tensor) -> Tensor:
        return VIEW(vector, shape=shape[1:2] + (1,) * (len(shape) - 2))

    x = widened(input).contiguous(format_of(input))
    if training:
        mean, variance, scale = STATISTICS.results(x, dims=dims, eps=eps)
        if running_mean is not None and running_var is not None and count:
            if not isinstance(momentum, TensorBase) or momentum._layout.ndim:
                momentum = real_setting(op, "momentum", momentum)
            check_writable(op, running_var)
            track(running_mean, mean, momentum, 1)
            track(running_var, variance, momentum, count / (count - 1))
    elif running_mean is not None and running_var is not None:
        # A copy, since a later training step changes the running mean before this backward runs.
        mean = per_channel(running_mean.clone())
        scale = per_channel(_scale_for(widened(running_var.real), eps))
    else:
        raise RuntimeError(
            f"{op}: running_mean must be defined in evaluation mode; pass it, or train"
        )
    affine = 1 if weight is None else per_channel(weight), 0 if bias is None else per_channel(bias)
    return NORMALIZE(x, mean, scale, *affine, dims=dims, eps=eps, centred=True).to(input._dtype)
