"""What optimizers that are written outside PyTorch borrow from inside it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from autobit.core import dtypes
from autobit.core.grad_mode import set_grad_enabled
from autobit.ops.views.bit_views import view_as_real
from autobit.tensor import Tensor

__all__ = [
    "_default_to_fused_or_foreach",
    "_get_capturable_supported_devices",
    "_get_scalar_dtype",
    "_get_value",
    "_stack_if_compiling",
    "_to_scalar",
    "_use_grad_for_differentiable",
    "_view_as_real",
]


def grouped_by_device_and_dtype(
    tensorlistlist: Sequence[Sequence[Any]], with_indices: bool = False
) -> dict[Any, tuple[list[list[Any]], list[int]]]:
    """Parallel lists, split by the first one's tensors, with the positions that each part had.

    An empty list is empty in every part.
    """
    positions: dict[Any, list[int]] = {}
    for n, x in enumerate(tensorlistlist[0] if tensorlistlist else ()):
        positions.setdefault((x.device, x.dtype), []).append(n)
    return {
        key: ([[xs[n] for n in part if xs] for xs in tensorlistlist], part if with_indices else [])
        for key, part in positions.items()
    }


def _use_grad_for_differentiable(func: Callable[..., Any]) -> Callable[..., Any]:
    """Record a `step` only if its optimizer was made with `differentiable=True`."""

    @functools.wraps(func)
    def step(self: Any, *args: Any, **kwargs: Any) -> Any:
        with set_grad_enabled(bool(self.defaults.get("differentiable"))):
            return func(self, *args, **kwargs)

    return step


def _default_to_fused_or_foreach(
    params: Iterable[Tensor], differentiable: bool, use_fused: bool = False
) -> tuple[bool, bool]:
    """Neither is the default on a CPU."""
    return False, False


def _get_capturable_supported_devices(supports_xla: bool = True) -> list[str]:
    """The kinds of device that capture graphs, of which autobit has none."""
    return []


def _get_scalar_dtype(is_fused: bool | None = None) -> dtypes.dtype:
    """The dtype in which such an optimizer counts its steps."""
    is_double = not is_fused and dtypes.get_default_dtype() is dtypes.float64
    return dtypes.float64 if is_double else dtypes.float32


def _get_value(x: Any) -> Any:
    """The number in a tensor, or the number itself."""
    return x.item() if isinstance(x, Tensor) else x


def _to_scalar(x: Any) -> Any:
    """A tensor of one element without its dimensions, or the number itself."""
    return x.squeeze() if isinstance(x, Tensor) else x


def _stack_if_compiling(x: Any) -> Any:
    """The list as it is: `compile` here takes lists."""
    return x


def _view_as_real(params: list[Tensor], *state_and_grads: list[Tensor]) -> None:
    """In each of the lists, replace what belongs to a complex parameter by its real view."""
    for n in [n for n, param in enumerate(params) if param.is_complex()]:
        for tensors in params, *state_and_grads:
            tensors[n] = view_as_real(tensors[n])
