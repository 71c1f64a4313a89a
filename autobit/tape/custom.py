"""The node of an `autograd.Function`, and the context that its methods share."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from autobit.core.base import TensorBase, alias, layout_of
from autobit.core.dtypes import dtype
from autobit.core.gates import armed
from autobit.core.layout import Shape
from autobit.core.modes import current
from autobit.core.shapes import broadcasts_to
from autobit.tape.nodes import Grads, Node, Parents, next_turn, private_copy
from autobit.tape.packing import Packed, active_hooks
from autobit.tape.saved import Outputs, freed_error, overwritten_error
from autobit.tape.views import (
    as_plain,
    check_recordable_write,
    is_on_tape,
    link_view,
    node_of,
    record_write,
    seal,
)

if TYPE_CHECKING:
    from autobit.tensor import Tensor


def among(tensor: object, others: Sequence[object]) -> bool:
    return any(tensor is other for other in others)


class FunctionCtx:
    """What `forward` hands to `backward`.

    Any attribute may be set on it, but tensors belong in `save_for_backward`, which checks them
    for later writes and frees them with the tape.
    """

    _dirty: tuple[Tensor, ...] = ()
    _constant: tuple[Tensor, ...] = ()
    _materialize_grads = True
    saved_for_forward: tuple[Tensor | None, ...] = ()
    _in_jvp = False
    # Weak, since the node holds the context.
    _node: Callable[[], FunctionNode | None] | None = None
    # While the stream has yet to make the node: who will, and the Function's backward.
    _owner: Callable[[], Any] | None = None
    _rule: Any = None

    def __init__(self, needs_input_grad: tuple[bool, ...]) -> None:
        self.needs_input_grad = needs_input_grad
        self._recorded = current.recording and any(needs_input_grad)
        self.to_save: tuple[Tensor | None, ...] = ()

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keep these tensors for `saved_tensors`. A second call replaces the first."""
        for position, tensor in enumerate(tensors):
            if tensor is not None and not isinstance(tensor, TensorBase):
                raise TypeError(
                    f"save_for_backward: can only save tensors, but argument {position} is a "
                    f"{type(tensor).__name__}; set it as an attribute of ctx"
                )
        self.to_save = tensors

    def save_for_forward(self, *tensors: Tensor | None) -> None:
        """Keep these tensors for `saved_tensors` as `jvp` sees it."""
        self.saved_for_forward = tensors

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        """What `save_for_backward` was given, checked for writes since."""
        if self._in_jvp:
            return self.saved_for_forward
        node = None if self._owner and self.to_save else self._own_node()
        return node.saved_tensors if node else self.to_save

    def _own_node(self) -> FunctionNode | None:
        for _ in ("a trace", "the tape that it leaves"):
            if (owner := self._owner and self._owner()) is not None:
                owner.complete(None)
        return self._node and self._node()

    @property
    def _parents(self) -> Parents:
        node = self._own_node()
        return node.parents if node else ()

    def mark_dirty(self, *tensors: Tensor) -> None:
        """Declare the arguments that `forward` writes to. It must also return them."""
        for tensor in tensors:
            layout_of("mark_dirty", tensor)
            if self._recorded:
                check_recordable_write("mark_dirty", tensor)
        self._dirty = tensors

    def mark_non_differentiable(self, *tensors: Tensor) -> None:
        """Declare the results that have no gradient. `backward` still gets an argument for each."""
        for tensor in tensors:
            layout_of("mark_non_differentiable", tensor)
        self._constant = tensors

    def set_materialize_grads(self, value: bool) -> None:
        """Choose what `backward` gets for an unused result: zeros (the default) or None."""
        self._materialize_grads = value


class FunctionNode(Node):
    """One call of a Function. Its results hang on it through `Output` nodes."""

    __slots__ = ("ctx", "forms", "function", "is_tensor", "number", "outputs", "rule", "saved")

    number: int  # of its context among the passengers; see Note [Stages]
    forms: list[tuple[Shape, dtype] | None]  # of each result that is a tensor
    # Each saved tensor, its version, and its position if it is a result. None once freed.
    saved: list[tuple[Tensor | Packed | None, int, int | None]] | None

    def __init__(
        self, function: str, rule: Callable[..., Any], ctx: FunctionCtx, parents: Parents
    ) -> None:
        self.function, self.rule, self.ctx, self.parents = function, rule, ctx, parents
        self.turn, self.watchers = next_turn(), None

    def name(self) -> str:
        return f"{self.function}Backward"

    def input_places(self) -> Sequence[int]:
        return [n for n, is_tensor in enumerate(self.is_tensor) if is_tensor]

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            # In PyTorch the node is the context, so what `forward` has set shows on `grad_fn`.
            if name.startswith("__") or hasattr(FunctionNode, name) or name not in vars(self.ctx):
                raise AttributeError(f"the node of a Function has no attribute {name!r}")
            return vars(self.ctx)[name]

    def connect(self, inputs: Sequence[Any], returned: Sequence[Any]) -> list[Any]:
        """The results to hand to the caller: what `forward` returned, with its history."""
        ctx = self.ctx
        for tensor in ctx._dirty:
            if not (among(tensor, inputs) and among(tensor, returned)):
                raise RuntimeError(
                    f"{self.function}: a tensor marked as dirty is not both an argument and a "
                    "result of forward; mark only the arguments it writes to, and return them"
                )
            tensor._storage.version += 1
        kept = [x for x in inputs if not among(x, ctx._dirty)]
        results = list(returned)
        for n, x in enumerate(returned):
            # A tensor that has another role, or a history of its own, must not lose it.
            if isinstance(x, TensorBase) and (
                among(x, (*kept, *returned[:n])) or (node_of(x) and not among(x, ctx._dirty))
            ):
                results[n] = _unrecorded_view(results[n])
        if ctx._recorded:
            self._record(inputs, returned, results)
            self.saved = [_to_keep(x, kept, returned) for x in ctx.to_save]
            ctx.to_save, ctx._node, ctx._owner = (), weakref.ref(self), None
        ctx._dirty = ctx._constant = ctx.saved_for_forward = ()
        return results

    def _record(self, inputs: Sequence[Any], returned: Sequence[Any], results: list[Any]) -> None:
        tensors: dict[int, Any] = {n: x for n, x in enumerate(results) if isinstance(x, TensorBase)}
        dirty = [n for n, x in tensors.items() if among(x, self.ctx._dirty)]
        # A dirty argument gets its history as from any write, so an alias takes the node for it.
        carriers = {
            n: alias(x) if n in dirty else x
            for n, x in tensors.items()
            if not among(returned[n], self.ctx._constant)
        }
        self.outputs = Outputs(self, [carriers.get(n) for n in range(len(results))])
        self.is_tensor = [isinstance(x, TensorBase) for x in inputs]
        self.forms = [
            (x._layout.shape, x._dtype) if n in tensors else None for n, x in enumerate(results)
        ]
        for n in dirty:
            value = carriers[n]._node if n in carriers else None
            if value or is_on_tape(tensors[n]):
                record_write(tensors[n], value, replaces=False)
        visible = [x._storage for x in (*inputs, *results) if isinstance(x, TensorBase)]
        for n, result in tensors.items():
            if n not in dirty and result._base is not None:
                if result._base._node is None and visible.count(result._storage) == 1:
                    result._base = None  # a view of a temporary is as good as new memory
                else:
                    seal(result, result._base)

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        if self.saved is None:
            raise freed_error(self)
        tensors = []
        for tensor, version, position in self.saved:
            if isinstance(tensor, Packed):
                tensor = tensor.unpacked(self)
            elif tensor is not None and tensor._storage.version != version:
                raise overwritten_error(self, tensor, version)
            if tensor is not None and position is not None:
                tensor = self.outputs.reconnect(self, position, tensor)
            tensors.append(tensor)
        return tuple(tensors)

    @property
    def tensors(self) -> list[Any]:
        return [x for x, _, _ in self.saved or () if x is not None]

    def swap_saved(self, swap: Callable[[Any], Any]) -> None:
        self.saved = self.saved and [(swap(x), *rest) for x, *rest in self.saved]  # type: ignore[misc]

    def release(self) -> None:
        if self.saved:
            self.saved = None

    def backward(self, grad: Grads, needs: Parents) -> Grads:
        return self.checked(self.rule(self.ctx, *self.arguments_for(grad)))

    def arguments_for(self, grad: Grads) -> list[Tensor | None]:
        some = next(x for x in grad if x is not None)
        given = []
        for found, form in zip(grad, self.forms):
            if found is not None:
                found = private_copy(found)
            elif form and self.ctx._materialize_grads:
                found = some.new_zeros(form[0], dtype=form[1])
            given.append(found)
        return given

    def checked(self, returned: Any) -> Grads:
        grads = returned if isinstance(returned, tuple) else (returned,)
        count = len(self.parents)
        if len(grads) < count or any(grad is not None for grad in grads[count:]):
            raise RuntimeError(
                f"{self.name()} returned an incorrect number of gradients (expected {count}, got "
                f"{len(grads)}); return one for each argument of forward, None where it has none"
            )
        for n, (grad, parent, is_tensor) in enumerate(zip(grads, self.parents, self.is_tensor)):
            if grad is None:
                continue
            if not is_tensor:
                raise RuntimeError(
                    f"{self.name()} returned a gradient at position {n}, but that argument of "
                    "forward was not a tensor; return None there"
                )
            if not isinstance(grad, TensorBase):
                raise TypeError(
                    f"{self.name()} returned a {type(grad).__name__} at position {n}; "
                    "return a tensor or None"
                )
            if parent and not broadcasts_to(parent.shape, grad._layout.shape):
                raise RuntimeError(
                    f"{self.name()} returned an invalid gradient at index {n}: got shape "
                    f"{list(grad._layout.shape)}; return one of shape {list(parent.shape)}"
                )
        return [*map(as_plain, grads)] if armed else grads


def _connected(
    number: int,
    name: str,
    inputs: list[Any],
    returned: list[Any],
    to_save: tuple[Any, ...],
    constant: tuple[Any, ...],
    materializes: bool,
) -> list[Any]:
    """`FunctionNode.connect` as a call for the stream, with None for all that is no tensor."""
    parents, passengers = [x if x is None else node_of(x) for x in inputs], current.pulse.passengers
    ctx = passengers[number] if passengers else FunctionCtx(tuple(map(bool, parents)))
    ctx.to_save, ctx._constant, ctx._materialize_grads = to_save, constant, materializes
    node = FunctionNode(name, ctx._rule, ctx, parents)
    node.number = number
    return node.connect(inputs, returned)


def connect_in_stream(
    stream: Any, name: str, ctx: FunctionCtx, inputs: Sequence[Any], returned: Sequence[Any]
) -> list[Any] | None:
    """The results of a Function whose forward has run, unless the stream does not take them."""
    given, made = (
        [x if isinstance(x, TensorBase) else None for x in xs] for xs in (inputs, returned)
    )
    if ctx._dirty or not all(x is None or stream.has_made(x) or among(x, given) for x in made):
        return None
    flag = bool(ctx._materialize_grads)
    arguments = name, given, made, tuple(ctx.to_save), ctx._constant, flag
    if (results := stream.carry(_connected, ctx, *arguments)) is NotImplemented:
        return None
    ctx._constant = ctx.saved_for_forward = ()
    if ctx._recorded and ctx._node is None:
        ctx._owner = weakref.ref(stream.trace)
    return [old if new is None else new for old, new in zip(returned, results)]


def _unrecorded_view(tensor: Tensor) -> Tensor:
    view = alias(tensor)
    link_view(view, tensor, recording=False)
    return view


def _to_keep(
    tensor: Tensor | None, inputs: Sequence[Any], returned: Sequence[Any]
) -> tuple[Tensor | Packed | None, int, int | None]:
    """An entry of `saved`. Results and their views are aliased, or the node would hold itself."""
    if tensor is None:
        return None, 0, None
    position = None
    if not among(tensor, inputs):
        position = next((n for n, x in enumerate(returned) if x is tensor), None)
        if position is not None or tensor._node is None:
            tensor = alias(tensor)
    hooks = active_hooks()
    return Packed(tensor, hooks) if hooks else tensor, tensor._storage.version, position
