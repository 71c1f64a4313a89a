"""The one error for a file that cannot be loaded."""

import pickle
from typing import Any


class CheckpointError(pickle.UnpicklingError, RuntimeError):
    """A file is damaged, is no checkpoint, or asks for something that is not allowed.

    PyTorch raises one base or the other for these, so a handler written for it catches this.
    """


class SourceChangeWarning(Warning):
    """For scripts that filter it. Nothing warns so, since no checkpoint here holds source code."""


def expect(value: Any, kind: type | tuple[type, ...], role: str) -> Any:
    """`value`, if it is of this kind. Anything else might be too large even to print."""
    if not isinstance(value, kind):
        raise CheckpointError(f"it gives a {type(value).__name__} as {role}, so it is damaged")
    return value
