"""A caller's file, made to behave the same whether it is on disk, a pipe or compressed."""

from __future__ import annotations

import errno
import io
from typing import IO, Any

_CHUNK, _GLANCE = 1 << 24, 1 << 16
# Their files claim to seek, but go back by starting again, which a pipe below them cannot do.
_DECOMPRESSORS = {"bz2", "compression", "gzip", "lzma"}


def _has_random_access(file: IO[bytes]) -> bool:
    if any(cls.__module__.partition(".")[0] in _DECOMPRESSORS for cls in type(file).__mro__):
        return False
    try:
        return file.seekable()
    except AttributeError:
        return False


class Source:
    """A file that can seek, and whose reads are never short.

    A stream is copied to memory as far as it is read and no further, which leaves what follows a
    checkpoint in the stream. `end` is the length of a file, or how much of a stream has come.
    Positions count from where it was opened, since `zipfile` is misled by an earlier archive.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self.stream = None if _has_random_access(file) else file
        self._file = file if self.stream is None else io.BytesIO()
        self._start = self._file.tell()
        self._file.seek(0, io.SEEK_END)
        self.end = self.tell()
        self.seek(0)

    def reaches(self, position: int) -> bool:
        """Whether there are this many bytes. A stream is read up to there."""
        if self.stream is not None and position > self.end:
            here = self._file.tell()
            self._file.seek(self.end)
            while position > self.end and (
                chunk := self.stream.read(min(_CHUNK, position - self.end))
            ):
                self.end += self._file.write(chunk)
            self._file.seek(here)
        return position <= self.end

    def stop_at(self, position: int) -> None:
        """Hide what comes after this position."""
        self.stream, self.end = None, position

    def glance(self, position: int, certain: int) -> bytes:
        """Some bytes from a position on. A stream is asked for only the first `certain` of them."""
        self.seek(position)
        if self.stream is None:
            return self.read(_GLANCE)
        self.reaches(position + certain)
        waiting = self.stream.peek(_GLANCE) if hasattr(self.stream, "peek") else b""
        return self._file.read() + waiting

    def read(self, count: int = -1) -> bytes:
        """The next `count` bytes, or those up to the end."""
        here = self.tell()
        if count < 0 or not self.reaches(here + count):
            count = max(self.end - here, 0)
        chunks = []
        while count and (chunk := self._file.read(count)):
            chunks.append(chunk)
            count -= len(chunk)
        return b"".join(chunks)

    def readline(self) -> bytes:
        """The bytes up to and with the next newline."""
        line = bytearray()
        while not line.endswith(b"\n") and (byte := self.read(1)):
            line += byte
        return bytes(line)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        """Move, as in any file."""
        position = offset + (0, self.tell(), self.end)[whence]
        if position < 0:
            raise OSError(errno.EINVAL, "a position lies before the start of the file")
        self._file.seek(self._start + position)
        return position

    def tell(self) -> int:
        """The position."""
        return self._file.tell() - self._start

    def seekable(self) -> bool:
        """Always true."""
        return True

    def fileno(self) -> int:
        """The descriptor of a file on disk."""
        return self._file.fileno()


class Sink:
    """A file that takes all of each write, and cannot seek or tell.

    So the bytes of a checkpoint do not depend on where it goes, or on what came before it.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def write(self, data: bytes | memoryview) -> int:
        """Write all of these bytes."""
        rest: Any = data
        while len(rest):
            taken: int | None = self._file.write(rest)
            if taken is None and not isinstance(self._file, io.RawIOBase):
                break  # a writer that reports no count has taken everything
            if not taken:
                raise BlockingIOError(
                    errno.EAGAIN, "save: the file takes no more bytes; pass one in blocking mode"
                )
            rest = memoryview(rest)[taken:]
        return len(data)

    def flush(self) -> None:
        """Pass on what the file holds back."""
        if hasattr(self._file, "flush"):
            self._file.flush()
