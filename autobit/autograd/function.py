"""Ops whose derivative is written by the user."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from autobit.core.base import alias
from autobit.core.deferring import plainly
from autobit.core.grad_mode import no_grad
from autobit.core.listeners import with_listeners
from autobit.core.modes import call_switched, current, intercepted
from autobit.tape.custom import FunctionCtx, FunctionNode, connect_in_stream
from autobit.tape.nodes import RefusingNode
from autobit.tape.views import node_of
from autobit.tensor import Tensor
from autobit.transforms.custom import connect_with_tangents, newest_level, on_whole_batch
from autobit.transforms.tangents import tangents_by_level

__all__ = ["Function", "FunctionCtx", "InplaceFunction", "once_differentiable"]

# Older names of the class of a context.
BackwardCFunction = _ContextMethodMixin = FunctionCtx

_unrecorded = no_grad()._run


class Function:
    """A differentiable op: subclass it, define two static methods, and call `apply`.

        class Square(Function):
            @staticmethod
            def forward(ctx, z):
                ctx.save_for_backward(z)
                return z * z

            @staticmethod
            def backward(ctx, grad):
                (z,) = ctx.saved_tensors
                return grad * 2 * z.conj()

    If the class defines `setup_context`, then `forward` takes no `ctx`.
    """

    generate_vmap_rule = False  # either way, `vmap` runs a `forward` that is written in tensor ops

    @staticmethod
    def forward(*args: Any, **kwargs: Any) -> Any:
        """Compute a result, or a tuple of them. Nothing in here is recorded."""
        raise NotImplementedError("this Function has no forward; define it as a static method")

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> Any:
        """Keep in `ctx` what `backward` needs."""
        raise NotImplementedError("setup_context is called only where a subclass defines it")

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Any) -> Any:
        """From a gradient for each result, give one (or None) for each argument of `forward`."""
        raise NotImplementedError("this Function has no backward; define it as a static method")

    vjp = backward

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        """From a tangent (or None) for each argument of `forward`, give one for each result."""
        raise NotImplementedError(
            "this Function has no jvp, which forward mode needs; define it as a static method"
        )

    @staticmethod
    def vmap(info: Any, in_dims: tuple[int | None, ...], *args: Any) -> Any:
        """Stand in for `forward` on a batch, and return `(output, out_dims)`.

        Only a `forward` that is not written in tensor ops needs it. `info` has `batch_size` and
        `randomness`. The gradient still comes from `backward`, which sees one sample.
        """
        raise NotImplementedError("vmap is called only where a subclass defines it")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        name = type(self).__name__
        raise RuntimeError(f"{name}: an instance of a Function cannot be called; use {name}.apply")

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Run `forward`, and put its results on the tape if any argument is on it."""
        takes_ctx = cls.setup_context is Function.setup_context
        if kwargs or not takes_ctx:
            args, kwargs = _by_position(cls.forward, args, kwargs, takes_ctx)
        run = functools.partial(cls._apply, args, kwargs, takes_ctx)
        if len(intercepted) == 1 and current.pulse.stream is not None:
            return run()
        return plainly(with_listeners, "function", run, cls, args)

    @classmethod
    def _apply(cls, args: tuple[Any, ...], kwargs: dict[str, Any], takes_ctx: bool) -> Any:
        ctx = FunctionCtx(tuple([isinstance(x, Tensor) and x.requires_grad for x in args]))
        parents = None if current.pulse.stream else _nodes_of(args)
        tangents = tangents_by_level(args) if current.duals else {}

        def forward() -> Any:
            if takes_ctx:
                return cls.forward(ctx, *args, **kwargs)
            output = cls._forward_on_samples(args, kwargs)
            cls.setup_context(ctx, args, output)
            return output

        def connect() -> list[Any]:
            node = FunctionNode(cls.__name__, ctx._rule, ctx, parents or _nodes_of(args))
            if tangents:
                return connect_with_tangents(node, cls.jvp, args, returned, tangents)
            return node.connect(args, returned)

        output = call_switched({"grad_enabled": False, "recording": False, "duals": ()}, forward)
        ctx._rule = cls.vjp if cls.backward is Function.backward else cls.backward
        returned, results = output if isinstance(output, tuple) else (output,), None
        if (stream := current.pulse.stream) is not None:
            results = connect_in_stream(stream, cls.__name__, ctx, args, returned)
        results = plainly(connect) if results is None else results
        if not isinstance(output, tuple):
            return results[0]
        return output._make(results) if hasattr(output, "_make") else tuple(results)

    @classmethod
    def _forward_on_samples(cls, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if intercepted and cls.vmap is not Function.vmap and (level := newest_level(args)):
            return on_whole_batch(level, functools.partial(cls.vmap, **kwargs), args)
        return cls.forward(*args, **kwargs)


class InplaceFunction(Function):
    """An old base class, which only keeps the flag `inplace`. `ctx.mark_dirty` declares a write."""

    def __init__(self, inplace: bool = False) -> None:
        self.inplace = inplace


def _nodes_of(args: Sequence[Any]) -> list[Any]:
    return [node_of(x) if isinstance(x, Tensor) else None for x in args]


def _by_position(
    forward: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any], takes_ctx: bool
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The arguments in order, which is that of their gradients. Keyword-only ones stay apart.

    `setup_context` is promised all the defaults; otherwise only the gaps are filled with them.
    """
    bound = inspect.signature(forward).bind(*[None] * takes_ctx, *args, **kwargs)
    bound.apply_defaults()
    positional = bound.args[takes_ctx:]
    if takes_ctx:
        names = list(bound.arguments)[1:]
        named = [names.index(name) + 1 for name in kwargs.keys() - bound.kwargs.keys()]
        positional = positional[: max([len(args), *named])]
    for name, value in bound.kwargs.items():
        if isinstance(value, Tensor) and value.requires_grad and current.recording:
            raise TypeError(
                f"apply: keyword-only argument {name!r} requires grad, but backward has no place "
                "for its gradient; make it a positional parameter of forward"
            )
    return positional, bound.kwargs


def once_differentiable(backward: Callable[..., Any]) -> Callable[..., Any]:
    """Mark a `backward` that is not written in differentiable ops.

    Differentiating its results is then an error, and not silently zero.
    """

    @functools.wraps(backward)
    def unrecorded_backward(ctx: Any, *grad_outputs: Any) -> Any:
        returned = _unrecorded(backward, ctx, *grad_outputs)
        if current.duals and tangents_by_level([*grad_outputs, *ctx.saved_tensors]):
            raise RuntimeError(
                f"{backward.__qualname__} is marked with @once_differentiable and is being "
                "differentiated in forward mode; write it in differentiable ops and remove the mark"
            )
        if not current.recording:
            return returned
        # The results depend on the forward's arguments too, even where no gradient has a history.
        parents = [*ctx._parents, *(node_of(x) for x in grad_outputs if isinstance(x, Tensor))]
        message = (
            f"{backward.__qualname__} is marked with @once_differentiable and is being "
            "differentiated twice; write it in differentiable ops and remove the mark"
        )

        def refusing(grad: Any) -> Any:
            if not isinstance(grad, Tensor):
                return grad
            result = alias(grad)
            result._node = RefusingNode(parents, result, message)
            return result

        return tuple(map(refusing, returned)) if isinstance(returned, tuple) else refusing(returned)

    return unrecorded_backward
