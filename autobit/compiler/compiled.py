"""A compiled function: on each call it replays a variant, captures a new one, or runs eagerly."""

from __future__ import annotations

import functools
import os
import sys
import types
import warnings
import weakref
from collections.abc import Callable
from typing import Any

from autobit.compiler.capture.facts import Facts
from autobit.compiler.capture.kinds import attribute_of
from autobit.compiler.capture.origins import OnMeta, Unreplayable
from autobit.compiler.capture.profiling import can_profile
from autobit.compiler.capture.session import Capture
from autobit.compiler.explanation import Explanation, explain
from autobit.compiler.keys import Key, difference, key_of
from autobit.compiler.program import Aliased
from autobit.compiler.variant import Variant
from autobit.core.deferring import catch_up, plainly, streams
from autobit.core.modes import current
from autobit.fallbacks import meta
from autobit.tensor import Tensor

# Capturing stops while this many captures have not repaid themselves.
RECOMPILE_LIMIT = 16
_REPLAYS_TO_REPAY = 32
_MOST_VARIANTS = 32
# State that changes in more captures in a row than this is not merely being set up.
_MOST_SET_UPS = 2

_ALIVE: weakref.WeakValueDictionary[int, CompiledFunction] = weakref.WeakValueDictionary()


def reset() -> None:
    """Have every compiled function forget its variants and refusals, and be captured afresh.

    That frees their arenas and all that they kept alive. Machine code stays cached.
    """
    for reference in _ALIVE.valuerefs():
        if function := reference():
            function._forget()


class CompileWarning(UserWarning):
    """A compiled function runs eagerly. The message says why, and what to do about it."""


class CompiledFunction:
    """What `autobit.compile` makes of a function. Call it as you would the function."""

    def __init__(self, function: Callable[..., Any], *, fullgraph: bool) -> None:
        for name in ("__module__", "__name__", "__qualname__", "__doc__"):
            if (value := attribute_of(function, name, None)) is not None:
                setattr(self, name, value)
        self.__wrapped__ = function
        self._function, self._fullgraph = function, fullgraph
        # One call at a time captures a key. With the process, since a fork leaves threads behind.
        self._capturers: dict[int, object] = {}
        self._forget()
        _ALIVE[id(self)] = self

    def _forget(self) -> None:
        # For each key, the most recently used first.
        self._variants: dict[Key, list[Variant]] = {}
        self._latest: Variant | None = None
        self._kept: dict[Variant, Key] = {}  # the oldest first
        self._fruitless: list[Key] = []  # of the captures that gave no variant
        self._set_ups: dict[Key, int] = {}
        # Calls with these keys run eagerly for as long as the facts hold.
        self._refused: dict[Key, Facts] = {}
        self._refusal: Unreplayable | None = None

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        """As a decorator it has taken the function's name, and is then pickled by that."""
        name, found = getattr(self, "__qualname__", ""), sys.modules.get(self.__module__)
        for part in name.split("."):
            found = getattr(found, part, None)
        if found is self:  # type: ignore[comparison-overlap]
            return name
        return functools.partial(type(self), fullgraph=self._fullgraph), (self._function,)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if streams and not current.interceptors:
            catch_up("compile")
        return plainly(self._call, args, kwargs)

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if current.interceptors or current.listeners or current.vmaps or current.duals:
            return self._function(*args, **kwargs)
        if current.saving and current.recording:
            return self._function(*args, **kwargs)
        tensors: list[Tensor] = []
        key = key_of(args, kwargs, [], tensors)
        for variant in self._variants.get(key, ()):
            inputs = variant.inputs_for(tensors)
            if inputs is not None:
                if variant is not self._latest:
                    self._prefer(key, variant)
                try:
                    return variant.replay(inputs, args, kwargs)
                except Aliased:
                    pass
                what = "an argument overlaps another tensor, and one of them is written"
                self._give_up(Unreplayable(what, "pass a clone"))
                return self._function(*args, **kwargs)
        refused = self._refused.get(key)
        if (refused is None or not refused.hold()) and not meta.applies(tensors):
            if self._wasted_captures() < RECOMPILE_LIMIT:
                return self._capture_if_free(key, args, kwargs)
            if self._fullgraph or self._refusal is None:
                self._give_up(self._limit_reached(key, args, kwargs))
        return self._function(*args, **kwargs)

    def _capture_if_free(self, key: Key, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """A call that finds another thread capturing the same key runs eagerly.

        So does one from a debugger's prompt, where nothing can watch it.
        """
        # Hashed once: a key's own hash is Python code, in which Ctrl-C could stop the release.
        claim, this_call = hash((os.getpid(), key)), object()
        capturers = self._capturers
        try:
            if capturers.setdefault(claim, this_call) is this_call and can_profile():
                return self._capture(key, args, kwargs)
        finally:
            if claim in capturers and capturers[claim] is this_call:
                del capturers[claim]
        return self._function(*args, **kwargs)

    def _prefer(self, key: Key, variant: Variant) -> None:
        others = [other for other in self._variants.get(key, ()) if other is not variant]
        self._variants[key], self._latest = [variant, *others], variant

    def _wasted_captures(self) -> int:
        return len(self._fruitless) + sum(x.replays < _REPLAYS_TO_REPAY for x in [*self._kept])

    def _limit_reached(
        self, key: Key, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Unreplayable:
        latest = [*self._fruitless, *self._kept.values()][-1]
        if latest == key and self._variants.get(key):
            changing = self._variants[key][0].why_not()
        else:
            changing = difference(self._function, args, kwargs, latest)
        what = f"stopped recompiling at the limit of {RECOMPILE_LIMIT}: {changing} keeps changing"
        remedy = "pass a changing number as a tensor argument, and keep to a few shapes"
        return Unreplayable(what, remedy)

    def _capture(self, key: Key, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        capture = Capture(self._function, args, kwargs, strict=self._fullgraph)
        try:
            result = capture.run()
            self._learn(key, capture, capture.variant(result))
            return result
        finally:
            capture.close()

    def _learn(self, key: Key, capture: Capture, variant: Variant | None) -> None:
        set_ups = self._set_ups.pop(key, 0)
        if variant is not None:
            for _ in range(min(set_ups, self._fruitless.count(key))):
                self._fruitless.remove(key)  # the variant stands for those that led up to it
            self._keep(key, variant)
            return
        if isinstance(capture.refusal, OnMeta):
            self._refused[key] = capture.facts
            return
        if capture.set_up and not capture.refusal:
            self._set_ups[key] = min(set_ups + 1, _MOST_SET_UPS)
            if set_ups == _MOST_SET_UPS:
                capture.refuse(capture.set_up)
        if capture.refusal:
            self._give_up(capture.refusal)
            # A refusal may be owed to a flag or a set-up, so a change of state earns a new try.
            is_final = key in self._refused and capture.facts.broken()
            self._refused[key] = Facts() if is_final else capture.facts
        self._fruitless.append(key)

    def _keep(self, key: Key, variant: Variant) -> None:
        self._prefer(key, variant)
        self._kept[variant] = key
        if len(self._kept) > _MOST_VARIANTS:
            oldest, key = min([*self._kept.items()], key=lambda x: x[0].replays < _REPLAYS_TO_REPAY)
            self._kept.pop(oldest, None)  # another thread may have been quicker
            if others := [x for x in self._variants.pop(key, ()) if x is not oldest]:
                self._variants[key] = others

    def _give_up(self, refusal: Unreplayable) -> None:
        if self._fullgraph:
            raise refusal
        if self._refusal is None:
            # Its traceback would keep the tensors of that call alive.
            self._refusal = refusal.with_traceback(None)
            message = f"{refusal}. Until then it runs eagerly."
            warnings.warn_explicit(message, CompileWarning, *refusal.line)

    def explain(self) -> Explanation:
        """Report on the latest program: ops, kernels, folded bits, arena, what is not lowered."""
        variant, name = self._latest, getattr(self, "__name__", type(self._function).__name__)
        if variant is None:
            waiting = "setting up; call it again" if self._fruitless else "not called yet"
            status = f"runs eagerly. {self._refusal}" if self._refusal else waiting
            return explain(name, [], 0, status)
        stretches = variant.tape.stretches if variant.tape else []
        programs = [variant.program, *(x.program for x in stretches if x.program)]
        but = f", but some calls run eagerly. {self._refusal}" if self._refusal else ""
        return explain(name, [x.compiled for x in programs], variant.replays, "compiled" + but)
