"""Tensors that pass for the CPU's but have no memory, so that their sizes may be symbols."""

from __future__ import annotations

from typing import Any

from autobit.core.base import device_of, layouts_of, offset_of, without_values, wrap
from autobit.core.layout import Layout, Window, address
from autobit.core.storage import Placeholder
from autobit.core.symbols import Unsized
from autobit.dispatch import Op, Operands, Params, ViewOp
from autobit.tensor import Tensor


def _by_rule(op: Op, operands: Operands, params: Params) -> Any:
    if op.shape is None or not op.static_shape:
        raise Unsized(f"{op.name} has no shape rule")
    return op.shape(*layouts_of(operands), **{k: v for k, v in params.items() if k != "device"})


def results(op: Op, operands: Operands, params: Params) -> Any:
    found = _by_rule(op, operands, params)
    device = params.get("to") or params.get("device") or device_of(operands)
    made = [
        without_values(x.replace(bits=0, device=device))
        for x in (found if type(found) is tuple else [found])
    ]
    return tuple(made) if type(found) is tuple else made[0]


def views(op: ViewOp, source: Tensor, params: Params) -> Any:
    bits = op.bits_after(source._bits, params)

    def view(window: Window) -> Tensor:
        layout = window.layout.replace(bits=bits, device=source._layout.device)
        place: Any = Placeholder(layout.replace(bits=0), offset_of(source) + window.offset)
        return wrap(place, bits, source._storage, layout)

    found = _by_rule(op, (source,), params)
    return tuple(map(view, found)) if type(found) is tuple else view(found)


def start_of(array: Any) -> int:
    """Of an array or a stand-in's placeholder. Only those on one memory can be compared."""
    return array.offset if type(array) is Placeholder else address(array)


def layout_of_array(array: Any) -> Layout:
    return array.layout if type(array) is Placeholder else Layout.of(array)
