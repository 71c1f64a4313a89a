"""PyTorch's `custom_op`, as a `UserOp` whose kernel sees its arrays as tensors."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from autobit.autograd.function import Function
from autobit.bits import BitPolicy
from autobit.core import modes
from autobit.core.base import wrap
from autobit.core.device import CPU
from autobit.core.grad_mode import no_grad
from autobit.dispatch import read
from autobit.library import names
from autobit.library.calls import Call
from autobit.library.definition import Given, UserOp
from autobit.library.kernels import Kernel
from autobit.tensor import Tensor

Callback = Callable[..., Any]


class _Callbacks(NamedTuple):
    backward: Callback
    setup_context: Callback | None


class _TensorKernel(Kernel):
    def prepare(self, array: Any) -> Tensor:
        return wrap(super().prepare(array))

    def __call__(self, call: Call, arrays: Any, bits: Any) -> Any:
        # The ops inside are the kernel's own business, which a replay runs as a whole.
        with no_grad(), modes.interceptors(()), CPU:
            returned = super().__call__(call, arrays, bits)
            several = isinstance(returned, (tuple, list))
            results = [
                read(x, call.op) if isinstance(x, Tensor) else x
                for x in (returned if several else [returned])
            ]
        return tuple(results) if several else results[0]


class CustomOpDef(UserOp):
    """An op that `custom_op` has made."""

    _kernel_class = _TensorKernel

    def register_fake(self, fn: Given, /) -> Given:
        """Set the function that stands for the kernel on the meta device, and return it.

        If it names `new_dynamic_size`, the results' shapes are taken to depend on values.
        """
        super().register_fake(fn)
        code = getattr(inspect.unwrap(fn), "__code__", None)  # type: ignore[arg-type]
        self._static_shape = code is None or "new_dynamic_size" not in code.co_names
        return fn

    def register_autograd(
        self, backward: Callback, /, *, setup_context: Callback | None = None
    ) -> None:
        """Set the derivative, with the two callbacks of an `autograd.Function`.

        `setup_context(ctx, inputs, output)` also gets `keyword_only_inputs` if the op has any.
        """
        self._guarded["backward"] = _Callbacks(backward, setup_context)

    def _call(self, guarded: dict[str, Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        run = functools.partial(super()._call, guarded)
        if not isinstance(callbacks := guarded.get("backward"), _Callbacks):
            return run(args, kwargs)
        call = Call(self.__name__, self.__signature__)
        tensors = call.bind(args, kwargs)
        bound = call.with_values(tensors)
        for slot, tensor in zip(call.slots, tensors):
            is_hidden = call.arguments[slot.parameter] is not slot or slot.parameter in bound.kwargs
            if is_hidden and tensor.requires_grad and modes.current.recording:
                raise NotImplementedError(
                    f"{call.op}: `{slot.parameter}` is a list or keyword-only, and requires grad, "
                    "which register_autograd cannot follow; use register_backward"
                )
        return _as_function(call.op, run, bound.kwargs, *callbacks).apply(*bound.args)


def _as_function(
    name: str, run: Callback, keywords: dict[str, Any], rule: Callback, set_up: Callback | None
) -> type[Function]:
    class Custom(Function):
        backward = staticmethod(rule)

        @staticmethod
        def forward(*args: Any) -> Any:
            return run(args, keywords)

        @staticmethod
        def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
            if set_up is not None:
                if keywords:
                    set_up(ctx=ctx, inputs=inputs, keyword_only_inputs=keywords, output=output)
                else:
                    set_up(ctx, inputs, output)

    Custom.__name__ = name
    return Custom


def custom_op(
    name: str,
    fn: Callback | None = None,
    /,
    *,
    mutates_args: Iterable[str],
    device_types: str | Iterable[str] | None = None,
) -> Any:
    """PyTorch's way to define an op: from a function on tensors, which may call `.numpy()`.

    `mutates_args` must be empty. A later op of the same name replaces the earlier.
    """
    if mutates_args:
        raise NotImplementedError(
            f"custom_op: {name} would write to {mutates_args}, but a kernel's inputs are "
            "read-only; return the new values, and store them with copy_"
        )
    if device_types is not None and "cpu" not in device_types:
        raise NotImplementedError(f"custom_op: {name} is for {device_types}; autobit has only cpu")

    def register(fn: Callback) -> CustomOpDef:
        op = CustomOpDef(fn, name, BitPolicy.FALLBACK, None, True, True)
        names.enter(name, op, fn, replace=True)
        return op

    return register if fn is None else register(fn)


def _found(op: str | CustomOpDef) -> CustomOpDef:
    found = names.look_up(op) if isinstance(op, str) else op
    if not isinstance(found, CustomOpDef):
        raise TypeError(f"{found} was not made by custom_op; use its register_backward")
    return found


def register_fake(op: str | UserOp, func: Callback | None = None, /) -> Any:
    """`op.register_fake`, for an op or its name. Without `func` it is a decorator."""
    found = names.look_up(op) if isinstance(op, str) else op
    if not isinstance(found, UserOp):
        raise TypeError(f"register_fake: got {found!r}; pass a registered op or its name")
    return found.register_fake if func is None else found.register_fake(func)


def register_autograd(
    op: str | CustomOpDef, backward: Callback, /, *, setup_context: Callback | None = None
) -> None:
    """`op.register_autograd`, for an op or its name."""
    _found(op).register_autograd(backward, setup_context=setup_context)
