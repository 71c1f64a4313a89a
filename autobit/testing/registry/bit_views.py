"""The ops that set, move and resolve the bits, and the views between complex and real."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from autobit.core import dtypes
from autobit.testing.opinfo import ALL, COMPLEX, NUMERIC, ErrorInput, Maker, OpInfo, Sample
from autobit.testing.pointwise import binary, unary

_WIDE_FLOATS = (dtypes.float32, dtypes.float64)


def _conjugate(x: np.ndarray) -> np.ndarray:
    return x.real - 1j * x.imag if np.iscomplexobj(x) else x


def _pair_samples(make: Maker) -> Iterator[Sample]:
    for shape in (3, 4, 2), (2,), (0, 2):
        yield Sample(make(shape))


def _pair_errors(make: Maker) -> Iterator[ErrorInput]:
    yield ErrorInput(Sample(make((2, 3))), RuntimeError, "last dimension of size 2")
    yield ErrorInput(Sample(make((2, 3)).t()), RuntimeError, "side by side")


def _view_as_real_errors(make: Maker) -> Iterator[ErrorInput]:
    yield ErrorInput(Sample(make(3).conj()), RuntimeError, "resolve_conj")
    yield ErrorInput(Sample(make(3).real), RuntimeError, "complex tensor")


OPINFOS = [
    unary("conj", _conjugate, view="always"),
    unary("conj_physical", _conjugate, view="maybe"),
    unary(
        "neg_view",
        np.negative,
        NUMERIC,
        view="always",
        signed_zeros=True,
        aliases=("_neg_view",),
        errors=lambda make: [ErrorInput(Sample(make.mask(3)), RuntimeError, "no negation")],
    ),
    unary("resolve_conj", lambda x: x, view="maybe", signed_zeros=True),
    unary("resolve_neg", lambda x: x, view="maybe", signed_zeros=True),
    unary("real", np.real, ALL, view="always", signed_zeros=True),
    unary(
        "imag",
        np.imag,
        COMPLEX,
        view="always",
        signed_zeros=True,
        errors=lambda make: [ErrorInput(Sample(make(3).real), RuntimeError, "no imaginary part")],
    ),
    binary(
        "complex",
        np.vectorize(complex, otypes=[complex]),
        _WIDE_FLOATS,
        scalars=False,
        mixed=False,
        signed_zeros=True,
        errors=lambda make: [ErrorInput(Sample(make(3), make(3).double()), RuntimeError, "both")],
    ),
    unary(
        "view_as_real",
        lambda z: np.stack([z.real, z.imag], -1),
        COMPLEX,
        view="always",
        refuses_bits=("conj",),
        errors=_view_as_real_errors,
    ),
    OpInfo(
        "view_as_complex",
        _pair_samples,
        lambda x: x[..., 0] + 1j * x[..., 1],
        _WIDE_FLOATS,
        view="always",
        needs_strides=True,
        errors=_pair_errors,
    ),
]
