"""The code that defers one recorded call, written for it alone.

A matcher is `keys.describe` unrolled for the key of its step, followed by all that deferring does.
It may miss a call that has the key, which then goes the general way, but never takes another.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator
from itertools import combinations
from typing import Any

from autobit.core import dtypes
from autobit.core.dtypes import FROM_NUMPY
from autobit.core.layout import Layout
from autobit.core.modes import autocasting, current, inferring
from autobit.core.shapes import Size
from autobit.core.source import Source
from autobit.core.storage import is_still_lent, lent
from autobit.core.substitution import formulas_in
from autobit.core.symbols import SMALLEST, is_symbolic
from autobit.core.trees import Outline
from autobit.dispatch import Op
from autobit.programs.carriers import Carriers, carried
from autobit.stream import keys
from autobit.stream.debts import Debt
from autobit.stream.entries import Entry, InputForm, Place
from autobit.stream.keys import FAILED, MISSED
from autobit.stream.links import Link
from autobit.stream.sized_source import sized
from autobit.stream.trace import (
    ARRAY,
    DEFERRING,
    LEAF,
    LENT,
    NODE,
    STORAGE,
    TANGLED,
    TAPED,
    TENSOR,
    VIEW,
    leaves_closed_trace,
    plain_classes,
)
from autobit.stream.tree import Step
from autobit.stream.unbuilt import UnbuiltTape
from autobit.tape.nodes import Leaf
from autobit.tensor import Tensor

_NAMES = {
    "Debt": Debt, "FAILED": FAILED, "Leaf": Leaf, "MISSED": MISSED,
    "Tensor": Tensor, "UnbuiltTape": UnbuiltTape, "autocasting": autocasting, "current": current,
    "dtypes": dtypes, "inferring": inferring, "key_of": keys.key_of_constant, "lent": lent,
    "is_still_lent": is_still_lent, "Link": Link, "leaves_closed_trace": leaves_closed_trace,
    "new": object.__new__, "plain_classes": plain_classes,
    "carried": carried, "reference": weakref.ref,
}  # fmt: skip
_FEW_ROOTS = 4  # are quicker to compare in pairs than as a table
_SINGLETONS = (bool, type(None), type(...), dtypes.dtype, type, Op)


class _Unusual(Exception):
    """The call is left to the general way."""


def _is_ordinary(x: str) -> str:
    return f"({x}._trace is None or leaves_closed_trace({x}))"


class _Writer:
    def __init__(self, step: Step, otherwise: Callable[..., Any] | None) -> None:
        assert step.entry is not None and step.parent is not None
        self.step, self.parent, self.entry = step, step.parent, step.entry
        self.source = Source(["trace", "args", "kwargs"], _NAMES)
        self.name, self.add = self.source.name, self.source.lines.append
        self._miss = self.source.call(otherwise, "trace, args, kwargs") if otherwise else "MISSED"
        self._forms: list[InputForm] = []
        self._tensors: dict[int, str] = {}  # the variable that holds each, by place
        self._records: list[str] = []  # of the new inputs
        self._roots: dict[str, str] = {}  # of those that are the first on their memory: positions
        self._count = 0
        self.add("inputs, results = trace.inputs, trace.results")
        if step.size_count:
            self.add("s = trace.sizes")
        self._sources: dict[str, str] = {}  # where to find each size, by the text of its symbol
        self._sized: list[str] = []  # the conditions that need the sizes

    def _variable(self) -> str:
        self._count += 1
        return f"v{self._count}"

    def _require(self, *conditions: str) -> None:
        self.add(f"if not ({' and '.join(conditions)}): return {self._miss}")

    def match(self, carriers: Carriers) -> None:
        _, recording, default, *items = self.step.key
        self._forms = [form for entry in self.step.entries() for form in entry.inputs]
        modes = "not (inferring and current.inference or autocasting and current.autocast)"
        if len(items) > 1 and type(items[-2]) is tuple and type(items[-1]) in keys.DTYPES:
            flags = "(current.grad_enabled, current.inference, current.autocast)"
            modes = f"{flags} == {self.name(items[-2])}"
            modes += f" and current.autocast_dtype is {self.name(items[-1])}"
            del items[-2:]
        args, kwargs = self.entry.arguments.filled(lambda place: None)
        self._require(
            f"len(args) == {len(args)}",
            f"len(kwargs) == {len(kwargs)}" if kwargs else "not kwargs",
            f"current.recording is {recording}",
            f"dtypes._default is {self.name(default)}",
            modes,
            f"len(inputs) == {self.name(self.parent.input_count)}",
        )
        self._require(f"trace.state == {DEFERRING}")
        if not self.parent.depth:
            self._require(f"{self.name(self.step)}.is_live")
        remaining = iter(items)
        variables = self._unpacked("args", len(args))
        for n, (kind, dtype) in carriers.items():
            x = variables[n]
            self._require(
                f"type({x}) is {self.name(kind)}",
                f"({x} := carried({x}, {self.name(dtype)})) is not None",
            )
        for x in variables:
            self._argument(x, remaining)
        for _ in kwargs:
            self.add(
                f"{(x := self._variable())} = kwargs.get({self.name(next(remaining))}, MISSED)"
            )
            self._argument(x, remaining)
        self._match_sizes()
        if len(self._roots) > _FEW_ROOTS:
            self.add(f"roots = {{{', '.join(f'{x}: {n}' for x, n in self._roots.items())}}}")
            self._require(
                f"len(roots) == {len(self._roots)}", "trace.roots.keys().isdisjoint(roots)"
            )
        elif self._roots:
            self.add("known = trace.roots")
            differ = [f"{x} != {y}" for x, y in combinations(self._roots, 2)]
            self._require(*[f"{x} not in known" for x in self._roots], *differ)

    def _match_sizes(self) -> None:
        step, first = self.step, self.parent.size_count
        if new := [self._sources.get(f"s[{n}]") for n in range(first, step.size_count)]:
            if None in new:
                raise _Unusual
            self._require(*[f"{x} >= {SMALLEST}" for x in new])
            self.add(f"s = s[:{first}] + ({''.join(f'{x}, ' for x in new)})")
        if step.exact_sizes and not self.parent.exact_sizes:
            self._sized.append(f"s[:{step.size_count}] == {self.name(step.exact_sizes)}")
        if conditions := [*self._sized, *self.entry.guards]:
            self._require(*conditions)

    def _integer(self, x: str, wanted: Any) -> None:
        if not is_symbolic(wanted):
            return self._require(f"type({x}) is int", f"{x} == {self.name(wanted)}")
        self._require(f"type({x}) is int")
        self._sources.setdefault(wanted.text, x)
        return self._sized.append(f"{x} == {wanted.text}")

    def _layout(self, x: str, layout: Layout) -> str:
        """What can be asked of a tensor's layout before the sizes are known."""
        if not layout.is_symbolic:
            return f"{x}._layout is {self.name(layout)}"
        for field in "shape", "strides":
            for dim, n in enumerate(getattr(layout, field)):
                if is_symbolic(n):
                    self._sources.setdefault(n.text, f"{x}._layout.{field}[{dim}]")
        self._sized.append(f"{x}._layout is {sized(self.source, layout)}")
        return f"{x}._layout.ndim == {layout.ndim}"

    def _unpacked(self, sequence: str, count: int) -> list[str]:
        variables = [self._variable() for _ in range(count)]
        self.add(f"[{', '.join(variables)}] = {sequence}")
        return variables

    def _argument(self, x: str, items: Iterator[Any]) -> None:
        first = next(items)
        if type(first) is int:
            self._known(x, first)
        elif type(first) is Layout:
            next(items)
            self._new_input(x, self.parent.input_count + len(self._records))
        elif first is tuple or first is list:
            count = next(items)
            self._require(f"type({x}) is {first.__name__}", f"len({x}) == {count}")
            for item in self._unpacked(x, count):
                self._argument(item, items)
        elif first in _SINGLETONS:
            self._require(f"{x} is {self.name(next(items))}")
        elif formulas_in(value := next(items)) and first is not slice:
            if first is int:
                return self._integer(x, value)
            if first is not Size:
                raise _Unusual
            self._require(f"type({x}) is {self.name(Size)}", f"len({x}) == {len(value)}")
            for item, wanted in zip(self._unpacked(x, len(value)), value):
                self._integer(item, wanted)
        elif keys.is_by_value(first, value):
            self._require(f"type({x}) is {self.name(first)}", f"{x} == {self.name(value)}")
        elif first in (float, complex):
            self._require(f"type({x}) is {first.__name__}", f"repr({x}) == {self.name(value)}")
        elif first is slice:
            self._require(f"type({x}) is slice")
            for field, bound in zip(("start", "stop", "step"), value):
                if bound is None:
                    self._require(f"{x}.{field} is None")
                else:
                    self._integer(f"{x}.{field}", bound)
        else:
            self._require(f"key_of({x}) == {self.name((first, value))}")

    def _known(self, x: str, place: int) -> None:
        if place in self._tensors:
            return self._require(f"{x} is {self._tensors[place]}")
        self._tensors[place] = x
        if place >= 0:
            return self._require(f"type({x}) is Tensor", f"results[{self.name(place)}]() is {x}")
        self.add(f"old = inputs[{self.name(~place)}]")
        if any(entry.gains_history == ~place for entry in self.parent.entries()):
            return self._require(f"{x} is old[{TENSOR}]")
        if self._forms[~place].kind & TAPED:
            is_linked = f"type(link := old[{NODE}]) is Link and {x}._trace is link.tape"
            return self._require(f"{x} is old[{TENSOR}]", is_linked, f"{x}._place == link.position")
        return self._require(f"{x} is old[{TENSOR}]", f"{x}._node is old[{NODE}]")

    def _new_input(self, x: str, index: int) -> None:
        layout, kind, _, on_root, on_storage = self._forms[index]
        is_taped_view = kind == TAPED | VIEW | TANGLED
        is_usual = is_taped_view or not kind & ~(LEAF | TAPED | VIEW | LENT)
        if not is_usual or layout.dtype.name == "bfloat16":
            raise _Unusual
        self._tensors[~index] = x
        array, storage, node, base, root = (f"{field}{index}" for field in "asnbr")
        conditions = [f"type({x}) in plain_classes", self._layout(x, layout)]
        if kind & TAPED:
            conditions += f"type({x}._trace) is UnbuiltTape", f"({node} := {x}._trace.link_to({x}))"
        elif kind & LEAF:
            conditions += f"{x}._trace is None", f"type({node} := {x}._node) is Leaf"
        else:
            conditions += _is_ordinary(x), f"({node} := {x}._node) is None"
        conditions.append(f"({base} := {x}._base) is {'not ' * bool(kind & VIEW)}None")
        if is_taped_view:
            conditions.append(f"{base}._trace is {x}._trace")
        elif kind & VIEW:
            conditions += f"{x}._base_node is None", _is_ordinary(base), f"not {base}._node"
        self._require(*conditions)
        self.add(f"{array}, {storage} = {x}._array, {x}._storage")
        self.add(f"{root} = id({storage}.root)")
        conditions = [f"({root} not in lent or not is_still_lent({storage}.root))"]
        if kind & LENT:
            conditions = [f"{root} in lent", f"{array}.flags.writeable"]
        if on_root == index:
            self._roots[root] = self.name(index)
        else:
            conditions += self._kinship(index)
        self._require(*conditions)
        constants = ", ".join(map(self.name, (kind, on_root, on_storage)))
        fields = f"{x}, {array}, {storage}, {node}, {storage}.version, {base}, {constants}"
        self._records.append(f"({fields})")

    def _kinship(self, index: int) -> list[str]:
        """Two arrays may be one where the step had two, which only makes it more careful."""
        _, kind, buffer, on_root, on_storage = self._forms[index]

        def field(letter: str, n: int) -> str:
            is_new = n >= self.parent.input_count
            position = ARRAY if letter == "a" else STORAGE
            return f"{letter}{n}" if is_new else f"inputs[{n}][{position}]"

        kin = [n for n, x in enumerate(self._forms[:index]) if x.first_on_root == on_root]
        conditions = [f"s{index}.root is {field('s', on_root)}.root"]
        if on_storage == index:
            firsts = {self._forms[n].first_on_storage for n in kin}
            conditions += [f"s{index} is not {field('s', n)}" for n in sorted(firsts)]
        elif kind & (LEAF | TAPED) and not kind & VIEW:
            raise _Unusual  # it might be a tensor that the trace knows
        else:
            conditions.append(f"s{index} is {field('s', on_storage)}")
        twins = [n for n in kin if self._forms[n].buffer is buffer]
        return conditions + [f"a{index} is {field('a', n)}" for n in twins[:1]]

    def defer(self, *, binds_sizes: bool = False) -> Callable[..., Any]:
        """The trace moves in lines with no call, so no thread or signal finds it half moved."""
        entry, parent, name, add = self.entry, self.name(self.parent), self.name, self.add
        is_here = f"if trace.state != {DEFERRING} or trace.step is not {parent}: return MISSED"
        if self._records:
            add(f"records = ({', '.join(self._records)},)")
            add(is_here)
            add("inputs += records")
        if binds_sizes and self.step.size_count > self.parent.size_count:
            add(is_here)
            add("trace.sizes = s")
        if len(self._roots) > _FEW_ROOTS:
            add("trace.roots |= roots")
        else:
            self.source.lines += [f"known[{x}] = {n}" for x, n in self._roots.items()]
        for check in entry.early_checks:
            add(is_here)
            add(f"if {self.source.call(check.fails, 'trace')}: return FAILED")
        if not self.parent.depth:
            add("trace.debt = Debt(trace)")
        if entry.runs_earlier_calls or entry.feeds:
            add(is_here)
            add(f"trace.debt.prepare({name(entry)})")
        first, references = self.parent.result_count, []
        for place, layout in enumerate(entry.layouts, first):
            x = self._tensors[place] = f"t{place - first}"
            add(f"{x} = new(Tensor)")
            add(f"{x}._layout, {x}._bits = {sized(self.source, layout)}, {layout.bits}")
            add(f"{x}._dtype = {name(FROM_NUMPY[layout.dtype])}")
            add(f"{x}._grad = {x}._dual = None")
            add(f"{x}._trace, {x}._place = trace, {name(place)}")
            references.append(f"reference({x}),")
        add(f"result = {self._result(entry.result.outline, iter(entry.result.leaves))}")
        add(f"made = ({''.join(references)})")
        add(is_here)
        add("results += made")
        add(f"trace.step = {name(self.step)}")
        if entry.may_fail:
            add(f"if not trace.run_pending({name(self.step)}): return FAILED")
        for n, count in entry.writes:
            add(f"inputs[{name(n)}][{STORAGE}].version += {count}")
        if entry.gains_history is not None:
            add(f"trace.take_input({entry.gains_history}, hides_node=True)")
        if entry.runs_at_once and not entry.may_fail:
            add(f"trace.run_pending({name(self.step)})")
        add("return result")
        return self.source.function()

    def _result(self, outline: Outline, leaves: Iterator[Any]) -> str:
        if outline is None:
            leaf = next(leaves)
            if type(leaf) is not Place:
                return self.name(leaf)
            held = f"trace.results[{leaf}]()" if leaf >= 0 else f"inputs[{~leaf}][{TENSOR}]"
            return self._tensors.get(leaf, held)
        make, names, children = outline
        items = [self._result(child, leaves) for child in children]
        if names is not None:
            items = [f"({self.name(key)}, {item})" for (key, _), item in zip(names, items)]
        listed = "".join([f"{item}, " for item in items])
        if make is tuple or make is list:
            return f"({listed})" if make is tuple else f"[{listed}]"
        return self.source.call(getattr(make, "_make", make), f"[{listed}]")


def add_matcher(step: Step, carriers: Carriers | None = None) -> None:
    """Have the step's call tried first of all, where its function is called after the parent."""
    assert step.parent is not None
    function, matchers = step.key[0], step.parent.matchers
    writer = _Writer(step, matchers.get(function))
    try:
        writer.match(carriers or {})
    except _Unusual:
        return
    matchers[function] = writer.defer(binds_sizes=True)


def deferring_of(step: Step) -> Callable[..., Any]:
    """A matcher with no checks, for a call that has the key and whose inputs have entered."""
    entry: Entry | None = step.entry
    assert entry is not None
    entry.defer = entry.defer or _Writer(step, None).defer()
    return entry.defer
