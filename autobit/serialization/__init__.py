"""Checkpoints in PyTorch's own format. Opening one never runs code from the file."""

from typing import IO as _IO

from autobit.serialization.allowed import (
    add_safe_globals,
    clear_safe_globals,
    get_safe_globals,
    safe_globals,
)
from autobit.serialization.checkpoints import load, save
from autobit.serialization.errors import CheckpointError, SourceChangeWarning
from autobit.serialization.files import Path as _Path
from autobit.serialization.reading import MapLocation as _MapLocation, default_restore_location

__all__ = [
    "CheckpointError",
    "SourceChangeWarning",
    "add_safe_globals",
    "clear_safe_globals",
    "default_restore_location",
    "get_safe_globals",
    "load",
    "safe_globals",
    "save",
]

__capture__ = "outside"  # see Note [What a package reads]

DEFAULT_PROTOCOL = 2

# For annotations.
MAP_LOCATION = _MapLocation
FILE_LIKE = _Path | _IO[bytes]
