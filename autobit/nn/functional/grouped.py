"""Matrix products by groups of unequal size, as in a mixture of experts."""

from __future__ import annotations

from autobit.core import dtypes
from autobit.core.base import layout_of
from autobit.ops.copies.joining import cat, stack
from autobit.ops.copies.padding import pad
from autobit.tensor import Tensor

__all__ = ["grouped_mm"]

_OP = "grouped_mm"


def _groups(x: Tensor, dim: int, ends: list[int]) -> tuple[Tensor, ...]:
    """The matrices of a stack, or the runs of one matrix along `dim`."""
    if x.ndim == 3:
        if len(x) != len(ends):
            raise RuntimeError(f"{_OP}: got {len(x)} matrices and {len(ends)} offs; pass as many")
        return x.unbind()
    if not ends or sorted(edges := [0, *ends, x.shape[dim]]) != edges:
        raise RuntimeError(f"{_OP}: offs are {ends}; pass rising ones within {x.shape[dim]}")
    return x.tensor_split(ends, dim)[:-1]


def _grouped_mm(
    input: Tensor,
    mat2: Tensor,
    offs: Tensor | None = None,
    bias: Tensor | None = None,
    out_dtype: dtypes.dtype | None = None,
) -> Tensor:
    ranks = layout_of(_OP, input).ndim, layout_of(_OP, mat2).ndim
    if not {*ranks} <= {2, 3} or input.shape[-1] != mat2.shape[-2]:
        raise RuntimeError(
            f"{_OP}: shapes {list(input.shape)} and {list(mat2.shape)} cannot be multiplied; "
            "pass [groups, M, K] and [groups, K, N], each with or without the groups"
        )
    if (offs is None) != (ranks == (3, 3)) or (offs is not None and offs.ndim != 1):
        raise RuntimeError(f"{_OP}: pass a vector as offs if an operand is a matrix, and only then")
    if bias is not None:
        raise RuntimeError(f"{_OP}: bias is not supported; add it to the result")
    if out_dtype is not None:
        input, mat2 = input.to(out_dtype), mat2.to(out_dtype)
    if offs is None:
        return input.bmm(mat2)
    ends, cuts_inner = offs.tolist(), ranks == (2, 2)
    pairs = zip(_groups(input, int(cuts_inner), ends), _groups(mat2, int(not cuts_inner), ends))
    products = [a.mm(b) for a, b in pairs]
    if cuts_inner:
        return stack(products)
    if ranks[0] == 2:
        return pad(cat(products), (0, 0, 0, len(input) - ends[-1]))
    return pad(cat(products, 1), (0, mat2.shape[1] - ends[-1]))


def grouped_mm(
    mat_a: Tensor,
    mat_b: Tensor,
    *,
    offs: Tensor | None = None,
    bias: Tensor | None = None,
    out_dtype: dtypes.dtype | None = None,
) -> Tensor:
    """A matrix product for each group. A 3D operand has a matrix for each; `offs` end their runs.

    Beside a 3D operand, those are runs of the rows of `mat_a` or the columns of `mat_b`, and the
    result is zero after the last. Two matrices are cut along their inner dimension, giving a stack.
    """
    return _grouped_mm(mat_a, mat_b, offs, bias, out_dtype)
