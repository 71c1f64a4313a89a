"""`save` and `load`: their arguments, and the choice of format."""

from __future__ import annotations

import io
import os
import pickle
import zipfile
from collections.abc import Mapping
from contextlib import nullcontext
from types import ModuleType
from typing import IO, Any

from autobit.core.device import as_device
from autobit.core.gpu import OutOfMemoryError
from autobit.serialization import archive, legacy, pickles, safetensors
from autobit.serialization.allowed import AllowList
from autobit.serialization.errors import CheckpointError
from autobit.serialization.files import Path, replacing
from autobit.serialization.reading import MapLocation, Reading
from autobit.serialization.rehearsal import rehearse
from autobit.serialization.streams import Sink, Source

# A .safetensors file may be shorter than it takes to tell the others apart.
_SHORT_HEAD, _HEAD = 9, 32


def _check_arguments(op: str, f: object, method: str, pickle_module: ModuleType | None) -> None:
    if isinstance(f, io.TextIOBase) or not (isinstance(f, str | os.PathLike) or hasattr(f, method)):
        raise TypeError(f"{op}: f is a {type(f).__name__}; pass a path or a file opened in binary")
    if pickle_module not in (None, pickle):
        raise NotImplementedError(
            f"{op}: pickle_module is {pickle_module!r}, but autobit never loads code from a "
            "checkpoint; leave it out"
        )


def save(
    obj: object,
    f: Path | IO[bytes],
    pickle_module: ModuleType = pickle,
    pickle_protocol: int = 2,
    _use_new_zipfile_serialization: bool = True,
) -> None:
    """Write `obj` to a path or a binary file, in a form that PyTorch reads too.

    Tensors keep their strides, their bits and the memory that they share, so a small view brings
    all of its storage along. A failed save leaves the old file at a path whole. A path that ends in
    `.safetensors` takes a dict of tensors, and gets that format. An object that `load` could never
    open raises `serialization.CheckpointError`, before anything is written.
    """
    _check_arguments("save", f, "write", pickle_module)
    if isinstance(f, str | os.PathLike) and os.fsdecode(f).endswith(".safetensors"):
        safetensors.save_file(obj, os.fsdecode(f), {"format": "pt"})  # type: ignore[arg-type]
        return
    format = archive if _use_new_zipfile_serialization else legacy
    pickled = pickles.dump(obj, pickle_protocol, format.ID_SUFFIX)
    rehearse(pickled)
    with replacing(os.fsdecode(f)) if isinstance(f, str | os.PathLike) else nullcontext(f) as file:
        sink = Sink(file)
        format.write(pickled, sink)
        sink.flush()


def load(
    f: Path | IO[bytes],
    map_location: MapLocation = None,
    pickle_module: ModuleType | None = None,
    *,
    weights_only: bool | None = None,
    mmap: bool | None = None,
    **pickle_load_args: Any,
) -> Any:
    """Read what `save` or PyTorch wrote, or a `.safetensors` file, from a path or a binary file.

    Only tensors, plain data and what `serialization.add_safe_globals` admits are built;
    `weights_only=False` adds whole modules, optimizers and schedulers of imported classes. Every
    tensor comes to the CPU, or back to the GPU if there is one, in its own dtype. With `mmap`, the
    storages of a zip file are read on first use. A file object is left just after the checkpoint,
    where another may follow. A file that cannot be loaded raises `serialization.CheckpointError`.

    With `map_location="meta"` the tensors have no values, and a zip file's storages are not read.
    A tensor that was saved on the meta device stays there.
    """
    _check_arguments("load", f, "read", pickle_module)
    if not (map_location is None or callable(map_location) or isinstance(map_location, Mapping)):
        as_device("load", map_location)
    if unknown := pickle_load_args.keys() - {"encoding", "errors", "fix_imports"}:
        raise TypeError(f"load: got the unexpected keyword arguments {sorted(unknown)}")
    is_path = isinstance(f, str | os.PathLike)
    if mmap and not is_path:
        raise ValueError("load: mmap=True needs a path, not a file object")
    allowed = AllowList(with_modules=weights_only is not None and not weights_only)
    reading = Reading(allowed, map_location, {"encoding": "utf-8", **pickle_load_args})
    with open(f, "rb") if isinstance(f, str | os.PathLike) else nullcontext(f) as file:
        try:
            result = _read(Source(file), reading, bool(mmap))
            reading.finish()
            return result
        except (ImportError, OutOfMemoryError):
            raise
        except Exception as error:
            # Damaged bytes can make any step fail in any way.
            source = repr(str(f)) if is_path else "the file"
            raise CheckpointError(f"load: cannot read {source}: {_reason(error)}") from error


def _head(source: Source, count: int) -> bytes:
    start, head = source.tell(), source.read(count)
    source.seek(start)
    return head


def _read(source: Source, reading: Reading, mmap: bool) -> Any:
    if safetensors.is_start(_head(source, _SHORT_HEAD)):
        return safetensors.moved(safetensors.read(source), reading.device_for("cpu"))
    head = _head(source, _HEAD)
    if archive.is_start(head):
        return archive.read(source, reading, mmap)
    if legacy.is_start(head):
        return legacy.read(source, reading)
    if not head:
        raise CheckpointError("it is empty, or is at its end and needs seek(0)")
    raise CheckpointError(f"it is not a checkpoint, for it starts with {head!r}")


def _reason(error: Exception) -> str:
    if isinstance(error, CheckpointError):
        return str(error)
    if isinstance(error, MemoryError):
        return "it needs more memory than there is; if it is not damaged, try mmap=True"
    if isinstance(error, zipfile.BadZipFile | EOFError):
        return f"it is truncated or damaged ({str(error) or 'it ends too soon'})"
    return f"{type(error).__name__}: {error}; it may be truncated or damaged"
