"""Mixed precision on the CPU. For any other device it warns, and stays off."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable
from typing import Any, Self, TypeVar

from autobit.compat.grad_scaler import GradScaler
from autobit.core import dtypes
from autobit.core.autocast import SWITCHED_OFF, cast, present_modes
from autobit.core.modes import autocasting, call_switched, current
from autobit.core.trees import mapped

__all__ = ["GradScaler", "autocast", "custom_bwd", "custom_fwd", "is_autocast_available"]

Function = TypeVar("Function", bound=Callable[..., Any])


def _is_cpu(op: str, device_type: str) -> bool:
    if not isinstance(device_type, str):
        raise ValueError(f'{op}: device_type is {device_type!r}; pass a name such as "cpu"')
    return device_type.partition(":")[0] == "cpu"


def is_autocast_available(device_type: str) -> bool:
    """Whether `autocast` works for this kind of device, which it does for "cpu"."""
    return _is_cpu("is_autocast_available", device_type)


def is_autocast_enabled(device_type: str = "cuda") -> bool:
    """Whether this thread has `autocast` on for this kind of device."""
    return _is_cpu("is_autocast_enabled", device_type) and current.autocast


def get_autocast_dtype(device_type: str) -> dtypes.dtype:
    """The dtype to which `autocast` lowers products in this thread, when it is on."""
    return current.autocast_dtype if _is_cpu("get_autocast_dtype", device_type) else dtypes.float16


class autocast:
    """A context or decorator in which this thread's products run in bfloat16, or in float16.

    Losses, factorisations and Fourier transforms run in float32, and the rest in the dtype of their
    operands. float64 and complex tensors, writes in place and calls with `out=` are left alone.
    Each use of a weight casts it anew, so `cache_enabled` changes no result.
    """

    def __init__(
        self,
        device_type: str,
        dtype: dtypes.dtype | None = None,
        enabled: bool = True,
        cache_enabled: bool | None = None,
    ) -> None:
        self._modes: dict[str, Any] = {}
        if not _is_cpu("autocast", device_type):
            if enabled:
                message = f'autocast: there is no mixed precision on {device_type!r}; pass "cpu"'
                warnings.warn(message, stacklevel=2)
            return
        dtype = current.autocast_dtype if dtype is None else dtypes.as_dtype("autocast", dtype)
        if dtype._is_narrow:
            self._modes["autocast_dtype"] = dtype
        elif enabled:
            message = f"autocast: it stays off for {dtype}; pass bfloat16 or float16"
            warnings.warn(message, stacklevel=2)
        self._modes["autocast"] = bool(enabled) and dtype._is_narrow
        if self._modes["autocast"] and not autocasting:
            autocasting.append(None)

    def __enter__(self) -> Self:
        outer = present_modes() | {"outer_autocast": current.outer_autocast}
        vars(current).update(self._modes, outer_autocast=outer)
        return self

    def __exit__(self, *exception: object) -> None:
        vars(current).update(current.outer_autocast)

    def __call__(self, function: Function) -> Function:
        @functools.wraps(function)
        def switched(*args: Any, **kwargs: Any) -> Any:
            return call_switched(self._modes, functools.partial(function, *args, **kwargs))

        return switched  # type: ignore[return-value]


def custom_fwd(
    fwd: Any = None, *, device_type: str = "cuda", cast_inputs: dtypes.dtype | None = None
) -> Any:
    """Decorate a Function's `forward`, so that `custom_bwd` knows how autocast stood in it.

    With `cast_inputs`, a call under autocast gets its tensors in that dtype, and runs with it off.
    """
    if fwd is None:
        return functools.partial(custom_fwd, device_type=device_type, cast_inputs=cast_inputs)
    if not _is_cpu("custom_fwd", device_type):
        return fwd
    dtype = None if cast_inputs is None else dtypes.as_dtype("custom_fwd", cast_inputs)

    @functools.wraps(fwd)
    def forward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        ctx._autocast = present_modes()
        if dtype is None or not current.autocast:
            return fwd(ctx, *args, **kwargs)
        ctx._autocast |= SWITCHED_OFF
        args, kwargs = mapped(lambda x: cast(x, dtype), (args, kwargs))
        return call_switched(SWITCHED_OFF, functools.partial(fwd, ctx, *args, **kwargs))

    return forward


def custom_bwd(bwd: Any = None, *, device_type: str = "cuda") -> Any:
    """Decorate a Function's `backward`, to run with autocast as it stood in its `custom_fwd`."""
    if bwd is None:
        return functools.partial(custom_bwd, device_type=device_type)
    if not _is_cpu("custom_bwd", device_type):
        return bwd

    @functools.wraps(bwd)
    def backward(ctx: Any, *grads: Any) -> Any:
        if not hasattr(ctx, "_autocast"):
            raise AttributeError('custom_bwd: decorate forward with custom_fwd(device_type="cpu")')
        return call_switched(ctx._autocast, bwd, ctx, *grads)

    return backward
