"""Finding where in a backward pass a gradient first stops being a number.

Derivative rules compute NaNs that they then mask, so the results of single ops prove nothing.
Instead, an interceptor puts a check on the gradient of each operand that the forward pass uses.
"""

from __future__ import annotations

import os
import sys
import threading
import weakref
from contextlib import ContextDecorator, ExitStack
from typing import TYPE_CHECKING, Any

import numpy as np

from autobit.core import modes
from autobit.core.base import TensorBase
from autobit.dispatch import Op, Operands, Params
from autobit.tape.nodes import Leaf, Node

if TYPE_CHECKING:
    from autobit.tensor import Tensor

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_HOOK_KEY = -1  # users' hooks have keys from 0 up


def _call_site() -> str:
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


class _Check:
    """A hook on one node, which knows the ops that used the node's tensor."""

    def __init__(self, is_leaf: bool) -> None:
        self.is_leaf = is_leaf
        self.users: dict[str, None] = {}

    def __call__(self, grad: Tensor) -> None:
        values = grad._array
        # An infinity on the way may yet be masked, as in sqrt(relu(x)).
        if np.isnan(values).any() or (self.is_leaf and np.isinf(values).any()):
            raise RuntimeError(
                f"backward of {' or '.join(self.users)} returned "
                f"{'nan' if np.isnan(values).any() else 'inf'} values, in the gradient of an "
                f"operand of shape {list(values.shape)}"
            )


class _Detector:
    """The interceptor. It takes its checks back when it is closed."""

    def __init__(self) -> None:
        self._checks: weakref.WeakKeyDictionary[Node, _Check] = weakref.WeakKeyDictionary()

    def execute(self, op: Op, operands: Operands, params: Params, target: Tensor | None) -> Any:
        for x in operands:
            node = x._node if isinstance(x, TensorBase) else None
            # A custom Function does not record, and neither do the rules or an optimizer's step.
            if node is not None and (modes.current.recording or node not in self._checks):
                check = self._checks.setdefault(node, _Check(isinstance(node, Leaf)))
                check.users[f"{op.name} (called at {_call_site()})"] = None
                node.watched().hooks[_HOOK_KEY] = check
        if not modes.current.interceptors:
            if target is None:
                return op.execute(operands, params)
            return op.execute_into(target, operands, params)
        *below, top = modes.current.interceptors
        with modes.interceptors(tuple(below)):
            return top.execute(op, operands, params, target)

    def observe(self, tensor: Tensor, reason: str) -> None:
        pass

    def close(self) -> None:
        for node in list(self._checks):
            watchers = node.watched()
            watchers.hooks.pop(_HOOK_KEY, None)
            if not (watchers.hooks or watchers.after_accumulation or watchers.retainer):
                node.watchers = None


class _State(threading.local):
    enabled = False
    running: ExitStack | None = None


_state = _State()


def _switch(enabled: bool, check_nan: bool) -> tuple[bool, bool]:
    """Set the mode of this thread, and return the one that it had."""
    before = _state.enabled, _state.running is not None
    _state.enabled = enabled
    if enabled and check_nan and _state.running is None:
        detector, _state.running = _Detector(), ExitStack()
        _state.running.callback(detector.close)
        _state.running.enter_context(modes.interceptors((*modes.current.interceptors, detector)))
    elif not (enabled and check_nan) and _state.running is not None:
        _state.running.close()
        _state.running = None
    return before


def is_anomaly_enabled() -> bool:
    """Whether this thread is detecting anomalies."""
    return _state.enabled


class set_detect_anomaly:
    """Switch the detection on or off: for good when it is called, or for a `with` block."""

    def __init__(self, mode: bool, check_nan: bool = True) -> None:
        self._before = _switch(bool(mode), check_nan)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        _switch(*self._before)


class detect_anomaly(ContextDecorator):
    """A block in which backward raises at the first NaN gradient, or an infinite one at a leaf.

    The error names the forward op and the line that called it. Both passes must be in the block.
    """

    def __init__(self, check_nan: bool = True) -> None:
        self._check_nan = check_nan
        self._before: list[tuple[bool, bool]] = []

    def __enter__(self) -> None:
        self._before.append(_switch(True, self._check_nan))

    def __exit__(self, *exception: object) -> None:
        _switch(*self._before.pop())
