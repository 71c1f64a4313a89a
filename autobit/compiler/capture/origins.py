"""Whose code is running, what it names, and which line to show the user."""

from __future__ import annotations

import functools
import linecache
import os
import sys
import sysconfig
from enum import Enum, auto
from types import FrameType
from typing import Any, NamedTuple

import llvmlite
import numpy as np

from autobit import version
from autobit.compiler.capture.kinds import attributes_of, is_sealed_type
from autobit.core.borrowed_names import home_of

_PACKAGE, _NUMPY = (os.path.dirname(x.__file__ or "") + os.sep for x in (version, np))
_PYTHON = sysconfig.get_path("stdlib") + os.sep


class Origin(Enum):
    ENGINE = auto()  # reads no state but tensors
    LAYERS = auto()  # reads attributes of modules and optimizers
    OUTSIDE = auto()  # autobit's own code for files and pictures
    STATELESS = auto()  # NumPy, and the parts of Python's library whose globals change no result
    STANDARD = auto()  # the rest of Python's library, which is read as if it were the user's
    UNWATCHED = auto()  # imports and warnings, which a later call need not repeat
    USER = auto()


_DECLARED: dict[str | None, Origin] = {
    "attributes": Origin.LAYERS,
    "members": Origin.LAYERS,
    "options": Origin.LAYERS,
    "outside": Origin.OUTSIDE,
    "user": Origin.USER,
    None: Origin.ENGINE,
}
_STATELESS = {
    "_collections_abc", "_weakrefset", "abc", "annotationlib", "collections", "contextlib",
    "copyreg", "enum", "functools", "inspect", "json", "numbers", "operator", "re", "reprlib",
    "types", "typing", "weakref",
}  # fmt: skip


def _origin_in_python(module: str) -> Origin:
    if module in ("_py_warnings", "warnings") or module.startswith("importlib._bootstrap"):
        return Origin.UNWATCHED
    return Origin.STATELESS if module.partition(".")[0] in _STATELESS else Origin.STANDARD


def _is_installed(filename: str) -> bool:
    return "site-packages" in filename or "dist-packages" in filename


@functools.cache
def declared_by(filename: str) -> str | None:
    """For a file of autobit's: see Note [What a package reads]."""
    parts = ["autobit", *filename[len(_PACKAGE) :].removesuffix(".py").split(os.sep)]
    modules = (sys.modules.get(".".join(parts[:n])) for n in range(len(parts), 1, -1))
    return next(filter(None, (vars(x).get("__capture__") for x in modules if x)), None)


@functools.cache
def origin_of(filename: str) -> Origin:
    if filename.startswith(_PACKAGE):
        return _DECLARED[declared_by(filename)]
    if filename.startswith("<frozen "):
        return _origin_in_python(filename[len("<frozen ") : -1])
    if filename.startswith(_PYTHON) and not _is_installed(filename):
        return _origin_in_python(filename[len(_PYTHON) :].removesuffix(".py").replace(os.sep, "."))
    if filename.startswith(_NUMPY):
        return Origin.STATELESS
    return Origin.ENGINE if filename.startswith(os.path.dirname(llvmlite.__file__)) else Origin.USER


def is_installed(members: dict[str, Any]) -> bool:
    """Whether the module with this dict belongs to a package, and not to the user's project."""
    return _is_installed(str(members.get("__file__") or members.get("__path__")))


def origin_of_module(members: dict[str, Any]) -> Origin:
    name, filename = members.get("__name__"), members.get("__file__")
    if type(filename) is str:
        return origin_of(filename)
    return Origin.STANDARD if name in sys.stdlib_module_names else Origin.USER


def origin_of_class(kind: type) -> Origin:
    members = attributes_of(sys.modules.get(home_of(kind)))
    origin = origin_of_module(members) if type(members) is dict else Origin.USER
    if origin in (Origin.STANDARD, Origin.STATELESS) and not is_sealed_type(kind):
        # A class made by `exec` or `make_dataclass` claims a module that does not hold it.
        return origin if members.get(kind.__name__) is kind else Origin.USER  # type: ignore[union-attr]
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


class OnMeta(Unreplayable):
    """There is no arithmetic to speed up, so the function runs eagerly, and that is no failure."""

    def __init__(self) -> None:
        super().__init__("the function meets a tensor on the meta device", "nothing needs doing")


class OnTape(Unreplayable):
    """The caller may run backward, so the stream takes the function, and that is no failure."""

    def __init__(self, line: Line) -> None:
        remedy = "for a replay, call backward inside, or detach the results"
        super().__init__("a result stays on the tape", remedy, line)
