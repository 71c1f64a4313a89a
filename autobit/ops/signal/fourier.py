"""The three Fourier primitives, and the one transform that all of `autobit.fft` is made of."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from autobit.core import dtypes
from autobit.core.autocast import in_float32
from autobit.core.base import layout_of
from autobit.core.layout import Layout, Shape
from autobit.core.modes import autocasting
from autobit.core.shapes import Dims, as_ints, with_size, wrap_dims
from autobit.dispatch import Op
from autobit.ops.views.dimensions import SLICE, embedded, narrow
from autobit.targets.numpy import fft

if TYPE_CHECKING:
    from autobit.tensor import Tensor

_FORWARD_SHRINK = {None: 0, "backward": 0, "ortho": 1, "forward": 2}


def _scale_paired_bins(spectrum: Tensor, dim: int, length: int, factor: float) -> Tensor:
    """Scale, in place, the bins of a half spectrum that also stand for a negative frequency."""
    narrow(spectrum, dim, 1, (length - 1) // 2).mul_(factor)
    return spectrum


def _r2c_adjoint(grad: Tensor, x_shape: Shape, dims: Shape, shrink: int) -> Tensor:
    length = x_shape[dims[-1]]
    halved = _scale_paired_bins(grad.clone(), dims[-1], length, 0.5)
    return C2R(halved, dims=dims, length=length, shrink=shrink)


def _c2r_adjoint(grad: Tensor, dims: Shape, length: int, shrink: int) -> Tensor:
    return _scale_paired_bins(R2C(grad, dims=dims, shrink=shrink), dims[-1], length, 2.0)


def _c2c_layout(x: Layout, **params: Any) -> Layout:
    return Layout.dense(dtypes.FROM_NUMPY[x.dtype].to_complex()._numpy, x.shape)


def _r2c_layout(x: Layout, *, dims: Shape, shrink: int) -> Layout:
    shape = with_size(x.shape, dims[-1], x.shape[dims[-1]] // 2 + 1)
    return Layout.dense(dtypes.FROM_NUMPY[x.dtype].to_complex()._numpy, shape)


def _c2r_layout(x: Layout, *, dims: Shape, length: int, shrink: int) -> Layout:
    shape = with_size(x.shape, dims[-1], length)
    return Layout.dense(dtypes.FROM_NUMPY[x.dtype].to_real()._numpy, shape)


C2C: Op = Op(
    "fft_c2c",
    fft.complex_to_complex,
    [lambda grad, dims, inverse, shrink: C2C(grad, dims=dims, inverse=not inverse, shrink=shrink)],
    shape=_c2c_layout,
    can_fail=False,
    linear="first",
    dim_params=("dims",),
    lowering="fourier.complex_to_complex",
    library="complex_to_complex",
)
R2C: Op = Op(
    "fft_r2c",
    fft.real_to_complex,
    [_r2c_adjoint],
    shape=_r2c_layout,
    can_fail=False,
    linear="first",
    dim_params=("dims",),
    lowering="fourier.real_to_complex",
    library="real_to_complex",
)
C2R: Op = Op(
    "fft_c2r",
    fft.complex_to_real,
    [_c2r_adjoint],
    shape=_c2r_layout,
    can_fail=False,
    linear="first",
    dim_params=("dims",),
    lowering="fourier.complex_to_real",
    library="complex_to_real",
)


def _resized(input: Tensor, dims: Shape, sizes: Sequence[int]) -> Tensor:
    """`input` cut, or padded with zeros, at the end of each of `dims`."""
    old, wanted = input._layout.shape, dict(zip(dims, sizes))
    new = tuple(wanted.get(dim, size) for dim, size in enumerate(old))
    if new == old:
        return input
    kept = tuple(map(min, old, new))
    key = (*map(slice, kept), ...)
    cut = input if kept == old else SLICE(input, key=key)
    return cut if kept == new else embedded(cut, new, SLICE, key=key)


class Transform(NamedTuple):
    """A kind of transform. `real` names the side, if any, that is real and not a half spectrum."""

    inverse: bool
    real: str | None = None

    def __call__(
        self, op: str, input: Tensor, sizes: Dims | None, dim: Dims | None, norm: str | None
    ) -> Tensor:
        dims, lengths = self._signal(op, layout_of(op, input).shape, sizes, dim)
        if norm not in tuple(_FORWARD_SHRINK):
            raise RuntimeError(f'{op}: norm is {norm!r}; pass "backward", "forward" or "ortho"')
        shrink = 2 - _FORWARD_SHRINK[norm] if self.inverse else _FORWARD_SHRINK[norm]
        input = self._promoted(op, input)
        if self.real == "output":
            half = _resized(input, dims, (*lengths[:-1], lengths[-1] // 2 + 1))
            half = half if self.inverse else half.conj()
            return C2R(half, dims=dims, length=lengths[-1], shrink=shrink)
        input = _resized(input, dims, lengths)
        if self.real == "input":
            half = R2C(input, dims=dims, shrink=shrink)
            return half.conj_physical() if self.inverse else half
        if not dims:
            return input.to(input._dtype.to_complex(), copy=True)
        return C2C(input, dims=dims, inverse=self.inverse, shrink=shrink)

    def _signal(
        self, op: str, shape: Shape, sizes: Dims | None, dim: Dims | None
    ) -> tuple[Shape, list[int]]:
        """The dimensions to transform, and the signal's length along each."""
        given = None if sizes is None else as_ints(op, (sizes,))
        count = len(shape if given is None else given)
        if dim is None and count > len(shape):
            raise RuntimeError(f"{op}: got {count} sizes for shape {list(shape)}; pass fewer")
        dims = wrap_dims(op, range(-count, 0) if dim is None else dim, len(shape))
        if dims and not shape:
            raise IndexError(f"{op}: a 0-dim tensor has no dimension to transform; unsqueeze it")
        if self.real and not dims:
            raise RuntimeError(f"{op}: there is nothing to transform; name at least one dimension")
        if given is not None and len(given) != len(dims):
            raise RuntimeError(f"{op}: got sizes {sizes} for dimensions {dim}; pass one for each")
        own = [shape[dim] for dim in dims]
        if self.real == "output":
            own[-1] = 2 * (own[-1] - 1)
        lengths = own if given is None else [m if n == -1 else n for n, m in zip(given, own)]
        if min(lengths, default=1) < 1:
            raise RuntimeError(
                f"{op}: invalid number of data points {lengths} for shape {list(shape)}; "
                "each length must be at least 1"
            )
        return dims, lengths

    def _promoted(self, op: str, input: Tensor) -> Tensor:
        if not dtypes.is_inexact(input._dtype):
            input = input.to(dtypes.get_default_dtype())
        if autocasting:
            (input,) = in_float32(input)
        if input._dtype._is_narrow:
            raise RuntimeError(f"{op}: {input._dtype} has no complex partner; call .float() first")
        if self.real == "input" and input._dtype.is_complex:
            raise RuntimeError(f"{op}: expects a real input, got {input._dtype}; use fft or fftn")
        return input
