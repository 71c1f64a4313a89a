"""One eager run of a function under observation, and the variant that is made from it."""

from __future__ import annotations

import re
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from autobit.compiler.capture.facts import LENGTH, Fact
from autobit.compiler.capture.origins import (
    Line,
    Origin,
    Unreplayable,
    line_that_changes,
    origin_of,
    user_line,
)
from autobit.compiler.capture.recorder import Recorder
from autobit.compiler.capture.snapshot import Snapshot
from autobit.compiler.capture.watch import Watch, profiling
from autobit.compiler.gradients import Backward, gradients_at, stretch_of_tape
from autobit.compiler.graph import Buffer, Call, Ref, fixed_address
from autobit.compiler.launch import Launch
from autobit.compiler.trees import flatten
from autobit.compiler.variant import Variant, signature
from autobit.core import modes
from autobit.kernels.plans import without_compiling
from autobit.tape.nodes import Leaf, Node, next_turn
from autobit.tape.views import node_of
from autobit.tensor import Tensor


def _buffers(calls: Sequence[Call]) -> dict[Buffer, None]:
    refs = (x for call in calls for x in (*call.operands, *call.results) if type(x) is Ref)
    return dict.fromkeys(ref.buffer for ref in refs)


class Capture:
    """`refusal` is the first thing that rules a replay out; with `strict` it is raised at once.

    `unsettled` is a change of state that may be a first-time set-up, as of an optimizer's moments.
    """

    def __init__(self, arguments: list[Tensor], *, strict: bool) -> None:
        self.refusal: Unreplayable | None = None
        self.unsettled: Unreplayable | None = None
        self._strict, self._arguments, self._since = strict, arguments, next_turn()
        self._recorder = Recorder(self._on_fixed, self.refuse)
        self._snapshot = Snapshot(self._on_owner, self.refuse)
        self._watch = Watch(self._snapshot, self.refuse)
        # Tensors that ops were given although no named state leads to them.
        self._strays: dict[int, tuple[weakref.ref[Tensor], Node | None]] = {}
        self._old_grads: dict[int, tuple[Tensor, Buffer, tuple[Any, ...]]] = {}
        self._inputs = [self._recorder.declare_input(x) for x in arguments]
        self._before = [(x._array, x._bits, node_of(x)) for x in arguments]
        for argument in arguments:
            self._on_owner(argument)

    def refuse(self, refusal: Unreplayable) -> None:
        self.refusal = self.refusal or refusal
        if self._strict:
            raise refusal

    def _on_owner(self, tensor: Tensor) -> None:
        grad = tensor._grad
        if id(tensor) not in self._old_grads:
            described = grad is not None and (self._recorder.declare_input(grad), signature(grad))
            self._old_grads[id(tensor)] = (grad, *(described or (None, ())))  # type: ignore[assignment]

    def _on_fixed(self, tensor: Tensor) -> None:
        known = self._strays.get(id(tensor))
        if id(tensor) not in self._snapshot.tensors and not (known and known[0]() is tensor):
            self._strays[id(tensor)] = weakref.ref(tensor), node_of(tensor)

    @contextmanager
    def _observing(self) -> Iterator[None]:
        with modes.interceptors((self._recorder,)), without_compiling(), profiling(self._watch):
            yield

    def run(self, function: Any, call: Callable[[], Any], objects: Sequence[Any]) -> Any:
        """Make the call. `objects` are the arguments that are neither tensors nor constants."""
        self._snapshot.reach(
            function, "self" if not hasattr(function, "__name__") else function.__name__
        )
        for value in objects:
            self._snapshot.reach(value, f"<{type(value).__name__} argument>")
        for node in (node for _, _, node in self._before if node and node.watchers):
            self._snapshot.reach(node.watchers, "the hooks of an argument")
        with self._observing():
            return call()

    def line(self, path: str = "") -> Line:
        """The line that changed what is at `path`, or else the function's first."""
        codes = [x for x in self._snapshot.codes if origin_of(x.co_filename) is Origin.USER]
        first = Line(codes[0].co_filename, codes[0].co_firstlineno) if codes else user_line()
        return line_that_changes(codes, re.findall(r"\w+", path)) or first

    def variant(self, result: Any) -> Variant | None:
        """How to repeat the call that gave `result`, unless that has been refused."""
        try:
            if self.refusal is None:
                return self._variant(result)
        except Unreplayable as refusal:
            self.refuse(refusal)
        return None

    def _variant(self, result: Any) -> Variant | None:
        recorder, snapshot, arguments = self._recorder, self._snapshot, self._arguments
        returned: list[Any] = []
        outline = flatten(result, returned)
        self._check_returned(returned)
        self._adopt_strays()
        calls, recorder.calls = recorder.calls, []
        reached = {id(x._array) for x in snapshot.tensors.values()}
        state = [x for x in snapshot.tensors.values() if not any(x is y for y in arguments)]
        owners = arguments + state
        old = [self._old_grads[id(x)] for x in owners]
        regraded = [n for n, x in enumerate(owners) if x._grad is not old[n][0]]
        results = returned + [grad for n in regraded if (grad := owners[n]._grad) is not None]
        used = _buffers(calls) | {recorder.ref_of(x).buffer: None for x in results}
        read = [n for n, (_, buffer, _) in enumerate(old) if buffer in used]
        inputs = arguments + [old[n][0] for n in read]
        buffers = self._inputs + [old[n][1] for n in read]

        launch = Launch(calls, buffers)
        places = {id(x): n for n, x in reversed(list(enumerate(inputs)))}
        for tensor in results:
            if id(tensor) in snapshot.tensors and id(tensor) not in places:
                places[id(tensor)] = launch.place_of_object(tensor)
        made = {id(x): x for x in returned if id(x) not in places}
        launch.place_all(results, recorder, places)
        self._check_tape(owners, made.values(), results[len(returned) :])
        backwards = [
            self._backward(x, places[key], owners, launch)
            for key, x in made.items()
            if x.requires_grad
        ]
        self._check_memory(reached_roots={id(x._storage.root) for x in state + arguments})
        self._check_state()
        if self.refusal:
            return None
        # Two inputs on one array have one buffer, which the key ensures only for arguments.
        shared = {x for n, x in enumerate(buffers) if n >= len(arguments) and buffers.count(x) > 1}
        return Variant(
            facts=snapshot.facts,
            state=state,
            had_no_grad=[grad is None for grad, _, _ in old[len(arguments) :]],
            read_grads=[(n, old[n][2]) for n in read],
            pinned={
                n: x
                for n, x in enumerate(inputs)
                if id(x._array) in reached or buffers[n] in shared
            },
            launch=launch,
            outline=outline,
            returned=[places[id(x)] for x in returned],
            new_grads=[(n, places.get(id(owners[n]._grad))) for n in regraded],
            new_flags=self._new_flags(),
            written_inputs=[
                n for n, x in enumerate(inputs) if (buffers[n], x._storage) in recorder.writes
            ],
            written_state=[storage for x, storage in recorder.writes if x.fixed is not None],
            backwards=backwards,
            is_pure=not (recorder.writes or regraded) and all(x.op.repeatable for x in calls),
        )

    def _check_returned(self, returned: list[Any]) -> None:
        for value in returned:
            if not isinstance(value, Tensor):
                what = f"the function returns a {type(value).__name__}"
                remedy = "return tensors and numbers, in tuples, lists and dicts"
                raise Unreplayable(what, remedy, self.line())

    def _adopt_strays(self) -> None:
        """A stray that is still alive is state. It is too late to note what it was before."""
        for reference, node in list(self._strays.values()):
            tensor = reference()
            if tensor is None or id(tensor) in self._snapshot.tensors:
                continue
            if (node.turn > self._since) if node else (tensor._grad is not None):
                if self._watch.ran_backward:
                    what = "the function differentiates a tensor that no name leads to"
                    raise Unreplayable(what, "pass it as an argument", self.line())
                self._snapshot.reach(tensor, "a tensor that no name leads to")

    def _new_flags(self) -> list[tuple[int, bool]]:
        flags = []
        for n, (tensor, (array, bits, node)) in enumerate(zip(self._arguments, self._before)):
            now = node_of(tensor)
            toggled = {type(node), type(now)} == {Leaf, type(None)}
            if tensor._array is not array or tensor._bits != bits or not (now is node or toggled):
                what = "the function changes the shape, memory or history of an argument"
                raise Unreplayable(what, "work on a clone, and return that", self.line())
            if toggled:
                flags.append((n, now is not None))
        return flags

    def _check_tape(self, owners: list[Tensor], made: Any, grads: list[Tensor]) -> None:
        if self._watch.ran_backward and any(x.grad_fn for x in owners):
            what = "the function runs backward, and uses a tensor whose history starts outside it"
            remedy = "compute that tensor inside the function, or detach it"
            raise Unreplayable(what, remedy, self.line("backward grad"))
        if any(x.requires_grad for x in grads):
            what = "the function leaves a .grad that is on the tape"
            raise Unreplayable(what, "use autograd.grad", self.line("create_graph backward"))
        if any(type(x._node) is Leaf or x._grad is not None for x in made):
            what = "the function returns a leaf that it made, or a tensor with a .grad"
            raise Unreplayable(what, "return it detached", self.line("requires_grad_"))

    def _backward(
        self, tensor: Tensor, place: int, owners: list[Tensor], forward: Launch
    ) -> Backward:
        owner_of = {node: n for n, x in reversed(list(enumerate(owners))) if (node := node_of(x))}
        root, recorder = node_of(tensor), self._recorder
        assert root is not None
        inside, edge = stretch_of_tape(root, lambda x: x in owner_of or x.turn > self._since)
        if root.turn > self._since or not owner_of.keys() >= set(edge):
            what = "a result depends on a tensor on the tape that no name leads to"
            raise Unreplayable(what, "pass that as an argument", self.line())
        parents = [owner_of[node] for node in edge]
        if not edge:
            error = RuntimeError("compile: this result depends on no leaf that outlives the call")
            return Backward(place, parents, error=error)
        seed = tensor.new_ones(tensor.shape)
        seed_buffer = recorder.declare_input(seed)
        recorder.calls, recorder.reads, writes = [], set(), len(recorder.writes)
        if any(node.watchers for node in inside) and not self._watch.ran_backward:
            what = "the function puts a hook, or retain_grad, on a tensor that it makes"
            remedy = "call backward inside the compiled function"
            raise Unreplayable(what, remedy, self.line("retain_grad register_hook"))
        try:
            with self._observing():
                grads = gradients_at(edge, inside, seed, create_graph=False)
        except Unreplayable:
            raise
        except RuntimeError as error:
            return Backward(place, parents, error=error.with_traceback(None))
        calls, found = recorder.calls, [x for x in grads if x is not None]
        if len(recorder.writes) > writes or not all(x.op.repeatable for x in calls):
            what = "the backward pass writes to a tensor or draws random numbers"
            raise Unreplayable(what, "call backward inside the compiled function", self.line())
        used = _buffers(calls) | {recorder.ref_of(x).buffer: None for x in found}
        earlier = _buffers(forward.calls).keys() | set(forward.buffers)
        saved = [x for x in used if x in earlier and x.fixed is None]
        launch = Launch(calls, [*saved, seed_buffer])
        places = iter(launch.place_all(found, recorder, {}))
        return Backward(
            place,
            parents,
            launch,
            [forward.place_of_buffer(buffer) for buffer in saved],
            [None if grad is None else next(places) for grad in grads],
            [storage for buffer, storage in recorder.reads if buffer.fixed is not None],
        )

    def _check_memory(self, reached_roots: set[int]) -> None:
        written = {x for x, _ in self._recorder.writes if x.fixed is not None}
        if any(id(x.fixed) not in reached_roots for x in written):
            what = "the function writes to memory that no named tensor owns"
            remedy = "make the tensor with a factory, or keep it in a variable outside"
            raise Unreplayable(what, remedy, self.line("out from_numpy"))
        end, end_of_written = 0, 0
        for buffer in sorted(self._recorder.fixed, key=fixed_address):
            start = fixed_address(buffer)
            if buffer.layout.span and start < (end if buffer in written else end_of_written):
                what = "the function writes to memory that two unrelated tensors share"
                raise Unreplayable(what, "make one a view of the other", self.line())
            end = max(end, start + buffer.layout.span)
            end_of_written = max(end_of_written, (start + buffer.layout.span) * (buffer in written))

    def _check_state(self) -> None:
        if path := self._snapshot.generator_used():
            what = f"the function draws from NumPy's generator `{path}`"
            raise Unreplayable(what, "draw with autobit, or outside", self.line(path))
        changes = self._snapshot.facts.broken()
        if changes:
            lasting = [change for change in changes if _recurs(change)]
            path = (lasting or changes)[0].path
            self.unsettled = Unreplayable(
                f"the function changes `{path}`, which a replay would leave out",
                "move that outside, or keep the value in a tensor and update it in place",
                self.line(path),
            )
            if lasting:
                raise self.unsettled


def _recurs(fact: Fact) -> bool:
    """Whether it broke as that of a counter or a log does, and not as in a first-time set-up."""
    if fact.expression is LENGTH:
        return isinstance(fact.owner, list)
    return type(fact.value) in (int, float) and type(fact.now()) is type(fact.value)
