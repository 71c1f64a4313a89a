"""The questions by which a script picks its device. autobit runs on the CPU only."""

from __future__ import annotations

from collections.abc import Iterable

from autobit.compat.cuda import amp as amp
from autobit.compat.refusals import refusing
from autobit.core.device import DeviceLike

_NO_DEVICE = "autobit runs on the CPU only; call this only if cuda.is_available()"


class OutOfMemoryError(RuntimeError):
    """Never raised; scripts name it in `except`."""


def is_available() -> bool:
    """Always false, whatever the machine has."""
    return False


def is_initialized() -> bool:
    """Always false."""
    return False


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """Always false."""
    return False


def device_count() -> int:
    """The number of CUDA devices that autobit can use: none."""
    return 0


def manual_seed(seed: int) -> None:
    """Does nothing, since there is no device to seed."""


def seed() -> None:
    """Does nothing, since there is no device to seed."""


def get_rng_state_all() -> list[object]:
    """One state for each device: an empty list."""
    return []


def set_rng_state_all(new_states: Iterable[object]) -> None:
    """Does nothing, since there is no device to restore."""


def synchronize(device: DeviceLike = None) -> None:
    """Returns at once: an op has finished when its call returns."""


def empty_cache() -> None:
    """Does nothing, since no device memory is held."""


def memory_allocated(device: DeviceLike = None) -> int:
    """The bytes of device memory in use: none."""
    return 0


def reset_peak_memory_stats(device: DeviceLike = None) -> None:
    """Does nothing, since the peak is always zero."""


manual_seed_all, seed_all = manual_seed, seed
max_memory_allocated = memory_reserved = max_memory_reserved = memory_allocated
reset_max_memory_allocated = reset_peak_memory_stats

current_device = refusing("cuda.current_device", _NO_DEVICE)
current_stream = refusing("cuda.current_stream", _NO_DEVICE)
device = refusing("cuda.device", _NO_DEVICE)
get_device_capability = refusing("cuda.get_device_capability", _NO_DEVICE)
get_device_name = refusing("cuda.get_device_name", _NO_DEVICE)
get_device_properties = refusing("cuda.get_device_properties", _NO_DEVICE)
get_rng_state = refusing("cuda.get_rng_state", _NO_DEVICE)
set_device = refusing("cuda.set_device", _NO_DEVICE)
set_rng_state = refusing("cuda.set_rng_state", _NO_DEVICE)


class _Absent(type):
    """A class that annotations and `isinstance` may name, but that has no instances."""

    def __call__(cls, *args: object, **kwargs: object) -> None:
        raise RuntimeError(f"cuda.{cls.__name__}: {_NO_DEVICE}")


Event, Stream, ByteTensor, DoubleTensor, FloatTensor, HalfTensor, IntTensor, LongTensor = (
    _Absent(name, (), {"__doc__": "Cannot be made, since there is no CUDA device."})
    for name in (
        *("Event", "Stream", "ByteTensor", "DoubleTensor"),
        *("FloatTensor", "HalfTensor", "IntTensor", "LongTensor"),
    )
)
