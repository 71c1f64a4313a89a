"""Running a function on other versions of its tensors: bit views, or double precision.

The tensor objects themselves are changed for a while, because a function may reach them as a module
does its parameters, and not only as arguments.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from autobit.bits import apply_bits
from autobit.core.base import TensorBase, wrap
from autobit.core.layout import Array
from autobit.core.listeners import Listener, Run, listening
from autobit.tape.views import node_of
from autobit.tensor import Tensor

_FIELDS = [name for name in TensorBase.__slots__ if not name.startswith("__")]


class StandIns:
    """A block, which may nest, in which each tensor has traded places with its stand-in."""

    def __init__(self, pairs: Iterable[tuple[Tensor, Tensor]] = ()) -> None:
        self._pairs = list({id(pair[0]): pair for pair in pairs}.values())
        self._depth = 0

    def __enter__(self) -> None:
        self._depth += 1
        if self._depth == 1:
            self._trade()

    def __exit__(self, *exception: object) -> None:
        self._depth -= 1
        if self._depth == 0:
            self._trade()

    def _trade(self) -> None:
        for tensor, other in self._pairs:
            for name in _FIELDS:
                kept = getattr(tensor, name, None)
                setattr(tensor, name, getattr(other, name, None))
                setattr(other, name, kept)


def recoded(tensor: Tensor, recode: Callable[[Array], Array], bits: int) -> Tensor:
    """The tensor's strides and offset, on what `recode` makes of all its storage."""
    array, storage = tensor._array, tensor._storage
    if not array.size or (array is storage.root and array.flags.forc):
        return wrap(np.asarray(recode(array)), bits)
    before, misalignment = divmod(storage.offset_of(array), array.itemsize)
    memory = storage.memory()[misalignment:]
    with np.errstate(all="ignore"):
        root = recode(memory[: memory.size - memory.size % array.itemsize].view(array.dtype))
    strides = [stride * root.itemsize // array.itemsize for stride in array.strides]
    view = np.ndarray(array.shape, root.dtype, root, before * root.itemsize, strides)
    return wrap(view, bits, wrap(root)._storage)


def bit_view(tensor: Tensor, bit: int) -> Tensor:
    """The same values and history, with `bit` toggled."""
    view = recoded(tensor, lambda stored: apply_bits(stored, bit), tensor._bits ^ bit)
    view._node = node_of(tensor)
    return view


def in_double(tensor: Tensor) -> Tensor:
    wide = complex if tensor.is_complex() else float
    double = recoded(tensor, lambda stored: stored.astype(wide), tensor._bits)
    return double.requires_grad_(tensor.requires_grad)


class _Operands(Listener):
    def __init__(self) -> None:
        self.alive: weakref.WeakValueDictionary[int, Tensor] = weakref.WeakValueDictionary()

    def op(self, op: Any, operands: Sequence[Any], params: dict[str, Any], run: Run) -> Any:
        return self.function(type(op), operands, run)

    def write(self, op: Any, target: Any, operands: Sequence[Any], run: Run) -> Any:
        return self.function(type(op), (target, *operands), run)

    def function(self, function: type, args: Sequence[Any], run: Run) -> Any:
        self.alive.update({id(x): x for x in args if isinstance(x, Tensor)})
        return run()


def tensors_used_by(function: Callable[[], Any]) -> list[Tensor]:
    """The operands that outlive a call: arguments, weights and buffers."""
    operands = _Operands()
    with listening(operands):
        function()
    return list(operands.alive.values())
