"""The eager kernel of an op whose lowering is much the quicker: a program of that one call."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from operator import call
from typing import Any, NamedTuple

from autobit.core import dtypes, threads
from autobit.core.base import wrap
from autobit.core.layout import Array, Layout, allocator
from autobit.core.patterns import Pattern, fitted
from autobit.core.substitution import resizer, substituted, with_numbers
from autobit.core.symbols import Scope, Sizes
from autobit.dispatch import Op, Params
from autobit.ir.statements import Buffer, Call
from autobit.programs.backup import Stopped
from autobit.programs.program import Program
from autobit.programs.recorder import apart
from autobit.tensor import Tensor

_MOST_FAMILIES, _MOST_KNOWN, _MOST_GENERAL, _MOST_EXACT = 256, 1024, 6, 16
# Sizes that have run this often were no passing ones, unless there are many such.
_SETTLED, _MOST_SETTLED = 16, 8
_SIZED = "shapes", "window"  # the parameters that hold sizes

# The layout of each operand, or None; and the parameters.
Key = tuple[tuple[Layout | None, ...], tuple[tuple[str, Any], ...]]


class _Compiled(NamedTuple):
    program: Program
    results: Callable[[Sizes], Any]  # their shapes and dtypes
    scratch: Callable[[Sizes], Any]  # its layouts


def _compiled(op: Op, key: Key, scope: Scope | None) -> _Compiled | None:
    assert op.shape is not None
    layouts, params = key[0], dict(key[1])
    operands = [x and Buffer(x, given=True, is_apart=True).whole for x in layouts]
    made = op.shape(*layouts, **params)
    made = made if type(made) is tuple else (made,)
    results = [Buffer(x, given=True, is_apart=True).whole for x in made]
    lone = Call(op, tuple(operands), params, tuple(results), False)
    given = [x.buffer for x in operands if x], [x.buffer for x in results]
    program = Program([lone], *given, scope, borrows=True)
    if program.not_lowered:
        return None
    kinds, scratch = [(x.shape, x.dtype) for x in results], [x.layout for x in program.scratch]
    return _Compiled(program, resizer(kinds), resizer(scratch))


def _with_sizes(key: Key, change: Callable[[int], Any]) -> Key:
    params = [(name, with_numbers(x, change) if name in _SIZED else x) for name, x in key[1]]
    return tuple([x and with_numbers(x, change) for x in key[0]]), tuple(params)


def _integers(key: Key) -> list[int]:
    found: list[int] = []
    _with_sizes(key, lambda n: found.append(n) or n)  # type: ignore[func-returns-value]
    return found


@dataclass
class _Family:
    """The programs for calls that differ only in their sizes."""

    runs: dict[Key, list[int]] = field(default_factory=dict)  # of each exact one, in a cell
    exact: dict[Key, _Compiled | None] = field(default_factory=dict)
    general: list[tuple[Pattern, _Compiled | None]] = field(default_factory=list)

    def find(self, op: Op, key: Key) -> tuple[_Compiled | None, Sizes]:
        if key in self.exact:
            return self.exact[key], ()
        integers = _integers(key)
        for pattern, known in self.general:
            if known and (sizes := pattern.sizes_for((), integers)) and known.program.serves(sizes):
                return known, sizes
        is_many = len(self.runs) >= _MOST_SETTLED
        others = [x for x, (count,) in self.runs.items() if is_many or count < _SETTLED]
        samples = [((), _integers(x)) for x in (*others[-3:], key)]
        if len(others) > 1 and len(self.general) < _MOST_GENERAL and (guess := fitted(samples)):
            scope = Scope(sizes := guess.sizes_for((), integers) or (), is_strict=True)
            formulas = iter(substituted(guess.formulas, scope.symbols))
            known = _compiled(op, _with_sizes(key, lambda _: next(formulas)), scope)
            self.general.append((guess, known))
            if known is not None:
                return known, sizes
        if len(self.runs) >= _MOST_EXACT:
            return None, ()
        self.exact[key], self.runs[key] = _compiled(op, key, None), [0]
        return self.exact[key], ()


class _Prepared(NamedTuple):
    """All that a call needs but its operands."""

    program: Program | None
    sizes: Sizes
    results: list[Callable[[], Array]]
    scratch: list[Callable[[], Array]]
    runs: list[int]


def _prepared(family: _Family, op: Op, key: Key) -> _Prepared:
    compiled, sizes = family.find(op, key)
    runs = family.runs.get(key, [0])
    if compiled is None:
        return _Prepared(None, (), [], [], runs)
    results = [allocator(Layout.dense(dtype, shape)) for shape, dtype in compiled.results(sizes)]
    scratch = [*map(allocator, compiled.scratch(sizes))]
    return _Prepared(compiled.program, sizes, results, scratch, runs)


_families: dict[Any, _Family] = {}
_known: dict[Any, _Prepared] = {}


def run(
    op: Op, operands: Sequence[Array | None], params: Params, layer: Hashable
) -> tuple[Array, ...] | None:
    """The op's results, which are row-major; None if it is not lowered for these operands.

    `layer` is the sizes that tell one layer of a model from another, and never become symbols.
    """
    key = tuple([None if x is None else Layout.of(x) for x in operands]), tuple(params.items())
    setting = op, threads._count, dtypes._default
    if (found := _known.get((setting, key))) is None:
        for table, most in (_families, _MOST_FAMILIES), (_known, _MOST_KNOWN):
            if len(table) >= most:
                table.pop(next(iter(table)), None)
        family = _families.setdefault((setting, layer, _with_sizes(key, lambda _: 0)), _Family())
        found = _known[setting, key] = _prepared(family, op, key)
    program, sizes, allocators, scratch, runs = found
    runs[0] += 1
    if program is None:
        return None
    results = tuple(map(call, allocators))
    try:
        program((*[x for x in operands if x is not None], *results, *map(call, scratch)), sizes)
    except Stopped as stopped:
        raise stopped.error from None
    return results


def on_arrays(
    function: Callable[..., Sequence[Tensor]], arrays: Sequence[Any]
) -> tuple[Array, ...]:
    """What such an op does where it is not lowered: the ops that it stands for, one by one."""

    def run() -> tuple[Array, ...]:
        results = function(*[None if x is None else wrap(x) for x in arrays])
        return tuple([x._converted(x._dtype, None)._array for x in results])

    return apart((), run, passengers=[])
