"""The format of PyTorch before 1.6, in which many published weights remain.

It is five pickles (a magic number, a version, facts about the machine, the object, the keys of its
storages), and then each storage after its count of elements.
"""

from __future__ import annotations

import pickle
from typing import IO, Any

import numpy as np

from autobit.core.layout import Array
from autobit.serialization.errors import CheckpointError, expect
from autobit.serialization.pickles import Pickled
from autobit.serialization.reading import Reading
from autobit.serialization.storages import StorageType, decode, encode, read_bytes
from autobit.serialization.streams import Source

ID_SUFFIX = (None,)

_MAGIC = 0x1950A86A20F9469CFC6C
_VERSION = 1001
_MACHINE = {
    "protocol_version": _VERSION,
    "little_endian": True,
    "type_sizes": {"short": 2, "int": 4, "long": 4},
}


def is_start(head: bytes) -> bool:
    """Whether the first bytes of a file are those of this format."""
    is_text = head.startswith(pickle.LONG + str(_MAGIC).encode())  # in protocols 0 and 1
    return is_text or (head.startswith(pickle.PROTO) and _MAGIC.to_bytes(10, "little") in head)


def write(pickled: Pickled, file: IO[bytes]) -> None:
    """Write a checkpoint."""
    for header in _MAGIC, _VERSION, _MACHINE:
        pickle.dump(header, file, pickled.protocol)
    file.write(pickled.data)
    pickle.dump(list(pickled.blocks), file, pickled.protocol)
    for elements in pickled.blocks.values():
        file.write(elements.size.to_bytes(8, "little"))
        file.write(encode(elements))


def read(source: Source, reading: Reading) -> Any:
    """Read a checkpoint. Tensors are built on blank storages, which are filled afterwards."""
    file: Any = source
    least_end = source.tell()
    blanks: dict[str, tuple[StorageType, Array]] = {}

    def reserve(key: str, kind: StorageType, count: int) -> Array:
        nonlocal least_end
        if key in blanks and (count or blanks[key][1].size):
            raise CheckpointError(f"it describes the storage {key!r} in two ways")
        least_end += count * kind.dtype.itemsize
        if not source.reaches(least_end):
            raise CheckpointError("its storages claim more bytes than it has, so it is truncated")
        blanks[key] = kind, np.zeros(count, kind.dtype._numpy)
        return blanks[key][1]

    _, version, _ = (reading.unpickle(file, reserve) for _ in range(3))
    if expect(version, int, "its version") != _VERSION:
        raise CheckpointError(f"it is in the unknown version {version!r} of PyTorch's old format")
    obj = reading.unpickle(file, reserve, can_skip=False)
    keys = expect(reading.unpickle(file, reserve), list, "its list of storages")
    if sorted(expect(key, str, "the key of a storage") for key in keys) != sorted(blanks):
        raise CheckpointError("its list of storages is not that which its tensors use")
    for key in keys:
        kind, blank = blanks[key]
        if int.from_bytes(file.read(8), "little") != blank.size:
            raise CheckpointError(f"the storage {key!r} does not have its {blank.size} elements")
        blank[:] = decode(kind.dtype, read_bytes(file, blank.size * kind.dtype.itemsize))
    return obj
