"""The `_foreach_NAME` functions, which optimizers call: one op on each tensor of a list.

An operand is a list with an entry for each tensor, or one value for all of them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from autobit.core.base import TensorBase, layout_of

if TYPE_CHECKING:
    from autobit.tensor import Tensor

# The keywords of operands, in the order in which they would be passed by position.
_OPERANDS = (
    *("self", "other", "src", "exponent", "mat2", "tensor1", "tensors1", "tensor2"),
    *("weight", "weights", "scalar", "scalars", "value", "ord"),
)


def _fused(method: str) -> Callable[..., Tensor]:
    return lambda x, a, b, value=1: getattr(x, method)(a, b, value=value)


def _method(name: str) -> Callable[..., Tensor]:
    return lambda x, *args, **kwargs: getattr(x, name)(*args, **kwargs)


def _power_sum(x: Tensor, ord: float = 2, dtype: Any = None) -> Tensor:
    return x.to(dtype or x._dtype).abs().pow(ord).sum()


# Those that are not the method of the same name.
_SPECIAL: dict[str, Callable[..., Any]] = {
    **{name: _fused(name) for name in ("addcdiv", "addcdiv_", "addcmul", "addcmul_")},
    "maximum": _method("clamp_min"),
    "maximum_": _method("clamp_min_"),
    "minimum": _method("clamp_max"),
    "minimum_": _method("clamp_max_"),
    "norm": lambda x, ord=2, dtype=None: x.norm(ord, dtype=dtype),
    "pow": lambda base, exponent: base**exponent,
    "powsum": _power_sum,
}


def _columns(op: str, operands: list[Any]) -> list[Sequence[Any]]:
    lengths = [len(x) for x in operands if isinstance(x, (list, tuple))]
    if not lengths or not (op == "_foreach_pow" or isinstance(operands[0], (list, tuple))):
        raise TypeError(f"{op}: the first argument is not a list; pass a list of tensors")
    if not 0 < min(lengths) == max(lengths):
        raise RuntimeError(
            f"{op}: the lists have lengths {lengths}; pass equally long ones that are not empty"
        )
    for x in operands[0] if isinstance(operands[0], (list, tuple)) else ():
        layout_of(op, x)
    return [x if isinstance(x, (list, tuple)) else [x] * lengths[0] for x in operands]


def _over_lists(name: str) -> Callable[..., Sequence[Tensor]]:
    op, single = f"_foreach_{name}", _SPECIAL.get(name) or _method(name)

    def on_each(*args: Any, **kwargs: Any) -> Sequence[Tensor]:
        operands = [*args, *[kwargs.pop(key) for key in _OPERANDS if key in kwargs]]
        if name.startswith("addc") and len(operands) == 4:
            values: Any = operands[3]
            if isinstance(values, TensorBase) and values._layout.ndim:
                operands[3] = values.unbind()  # type: ignore[attr-defined]
        results = tuple([single(*row, **kwargs) for row in zip(*_columns(op, operands))])
        return operands[0] if name.endswith("_") else results

    on_each.__name__ = on_each.__qualname__ = op
    on_each.__doc__ = f"`{name}` of each tensor in a list."
    return on_each


def __getattr__(name: str) -> Callable[..., Sequence[Tensor]]:
    """Each is made on first need. `tensor/rare_ops.py` lists those that are public."""
    if not name.startswith("_foreach_"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return globals().setdefault(name, _over_lists(name.removeprefix("_foreach_")))
