"""New tensors of random numbers. Their keywords are `creation.Options`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from autobit.core import dtypes
from autobit.core.base import layout_of
from autobit.core.device import CPU, device as Device, memory_format, order_for, preserve_format
from autobit.core.layout import Shape
from autobit.core.shapes import as_int, as_shape
from autobit.dispatch import Op
from autobit.ops.creation.options import Creation, Options, shape_given
from autobit.ops.random.generator import Generator, follows_pytorch, generator_or_default
from autobit.ops.random.primitives import INTEGERS, NORMAL, PERMUTATION, UNIFORM
from autobit.ops.random.source import Manner

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = ["rand", "rand_like", "randint", "randint_like", "randn", "randn_like", "randperm"]


def exact_integers(dtype: dtypes.dtype) -> tuple[int, int]:
    """The ends of the run of integers that this dtype holds without a gap."""
    if dtype is dtypes.bool:
        return 0, 1
    if dtypes.is_inexact(dtype):
        limit = 2 ** (dtypes.limits_of(dtype._numpy).nmant + 1)
        return -limit, limit
    limits = np.iinfo(dtype._numpy)
    return limits.min, limits.max


def _check_integers(op: str, dtype: dtypes.dtype, low: int, high: int) -> None:
    least, most = exact_integers(dtype)
    if low < least or high - 1 > most:
        raise RuntimeError(
            f"{op}: the integers from {low} to {high - 1} are out of bounds for {dtype}, which "
            f"holds those from {least} to {most}; use a wider dtype"
        )


def draw(
    op: str,
    primitive: Op,
    operands: tuple[Any, Any],
    generator: Generator | None,
    dtype: dtypes.dtype,
    device: Device,
    shape: Shape,
    order: Shape | None = None,
    manner: Manner = None,
) -> Tensor:
    """Call UNIFORM, NORMAL or INTEGERS, after the checks that all their callers share."""
    generator = generator_or_default(op, generator, device)
    if primitive is INTEGERS:
        low, high = (as_int(op, "a bound", bound) for bound in operands)
        if low >= high:
            raise RuntimeError(f"{op}: no integer is in [{low}, {high}); pass low less than high")
        _check_integers(op, dtype, low, high)
        operands = low, high - 1
    elif not dtypes.is_inexact(dtype):
        raise NotImplementedError(
            f"{op}: got {dtype}; use a floating-point or complex dtype, or randint"
        )
    params = {"shape": shape, "dtype": dtype, "order": order, "generator": generator}
    if manner:
        params["manner"] = manner
    return primitive(*operands, **params, device=device)


def _like(
    op: str,
    primitive: Op,
    operands: tuple[Any, Any],
    input: Tensor,
    generator: Generator | None,
    format: memory_format,
    options: Options,
) -> Tensor:
    layout = layout_of(op, input)
    new, order = Creation(op, options, input._dtype, layout.device), order_for(op, layout, format)
    return new.finish(
        draw(op, primitive, operands, generator, new.dtype, new.device, layout.shape, order)
    )


def rand(
    *sizes: int | Sequence[int],
    size: Sequence[int] | None = None,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Uniform numbers in [0, 1). Each part of a complex number is one."""
    new, shape = Creation("rand", options), shape_given("rand", sizes, size)
    return new.finish(draw("rand", UNIFORM, (0, 1), generator, new.dtype, new.device, shape))


def randn(
    *sizes: int | Sequence[int],
    size: Sequence[int] | None = None,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Normal numbers of mean 0 and variance 1. Each part of a complex number has half of that."""
    new, shape = Creation("randn", options), shape_given("randn", sizes, size)
    return new.finish(draw("randn", NORMAL, (0, 1), generator, new.dtype, new.device, shape))


def randint(
    low: int = 0,
    high: int | Sequence[int] | None = None,
    size: Sequence[int] | None = None,
    *,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Uniform integers in [low, high), as `randint(high, size)` or `randint(low, high, size)`."""
    if size is None and isinstance(high, Sequence):
        high, size = None, high
    if size is None:
        raise TypeError("randint: the size is missing; pass it as in randint(10, (2, 3))")
    new, shape = Creation("randint", options, dtypes.int64), as_shape("randint", (size,))
    bounds = (0, low) if high is None else (low, high)
    return new.finish(draw("randint", INTEGERS, bounds, generator, new.dtype, new.device, shape))


def randperm(n: int, *, generator: Generator | None = None, **options: Unpack[Options]) -> Tensor:
    """The integers from 0 to `n - 1`, in a random order."""
    new = Creation("randperm", options, dtypes.int64)
    (count,) = as_shape("randperm", (as_int("randperm", "n", n),))
    _check_integers("randperm", new.dtype, 0, count)
    generator = generator_or_default("randperm", generator, new.device)
    return new.finish(
        PERMUTATION(
            shape=(count,), dtype=new.dtype, order=None, generator=generator, device=new.device
        )
    )


def new_seed(op: str, generator: Generator | None) -> int:
    """The seed of a further stream, drawn from this one."""
    bounds = 0, 2**63 if follows_pytorch(op, generator) else 2**62
    return int(draw(op, INTEGERS, bounds, generator, dtypes.int64, CPU, ()).item())


def rand_like(
    input: Tensor,
    *,
    generator: Generator | None = None,
    memory_format: memory_format = preserve_format,
    **options: Unpack[Options],
) -> Tensor:
    """`rand`, with the shape, dtype, device and memory order of `input`."""
    return _like("rand_like", UNIFORM, (0, 1), input, generator, memory_format, options)


def randn_like(
    input: Tensor,
    *,
    generator: Generator | None = None,
    memory_format: memory_format = preserve_format,
    **options: Unpack[Options],
) -> Tensor:
    """`randn`, with the shape, dtype, device and memory order of `input`."""
    return _like("randn_like", NORMAL, (0, 1), input, generator, memory_format, options)


def randint_like(
    input: Tensor,
    low: int = 0,
    high: int | None = None,
    *,
    generator: Generator | None = None,
    memory_format: memory_format = preserve_format,
    **options: Unpack[Options],
) -> Tensor:
    """`randint`, with the shape, dtype, device and order of `input`. A lone bound is `high`."""
    bounds = (0, low) if high is None else (low, high)
    return _like("randint_like", INTEGERS, bounds, input, generator, memory_format, options)
