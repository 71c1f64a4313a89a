"""The ops that set, move and resolve the bits, and the views between complex and real."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from autobit.bits import (
    bits_of_conjugate,
    bits_of_imaginary_part,
    bits_of_negation,
    bits_of_real_part,
    is_conjugated,
    is_negated,
)
from autobit.core import dtypes
from autobit.core.autocast import in_float32
from autobit.core.base import TensorBase, layout_of
from autobit.core.layout import Array, Layout, Window
from autobit.core.listeners import with_listeners
from autobit.core.modes import autocasting, current
from autobit.dispatch import ViewOp
from autobit.ir.scalar.expression import identity, make_complex
from autobit.ops.copies.conversion import clone, converted
from autobit.ops.copies.writes import Out, compute, deliver, in_place
from autobit.ops.pointwise.kind import ANY, Pointwise

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = [
    "_neg_view",
    "complex",
    "conj",
    "conj_physical",
    "conj_physical_",
    "imag",
    "is_conj",
    "is_neg",
    "neg_view",
    "real",
    "resolve_conj",
    "resolve_neg",
    "view_as_complex",
    "view_as_real",
]


def _as_pairs(x: Array) -> Array:
    return x[..., None].view(x.real.dtype)


def _from_pairs(x: Array) -> Array:
    return x.view(np.result_type(x.dtype, np.complex64))[..., 0]


def _part(x: Layout, index: int) -> Window:
    real = dtypes.FROM_NUMPY[x.dtype].to_real()
    return Window(x.replace(dtype=real._numpy), index * real.itemsize)


def _pairs(x: Layout) -> Window:
    real = _part(x, 0).layout
    return Window(real.replace(shape=(*x.shape, 2), strides=(*x.strides, real.itemsize)))


def _paired(x: Layout) -> Window:
    dtype = dtypes.FROM_NUMPY[x.dtype].to_complex()._numpy
    return Window(x.replace(dtype=dtype, shape=x.shape[:-1], strides=x.strides[:-1]))


CONJ_VIEW = ViewOp("conj", identity, lambda grad: grad.conj(), bits_of_conjugate, shape=Window)
NEG_VIEW = ViewOp("neg_view", identity, lambda grad: neg_view(grad), bits_of_negation, shape=Window)
REAL = ViewOp(
    "real",
    lambda x: x.real,
    lambda grad: grad,
    bits_of_real_part,
    shape=lambda x: _part(x, 0),
)
IMAG = ViewOp(
    "imag",
    lambda x: x.imag,
    lambda grad: COMPLEX(0.0, grad),
    bits_of_imaginary_part,
    shape=lambda x: _part(x, 1),
)
AS_REAL: ViewOp = ViewOp(
    "view_as_real",
    _as_pairs,
    lambda grad: COMPLEX(grad[..., 0], grad[..., 1]),
    shape=_pairs,
    of_any_layout=lambda x: AS_REAL(converted(x, x._dtype, None)),
)
AS_COMPLEX: ViewOp = ViewOp(
    "view_as_complex",
    _from_pairs,
    lambda grad: AS_REAL(resolve_conj(grad)),
    shape=_paired,
    of_any_layout=lambda x: AS_COMPLEX(converted(x, x._dtype, None)),
)

CONJ_PHYSICAL = Pointwise("conj_physical", np.conjugate, ANY, lambda grad: grad.conj())
COMPLEX: Pointwise = Pointwise(
    "complex",
    make_complex,
    ANY._replace(accepts="f", result="complex"),
    lambda grad: grad.real,
    lambda grad: grad.imag,
    linear="jointly",
)


def is_neg(input: Tensor) -> bool:
    """Whether the tensor reads as the negation of what it stores."""
    layout_of("is_neg", input)
    return is_negated(input._bits)


def is_conj(input: Tensor) -> bool:
    """Whether the tensor reads as the conjugate of what it stores."""
    layout_of("is_conj", input)
    return is_conjugated(input._bits)


def conj(input: Tensor) -> Tensor:
    """A view that reads as the conjugate. A real tensor is returned as it is."""
    layout_of("conj", input)
    return CONJ_VIEW(input) if input._dtype.is_complex else input


def neg_view(input: Tensor) -> Tensor:
    """A view that reads as the negation. Unlike `-input`, it follows later writes to `input`."""
    if layout_of("neg_view", input).kind == "b":
        raise RuntimeError("neg_view: a bool tensor has no negation; use ~ to invert a mask")
    return NEG_VIEW(input)


_neg_view = neg_view


def _resolved(input: Tensor) -> Tensor:
    return with_listeners("materialise", lambda: clone(input), input)


def resolve_conj(input: Tensor) -> Tensor:
    """The tensor itself if its conj bit is clear; otherwise a copy with no bits."""
    return _resolved(input) if is_conj(input) else input


def resolve_neg(input: Tensor) -> Tensor:
    """The tensor itself if its neg bit is clear; otherwise a copy with no bits."""
    return _resolved(input) if is_neg(input) else input


def conj_physical(input: Tensor, *, out: Out = None) -> Tensor:
    """The conjugate, as a copy. A real tensor is returned as it is."""
    if layout_of("conj_physical", input).kind == "c":
        return compute(CONJ_PHYSICAL, out, input)
    return deliver("conj_physical", input, out)


conj_physical_ = in_place(conj_physical)


def real(input: Tensor) -> Tensor:
    """A view of the real part. A real tensor is returned as it is."""
    return REAL(input) if layout_of("real", input).kind == "c" else input


def imag(input: Tensor) -> Tensor:
    """A view of the imaginary part. That of a conj view has the neg bit."""
    if layout_of("imag", input).kind != "c":
        raise RuntimeError(f"imag: a {input._dtype} tensor has no imaginary part; use zeros_like")
    return IMAG(input)


def complex(real: Tensor, imag: Tensor, *, out: Out = None) -> Tensor:
    """A new complex tensor with these parts."""
    kinds = layout_of("complex", real).dtype, layout_of("complex", imag).dtype
    if kinds[0] != kinds[1] or real._dtype not in (dtypes.float32, dtypes.float64):
        raise RuntimeError(
            f"complex: got {real._dtype} and {imag._dtype}; make both float32 or both float64"
        )
    return compute(COMPLEX, out, real, imag)


def view_as_real(input: Tensor) -> Tensor:
    """A real view of a complex tensor, with a last dimension for the two parts."""
    if layout_of("view_as_real", input).kind != "c":
        raise RuntimeError(f"view_as_real: got {input._dtype}; pass a complex tensor")
    if is_conjugated(input._bits):
        raise RuntimeError(
            "view_as_real: one bit cannot negate only the imaginary parts of an unresolved "
            "conjugated tensor; call resolve_conj() first"
        )
    return AS_REAL(input)


def view_as_complex(input: Tensor) -> Tensor:
    """A complex view of a real tensor whose last dimension holds the two parts side by side."""
    if autocasting:
        (input,) = in_float32(input)
    # Its check of the offset would make the stream catch up.
    if (
        (stream := current.pulse.stream)
        and isinstance(input, TensorBase)
        and stream.has_made(input)
    ):
        return stream.call(_as_complex, (input,), {})
    return _as_complex(input)


def _as_complex(input: Tensor) -> Tensor:
    layout = layout_of("view_as_complex", input)
    if input._dtype not in (dtypes.float32, dtypes.float64) or layout.shape[-1:] != (2,):
        raise RuntimeError(
            f"view_as_complex: got {input._dtype} of shape {list(layout.shape)}; "
            "pass float32 or float64 with a last dimension of size 2"
        )
    *outer, inner = input.stride()
    odd = any(stride % 2 for stride, size in zip(outer, layout.shape) if size > 1)
    if layout.size and (inner != 1 or odd or input.storage_offset() % 2):
        raise RuntimeError(
            f"view_as_complex: strides {input.stride()} at offset {input.storage_offset()} do not "
            "keep pairs side by side; pass input.clone(memory_format=autobit.contiguous_format)"
        )
    return AS_COMPLEX(input)


class Methods:
    _neg_view = neg_view
    conj = conj
    conj_physical = conj_physical
    conj_physical_ = conj_physical_
    is_conj = is_conj
    is_neg = is_neg
    neg_view = neg_view
    resolve_conj = resolve_conj
    resolve_neg = resolve_neg

    @property
    def real(self: Tensor) -> Tensor:  # type: ignore[misc]
        """A view of the real part."""
        return real(self)

    @real.setter
    def real(self: Tensor, value: Tensor | float) -> None:  # type: ignore[misc]
        real(self).copy_(value)

    @property
    def imag(self: Tensor) -> Tensor:  # type: ignore[misc]
        """A view of the imaginary part."""
        return imag(self)

    @imag.setter
    def imag(self: Tensor, value: Tensor | float) -> None:  # type: ignore[misc]
        imag(self).copy_(value)
