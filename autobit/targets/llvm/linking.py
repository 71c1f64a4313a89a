"""A kernel that calls others, as units that are each compiled once, whatever else calls them.

A unit is a module whose function is named by its digest. The text of a caller begins with the units
that it needs, each ended by a comment with that name.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable

Units = dict[str, str]

_END = re.compile(r"^; end of (\w+)\n", re.MULTILINE)
_FUNCTION = re.compile(r"@([^(]+)\(")


def digest(*texts: str) -> str:
    return hashlib.sha256("\n".join(texts).encode()).hexdigest()[:40]


def units_of(module: str, name: str = "kernel") -> Units:
    """Those that `@name` calls, and last its own."""
    *callees, own = _END.split(module)
    symbol = f"{name}_{digest(own)}"
    units = dict(zip(callees[1::2], callees[::2]))
    return units | {symbol: own.replace(f"@{name}(", f"@{symbol}(")}


def with_callees(module: str, callees: Iterable[Units]) -> str:
    units = {symbol: text for each in callees for symbol, text in each.items()}
    return "".join([f"{text}; end of {symbol}\n" for symbol, text in units.items()]) + module


def as_one(modules: Iterable[str]) -> str:
    """LLVM takes longer to start on a module than on a kernel."""
    units = dict.fromkeys(x for module in modules for x in _END.split(module)[::2])
    lines = [line for unit in units for line in unit.splitlines()]
    defined = {_FUNCTION.findall(line)[0] for line in lines if line.startswith("define ")}
    declarations = {line for line in lines if line.startswith("declare ")}
    outside = sorted(x for x in declarations if defined.isdisjoint(_FUNCTION.findall(x)))
    return "\n".join(outside + [line for line in lines if line not in declarations])
