"""Nonlinearities and a normalization that are defined on the complex plane."""

from __future__ import annotations

import math

from autobit.core.base import layout_of
from autobit.dispatch import check_writable
from autobit.ops.copies.joining import stack
from autobit.ops.indexing.primitives import with_ndim
from autobit.ops.layers.normalization import check_operands, check_running, track
from autobit.ops.views.bit_views import complex as from_parts
from autobit.tensor import Tensor

__all__ = ["cardioid", "crelu", "modrelu", "whitening_batch_norm", "zrelu"]


def _check_complex(op: str, input: Tensor) -> None:
    if layout_of(op, input).kind != "c":
        raise RuntimeError(f"{op}: got {input._dtype}; pass a complex tensor, such as .cfloat()")


def crelu(input: Tensor) -> Tensor:
    """`relu` of the real part and of the imaginary part."""
    _check_complex("crelu", input)
    return from_parts(input.real.relu(), input.imag.relu())


def zrelu(input: Tensor) -> Tensor:
    """`input` where neither part is negative, and 0 elsewhere."""
    _check_complex("zrelu", input)
    return input.masked_fill((input.real < 0) | (input.imag < 0), 0)


def modrelu(input: Tensor, bias: Tensor | float) -> Tensor:
    """`relu(abs(input) + bias)`, with the phase of `input`. The real `bias` broadcasts."""
    layout_of("modrelu", input)
    return (input.abs() + bias).relu() * input.sgn()


def cardioid(input: Tensor) -> Tensor:
    """`input * (1 + cos(angle(input))) / 2`, which is `relu` on the real axis."""
    layout_of("cardioid", input)
    return input * ((1 + input.sgn().real) / 2)


def _whitened(x: Tensor, y: Tensor, xx: Tensor, xy: Tensor, yy: Tensor) -> tuple[Tensor, Tensor]:
    """(x, y) times the inverse square root of [[xx, xy], [xy, yy]], in closed form."""
    root = (xx * yy - xy * xy).sqrt()
    scale = (xx + yy + 2 * root).rsqrt() / root
    return ((yy + root) * x - xy * y) * scale, ((xx + root) * y - xy * x) * scale


def _check_whitening(
    op: str,
    input: Tensor,
    mean: Tensor | None,
    cov: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
) -> None:
    _check_complex(op, input)
    if input._layout.ndim < 2:
        raise ValueError(f"{op}: got shape {list(input.shape)}; pass a batch (N, C, ...)")
    channels = input._layout.shape[1]
    check_operands(op, input, (channels,), running_mean=mean, bias=bias)
    check_operands(op, input, (channels, 2, 2), running_cov=cov, weight=weight)
    check_running(op, input, mean, cov)


def whitening_batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_cov: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: Tensor | float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Make the two parts of each complex channel of (N, C, ...) uncorrelated, with variance 1.

    The parts are then mixed by `weight`, and `bias` is added. `weight` and `running_cov` are real
    (C, 2, 2), whose imaginary parts, if any, are unused. The running statistics work as in
    `batch_norm`.
    """
    op = "whitening_batch_norm"
    _check_whitening(op, input, running_mean, running_cov, weight, bias)
    shape = input._layout.shape
    dims, count = (0, *range(2, len(shape))), shape[0] * math.prod(shape[2:])
    if not eps > 0 or (training and count < 2):
        raise ValueError(
            f"{op}: got eps {eps} and shape {list(shape)}; pass a positive eps, and more than 1 "
            "value per channel when training"
        )

    def per_channel(vector: Tensor) -> Tensor:
        return with_ndim(vector, len(shape) - 1)

    # In double precision, since the determinant cancels where the parts are nearly proportional.
    z = input.cdouble()
    if training:
        mean = z.mean(dims)
        centred = z - per_channel(mean)
        x, y = centred.real, centred.imag
        xx, xy, yy = (x * x).mean(dims), (x * y).mean(dims), (y * y).mean(dims)
        if running_mean is not None and running_cov is not None:
            check_writable(op, running_cov)
            track(running_mean, mean.detach(), momentum, 1)
            track(running_cov, stack([xx, xy, xy, yy], 1).detach(), momentum, count / (count - 1))
    elif running_mean is not None and running_cov is not None:
        centred = z - per_channel(running_mean)
        xx, xy, _, yy = running_cov.real.double().flatten(1).clone().unbind(1)
        # A stored covariance is rounded, and must not come out with a negative determinant.
        limit = (xx * yy).sqrt()
        xy = xy.clamp(-limit, limit)
    else:
        raise RuntimeError(f"{op}: running_mean must be defined in evaluation mode; pass it")
    x, y = _whitened(centred.real, centred.imag, *map(per_channel, (xx + eps, xy, yy + eps)))
    if weight is not None:
        a, b, c, d = map(per_channel, weight.real.flatten(1).unbind(1))
        x, y = a * x + b * y, c * x + d * y
    result = from_parts(x, y).to(input._dtype)
    return result if bias is None else result + per_channel(bias)
