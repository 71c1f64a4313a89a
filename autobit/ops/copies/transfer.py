"""Copies between the CPU and the GPU."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from autobit.bits import BitPolicy
from autobit.core import dtypes
from autobit.core.base import wrap
from autobit.core.device import CUDA, device as Device
from autobit.core.layout import Layout, Shape, uploaded
from autobit.dispatch import OPS, Op, Operands, Params
from autobit.ir.scalar.expression import identity

if TYPE_CHECKING:
    from autobit.tensor import Tensor


def moved(x: Any, device: Device, order: Shape | None, dtype: dtypes.dtype | None = None) -> Tensor:
    """A dense copy with no bits, below the tape."""
    wanted = Layout.dense((dtype or x._dtype)._numpy, x._layout.shape, order)
    is_there = x._layout.device is device
    if is_there or x._layout.replace(device=wanted.device) is not wanted:
        x = OPS["clone"].execute((x,), {"dtype": dtype or x._dtype, "order": order})
    if is_there:
        return x
    return wrap(uploaded(x._array) if device is CUDA else x._array.to_host())


class _Transfer(Op):
    crosses_devices = True

    def execute(self, operands: Operands, params: Params) -> Any:
        return moved(operands[0], params["to"], params["order"])


def _layout(x: Layout, *, order: Shape | None, source: Device, to: Device) -> Layout:
    return Layout.dense(x.dtype, x.shape, order).replace(device=to)


TRANSFER: Op = _Transfer(
    "transfer",
    identity,
    [lambda grad, source, to: TRANSFER(grad, order=None, source=to, to=source)],
    bits=BitPolicy.NATIVE,
    shape=_layout,
    can_fail=False,
    linear="first",
    dim_params=("order",),
    lowering="elementwise.copy_or_fill",
)
