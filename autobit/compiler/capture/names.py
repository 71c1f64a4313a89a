"""What a piece of code names, read from its bytecode."""

from __future__ import annotations

import dis
import functools
import re
import sys
from collections.abc import Iterable
from types import CodeType
from typing import NamedTuple

from autobit.compiler.capture.origins import Line

_TAKES_A_NAME = {"getattr", "hasattr", "setattr"}
_COMPUTES_NAMES = {
    *_TAKES_A_NAME, "__dict__", "__getattribute__", "asdict", "astuple", "attrgetter", "copy",
    "deepcopy", "methodcaller", "replace", "vars",
}  # fmt: skip
# The rest of `getattr(a.b, "name")` or `getattr(a, "name", None)`.
_LITERAL_NAME = re.compile(r"LOAD_(FAST|DEREF|GLOBAL)\w* (LOAD_ATTR )*(LOAD_CONST ){1,2}(PRE)?CALL")
_STORES = {"STORE_ATTR", "STORE_DEREF", "STORE_GLOBAL", "STORE_SUBSCR", "DELETE_SUBSCR"}
_MUTATORS = {"add", "append", "clear", "extend", "insert", "next", "pop", "remove", "update"}


class Names(NamedTuple):
    globals: set[str]
    attributes: set[str]
    methods: set[str]  # attributes that are looked up only to be called
    imports: set[str]
    strings: set[str]
    computes_names: bool


def _loads_method(instruction: dis.Instruction) -> bool:
    if sys.version_info < (3, 12):
        return instruction.opname == "LOAD_METHOD"
    return instruction.opname == "LOAD_ATTR" and bool((instruction.arg or 0) & 1)


@functools.lru_cache(maxsize=4096)
def names_in(code: CodeType) -> Names:
    constants = [x for c in code.co_consts for x in (c if type(c) in (tuple, frozenset) else (c,))]
    names = Names(set(), set(), set(), set(), {x for x in constants if type(x) is str}, False)
    instructions = list(dis.get_instructions(code))
    for n, instruction in enumerate(instructions):
        if instruction.opcode not in dis.hasname:
            continue
        name = instruction.argval
        if instruction.opname.endswith(("_GLOBAL", "LOAD_NAME")):
            names.globals.add(name)
        elif instruction.opname == "IMPORT_NAME":
            names.imports.update((name, name.partition(".")[0]))
        else:
            (names.methods if _loads_method(instruction) else names.attributes).add(name)
        if name in _COMPUTES_NAMES and not (name in ("copy", "replace") and name in names.methods):
            following = " ".join(x.opname for x in instructions[n + 1 : n + 10])
            if not (name in _TAKES_A_NAME and _LITERAL_NAME.match(following)):
                names = names._replace(computes_names=True)
    return names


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
