"""A look at the Python that a replay runs too: a scheduler's step, and the user's code in it."""

from __future__ import annotations

from collections.abc import Callable
from types import FrameType
from typing import Any

from autobit.compiler.capture.origins import Origin, Unreplayable, origin_of
from autobit.compiler.capture.profiling import profiled
from autobit.core.modes import interceptors
from autobit.dispatch import Op, Operands, Params, below_tape
from autobit.tensor import Tensor


class CallbackWatch:
    """An interceptor and a profile hook. It adds to `read` the tensors that the code uses."""

    ran_users_code = False

    def __init__(self, read: list[Tensor], refuse: Callable[[Unreplayable], None]) -> None:
        self._read, self._refuse = read, refuse

    def run(self, op: Op, operands: Operands, params: Params) -> Any:
        with interceptors((self,)):
            return profiled(self._hear, lambda: op.execute(operands, params))[0]

    def _hear(self, frame: FrameType, event: str, argument: Any) -> None:
        self.ran_users_code |= origin_of(frame.f_code.co_filename) is Origin.USER

    def execute(self, op: Op, operands: Operands, params: Params, target: Tensor | None) -> Any:
        if target is not None:
            what = "the function steps a scheduler that writes to a tensor"
            self._refuse(Unreplayable(what, "step it outside"))
        self._read += [x for x in operands if isinstance(x, Tensor)]
        return below_tape(op, operands, params, target)

    def observe(self, tensor: Tensor, reason: str) -> None:
        self._read.append(tensor)
