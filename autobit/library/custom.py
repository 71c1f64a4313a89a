"""PyTorch's `custom_op`, as a `UserOp` whose kernel sees its arrays as tensors."""

from __future__ import annotations

import functools
import inspect
import threading
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, NoReturn

from autobit.autograd.function import Function
from autobit.bits import BitPolicy
from autobit.core import modes, trees
from autobit.core.autocast import SWITCHED_OFF, cast
from autobit.core.base import wrap
from autobit.core.device import CPU
from autobit.core.dtypes import as_dtype, dtype
from autobit.core.grad_mode import no_grad
from autobit.core.loading import load_module
from autobit.dispatch import read
from autobit.library import names, schemas
from autobit.library.calls import Call, bind
from autobit.library.definition import Given, UserOp
from autobit.library.dispatch_keys import (
    AUTOGRAD_KEYS,
    GPU_KEYS,
    KERNEL_KEYS,
    fallthrough_kernel,
    keys_for,
    names_devices,
)
from autobit.library.kernels import Kernel
from autobit.library.schemas import Schema
from autobit.tensor import Tensor
from autobit.transforms.custom import newest_level, on_whole_batch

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


class _Inside(threading.local):
    # The ops whose Autograd kernel is running. It calls the op again, for the kernel below.
    ops: tuple[CustomOpDef, ...] = ()


_inside = _Inside()


class CustomOpDef(UserOp):
    """An op that `custom_op` or a `Library` has made.

    An opaque one is a single op to the tape. The ops inside any other's kernel are recorded.
    """

    _kernel_class = _TensorKernel

    def __init__(
        self,
        kernel: Callback,
        name: str,
        bits: BitPolicy,
        dtypes: Any,
        differentiable: bool,
        static_shape: bool,
    ) -> None:
        super().__init__(kernel, name, bits, dtypes, differentiable, static_shape)
        self._schema, self._is_opaque = schemas.of_function(name, kernel, (), None), True
        # By PyTorch's dispatch key. An opaque op's kernels run in each replay, and need no guard.
        self._by_key: dict[str, Callback] = {"CPU": kernel}

    @classmethod
    def _declared(cls, name: str, schema: Schema, *, is_opaque: bool) -> CustomOpDef:
        """An op that has yet to be given its kernels."""

        def kernel(*args: Any, **kwargs: Any) -> Any:
            return op._cpu_kernel()(*args, **kwargs)

        vars(kernel)["__signature__"] = schema.signature
        op = cls(kernel, name, BitPolicy.FALLBACK, None, True, True)
        op._schema, op._is_opaque, op._by_key = schema, is_opaque, {}
        if not is_opaque:
            op._guarded["kernels"] = op._by_key
        return op

    def register_kernel(self, *device_types: Any) -> Any:
        """`register_kernel(device_types, fn)` sets the kernel for a device, or with None for all.

        Without `fn` it is a decorator. With dtypes, it is `UserOp.register_kernel`.
        """
        if not device_types or not names_devices(device_types[0]):
            return super().register_kernel(*device_types)

        def register(fn: Callback) -> Callback:
            for key in keys_for(device_types[0]):
                self._set_kernel(key, fn)
            return fn

        return register(*device_types[1:]) if any(device_types[1:]) else register

    def _set_kernel(self, key: str, fn: Callback) -> None:
        if not callable(fn):
            raise TypeError(f"{self.__name__}: the kernel is {fn!r}; pass a function")
        if fn is fallthrough_kernel:
            self._by_key.pop(key, None)
        elif key == "Meta":
            self.register_fake(fn)
        else:
            self._by_key[key] = fn

    def _first_of(self, keys: Iterable[str]) -> Callback | None:
        return next((self._by_key[key] for key in keys if key in self._by_key), None)

    def _cpu_kernel(self) -> Callback:
        if (kernel := self._first_of(KERNEL_KEYS)) is None:
            raise NotImplementedError(
                f"{self.__name__} has kernels for {list(self._by_key)}, but none for the cpu; "
                'add one with library.register_kernel(op, "cpu", fn)'
            )
        return kernel

    def _gpu_kernel(self, *arguments: Any) -> Callback | None:
        """An op that has none goes through the host."""
        return self._first_of(GPU_KEYS) if any(x.is_cuda for x in _tensors_in(arguments)) else None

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

    def register_vmap(self, func: Callback | None = None) -> Any:
        """Set `func(info, in_dims, *args)`, which gives the results of a batch and their dims.

        Without one, `vmap` calls the op for each sample. Without `func` it is a decorator.
        """
        if func is None:
            return self.register_vmap
        self._guarded["vmap"] = func
        return func

    def register_autocast(self, device_type: str, cast_inputs: dtype) -> None:
        """Under this device's autocast, convert the floating tensors to `cast_inputs` first."""
        if device_type == "cpu":
            self._guarded["autocast"] = as_dtype("register_autocast", cast_inputs)

    def _call(self, guarded: dict[str, Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        bound = bind(self.__name__, self.__signature__, args, kwargs)
        args, kwargs = bound.args, bound.kwargs
        if modes.current.autocast:
            if "autocast" in guarded:
                to = guarded["autocast"]
                args, kwargs = trees.mapped(lambda x: cast(x, to), (args, kwargs))
                return modes.call_switched(SWITCHED_OFF, self._call, guarded, args, kwargs)
            if casting := self._by_key.get("AutocastCPU"):
                return modes.call_switched(
                    SWITCHED_OFF, functools.partial(casting, *args, **kwargs)
                )
        if "vmap" in guarded and (level := newest_level(args)):
            return on_whole_batch(level, functools.partial(guarded["vmap"], **kwargs), args)
        if (kernel := self._first_of(AUTOGRAD_KEYS)) and self not in (before := _inside.ops):
            try:
                _inside.ops = (*before, self)
                return kernel(*args, **kwargs)
            finally:
                _inside.ops = before
        is_pure = self._is_opaque and self._schema.is_pure
        is_primitive = is_pure and _tensors_in(args, kwargs) and not self._gpu_kernel(args, kwargs)
        run = functools.partial(super()._call if is_primitive else self._call_kernel, guarded)
        callbacks = guarded.get("backward")
        if not isinstance(callbacks, _Callbacks):
            if is_primitive or not self._is_opaque:
                return run(args, kwargs)
            callbacks = _Callbacks(self._no_derivative, None)
        if modes.current.recording:
            self._check_followed(bound)
        return _as_function(self.__name__, run, kwargs, *callbacks).apply(*args)

    def _check_followed(self, bound: inspect.BoundArguments) -> None:
        for name, value in bound.arguments.items():
            if not any(x.requires_grad for x in _tensors_in(value)):
                continue
            if name in self._schema.mutated:
                raise RuntimeError(
                    f"{self.__name__}: it writes to `{name}`, which requires grad; "
                    "call it under no_grad, or return the new values"
                )
            if not isinstance(value, Tensor) or name in bound.kwargs:
                raise NotImplementedError(
                    f"{self.__name__}: `{name}` is a list or keyword-only, and requires grad, "
                    "which register_autograd cannot follow; use register_backward"
                )

    def _no_derivative(self, *grads: Any) -> NoReturn:
        raise NotImplementedError(
            f"{self.__name__} has no derivative; give it one with register_autograd"
        )

    def _call_kernel(self, guarded: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Call the kernel on the tensors themselves."""
        if any(x.is_meta for x in _tensors_in(args, kwargs)):
            if self._fake is not None:
                return self._fake(*args, **kwargs)
            if not self._schema.returns:
                return None
        result = (self._gpu_kernel(args, kwargs) or self._cpu_kernel())(*args, **kwargs)
        arguments = self.__signature__.bind(*args, **kwargs).arguments
        # A write through NumPy is not counted.
        for tensor in _tensors_in([arguments[name] for name in self._schema.mutated]):
            tensor._storage.version += 1
        return result


def _tensors_in(*nested: Any) -> list[Tensor]:
    return [x for x in trees.leaves_of(nested) if isinstance(x, Tensor)]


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
    schema: str | None = None,
    tags: object = None,
) -> Any:
    """PyTorch's way to define an op: from a function on tensors, which may call `.numpy()`.

    It may write only to the parameters in `mutates_args`. The op is also `ops.namespace.name`. A
    later op of the same name replaces the earlier. `tags` are hints that nothing here needs.
    """

    def register(fn: Callback) -> CustomOpDef:
        described = schemas.of_function(name, fn, mutates_args, schema)
        op = CustomOpDef._declared(name, described, is_opaque=True)
        op.__doc__, op.__module__ = fn.__doc__, getattr(fn, "__module__", __name__)
        op.register_kernel(device_types, fn)
        names.enter(name, op, fn, replace=True)
        return op

    return register if fn is None else register(fn)


def __getattr__(name: str) -> Any:
    if name in ("register_autograd", "register_fake"):  # pickles of release 0.1.0 look here
        return getattr(load_module("autobit.library.registration"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
