"""The stream: it follows each call down the tree, and defers it, records it or merely runs it."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from autobit.core import deferring, dtypes
from autobit.core.base import wrap
from autobit.core.deferring import Frozen
from autobit.core.device import META
from autobit.core.layout import Array
from autobit.core.loading import load_module
from autobit.core.modes import (
    NEVER,
    Pulse,
    autocasting,
    current,
    inferring,
    intercepted,
    is_in_a_mode,
)
from autobit.core.patterns import Pattern
from autobit.dispatch import Op, ViewOp
from autobit.fallbacks import meta
from autobit.ops.callbacks import CALLBACK
from autobit.ops.creation.filled import FULL
from autobit.programs.carriers import Carriers, with_tensors
from autobit.stream import numbers, passes, sizes
from autobit.stream.causes import Cause, note, tallies
from autobit.stream.keys import FAILED, MISSED, UNKNOWN, describe, difference, tensors_in
from autobit.stream.loops import Loops, site_of
from autobit.stream.policy import Policy
from autobit.stream.trace import (
    CLOSED,
    CLOSING,
    DEFERRING,
    LEAF,
    RECORDING,
    WATCHING,
    Input,
    Trace,
    lock,
)
from autobit.stream.tree import Key, Step
from autobit.tape.nodes import next_turn
from autobit.tape.stages import STAGES
from autobit.tensor import Tensor

Function = Callable[..., Any]
# What to do with a call that the stream does not take.
Otherwise = Callable[[Function, Any, dict[str, Any]], Any]

_MOST_STEPS, _MOST_BLANKS, _MOST_READS_IN_A_HOOK = 16_384, 16, 8
_NO_KEYWORDS: dict[str, Any] = {}


def _opened(function: Function, args: Any, kwargs: dict[str, Any]) -> Any:
    """The calls inside it come to the stream one by one."""
    return function(*args, **kwargs)


def _declined(function: Function, args: Any, kwargs: dict[str, Any]) -> Any:
    return NotImplemented


def _look_at(tensor: Tensor, lends: bool) -> None:
    """Marks a read in the tree."""


def _matchers() -> Any:
    return load_module("autobit.stream.matchers")  # with the compiler, which is slow to import


def _outline(op: Op, operands: Sequence[Any]) -> Key:
    """Much less than a key, and the same whether numbers are carried by tensors or not."""
    return op, *[x._layout for x in operands if isinstance(x, Tensor) and x._layout.ndim]


def _kinds(function: Function, args: Any, kwargs: dict[str, Any]) -> Key:
    return function, *[x._dtype for x in tensors_in(args, kwargs)]


class Stream:
    def __init__(self) -> None:
        self.pulse = Pulse()
        self.is_awake = self._is_flagged = False
        self._forget()

    def _forget(self, loops: Loops | None = None) -> None:
        self.root, self.policy, self._step_count = Step(None, ()), Policy(loops or Loops()), 0
        self.trace = Trace(self.root)
        self._changing_sites: set[Any] = set()
        self._skipped: set[Key] = set()  # the outlines of ops whose steps are skipped
        # Functions that have read a mask, with their tensors' dtypes: opened at first sight.
        self._unusual: set[Key] = set()
        # Filled since the last backward pass, and so likely to be given a history through a view.
        self._blanks: dict[int, weakref.ref[Tensor]] = {}

    def restart(self) -> None:
        with lock:
            self.trace.close()
            self.is_awake, self.pulse.stream = False, None
            self.flag()
            self._forget()

    def catch_up(self, reason: str) -> None:
        self.trace.close(Cause.__members__.get(reason.upper()))

    def wake(self, pulse: Pulse) -> None:
        if not self.is_awake:
            self.pulse, self.is_awake = pulse, True
            self.flag()
            pulse.stream = self

    def flag(self, is_idle: bool = False) -> None:
        """Have ops take the path that passes the stream, or that counts them for a report.

        In this order, Ctrl-C can only leave `intercepted` too long, which is merely slow.
        """
        if tallies or (self.is_awake and not is_idle):
            if not self._is_flagged:
                intercepted.append(None)
                self._is_flagged = True
        elif self._is_flagged:
            self._is_flagged = False
            intercepted.pop()

    def end_trace(self, cause: Cause | None = None, function: object = None) -> None:
        trace = self.trace
        if not trace.step.depth and trace.state == DEFERRING:
            return
        trace.close(cause, function)
        if self.trace is not trace:
            return
        self.trace, policy = Trace(self.root), self.policy
        if trace.step.depth:
            turns, deferred = (trace.turn, self.trace.turn), trace.flushed == trace.step.depth
            policy.note_end(
                trace.step, turns, deferred=deferred, fused=deferred and trace.was_fused
            )
        if policy.loops.has_news:
            policy.loops.has_news = False
            self._forget(policy.loops)
            return
        if self._step_count > _MOST_STEPS:
            self._step_count = self.root.prune()
            if self._step_count > _MOST_STEPS // 2 and not policy.is_eager:
                policy.ripe_ends = NEVER
            elif self._step_count > _MOST_STEPS // 2:
                self._forget()
        if patience := policy.sleep():
            self.is_awake, self.pulse.stream, self.pulse.patience = False, None, patience
            self.flag()

    def aside(self, function: Function, args: Any, kwargs: dict[str, Any]) -> Any:
        """Make a call that the stream does not see. With nothing pending, it runs at full speed."""
        pulse = self.pulse
        was_held = pulse.is_held
        try:
            pulse.stream, pulse.is_held = None, True
            self.flag(self.trace.debt is None and self.trace.state != RECORDING)
            return function(*args, **kwargs)
        finally:
            pulse.is_held = was_held
            if self.is_awake:
                if not self._is_flagged:  # with no call, or Ctrl-C could leave the stream off
                    intercepted[:0], self._is_flagged = [None], True
                pulse.stream = self

    def plainly(self, function: Function, args: Any, kwargs: dict[str, Any]) -> Any:
        self.end_trace(Cause.OP if isinstance(function, Op) else None, function)
        return self.aside(function, args, kwargs)

    def is_apart(self, x: Any) -> bool:
        """Whether a view of this has nothing to do with the trace, or with any tape."""
        if not isinstance(x, Tensor):
            return True
        if x._trace is None and x._node is None and x._base is None:
            return not (id(x) in self._blanks and self.trace.step.has_tape and current.recording)
        return x._trace is not self.trace and not (current.recording and x.requires_grad)

    def _concerns(self, operands: Sequence[Any]) -> bool:
        trace = self.trace
        for x in operands:
            if isinstance(x, Tensor) and (trace.involves(x) or not self.is_apart(x)):
                return True
        return False

    def _unless_apart(self, op: Function, operands: Any, params: dict[str, Any]) -> Any:
        if self._concerns(operands):
            self.end_trace(Cause.OP, op)
        return self.aside(op, operands, params)

    def _at_once(self, op: Op, operands: Any, params: dict[str, Any]) -> Any:
        """For an op that needs nothing of the trace, and runs no code of the user's."""
        if len(intercepted) > 1:
            return self.aside(op, operands, params)
        result = op.execute(operands, params)
        self.pulse.ops_eager += not isinstance(op, ViewOp)
        op.connect(operands, params, result)
        return result

    def _by_reading(self, op: Op, operands: Any, params: dict[str, Any]) -> Any:
        """For an op whose result's shape depends on values, or that leaves their device.

        That result comes from outside.
        """
        is_recorded = op.derivative is not None
        if op.crosses_devices:
            is_recorded = current.recording and operands[0].requires_grad
        if is_in_a_mode() or meta.applies(operands) or is_recorded:
            return self.plainly(op, operands, params)
        values = []
        for x in operands:
            array = self.read(x, False) if isinstance(x, Tensor) else None
            values.append(x if array is None else wrap(array, x._bits))
        self.pulse.ops_eager += 1
        return op.execute(values, params)

    def _is_skipped(self, op: Op, operands: Any) -> bool:
        skipped = self._skipped
        return bool(skipped) and _outline(op, operands) in skipped and not self._concerns(operands)

    def call_op(self, op: Op, operands: Any, params: dict[str, Any]) -> Any:
        """Some ops gain nothing from waiting, and run at once if they can."""
        trace = self.trace
        if (matcher := trace.step.matchers.get(op)) and len(intercepted) == 1:
            if (result := matcher(trace, operands, params)) is FAILED:
                return self._again(op, operands, params, self.plainly)
            if result is not MISSED:
                return result
        if op.is_users or params.get("device") is META:
            return self.plainly(op, operands, params)
        if not op.static_shape or op.crosses_devices:
            return self._by_reading(op, operands, params)
        if isinstance(op, ViewOp):
            source = operands[0]
            if source._trace is not self.trace and (op.derivative is None or self.is_apart(source)):
                return self._at_once(op, operands, params)
        elif op is CALLBACK:
            return self._unless_apart(op, operands, params)
        elif not op.is_composite and (op.can_fail or not op.repeatable):
            if not self._concerns(operands):
                return self._at_once(op, operands, params)
        elif op is FULL and not trace.step.has_tape:
            blank = self._at_once(op, operands, params)
            if len(self._blanks) < _MOST_BLANKS:
                self._blanks[id(blank)] = weakref.ref(blank, partial(self._blanks.pop, id(blank)))
            return blank
        if not trace.step.depth and self._is_skipped(op, operands):
            return self._at_once(op, operands, params)
        return self._look_up(op, operands, params, self._unless_apart, None)

    def call(
        self,
        function: Function,
        args: Any,
        kwargs: dict[str, Any],
        otherwise: Otherwise = _opened,
        admits: Callable[[], bool] | None = None,
    ) -> Any:
        """`admits` is asked before the function really runs. None means that it never will."""
        trace = self.trace
        if (matcher := trace.step.matchers.get(function)) and len(intercepted) == 1:
            if (result := matcher(trace, args, kwargs)) is FAILED:
                return self._again(function, args, kwargs, otherwise)
            if result is not MISSED:
                return result
        if function in trace.step.opens and trace.state < CLOSING:
            return function(*args, **kwargs)
        if function in trace.step.scattered and not self._concerns(tensors_in(args, kwargs)):
            return self.aside(function, args, kwargs)
        return self._look_up(function, args, kwargs, otherwise, admits)

    def _look_up(
        self,
        function: Function,
        args: Any,
        kwargs: dict[str, Any],
        otherwise: Otherwise,
        admits: Callable[[], bool] | None,
    ) -> Any:
        trace = self.trace
        if trace.state >= CLOSING or (len(intercepted) > 1 and is_in_a_mode()):
            self.end_trace(Cause.MODE)
            if is_in_a_mode() or not self.is_awake:
                return self._declined(function, args, kwargs, otherwise)
            trace = self.trace
        at = trace.step
        if at.cuts and function in at.cuts and admits is None:
            return self._after_cut(at.cuts[function], function, args, kwargs, otherwise)
        if len(trace.inputs) != at.input_count:
            trace.rewind()
        key = [function, current.recording, dtypes._default]
        for x in args:
            describe(x, key, trace)
        if kwargs:
            for name, x in kwargs.items():
                key.append(name)
                describe(x, key, trace)
        if (inferring and current.inference) or (autocasting and current.autocast):
            key.append((current.grad_enabled, current.inference, current.autocast))
            key.append(current.autocast_dtype)
        step: Any = at.children.get(tuple(key))
        if at.size_count or at.general:
            step = self._for_sizes(at, step, tuple(key))
        if step is None or not step.is_live or trace.state != DEFERRING:
            return self._off_the_path(tuple(key), step, function, args, kwargs, otherwise, admits)

        result = (step.entry.defer or _matchers().deferring_of(step))(trace, args, kwargs)
        if result is FAILED:
            return self._again(function, args, kwargs, otherwise)
        return self.call(function, args, kwargs, otherwise, admits) if result is MISSED else result

    def _for_sizes(self, at: Step, step: Step | None, key: Key) -> Step | None:
        """The step that serves a call's sizes, which the trace then has."""
        trace = self.trace
        trace.sizes = trace.sizes[: at.size_count]
        if step is None and at.general and not any(x is UNKNOWN for x in key):
            step, trace.sizes = sizes.match(at, key, trace.sizes)
        if step is None or not step.is_general:
            return step
        before = len(at.children)
        step = sizes.variant_for(step, key, trace.sizes)
        self._step_count += len(at.children) - before
        step.is_ripe |= self.policy.is_eager
        step.is_ripe_end |= self.policy.is_eager
        return step

    def _again(
        self, function: Function, args: Any, kwargs: dict[str, Any], otherwise: Otherwise
    ) -> Any:
        """For a call whose program has failed on its values, and has been undone."""
        self.end_trace()
        return self._declined(function, args, kwargs, otherwise)

    def _declined(
        self, function: Function, args: Any, kwargs: dict[str, Any], otherwise: Otherwise
    ) -> Any:
        """For a call after the trace has ended, which is to be made as a whole."""
        return (self.plainly if otherwise is _opened else otherwise)(function, args, kwargs)

    def _off_the_path(
        self,
        key: Key,
        step: Step | None,
        function: Function,
        args: Any,
        kwargs: dict[str, Any],
        otherwise: Otherwise,
        admits: Callable[[], bool] | None,
    ) -> Any:
        trace = self.trace
        at = trace.step
        if step is None:
            if any(x is UNKNOWN for x in key):
                return otherwise(function, args, kwargs)
            sites, opens = self._changing_sites, otherwise is _opened
            known = trace.sizes[: at.size_count]
            is_carried = opens or numbers.is_pointwise(function, args)
            pattern = sizes.pattern_for(at, key, known, of_constants=not is_carried)
            if (
                not pattern
                and (at.children or sites)
                and numbers.are_changing(at, key, sites, may_be_sizes=opens)
            ):
                if opens:
                    at.opens |= {function}
                    return function(*args, **kwargs)
                carriers = numbers.carriers_for(function, args)
                if (live := with_tensors(args, carriers)) is not None:
                    return self._with_carriers(carriers, function, live, kwargs, otherwise, admits)
                if isinstance(function, Op) and not tensors_in(args):
                    return self.aside(function, args, kwargs)
            if not pattern and opens and sizes.are_scattered(at, key):
                at.scattered |= {function}
            step = self._grow(at, key, pattern, tensors_in(args, kwargs), admits is None)
            step.is_refused = opens and _kinds(function, args, kwargs) in self._unusual
        if step.is_skipped and admits is None:
            trace.rewind()
            if isinstance(function, Op) and not function.is_composite:
                if len(self._skipped) >= _MOST_STEPS:
                    self._skipped.clear()
                self._skipped.add(_outline(function, args))
            return self.aside(function, args, kwargs)
        if step.is_cut:
            if at.fused_runs and all(x.is_cut for x in at.children_of(function)):
                at.cuts = {**(at.cuts or {}), function: step}
            return self._after_cut(step, function, args, kwargs, otherwise, admits)
        if step.is_refused:
            return otherwise(function, args, kwargs)

        records = step.is_ripe and step.entry is None and not step.head.rest
        if trace.state == DEFERRING:
            self._catch_up(trace, RECORDING if records else WATCHING)
        elif not records and trace.state == RECORDING:
            trace.state, trace.recorder = WATCHING, None
        if trace.state >= CLOSING or trace.step is not at:
            return self.call(function, args, kwargs, otherwise, admits)
        if admits is not None and not (answer := admits()):
            step.is_refused = answer is None
            return otherwise(function, args, kwargs)
        return self._run(trace, step, function, args, kwargs, otherwise is _opened)

    def _after_cut(
        self,
        cut: Step,
        function: Function,
        args: Any,
        kwargs: dict[str, Any],
        otherwise: Otherwise,
        admits: Callable[[], bool] | None = None,
    ) -> Any:
        self.end_trace()
        self.policy.loops.is_at_top = cut.site in self.policy.loops.tops
        if not self.is_awake:
            return self._declined(function, args, kwargs, otherwise)
        if isinstance(function, Op) and self._is_skipped(function, args):
            return self._at_once(function, args, kwargs)
        return self.call(function, args, kwargs, otherwise, admits)

    def _with_carriers(
        self, carriers: Carriers, function: Function, live: list[Any], *others: Any
    ) -> Any:
        """Make a call with tensors for its numbers, and have its matcher take numbers from now."""
        at = self.trace.step
        result = self.call(function, live, *others)
        step = self.trace.step
        if step.parent is at and step.is_live and not step.takes_numbers:
            step.takes_numbers = True
            _matchers().add_matcher(step, carriers)
        return result

    def _grow(
        self, at: Step, key: Key, pattern: Pattern | None, tensors: list[Tensor], may_cut: bool
    ) -> Step:
        if tallies and (at.depth or any(x[0] is key[0] for x in at.children)) and at.children:
            note(difference(key, [*at.children]), key[0])
        has_tape = at.has_tape or (current.recording and any(x.requires_grad for x in tensors))
        step = Step(at, key, has_tape, at.has_pass or key[0] in STAGES, pattern=pattern)
        self.trace.sizes = sizes.adopt(step, self.trace.sizes[: at.size_count])
        if pattern is not None and pattern.sources:
            self.policy.note_progress()
        self._step_count += 1
        # What a hook reads, it reads before the rest of the pass.
        step.joins = _MOST_READS_IN_A_HOOK if key[0] in STAGES else at.joins
        step.is_ripe = step.is_ripe_end = self.policy.is_eager
        new = map(Input._make, self.trace.inputs[at.input_count :])
        step.input_bytes = at.input_bytes + sum([x.array.nbytes for x in new if not x.kind & LEAF])
        step.elements = at.elements + sum([x._layout.size for x in tensors])
        if not step.has_pass and (has_tape or key[0] is step.head.key[0]):
            step.site = site_of(key[0], tensors)
        starts_a_trace = self.policy.starts_a_trace(step, tensors[0]._layout if tensors else None)
        step.is_cut = may_cut and starts_a_trace
        return step

    def _catch_up(self, trace: Trace, state: int) -> None:
        """Stop deferring, and go on down the tree with ordinary tensors."""
        with lock:
            if trace.state != DEFERRING:
                return
            if (debt := trace.debt) is not None:
                trace.state = CLOSING
                trace.step.head.misfortune += 1
                recorder = debt.pay(True)
                if trace.state != CLOSING:
                    return
                trace.debt, trace.arrays, trace.flushed = None, {}, 0
                del trace.results[trace.step.result_count :]
                trace.recorder = recorder if state == RECORDING else None
            trace.state = state

    def _run(
        self,
        trace: Trace,
        step: Step,
        function: Function,
        args: Any,
        kwargs: dict[str, Any],
        is_opened: bool,
    ) -> Any:
        input_count, records, turn = len(trace.inputs), trace.state == RECORDING, next_turn()
        try:
            self.pulse.passengers, self.pulse.is_unusual = trace.passengers, False
            if records:
                record = load_module("autobit.stream.recording").record
                result = self.aside(record, (trace, step, function, args, kwargs), _NO_KEYWORDS)
            else:
                result = self.aside(function, args, kwargs)
                trace.take_results(result, args)
            self.pulse.passengers = None
            if step.entry is None and (records or self.pulse.is_unusual):
                self._refuse(step, function, _kinds(function, args, kwargs), is_opened)
                trace.close()
            elif trace.state != CLOSED:
                step.input_count, step.result_count = input_count, len(trace.results)
                step.node_count = trace.step.node_count + turn - next_turn() - 1
                trace.step = step
                if records:
                    _matchers().add_matcher(step)
                    step.is_live = True
            elif records:
                step.entry = None
        except BaseException:
            self.pulse.passengers = None
            if records and trace.step is not step:
                step.entry = None
            step.is_live |= records and step.entry is not None
            trace.close()
            raise
        return result

    def _refuse(self, step: Step, function: Function, kinds: Key, is_opened: bool) -> None:
        step.is_refused = not step.is_pinned or is_opened
        if self.pulse.is_unusual and dtypes.bool in kinds:
            self._unusual.add(kinds)
        note(Cause.OP, function)

    def pause_here(self, *, is_read: bool = False) -> bool:
        """End the trace, unless its tape has been seen to be needed later. True if it goes on."""
        step = self.trace.step
        if not step.may_go_on:
            step.may_go_on, step.goes_on = True, is_read and step.joins > 0
            step.joins = step.joins - 1 if is_read else 0
        if not step.goes_on:
            self.end_trace()
        return step.goes_on

    def read(self, tensor: Tensor, lends: bool) -> Array | None:
        """Give a tensor its values; or return its array, if it stays without its fields."""
        if not self.trace.involves(tensor):
            return None
        self.call(_look_at, (tensor, lends), _NO_KEYWORDS, self.plainly)
        trace = self.trace
        if self.pause_here(is_read=True) and (debt := trace.debt) is not None:
            with lock:
                if tallies and trace.step.entries(trace.flushed)[:-1]:
                    note(Cause.READ)
                debt.flush()
                if trace.state == DEFERRING and tensor._trace is trace and tensor._place >= 0:
                    return debt.values_of(tensor, lends=lends)
        return None

    def has_made(self, tensor: Tensor) -> bool:
        trace = self.trace
        return tensor._trace is trace and tensor._place >= 0 and trace.state < CLOSING

    def change_fields(self, function: Function, tensor: Tensor) -> Any:
        """Such a call can wait only in the trace that has made the tensor, so it cuts none."""
        if not self.has_made(tensor):
            return self.plainly(function, (tensor,), _NO_KEYWORDS)
        admits = partial(self.has_made, tensor)
        return self.call(function, (tensor,), _NO_KEYWORDS, self.plainly, admits)

    def make_leaf(self, function: Function, tensor: Tensor) -> None:
        """Have `function` make a leaf of a tensor that the trace has made."""
        if not self.trace.step.has_tape:
            self.plainly(function, (tensor,), _NO_KEYWORDS)
            return
        self.change_fields(function, tensor)
        if tensor._trace is self.trace:
            self.trace.made_leaves += (tensor,)

    def leaves(self) -> tuple[list[Tensor], Frozen]:
        return passes.leaves_of(self.trace)

    def offer(self, function: Function, args: Any) -> Any:
        """The result of a call, or NotImplemented if the stream does not take it."""
        return self.call(function, args, _NO_KEYWORDS, _declined)

    def carry(self, function: Function, passenger: object, *args: Any) -> Any:
        """`offer` a call of `function(number, *args)`, where the number is the passenger's."""
        trace = self.trace
        trace.passengers.append(passenger)
        arguments = len(trace.passengers) - 1, *args
        return self.call(function, arguments, _NO_KEYWORDS, _declined, lambda: self.trace is trace)

    def differentiate(self, function: Function, args: Any) -> Any:
        """`offer` a stage of a backward pass, whose first arguments are its roots and `leaves`."""
        self._blanks.clear()
        self.policy.passes += 1

        def admits() -> Any:
            is_plain = passes.is_plain(function, args)
            return passes.is_own_tape(self.trace, self.policy, args[0], args[1], is_plain)

        return self.call(function, args, _NO_KEYWORDS, _declined, admits)


STREAM = Stream()
deferring.streams.append(STREAM)
