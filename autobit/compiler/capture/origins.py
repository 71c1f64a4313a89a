"""Whose code is running, what it names, and which line to show the user."""

from __future__ import annotations

import dis
import functools
import linecache
import os
import sys
import sysconfig
from collections.abc import Iterable
from enum import Enum, auto
from types import CodeType, FrameType
from typing import NamedTuple

import llvmlite
import numpy as np

from autobit import version

_PACKAGE = os.path.dirname(version.__file__) + os.sep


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


class Names(NamedTuple):
    globals: frozenset[str]
    attributes: frozenset[str]
    strings: frozenset[str]


@functools.lru_cache(maxsize=4096)
def names_in(code: CodeType) -> Names:
    instructions = [x for x in dis.get_instructions(code) if x.opcode in dis.hasname]
    is_global = [x.opname.endswith(("_GLOBAL", "LOAD_NAME")) for x in instructions]
    constants = [x for c in code.co_consts for x in (c if type(c) is tuple else (c,))]
    return Names(
        frozenset(x.argval for x, found in zip(instructions, is_global) if found),
        frozenset(x.argval for x, found in zip(instructions, is_global) if not found),
        frozenset(x for x in constants if type(x) is str),
    )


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


def line_that_changes(codes: Iterable[CodeType], names: list[str]) -> Line | None:
    """The likeliest line to have changed a value, from the names on the path to it."""
    best, found = 0, None
    for code in codes:
        lines: dict[int, list[dis.Instruction]] = {}
        for instruction in dis.get_instructions(code):
            number = instruction.positions and instruction.positions.lineno
            lines.setdefault(number or code.co_firstlineno, []).append(instruction)
        for number, instructions in lines.items():
            named = [x.argval for x in instructions if type(x.argval) is str]
            mentions = sum(n for n, name in enumerate(names, 1) if name in named)
            stores = any(x.opname in _STORES for x in instructions)
            if mentions * (1 + stores) > best:
                best, found = mentions * (1 + stores), Line(code.co_filename, number)
    return found


_STORES = {"STORE_ATTR", "STORE_DEREF", "STORE_GLOBAL", "STORE_SUBSCR", "DELETE_SUBSCR"}


class Unreplayable(RuntimeError):
    """Something that a function did cannot be done by a replay."""

    def __init__(self, what: str, remedy: str, line: Line | None = None) -> None:
        self.line = line or user_line()
        super().__init__(f"compile: {what}, at {self.line}; {remedy}")
