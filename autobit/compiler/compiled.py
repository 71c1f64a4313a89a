"""A compiled function: on each call it replays a variant, captures a new one, or is deferred."""

from __future__ import annotations

import functools
import os
import sys
import types
import weakref
from collections.abc import Callable
from typing import Any

from autobit.compiler.capture.facts import Facts
from autobit.compiler.capture.kinds import attribute_of
from autobit.compiler.capture.origins import OnMeta, OnTape, Unreplayable
from autobit.compiler.capture.profiling import can_profile
from autobit.compiler.capture.session import Capture
from autobit.compiler.deferral import (
    MOST_MISSES,
    CompileWarning as CompileWarning,
    Deferral,
    Misses,
)
from autobit.compiler.explanation import Explanation, explain
from autobit.compiler.keys import Key, are_alike, difference, key_of, shapes_in
from autobit.compiler.stance import Stance
from autobit.compiler.variant import Variant
from autobit.core.deferring import catch_up, plainly, why_not
from autobit.core.modes import NEVER, current, intercepted
from autobit.fallbacks import meta
from autobit.programs.instance import Aliased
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
    catch_up()  # a deferred call keeps its tensors alive too
    for reference in _ALIVE.valuerefs():
        if function := reference():
            function._forget()


class CompiledFunction:
    """What `autobit.compile` makes of a function. Call it as you would the function."""

    def __init__(
        self, function: Callable[..., Any], *, fullgraph: bool, dynamic: bool = False
    ) -> None:
        for name in ("__module__", "__name__", "__qualname__", "__doc__"):
            if (value := attribute_of(function, name, None)) is not None:
                setattr(self, name, value)
        self.__wrapped__ = function
        self._function, self._fullgraph, self._dynamic = function, fullgraph, dynamic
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
        # Calls with these keys are not captured for as long as the facts hold.
        self._refused: dict[Key, Facts] = {}
        self._on_meta: dict[Key, Facts] = {}
        self._misses = Misses(), Misses()  # without recording, and with it
        self._deferral = Deferral()

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        """As a decorator it has taken the function's name, and is then pickled by that."""
        name, found = getattr(self, "__qualname__", ""), sys.modules.get(self.__module__)
        for part in name.split("."):
            found = getattr(found, part, None)
        if found is self:  # type: ignore[comparison-overlap]
            return name
        return functools.partial(type(self), fullgraph=self._fullgraph, dynamic=self._dynamic), (
            self._function,
        )

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if Stance.forces_eager or (current.saving and current.recording):
            return self._function(*args, **kwargs)
        if intercepted and (
            current.interceptors
            or current.listeners
            or current.vmaps
            or current.duals
            or current.function_modes
        ):
            return self._function(*args, **kwargs)
        misses = self._misses[current.recording]
        if misses.left_to_skip > 0:
            misses.left_to_skip -= 1
            self._deferral.note_call()
            return self._function(*args, **kwargs)
        pulse = current.pulse
        if intercepted and (pulse.stream is None or pulse.stream.trace.step.depth):
            catch_up("compile")  # guards and replays use memory behind the stream's back
        tensors: list[Tensor] = []
        key = key_of(args, kwargs, [], tensors)
        for variant in self._variants.get(key, ()):
            inputs = variant.inputs_for(tensors)
            if inputs is not None:
                if variant is not self._latest:
                    self._prefer(key, variant)
                # Spelt out, `plainly` costs less while the stream sleeps.
                was_held = pulse.is_held
                try:
                    pulse.is_held = True
                    if pulse.stream is None:
                        result = variant.replay(inputs, args, kwargs)
                    else:
                        result = plainly(variant.replay, inputs, args, kwargs)
                except Aliased:
                    break
                finally:
                    pulse.is_held = was_held
                if misses.count:
                    misses.clear()
                return result
        else:
            return self._without_a_variant(misses, key, tensors, args, kwargs)
        what = "an argument overlaps another tensor, and one of them is written"
        self._give_up(Unreplayable(what, "pass a clone"))
        misses.count += 1
        return self._deferred(misses, args, kwargs)

    def _without_a_variant(
        self,
        misses: Misses,
        key: Key,
        tensors: list[Tensor],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> Any:
        if meta.applies(tensors) or (key in self._on_meta and self._on_meta[key].hold()):
            return self._function(*args, **kwargs)
        if self._dynamic and self._is_resized(key) and not why_not():
            # The stream takes sizes as arguments, and has to see each call for that.
            what = f"{self._what_changes(key, args, kwargs)} changes"
            self._deferral.begin(Unreplayable(what, "keep to a few shapes, without dynamic=True"))
            misses.left_to_skip = NEVER
            self._deferral.note_call()
            return self._function(*args, **kwargs)
        misses.count += 1
        refused = self._refused.get(key)
        if (refused is not None and refused.hold()) or misses.taped_captures >= RECOMPILE_LIMIT:
            return self._deferred(misses, args, kwargs)
        if self._wasted_captures() >= RECOMPILE_LIMIT:
            stop = f"stopped recompiling at the limit of {RECOMPILE_LIMIT}"
        elif self._chases_a_value(misses, key):
            stop = "stopped recompiling"
            misses.unreplayed -= 1  # the value may have settled by the next look
        elif Stance.name == "eager_on_recompile":
            return self._function(*args, **kwargs)
        elif Stance.name != "fail_on_recompile" or key in self._set_ups:
            return self._capture_if_free(misses, key, args, kwargs)
        elif misses.gap:  # such a call may well have come before, and not have been looked at
            return self._deferred(misses, args, kwargs)
        else:
            what = "a call needs a recompile under the stance 'fail_on_recompile'"
            raise Unreplayable(what, "make such a call before you set that stance")
        if self._fullgraph or not self._deferral.is_refused:
            what = f"{stop}: {self._what_changes(key, args, kwargs)} keeps changing"
            remedy = "pass a changing number as a tensor argument, and keep to a few shapes"
            self._give_up(Unreplayable(what, remedy))
        return self._deferred(misses, args, kwargs)

    def _is_resized(self, key: Key) -> bool:
        earlier = [*self._kept.values()]
        return any(are_alike(key, x) and shapes_in(key) != shapes_in(x) for x in earlier)

    def _deferred(self, misses: Misses, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        misses.back_off()
        self._deferral.note_call()
        return self._function(*args, **kwargs)

    def _capture_if_free(
        self, misses: Misses, key: Key, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        """A call that finds another thread capturing the same key runs eagerly.

        So does one from a debugger's prompt, where nothing can watch it.
        """
        # Hashed once: a key's own hash is Python code, in which Ctrl-C could stop the release.
        claim, this_call = hash((os.getpid(), key)), object()
        capturers = self._capturers
        try:
            if capturers.setdefault(claim, this_call) is this_call and can_profile():
                return plainly(self._capture, misses, key, args, kwargs)
        finally:
            if claim in capturers and capturers[claim] is this_call:
                del capturers[claim]
        return self._function(*args, **kwargs)

    def _prefer(self, key: Key, variant: Variant) -> None:
        others = [other for other in self._variants.get(key, ()) if other is not variant]
        self._variants[key], self._latest = [variant, *others], variant

    def _wasted_captures(self) -> int:
        return len(self._fruitless) + sum(x.replays < _REPLAYS_TO_REPAY for x in [*self._kept])

    def _chases_a_value(self, misses: Misses, key: Key) -> bool:
        """Whether each call brings a new number, size or state, which the stream can take."""
        if misses.unreplayed < MOST_MISSES or self._fullgraph or why_not():
            return False
        return all(are_alike(key, x) for x in [*self._kept.values()][-MOST_MISSES:])

    def _what_changes(self, key: Key, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
        latest = [*self._fruitless, *self._kept.values()][-1]
        if latest == key and self._variants.get(key):
            return self._variants[key][0].why_not()
        return difference(self._function, args, kwargs, latest)

    def _capture(
        self, misses: Misses, key: Key, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        is_first = key not in self._fruitless and key not in self._variants
        capture = Capture(self._function, args, kwargs, strict=self._fullgraph, is_first=is_first)
        try:
            result = capture.run()
            self._learn(misses, key, capture, capture.variant(result))
            return result
        finally:
            capture.close()

    def _learn(self, misses: Misses, key: Key, capture: Capture, variant: Variant | None) -> None:
        set_ups = self._set_ups.pop(key, 0)
        is_on_tape = isinstance(capture.refusal, OnTape)
        if variant is not None or is_on_tape:
            for _ in range(min(set_ups, self._fruitless.count(key))):
                self._fruitless.remove(key)  # this capture stands for those that led up to it
        if variant is not None:
            misses.unreplayed += 1
            self._keep(key, variant)
            return
        if isinstance(capture.refusal, OnMeta):
            self._on_meta[key] = capture.facts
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
            misses.back_off()
        if is_on_tape:
            misses.taped_captures += 1
        else:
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
        if self._fullgraph and not isinstance(refusal, OnTape):
            raise refusal
        self._deferral.begin(refusal)

    def explain(self) -> Explanation:
        """Report on the latest program: ops, kernels, folded bits, arena, what is not lowered.

        If some calls are not replayed, it says why.
        """
        variant, name = self._latest, getattr(self, "__name__", type(self._function).__name__)
        deferral = self._deferral if self._deferral.reason else None
        if variant is None:
            waiting = "setting up; call it again" if self._fruitless else "not called yet"
            return explain(f"{name}: {deferral or waiting}", None, 0, bool(deferral))
        but = f", but for some calls it {deferral}" if deferral else ""
        program = variant.program.compiled
        return explain(f"{name}: compiled{but}", program, variant.replays, bool(deferral))
