"""One eager run of a function under observation, and the variant that is made from it.

Three observers run beside the function: the `Recorder` notes its ops, the `Watch` sees each piece
of code start, and the `Snapshot` notes the state which that code names.
"""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable
from typing import Any

from autobit.compiler.capture.border import TapeBorder
from autobit.compiler.capture.changes import holds_its_like, recurs, swaps_tensors, switch_for
from autobit.compiler.capture.facts import Fact, equivalent
from autobit.compiler.capture.given import Given, Route
from autobit.compiler.capture.kinds import attribute_of, is_a
from autobit.compiler.capture.memory import check_memory
from autobit.compiler.capture.origins import OnMeta, OnTape, Unreplayable
from autobit.compiler.capture.owners import Input, Owners
from autobit.compiler.capture.profiling import profiled
from autobit.compiler.capture.recorder import CaptureRecorder
from autobit.compiler.capture.snapshot import WHOLE_GROUPS, Snapshot
from autobit.compiler.capture.views import sources_of_views
from autobit.compiler.capture.walk import visit
from autobit.compiler.capture.watch import Watch
from autobit.compiler.constants import is_constant, is_plain_container
from autobit.compiler.keys import is_plain, key_of
from autobit.compiler.tensor_program import TensorProgram
from autobit.compiler.undo import Journal
from autobit.compiler.variant import Shell, Variant
from autobit.core import modes
from autobit.core.trees import branches_of, flatten, leaves_of
from autobit.ir.statements import Call
from autobit.ops.callbacks import CALLBACK
from autobit.tape.custom import among
from autobit.tape.nodes import Node
from autobit.tape.views import is_sealed, node_of
from autobit.targets.numpy.plans import without_compiling
from autobit.tensor import Tensor


class _Unprofiled:
    """An observer whose own work the profile hook does not take for the function's."""

    def __init__(self, watch: Watch) -> None:
        self._watch = watch

    @staticmethod
    def unwatched(function: Callable[..., Any], /, *args: Any) -> Any:
        hook = sys.getprofile()
        try:
            sys.setprofile(None)
            return function(*args)
        finally:
            sys.setprofile(hook)

    def __getattr__(self, event: str) -> Callable[..., None]:
        return lambda *details: profiled(None, lambda: getattr(self._watch, event)(*details))[0]


class Capture:
    """`refusal` is the first thing that rules a replay out; with `strict` it is raised at once.

    `set_up` is a change of state or a mishap that may not recur: a refusal only if it does.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        *,
        strict: bool,
        is_first: bool,
    ) -> None:
        self.refusal: Unreplayable | None = None
        self.set_up: Unreplayable | None = None
        self._function, self._args, self._kwargs, self._strict = function, args, kwargs, strict
        self._is_first = is_first
        self._leaves: list[Any] = []
        self._given = Given(args, kwargs)
        arguments: list[Tensor] = []
        self._key = key_of(args, kwargs, self._leaves, arguments)
        self._objects = [x for x in self._leaves if not (is_plain(x) or is_constant(x))]
        # Tensors that ops were given although no named state leads to them.
        self._unnamed: dict[int, tuple[weakref.ref[Tensor], Node | None]] = {}
        self._recorder = CaptureRecorder(self._on_fixed, self.refuse, self._on_long_call)
        self._owners = Owners(arguments, self._recorder)
        self._snapshot = Snapshot(visit, self._owners.add, self.refuse)
        self._border = TapeBorder(self._owners, self._snapshot)
        self._watch = Watch(self._snapshot, self._owners, self._border, self.refuse)
        self.facts = self._snapshot.facts

    def refuse(self, refusal: Unreplayable) -> None:
        if self._snapshot.is_stopped and self.refusal is None:
            return  # a set-up that was left unobserved, of which too little is known
        self.refusal = self.refusal or refusal
        self._snapshot.is_stopped = self._recorder.is_stopped = True
        if self._strict and not isinstance(self.refusal, (OnMeta, OnTape)):
            raise refusal

    def _on_long_call(self) -> None:
        """Observing takes several times as long as running, and a set-up gives no variant.

        A strict capture goes on, since it is to raise on the first call.
        """
        if self._is_first and not self._strict and self._snapshot.expects_a_set_up:
            what, remedy = "the function creates an optimizer's state", "call it again"
            self.set_up = Unreplayable(what, remedy, self._snapshot.line("step"))
            self._snapshot.is_stopped = self._recorder.is_stopped = True

    def run(self) -> Any:
        """Make the call."""
        self._snapshot.reach(self._function, attribute_of(self._function, "__name__", "self"))
        branches = [x for outline in self._key[0] for x in branches_of(outline or None)]
        parts = [y for x in branches for y in (x.make, *[key for key, _ in x.keys or ()])]
        for part in (*parts, *filter(is_constant, self._leaves)):
            self._snapshot.reach(part, "an argument")
        for kind in {Tensor, *map(type, self._leaves)}:
            self._snapshot.reach(kind, kind.__name__)
        for value in self._objects:
            self._snapshot.reach(value, f"<{type(value).__name__} argument>")
        for argument in self._owners.arguments:
            if argument.node and argument.node.watchers:
                self._snapshot.reach(argument.node.watchers, "the hooks of an argument")
        return self._observed(lambda: self._function(*self._args, **self._kwargs))

    def variant(self, result: Any) -> Variant | None:
        """How to repeat the call that gave `result`, unless it was refused or was a set-up."""
        try:
            if not self._snapshot.is_stopped:
                self._check_arguments()
                shell, returned = self._flattened(result)
                self._adopt_unnamed()
                self._check_grads()
                self._check_options()
                changes = self._check_state()
                draws = not all(x.op.repeatable or x.op is CALLBACK for x in self._recorder.calls)
                self._snapshot.streams.guard(self.facts, draws=draws)
                return None if self.set_up else self._assemble(shell, returned, *changes)
        except Unreplayable as refusal:
            self.refuse(refusal)
        return None

    def close(self) -> None:
        """Drop the observers, whose cycles would keep the state alive until a collection."""
        for part in (self._snapshot.triggers, self._snapshot, self._recorder, self):
            vars(part).clear()

    def _observed(self, function: Callable[[], Any]) -> Any:
        before = {x: getattr(modes.current, x) for x in vars(modes.ThreadModes) if x[0] != "_"}
        try:
            with modes.interceptors((self._recorder,)), without_compiling():
                observed = {"observer": _Unprofiled(self._watch)}
                hook = self._watch.hook()
                result, saw_all = modes.call_switched(observed, profiled, hook, function)
        except BaseException:
            # Ctrl-C may arrive in the profile hook, and so stop any clean-up before it starts.
            vars(modes.current).update(before)
            raise
        if not (saw_all or self._snapshot.is_stopped):
            what = "the function sets a profiler, or goes on after an interrupt"
            self.set_up = Unreplayable(what, "do that outside", self._snapshot.line("setprofile"))
        self.set_up = self.set_up or self._watch.unreached
        return result

    def _on_fixed(self, tensor: Tensor) -> None:
        known = self._unnamed.get(id(tensor))
        if tensor not in self._owners and not (known and known[0]() is tensor):
            self._unnamed[id(tensor)] = weakref.ref(tensor), node_of(tensor)

    def _adopt_unnamed(self) -> None:
        """One that is still alive, and has a part in gradients, is state after all."""
        for reference, node in list(self._unnamed.values()):
            tensor = reference()
            if tensor is not None and node and self._border.is_outside(node):
                self._snapshot.reach(tensor, "a tensor that no name leads to")

    def _check_arguments(self) -> None:
        leaves: list[Any] = []
        outline, _, _, modes_now = key_of(self._args, self._kwargs, leaves, [])
        objects = [x for x in leaves if not (is_plain(x) or is_constant(x))]
        is_same = equivalent((*self._leaves, *self._objects), (*leaves, *objects))
        if outline != self._key[0] or not is_same:
            what = "the function changes a list, a dict or an attribute among its arguments"
            line = self._snapshot.line("append")
            raise Unreplayable(what, "return the new value, and store it outside", line)
        if modes_now != self._key[-1]:
            what = (
                "the function leaves the grad mode, autocast, a default or the thread count changed"
            )
            raise Unreplayable(what, "set that outside", self._snapshot.line("set_grad_enabled"))
        if any(x and x.is_altered() for x in self._owners.arguments + self._owners.old_grads()):
            what = "the function changes the memory, history or hooks of an argument or a .grad"
            remedy = "write with copy_, or work on a clone and return that"
            raise Unreplayable(what, remedy, self._snapshot.line("register_hook data"))

    def _check_grads(self) -> None:
        if self._owners.has_foreign_grads():
            what = "a .grad is set by another thread, or through `_grad`, while the function runs"
            remedy = "assign to .grad, and have the other threads wait for the first calls"
            self.set_up = Unreplayable(what, remedy, self._snapshot.line("_grad"))

    def _check_options(self) -> None:
        self._recorder.settle_options()
        if self._recorder.has_fixed_options:
            self._snapshot.triggers.fire(WHOLE_GROUPS)
            self._snapshot.drain()
        if not all(self._snapshot.has_reached(x.__self__) for x in self._schedules()):
            what = "the function steps a scheduler that it has made"
            raise Unreplayable(what, "set the rate by hand", self._snapshot.line("step"))

    def _check_state(self) -> tuple[list[Callable[[], object]], list[Fact]]:
        """Sort out what the function changed: how to flip its flags again, and what it stores."""
        snapshot = self._snapshot
        if used := snapshot.streams.used():
            path, use, remedy = used
            raise Unreplayable(f"the function {use}", remedy, snapshot.line(path))
        if self._recorder.caught:
            raise self._recorder.caught
        if self._schedules() and (read := snapshot.scheduled):
            what = f"the function steps a scheduler, and also reads `{read}`"
            raise Unreplayable(what, "do one of the two outside", snapshot.line(read))
        broken = self.facts.broken()
        changes = [(change, switch_for(change)) for change in broken if not self._is_store(change)]
        if others := [change for change, switch in changes if switch is None]:
            recurring = [x for x in others if recurs(x) and not self._ends_an_alias(x)]
            path = (recurring or others)[0].path
            self.set_up = Unreplayable(
                f"the function changes `{path}`, which a replay would leave out",
                "move that outside, or keep the value in a tensor and update it in place",
                snapshot.line(path),
            )
            if recurring:
                raise self.set_up
        return [switch for _, switch in changes if switch], list(filter(self._is_store, broken))

    def _is_store(self, change: Fact) -> bool:
        """Whether a tensor that the function made has replaced one that it did not use."""
        return (
            swaps_tensors(change)
            and change.now() not in self._owners
            and not self._recorder.may_have_used(change.value)
        )

    def _ends_an_alias(self, change: Fact) -> bool:
        """Whether the tensor that was replaced may only seem used, for sharing another's memory."""
        old, tensors = change.value, self._snapshot.tensors.values()
        return swaps_tensors(change) and any(
            x is not old and x._storage is old._storage for x in tensors
        )

    def _assemble(
        self,
        shell: Shell,
        returned: list[Tensor],
        switches: list[Callable[[], object]],
        stores: list[Fact],
    ) -> Variant:
        recorder, snapshot, owners = self._recorder, self._snapshot, self._owners
        returned = returned + [store.now() for store in stores]
        new_grads = owners.new_grads()
        grads = [x for x in new_grads.values() if x is not None]
        used = recorder.buffers_used(returned + grads)
        read = {n: x for n, x in enumerate(owners.old_grads()) if x and x.buffer in used}
        inputs = [*owners.arguments, *read.values()]
        writes, schedules = recorder.writes, self._schedules()
        journal = Journal() if schedules else None

        program = TensorProgram(self._calls(journal), [x.buffer for x in inputs])
        places = {id(x.tensor): n for n, x in reversed(list(enumerate(inputs)))}
        known = places.keys() | snapshot.tensors.keys()
        made = {id(x): x for x in returned if id(x) not in known}
        views = sources_of_views([*made.values()], inputs, [*snapshot.tensors.values()], recorder)
        made |= {id(source): source for _, source in views if id(source) not in known}
        for tensor in (*returned, *grads, *(source for _, source in views)):
            if id(tensor) in snapshot.tensors and id(tensor) not in places:
                places[id(tensor)] = program.place_of_object(tensor)
        program.place_all([*made.values(), *grads], recorder, places)
        for n, grad in new_grads.items():
            if grad is not None and n >= len(owners.arguments):
                program.replaces_grad(owners.state[n - len(owners.arguments)], places[id(grad)])
        self._border.check_results([x for x in returned if id(x) in made], grads)
        check_memory(recorder, snapshot, returned + grads)
        if stores:
            self._check_state()  # a result may have had a use for an old tensor
        if refusal := self.refusal or self.set_up:
            raise refusal
        tape = self._border.tape_of({places[key]: x for key, x in made.items()})
        for store in stores:
            self.facts.loosen(store, holds_its_like(store))

        arguments = list(enumerate(owners.arguments))
        return Variant(
            function=self._function,
            objects=self._objects,
            argument_count=len(arguments),
            facts=self.facts,
            state=owners.state,
            had_no_grad=owners.had_no_grad(),
            read_grads=[(n, x.signature) for n, x in read.items()],
            pinned=self._pinned(inputs),
            program=program,
            shell=shell,
            returned=[places[id(x)] for x in returned],
            new_grads=[(n, None if x is None else places[id(x)]) for n, x in new_grads.items()],
            new_flags=[(n, x.node is None) for n, x in arguments if x.is_toggled()],
            switches=switches,
            stores=[(store.owner, store.key) for store in stores],
            written_inputs=[
                n for n, x in enumerate(inputs) if (x.buffer, x.tensor._storage) in writes
            ],
            written_state=[storage for x, storage in writes if x.fixed is not None],
            tape=tape,
            views=[(places[id(x)], places[id(source)], is_sealed(x)) for x, source in views],
            journal=journal,
            schedules=schedules,
            addresses=snapshot.addresses,
        )

    def _calls(self, journal: Journal | None) -> list[Call]:
        """The user's code in a scheduler may come to change state that later ops depend on."""
        calls, users = self._recorder.calls, set(map(id, self._recorder.users_callbacks))
        if journal is None:
            return calls
        last = max((n for n, call in enumerate(calls) if call.op is not CALLBACK), default=-1)
        return [
            journal.kept_for(call, self.facts if id(call) in users and n < last else None)
            if call.op is CALLBACK
            else call
            for n, call in enumerate(calls)
        ]

    def _schedules(self) -> list[Any]:
        """For each step of a scheduler, its method that tells how many are left."""
        callbacks = (x.params for x in self._recorder.calls if x.op is CALLBACK)
        return [x["steps_left"] for x in callbacks if not x["pure"]]

    def _flattened(self, result: Any) -> tuple[Shell, list[Tensor]]:
        """A list or a dict of the state or of the arguments stays the very object."""
        reached, leaves, given = self._snapshot.has_reached, list[Any](), self._given

        def enters(x: Any) -> bool:
            return is_plain_container(x) and (is_a(x, tuple) or not (reached(x) or x in given))

        outline = flatten(result, leaves, enters)
        keys = [key for branch in branches_of(outline) for key, _ in branch.keys or ()]
        routes = {n: self._route_to(x) for n, x in enumerate(leaves) if x in given}
        fixed = [x for x in leaves if not (is_a(x, Tensor) or x in given)]
        for value in [*fixed, *leaves_of(keys)]:
            is_state = reached(value) and (is_plain_container(value) or not among(value, fixed))
            if not (is_constant(value) or is_state):
                what = f"the function returns a {type(value).__name__}"
                remedy = "return tensors and numbers, in tuples, lists and dicts"
                raise Unreplayable(what, remedy, self._snapshot.line(type(value).__name__))
        constants = {n: x for n, x in enumerate(leaves) if not is_a(x, Tensor)}
        constants |= dict.fromkeys(routes)
        return Shell(outline, constants, routes), [x for x in leaves if is_a(x, Tensor)]

    def _route_to(self, container: Any) -> Route:
        route = self._given.route_to(container)
        if route is None or self._snapshot.has_reached(container):
            what = "the function returns a list or a dict that it was given in two ways"
            raise Unreplayable(what, "return a copy of it", self._snapshot.line())
        return route

    def _pinned(self, inputs: list[Input]) -> dict[int, Tensor]:
        """The inputs that must be the same tensors again, since other ways lead to them.

        Two inputs on one array have one buffer, which the key ensures only among arguments.
        """
        reached = {id(x._array) for x in self._snapshot.tensors.values()}
        buffers, addresses = [x.buffer for x in inputs], self._snapshot.addresses
        shared = {x for x in buffers[len(self._owners.arguments) :] if buffers.count(x) > 1}
        return {
            n: x.tensor
            for n, x in enumerate(inputs)
            if id(x.array) in reached or x.buffer in shared or id(x.tensor) in addresses
        }
