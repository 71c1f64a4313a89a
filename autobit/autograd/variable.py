"""The old name of a tensor that may require gradients."""

from __future__ import annotations

import warnings
from typing import Any

from autobit.core.base import layout_of
from autobit.ops.creation.filled import empty
from autobit.tape.callbacks import ExecutionEngine
from autobit.tensor import Tensor


class _AnyTensor(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Tensor)


class Variable(metaclass=_AnyTensor):
    """`Variable(x, requires_grad)` is `x.detach().requires_grad_(requires_grad)`.

    Every tensor counts as an instance. `no_grad` has replaced `volatile`.
    """

    _execution_engine = ExecutionEngine()

    def __new__(
        cls, data: Tensor | None = None, requires_grad: bool = False, volatile: bool = False
    ) -> Any:
        data = empty(0) if data is None else data
        layout_of("Variable", data)
        if volatile:
            warnings.warn("Variable: volatile has no effect; use `with no_grad():`", stacklevel=2)
        return data.detach().requires_grad_(requires_grad)
