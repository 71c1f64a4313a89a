"""A compiled function: on each call it replays a variant, captures a new one, or runs eagerly."""

from __future__ import annotations

import functools
import threading
import types
import warnings
from collections.abc import Callable
from typing import Any

from autobit.compiler.capture.origins import Unreplayable
from autobit.compiler.capture.session import Capture
from autobit.compiler.explanation import Explanation, explain
from autobit.compiler.program import Aliased
from autobit.compiler.trees import flatten
from autobit.compiler.variant import Variant, signature
from autobit.core import dtypes, threads
from autobit.core.modes import current
from autobit.tensor import Tensor

# Capturing stops after this many captures that have not repaid themselves.
RECOMPILE_LIMIT = 16
_REPLAYS_TO_REPAY = 32
_MOST_VARIANTS = 32
_MOST_SET_UPS = 2

_KEY_PARTS = (
    "a number, string or container among the arguments",
    "the shape, strides, dtype, bits or identity of an argument",
    "which arguments are the same tensor",
    "the grad mode, the default dtype or the thread count",
)


class CompileWarning(UserWarning):
    """A compiled function runs eagerly. The message says why, and what to do about it."""


def _key(
    args: tuple[Any, ...], kwargs: dict[str, Any], leaves: list[Any], tensors: list[Tensor]
) -> tuple[Any, ...]:
    """What is known of a call without looking at state. It fills the two lists."""
    outline = [flatten(x, leaves) for x in args]
    outline.append(flatten(kwargs, leaves) if kwargs else ())
    kinds: list[Any] = []
    first: dict[int, int] = {}
    sharing: list[int] = []
    for n, leaf in enumerate(leaves):
        if isinstance(leaf, Tensor):
            tensors.append(leaf)
            kinds.append(signature(leaf))
            sharing += first.setdefault(id(leaf), n), first.setdefault(id(leaf._array), n)
        if not _is_plain(leaf):
            kinds.append(id(leaf))
    modes = current.grad_enabled, current.inference, dtypes._default, threads._count
    return tuple(outline), tuple(kinds), tuple(sharing), modes


def _is_plain(leaf: Any) -> bool:
    """A tensor with attributes of its own is state too, like any other object."""
    return isinstance(leaf, Tensor) and not leaf.__dict__


class CompiledFunction:
    """What `autobit.compile` makes of a function. Call it as you would the function."""

    def __init__(self, function: Callable[..., Any], *, fullgraph: bool) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function, self._fullgraph = function, fullgraph
        # For each key, the most recently used first.
        self._variants: dict[Any, list[Variant]] = {}
        self._refused: set[Any] = set()
        self._captured: list[tuple[Any, Variant | None]] = []
        self._latest: Variant | None = None
        self._set_ups = 0
        self._refusal: Unreplayable | None = None
        self._capturing = threading.Lock()

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(type(self), fullgraph=self._fullgraph), (self._function,)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        eagerly = functools.partial(self._function, *args, **kwargs)
        if current.interceptors:
            return eagerly()
        leaves: list[Any] = []
        tensors: list[Tensor] = []
        key = _key(args, kwargs, leaves, tensors)
        for variant in self._variants.get(key, ()):
            inputs = variant.inputs_for(tensors)
            if inputs is not None:
                if variant is not self._latest:
                    self._prefer(key, variant)
                try:
                    return variant.replay(inputs, len(tensors), eagerly)
                except Aliased:
                    what = "an argument overlaps another tensor, and one of them is written"
                    self._give_up(Unreplayable(what, "pass a clone"))
                    return eagerly()
        if key in self._refused or not self._capturing.acquire(blocking=False):
            return eagerly()
        try:
            if self._may_capture(key):
                return self._capture(key, eagerly, leaves, tensors)
        finally:
            self._capturing.release()
        return eagerly()

    def _prefer(self, key: Any, variant: Variant) -> None:
        others = [other for other in self._variants.get(key, ()) if other is not variant]
        self._variants[key], self._latest = [variant, *others], variant

    def _may_capture(self, key: Any) -> bool:
        wasted = sum(not x or x.replays < _REPLAYS_TO_REPAY for _, x in self._captured)
        if wasted < RECOMPILE_LIMIT:
            return True
        if self._fullgraph or self._refusal is None:
            if key in self._variants:
                changing = self._variants[key][0].why_not()
            else:
                differing = (
                    part for part, a, b in zip(_KEY_PARTS, key, self._captured[-1][0]) if a != b
                )
                changing = next(differing, "the state")
            what = (
                f"stopped recompiling at the limit of {RECOMPILE_LIMIT}: {changing} keeps changing"
            )
            remedy = "pass a changing number as a tensor argument, and keep to a few shapes"
            self._give_up(Unreplayable(what, remedy))
        return False

    def _capture(
        self, key: Any, eagerly: functools.partial[Any], leaves: list[Any], tensors: list[Tensor]
    ) -> Any:
        capture = Capture(tensors, strict=self._fullgraph)
        result = capture.run(self._function, eagerly, [x for x in leaves if not _is_plain(x)])
        after: list[Any] = []
        outline, *_, modes = _key(eagerly.args, eagerly.keywords, after, [])
        if (outline, list(map(id, after)), modes) != (key[0], list(map(id, leaves)), key[-1]):
            what = (
                "the function changes a list or dict among its arguments, or leaves a mode changed"
            )
            capture.refuse(Unreplayable(what, "do that outside", capture.line()))
        variant = capture.variant(result)
        self._set_ups = self._set_ups + 1 if capture.unsettled else 0
        if capture.unsettled and self._set_ups > _MOST_SET_UPS - 1:
            capture.refuse(capture.unsettled)
        self._latest = variant
        if capture.refusal or capture.unsettled or variant is None:
            self._captured.append((key, None))
        else:
            self._keep(key, variant)
        if capture.refusal:
            self._refused.add(key)
            self._give_up(capture.refusal)
        return result

    def _keep(self, key: Any, variant: Variant) -> None:
        self._prefer(key, variant)
        self._captured.append((key, variant))
        repaid = [x for x in self._captured if x[1] and x[1].replays >= _REPLAYS_TO_REPAY]
        if len(self._captured) > _MOST_VARIANTS and repaid:
            self._captured.remove(repaid[0])
            old_key, old = repaid[0]
            self._variants[old_key] = [x for x in self._variants[old_key] if x is not old]
            if not self._variants[old_key]:
                del self._variants[old_key]

    def _give_up(self, refusal: Unreplayable) -> None:
        if self._fullgraph:
            raise refusal
        if self._refusal is None:
            self._refusal = refusal
            message = f"{refusal}. Until then it runs eagerly."
            warnings.warn_explicit(message, CompileWarning, *refusal.line)

    def explain(self) -> Explanation:
        """Report on the latest program: ops, kernels, folded bits, arena, what is not lowered."""
        variant, name = self._latest, getattr(self, "__name__", type(self._function).__name__)
        if variant is None:
            return explain(
                name, [], 0, f"runs eagerly. {self._refusal}" if self._refusal else "not called yet"
            )
        launches = [variant.launch, *(x.launch for x in variant.backwards if x.launch)]
        status = (
            f"compiled, but some calls run eagerly. {self._refusal}"
            if self._refusal
            else "compiled"
        )
        return explain(name, [x.program for x in launches], variant.replays, status)
