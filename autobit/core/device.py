"""The devices, the layouts and the memory formats, under PyTorch's names."""

from __future__ import annotations

from enum import Enum
from typing import TYPE_CHECKING

from autobit.core.loading import load_module
from autobit.core.modes import current

if TYPE_CHECKING:
    from autobit.core.layout import Layout, Shape

_DEVICE_TYPES = ("cpu", "cuda", "hpu", "ipu", "lazy", "meta", "mps", "mtia", "xla", "xpu")


class device:
    """A device's name. Tensors live on "cpu", on "cuda", or on "meta", where they have no values.

    Inside `with device("meta"):`, this thread's new tensors are made there.
    """

    __module__ = "autobit"  # where pickles look for it
    __slots__ = ("index", "type")

    def __init__(self, type: str | int | device, index: int | None = None) -> None:
        name = f"cuda:{type}" if isinstance(type, int) else str(type)
        self.type, colon, number = name.partition(":")
        if self.type not in _DEVICE_TYPES or (colon and not number.isdecimal()):
            raise RuntimeError(f'device: {type!r} names no device; pass "cpu" or "meta"')
        self.index = int(number) if colon else index

    def __str__(self) -> str:
        return self.type if self.index is None else f"{self.type}:{self.index}"

    def __repr__(self) -> str:
        index = "" if self.index is None else f", index={self.index}"
        return f"device(type={self.type!r}{index})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, device) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))

    def __reduce__(self) -> tuple[object, ...]:
        return device, (str(self),)

    def __enter__(self) -> device:
        current.devices += (_as_default("device", self),)
        return self

    def __exit__(self, *exception: object) -> None:
        current.devices = current.devices[:-1] or current.devices


CPU, CUDA, META = device("cpu"), device("cuda:0"), device("meta")
DeviceLike = str | int | device | None


class _Named(Enum):
    def __repr__(self) -> str:
        return f"{device.__module__}.{self.name}"

    __str__ = __repr__


class layout(_Named):
    """How a tensor is stored: `strided`, `sparse_coo`, `sparse_csr` or `sparse_csc`."""

    strided = "strided"
    sparse_coo = "sparse_coo"
    sparse_csr = "sparse_csr"
    sparse_csc = "sparse_csc"
    # No tensor has these, but libraries compare with them.
    sparse_bsr = "sparse_bsr"
    sparse_bsc = "sparse_bsc"
    jagged = "jagged"
    _mkldnn = "_mkldnn"


class memory_format(_Named):
    """The order of a tensor's dimensions in memory."""

    contiguous_format = "contiguous_format"
    preserve_format = "preserve_format"
    channels_last = "channels_last"
    channels_last_3d = "channels_last_3d"


strided = layout.strided
contiguous_format = memory_format.contiguous_format
preserve_format = memory_format.preserve_format
channels_last = memory_format.channels_last
channels_last_3d = memory_format.channels_last_3d


def as_device(op: str, given: str | int | device) -> device:
    """`CPU`, `CUDA` or `META` itself, so that devices are compared by identity."""
    if given is CPU or given is META or given is CUDA:
        return given
    named = device(given)
    if named.type in ("cpu", "meta"):
        return CPU if named.type == "cpu" else META
    reason = "autobit runs on the CPU only, or on cuda"
    if named.type == "cuda" and not (reason := load_module("autobit.core.gpu").why_unavailable()):
        if not named.index:
            return CUDA
        reason = "autobit uses one GPU, which CUDA_VISIBLE_DEVICES chooses"
    raise RuntimeError(
        f'{op}: device "{named}" is not available, since {reason}; '
        'pass device="cpu" or leave it out'
    )


def with_values(op: str, given: DeviceLike) -> device:
    """For what has no meaning without values. None is the CPU."""
    if (found := as_device(op, CPU if given is None else given)) is META:
        raise RuntimeError(f'{op}: the meta device holds no values; pass device="cpu"')
    return found


def _as_default(op: str, given: DeviceLike) -> device | None:
    return None if given is None or as_device(op, given) is CPU else as_device(op, given)


def set_default_device(device: DeviceLike) -> None:
    """Choose where this thread's factories make tensors when given no `device`. None is the CPU.

    An open `with autobit.device(...)` block goes before it.
    """
    current.devices = (_as_default("set_default_device", device), *current.devices[1:])


def get_default_device() -> device:
    """Where this thread's factories make tensors when given no `device`."""
    return current.devices[-1] or CPU


def order_for(op: str, layout: Layout, format: memory_format) -> Shape | None:
    """The memory order of a copy in this format."""
    if format is preserve_format:
        return layout.order
    if format is contiguous_format:
        return None
    if not isinstance(format, memory_format):
        raise TypeError(f"{op}: memory_format is {format!r}; pass one such as contiguous_format")
    ndim = 4 if format is channels_last else 5
    if layout.ndim != ndim:
        raise RuntimeError(
            f"{op}: {format} needs {ndim} dimensions, got {layout.ndim}; use contiguous_format"
        )
    return (0, *range(2, ndim), 1)
