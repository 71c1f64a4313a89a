"""ATen's ops whose arguments, defaults or results are not those of the public function."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from autobit.core.loading import load_module
from autobit.nn import functional as F
from autobit.nn._reduction import REDUCTIONS
from autobit.nn.functional.toplevel import numbered
from autobit.tensor import Tensor

Function = Callable[..., Any]
_MEAN = REDUCTIONS.index("mean")

# The arguments that follow the input and the target.
_LAYER_LOSSES = {
    "binary_cross_entropy": "weight reduction",
    "huber_loss": "reduction delta",
    "l1_loss": "reduction",
    "mse_loss": "reduction",
    "multi_margin_loss": "p margin weight reduction",
    "multilabel_margin_loss": "reduction",
    "nll_loss": "weight reduction ignore_index",
    "smooth_l1_loss": "reduction beta",
    "soft_margin_loss": "reduction",
}
_TOPLEVEL_LOSSES = """
    binary_cross_entropy_with_logits cosine_embedding_loss ctc_loss hinge_embedding_loss kl_div
    margin_ranking_loss triplet_margin_loss
"""
_ON_ONE_LIST = "block_diag broadcast_tensors cartesian_prod chain_matmul"


def _public(name: str) -> Any:
    return getattr(load_module("autobit"), name)


def _layer_loss(op: str, input: Tensor, target: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    names = _LAYER_LOSSES[op].split()
    if len(args) > len(names):
        raise TypeError(f"{op}: got {len(args)} arguments after the target; pass at most {names}")
    given = dict(**dict(zip(names, args)), **kwargs)
    how = numbered(op, "reduction", given.pop("reduction", _MEAN), REDUCTIONS)
    return getattr(F, op)(input, target, reduction=how, **given)


def _mean_by_default(op: str, *args: Any, **kwargs: Any) -> Tensor:
    loss = _public(op)
    given = inspect.signature(loss).bind(*args, **kwargs).arguments
    return loss(*args, **kwargs, **({} if "reduction" in given else {"reduction": _MEAN}))


def _on_one_list(op: str, tensors: list[Tensor]) -> Any:
    return _public(op)(*tensors)


def _with_alpha(op: str, x: Tensor, other: Any, alpha: Any = 1) -> Tensor:
    return getattr(x, op)(other, alpha=alpha)


def _elu(x: Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Tensor:
    return x.where(x > 0, (x.clamp(max=0) * input_scale).expm1() * alpha) * scale


def _slice(x: Tensor, dim: int = 0, start: Any = None, end: Any = None, step: int = 1) -> Tensor:
    return x.movedim(dim, 0)[start:end:step].movedim(0, dim)


def _stft(x: Any, *args: Any, **kwargs: Any) -> Tensor:
    """Only the overload that has `center` pads the signal."""
    if {"center", "pad_mode"} & kwargs.keys() or (len(args) > 5 and isinstance(args[5], str)):
        return x.stft(*args, **kwargs)
    if len(args) > 4:
        return x.stft(*args[:4], False, "reflect", *args[4:], **kwargs)
    return x.stft(*args, center=False, **kwargs)


def stft_centered_first(x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """As in `_VF`, which prefers the overload that has `center`."""
    return _stft(x, *args, **kwargs) if len(args) > 5 else x.stft(*args, **kwargs)


def _unique_consecutive(
    x: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    values, inverse, counts = x.unique_consecutive(True, True, dim)
    nothing = counts.new_empty(0)
    return values, inverse if return_inverse else nothing, counts if return_counts else nothing


# By name, or by name and overload.
ATEN_FORMS: dict[str, Function] = {
    "_to_copy": lambda x, **options: x.to(**options, copy=True),
    "_unsafe_view": Tensor.view,
    "adaptive_max_pool2d": functools.partial(F.adaptive_max_pool2d, return_indices=True),
    "adaptive_max_pool3d": functools.partial(F.adaptive_max_pool3d, return_indices=True),
    "alias": lambda x: x[...],
    "elu": _elu,
    "index": lambda x, indices: x[tuple([slice(None) if i is None else i for i in indices])],
    "slice": _slice,
    "stft": _stft,
    "stft.center": Tensor.stft,
    "tensordot": lambda a, b, own, others: _public("tensordot")(a, b, (own, others)),
    "unique_consecutive": _unique_consecutive,
    **{f"{x}.Scalar": functools.partial(_with_alpha, x) for x in ("add", "add_", "sub", "sub_")},
    **{x: functools.partial(_layer_loss, x) for x in _LAYER_LOSSES},
    **{x: functools.partial(_mean_by_default, x) for x in _TOPLEVEL_LOSSES.split()},
    **{x: functools.partial(_on_one_list, x) for x in _ON_ONE_LIST.split()},
}
