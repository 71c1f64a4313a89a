"""Saving memory by computing part of the forward pass again during the backward pass.

The tape keeps its shape. The nodes of a checkpointed call only give up their saved tensors, and
the first of them that the backward pass reaches repeats the call. Each then lets its twin from the
repetition answer for it. So hooks, `autograd.grad` and higher derivatives need no care.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any

from autobit.core import gpu
from autobit.core.autocast import present_modes
from autobit.core.deferring import never_deferred
from autobit.core.grad_mode import enable_grad
from autobit.core.modes import call_switched, current, switched
from autobit.core.trees import leaves_of
from autobit.ops.random.generator import cuda_generator, default_generator
from autobit.tape.nodes import Grads, Leaf, Node, Parents, next_turn
from autobit.tape.op_nodes import OpNode
from autobit.tape.packing import Packed, active_hooks
from autobit.tape.saved import freed_error, overwritten_error
from autobit.tape.views import node_of
from autobit.tensor import Tensor
from autobit.utils._checkpoint_parts import (
    CheckpointPolicy,
    DefaultDeviceType,
    SelectiveCheckpointContext,
    check_backward_validity,
    create_selective_checkpoint_contexts,
    detach_variable,
    get_device_states,
    noop_context_fn,
    set_checkpoint_debug_enabled,
    set_checkpoint_early_stop,
    set_device_states,
)

__all__ = [
    "CheckpointError",
    "CheckpointFunction",
    "CheckpointPolicy",
    "DefaultDeviceType",
    "SelectiveCheckpointContext",
    "check_backward_validity",
    "checkpoint",
    "checkpoint_sequential",
    "create_selective_checkpoint_contexts",
    "detach_variable",
    "get_device_states",
    "noop_context_fn",
    "set_checkpoint_debug_enabled",
    "set_checkpoint_early_stop",
    "set_device_states",
]

_Context = AbstractContextManager[Any]


class CheckpointError(RuntimeError):
    """The repetition of a checkpointed call ran other ops than the call itself."""


def _tensors_in(nested: Any) -> list[Tensor]:
    return [x for x in leaves_of(nested) if isinstance(x, Tensor)]


@never_deferred
def _trace(call: Callable[[], Any]) -> tuple[Any, list[OpNode], list[Tensor]]:
    """A call's result, its nodes that saved tensors, in order, and the leaves that it used."""
    start = next_turn()
    # Hooks from outside leave these nodes alone, and a compiled function makes each of them.
    result = call_switched({"saving": (None,)}, call)
    seen: set[Any] = {node for x in _tensors_in(result) if (node := node_of(x))}
    pending = list(seen)
    while pending:
        node = pending.pop()
        if node.turn < start:
            pending += (fresh := {parent for parent in node.parents if parent} - seen)
            seen |= fresh
    savers = [x for x in seen if type(x) is OpNode and x.turn < start and x.tensors]
    leaves = [x.variable for x in seen if isinstance(x, Leaf) and x.variable is not None]
    return result, sorted(savers, key=lambda node: -node.turn), leaves


def _outline(nodes: Iterable[OpNode]) -> list[Any]:
    """What two runs of a call must have in common."""
    return [
        (node.name(), [parent is None for parent in node.parents], _saved_forms(node))
        for node in nodes
    ]


def _saved_forms(node: OpNode) -> list[Any]:
    return [(x.shape, x.dtype) for x in node.tensors or ()]


class _Segment:
    """A checkpointed call, and what it takes to repeat it."""

    def __init__(
        self,
        function: Callable[..., Any],
        args: Sequence[Any],
        kwargs: dict[str, Any],
        context: _Context,
        preserve_rng_state: bool,
    ) -> None:
        self.function, self.args, self.kwargs, self.context = function, args, kwargs, context
        # What a random op draws depends on these, and backward may run inside others, or none.
        self.vmaps = current.vmaps
        self.autocast = present_modes()
        generators = [default_generator, *[cuda_generator] * bool(gpu.State.driver)]
        self.rng_states = [(x, x.__getstate__()) for x in generators if preserve_rng_state]
        self.versions = [(x, x._version) for x in _tensors_in((args, kwargs))]
        self.twins: dict[int, OpNode] = {}

    def _draw_and_call(self, args: Sequence[Any], *, advance: bool) -> Any:
        """Both runs draw from copies of the generator, which other threads cannot disturb."""

        def aside(generator: Any, start: bytes, call: Callable[[], Any]) -> Any:
            result, end = generator._aside(start, call)
            if advance and end != start == generator.__getstate__():
                generator.__setstate__(end)
            return result

        call = functools.partial(self.function, *args, **self.kwargs)
        for generator, start in self.rng_states:
            call = functools.partial(aside, generator, start, call)
        return call()

    def run(self) -> Any:
        result, nodes, leaves = _trace(lambda: self._draw_and_call(self.args, advance=True))
        # A call that has written to its arguments cannot be repeated, so it keeps what it saved.
        if all(x._version == version for x, version in self.versions):
            self.versions += [(x, x._version) for x in leaves]
            self.outline = _outline(nodes)
            for position, node in enumerate(nodes):
                node.__class__ = _ForgetfulNode
                node.params, node.tensors = {"segment": self, "position": position}, ()
            self._pack_arguments()
        return result

    def _pack_arguments(self) -> None:
        """They are what this call saves, so hooks on saved tensors get them."""
        if hooks := active_hooks():
            packed = {id(x) for x in self.args}
            self.versions = [pair for pair in self.versions if id(pair[0]) not in packed]
            self.args = [Packed(x, hooks) if isinstance(x, Tensor) else x for x in self.args]

    def take_twin(self, node: Node, position: int) -> OpNode:
        if position not in self.twins:
            for tensor, version in self.versions:
                if tensor._version != version:
                    raise overwritten_error(node, tensor, version)
            args = [x.unpacked(node) if type(x) is Packed else x for x in self.args]
            with enable_grad(), switched(vmaps=self.vmaps, **self.autocast), self.context:
                twins = _trace(lambda: self._draw_and_call(args, advance=False))[1]
            if _outline(twins) != self.outline:
                raise CheckpointError(
                    "checkpoint: called again for the backward pass, the function ran other ops or "
                    "saved other shapes than at first; keep what it depends on unchanged until then"
                )
            self.twins = dict(enumerate(twins))
        return self.twins.pop(position)


class _ForgetfulNode(OpNode):
    __slots__ = ()

    def backward(self, grad: Any, needs: Parents) -> Grads:
        if self.tensors is None:
            raise freed_error(self)
        return self.params["segment"].take_twin(self, self.params["position"]).backward(grad, needs)

    def release(self) -> None:
        self.params, self.tensors = {}, None


def checkpoint(
    function: Callable[..., Any],
    *args: Any,
    use_reentrant: bool | None = None,
    context_fn: Callable[[], tuple[_Context, _Context]] | None = None,
    determinism_check: str = "default",
    debug: bool = False,
    early_stop: bool = True,
    preserve_rng_state: bool = True,
    **kwargs: Any,
) -> Any:
    """`function(*args, **kwargs)`, which keeps only its arguments and runs again in backward.

    `context_fn` returns a context for the first run and one for the second. `use_reentrant`,
    `determinism_check`, `debug` and `early_stop` choose among PyTorch's implementations of the same
    result; here there is one, which repeats the whole call and always checks the repetition.
    Inside `compile` it is a plain call, since the compiler plans the memory.
    """
    if determinism_check not in ("default", "none"):
        raise ValueError(
            f'checkpoint: determinism_check is {determinism_check!r}; pass "default" or "none"'
        )
    first, second = (context_fn or noop_context_fn)()
    with first:
        if current.interceptors or not current.recording:
            return function(*args, **kwargs)
        return _Segment(function, args, kwargs, second, preserve_rng_state).run()


class CheckpointFunction:
    """`checkpoint`, in the form of a custom function."""

    @staticmethod
    def apply(run_function: Callable[..., Any], preserve_rng_state: bool, *args: Any) -> Any:
        """`run_function(*args)`, which runs again in backward."""
        return checkpoint(run_function, *args, preserve_rng_state=preserve_rng_state)


def _in_turn(functions: Iterable[Callable[[Any], Any]], input: Any) -> Any:
    for function in functions:
        input = function(input)
    return input


def checkpoint_sequential(
    functions: Iterable[Callable[[Any], Any]],
    segments: int,
    input: Any,
    use_reentrant: bool | None = None,
    *,
    preserve_rng_state: bool = True,
) -> Any:
    """Apply a `Sequential` or a list of functions in segments, all but the last checkpointed."""
    steps = list(functions)
    if not 1 <= segments <= len(steps):
        raise ValueError(
            f"checkpoint_sequential: segments is {segments}; pass a number from 1 to {len(steps)}"
        )
    length = len(steps) // segments
    last = length * (segments - 1)
    for start in range(0, last, length):
        segment = steps[start : start + length]
        input = checkpoint(_in_turn, segment, input, preserve_rng_state=preserve_rng_state)
    return _in_turn(steps[last:], input)
