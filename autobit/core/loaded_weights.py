"""bfloat16 straight from a file, which gives way to float32: release 0.1.0 loaded it as that.

Only values that nothing has rounded since are widened, so a program of that release gets either
the results that it got then, or the error that any other mix of the two dtypes raises.
"""

from __future__ import annotations

from typing import Any, TypeVar
from weakref import WeakValueDictionary

from autobit.core import dtypes
from autobit.core.base import TensorBase
from autobit.core.device import CPU
from autobit.core.layout import Array
from autobit.core.modes import current

AnyTensor = TypeVar("AnyTensor", bound=TensorBase)

_roots: WeakValueDictionary[int, Array] = WeakValueDictionary()


def mark_loaded(x: AnyTensor) -> AnyTensor:
    """Note that the storage of `x` holds what a file did."""
    if x._dtype is dtypes.bfloat16:
        _roots[id(x._storage.root)] = x._storage.root
    return x


def is_loaded_bfloat16(x: Any) -> bool:
    if not isinstance(x, TensorBase) or x._dtype is not dtypes.bfloat16:
        return False
    return id(x._storage.root) in _roots and not x._storage.version


def widened_for(old: Any, new: Any) -> Any:
    """What is to take the place of `old`: `new`, widened if that keeps a float32 tensor one."""
    if is_loaded_bfloat16(new) and _is_float32(old):
        return new.detach().float()
    return new


def widened_beside(*operands: Any) -> tuple[Any, ...]:
    """The operands of an op that takes one dtype, with loaded bfloat16 widened to join float32.

    One that is being trained is left to be refused, since its updates would be rounded.
    """
    if not any(map(_is_float32, operands)):
        return operands
    return tuple(
        x.float() if is_loaded_bfloat16(x) and not (current.recording and x.requires_grad) else x
        for x in operands
    )


def _is_float32(x: Any) -> bool:
    return isinstance(x, TensorBase) and x._dtype is dtypes.float32 and x._layout.device is CPU
