"""Mixed precision, always switched off: every op runs in the dtype of its operands."""

from __future__ import annotations

import warnings
from contextlib import ContextDecorator
from typing import Any, Self, TypeVar

from autobit.core import dtypes

__all__ = ["GradScaler", "autocast", "custom_bwd", "custom_fwd", "is_autocast_available"]

T = TypeVar("T")


def is_autocast_available(device_type: str) -> bool:
    """Always false."""
    return False


def is_autocast_enabled(device_type: str = "cuda") -> bool:
    """Always false, inside `autocast` too."""
    return False


class autocast(ContextDecorator):
    """A context or decorator that changes nothing, and warns of that if it is `enabled`."""

    def __init__(
        self,
        device_type: str,
        dtype: dtypes.dtype | None = None,
        enabled: bool = True,
        cache_enabled: bool | None = None,
    ) -> None:
        if not isinstance(device_type, str):
            raise ValueError(f'autocast: device_type is {device_type!r}; pass a name such as "cpu"')
        if enabled:
            message = "autocast: autobit has no mixed precision, so every op keeps its dtype"
            warnings.warn(message, stacklevel=2)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        pass


def custom_fwd(
    fwd: Any = None, *, device_type: str = "cuda", cast_inputs: dtypes.dtype | None = None
) -> Any:
    """A decorator that changes nothing, since it acts only where autocast is on."""
    return (lambda function: function) if fwd is None else fwd


def custom_bwd(bwd: Any = None, *, device_type: str = "cuda") -> Any:
    """A decorator that changes nothing, since it acts only where autocast is on."""
    return custom_fwd(bwd)


class GradScaler:
    """A scaler that is switched off, and warns of that if it is `enabled`."""

    def __init__(
        self,
        device: str = "cuda",
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        if enabled:
            message = "GradScaler: autobit has no mixed precision, so the scaler is disabled"
            warnings.warn(message, stacklevel=2)

    def is_enabled(self) -> bool:
        """Always false."""
        return False

    def get_scale(self) -> float:
        """Always 1."""
        return 1.0

    def scale(self, outputs: T) -> T:
        """The outputs as they are."""
        return outputs

    def unscale_(self, optimizer: object) -> None:
        """Does nothing, since the gradients were not scaled."""

    def step(self, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        """`optimizer.step(*args, **kwargs)`."""
        return optimizer.step(*args, **kwargs)

    def update(self, new_scale: object = None) -> None:
        """Does nothing: the scale stays 1."""

    def state_dict(self) -> dict[str, Any]:
        """An empty dict."""
        return {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Does nothing: a disabled scaler has no state."""
