"""What every op does on the `meta` device: it runs its shape rule in place of its kernel."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from autobit.core.base import (
    device_of,
    layouts_of,
    offset_of,
    window_on,
    without_values,
    wrap,
)
from autobit.core.device import CUDA, META
from autobit.core.layout import Layout, Window, too_large

if TYPE_CHECKING:
    from autobit.dispatch import Op
    from autobit.tensor import Tensor


def applies(operands: Iterable[Any]) -> bool:
    return device_of(operands) is META


def _layouts(op: Op, operands: Sequence[Any], params: Mapping[str, Any]) -> Any:
    if not op.static_shape:
        raise NotImplementedError(
            f"{op.name}: the shape of its result depends on values, and a tensor on the meta "
            "device has none; keep the shape, and mask with autobit.where"
        )
    if op.shape is None:
        raise NotImplementedError(
            f"{op.name} has no shape rule, so it cannot run on the meta device; "
            "describe its results with register_fake, or run it on the CPU"
        )
    return op.shape(*layouts_of(operands), **params)


def results(op: Op, operands: Sequence[Any], params: Mapping[str, Any]) -> Any:
    found = _layouts(op, operands, params)

    def tensor(layout: Layout) -> Tensor:
        if layout.span >= 2**63:
            raise too_large(layout.shape, layout.dtype)
        return without_values(layout.replace(bits=0, device=META))

    return tuple(map(tensor, found)) if type(found) is tuple else tensor(found)


def views(op: Op, source: Tensor, params: Mapping[str, Any], bits: int) -> Any:
    """On the GPU too, since a view needs no kernel."""
    found = _layouts(op, (source,), params)

    def tensor(window: Window) -> Tensor:
        layout = window.layout.replace(bits=bits, device=source._layout.device)
        if layout.device is CUDA:
            return wrap(layout.within(source._array, window.offset), bits, source._storage, layout)
        return window_on(source._storage, layout, offset_of(source) + window.offset)

    return tuple(map(tensor, found)) if type(found) is tuple else tensor(found)
