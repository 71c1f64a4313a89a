"""Questions that libraries put to PyTorch's insides, and that have a true answer here."""

from __future__ import annotations

import datetime
import enum
import platform
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from types import ModuleType
from typing import Any

import numpy as np

from autobit import version
from autobit.core import dtypes
from autobit.core.autocast import SWITCHED_OFF
from autobit.core.device import DeviceLike, device, get_default_device, memory_format
from autobit.core.gpu import why_unavailable
from autobit.core.loading import load_module
from autobit.core.modes import current, switched
from autobit.core.threads import get_num_threads
from autobit.tensor import Tensor

DEFAULT_TIMEOUT = datetime.timedelta(minutes=30)


def configuration() -> str:
    """What this build is made of."""
    parts = f"autobit {version.RELEASE}", f"NumPy {np.__version__}", f"{get_num_threads()} threads"
    return "".join([f"  - {part}\n" for part in (*parts, platform.machine())])


def cpu_capability() -> str:
    """No kernel is built beforehand for one kind of processor."""
    return "DEFAULT"


def private_backend() -> str:
    """The name that a device from outside has until one is registered, which none can be."""
    return "privateuseone"


def default_device_type() -> str:
    return get_default_device().type


def current_accelerator(check_available: bool = False) -> device | None:
    """The GPU, if there is one to use."""
    return None if why_unavailable() else device("cuda")


def get_device_module(device_type: DeviceLike = None) -> ModuleType:
    """The module for a kind of device, such as `cpu` or `cuda`."""
    name = device(current_accelerator() or "cpu" if device_type is None else device_type).type
    if name not in ("cpu", "cuda", "mps", "mtia", "xpu"):
        raise RuntimeError(f'get_device_module: the device {name!r} has none; pass "cpu"')
    return load_module(f"autobit.{name}")


def no_statistics(device: DeviceLike = None) -> dict[str, int]:
    return {}


def key_set(*keys: object) -> frozenset[object]:
    return frozenset(keys)


def without_keys(keys: Iterable[Any]) -> AbstractContextManager[Any]:
    """A block in which these dispatch keys are off. Only those of autocast can be."""
    names = {key.name for key in keys}
    if others := sorted(name for name in names if not name.startswith("Autocast")):
        raise NotImplementedError(
            f"_ExcludeDispatchKeyGuard: autobit has no dispatcher that could skip {others}; "
            "to switch autograd off, use no_grad"
        )
    return switched(**SWITCHED_OFF) if "AutocastCPU" in names else nullcontext()


def is_autocast_cpu_enabled() -> bool:
    """The older spelling of `is_autocast_enabled("cpu")`."""
    return current.autocast


def get_autocast_cpu_dtype() -> dtypes.dtype:
    """The older spelling of `get_autocast_dtype("cpu")`."""
    return current.autocast_dtype


def get_autocast_gpu_dtype() -> dtypes.dtype:
    """What autocast would use on a GPU."""
    return dtypes.float16


def is_transforming() -> bool:
    return bool(current.vmaps or current.duals)


class TransformType(enum.Enum):
    Torch, Vmap, Grad, Jvp, Functionalize = range(5)

    def key(self) -> TransformType:
        """A member also stands for an active transform of its kind."""
        return self


def active_transforms() -> list[TransformType] | None:
    """The outermost first. `grad` is never among them, as it only uses the tape."""
    levels = sorted([*current.vmaps, *current.duals])
    return [TransformType.Vmap if x in current.vmaps else TransformType.Jvp for x in levels] or None


def is_batched(tensor: Tensor) -> bool:
    return bool(current.vmaps and tensor._storage.levels)


def parse_to(*args: Any, **kwargs: Any) -> tuple[Any, Any, bool, memory_format | None]:
    """The device, dtype, `non_blocking` and memory format in the arguments of `to`."""
    found = dict.fromkeys(["device", "dtype", "non_blocking", "copy", "memory_format"])
    for x in (*args, *([kwargs.pop("tensor")] if "tensor" in kwargs else [])):
        if isinstance(x, Tensor):
            found |= {"device": x.device, "dtype": x.dtype}
        elif isinstance(x, (bool, dtypes.dtype, type)):
            found["non_blocking" if isinstance(x, bool) else "dtype"] = x
        elif isinstance(x, (str, int, device)):
            found["device"] = x
        elif x is not None:
            raise TypeError(f"to: got a {type(x).__name__}; pass a device, a dtype or a tensor")
    if unknown := kwargs.keys() - found.keys():
        raise TypeError(f"to: got the keyword {min(unknown)!r}; pass one of {', '.join(found)}")
    where, dtype, non_blocking, _, format = (found | kwargs).values()
    dtype = dtype and dtypes.as_dtype("to", dtype)
    return None if where is None else device(where), dtype, bool(non_blocking), format


def is_alias_of(tensor: Tensor, other: Tensor) -> bool:
    return tensor.untyped_storage()._cdata == other.untyped_storage()._cdata


def can_take_data_of(tensor: Tensor, other: Tensor) -> bool:
    return tensor.layout == other.layout and tensor.device == other.device
