"""The devices, the one layout and the memory formats, under PyTorch's names."""

from __future__ import annotations

from enum import Enum
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from autobit.core.layout import Layout, Shape

_DEVICE_TYPES = ("cpu", "cuda", "meta", "mps", "xla", "xpu")


class device:
    """A device's name. Any may be named, but tensors live on "cpu" alone."""

    __module__ = "autobit"  # where pickles look for it
    __slots__ = ("index", "type")

    def __init__(self, type: str | int | device, index: int | None = None) -> None:
        name = f"cuda:{type}" if isinstance(type, int) else str(type)
        self.type, colon, number = name.partition(":")
        if self.type not in _DEVICE_TYPES or (colon and not number.isdecimal()):
            raise RuntimeError(f'device: {type!r} names no device; pass "cpu"')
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


CPU, META = device("cpu"), device("meta")
DeviceLike = str | int | device | None


class _Named(Enum):
    def __repr__(self) -> str:
        return f"autobit.{self.name}"

    __str__ = __repr__


class layout(_Named):
    """How a tensor is stored. Every tensor is `strided`."""

    strided = "strided"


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


def check_device(op: str, given: DeviceLike) -> None:
    if given is not None and given is not CPU and device(given).type != "cpu":
        raise RuntimeError(
            f'{op}: device "{device(given)}" is not available, since autobit runs on the CPU only; '
            'pass device="cpu" or leave it out'
        )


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
