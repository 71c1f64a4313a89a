"""Functions of square matrices: powers and the exponential."""

from __future__ import annotations

from typing import TYPE_CHECKING

from autobit.core.autocast import in_lower_precision
from autobit.core.modes import autocasting
from autobit.core.shapes import as_int
from autobit.dispatch import Op
from autobit.linalg.matrices import check_matrices, check_stack, identity_like
from autobit.linalg.solving import inverted
from autobit.ops.copies.joining import cat
from autobit.ops.copies.writes import Out, deliver
from autobit.ops.pointwise.selection import WHERE
from autobit.ops.products.matmul import multiplied
from autobit.ops.reductions.sums import narrowed, widened
from autobit.ops.shape_rules import row_major
from autobit.targets.numpy import lapack

if TYPE_CHECKING:
    from autobit.tensor import Tensor


def _exp_rule(grad: Tensor, a: Tensor) -> Tensor:
    """The derivative along E is the upper right block of the exponential of [[A, E], [0, A]]."""
    size = a.shape[-1]
    if not size:
        return grad
    # It is linear in E, and a large E would only cost squarings and accuracy.
    scale = grad.detach().abs().amax((-2, -1), keepdim=True)
    scale = WHERE(scale > 1, scale, 1)
    blocks = cat([cat([a.mH, grad / scale], -1), cat([a.new_zeros(a.shape), a.mH], -1)], -2)
    return MATRIX_EXP(blocks)[..., :size, size:] * scale


MATRIX_EXP: Op = Op("matrix_exp", lapack.matrix_exp, [_exp_rule], shape=row_major, core_dims=2)


def matrix_exp(input: Tensor) -> Tensor:
    """The exponential of each matrix, the sum of `matrix_power(input, k) / k!`."""
    check_stack("linalg.matrix_exp", input, square=True)
    wide = widened(input)
    check_matrices("linalg.matrix_exp", wide)
    return narrowed(MATRIX_EXP(wide), input)


def matrix_power(input: Tensor, n: int, *, out: Out = None) -> Tensor:
    """The product of `n` copies of each matrix, or of `-n` copies of its inverse."""
    op = "linalg.matrix_power"
    check_stack(op, input, square=True)
    n, base = as_int(op, "n", n), input
    if n == 0:
        # Choosing keeps the result on the tape, with a gradient of zero.
        return deliver(op, WHERE(input.new_ones(()).bool(), identity_like(input), input), out)
    if n < 0:
        check_matrices(op, input)
        n, base = -n, inverted(input, op)
    if autocasting and n > 1:
        (base,) = in_lower_precision(base)
    power = base
    for digit in f"{n:b}"[1:]:
        power = multiplied(op, power, power)
        if digit == "1":
            power = multiplied(op, power, base)
    return deliver(op, input.clone() if power is input else power, out)
