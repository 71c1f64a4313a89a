"""The calls that a function of our own makes, found with no kernel."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from autobit.core.base import wrap
from autobit.core.layout import Layout
from autobit.core.storage import Placeholder
from autobit.core.symbols import Unsized
from autobit.ir.statements import Buffer, Call
from autobit.programs.recorder import Recorder, apart
from autobit.tensor import Tensor


class _Tracer(Recorder):
    has_values = False

    def refuse(self, what: str, remedy: str) -> None:
        raise Unsized(what)

    def meets_fixed_memory(self, tensor: Tensor) -> None:
        self.refuse("it uses a tensor that is not among its arguments", "")


def traced(
    function: Callable[..., Any], layouts: Sequence[Layout]
) -> tuple[list[Call], list[Buffer]]:
    """With the buffers of its arguments. It writes its results to some of those."""
    places: list[Any] = [Placeholder(x.replace(bits=0), 0) for x in layouts]
    tracer, tensors = _Tracer(), [wrap(x, y.bits, None, y) for x, y in zip(places, layouts)]
    buffers = [tracer.declare_input(x) for x in tensors]
    apart((tracer,), function, *tensors)
    return tracer.calls, buffers
