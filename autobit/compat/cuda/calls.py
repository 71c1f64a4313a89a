"""The everyday part of `torch.cuda`, for one GPU and one stream."""

from __future__ import annotations

from collections.abc import Iterable
from types import SimpleNamespace

from autobit.core import gpu
from autobit.core.deferring import catch_up
from autobit.core.device import CUDA, DeviceLike, as_device
from autobit.core.gpu import OutOfMemoryError
from autobit.core.loading import load_module
from autobit.ops.random.generator import cuda_generator
from autobit.tensor import Tensor

__all__ = [
    "OutOfMemoryError",
    "current_device",
    "device",
    "device_count",
    "empty_cache",
    "get_device_capability",
    "get_device_name",
    "get_device_properties",
    "get_rng_state",
    "get_rng_state_all",
    "init",
    "initial_seed",
    "is_available",
    "is_bf16_supported",
    "is_initialized",
    "manual_seed",
    "manual_seed_all",
    "max_memory_allocated",
    "mem_get_info",
    "memory_allocated",
    "memory_reserved",
    "reset_peak_memory_stats",
    "seed",
    "seed_all",
    "set_device",
    "set_rng_state",
    "set_rng_state_all",
    "synchronize",
]


def _driver(op: str, device: DeviceLike) -> gpu.Driver:
    if as_device(op, "cuda" if device is None else device) is not CUDA:
        raise ValueError(f'{op}: expected a cuda device, got {device}; pass "cuda"')
    return gpu.driver()


def is_available() -> bool:
    """Whether there is a GPU to use. That takes `AUTOBIT_CUDA=1`, and the `cuda` extra."""
    return gpu.why_unavailable() is None


def is_initialized() -> bool:
    """Whether the GPU has been found."""
    return gpu.State.driver is not None


def init() -> None:
    """Find the GPU now, or raise."""
    _driver("init", None)


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """Whether there is a GPU. bfloat16 is computed in float32, which counts as emulation."""
    return including_emulation and is_available()


def device_count() -> int:
    """0 or 1. `CUDA_VISIBLE_DEVICES` chooses among several."""
    return int(is_available())


def current_device() -> int:
    """Always 0."""
    _driver("current_device", None)
    return 0


def set_device(device: DeviceLike) -> None:
    """Check that this is the one GPU. A negative number is let pass."""
    if not (isinstance(device, int) and device < 0):
        _driver("set_device", device)


class device:
    """A block on this GPU, which can only be the first."""

    def __init__(self, device: DeviceLike) -> None:
        if device is not None:
            set_device(device)

    def __enter__(self) -> None:
        return None

    def __exit__(self, *exception: object) -> None:
        return None


def get_device_properties(device: DeviceLike = None) -> SimpleNamespace:
    """Its `name`, `major`, `minor`, `total_memory` and `multi_processor_count`."""
    return _driver("get_device_properties", device).properties()


def get_device_name(device: DeviceLike = None) -> str:
    """The name of the GPU."""
    return _driver("get_device_name", device).properties().name


def get_device_capability(device: DeviceLike = None) -> tuple[int, int]:
    """Its major and minor version."""
    found = _driver("get_device_capability", device).properties()
    return found.major, found.minor


def synchronize(device: DeviceLike = None) -> None:
    """Wait for all work, that which was deferred included."""
    if is_initialized():
        catch_up()
        _driver("synchronize", device).synchronize()


def memory_allocated(device: DeviceLike = None) -> int:
    """The bytes that tensors and programs hold."""
    return _driver("memory_allocated", device).allocated_bytes() if is_initialized() else 0


def memory_reserved(device: DeviceLike = None) -> int:
    """Those bytes, and the ones that are kept for reuse."""
    return _driver("memory_reserved", device).reserved_bytes() if is_initialized() else 0


def max_memory_allocated(device: DeviceLike = None) -> int:
    """The most that `memory_allocated` has been since `reset_peak_memory_stats`."""
    return max(gpu.State.peak, memory_allocated(device))


def reset_peak_memory_stats(device: DeviceLike = None) -> None:
    """Start `max_memory_allocated` anew."""
    gpu.State.peak = memory_allocated(device)


def mem_get_info(device: DeviceLike = None) -> tuple[int, int]:
    """The GPU's free bytes, and all its bytes."""
    driver = _driver("mem_get_info", device)
    return driver.free_bytes(), driver.properties().total_memory


def empty_cache() -> None:
    """Give back the memory that is kept for reuse."""
    if is_initialized():
        load_module("autobit.programs.on_gpu").forget_programs()
        gpu.driver().release_spare_memory()


def manual_seed(seed: int) -> None:
    """Restart the GPU's default generator from `seed`."""
    cuda_generator.manual_seed(seed)


def seed() -> None:
    """Restart the GPU's default generator from a seed that the operating system picks."""
    cuda_generator.seed()


manual_seed_all, seed_all = manual_seed, seed


def initial_seed() -> int:
    """The seed from which the GPU's default generator started."""
    return cuda_generator.initial_seed()


def get_rng_state(device: DeviceLike = "cuda") -> Tensor:
    """The state of the GPU's default generator."""
    _driver("get_rng_state", device)
    return cuda_generator.get_state()


def set_rng_state(new_state: Tensor, device: DeviceLike = "cuda") -> None:
    """Take the GPU's default generator back to a state that `get_rng_state` gave."""
    _driver("set_rng_state", device)
    cuda_generator.set_state(new_state)


def get_rng_state_all() -> list[Tensor]:
    """`get_rng_state` of each GPU."""
    return [get_rng_state(n) for n in range(device_count())]


def set_rng_state_all(new_states: Iterable[Tensor]) -> None:
    """`set_rng_state` for each GPU that there is."""
    for n, state in zip(range(device_count()), new_states):
        set_rng_state(state, n)
