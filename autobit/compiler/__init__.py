"""`autobit.compile`: run a function once, then replay what it did as fused native code."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from autobit.compiler.capture.origins import Unreplayable
from autobit.compiler.capture.recorder import CaptureRecorder
from autobit.compiler.compiled import CompiledFunction, CompileWarning, reset
from autobit.compiler.stance import set_stance
from autobit.core.loading import load_module
from autobit.core.modes import current
from autobit.nn import Module

__all__ = [
    "CompileWarning",
    "compile",
    "disable",
    "explain_loops",
    "is_compiling",
    "reset",
    "set_stance",
]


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
    cannot be replayed whole is deferred, with one `CompileWarning` if that gains nothing, or raises
    if `fullgraph` is set. A function whose results stay on the tape is deferred, and does neither.
    With `dynamic`, a function whose sizes are seen to change is deferred, and so compiled once for
    all of them. `backend`, `mode` and `options` tune PyTorch's compiler and never change a result.
    """
    if model is None:
        return functools.partial(compile, fullgraph=fullgraph, dynamic=dynamic, disable=disable)
    if not callable(model):
        raise TypeError(f"compile: got {type(model).__name__}; pass a function or a Module")
    if disable:
        return model
    if issubclass(type(model), Module):
        return _compiled_module(_original_of(model), fullgraph, bool(dynamic))
    return CompiledFunction(model, fullgraph=fullgraph, dynamic=bool(dynamic))


def explain_loops() -> Any:
    """A context manager that follows the loops inside it, which need no decorator.

    Print its value to see what share of the ops ran fused, which lines split a step or kept it from
    repeating, and the remedies. It also has `share`, `ops_fused` and `ops_eager`.
    """
    return load_module("autobit.stream.report").LoopReport()  # the stream builds on the compiler


def _recorders() -> list[CaptureRecorder]:
    return [x for x in current.interceptors if isinstance(x, CaptureRecorder)]


def is_compiling() -> bool:
    """Whether this code is being captured, so that replays will do what it does now."""
    return bool(_recorders())


def disable(
    fn: Callable[..., Any] | None = None, recursive: bool = True, *, reason: str | None = None
) -> Any:
    """Mark a function that must never be replayed: a compiled one that calls it is deferred.

    A function is replayed whole or not at all, so `recursive` changes nothing.
    """
    if fn is None:
        return functools.partial(disable, reason=reason)
    name = getattr(fn, "__name__", type(fn).__name__)

    @functools.wraps(fn, updated=())
    def never_replayed(*args: Any, **kwargs: Any) -> Any:
        for recorder in _recorders():
            what = f"`{name}` is marked with compiler.disable" + (f" ({reason})" if reason else "")
            recorder.stop(Unreplayable(what, "call it outside"))
        return fn(*args, **kwargs)

    return never_replayed


def _original_of(module: Any) -> Module:
    return module._orig_mod if "_orig_mod" in vars(type(module)) else module


def _compiled_module(module: Module, fullgraph: bool, dynamic: bool = False) -> Module:
    """A twin that shares all of the module's attributes, and differs only in being called."""
    function = CompiledFunction(module, fullgraph=fullgraph, dynamic=dynamic)
    members = {
        "__call__": staticmethod(function),
        "__module__": type(module).__module__,
        # `type(self)(...)`, as in slicing a Sequential, must not make another twin.
        "__new__": lambda cls, *args, **kwargs: type(module)(*args, **kwargs),
        "__reduce_ex__": lambda self, protocol: (_compiled_module, (module, fullgraph, dynamic)),
        "_orig_mod": property(lambda self: module),
        "explain": staticmethod(function.explain),
    }
    twin: Module = object.__new__(type(type(module).__name__, (type(module),), members))
    object.__setattr__(twin, "__dict__", vars(module))
    return twin
