"""An optimizer's NumPy formula in tensor ops, for `differentiable=True`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from autobit.core import dtypes
from autobit.ops.creation.from_data import as_tensor
from autobit.tensor import Tensor

_METHODS = {"power": "pow"}  # the others have NumPy's names


class _Value(NDArrayOperatorsMixin):
    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any) -> _Value:
        function = getattr(Tensor, _METHODS.get(ufunc.__name__, ufunc.__name__))
        return _Value(function(*map(_tensor_of, operands)))

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function is not np.where:
            return NotImplemented
        condition, chosen, other = map(_tensor_of, args)
        return _Value(chosen.where(condition, other))


def _tensor_of(x: Any) -> Tensor:
    return x.tensor if isinstance(x, _Value) else as_tensor(x, dtype=dtypes.float64)


def recorded(formula: Callable[..., Any], operands: Sequence[Any]) -> Tensor:
    """It works on copies, since later updates write over what the tape would save."""
    return _tensor_of(
        formula(*[_Value(x.clone()) if isinstance(x, Tensor) else x for x in operands])
    )


def recorded_by_parts(formula: Callable[..., Any], tensors: int, operands: Sequence[Any]) -> Tensor:
    """The same, with the real and the imaginary parts of the first `tensors` operands apart."""
    if not operands[0].is_complex():
        return recorded(formula, operands)
    values, coefficients = operands[:tensors], operands[tensors:]
    real = recorded(formula, [*(x.real for x in values), *coefficients])
    return real + 1j * recorded(formula, [*(x.imag for x in values), *coefficients])
