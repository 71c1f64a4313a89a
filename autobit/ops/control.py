"""Assertions, branches and arithmetic on sizes, as written for PyTorch's tracers.

Nothing is symbolic here, so each does at once what it says.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from autobit.core.base import TensorBase, layout_of

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = [
    "cond",
    "sym_constrain_range",
    "sym_constrain_range_for_size",
    "sym_float",
    "sym_int",
    "sym_ite",
    "sym_max",
    "sym_min",
    "sym_not",
    "sym_sqrt",
    "sym_sum",
    "while_loop",
]

Message: TypeAlias = Callable[[], object] | str | None


def _assert(condition: object, message: str) -> None:
    """`assert condition, message`, which `python -O` does not remove."""
    if not condition:
        raise AssertionError(message)


def _assert_async(input: Tensor, assert_msg: str | None = None) -> None:
    """Raise `RuntimeError` if a tensor of one element is zero."""
    layout_of("_assert_async", input)
    _check(bool(input), assert_msg)


def _check_with(error_type: type[Exception], cond: bool, message: Message) -> None:
    """Raise `error_type` unless `cond`. `message` is called only then."""
    if not isinstance(cond, bool):
        raise TypeError(f"_check: the condition is a {type(cond).__name__}; pass a bool")
    if not cond:
        said = message() if callable(message) else message
        raise error_type("_check: the condition is False" if said is None else str(said))


def _raising(error_type: type[Exception]) -> Callable[..., None]:
    def check(cond: bool, message: Message = None) -> None:
        """Raise unless `cond`. `message` is called only then."""
        _check_with(error_type, cond, message)

    return check


_check, _check_index = _raising(RuntimeError), _raising(IndexError)
_check_value, _check_type = _raising(ValueError), _raising(TypeError)
_check_not_implemented = _raising(NotImplementedError)


def _check_is_size(i: int, message: Message = None, *, max: int | None = None) -> None:
    """Raise `RuntimeError` if `i` is negative, or above `max`."""
    _check(bool(i >= 0 and (max is None or i <= max)), message)


def _check_tensor_all_with(
    error_type: type[Exception], cond: Tensor, message: Message = None
) -> None:
    """Raise `error_type` unless all of a bool tensor is true."""
    if layout_of("_check_tensor_all", cond).kind != "b":
        raise TypeError(f"_check_tensor_all: the condition is {cond.dtype}; pass a bool tensor")
    _check_with(error_type, bool(cond.all()), message)


def _check_tensor_all(cond: Tensor, message: Message = None) -> None:
    """Raise `RuntimeError` unless all of a bool tensor is true."""
    _check_tensor_all_with(RuntimeError, cond, message)


def sym_constrain_range(size: int, *, min: int | None = None, max: int | None = None) -> None:
    """Raise `RuntimeError` unless `min <= size <= max`."""
    if (min is not None and size < min) or (max is not None and size > max):
        raise RuntimeError(f"sym_constrain_range: got {size}; pass one in [{min}, {max}]")


def sym_constrain_range_for_size(
    size: int, *, min: int | None = None, max: int | None = None
) -> None:
    """`sym_constrain_range`, in which `min` is 0 by default."""
    sym_constrain_range(size, min=min or 0, max=max)


def sym_int(a: Any) -> int:
    """`int(a)`."""
    return int(a)


def sym_float(a: Any) -> float:
    """`float(a)`."""
    return float(a)


def sym_not(a: object) -> bool:
    """`not a`."""
    return not a


def sym_sqrt(a: float) -> float:
    """`math.sqrt(a)`."""
    return math.sqrt(a)


def _promoted(chosen: float, a: float, b: float) -> float:
    return float(chosen) if isinstance(a, float) or isinstance(b, float) else chosen


def sym_max(a: float, b: float) -> float:
    """`max(a, b)`, as a float if either is one."""
    return _promoted(max(a, b), a, b)


def sym_min(a: float, b: float) -> float:
    """`min(a, b)`, as a float if either is one."""
    return _promoted(min(a, b), a, b)


def sym_sum(*args: Any) -> Any:
    """The sum of numbers, passed one by one or as one sequence."""
    return sum(args[0] if len(args) == 1 and isinstance(args[0], (list, tuple)) else args)


def sym_ite(b: bool, t: Any, f: Any) -> Any:
    """`t if b else f`."""
    return t if b else f


def cond(
    pred: Tensor | float,
    true_fn: Callable[..., Any],
    false_fn: Callable[..., Any],
    operands: Sequence[Any] = (),
) -> Any:
    """`true_fn(*operands) if pred else false_fn(*operands)`."""
    if isinstance(operands, TensorBase):
        raise RuntimeError("cond: operands is a tensor; pass a tuple, as in (x,)")
    return (true_fn if pred else false_fn)(*operands)


def while_loop(
    cond_fn: Callable[..., Any], body_fn: Callable[..., Any], carried_inputs: Iterable[Any]
) -> tuple[Any, ...]:
    """Replace the carried values by `body_fn` of them for as long as `cond_fn` of them holds."""
    if isinstance(carried_inputs, TensorBase):
        raise RuntimeError("while_loop: carried_inputs is a tensor; pass a tuple, as in (x,)")
    carried = tuple(carried_inputs)
    while cond_fn(*carried):
        found = body_fn(*carried)
        carried = tuple(found) if isinstance(found, (list, tuple)) else (found,)
    return carried
