"""Where a zip archive ends, in a file that may go on.

`zipfile` starts from the end of a file, so of several archives it would open the last.
"""

from __future__ import annotations

import struct
import zipfile
from contextlib import suppress
from typing import Any

from autobit.serialization.streams import Source

RECORD, _ENTRY, _LAST = b"PK\x03\x04", b"PK\x01\x02", b"PK\x05\x06"
_DESCRIPTOR = b"PK\x07\x08"
# Its flags, its stored size, and the lengths of its name and its extras.
_RECORD_HEADER = struct.Struct("<2xH10xI4xHH")
_SIZE_COMES_LATER, _SIZE_IS_IN_EXTRAS = 1 << 3, 0xFFFFFFFF
# The parts after the records. The fields of each add up to the length of what follows them.
_TRAILERS = {
    _ENTRY: struct.Struct("<24xHHH12x"),
    b"PK\x06\x06": struct.Struct("<Q"),
    b"PK\x06\x07": struct.Struct("<16x"),
    _LAST: struct.Struct("<16xH"),
}
# A descriptor, one entry and the last part are longer, so this much is there to be read.
_LEAST_TO_COME = 80


def end_of_archive(source: Source) -> int:
    """The position after the archive that starts where `source` stands."""
    start = source.tell()
    source.seek(_directory_of_last_archive(source, start) or start)
    while True:
        signature = source.read(4)
        if signature == RECORD:
            _skip_record(source)
        elif signature in _TRAILERS:
            _skip(source, sum(_fields(source, _TRAILERS[signature])))
        else:
            raise zipfile.BadZipFile(f"no part of a zip file starts with {signature!r}")
        if signature == _LAST:
            return source.tell()


def starts_at(archive: zipfile.ZipFile, start: int) -> bool:
    """Whether the first record of an archive lies at this position of its file."""
    return min((record.header_offset for record in archive.infolist()), default=None) == start


def _directory_of_last_archive(source: Source, start: int) -> int | None:
    """Where its directory is, if it begins at `start`. This spares reading all of one file."""
    if source.stream is None:
        file: Any = source
        # What follows the archive may look like another in any way.
        with suppress(Exception), zipfile.ZipFile(file) as archive:
            if starts_at(archive, start):
                return archive.start_dir
    return None


def _fields(source: Source, layout: struct.Struct) -> tuple[int, ...]:
    data = source.read(layout.size)
    if len(data) < layout.size:
        raise EOFError
    return layout.unpack(data)


def _skip(source: Source, count: int) -> None:
    if not source.reaches(source.tell() + count):
        raise EOFError
    source.seek(source.tell() + count)


def _skip_record(source: Source) -> None:
    flags, size, name_length, extras_length = _fields(source, _RECORD_HEADER)
    extras = source.read(name_length + extras_length)[name_length:]
    if flags & _SIZE_COMES_LATER:
        _skip_past_descriptor(source)
        return
    while size == _SIZE_IS_IN_EXTRAS and extras:
        kind, length = struct.unpack_from("<HH", extras)
        if kind == 1:
            (size,) = struct.unpack_from("<12xQ", extras)
        extras = extras[4 + length :]
    _skip(source, size)


def _skip_past_descriptor(source: Source) -> None:
    """Search for the descriptor that gives, as the size of the data, its own distance from here."""
    start = position = source.tell()
    while len(window := source.glance(position, _LEAST_TO_COME)) >= _LEAST_TO_COME:
        found = -1
        while (found := window.find(_DESCRIPTOR, found + 1)) >= 0:
            place = source.seek(position + found)
            descriptor = source.read(28)
            if int.from_bytes(descriptor[8:12], "little") == (place - start) % 2**32:
                for length in 24, 16:  # with sizes of 64 bits, or of 32
                    if descriptor.startswith((RECORD, _ENTRY), length):
                        source.seek(place + length)
                        return
        position += len(window) - len(_DESCRIPTOR) + 1
    raise EOFError
