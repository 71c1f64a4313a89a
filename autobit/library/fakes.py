"""A user's function on meta tensors, as the shape rule of their op."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from autobit.core import modes
from autobit.core.base import offset_of, without_values
from autobit.core.device import META
from autobit.core.grad_mode import no_grad
from autobit.core.layout import Layout, Window
from autobit.library.calls import Call
from autobit.ops.shape_rules import same_order
from autobit.tensor import Tensor


def _blank(layout: Layout) -> Tensor:
    return without_values(layout.replace(bits=0, device=META))


def _run(fake: Callable[..., Any], call: Call, tensors: list[Tensor]) -> Any:
    bound = call.with_values(tensors)
    with no_grad(), modes.interceptors(()), META:
        return fake(*bound.args, **bound.kwargs)


def layouts(fake: Callable[..., Any], *operands: Layout, call: Call) -> Layout | tuple[Layout, ...]:
    returned = _run(fake, call, list(map(_blank, operands)))
    several = isinstance(returned, (tuple, list)) and len(returned) > 0
    results = returned if several else [returned]
    for result in results:
        if not isinstance(result, Tensor):
            raise TypeError(
                f"{call.op}: the function given to register_fake returned a "
                f"{type(result).__name__}; return a tensor, or a tuple of them"
            )
    # A kernel's results are copied too.
    found = [same_order(x._layout) for x in results]
    call.note_results(operands, found)
    return tuple(found) if several else found[0]


def window(fake: Callable[..., Any], operand: Layout, *, call: Call) -> Window:
    source = _blank(operand)
    view = _run(fake, call, [source])
    is_view = isinstance(view, Tensor) and view._storage is source._storage
    if not is_view or view.dtype is not source.dtype:
        raise RuntimeError(
            f"{call.op}: with bits='fall_through', the function given to register_fake must "
            "return one view of its input, in the same dtype"
        )
    return Window(view._layout, offset_of(view))
