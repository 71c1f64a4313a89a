"""What the tensors that Python still holds are owed, if a trace stops at some step."""

from __future__ import annotations

import weakref
from collections import deque
from collections.abc import Callable, Iterable
from itertools import repeat
from operator import call, is_
from typing import Any

from autobit.core.base import without_fields
from autobit.core.source import Source
from autobit.core.storage import Storage
from autobit.ir.statements import Buffer
from autobit.stream.dry_run import DryRun
from autobit.stream.entries import HISTORY, LEAF_NODE, NOTHING, Form
from autobit.stream.signals import undisturbed
from autobit.stream.sized_source import sized
from autobit.stream.trace import ARRAY, BASE, NODE, STORAGE, TENSOR, VERSION, Trace
from autobit.stream.tree import Step
from autobit.stream.unbuilt import UnbuiltTape
from autobit.tape.nodes import Leaf, Node, next_turn
from autobit.tape.views import is_sealed, node_of
from autobit.tensor import Tensor

_NAMES = {
    "Storage": Storage, "UnbuiltTape": UnbuiltTape, "reference": weakref.ref,
    "without_fields": without_fields,
}  # fmt: skip


_MOST_HANDOVERS, _TAPES_TO_WAIT = 16, 4
_tapes: deque[weakref.ref[UnbuiltTape]] = deque()  # the latest that have saved anything


class Handover:
    """Found by a dry run. Bases come before their views."""

    @undisturbed
    def __init__(self, step: Step, alive: Iterable[int]) -> None:
        self._step, self._run = step, (run := DryRun.for_any_sizes(step))
        # From a trace and its results. It gives every tensor its fields, and so pays the debt.
        self.give: Callable[[Trace, list[Any]], Any] | None = None
        self._give_all: Callable[[Trace, list[Any]], Any] | None = None
        self.forms: list[Form] = []
        self.plans: list[tuple[Any, Any]] = []  # these two are for `summaries.py`
        self.behind: dict[int, list[int]] = {}
        self.trims: dict[Any, set[Any] | None] = {}  # see `trim_older_tapes`
        self.storages: dict[Buffer, tuple[int, bool]] = {}  # each a version, and `inference`
        self._input_buffers = {x.buffer: n for n, x in enumerate(run.inputs)}
        self._first_on_storage = [x.first_on_storage for x in run.inputs]
        self._positions = {id(x): ~n for n, x in enumerate(run.input_twins)}
        self._places = {id(run.result_twins[n]): n for n in alive}
        twins = [run.result_twins[n] for n in self._places.values()]
        for twin in twins:
            self._add(twin)
        self.form_at = {form.place: form for form in self.forms}
        self.gain_history = sorted(
            {n for x in step.entries() if (n := x.gains_history) is not None}
        )
        # By their positions in a tape: the place and device of those that a gradient can reach.
        self.places = {n: x.place for n, x in enumerate(self.forms) if x.place is not None}
        self.places |= {~n: ~n for n in self.gain_history}
        self.devices = {n: run.twin_at(x)._layout.device for n, x in self.places.items()}
        self.has_tape = bool(self.gain_history) or any(x.tape == HISTORY for x in self.forms)

        # What the tape behind them has saved, and the inputs whose nodes it leads to.
        roots = [*twins, *(run.input_twins[n] for n in self.gain_history)]
        self.saved_buffers, self.saved_inputs, self.parents = _behind(run, roots)
        self.needed = frozenset([*self.saved_buffers, *self.storages])
        del self._run, self._positions, self._places, self._input_buffers

    def _add(self, twin: Tensor) -> int:
        if id(twin) in self._positions:
            return self._positions[id(twin)]
        is_stale = twin._base is not None and twin._base_node is not twin._base._node
        run, storage, node = self._run, twin._storage, node_of(twin)
        base = None if twin._base is None else self._add(twin._base)
        ref = run.ref_of(twin)
        source: Any = ref.buffer
        if source in self._input_buffers:
            source = next(
                n
                for n, x in enumerate(run.input_twins)
                if x._storage is storage and run.inputs[n].buffer is ref.buffer
            )
            whole = run.input_twins[source]._array
        else:
            whole, self.storages[source] = storage.root, (storage.version, storage.inference)
        if twin._base is not None and (twin._base._node is not None or is_sealed(twin)):
            tape = HISTORY
        else:
            tape = NOTHING if node is None else LEAF_NODE if type(node) is Leaf else HISTORY
        offset = None if twin._array is whole else ref.offset
        place = self._places.get(id(twin))
        self._positions[id(twin)] = len(self.forms)
        flags = node is not None, is_stale
        self.forms.append(Form(place, twin._layout, source, offset, base, tape, *flags))
        return len(self.forms) - 1

    def saved_in(self, run: DryRun) -> set[Any]:
        """The memories that a run's tape still holds."""
        buffers, inputs, _ = _behind(run, [*map(run.twin_at, self.places.values())])
        return {*buffers, *inputs}

    def write_give(self) -> Callable[[Trace, list[Any]], Any]:
        self.give = self._giver(keeps_all=False)
        return self.give

    @undisturbed
    def give_all(self, trace: Trace, tensors: list[Any]) -> DryRun | None:
        """`give`, and build the tape too. The tensors stay known to the trace, which goes on."""
        inputs, self._give_all = trace.inputs, self._give_all or self._giver(keeps_all=True)
        if (tape := self._give_all(trace, tensors)) is None:
            return None
        run: DryRun = tape.build()
        tape.complete(None)
        kept = [(x.place, tensors[x.place]) for x in self.forms if x.place is not None]
        for place, tensor in kept + [(~n, inputs[n][TENSOR]) for n in self.gain_history]:
            tensor._trace, tensor._place = trace, place
            run.declare_twin(tensor, run.twin_at(place))
        run.drop_twins()
        return run

    def _giver(self, *, keeps_all: bool) -> Callable[[Trace, list[Any]], Any]:
        """It makes all that is new, and then stores it with no call between, so all or nothing."""
        source = Source(["trace", "tensors"], _NAMES)
        name, add = source.name, source.lines.append
        add("inputs, arrays, debt, s = trace.inputs, trace.arrays, trace.debt, trace.sizes")
        storages = {buffer: f"s{n}" for n, buffer in enumerate(self.storages)}
        for buffer, (version, inference) in self.storages.items():
            add(f"{(x := storages[buffer])} = Storage()")
            add(f"{x}.root = arrays[{name(buffer)}]")
            add(f"{x}.version, {x}.inference = {version}, {inference}")
        stores, held, nodes = [], [], []
        for n, form in enumerate(self.forms):
            place, layout, origin, offset, base, tape, *_ = form
            is_dropped = place is None
            add(
                f"t{n} = without_fields({sized(source, layout)})"
                if is_dropped
                else f"t{n} = tensors[{place}]"
            )
            storage = f"inputs[{origin}][{STORAGE}]" if type(origin) is int else storages[origin]
            array = f"inputs[{origin}][{ARRAY}]" if type(origin) is int else f"{storage}.root"
            if offset is not None:
                add(f"a{n} = {sized(source, layout)}.within({array}, {sized(source, offset)})")
                array = f"a{n}"
            if base is not None and base < 0:
                given, its_base = f"inputs[{~base}][{TENSOR}]", f"inputs[{~base}][{BASE}]"
                outer = f"{given} if {its_base} is None else {its_base}"
            else:
                outer = "None" if base is None else f"t{base}"
            stores.append(f"t{n}._array, t{n}._storage, t{n}._base = {array}, {storage}, ({outer})")
            if tape == HISTORY:
                held.append(f"{n}: reference(t{n})")
                stores.append(f"t{n}._trace, t{n}._place = tape, {n}")
                continue
            if origin in self.saved_buffers:
                held.append(f"{n}: reference(t{n})")
            stores.append(f"t{n}._node = t{n}._base_node = t{n}._trace = None")
            if tape == LEAF_NODE:
                add(f"n{n} = {source.call(_leaf_of, f't{n}')}")
                stores.append(f"t{n}._node = n{n}")
                nodes += [f"{place}: n{n}"] * (not is_dropped)
        for n in self.gain_history:
            held.append(f"{~n}: reference(inputs[{n}][{TENSOR}])")
            stores.append(f"inputs[{n}][{TENSOR}]._trace = tape")

        add("tape = None")
        if self.has_tape or keeps_all:
            every = range(self._step.input_count)
            memories = [
                f"{name(x)}: (arrays[{name(x)}], {storages.get(x)}, 0)"
                for x in (self.needed if keeps_all else self.saved_buffers)
            ]
            for n in every if keeps_all else self.saved_inputs:
                x = f"inputs[{n}]"
                first = f"{x}[{VERSION}]" if self._first_on_storage[n] == n else None
                memories.append(f"{n}: ({x}[{ARRAY}], {x}[{STORAGE}], {first})")
            saved = [n for n in self.saved_inputs if n not in self.gain_history]
            originals = "".join([f"{n}: inputs[{n}][{TENSOR}], " for n in saved])
            nodes += [f"{~n}: inputs[{n}][{NODE}]" for n in (every if keeps_all else self.parents)]
            tables = [f"{{{', '.join(items)}}}" for items in (held, memories, nodes, [originals])]
            arguments = name(self._step), name(self), *tables, "trace.passengers, s"
            add(f"tape = UnbuiltTape({', '.join(arguments)})")
        add("if debt is None or trace.debt is not debt: return None")
        source.lines += [*stores, "trace.debt = None", "return tape"]
        return source.function()


def _behind(run: DryRun, twins: list[Tensor]) -> tuple[set[Buffer], list[int], list[int]]:
    """The buffers and inputs that their tape has saved, and the inputs whose nodes it meets."""
    inputs = {x.buffer: x for x in run.inputs}
    pending: list[Any] = [*twins]
    seen: set[int] = set()
    buffers: set[Buffer] = set()
    for x in pending:
        if x is None or id(x) in seen:
            continue
        seen.add(id(x))
        if not isinstance(x, Node):
            pending += x._node, x._base
            continue
        saved = getattr(x, "tensors", None) or ()
        pending += *x.parents, *saved
        buffers.update(run.ref_of(tensor).buffer for tensor in saved)
    roots = {inputs[x].first_on_root for x in buffers if x in inputs}
    return (
        buffers - inputs.keys(),
        [n for n, x in enumerate(run.inputs) if x.first_on_root in roots],
        [n for n, node in enumerate(run.input_nodes) if node and id(node) in seen],
    )


def handover_at(step: Any, dead: bytes) -> Handover:
    """`dead` has a byte for each of the last results, which is 1 if Python has dropped it."""
    handovers = step.entry.handovers
    if (handover := handovers.get(dead)) is None:
        if len(handovers) >= _MOST_HANDOVERS:
            handovers.clear()
        alive = [n for n, x in enumerate(dead.rjust(step.result_count, b"\0")) if not x]
        handover = handovers[dead] = Handover(step, alive)
    return handover


def trim_older_tapes(newest: UnbuiltTape) -> None:
    """Free what only dropped tensors had saved, or a list of losses would keep it for each step."""
    _tapes.append(weakref.ref(newest))
    if len(_tapes) < _TAPES_TO_WAIT:
        return
    tape = _tapes.popleft()()
    if tape is None or tape.built is not None:
        return
    tensors = [*map(call, tape.tensors.values())]  # held, so that none dies before the second look
    trims, key = tape.handover.trims, (tape.linked, bytes(map(is_, tensors, repeat(None))))
    if key not in trims:
        if len(trims) >= _MOST_HANDOVERS:
            trims.clear()
        trims[key] = _still_needed(tape)
    if (needed := trims.get(key)) is not None:
        tape.keep_only(needed)


def _still_needed(tape: UnbuiltTape) -> set[Any] | None:
    if (places := tape.places_in_use()) is None:
        return None
    dead = bytes([n not in places for n in range(tape.step.result_count)])
    handover = handover_at(tape.step, dead)
    return {*handover.saved_buffers, *handover.saved_inputs}


def _leaf_of(tensor: Tensor) -> Leaf:
    """`Leaf(tensor)` for one that has no storage yet."""
    leaf = object.__new__(Leaf)
    leaf.parents, leaf.shape, leaf.dtype, leaf.levels = (), tensor._layout.shape, tensor._dtype, ()
    leaf.turn, leaf.watchers, leaf._tensor = next_turn(), None, weakref.ref(tensor)
    return leaf
