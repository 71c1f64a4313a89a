"""Eager kernels that are programs. Those lie in a layer above, which is loaded on first need."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from autobit.core.layout import Array
from autobit.core.loading import load_module
from autobit.dispatch import Op

if TYPE_CHECKING:
    from autobit.tensor import Tensor


def compiled(
    op: Op, operands: Sequence[Array | None], params: dict[str, Any], layer: Any = ()
) -> Any:
    """The results of an op's lowering, or None. See `single_call.run`."""
    return load_module("autobit.programs.single_call").run(op, operands, params, layer)


def plainly_on(function: Callable[..., Sequence[Tensor]], *arrays: Any) -> tuple[Array, ...]:
    """A function of tensors as a kernel."""
    return load_module("autobit.programs.single_call").on_arrays(function, arrays)
