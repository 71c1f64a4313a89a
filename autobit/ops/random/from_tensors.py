"""Samples of a distribution, as a new tensor or written to an existing one."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Unpack

from autobit.core import dtypes
from autobit.core.base import TensorBase, device_of, layout_of
from autobit.core.device import CPU
from autobit.core.modes import current
from autobit.core.promotion import common_dtype
from autobit.core.shapes import as_int, as_shape, broadcast
from autobit.dispatch import Op
from autobit.ops.copies.writes import Out, assign, deliver
from autobit.ops.creation.options import Creation, Options, as_constant, as_number, as_real
from autobit.ops.random.choices import CHOOSE, PROBABILITIES
from autobit.ops.random.from_shapes import draw, exact_integers
from autobit.ops.random.generator import Generator, follows_pytorch, generator_or_default
from autobit.ops.random.primitives import BINOMIAL, INTEGERS, NORMAL, POISSON, UNIFORM
from autobit.ops.random.source import Manner

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = ["bernoulli", "binomial", "multinomial", "normal", "poisson"]


def _check_floating(op: str, name: str, tensor: Tensor) -> None:
    if layout_of(op, tensor).kind != "f":
        raise NotImplementedError(f"{op}: {name} is {tensor._dtype}; pass a floating-point tensor")


def _positive(op: str, name: str, given: float) -> float:
    number = as_real(op, name, given)
    if not number > 0:
        raise RuntimeError(f"{op}: {name} is {number}; pass a number above 0")
    return number


def _draw_for(
    op: str,
    primitive: Op,
    operands: tuple[Any, Any],
    input: Tensor,
    generator: Generator | None,
    dtype: dtypes.dtype | None = None,
    manner: Manner = None,
) -> Tensor:
    layout = layout_of(op, input)
    return draw(
        op,
        primitive,
        operands,
        generator,
        dtype or input._dtype,
        layout.device,
        layout.shape,
        layout.order,
        manner,
    )


def normal(
    mean: Tensor | complex = 0.0,
    std: Tensor | float = 1.0,
    size: Sequence[int] | None = None,
    *,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Normal samples, of this size or of the shape to which `mean` and `std` broadcast."""
    shapes = [x._layout.shape for x in (mean, std) if isinstance(x, TensorBase)]
    if size is not None and shapes and not any(shapes):  # beside a size, these stand for numbers
        mean, std = as_constant("normal", "mean", mean), as_constant("normal", "std", std)
        shapes = []
    if bool(shapes) == (size is not None):
        raise TypeError("normal: pass either two numbers and a size, or a tensor and no size")
    if common_dtype("normal", [std]).is_complex:
        raise RuntimeError("normal: std is complex; pass a real standard deviation")
    # A tensor of means decides the dtype alone.
    common = common_dtype(
        "normal", [mean, 1.0] if isinstance(mean, TensorBase) else [mean, std, 1.0]
    )
    new = Creation("normal", options, common, device_of((mean, std)) if shapes else None)
    if common.is_complex and not new.dtype.is_complex:
        raise RuntimeError(f"normal: {new.dtype} cannot hold a complex mean; use a complex dtype")
    shape = broadcast("normal", shapes) if shapes else as_shape("normal", (size,))
    return new.finish(draw("normal", NORMAL, (mean, std), generator, new.dtype, new.device, shape))


def _coins(
    op: str, input: Tensor, p: Tensor | float, generator: Generator | None, by_rows: bool
) -> Tensor:
    """A mask of the shape of `input`, true with probability `p`."""
    shape = layout_of(op, input).shape
    manner: Manner = "by rows" if by_rows else None
    if isinstance(p, TensorBase):
        _check_floating(op, "p", p)
        if broadcast(op, (shape, p._layout.shape)) != shape:
            raise RuntimeError(
                f"{op}: p of shape {list(p.shape)} does not broadcast to {list(shape)}; reshape it"
            )
        if p._dtype is not dtypes.float64:
            manner = "coarse by rows" if by_rows else "coarse"
        p = PROBABILITIES(p)
    elif not 0 <= as_real(op, "p", p) <= 1:
        raise RuntimeError(f"{op}: p is {p}; pass a probability in [0, 1]")
    return _draw_for(op, UNIFORM, (0, 1), input, generator, dtypes.float64, manner) < p


def bernoulli(
    input: Tensor, p: float | None = None, *, generator: Generator | None = None, out: Out = None
) -> Tensor:
    """Ones and zeros, where `input` holds the probability of a one, or `p` is that of all."""
    coins = _coins("bernoulli", input, input if p is None else p, generator, True)
    # `where` keeps the result on the tape, with a gradient of zero.
    result = input.where(input.new_zeros((), dtype=dtypes.bool), coins.to(input._dtype))
    return deliver("bernoulli", result, out)


def multinomial(
    input: Tensor,
    num_samples: int,
    replacement: bool = False,
    *,
    generator: Generator | None = None,
    out: Out = None,
) -> Tensor:
    """Indices drawn in proportion to the weights in a vector, or in each row of a matrix."""
    _check_floating("multinomial", "input", input)
    shape, count = input._layout.shape, as_int("multinomial", "num_samples", num_samples)
    if len(shape) not in (1, 2) or not shape[-1]:
        raise RuntimeError(
            f"multinomial: got shape {list(shape)}; pass 1 or 2 dimensions, the last not empty"
        )
    if count < 1 or (count > shape[-1] and not replacement):
        raise RuntimeError(
            f"multinomial: cannot sample {count} of {shape[-1]} categories; "
            "ask for at least one, and without replacement for no more than there are"
        )
    # PyTorch picks a lone sample by a race too, and keeps the order of the weights for it.
    is_pytorchs = follows_pytorch("multinomial", generator)
    replacement = bool(replacement) and not (is_pytorchs and count == 1)
    needed = (*shape[:-1], count) if replacement else shape
    order = input._layout.order if is_pytorchs and not replacement else None
    uniform = draw(
        "multinomial", UNIFORM, (0, 1), generator, dtypes.float64, input.device, needed, order
    )
    chosen = CHOOSE(input, uniform, count=count, replacement=replacement, rounds=is_pytorchs)
    return deliver("multinomial", chosen, out)


def poisson(input: Tensor, generator: Generator | None = None) -> Tensor:
    """Poisson counts, with the rates in `input` and in its dtype."""
    _check_floating("poisson", "input", input)
    return POISSON(input, generator=generator_or_default("poisson", generator, input.device))


def binomial(count: Tensor, prob: Tensor, generator: Generator | None = None) -> Tensor:
    """The successes among `count` trials of probability `prob`, in the dtype of `count`."""
    _check_floating("binomial", "count", count)
    _check_floating("binomial", "prob", prob)
    broadcast("binomial", (count._layout.shape, prob._layout.shape))
    return BINOMIAL(
        count, prob, generator=generator_or_default("binomial", generator, count.device)
    )


def uniform_(
    input: Tensor, from_: float = 0.0, to: float = 1.0, *, generator: Generator | None = None
) -> Tensor:
    """Fill the tensor with uniform numbers in [from_, to)."""
    low, high = as_real("uniform_", "from", from_), as_real("uniform_", "to", to)
    largest = dtypes.finfo(input._dtype).max if dtypes.is_inexact(input._dtype) else math.inf
    if not (-largest <= low <= high <= largest and high - low <= largest):
        raise RuntimeError(
            f"uniform_: [{low}, {high}) is no range of {input._dtype}; "
            "pass from <= to, both finite and a finite distance apart in that dtype"
        )
    return assign("uniform_", input, _draw_for("uniform_", UNIFORM, (low, high), input, generator))


def normal_(
    input: Tensor, mean: float = 0.0, std: float = 1.0, *, generator: Generator | None = None
) -> Tensor:
    """Fill the tensor with normal numbers."""
    as_mean = as_number if input._dtype.is_complex else as_real
    moments = as_mean("normal_", "mean", mean), as_real("normal_", "std", std)
    manner: Manner = None if layout_of("normal_", input).is_contiguous else "singly"
    drawn = _draw_for("normal_", NORMAL, moments, input, generator, manner=manner)
    return assign("normal_", input, drawn)


def bernoulli_(
    input: Tensor, p: Tensor | float = 0.5, *, generator: Generator | None = None
) -> Tensor:
    """Fill the tensor with ones and zeros, where `p` is the probability of a one."""
    return assign("bernoulli_", input, _coins("bernoulli_", input, p, generator, False))


def random_(
    input: Tensor, *bounds: int | None, to: int | None = None, generator: Generator | None = None
) -> Tensor:
    """Fill the tensor with uniform integers, as `random_()`, `random_(to)` or `random_(from, to)`.

    `to` is left out. Without one, they go as far as the dtype holds every integer.
    """
    given = bounds if to is None else (*bounds, to)
    if len(given) > 2:
        raise TypeError(f"random_: got the bounds {given}; pass at most two")
    low, high = given if len(given) == 2 else (0, *given, None)[:2]
    if high is None:
        high = exact_integers(input._dtype)[1] + 1
    manner: Manner = None if given else "unbounded"
    drawn = _draw_for("random_", INTEGERS, (low, high), input, generator, manner=manner)
    return assign("random_", input, drawn)


def exponential_(
    input: Tensor, lambd: float = 1.0, *, generator: Generator | None = None
) -> Tensor:
    """Fill the tensor with exponential numbers of rate `lambd`, and so of mean `1 / lambd`."""
    _check_floating("exponential_", "the tensor", input)
    rate = _positive("exponential_", "lambd", lambd)
    uniform = _draw_for("exponential_", UNIFORM, (0, 1), input, generator, dtypes.float64)
    return assign("exponential_", input, (-uniform).log1p() / -rate)


def cauchy_(
    input: Tensor, median: float = 0.0, sigma: float = 1.0, *, generator: Generator | None = None
) -> Tensor:
    """Fill the tensor with Cauchy numbers, half of which lie within `sigma` of `median`."""
    _check_floating("cauchy_", "the tensor", input)
    median, sigma = as_real("cauchy_", "median", median), _positive("cauchy_", "sigma", sigma)
    angles = _draw_for(
        "cauchy_", UNIFORM, (-math.pi / 2, math.pi / 2), input, generator, dtypes.float64
    )
    return assign("cauchy_", input, angles.tan() * sigma + median)


def log_normal_(
    input: Tensor, mean: float = 1.0, std: float = 2.0, *, generator: Generator | None = None
) -> Tensor:
    """Fill the tensor with numbers whose logarithm is normal, with this mean and deviation."""
    op = "log_normal_"
    _check_floating(op, "the tensor", input)
    moments = as_real(op, "mean", mean), _positive(op, "std", std)
    logarithms = _draw_for(op, NORMAL, moments, input, generator, dtypes.float64, "singly")
    return assign(op, input, logarithms.exp())


def geometric_(input: Tensor, p: float, *, generator: Generator | None = None) -> Tensor:
    """Fill the tensor with counts of trials up to the first success, whose probability is `p`."""
    op = "geometric_"
    if not 0 < (p := as_real(op, "p", p)) < 1:
        raise RuntimeError(f"{op}: p is {p}; pass a probability in (0, 1)")
    uniform = _draw_for(op, UNIFORM, (0, 1), input, generator, dtypes.float64, "mirrored")
    return assign(op, input, ((-uniform).log1p() / math.log1p(-p)).floor() + 1)


def rrelu_slopes(input: Tensor, lower: float, upper: float) -> Tensor:
    """One for each element. PyTorch draws only those that it uses, in double precision."""
    slopes = input.new_empty(input.shape)
    if not follows_pytorch("rrelu", None) or input.device != CPU or current.vmaps:
        return slopes.uniform_(lower, upper)
    is_used = input <= 0
    drawn = input.new_empty(int(is_used.sum()), dtype=dtypes.float64).uniform_(lower, upper)
    return slopes.fill_(lower).masked_scatter_(is_used, drawn.to(input._dtype))


class Methods:
    bernoulli = bernoulli
    bernoulli_ = bernoulli_
    cauchy_ = cauchy_
    exponential_ = exponential_
    geometric_ = geometric_
    log_normal_ = log_normal_
    multinomial = multinomial
    normal_ = normal_
    random_ = random_
    uniform_ = uniform_
