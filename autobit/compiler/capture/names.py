"""What a piece of code names, read from its bytecode. Where that is unclear, it may be anything."""

from __future__ import annotations

import dis
import functools
import re
import sys
from collections.abc import Iterable, Sequence
from types import CodeType
from typing import Any, NamedTuple

from autobit.compiler.capture.origins import Line

TAKES_A_NAME = frozenset({"delattr", "getattr", "hasattr", "setattr"})
COMPUTES_NAMES = TAKES_A_NAME | {"attrgetter", "methodcaller", "vars"}
_ALL_ATTRIBUTES = {"__dict__", "__getattribute__", "__getstate__", "__reduce__", "__reduce_ex__"}
_PROBES = COMPUTES_NAMES | _ALL_ATTRIBUTES | {"AttributeError", "Exception", "ImportError", "dir"}
_STORES = {"STORE_ATTR", "STORE_DEREF", "STORE_GLOBAL", "STORE_SUBSCR", "DELETE_SUBSCR"}
_MUTATORS = {"add", "append", "clear", "extend", "insert", "next", "pop", "remove", "update"}
_IDLE = {"EXTENDED_ARG", "KW_NAMES", "NOP", "NOT_TAKEN", "RESUME"}
_GLOBALS = ("_GLOBAL", "_GLOBALS", "LOAD_NAME")
_VARIABLES = ("LOAD_FAST", "LOAD_DEREF")


class Step(NamedTuple):
    """An instruction, alike in all versions of Python. `effect` is on the depth of the stack."""

    op: str
    value: Any
    effect: int | None  # None for a jump


class Import(NamedTuple):
    name: str
    level: int


class Names(NamedTuple):
    globals: set[str]
    attributes: set[str]
    methods: set[str]  # attributes that are looked up only to be called
    imports: set[Import]
    strings: set[str]
    # The variables whose attributes it reaches by computed names; None stands for any object.
    searched: set[str | None]
    probes: bool  # whether it may go on after finding an attribute missing


def _steps_in(instruction: dis.Instruction) -> list[Step]:
    op, value = instruction.opname, instruction.argval
    if "_FAST" in op and op != "LOAD_FAST_AND_CLEAR":
        ops = re.findall("[A-Z]+_FAST", op)
        values = value if len(ops) > 1 else [value]
        return [Step(x, name, 1 if x == "LOAD_FAST" else -1) for x, name in zip(ops, values)]
    if instruction.opcode in (*dis.hasjrel, *dis.hasjabs):
        return [Step(op, value, None)]
    effect = dis.stack_effect(instruction.opcode, instruction.arg)
    if op == "LOAD_ATTR" and sys.version_info >= (3, 12) and (instruction.arg or 0) & 1:
        op = "LOAD_METHOD"
    elif op == "BINARY_OP" and instruction.argrepr == "[]":
        op = "BINARY_SUBSCR"
    elif op in ("LOAD_SMALL_INT", "LOAD_COMMON_CONSTANT"):
        op = "LOAD_CONST"
    elif instruction.opcode in dis.hasname and op.endswith(_GLOBALS):
        op = "LOAD_GLOBAL" if op.startswith("LOAD") else "STORE_GLOBAL"
    return [] if op in _IDLE else [Step(op, value, effect)]


@functools.lru_cache(maxsize=256)
def steps_of(code: CodeType) -> list[Step]:
    return [step for x in dis.get_instructions(code) for step in _steps_in(x)]


def is_whole_argument(steps: Sequence[Step], n: int) -> bool:
    """Whether what step `n` loads goes to the pending call as it is."""
    depth = 0
    for step in steps[n + 1 :]:
        if step.effect is None or (depth := depth + step.effect) <= 0:
            return depth < 0 and step.op in ("CALL", "PRECALL")
    return False


def _has_literal_name(steps: Sequence[Step], n: int) -> bool:
    """Whether step `n` starts a call like `getattr(a.b, "name", ...)`."""
    if steps[n].value not in TAKES_A_NAME or steps[n + 1].op not in (*_VARIABLES, "LOAD_GLOBAL"):
        return False
    second = next(k for k in range(n + 2, len(steps)) if steps[k].op != "LOAD_ATTR")
    is_string = steps[second].op == "LOAD_CONST" and type(steps[second].value) is str
    return is_string and is_whole_argument(steps, second)


def _searched(steps: Sequence[Step], n: int) -> str | None:
    """The variable that step `n` searches, if that has one value from the start of the code."""
    if steps[n].value == "__dict__":
        subject = steps[n - 1]
    elif steps[n].op == "LOAD_GLOBAL" and steps[n].value in (*TAKES_A_NAME, "vars"):
        subject = steps[n + 1] if is_whole_argument(steps, n + 1) else steps[n]
    else:
        return None
    is_assigned = any(x.op.startswith("STORE_") and x.value == subject.value for x in steps)
    is_given = subject.op in _VARIABLES and not is_assigned
    return subject.value if is_given else None


@functools.lru_cache(maxsize=4096)
def names_in(code: CodeType) -> Names:
    constants = [x for c in code.co_consts for x in (c if type(c) in (tuple, frozenset) else (c,))]
    steps, strings = steps_of(code), {x for x in constants if type(x) is str}
    probes = not _PROBES.isdisjoint(code.co_names) or any(x.op == "MATCH_CLASS" for x in steps)
    names = Names(set(), set(), set(), set(), strings, set(), probes)
    for n, (op, name, _) in enumerate(steps):
        if op == "IMPORT_NAME":
            names.imports.add(Import(name, steps[n - 2].value))
        elif op == "MATCH_CLASS":
            names.attributes.add("__match_args__")
        elif op.endswith(("_GLOBAL", "_ATTR", "_METHOD", "IMPORT_FROM")):
            role = names.methods if op == "LOAD_METHOD" else names.attributes
            (names.globals if op.endswith("_GLOBAL") else role).add(name)
            if name in _ALL_ATTRIBUTES or (
                name in COMPUTES_NAMES and not _has_literal_name(steps, n)
            ):
                names.searched.add(_searched(steps, n))
    return names


def words_of(text: str) -> list[str]:
    """The attributes that a string may name: as itself, as a dotted path, or in a format."""
    fields = re.findall(r"{([^{}]*)", text) if "{" in text else [text] * (" " not in text)
    return [word for field in fields for word in re.findall(r"\w+", field)]


def line_that_changes(codes: Iterable[CodeType], names: list[str]) -> Line | None:
    """The likeliest line to have changed a value, from the names on the path to it."""
    best, found = 0, None
    for code in codes:
        lines: dict[int, list[dis.Instruction]] = {}
        for instruction in dis.get_instructions(code):
            if number := instruction.positions and instruction.positions.lineno:
                lines.setdefault(number, []).append(instruction)
        for number, instructions in lines.items():
            named = [x.argval for x in instructions if type(x.argval) is str]
            mentions = sum(n for n, name in enumerate(names, 1) if name in named)
            stores = any(x.opname in _STORES for x in instructions) or _MUTATORS & set(named)
            if (score := mentions * (2 if stores else 1)) > best:
                best, found = score, Line(code.co_filename, number)
    return found
