"""Running a call for the last time, to note what it does."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from autobit.core.device import CPU
from autobit.core.layout import Array
from autobit.core.loading import load_module
from autobit.core.modes import current, interceptors
from autobit.core.storage import lent
from autobit.core.substitution import substituted
from autobit.core.symbols import sample_of
from autobit.dispatch import Op, Operands, Params
from autobit.ir.statements import Buffer, Call, Ref
from autobit.programs.recorder import Recorder
from autobit.stream.early_checks import early_checks
from autobit.stream.entries import Entry, InputForm, Place, Template
from autobit.stream.signals import undisturbed
from autobit.stream.trace import ARRAY, BASE, KIND, LENT, TANGLED, TENSOR, VIEW, Input, Trace
from autobit.stream.tree import Step
from autobit.tape.views import node_of
from autobit.tensor import Tensor

MODES = ("grad_enabled", "inference", "recording", "autocast", "autocast_dtype")
# A copy of more bytes costs more than running the pending calls at once.
_LARGEST_COPY = 1 << 18
_CONSTANTS = (type(None), bool, int, str)


class EntryRecorder(Recorder):
    """It lasts for a whole trace, and its lists for one call."""

    def __init__(self) -> None:
        super().__init__()
        self.inputs: list[InputForm] = []
        self.made: list[tuple[Op, Any]] = []
        self.lent: set[Buffer] = set()
        # Their owners may have let go since, but no key tells that.
        self.entered_lent: set[Buffer] = set()
        self.refusal: str | None = None

    def add_input(self, form: InputForm) -> None:
        self.inputs.append(form)
        if form.kind & LENT:
            self.entered_lent.add(form.buffer)

    def refuse(self, what: str, remedy: str) -> None:
        self.refusal = self.refusal or what

    def meets_fixed_memory(self, tensor: Tensor) -> None:
        self.refuse("it uses a tensor that is not among its arguments", "")

    def record(self, op: Op, operands: Operands, params: Params, target: Tensor | None) -> Any:
        if op.is_users or not (op.repeatable or "generator" in params):
            self.refuse(f"{op.name} has effects of its own", "")
        for x in (*operands, target):
            if isinstance(x, Tensor):
                buffer = self.ref_of(x).buffer
                if buffer in self.entered_lent or id(x._storage.root) in lent:
                    self.lent.add(buffer)
        result = super().record(op, operands, params, target)
        if type(result) is tuple:
            self.made.append((op, tuple([self.ref_of(x).buffer for x in result])))
        elif target is None:
            self.made.append((op, self.ref_of(result).buffer))
        return result


@undisturbed
def record(
    trace: Trace, step: Step, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]
) -> Any:
    """Make the call, and give the step its entry, unless the call cannot be deferred."""
    recorder = trace.recorder = trace.recorder or EntryRecorder()
    recorder.calls, recorder.made, recorder.lent, recorder.refusal = [], [], set(), None
    entered, first_new = trace.inputs, len(recorder.inputs)
    for given in map(Input._make, entered[first_new:]):
        if given.first_on_root >= first_new and recorder.knows(given.storage.root):
            recorder.refuse("an argument shares memory with a result", "")
        buffer = recorder.declare_input(given.tensor)
        recorder.add_input(InputForm(given.tensor._layout, given.kind, buffer, *given[-2:]))

    tensors: list[Tensor] = []
    arguments = _template((args, kwargs), trace, tensors)
    versions = {id(x._storage): x._storage.version for x in tensors}
    flags = [x.requires_grad for x in tensors]
    modes = {name: getattr(current, name) for name in MODES}
    current.pulse.is_unusual = False
    with interceptors((recorder,)):
        result = function(*args, **kwargs)
    current.pulse.ops_eager += len(recorder.calls)
    if current.pulse.is_unusual or recorder.refusal or trace.inputs is not entered:
        return result

    new = trace.take_results(result, args)
    returned: list[Tensor] = []
    outcome = _template(result, trace, returned)
    known = {id(x) for x in (*tensors, *new)}
    tangled = {id(x[BASE]) for x in entered if x[KIND] & TANGLED and id(x[TENSOR]) in known}
    for x in new:
        recorder.ref_of(x)
        if x._base is not None and id(x._base) in tangled:
            return result
    if recorder.refusal or not known.issuperset(map(id, returned)):
        return result
    if not all(type(x) is Place or isinstance(x, _CONSTANTS) for x in outcome.leaves):
        return result

    written = {ref.buffer for call in recorder.calls if call.in_place for ref in call.results}
    roots = {x.first_on_root for x in recorder.inputs if x.buffer in written}
    inputs = [*map(Input._make, entered)] if roots else []
    sharing = [n for n, x in enumerate(inputs) if x.first_on_root in roots]
    gains_history = None
    for n in sharing:
        x, kind = inputs[n].tensor, inputs[n].kind
        if kind & TANGLED or (kind & VIEW and node_of(x)):
            return result
        if x._trace is trace and x._place == ~n:
            if sum(inputs[k].first_on_root == inputs[n].first_on_root for k in sharing) > 1:
                return result
            gains_history = n
        elif trace.has_new_node(n):
            return result

    before = step.parent and step.parent.entry
    entry: Entry | None = Entry(
        function=function,
        arguments=arguments,
        modes=modes,
        inputs=recorder.inputs[first_new:],
        made=recorder.made,
        result=outcome,
        layouts=[x._layout for x in new],
        requires_grad=[x.requires_grad for x in new],
        calls=recorder.calls,
        writes=[
            (n, storage.version - versions[id(storage)])
            for n in sharing
            if inputs[n].first_on_storage == n and id(storage := inputs[n].storage) in versions
        ],
        gains_history=gains_history,
        has_changed_flags=bool(before and before.has_changed_flags)
        or flags != [x.requires_grad for x in tensors],
    )
    if entry is not None and step.is_general:
        entry = load_module("autobit.stream.lifting").lifted(trace, step, entry)
        step.is_pinned = entry is None
    if entry is not None:
        _settle_what_can_wait(step, entry, recorder, written)
        entry.runs_earlier_calls = _clashes(step, recorder.inputs, entry.calls)
        step.entry = entry
    return result


def _template(tree: Any, trace: Trace, tensors: list[Tensor]) -> Template:
    outline, leaves = Template.of(tree)
    for n, x in enumerate(leaves):
        if isinstance(x, Tensor):
            tensors.append(x)
            leaves[n] = Place(x._place if x._trace is trace else ~(trace.position_of(x) or 0))
    return Template(outline, leaves)


def moved(call: Call, buffers: dict[Buffer, Buffer]) -> Call:
    """The call on other buffers, where there are any."""

    def move(x: Any) -> Any:
        return Ref(buffers[x.buffer], *x[1:]) if type(x) is Ref and x.buffer in buffers else x

    return call._replace(
        operands=tuple(map(move, call.operands)), results=tuple(map(move, call.results))
    )


def _settle_what_can_wait(
    step: Step, entry: Entry, recorder: EntryRecorder, written: set[Buffer]
) -> None:
    calls = entry.calls
    entry.may_fail = any(
        (x.op.can_fail or not x.op.repeatable) and Ref in map(type, x.operands) for x in calls
    )
    draws = any(not x.op.repeatable and Ref in map(type, x.operands) for x in calls)
    if (
        entry.may_fail
        and not draws
        and (checks := early_checks(step, entry, recorder.inputs)) is not None
    ):
        entry.may_fail, entry.early_checks = False, checks
    entry.runs_at_once = entry.may_fail or any(
        x in written or sample_of(x.layout.span) > _LARGEST_COPY for x in recorder.lent
    )
    if entry.runs_at_once:
        entry.lent = recorder.lent
        return
    copies = {x: Buffer(x.layout) for x in recorder.lent}
    inputs = {x.buffer: n for n, x in enumerate(recorder.inputs)} if copies else {}
    entry.feeds += [functools.partial(_draw, x) for x in calls if not x.op.repeatable]
    entry.feeds += [functools.partial(_copy, inputs.get(x, x), copy) for x, copy in copies.items()]
    entry.calls = [moved(x, copies) for x in calls if x.op.repeatable]


def _draw(call: Call, trace: Trace) -> None:
    operands, params = substituted((call.operands, call.params), trace.sizes)
    trace.arrays[call.results[0].buffer] = call.op.execute(operands, params)._array


def _copy(source: Any, copy: Buffer, trace: Trace) -> None:
    array: Array = trace.inputs[source][ARRAY] if type(source) is int else trace.arrays[source]
    if copy.layout.is_contiguous or copy.layout.device is not CPU:
        trace.arrays[copy] = array.copy()
    else:
        layout = substituted(copy.layout, trace.sizes)
        trace.arrays[copy] = layout.over(np.empty(layout.span, np.uint8))
        trace.arrays[copy][...] = array


def _clashes(step: Step, inputs: list[InputForm], calls: list[Call]) -> bool:
    """Whether a buffer is written here or in pending calls, and another on its memory is used."""
    root_of = {x.buffer: x.first_on_root for x in inputs}
    if len(root_of) == len({*root_of.values()}):
        return False

    def uses(calls: Iterable[Call]) -> set[tuple[int, Buffer, bool]]:
        return {
            (root_of[x.buffer], x.buffer, call.in_place and x is call.results[0])
            for call in calls
            for x in call.refs
            if x.buffer in root_of
        }

    pending: list[Call] = []
    for earlier in step.back_to(0):
        if (entry := earlier.entry) is not None and earlier is not step:
            if entry.runs_at_once:
                break
            pending += entry.calls
            if entry.runs_earlier_calls:
                break
    before = uses(pending)
    return any(
        root == other_root and buffer is not other and (writes or other_writes)
        for root, buffer, writes in uses(calls)
        for other_root, other, other_writes in before
    )
