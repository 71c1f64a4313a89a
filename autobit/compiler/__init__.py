"""`autobit.compile`: run a function once, then replay what it did as fused native code."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from autobit.compiler.compiled import CompiledFunction, CompileWarning
from autobit.nn import Module

__all__ = ["CompileWarning", "compile"]


def compile(
    model: Callable[..., Any] | None = None,
    *,
    fullgraph: bool = False,
    dynamic: bool | None = None,
    backend: Any = None,
    mode: str | None = None,
    options: dict[str, Any] | None = None,
    disable: bool = False,
) -> Any:
    """Compile a function, which may be a whole training step, or a module.

    The result behaves as the original does, up to rounding, and has a method `explain()`. What
    cannot be replayed runs eagerly with one `CompileWarning`, or raises if `fullgraph` is set.
    `dynamic`, `backend`, `mode` and `options` tune PyTorch's compiler and never change a result;
    here there is one backend, which compiles for each shape.
    """
    if model is None:
        return functools.partial(compile, fullgraph=fullgraph, disable=disable)
    if not callable(model):
        raise TypeError(f"compile: got {type(model).__name__}; pass a function or a Module")
    if disable:
        return model
    if isinstance(model, Module):
        return _compiled_module(getattr(model, "_orig_mod", model), fullgraph)
    return CompiledFunction(model, fullgraph=fullgraph)


def _compiled_module(module: Module, fullgraph: bool) -> Module:
    """A twin that shares all of the module's attributes, and differs only in being called."""
    function = CompiledFunction(module, fullgraph=fullgraph)
    members = {
        "__call__": staticmethod(function),
        "__module__": type(module).__module__,
        "__reduce_ex__": lambda self, protocol: (_compiled_module, (module, fullgraph)),
        "_orig_mod": property(lambda self: module),
        "explain": staticmethod(function.explain),
    }
    twin: Module = object.__new__(type(type(module).__name__, (type(module),), members))
    object.__setattr__(twin, "__dict__", vars(module))
    return twin
