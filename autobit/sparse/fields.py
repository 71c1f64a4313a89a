"""What engine code finds in the fields of a sparse tensor, where no call was taken over.

It may ask for the shape, check for writes, and send a gradient, which is all that a `Function`
needs. Any step toward the elements raises.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from types import FrameType, SimpleNamespace
from typing import Any, NoReturn

from autobit.core.base import TensorBase
from autobit.core.device import CPU
from autobit.core.events import PACKAGE
from autobit.core.layout import Shape
from autobit.tape.nodes import Grads, Node, Parents
from autobit.tensor import Tensor


def unsupported(op: str, what: str = "a sparse tensor") -> NotImplementedError:
    return NotImplementedError(f"{op}: {what} is not supported here; convert it with .to_dense()")


def _users_call() -> str:
    """The function of ours that the user's code has called."""
    name = "this call"
    frame: FrameType | None = sys._getframe(1)
    while frame:
        code = frame.f_code
        if code.co_filename.startswith(PACKAGE):
            is_wrapper = "<" in code.co_qualname or code.co_name in ("aside", "plainly")
            if not is_wrapper:
                name = code.co_qualname.removeprefix("Methods.")
        elif not frame.f_globals.get("__name__", "").startswith("numpy"):
            break
        frame = frame.f_back
    return name


class NoElements:
    """Stands where a dense tensor has its array."""

    __slots__ = ()
    flags = SimpleNamespace(writeable=True)  # `load_state_dict` asks before it calls `copy_`

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise unsupported(_users_call())

    __array__ = __getattr__ = __getitem__ = __len__ = __setitem__ = _refuse
    __eq__ = __ne__ = __hash__ = _refuse


class OnlyShape(NoElements):
    """Stands where a dense tensor has its layout. Looking for a plan under it raises."""

    __slots__ = ("shape",)
    device, is_contiguous, is_dense = CPU, False, True  # no two elements share memory
    ndim = property(lambda self: len(self.shape))
    size = property(lambda self: math.prod(self.shape))

    def __init__(self, shape: Shape) -> None:
        self.shape = shape


class EntriesNode(Node):
    """Takes a gradient of the whole tensor, sparse or dense, to the stored values."""

    __slots__ = ("pick",)

    def __init__(self, values: Node | None, whole: TensorBase, pick: Callable[..., Tensor]) -> None:
        super().__init__((values,), whole)
        self.pick = pick

    def backward(self, grad: Tensor, needs: Parents) -> Grads:
        return (self.pick(grad),)

    def name(self) -> str:
        return "SparseEntriesBackward"
