"""Whose code is running, what it names, and which line to show the user."""

from __future__ import annotations

import functools
import linecache
import os
import sys
import sysconfig
from enum import Enum, auto
from types import FrameType
from typing import NamedTuple

import llvmlite
import numpy as np

from autobit import version

_PACKAGE = os.path.dirname(version.__file__) + os.sep
_IMMUTABLE_TYPE = 1 << 8


class Origin(Enum):
    ENGINE = auto()  # reads no state but tensors
    LAYERS = auto()  # reads attributes of modules and optimizers
    STANDARD = auto()  # Python's own library and NumPy, whose globals are taken as constant
    USER = auto()


@functools.cache
def origin_of(filename: str) -> Origin:
    if filename.startswith(_PACKAGE):
        top = filename[len(_PACKAGE) :].partition(os.sep)[0]
        if top in ("demo", "testing"):
            return Origin.USER
        return Origin.LAYERS if top in ("nn", "optim", "utils", "distributions") else Origin.ENGINE
    in_python = filename.startswith((sysconfig.get_path("stdlib"), "<frozen "))
    installed = "site-packages" in filename or "dist-packages" in filename
    if (in_python and not installed) or filename.startswith(os.path.dirname(np.__file__) + os.sep):
        return Origin.STANDARD
    return Origin.ENGINE if filename.startswith(os.path.dirname(llvmlite.__file__)) else Origin.USER


def origin_of_module(name: str | None) -> Origin:
    module = sys.modules.get(name or "")
    if name in sys.builtin_module_names:
        return Origin.STANDARD
    return origin_of(getattr(module, "__file__", None) or "")


def origin_of_class(kind: type) -> Origin:
    origin = origin_of_module(kind.__module__)
    if origin is Origin.STANDARD and not kind.__flags__ & _IMMUTABLE_TYPE:
        # A class made by `exec` or `make_dataclass` claims a module that does not hold it.
        module = sys.modules.get(kind.__module__)
        return origin if kind.__name__ in getattr(module, "__dict__", ()) else Origin.USER
    return origin


class Line(NamedTuple):
    filename: str
    number: int

    def __str__(self) -> str:
        text = linecache.getline(self.filename, self.number).strip()
        return f"{self.filename}:{self.number}" + (f" (`{text}`)" if text else "")


def user_line(frame: FrameType | None = None) -> Line:
    """The innermost line of the user's that is running."""
    frame = frame or sys._getframe(1)
    while frame.f_back and origin_of(frame.f_code.co_filename) is not Origin.USER:
        frame = frame.f_back
    return Line(frame.f_code.co_filename, frame.f_lineno)


class Unreplayable(RuntimeError):
    """Something that a function did cannot be done by a replay."""

    def __init__(self, what: str, remedy: str, line: Line | None = None) -> None:
        self.line = line or user_line()
        super().__init__(f"compile: {what}, at {self.line}; {remedy}")
