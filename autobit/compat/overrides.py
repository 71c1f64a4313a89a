"""`__torch_function__`, which autobit's ops never call."""

from __future__ import annotations

from collections.abc import Iterable

from autobit.compat.refusals import refusing
from autobit.tensor import Tensor

handle_torch_function = refusing(
    "overrides.handle_torch_function",
    "autobit does not dispatch to __torch_function__; pass plain tensors",
    NotImplementedError,
)


def has_torch_function(relevant_args: Iterable[object]) -> bool:
    """Always false, since no argument can take over an op."""
    return False


def has_torch_function_variadic(*relevant_args: object) -> bool:
    """Always false, since no argument can take over an op."""
    return False


has_torch_function_unary = has_torch_function_variadic


def is_tensor_like(inp: object) -> bool:
    """Whether this is a tensor."""
    return isinstance(inp, Tensor)
