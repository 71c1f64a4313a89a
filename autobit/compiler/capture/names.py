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
_ALL_ATTRIBUTES = {
    "__dict__", "__getattribute__", "__getstate__", "__reduce__", "__reduce_ex__", "getattr_static",
    "getmembers",
}  # fmt: skip
_PROBES = COMPUTES_NAMES | _ALL_ATTRIBUTES | {"AttributeError", "Exception", "ImportError", "dir"}
_STORES = {"STORE_ATTR", "STORE_DEREF", "STORE_GLOBAL", "STORE_SUBSCR", "DELETE_SUBSCR"}
_MUTATORS = {"add", "append", "clear", "extend", "insert", "next", "pop", "remove", "update"}
_IDLE = {"EXTENDED_ARG", "KW_NAMES", "NOP", "NOT_TAKEN", "RESUME"}
_GLOBALS = ("_GLOBAL", "_GLOBALS", "LOAD_NAME")
_VARIABLES = ("LOAD_FAST", "LOAD_DEREF", "LOAD_GLOBAL")

Path = tuple[str, ...]  # a variable, and then attributes
ITS_TYPE = "type()"  # may end a path


class Step(NamedTuple):
    """An instruction, alike in all versions of Python. `effect` is on the depth of the stack."""

    op: str
    value: Any
    effect: int | None  # where it goes on with the next; None if it never does


class Import(NamedTuple):
    name: str
    level: int


class Names(NamedTuple):
    globals: set[str]
    attributes: set[str]
    methods: set[str]  # attributes that are looked up only to be called
    imports: set[Import]
    strings: set[str]
    # The objects whose attributes it reaches by computed names; None stands for any object.
    searched: set[Path | None]
    probes: bool  # whether it may go on after finding an attribute missing


def _steps_in(instruction: dis.Instruction) -> list[Step]:
    op, value = instruction.opname, instruction.argval
    if "_FAST" in op and op != "LOAD_FAST_AND_CLEAR":
        ops = re.findall("[A-Z]+_FAST", op)
        values = value if len(ops) > 1 else [value]
        return [Step(x, name, 1 if x == "LOAD_FAST" else -1) for x, name in zip(ops, values)]
    if op.startswith(("JUMP_FORWARD", "JUMP_BACKWARD")):
        return [Step(op, value, None)]
    effect = dis.stack_effect(instruction.opcode, instruction.arg, jump=False)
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
    label = [Step("LABEL", None, 0)]
    return [y for x in dis.get_instructions(code) for y in label * x.is_jump_target + _steps_in(x)]


def is_whole_argument(steps: Sequence[Step], n: int) -> bool:
    """Whether what step `n` loads goes to the pending call as it is."""
    depth = 0
    for step in steps[n + 1 :]:
        if step.effect is None or (depth := depth + step.effect) <= 0:
            return depth < 0 and step.op in ("CALL", "PRECALL")
    return False


def _is_called(step: Step) -> bool:
    """Python makes room for `self` as it loads a global that is to be called."""
    return step.op == "LOAD_GLOBAL" and step.effect == 2


def subscript_of(steps: Sequence[Step], n: int) -> int | None:
    """The step that takes an item or a slice of what step `n` gives, if that is its use."""
    depth = 0
    for k in range(n + 1, len(steps)):
        op, _, effect = steps[k]
        if effect is None or "JUMP" in op or op in ("COPY", "SWAP"):
            break
        if (depth := depth + effect) <= 0:
            return k if depth == 0 and op in ("BINARY_SUBSCR", "BINARY_SLICE") else None
    return None


def simple_call_around(steps: Sequence[Step], n: int) -> tuple[str, int, int] | None:
    """If step `n` ends an argument of `name(a.b, c, 1)`: the name, its position, the last step."""

    def is_simple(step: Step) -> bool:
        return step.op in (*_VARIABLES, "LOAD_ATTR", "LOAD_CONST") and not _is_called(step)

    others = [k for k, step in enumerate(steps) if not is_simple(step)]
    first, last = max((k for k in others if k < n), default=0), min(k for k in others if k > n)
    last += steps[last].op == "PRECALL"
    if not _is_called(steps[first]) or steps[last].op not in ("CALL", "CALL_KW"):
        return None
    starts = [k for k in range(first + 1, last) if is_simple(steps[k]) and steps[k].effect]
    is_whole = len(starts) == steps[last].value + (steps[last].op == "CALL_KW")
    position = sum(k <= n for k in starts) - 1
    return (
        (steps[first].value, position, last)
        if is_whole and steps[n + 1].op != "LOAD_ATTR"
        else None
    )


def _has_literal_name(steps: Sequence[Step], n: int) -> bool:
    """Whether step `n` starts a call like `getattr(a.b[0], "name", ...)`."""
    depth = 0
    for k in range(n + 1, len(steps)) if _is_called(steps[n]) else ():
        op, value, effect = steps[k]
        if depth == 1 and op == "LOAD_CONST" and type(value) is str and is_whole_argument(steps, k):
            return steps[n].value in TAKES_A_NAME
        if effect is None or "JUMP" in op or (depth := depth + effect) <= 0:
            break
    return False


def _searched(steps: Sequence[Step], n: int) -> Path | None:
    """The object that step `n` searches, if that can be told before the code starts."""
    others = [k for k, step in enumerate(steps) if step.op != "LOAD_ATTR"]
    suffix: Path = ()
    if steps[n].value == "__dict__":
        first, end = max(k for k in others if k < n), n
    elif _is_called(steps[n]) and steps[n].value in (*TAKES_A_NAME, "vars"):
        first, end = n + 1, min(k for k in others if k > n + 1)
        last = end - 1
        if steps[first].value == "type" and _is_called(steps[first]):
            first, end = n + 2, min(k for k in others if k > n + 2)
            last = end + (steps[end].op == "PRECALL")
            if steps[last][:2] != ("CALL", 1):
                return None
            suffix = (ITS_TYPE,)
        if _is_called(steps[first]) or not is_whole_argument(steps, last):
            return None
    else:
        return None
    path = tuple(step.value for step in steps[first:end])
    is_assigned = any(x.op.startswith("STORE_") and x.value in path for x in steps)
    return None if is_assigned or steps[first].op not in _VARIABLES else path + suffix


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
            elif name in ("__delattr__", "__setattr__"):
                # It is a method of `self` or `super()`, or else is given its object.
                names.searched.add(code.co_varnames[:1] if code.co_argcount else None)
                if steps[n - 1][:2] == ("LOAD_GLOBAL", "object") and steps[n + 1].op in _VARIABLES:
                    names.searched.add((steps[n + 1].value,))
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
