"""PyTorch's zip format: one folder with `data.pkl`, and a file under `data/` for each storage."""

from __future__ import annotations

import io
import struct
import zipfile
from typing import IO, Any

import numpy as np

from autobit.core.layout import CACHE_LINE, Array
from autobit.serialization.errors import CheckpointError
from autobit.serialization.pickles import Pickled
from autobit.serialization.reading import Reading
from autobit.serialization.storages import StorageType, decode, encode, read_bytes
from autobit.serialization.streams import Source
from autobit.serialization.zip_extent import RECORD, end_of_archive, starts_at

ID_SUFFIX = ()

_LOCAL_HEADER = struct.Struct("<26xHH")  # it ends with the lengths of the name and the extras
_EXTRA_HEADER = struct.Struct("<2sH")
_ZIP64_EXTRA = 20
_ZIP64_FROM = 1 << 30
# The most by which each method can shrink data.
_GREATEST_RATIO = {zipfile.ZIP_STORED: 1, zipfile.ZIP_DEFLATED: 1032}
# A byte of a pickle can become hundreds in memory, so it may inflate less than a storage.
_PICKLE_RATIO, _FREE_PICKLE_BYTES = 16, 1 << 20


def is_start(head: bytes) -> bool:
    """Whether the first bytes of a file are those of this format."""
    return head.startswith(RECORD)


def write(pickled: Pickled, file: IO[bytes]) -> None:
    """Write a checkpoint."""
    with zipfile.ZipFile(file, "w") as archive:
        _add(archive, "data.pkl", pickled.data)
        _add(archive, "byteorder", b"little")
        for key, elements in pickled.blocks.items():
            _add(archive, f"data/{key}", encode(elements))
        _add(archive, "version", b"3\n")


def _add(archive: zipfile.ZipFile, name: str, data: bytes | memoryview) -> None:
    """Add a record that starts on a cache line, so that it can be mapped into memory."""
    record = zipfile.ZipInfo(f"archive/{name}")
    is_large = len(data) >= _ZIP64_FROM
    header = _LOCAL_HEADER.size + len(record.filename) + _EXTRA_HEADER.size
    padding = -(archive.start_dir + header + is_large * _ZIP64_EXTRA) % CACHE_LINE
    record.extra = _EXTRA_HEADER.pack(b"FB", padding) + bytes(padding)
    with archive.open(record, "w", force_zip64=is_large) as destination:
        destination.write(data)


def read(source: Source, reading: Reading, mmap: bool) -> Any:
    """Read a checkpoint. With `mmap`, storages are private mappings of the file."""
    if mmap and source.stream is not None:
        raise CheckpointError("it is a stream, which cannot be mapped; leave mmap=True out")
    source.stop_at(end := end_of_archive(source))
    obj = _read_archive(source, reading, mmap)
    source.seek(end)
    return obj


def _read_archive(file: Any, reading: Reading, mmap: bool) -> Any:
    mapped = np.asarray(np.memmap(file, np.uint8, "c")) if mmap else None
    with zipfile.ZipFile(file) as archive:
        if not starts_at(archive, 0):
            raise zipfile.BadZipFile("it breaks off, and another begins")
        records = _records(archive, file.end)
        byteorder = _read(archive, records["byteorder"]) if "byteorder" in records else b"little"

        def fetch(key: str, kind: StorageType, count: int) -> Array:
            record, size = records.get(f"data/{key}"), count * kind.dtype.itemsize
            if record is None or record.file_size != size:
                found = "is missing" if record is None else f"has {record.file_size}"
                raise CheckpointError(f"the storage {key!r} should have {size} bytes, but {found}")
            data = None if mapped is None else _in_place(mapped, record, kind.dtype.itemsize)
            if data is None:
                with archive.open(record) as source:
                    data = read_bytes(source, size)
            return decode(kind.dtype, data, byteorder.decode())

        return reading.unpickle(io.BytesIO(_read(archive, records["data.pkl"])), fetch)


def _read(archive: zipfile.ZipFile, record: zipfile.ZipInfo) -> bytes:
    with archive.open(record) as source:
        # Without a count, it would inflate all that there is, whatever size the record claims.
        return source.read(record.file_size + 1)


def _records(archive: zipfile.ZipFile, length: int) -> dict[str, zipfile.ZipInfo]:
    """The records by their names inside the folder, if they fit in a file of this length."""
    records = {record.filename.partition("/")[2]: record for record in archive.infolist()}
    if "constants.pkl" in records:
        raise CheckpointError("it is a TorchScript program; from PyTorch, save its state_dict()")
    if "data.pkl" not in records:
        raise CheckpointError("it is a zip file without data.pkl, so `save` did not write it")
    if any(record.compress_type not in _GREATEST_RATIO for record in records.values()):
        raise CheckpointError("it is damaged, or compressed by a method other than deflate")
    if records["data.pkl"].file_size > _PICKLE_RATIO * length + _FREE_PICKLE_BYTES:
        raise CheckpointError(
            f"its pickle claims over {_PICKLE_RATIO} times the size of the file; "
            "if it is not damaged, zip it again without compression"
        )
    least = sum(r.file_size // _GREATEST_RATIO[r.compress_type] for r in records.values())
    if least > length:
        raise CheckpointError(f"its records claim at least {least} bytes, but it has {length}")
    if not any(record.CRC for record in records.values()):
        # PyTorch can be told to write no checksums. `zipfile` checks those that a record has.
        for record in records.values():
            del record.CRC
    return records


def _in_place(mapped: Array, record: zipfile.ZipInfo, itemsize: int) -> Array | None:
    """A record's bytes in the mapped file, unless they are compressed, misaligned or cut short."""
    lengths = _LOCAL_HEADER.unpack_from(mapped.data, record.header_offset)
    start = record.header_offset + _LOCAL_HEADER.size + sum(lengths)
    data = mapped[start : start + record.file_size]
    usable = record.compress_type == zipfile.ZIP_STORED and data.size == record.file_size
    return data if usable and start % itemsize == 0 else None
