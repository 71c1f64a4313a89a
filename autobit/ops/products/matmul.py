"""Matrix products. One primitive multiplies stacks of matrices; the rest are views around it."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from autobit.bits import BitPolicy
from autobit.core import dtypes
from autobit.core.autocast import in_lower_precision
from autobit.core.base import Number, TensorBase, layout_of, wrap
from autobit.core.deferring import deferrable
from autobit.core.layout import Shape, elsewhere, refuse_if_too_large
from autobit.core.levels import Batch
from autobit.core.loaded_weights import widened_beside
from autobit.core.modes import autocasting
from autobit.core.promotion import category_of_number
from autobit.core.quiet import quiet
from autobit.core.shapes import broadcast
from autobit.dispatch import FusedOp, Op, Operands, Params
from autobit.fallbacks import devices, narrow_floats
from autobit.ops.copies.writes import Out, compute, deliver, in_place
from autobit.ops.creation.options import as_constant
from autobit.ops.pointwise.arithmetic import ADD
from autobit.ops.pointwise.kind import ANY, Pointwise, operator
from autobit.ops.views.dimensions import SWAP_LAST, adjoint_of
from autobit.ops.views.reshaping import VIEW, reshaped
from autobit.tape.views import as_own
from autobit.targets.numpy import matmul as kernels
from autobit.targets.numpy.plans import PLANS, remember

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = [
    "addmm",
    "addmv",
    "baddbmm",
    "bmm",
    "dot",
    "ger",
    "matmul",
    "mm",
    "mv",
    "outer",
    "vdot",
]


def _rows(x: Tensor) -> Tensor:
    """All leading dimensions as one."""
    shape = x._layout.shape
    return x if len(shape) == 2 else reshaped(x, (math.prod(shape[:-1]), shape[-1]))


def _right_adjoint(grad: Tensor, a: Tensor, b_shape: Shape) -> Tensor:
    if len(b_shape) == 2 < a._layout.ndim:
        # One product sums over the batch too.
        return MATMUL(adjoint_of(_rows(a)), _rows(grad))
    return MATMUL(adjoint_of(a), grad)


class _Matmul(Op):
    def _plan(self, a: Tensor, b: Tensor) -> kernels.Product:
        key = self, a._layout, b._layout
        return PLANS.get(key) or remember(key, self._new_plan(a, b))

    def _new_plan(self, a: Tensor, b: Tensor) -> kernels.Product:
        plan = kernels.Product(a._layout, b._layout)
        if a._dtype._is_narrow:
            kernel = functools.partial(self.kernel, bits=(a._bits, b._bits))
            plan.fresh = lambda *arrays: narrow_floats.run(kernel, arrays, {})  # type: ignore[method-assign]
        return plan

    def execute(self, operands: Operands, params: Params) -> Any:
        a, b = operands
        if elsewhere and devices.is_off_the_cpu(operands):
            return devices.results(self, operands, params)
        try:
            plan = self._plan(a, b)
            return wrap(quiet().run(plan.fresh, a._array, b._array), 0, None, plan.output)
        except (MemoryError, ValueError) as error:
            refuse_if_too_large(self.name, error)
            raise


def _batch_product(level: Batch, op: Op, operands: Operands, params: Params) -> Tensor:
    ndim = max([x._layout.ndim for x in operands])
    a, b = [level.aligned(x, ndim) for x in operands]
    if a._layout.shape[-1] == 1:
        return (a * b).contiguous()
    if a._layout.ndim == 2 and b._layout.shape[-1] == 1:
        # The vectors become the rows of one matrix.
        return op(b.mT, a.mT).mT
    return op(a, b)


MATMUL: Op = _Matmul(
    "matmul",
    kernels.product,
    [lambda grad, b: MATMUL(grad, adjoint_of(b)), _right_adjoint],
    bits=BitPolicy.NATIVE,
    shape=kernels.product_layout,
    can_fail=False,
    linear="each",
    batching=_batch_product,
    lowering="products.matmul",
    takes_narrow_floats=False,
)

# Where beta is zero the addend is left out, so that its NaNs do not spread.
SCALED_SUM = Pointwise(
    "scaled_sum",
    lambda x, y, beta, alpha: np.where(beta == 0, 0, beta * x) + alpha * y,
    ANY,
    lambda beta: beta,
    lambda alpha: alpha,
    None,
    None,
)


def _linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if bias is not None and x._dtype._is_narrow:
        # The bias joins the product before it is rounded.
        return _linear(x.float(), weight.float(), bias.float()).to(x._dtype)
    product = MATMUL(x, SWAP_LAST(weight))
    return product if bias is None else compute(ADD, product, product, bias)


LINEAR = FusedOp(
    "linear",
    _linear,
    [
        lambda grad, weight: MATMUL(grad, weight.conj()),
        lambda grad, x: MATMUL(SWAP_LAST(_rows(grad)), _rows(x).conj()),
        lambda grad: grad,
    ],
)


def in_one_dtype(op: str, *operands: Tensor) -> Sequence[Tensor]:
    """The factors of a product. Real ones join a complex one of their precision."""
    for x in operands:
        if not isinstance(x, TensorBase) or x._dtype is not operands[0]._dtype:
            return _joined(op, widened_beside(*operands))
    if operands[0]._dtype is dtypes.bool:
        raise RuntimeError(f"{op}: got bool tensors; convert them with .float() or .long()")
    return operands


def _joined(op: str, operands: Sequence[Tensor]) -> Sequence[Tensor]:
    for operand in operands:
        layout_of(op, operand)
    found = list(dict.fromkeys(x._dtype for x in operands))
    if len({dtype.to_real() for dtype in found}) > 1:
        raise RuntimeError(
            f"{op}: expected operands of the same dtype, got {' and '.join(map(str, found))}; "
            "convert one with .to(dtype)"
        )
    return operands if len(found) == 1 else [x.to(found[0].to_complex()) for x in operands]


def _mismatch(op: str, a: Tensor, b: Tensor, remedy: str) -> RuntimeError:
    return RuntimeError(
        f"{op}: shapes {list(a.shape)} and {list(b.shape)} cannot be multiplied; {remedy}"
    )


def multiplied(op: str, a: Tensor, b: Tensor, ndims: Shape | None = None) -> Tensor:
    """`a @ b`. With `ndims`, the operands have that many dimensions and do not broadcast."""
    is_pair = isinstance(a, TensorBase) and isinstance(b, TensorBase)
    if not is_pair or a._dtype is not b._dtype or a._dtype is dtypes.bool:
        a, b = in_one_dtype(op, a, b)
    left, right = a._layout.shape, b._layout.shape
    if len(left) == len(right) == 2 and left[1] == right[0] and ndims in (None, (2, 2)):
        return MATMUL(a, b)
    if ndims and ((len(left), len(right)) != ndims or left[:-2] != right[:-2]):
        batch = " and one batch size" * (ndims[0] == 3)
        raise _mismatch(
            op, a, b, f"pass {ndims[0]} and {ndims[1]} dimensions{batch}, or use matmul"
        )
    if not left or not right:
        raise _mismatch(op, a, b, "both need a dimension, so use * for a scalar")
    inner = right[-2] if len(right) > 1 else right[0]
    if left[-1] != inner:
        raise _mismatch(op, a, b, f"the inner sizes {left[-1]} and {inner} must be equal")
    if len(left) > 2 < len(right) and left[:-2] != right[:-2]:
        broadcast(op, (left[:-2], right[:-2]))
    if len(left) > 1 and len(right) > 1:
        return MATMUL(a, b)
    product = MATMUL(
        a if len(left) > 1 else VIEW(a, shape=(1, inner)),
        b if len(right) > 1 else VIEW(b, shape=(inner, 1)),
    )
    shape = product._layout.shape[:-2] + left[-2:-1] + (right[-1:] if len(right) > 1 else ())
    return as_own(VIEW(product, shape=shape))


@deferrable
def matmul(input: Tensor, other: Tensor, *, out: Out = None) -> Tensor:
    """The matrix product. A vector counts as a row or column, and batch dimensions broadcast."""
    if autocasting and out is None:
        input, other = in_lower_precision(input, other)
    product = multiplied("matmul", input, other)
    return product if out is None else deliver("matmul", product, out)


@deferrable
def mm(input: Tensor, mat2: Tensor, *, out: Out = None) -> Tensor:
    """The product of two matrices."""
    if autocasting and out is None:
        input, mat2 = in_lower_precision(input, mat2)
    return deliver("mm", multiplied("mm", input, mat2, (2, 2)), out)


@deferrable
def bmm(input: Tensor, mat2: Tensor, *, out: Out = None) -> Tensor:
    """The products of two equally long stacks of matrices."""
    if autocasting and out is None:
        input, mat2 = in_lower_precision(input, mat2)
    return deliver("bmm", multiplied("bmm", input, mat2, (3, 3)), out)


@deferrable
def mv(input: Tensor, vec: Tensor, *, out: Out = None) -> Tensor:
    """The product of a matrix and a vector."""
    return deliver("mv", multiplied("mv", input, vec, (2, 1)), out)


@deferrable
def dot(input: Tensor, tensor: Tensor, *, out: Out = None) -> Tensor:
    """The sum of the products of two vectors' elements. Neither is conjugated."""
    return deliver("dot", multiplied("dot", input, tensor, (1, 1)), out)


@deferrable
def vdot(input: Tensor, other: Tensor, *, out: Out = None) -> Tensor:
    """The inner product of two vectors, with the first one conjugated."""
    layout_of("vdot", input)
    return deliver("vdot", multiplied("vdot", input.conj(), other, (1, 1)), out)


@deferrable
def outer(input: Tensor, vec2: Tensor, *, out: Out = None) -> Tensor:
    """The matrix of all products of two vectors' elements."""
    if (layout_of("outer", input).ndim, layout_of("outer", vec2).ndim) != (1, 1):
        raise _mismatch("outer", input, vec2, "pass two vectors")
    return input.unsqueeze(1).mul(vec2, out=out)


ger = outer


def add_product(op: str, input: Tensor, product: Tensor, beta: Number, alpha: Number) -> Tensor:
    """`beta * input + alpha * product`, in the shape of the product."""
    product, input = in_one_dtype(op, product, input)
    beta, alpha = as_constant(op, "beta", beta), as_constant(op, "alpha", alpha)
    shape = product._layout.shape
    if broadcast(op, (input._layout.shape, shape)) != shape:
        raise RuntimeError(
            f"{op}: the input of shape {list(input.shape)} does not broadcast to the product's "
            f"shape {list(shape)}; reshape it"
        )
    if product._dtype._category == dtypes.INTEGER:
        # As in PyTorch, the factors take the tensors' dtype.
        beta, alpha = (int(x) if isinstance(x, float) else x for x in (beta, alpha))
    if max(category_of_number(op, beta), category_of_number(op, alpha)) > product._dtype._category:
        raise RuntimeError(
            f"{op}: beta={beta} and alpha={alpha} do not fit {product._dtype}; convert the tensors"
        )
    if beta == alpha == 1:
        return ADD(product, input)
    return SCALED_SUM(input, product, beta, alpha).contiguous()


def in_older_form(op: str, given: tuple[Any, ...], beta: Number, alpha: Number) -> tuple[Any, ...]:
    """The three tensors, `beta` and `alpha` of a call that has the factors before the last two.

    That is `op(beta, input, [alpha,] a, b)`, or `input.op(beta, [alpha,] a, b)`.
    """
    if len(given) > 5 or beta != 1 or alpha != 1:
        raise TypeError(f"{op}: got too many arguments; pass beta and alpha once, by keyword")
    input, beta, *alphas, a, b = given
    if not isinstance(input, TensorBase) or (
        isinstance(beta, TensorBase) and not input._layout.ndim
    ):
        input, beta = beta, input
    return input, a, b, beta, alphas[0] if alphas else 1


@deferrable
def addmm(
    input: Tensor,
    mat1: Tensor,
    mat2: Tensor,
    *extra: Tensor,
    beta: Number = 1,
    alpha: Number = 1,
    out: Out = None,
) -> Tensor:
    """`beta * input + alpha * (mat1 @ mat2)`. With `beta=0`, NaNs in `input` are ignored."""
    if extra:
        given = input, mat1, mat2, *extra
        input, mat1, mat2, beta, alpha = in_older_form("addmm", given, beta, alpha)
    if autocasting and out is None:
        input, mat1, mat2 = in_lower_precision(input, mat1, mat2)
    product = multiplied("addmm", mat1, mat2, (2, 2))
    return deliver("addmm", add_product("addmm", input, product, beta, alpha), out)


def addmv(
    input: Tensor,
    mat: Tensor,
    vec: Tensor,
    *extra: Tensor,
    beta: Number = 1,
    alpha: Number = 1,
    out: Out = None,
) -> Tensor:
    """`beta * input + alpha * (mat @ vec)`. With `beta=0`, NaNs in `input` are ignored."""
    if extra:
        given = input, mat, vec, *extra
        input, mat, vec, beta, alpha = in_older_form("addmv", given, beta, alpha)
    product = multiplied("addmv", mat, vec, (2, 1))
    return deliver("addmv", add_product("addmv", input, product, beta, alpha), out)


@deferrable
def baddbmm(
    input: Tensor,
    batch1: Tensor,
    batch2: Tensor,
    *extra: Tensor,
    beta: Number = 1,
    alpha: Number = 1,
    out: Out = None,
) -> Tensor:
    """`beta * input + alpha * bmm(batch1, batch2)`. With `beta=0`, NaNs in `input` are ignored."""
    if extra:
        given = input, batch1, batch2, *extra
        input, batch1, batch2, beta, alpha = in_older_form("baddbmm", given, beta, alpha)
    if autocasting and out is None:
        input, batch1, batch2 = in_lower_precision(input, batch1, batch2)
    product = multiplied("baddbmm", batch1, batch2, (3, 3))
    return deliver("baddbmm", add_product("baddbmm", input, product, beta, alpha), out)


@deferrable
def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input @ weight.T + bias`."""
    if autocasting:
        input, weight, bias = in_lower_precision(input, weight, bias)
    if bias is None:
        input, weight = in_one_dtype("linear", input, weight)
    else:
        input, weight, bias = in_one_dtype("linear", input, weight, bias)
    shape, weights = input._layout.shape, weight._layout.shape
    if len(weights) not in (1, 2) or shape[-1:] != weights[-1:]:
        raise RuntimeError(
            f"linear: shapes {list(shape)} of the input and {list(weights)} of the weight cannot "
            "be multiplied; the weight is (out_features, in_features), and the input ends in "
            "in_features"
        )
    if len(shape) > 1 and len(weights) == 2 and (bias is None or bias._layout.shape == weights[:1]):
        return LINEAR(input, weight, bias)
    if bias is not None and input._dtype._is_narrow:
        product = multiplied("linear", input.float(), weight.float().t())
        return add_product("linear", bias.float(), product, 1, 1).to(input._dtype)
    product = multiplied("linear", input, weight.t())
    return product if bias is None else add_product("linear", bias, product, 1, 1)


class Methods:
    addmm = addmm
    addmm_ = in_place(addmm)
    addmv = addmv
    addmv_ = in_place(addmv)
    baddbmm = baddbmm
    baddbmm_ = in_place(baddbmm)
    bmm = bmm
    dot = dot
    ger = ger
    matmul = matmul
    mm = mm
    mv = mv
    outer = outer
    vdot = vdot

    __matmul__ = operator(matmul)
    __rmatmul__ = operator(matmul, reflected=True)
