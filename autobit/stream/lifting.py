"""Making a call that has just been recorded again, on symbols, to record it for all sizes."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from autobit.core.layout import Layout
from autobit.core.substitution import formulas_in, sampled, substituted
from autobit.core.symbols import Scope, Sizes, Unsized
from autobit.dispatch import Op, Operands, Params
from autobit.ir.statements import Buffer, Call, Ref
from autobit.programs.recorder import apart
from autobit.stream.dry_run import DryRun
from autobit.stream.entries import Entry, Place, Template
from autobit.stream.trace import Trace
from autobit.stream.tree import Step
from autobit.tensor import Tensor


class Lifter(DryRun):
    """It follows a trace that records, so that each call is made only once more."""

    def __init__(self, at: Step, sizes: Sizes) -> None:
        self.at, self.scope = at, Scope(sizes[: at.size_count])
        self._lifted: Iterator[Buffer] | None = None
        super().__init__(at, self.scope.symbols, has_values=False)
        self._guards = {x for entry in at.entries() for x in entry.guards}

    def record(self, op: Op, operands: Operands, params: Params, target: Tensor | None) -> Any:
        if self._lifted is not None:
            self._expected = None
        return super().record(op, operands, params, target)

    def buffer_for(self, result: Tensor) -> Buffer:
        if (buffer := next(self._lifted or iter(()), None)) is None:
            raise Unsized("it makes other calls for other sizes")
        buffer.layout = result._layout
        return buffer

    def lift(self, step: Step, entry: Entry, sizes: Sizes) -> Entry | None:
        """The entry's twin on symbols, with the same buffers; None if it needs their values."""
        self.scope.extend(sizes[: step.size_count])
        self.sizes, self.calls = self.scope.symbols, []
        arguments, layouts = _on_symbols(entry.arguments, substituted(step.key[3:], self.sizes))
        inputs = [form._replace(layout=x) for form, x in zip(entry.inputs, layouts, strict=True)]
        known = {form.buffer for form in self.inputs}
        for form in inputs:
            if form.buffer not in known:
                form.buffer.layout = form.layout.replace(bits=0)
        general = dataclasses.replace(entry, arguments=arguments, inputs=inputs)
        made = [x for _, each in entry.made for x in (each if type(each) is tuple else (each,))]
        first, self._lifted = len(self.result_twins), iter(made)
        try:
            result = apart((self,), self.replay, general)
        except Exception:
            return None  # whatever it has met, the call is right as it was recorded
        finally:
            self._lifted = None
        general.calls, general.layouts = self.calls, [x._layout for x in self.result_twins[first:]]
        is_same = len(self.calls) == len(entry.calls) and all(map(_agree, self.calls, entry.calls))
        is_same = is_same and [*map(_steps, sampled(general.layouts))] == [
            *map(_steps, entry.layouts)
        ]
        if not is_same or self.scope.is_pinned or self.refusal or formulas_in(result):
            return None
        general.guards = tuple([x for x in self.scope.guards if x not in self._guards])
        self._guards.update(general.guards)
        self.at = step
        return general


def lifted(trace: Trace, step: Step, entry: Entry) -> Entry | None:
    assert step.parent is not None
    lifter, trace.lifter = trace.lifter, None
    if lifter is None or lifter.at is not step.parent:
        lifter = Lifter(step.parent, trace.sizes)
    if (general := lifter.lift(step, entry, trace.sizes)) is not None:
        trace.lifter, step.seen_sizes = lifter, trace.sizes[: step.size_count]
    return general


def _on_symbols(arguments: Template, key: Any) -> tuple[Template, list[Layout]]:
    """The arguments with the symbols of a key, and the layouts that it has for new inputs."""
    items, layouts = iter(key), []

    def walk(x: Any) -> Any:
        first = next(items)
        if type(x) is Place:
            if type(first) is Layout:
                layouts.append(first)
                next(items)
            return x
        value = next(items)
        if type(x) is tuple or type(x) is list:
            return type(x)(map(walk, x))
        return x if not formulas_in(value) else slice(*value) if first is slice else value

    args, kwargs = arguments.filled(Place)
    general = tuple(map(walk, args)), {next(items): walk(x) for x in kwargs.values()}
    return Template.of(general), layouts


def _steps(x: Any) -> Any:
    """A stride that is never stepped along may differ between a kernel and its shape rule."""
    strides = [stride for n, stride in zip(x.shape, x.strides) if n > 1 and x.size]
    return x.dtype, x.shape, strides, x.bits


def _comparable(x: Any) -> Any:
    if type(x) is Ref:
        return x.buffer.fixed is not None or x.buffer, x.offset if x.size else 0, _steps(x)
    if type(x) is dict:
        return [*map(_comparable, x.items())]
    if type(x) is Layout:
        return _steps(x)
    if isinstance(x, (tuple, list)):
        return [*map(_comparable, x)]
    if isinstance(x, (float, complex)):
        return repr(complex(x))
    return x.tobytes() if type(x) is np.ndarray else x


def _agree(general: Call, recorded: Call) -> bool:
    """Whether the one is the other at the sample. A result that was a table may now be computed."""
    general = sampled(general)
    is_table = [x.buffer.fixed is not None for x in recorded.operands if type(x) is Ref] == [True]
    if is_table and Ref not in map(type, general.operands):
        return _comparable(general.results) == _comparable(recorded.results)
    return _comparable(general) == _comparable(recorded)
