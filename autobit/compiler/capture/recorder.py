"""The recorder of a capture, which also follows callbacks, caught errors and lasting writes."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from typing import Any

from autobit.compiler.capture.callbacks import CallbackWatch
from autobit.compiler.capture.origins import OnMeta, Unreplayable
from autobit.core.device import META
from autobit.core.layout import elsewhere
from autobit.core.modes import current
from autobit.core.storage import Storage
from autobit.dispatch import Op, Operands, Params, below_tape
from autobit.fallbacks import meta
from autobit.ir.statements import Buffer, Call
from autobit.ops.callbacks import CALLBACK
from autobit.programs.recorder import Recorder
from autobit.tensor import Tensor

_LONG_CALL = 2048  # ops


class CaptureRecorder(Recorder):
    def __init__(
        self,
        on_fixed: Callable[[Tensor], None],
        stop: Callable[[Unreplayable], None],
        on_long_call: Callable[[], None],
    ) -> None:
        super().__init__()
        self.is_stopped = False
        self.writes: set[tuple[Buffer, Storage]] = set()
        # Set if an op raises, which matters only if the function returns all the same.
        self.caught: Unreplayable | None = None
        self.users_callbacks: list[Call] = []  # in which the user's code ran
        self.read_by_callbacks: list[Tensor] = []
        self.has_fixed_options = False
        self._options_read: list[tuple[Call, list[float]]] = []
        self._on_fixed, self.stop, self._on_long_call = on_fixed, stop, on_long_call
        self._ran_users_code = False

    def refuse(self, what: str, remedy: str) -> None:
        self.stop(Unreplayable(what, remedy))

    def meets_fixed_memory(self, tensor: Tensor) -> None:
        self._on_fixed(tensor)

    def buffers_used(self, results: Iterable[Tensor]) -> dict[Buffer, None]:
        """The buffers of the calls and of these tensors, in order."""
        refs = [x for call in self.calls for x in call.refs]
        return dict.fromkeys(ref.buffer for ref in (*refs, *map(self.ref_of, results)))

    def differs_in_a_replay(self, tensor: Tensor) -> bool:
        """Whether a replay has other memory in its place, or may not yet have written to it."""
        root = tensor._storage.root
        home = self._roots.get(root)
        is_written = any(buffer.fixed is root for buffer, _ in self.writes)
        return id(root) in self._input_roots or bool(home and home[0].fixed is None) or is_written

    def may_have_used(self, tensor: Tensor) -> bool:
        root = tensor._storage.root
        return id(root) in self._input_roots or self._roots.get(root) is not None

    def settle_options(self) -> None:
        """Fix the numbers that the function changed after they were read: a replay could not."""
        for call, numbers in self._options_read:
            if repr([*map(float, call.params["function"]())]) != repr(numbers):
                call.params["function"], self.has_fixed_options = numbers.copy, True
        self._options_read = []

    def execute(self, op: Op, operands: Operands, params: Params, target: Tensor | None) -> Any:
        if self.is_stopped:
            return below_tape(op, operands, params, target)
        hook, below, observer = sys.getprofile(), current.interceptors, current.observer
        try:
            # Kernels read no state, and may import or compile at length.
            sys.setprofile(None)
            current.observer = None
            if (elsewhere and meta.applies((*operands, target))) or params.get("device") is META:
                self.stop(OnMeta())
                if target is None:
                    return op.execute(operands, params)
                return op.execute_into(target, operands, params)
            return super().execute(op, operands, params, target)
        except BaseException:
            what = f"the function catches an error of {op.name}, which may depend on values"
            self.caught = Unreplayable(what, "catch it outside")
            raise
        finally:
            current.interceptors, current.observer = below, observer
            sys.setprofile(hook)

    def run(self, op: Op, operands: Operands, params: Params) -> Any:
        if op is not CALLBACK or params["pure"]:
            return op.execute(operands, params)
        self.settle_options()
        callback = CallbackWatch(self.read_by_callbacks, self.stop)
        result = callback.run(op, operands, params)
        self._ran_users_code = callback.ran_users_code
        return result

    def record(self, op: Op, operands: Operands, params: Params, target: Tensor | None) -> Any:
        written = None if target is None else self.ref_of(target).buffer
        result = super().record(op, operands, params, target)
        if len(self.calls) == _LONG_CALL:
            self._on_long_call()
        if target is not None and written is not None and not written.is_temporary:
            self.writes.add((written, target._storage))
        if op is CALLBACK and params["pure"]:
            self._options_read.append((self.calls[-1], [x._array.item() for x in result]))
        elif op is CALLBACK and self._ran_users_code:
            self.users_callbacks.append(self.calls[-1])
        return result
