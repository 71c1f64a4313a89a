"""Fill a tensor with starting values. Nothing here is recorded on the tape.

Each part of a complex value gets the whole of a uniform range, but half of a normal's variance.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from typing import Any

from autobit.core import dtypes
from autobit.core.base import Number, layout_of
from autobit.core.device import CPU
from autobit.core.grad_mode import no_grad
from autobit.core.loading import load_module
from autobit.ops.random.from_shapes import randperm
from autobit.ops.random.generator import Generator, follows_pytorch
from autobit.ops.reductions.sums import widened
from autobit.tensor import Tensor

__all__ = [
    "calculate_gain",
    "constant_",
    "dirac_",
    "eye_",
    "kaiming_normal_",
    "kaiming_uniform_",
    "normal_",
    "ones_",
    "orthogonal_",
    "sparse_",
    "trunc_normal_",
    "uniform_",
    "xavier_normal_",
    "xavier_uniform_",
    "zeros_",
]

_CONVOLUTIONS = [f"{kind}{n}d" for kind in ("conv", "conv_transpose") for n in (1, 2, 3)]
_GAINS = {
    **dict.fromkeys(["linear", "sigmoid", *_CONVOLUTIONS], 1.0),
    "tanh": 5 / 3,
    "relu": math.sqrt(2),
    "selu": 3 / 4,
}
_MOST_ROUNDS = 1000


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor on the weights that makes up for an activation. `param` is leaky_relu's slope."""
    if nonlinearity == "leaky_relu":
        slope = 0.01 if param is None else param
        if isinstance(slope, bool) or not isinstance(slope, (int, float)):
            raise ValueError(f"calculate_gain: the negative slope is {param!r}; pass a number")
        return math.sqrt(2 / (1 + slope**2))
    if nonlinearity not in _GAINS:
        raise ValueError(
            f"calculate_gain: nonlinearity is {nonlinearity!r}; "
            f"pass one of {[*_GAINS, 'leaky_relu']}"
        )
    return _GAINS[nonlinearity]


@no_grad()
def uniform_(
    tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Draw from the uniform distribution on [a, b)."""
    layout_of("uniform_", tensor)
    return tensor.uniform_(a, b, generator=generator)


@no_grad()
def normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Draw from a normal distribution."""
    layout_of("normal_", tensor)
    return tensor.normal_(mean, std, generator=generator)


@no_grad()
def constant_(tensor: Tensor, val: Number) -> Tensor:
    """Fill with `val`."""
    layout_of("constant_", tensor)
    return tensor.fill_(val)


def ones_(tensor: Tensor) -> Tensor:
    """Fill with ones."""
    return constant_(tensor, 1)


def zeros_(tensor: Tensor) -> Tensor:
    """Fill with zeros."""
    return constant_(tensor, 0)


@no_grad()
def eye_(tensor: Tensor) -> Tensor:
    """Fill a matrix with ones on the diagonal and zeros elsewhere."""
    if layout_of("eye_", tensor).ndim != 2:
        raise ValueError(f"eye_: the tensor has shape {list(tensor.shape)}; pass a matrix")
    tensor.zero_().diagonal().fill_(1)
    return tensor


@no_grad()
def dirac_(tensor: Tensor, groups: int = 1) -> Tensor:
    """Fill a convolution's weight so that it passes as many channels through as it can."""
    shape = layout_of("dirac_", tensor).shape
    if len(shape) not in (3, 4, 5) or shape[0] % groups:
        raise ValueError(
            f"dirac_: the tensor has shape {list(shape)}; pass 3 to 5 dimensions, "
            f"of which groups={groups} divides the first"
        )
    centre = tensor.zero_()[(..., *(size // 2 for size in shape[2:]))]
    for group in centre.chunk(groups):
        eye_(group)
    return tensor


@no_grad()
def orthogonal_(tensor: Tensor, gain: float = 1, generator: Generator | None = None) -> Tensor:
    """Draw `gain` times a matrix with orthonormal rows or columns, unitary if it is complex.

    All dimensions after the first count as columns.
    """
    if layout_of("orthogonal_", tensor).ndim < 2:
        raise ValueError(
            f"orthogonal_: the tensor has shape {list(tensor.shape)}; pass 2 or more dimensions"
        )
    if not tensor.numel():
        return tensor
    drawn = widened(tensor.new_empty(tensor.shape).normal_(generator=generator)).flatten(1)
    wide = drawn.shape[0] < drawn.shape[1]
    q, r = load_module("autobit.linalg").qr(drawn.T if wide else drawn)
    # Without the phases of R's diagonal, Q would not be uniformly distributed.
    q = q * (r.diagonal().sgn() * gain)
    return tensor.copy_((q.T if wide else q).reshape(tensor.shape))


@no_grad()
def sparse_(
    tensor: Tensor, sparsity: float, std: float = 0.01, generator: Generator | None = None
) -> Tensor:
    """Draw a matrix normally, and zero the share `sparsity` of each column."""
    if layout_of("sparse_", tensor).ndim != 2:
        raise ValueError(f"sparse_: the tensor has shape {list(tensor.shape)}; pass a matrix")
    rows = len(normal_(tensor, 0, std, generator))
    for column in tensor.unbind(1):
        order = randperm(rows, generator=generator, device=tensor.device)
        column[order[: math.ceil(sparsity * rows)]] = 0
    return tensor


def _fill_by_rejection(
    tensor: Tensor, mean: float, std: float, a: float, b: float, generator: Generator | None
) -> bool:
    """PyTorch's way to cut a normal off. It gives up on a range that is seldom hit."""
    low, high = (math.erfc((mean - x) / std / math.sqrt(2)) / 2 for x in (a, b))
    proposes_normals, peak = high - low > 0.3, (min(max(mean, a), b) - mean) / std
    if not (proposes_normals or math.isfinite(b - a)):
        return False

    def refill(proposal: Tensor) -> Tensor:
        """It returns where the proposal is refused."""
        if proposes_normals:
            proposal.normal_(mean, std, generator=generator)
            return (proposal < a) | (proposal > b)
        proposal.uniform_(a, b, generator=generator)
        heights = proposal.clone().uniform_(generator=generator).log()
        return heights > ((proposal - mean) / std).square() * -0.5 + peak**2 / 2

    # Normal numbers depend on the gaps of their target, and are never given up on.
    missing = refill(drawn := tensor if proposes_normals else tensor.clone())
    for _ in range(_MOST_ROUNDS):
        if not missing.any():
            tensor.copy_(drawn)
            return True
        is_refused = refill(proposal := drawn.clone())
        drawn.copy_(proposal.where(missing, drawn))
        missing &= is_refused
    return False


@no_grad()
def trunc_normal_(
    tensor: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: Generator | None = None,
) -> Tensor:
    """Draw from a normal distribution cut off outside [a, b]; each complex part by itself."""
    layout_of("trunc_normal_", tensor)
    if not (a <= b and std > 0):
        raise ValueError(f"trunc_normal_: got a={a}, b={b} and std={std}; pass a <= b and std > 0")
    is_pytorchs = follows_pytorch("trunc_normal_", generator) and tensor.is_floating_point()
    if (
        is_pytorchs
        and tensor.device == CPU
        and _fill_by_rejection(tensor, mean, std, a, b, generator)
    ):
        return tensor
    for part in (tensor.real, tensor.imag) if tensor.is_complex() else (tensor,):
        scale = std * math.sqrt(0.5) if tensor.is_complex() else std
        # The distribution function is precise in the lower tail only, so the upper is mirrored.
        scale = -scale if a > mean else scale
        low, high = sorted(math.erfc((mean - x) / scale / math.sqrt(2)) / 2 for x in (a, b))
        if not high:
            raise ValueError(
                f"trunc_normal_: [{a}, {b}] is too far from mean={mean} to draw from with "
                f"std={std}; the bounds are values, not numbers of deviations"
            )
        shares = part.new_empty(part.shape, dtype=dtypes.float64).uniform_(
            low, high, generator=generator
        )
        quantiles = load_module("autobit.special").ndtri(shares)
        part.copy_((quantiles * scale + mean).clamp(a, b))
    return tensor


def _calculate_fan_in_and_fan_out(tensor: Tensor) -> tuple[int, int]:
    """How many inputs feed one output of this weight, and how many outputs one input feeds."""
    shape = layout_of("init", tensor).shape
    if len(shape) < 2:
        raise ValueError(
            f"init: a tensor of shape {list(shape)} has no fan in and fan out; "
            "pass a weight with at least 2 dimensions"
        )
    window = math.prod(shape[2:])
    return shape[1] * window, shape[0] * window


def _xavier_std(tensor: Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / max(sum(_calculate_fan_in_and_fan_out(tensor)), 1))


def _calculate_correct_fan(tensor: Tensor, mode: str, op: str = "init") -> int:
    fans = dict(zip(("fan_in", "fan_out"), _calculate_fan_in_and_fan_out(tensor)))
    if mode.lower() not in fans:
        raise ValueError(f'{op}: mode is {mode!r}; pass "fan_in" or "fan_out"')
    return fans[mode.lower()]


def _kaiming_std(op: str, tensor: Tensor, a: float, mode: str, nonlinearity: str) -> float:
    fan = _calculate_correct_fan(tensor, mode, op)
    if not tensor.numel():
        warnings.warn(f"{op}: the tensor has zero elements, so nothing is drawn", stacklevel=3)
    return calculate_gain(nonlinearity, a) / math.sqrt(max(fan, 1))


def xavier_uniform_(
    tensor: Tensor, gain: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Draw uniformly, with variance `gain**2 * 2 / (fan_in + fan_out)`."""
    bound = math.sqrt(3) * _xavier_std(tensor, gain)
    return uniform_(tensor, -bound, bound, generator)


def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Draw normally, with variance `gain**2 * 2 / (fan_in + fan_out)`."""
    return normal_(tensor, 0.0, _xavier_std(tensor, gain), generator)


def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Draw uniformly, with variance `calculate_gain(nonlinearity, a)**2 / fan`."""
    bound = math.sqrt(3) * _kaiming_std("kaiming_uniform_", tensor, a, mode, nonlinearity)
    return uniform_(tensor, -bound, bound, generator)


def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Draw normally, with variance `calculate_gain(nonlinearity, a)**2 / fan`."""
    std = _kaiming_std("kaiming_normal_", tensor, a, mode, nonlinearity)
    return normal_(tensor, 0.0, std, generator)


_no_grad_uniform_, _no_grad_normal_, _no_grad_trunc_normal_ = uniform_, normal_, trunc_normal_
_no_grad_fill_, _no_grad_zero_ = constant_, zeros_


def __getattr__(name: str) -> Callable[..., Tensor]:
    """The older spellings, which lack the underscore."""
    if f"{name}_" not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def older(*args: Any, **kwargs: Any) -> Tensor:
        warnings.warn(f"init.{name} is deprecated; call init.{name}_", FutureWarning, stacklevel=2)
        return globals()[f"{name}_"](*args, **kwargs)

    return older
