"""Tensors whose memory is a file's."""

from __future__ import annotations

import mmap
import os
from typing import TYPE_CHECKING

from autobit.core import dtypes
from autobit.core.device import CPU, DeviceLike
from autobit.core.shapes import as_int
from autobit.ops.creation.filled import empty
from autobit.ops.creation.from_data import frombuffer

if TYPE_CHECKING:
    from autobit.tensor import Tensor


def from_file(
    filename: str | os.PathLike[str],
    shared: bool | None = None,
    size: int | None = 0,
    *,
    dtype: dtypes.dtype | None = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    """A 1-dim tensor on the first `size` elements of a file.

    With `shared`, writes reach the file, which is made or lengthened as needed.
    """
    size = as_int("from_file", "size", 0 if size is None else size)
    nothing = empty(0, dtype=dtype, device=device, requires_grad=requires_grad)
    if size < 0 or nothing.device != CPU:
        raise RuntimeError(f"from_file: got {size} on {nothing.device}; pass a size, on the CPU")
    if not (length := size * nothing.element_size()):
        return nothing
    flags = os.O_RDWR | os.O_CREAT if shared else os.O_RDONLY
    try:
        with open(os.open(filename, flags, 0o600), "r+b" if shared else "rb") as file:
            if shared and os.fstat(file.fileno()).st_size < length:
                file.truncate(length)
            access = mmap.ACCESS_WRITE if shared else mmap.ACCESS_COPY
            memory = mmap.mmap(file.fileno(), length, access=access)
    except (OSError, ValueError) as error:
        raise RuntimeError(
            f"from_file: cannot map {length} bytes of {filename} ({error}); "
            "pass a file that holds as many, or shared=True"
        ) from None
    return frombuffer(memory, dtype=nothing.dtype, requires_grad=requires_grad)
