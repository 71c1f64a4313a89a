"""PyTorch's other way to make an op: define its schema, then register each part under its name.

A part may come before the definition, and waits for it.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

from autobit.core.dtypes import dtype
from autobit.library import names, schemas
from autobit.library.custom import Callback, CustomOpDef
from autobit.library.definition import UserOp
from autobit.library.dispatch_keys import AUTOGRAD_KEYS, KERNEL_KEYS, keys_for
from autobit.library.namespaces import OpOverload

OpOrName = str | UserOp | OpOverload


def _change(
    caller: str, op: OpOrName, change: Callable[[Any], object], kind: type = CustomOpDef
) -> None:
    def checked(found: object) -> None:
        if isinstance(found, UserOp) and not isinstance(found, kind):
            raise TypeError(f"{found} was not made by custom_op; use its register_backward")
        if not isinstance(found, kind):
            raise TypeError(f"{caller}: got {found!r}; pass a registered op or its name")
        change(found)

    name = op.name() if isinstance(op, OpOverload) else op
    if not isinstance(name, str):
        checked(op)
    elif name.startswith("aten::"):
        raise NotImplementedError(
            f"{caller}: autobit's own ops, such as {name}, cannot be changed; define a new op"
        )
    else:
        names.when_defined(name.removesuffix(".default"), checked)


def _now_or_as_decorator(func: Callback | None, register: Callable[[Callback], object]) -> Any:
    def decorate(func: Callback) -> Callback:
        register(func)
        return func

    return decorate if func is None else decorate(func)


def _set_kernel(caller: str, op: OpOrName, keys: list[str], fn: Callback) -> None:
    name = op.name() if isinstance(op, OpOverload) else op
    for key in keys:
        would_run = key in (*KERNEL_KEYS, *AUTOGRAD_KEYS, "AutocastCPU")
        if would_run or not str(name).startswith("aten::"):
            _change(caller, op, functools.partial(CustomOpDef._set_kernel, key=key, fn=fn))


class Library:
    """The ops of one namespace. `kind` is "DEF" or "FRAGMENT", or "IMPL" to add only kernels."""

    def __init__(self, ns: str, kind: str, dispatch_key: str = "") -> None:
        if kind not in ("DEF", "FRAGMENT", "IMPL"):
            raise ValueError(f"Library: kind is {kind!r}; pass 'DEF', 'FRAGMENT' or 'IMPL'")
        self.ns, self.kind, self.dispatch_key = ns, kind, dispatch_key
        self._op_defs: set[str] = set()

    def __repr__(self) -> str:
        return f"Library(kind={self.kind}, ns={self.ns}, dispatch_key={self.dispatch_key})"

    def _qualified(self, op: Any) -> Any:
        return f"{self.ns}::{op}" if isinstance(op, str) and "::" not in op else op

    def define(self, schema: str, alias_analysis: str = "", *, tags: object = ()) -> str:
        """Define an op by a schema such as "twice(Tensor x) -> Tensor", and return its name."""
        if self.kind == "IMPL":
            raise RuntimeError(f"define: {self} only takes kernels; make it a 'FRAGMENT'")
        parsed = schemas.parse("define", schema)
        if not parsed.name:
            raise ValueError(f"define: the schema {schema!r} has no name; put one before it")
        name = self._qualified(parsed.name)
        if names.is_taken(name):
            raise RuntimeError(f"define: {name} is already defined; give it another name")
        names.enter(name, CustomOpDef._declared(name, parsed, is_opaque=False), None, replace=True)
        self._op_defs.add(name)
        return parsed.name.rpartition("::")[2]

    def impl(
        self,
        op_name: OpOrName,
        fn: Callback,
        dispatch_key: str = "",
        *,
        with_keyset: bool = False,
        allow_override: bool = True,
    ) -> None:
        """Set an op's kernel for a key such as "CPU", "Meta" or "Autograd". The last one holds."""
        if with_keyset:
            raise NotImplementedError("impl: autobit has no sets of keys; leave out with_keyset")
        key = dispatch_key or self.dispatch_key or "CompositeImplicitAutograd"
        _set_kernel("impl", self._qualified(op_name), [getattr(key, "name", key)], fn)

    def _register_fake(self, op_name: str, fn: Callback, _stacklevel: int = 1) -> None:
        register_fake(self._qualified(op_name), fn)

    def _destroy(self) -> None:
        while self._op_defs:
            names.remove(self._op_defs.pop())


def define(
    qualname: str | Library, schema: str, *, lib: Library | None = None, tags: object = ()
) -> Any:
    """Define the op "namespace::name" by a schema such as "(Tensor x) -> Tensor".

    Given a `Library` and a schema with a name, it is a decorator for the kernel.
    """
    if isinstance(qualname, Library):
        return impl(qualname, qualname.define(schema))
    namespace, _, name = qualname.partition("::")
    if not name:
        raise ValueError(f"define: {qualname!r} has no namespace; write 'namespace::{qualname}'")
    (lib or Library(namespace, "FRAGMENT")).define(name + schema)
    return None


def impl(
    qualname: str | Library, types: Any, func: Any = None, *, lib: Library | None = None
) -> Any:
    """Set an op's kernel for some devices, or for "default". Without `func` it is a decorator.

    `impl(library, name, dispatch_key)` is a decorator for `library.impl`.
    """
    if isinstance(qualname, Library):
        return _now_or_as_decorator(None, lambda fn: qualname.impl(types, fn, func or ""))
    return register_kernel(qualname, types, func)


def register_kernel(
    op: OpOrName,
    device_types: str | Iterable[str] | None,
    func: Callback | None = None,
    /,
    *,
    lib: Library | None = None,
) -> Any:
    """`op.register_kernel`, for an op or its name. Without `func` it is a decorator."""
    keys = keys_for(device_types)
    return _now_or_as_decorator(func, lambda fn: _set_kernel("register_kernel", op, keys, fn))


def register_fake(
    op: OpOrName,
    func: Callback | None = None,
    /,
    *,
    lib: Library | None = None,
    _stacklevel: int = 1,
    allow_override: bool = True,
) -> Any:
    """`op.register_fake`, for an op or its name. Without `func` it is a decorator."""
    _change("register_fake", op, lambda found: None, UserOp)
    return _now_or_as_decorator(
        func, lambda fn: _change("register_fake", op, lambda x: x.register_fake(fn), UserOp)
    )


impl_abstract = register_fake


def register_autograd(
    op: OpOrName,
    backward: Callback,
    /,
    *,
    setup_context: Callback | None = None,
    lib: Library | None = None,
) -> None:
    """`op.register_autograd`, for an op or its name."""
    _change(
        "register_autograd",
        op,
        lambda found: found.register_autograd(backward, setup_context=setup_context),
    )


def register_vmap(
    op: OpOrName, func: Callback | None = None, /, *, lib: Library | None = None
) -> Any:
    """`op.register_vmap`, for an op or its name. Without `func` it is a decorator."""
    return _now_or_as_decorator(
        func, lambda fn: _change("register_vmap", op, lambda found: found.register_vmap(fn))
    )


def register_autocast(
    op: OpOrName, device_type: str, cast_inputs: dtype, /, *, lib: Library | None = None
) -> None:
    """`op.register_autocast`, for an op or its name."""
    _change("register_autocast", op, lambda x: x.register_autocast(device_type, cast_inputs))


class _FakeContext:
    def new_dynamic_size(self, *, min: int = 0, max: int | None = None) -> NoReturn:
        raise NotImplementedError(
            "new_dynamic_size: this op's result has a shape that depends on values, which the "
            "meta device lacks; run it on the CPU"
        )

    create_unbacked_symint = new_dynamic_size


def get_ctx() -> _FakeContext:
    """For a fake, to say that a size depends on values. On the meta device that is an error."""
    return _FakeContext()
