"""Every write to a tensor: `copy_`, `fill_`, and the in-place and `out=` form of every op.

An op's function takes `out` and ends in `deliver` or `compute`. `in_place` makes the in-place form
from that same function.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from autobit.bits import BitPolicy
from autobit.core import dtypes
from autobit.core.base import Number, TensorBase, check_on_device, layout_of, rebind, window_on
from autobit.core.deferring import as_one_call, deferrable, plainly
from autobit.core.device import META
from autobit.core.events import warn
from autobit.core.layout import Array, elsewhere
from autobit.core.modes import current, intercepted
from autobit.core.promotion import can_cast, category_of_number
from autobit.core.quiet import quiet
from autobit.core.shapes import broadcast
from autobit.core.trees import leaves_of
from autobit.dispatch import Op, Operands, Params, check_writable, mutate
from autobit.fallbacks import devices
from autobit.fallbacks.math_bits import write_through
from autobit.ir.scalar.expression import cast, identity
from autobit.ops.copies.transfer import moved
from autobit.tape.nodes import next_turn
from autobit.tape.op_nodes import preserve_saved
from autobit.tape.views import check_recordable_write, is_on_tape, node_of, record_write

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = ["fill_", "zero_"]


class InPlace:
    """Passed as `out` by an in-place form. `since` is the tape's turn when it was called."""

    __slots__ = ("op", "since", "target")

    def __init__(self, op: str, target: Tensor, since: int) -> None:
        self.op, self.target, self.since = op, target, since


Out: TypeAlias = "Tensor | InPlace | None"


class _Copy(Op):
    def execute_into(self, target: Tensor, operands: Operands, params: Params) -> None:
        (source,) = operands
        if elsewhere and devices.is_off_the_cpu((target, source)):
            # A copy is the one write that may cross devices.
            if (device := target._layout.device) is META:
                return
            if isinstance(source, TensorBase) and source._layout.device not in (device, META):
                source = moved(source, device, source._layout.order)
            if devices.is_off_the_cpu((target, source)):
                return devices.write(self, target, (source,), params)
        if isinstance(source, TensorBase):
            write_through(target, source._array, source._bits)
        else:
            write_through(target, number_as(source, target._dtype))


COPY = _Copy(
    "copy",
    identity,
    (),
    bits=BitPolicy.NATIVE,
    can_fail=False,
    elementwise=True,
    lowering="elementwise.copy_or_fill",
)
_PLAINLY = nullcontext()


def number_as(number: Any, dtype: dtypes.dtype) -> Array:
    """A number that `check_fits` has passed, as a 0-dim array."""
    value = np.asarray(number if dtype.is_complex or dtype is dtypes.bool else number.real)
    return quiet().run(cast, value, dtype._numpy)


def check_fits(op: str, number: Any, dtype: dtypes.dtype) -> None:
    """Refuse a number that `dtype` cannot hold, rounding aside."""
    category_of_number(op, number)
    if dtype is dtypes.bool or (type(number) is int and 0 <= number < 128):
        return
    fits = dtype.is_complex or not number.imag
    if dtypes.is_inexact(dtype):
        # Anything below the next power of two may still round to the largest value.
        limit = 2 ** int(dtypes.limits_of(dtype._numpy).maxexp)
        parts = (
            abs(x) if isinstance(x, (int, float)) else abs(float(x))
            for x in (number.real, number.imag)
        )
        fits = fits and not any(limit <= part < math.inf for part in parts)
    elif fits:
        bits = 8 * dtype.itemsize - dtype.is_signed
        fits = -(2**bits) + (not dtype.is_signed) <= number.real <= 2**bits - 1
    if not fits:
        raise RuntimeError(
            f"{op}: value {number} cannot be converted to {dtype} without overflow; "
            "use a dtype that holds it"
        )


def warn_of_lost_imaginary_part(op: str, source: dtypes.dtype, target: dtypes.dtype) -> None:
    if source.is_complex and not target.is_complex and target is not dtypes.bool:
        message = (
            f"{op}: casting {source} to {target} discards the imaginary part; take .real first"
        )
        warn(message)


def assign(op: str, target: Tensor, source: Tensor | Number, since: int | None = None) -> Tensor:
    """Write a value that broadcasts to `target`, on the tape if either is on it.

    `since` marks the result of an in-place op, which was computed from the target after that turn.
    """
    if intercepted and current.pulse.stream is not None:
        if since is None or _is_unrecorded(target, (source,)):
            return as_one_call(_assign, target, source, op)
        return plainly(_assign, target, source, op, since)
    return _assign(target, source, op, since)


def _assign(target: Tensor, source: Tensor | Number, op: str, since: int | None = None) -> Tensor:
    is_tensor = isinstance(source, TensorBase)
    check_writable(op, target, may_overlap=not is_tensor)
    value, recorded = None, False
    if current.recording and dtypes.is_inexact(target._dtype):
        value = node_of(source) if isinstance(source, TensorBase) else None
        recorded = value is not None or is_on_tape(target)
    if recorded:
        check_recordable_write(op, target)
        if value and since is not None:
            preserve_saved(value, since, target._storage)
    with current.duals[-1].writing(target, source, since) if current.duals else _PLAINLY:
        mutate(COPY, target, (source,), {})
        if recorded:
            record_write(target, value, replaces=since is None)
    return target


def deliver(op: str, result: Tensor, out: Out) -> Tensor:
    """Return `result`, or write it to `out` and return that."""
    if out is None:
        return result
    op, target = (out.op, out.target) if isinstance(out, InPlace) else (op, out)
    _check_destination(op, result, target, in_place=target is not out)
    if isinstance(out, InPlace):
        return target if result is target else assign(op, target, result, out.since)
    if result._layout.shape != target._layout.shape:
        _resize(op, target, result)
    return assign(op, target, result)


def deliver_all(
    op: str, results: Sequence[Tensor], out: Sequence[Tensor] | None
) -> Sequence[Tensor]:
    """`deliver` for an op with several results. Nothing is written unless all can be."""
    if out is None:
        return results
    if not isinstance(out, (tuple, list)) or len(out) != len(results):
        raise TypeError(
            f"{op}: out is {type(out).__name__}; pass a tuple of {len(results)} tensors"
        )
    for result, target in zip(results, out):
        _check_destination(op, result, target, in_place=False)
    return [deliver(op, result, target) for result, target in zip(results, out)]


def _check_destination(op: str, result: Tensor, target: Tensor, *, in_place: bool) -> None:
    check_writable(op, target)
    if elsewhere:
        check_on_device(op, "the written-to tensor", target, result._layout.device)
    if not can_cast(result._dtype, target._dtype):
        raise RuntimeError(
            f"{op}: result type {result._dtype} can't be cast to the desired output type "
            f"{target._dtype}; write to a tensor of the result's type"
        )
    if in_place and result._layout.shape != target._layout.shape:
        raise RuntimeError(
            f"{op}: the result has shape {list(result.shape)}, which doesn't match the tensor's "
            f"shape {list(target.shape)}; use the out-of-place op"
        )
    if not in_place and current.recording and (result.requires_grad or is_on_tape(target)):
        raise RuntimeError(
            f"{op}: functions with out= don't support automatic differentiation, but an argument "
            "requires grad; leave out= away, or call it inside no_grad"
        )


def _resize(op: str, target: Tensor, like: Tensor) -> None:
    if target._layout.size:
        warn(
            f"{op}: out had shape {list(target.shape)} and was resized to {list(like.shape)}, on "
            "new memory; pass a tensor of the right shape, or an empty one"
        )
    memory = like._converted(target._dtype, like._layout.order)
    rebind(target, window_on(memory._storage, memory._layout.replace(bits=target._bits), 0))


def _any_on_tape(target: Tensor, operands: Operands) -> bool:
    for x in operands:
        if isinstance(x, TensorBase) and (x._node or x._base is not None) and node_of(x):
            return True
    return is_on_tape(target)


def _is_unrecorded(target: Tensor, operands: Operands) -> bool:
    """For the stream, which can defer a write if nothing before it has to be preserved."""
    tensors = [x for x in (target, *operands) if isinstance(x, TensorBase)]
    return not (current.recording and any(x.requires_grad for x in tensors))  # type: ignore[attr-defined]


def write_in_place(target: Tensor, op: Op, name: str, /, *operands: Any, **params: Any) -> Tensor:
    """`compute` as one call for the stream, which has no turn to show before it runs."""
    return compute(op, InPlace(name, target, next_turn()), *operands, **params)


def compute(op: Op, out: Out, *operands: Any, **params: Any) -> Tensor:
    """`deliver(op(...), out)`, without the temporary where the op can write `out` itself."""
    if out is None:
        return op(*operands, **params)
    name, target = (out.op, out.target) if type(out) is InPlace else (op.name, out)
    assert not isinstance(target, InPlace)
    if not isinstance(target, TensorBase):
        layout_of(name, target)
    if intercepted and current.pulse.stream is not None:
        if out is not target:
            return as_one_call(write_in_place, target, op, name, *operands, **params)
        return plainly(compute, op, out, *operands, **params)
    recorded = current.recording and _any_on_tape(target, operands)
    if not (recorded or intercepted) and op.write_as_before(target, operands):
        return target
    check_writable(name, target)
    if recorded or current.duals or not op.can_write(target, operands):
        return deliver(name, op(*operands, **params), out)
    mutate(op, target, operands, params)
    return target


def in_place(function: Callable[..., Tensor], name: str | None = None) -> Callable[..., Tensor]:
    """The form of `function` that writes its result to its first argument."""
    op = name or f"{function.__name__}_"
    takes_out = "out" in (inspect.unwrap(function).__kwdefaults__ or ())

    def write_to_input(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        # If the stream has not taken it whole, there are no turns to tell its own nodes by.
        if (
            intercepted
            and current.pulse.stream
            and not _is_unrecorded(input, leaves_of((args, kwargs)))
        ):
            return plainly(write_to_input, input, *args, **kwargs)
        out = InPlace(op, input, next_turn())
        if takes_out:
            return function(input, *args, out=out, **kwargs)
        return deliver(op, function(input, *args, **kwargs), out)

    write_to_input.__name__ = write_to_input.__qualname__ = op
    write_to_input.__doc__ = f"`{function.__name__}`, written to the tensor itself."
    write_to_input.__wrapped__ = function  # type: ignore[attr-defined]
    return deferrable(write_to_input)


@deferrable
def copy_(input: Tensor, src: Tensor | Number, non_blocking: bool = False) -> Tensor:
    """Make the tensor read as `src`, which is broadcast and cast. It keeps its own bits."""
    if not isinstance(src, TensorBase):
        return fill_(input, src)
    shape = input._layout.shape
    if src._layout.shape != shape and broadcast("copy_", (shape, src._layout.shape)) != shape:
        raise RuntimeError(
            f"copy_: shape {list(src.shape)} does not broadcast to {list(shape)}; reshape it"
        )
    warn_of_lost_imaginary_part("copy_", src._dtype, input._dtype)
    return assign("copy_", input, src)


def fill_(input: Tensor, value: Tensor | Number) -> Tensor:
    """Set every element to a number, or to the value of a 0-dim tensor."""
    layout_of("fill_", input)
    if not isinstance(value, TensorBase):
        check_fits("fill_", value, input._dtype)
        return assign("fill_", input, value)
    if value._layout.ndim:
        raise RuntimeError(
            f"fill_: the value has shape {list(value.shape)}; pass a 0-dim tensor, or use copy_"
        )
    return copy_(input, value)


@deferrable
def zero_(input: Tensor) -> Tensor:
    """Set every element to zero."""
    return assign("zero_", input, 0)


class Methods:
    copy_ = copy_
    fill_ = fill_
    zero_ = zero_
