"""`einsum` and its relatives: any contraction, as views around matrix products."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from autobit.core.autocast import in_lower_precision
from autobit.core.base import TensorBase, layout_of
from autobit.core.deferring import deferrable
from autobit.core.modes import autocasting
from autobit.core.shapes import as_int, as_ints, wrap_dims
from autobit.linalg.equations import Labels, equation_of, plan
from autobit.linalg.matrices import fresh
from autobit.ops.copies.writes import Out, deliver
from autobit.ops.products.matmul import MATMUL, in_one_dtype
from autobit.ops.views.dimensions import PERMUTE
from autobit.ops.views.reshaping import reshaped
from autobit.tape.views import as_own

if TYPE_CHECKING:
    from autobit.tensor import Tensor

Term = tuple["Tensor", Labels]


def _arranged(term: Term, order: Labels) -> Tensor:
    x, labels = term
    return x if order == labels else PERMUTE(x, dims=tuple(map(labels.index, order)))


def _grouped(term: Term, groups: Sequence[Labels]) -> Tensor:
    """The tensor with one dimension for each group of labels."""
    sizes = dict(zip(term[1], term[0]._layout.shape))
    x = _arranged(term, "".join(groups))
    shape = tuple([math.prod([sizes[label] for label in group]) for group in groups])
    return x if shape == x._layout.shape else reshaped(x, shape)


def _without_repeats(x: Tensor, labels: Labels) -> Term:
    for label in dict.fromkeys(labels):
        while (first := labels.index(label)) != (last := labels.rindex(label)):
            x = x.diagonal(0, first, last)
            labels = labels[:first] + labels[first + 1 : last] + labels[last + 1 :] + label
    return x, labels


def _summed(term: Term, kept: Labels, *, widen: bool = False) -> Term:
    x, labels = term
    dims = [dim for dim, label in enumerate(labels) if label not in kept]
    if not dims:
        return term
    total = x.sum(dims, dtype=None if widen else x._dtype)
    return total, "".join([label for label in labels if label in kept])


def _contract(op: str, first: Term, second: Term, kept: Labels) -> Term:
    """The product of two terms without repeated labels, summed over all that is not `kept`."""
    first, second = _summed(first, kept + second[1]), _summed(second, kept + first[1])
    (a, left), (b, right) = first, second
    a_sizes, b_sizes = dict(zip(left, a._layout.shape)), dict(zip(right, b._layout.shape))
    batch = "".join([label for label in left if label in right and label in kept])
    inner = "".join([label for label in left if label not in kept])
    rows = "".join([label for label in left if label not in right])
    columns = "".join([label for label in right if label not in left])
    if stretched := {label for label in inner if a_sizes[label] != b_sizes[label]}:
        # One side is constant along these, so each side can be summed alone.
        rest = "".join(set(left + right) - stretched)
        return _contract(op, _summed(first, rest), _summed(second, rest), kept)
    labels = batch + rows + columns
    if not inner:
        a = _grouped(first, [*batch, *rows, *[""] * len(columns)])
        return a * _grouped(second, [*batch, *[""] * len(rows), *columns]), labels
    a, b = _grouped(first, [*batch, rows, inner]), _grouped(second, [*batch, inner, columns])
    if autocasting:
        a, b = in_lower_precision(a, b)
    product = MATMUL(*in_one_dtype(op, a, b))
    sizes = a_sizes | b_sizes
    shape = (*product._layout.shape[:-2], *[sizes[label] for label in rows + columns])
    return product if shape == product._layout.shape else reshaped(product, shape), labels


@deferrable
def einsum(*args: Any) -> Tensor:
    """Multiply tensors and sum over the indices that an equation such as "bij,bjk->bik" drops.

    An index repeated within an operand takes a diagonal, "..." stands for any further dimensions,
    and sizes of 1 broadcast. Without "->", the result has the indices that occur once, in
    alphabetical order. `einsum(a, [0, 1], b, [1, 2], [0, 2])` names the indices by number.
    """
    equation, operands = equation_of(args)
    inputs, output, path = plan(equation, tuple([layout_of("einsum", x).shape for x in operands]))
    terms = [
        (x, labels) if len(set(labels)) == len(labels) else _without_repeats(x, labels)
        for x, labels in zip(operands, inputs)
    ]
    if len(terms) == 1:
        result = _arranged(_summed(terms[0], output, widen=True), output)
        return result.view(result.shape) if result is operands[0] else result
    for step in path:
        product, *factors = reversed([terms.pop(place) for place in sorted(step, reverse=True)])
        while factors:
            factor = factors.pop(0)
            kept = output + "".join([labels for _, labels in terms + factors])
            product = _contract("einsum", product, factor, kept)
        terms.append(product)
    return as_own(_arranged(terms[0], output))


def _paired_dims(dims: Any, a_ndim: int, b_ndim: int) -> Sequence[Sequence[int]]:
    if isinstance(dims, TensorBase):
        dims = dims.item() if dims._layout.size == 1 else dims.tolist()  # type: ignore[attr-defined]
    if isinstance(dims, (tuple, list)):
        if len(dims) != 2:
            raise RuntimeError(f"tensordot: dims is {dims}; pass a count, or two lists")
        return [as_ints("tensordot", [side]) for side in dims]
    count = as_int("tensordot", "dims", dims)
    if not 0 <= count <= min(a_ndim, b_ndim):
        raise RuntimeError(f"tensordot: dims is {count}; pass 0 to {min(a_ndim, b_ndim)}")
    return range(a_ndim - count, a_ndim), range(count)


def _dot_along(
    op: str, a: Tensor, b: Tensor, a_dims: Sequence[int], b_dims: Sequence[int]
) -> Tensor:
    if autocasting:
        a, b = in_lower_precision(a, b)
    a, b = in_one_dtype(op, a, b)
    a_dims, b_dims = wrap_dims(op, a_dims, a.ndim), wrap_dims(op, b_dims, b.ndim)
    a_sizes, b_sizes = [a.size(dim) for dim in a_dims], [b.size(dim) for dim in b_dims]
    fit = all(m == n or (1 in (m, n) and op != "inner") for m, n in zip(a_sizes, b_sizes))
    if not fit or len(a_sizes) != len(b_sizes):
        raise RuntimeError(
            f"{op}: the contracted dimensions have sizes {a_sizes} and {b_sizes}; make them match"
        )
    partners = dict(zip(b_dims, a_dims))
    left = "".join(map(chr, range(a.ndim)))
    right = "".join([chr(partners.get(dim, a.ndim + dim)) for dim in range(b.ndim)])
    return fresh(_contract(op, (a, left), (b, right), "".join(set(left) ^ set(right)))[0])


@deferrable
def tensordot(a: Tensor, b: Tensor, dims: Any = 2, out: Out = None) -> Tensor:
    """Contract the last `dims` dimensions of `a` with the first of `b`, or two lists of them."""
    paired = _paired_dims(dims, layout_of("tensordot", a).ndim, layout_of("tensordot", b).ndim)
    return deliver("tensordot", _dot_along("tensordot", a, b, *paired), out)


def inner(input: Tensor, other: Tensor, *, out: Out = None) -> Tensor:
    """Contract the last dimensions of two tensors. Neither is conjugated; a 0-dim one scales."""
    if 0 in (layout_of("inner", input).ndim, layout_of("inner", other).ndim):
        return deliver("inner", input * other, out)
    return deliver("inner", _dot_along("inner", input, other, [-1], [-1]), out)
