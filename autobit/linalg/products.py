"""Products of vectors and of chains of matrices."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

from autobit.core import dtypes
from autobit.core.autocast import in_lower_precision
from autobit.core.base import Number, layout_of
from autobit.core.deferring import deferrable
from autobit.core.modes import autocasting
from autobit.core.promotion import category_of_number, promote_types
from autobit.core.shapes import as_int, broadcast, wrap_dim
from autobit.linalg.matrices import fresh
from autobit.ops.copies.joining import cat
from autobit.ops.copies.writes import Out, deliver
from autobit.ops.pointwise.double_precision import doubled, rounded_to
from autobit.ops.products.matmul import add_product, in_older_form, in_one_dtype, multiplied
from autobit.ops.reductions.numpy_keywords import numpy_keywords

if TYPE_CHECKING:
    from autobit.tensor import Tensor


@deferrable
def kron(input: Tensor, other: Tensor, *, out: Out = None) -> Tensor:
    """The Kronecker product: a copy of `other` for each element of `input`, scaled by it."""
    shapes = layout_of("kron", input).shape, layout_of("kron", other).shape
    ndim = max(map(len, shapes))
    left, right = ((1,) * (ndim - len(shape)) + shape for shape in shapes)
    blocks = input.reshape([size for n in left for size in (n, 1)])
    product = blocks * other.reshape([size for n in right for size in (1, n)])
    return deliver("kron", fresh(product.reshape([m * n for m, n in zip(left, right)])), out)


@numpy_keywords
@deferrable
def cross(input: Tensor, other: Tensor, *, dim: int = -1, out: Out = None) -> Tensor:
    """The cross products of the 3-vectors along `dim`. The other dimensions broadcast."""
    op = "linalg.cross"
    a, b = in_one_dtype(op, input, other)
    dim = wrap_dim(op, dim, a.ndim)
    if not a.ndim == b.ndim > 0 or (a.shape[dim], b.shape[dim]) != (3, 3):
        raise RuntimeError(
            f"{op}: got shapes {list(a.shape)} and {list(b.shape)}; pass the same number of "
            f"dimensions, and length 3 in dimension {dim}"
        )
    broadcast(op, (a.shape, b.shape))
    (ax, ay, az), (bx, by, bz) = doubled(a).split(1, dim), doubled(b).split(1, dim)
    product = cat([ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx], dim)
    return deliver(op, rounded_to(product, a._dtype), out)


@numpy_keywords
def vecdot(x: Tensor, y: Tensor, *, dim: int = -1, out: Out = None) -> Tensor:
    """The inner products of the vectors along `dim`, with those of `x` conjugated."""
    if autocasting and out is None:
        x, y = in_lower_precision(x, y)
    x, y = in_one_dtype("linalg.vecdot", x, y)
    return deliver("linalg.vecdot", (x.conj() * y).sum(dim, dtype=x._dtype), out)


def vander(x: Tensor, *, N: int | None = None) -> Tensor:
    """The powers 0 to `N - 1` of each element, along a new last dimension."""
    if not layout_of("linalg.vander", x).ndim:
        x = x.unsqueeze(0)
    count = x.shape[-1] if N is None else as_int("linalg.vander", "N", N)
    if count < 1:
        raise RuntimeError(f"linalg.vander: N is {count}; pass a positive number of columns")
    powers = x.unsqueeze(-1).expand(*x.shape, count - 1).cumprod(-1)
    return cat([powers.new_ones((*x.shape, 1)), powers], -1)


def diagonal(A: Tensor, *, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """A view of a diagonal, by default that of each matrix in a stack."""
    layout_of("linalg.diagonal", A)
    return A.diagonal(offset, dim1, dim2)


def addr(
    input: Tensor,
    vec1: Tensor,
    vec2: Tensor,
    *extra: Tensor,
    beta: Number = 1,
    alpha: Number = 1,
    out: Out = None,
) -> Tensor:
    """`beta * input + alpha * outer(vec1, vec2)`. With `beta=0`, NaNs in `input` are ignored."""
    if extra:
        given = input, vec1, vec2, *extra
        input, vec1, vec2, beta, alpha = in_older_form("addr", given, beta, alpha)
    layout_of("addr", input)
    if (layout_of("addr", vec1).ndim, layout_of("addr", vec2).ndim) != (1, 1):
        raise RuntimeError(
            f"addr: got shapes {list(vec1.shape)} and {list(vec2.shape)}; pass two vectors"
        )
    dtype = functools.reduce(promote_types, [x._dtype for x in (input, vec1, vec2)])
    working = dtype
    if dtype is dtypes.bool:
        working = dtypes.uint8
        if max(category_of_number("addr", x) for x in (beta, alpha)) <= dtypes.INTEGER:
            beta, alpha = bool(beta), bool(alpha)
    product = vec1.to(working).outer(vec2.to(working))
    return deliver(
        "addr", add_product("addr", input.to(working), product, beta, alpha).to(dtype), out
    )


def addbmm(
    input: Tensor,
    batch1: Tensor,
    batch2: Tensor,
    *extra: Tensor,
    beta: Number = 1,
    alpha: Number = 1,
    out: Out = None,
) -> Tensor:
    """`beta * input + alpha * bmm(batch1, batch2).sum(0)`. With `beta=0`, `input` is ignored."""
    if extra:
        given = input, batch1, batch2, *extra
        input, batch1, batch2, beta, alpha = in_older_form("addbmm", given, beta, alpha)
    if autocasting and out is None:
        input, batch1, batch2 = in_lower_precision(input, batch1, batch2)
    left, right = layout_of("addbmm", batch1).shape, layout_of("addbmm", batch2).shape
    if (len(left), len(right)) != (3, 3) or left[::2] != right[:2]:
        raise RuntimeError(
            f"addbmm: shapes {list(left)} and {list(right)} cannot be multiplied; "
            "pass (b, n, m) and (b, m, p)"
        )
    product = multiplied("addbmm", batch1.transpose(0, 1).flatten(1), batch2.flatten(0, 1))
    return deliver("addbmm", add_product("addbmm", input, product, beta, alpha), out)


def _cheapest_product(op: str, factors: Sequence[Tensor]) -> Tensor:
    """The product of matrices, of which the first and the last may be vectors."""
    if autocasting:
        factors = in_lower_precision(*factors)
    sizes = [factors[0].shape[0] if factors[0].ndim == 2 else 1]
    sizes += [x.shape[-1] for x in factors[:-1]]
    sizes += [factors[-1].shape[1] if factors[-1].ndim == 2 else 1]

    @functools.cache
    def best(start: int, stop: int) -> tuple[int, int]:
        """The fewest multiplications for these factors, and where to cut them for that."""
        ends = sizes[start] * sizes[stop]
        cuts = range(start + 1, stop)
        costs = [(best(start, n)[0] + best(n, stop)[0] + ends * sizes[n], n) for n in cuts]
        return min(costs, default=(0, start))

    def product(start: int, stop: int) -> Tensor:
        if stop - start == 1:
            return factors[start]
        cut = best(start, stop)[1]
        return multiplied(op, product(start, cut), product(cut, stop))

    # Shortest runs first, so that a long chain does not recurse deeply.
    for length in range(2, len(factors)):
        for start in range(len(factors) - length + 1):
            best(start, start + length)
    return product(0, len(factors))


def multi_dot(tensors: Sequence[Tensor], *, out: Out = None) -> Tensor:
    """The product of matrices, in the cheapest order. The first and last may be vectors."""
    op = "linalg.multi_dot"
    ndims = [layout_of(op, x).ndim for x in tensors]
    if len(ndims) < 2 or not set(ndims) <= {1, 2} or 1 in ndims[1:-1]:
        raise RuntimeError(
            f"{op}: got tensors with {ndims} dimensions; pass at least 2 matrices, of which only "
            "the first and the last may be vectors"
        )
    return deliver(op, _cheapest_product(op, tensors), out)


def chain_matmul(*matrices: Tensor, out: Out = None) -> Tensor:
    """The product of one or more matrices, in the cheapest order."""
    op = "chain_matmul"
    ndims = [layout_of(op, x).ndim for x in matrices]
    if set(ndims) != {2}:
        raise RuntimeError(f"{op}: got tensors with {ndims} dimensions; pass one or more matrices")
    product = _cheapest_product(op, matrices) if len(ndims) > 1 else matrices[0].clone()
    return deliver(op, product, out)
