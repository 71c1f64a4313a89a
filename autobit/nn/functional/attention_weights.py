"""The softmax of attention's scaled and masked scores."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from autobit.core import dtypes
from autobit.dispatch import Factory, FusedOp
from autobit.ops.pointwise.kind import ANY, Pointwise, Typing
from autobit.ops.reductions.extrema import AMAX
from autobit.ops.reductions.sums import SUM
from autobit.ops.shape_rules import mask_of
from autobit.tensor import Tensor

_KEPT_LOGITS = Pointwise(
    "attention_kept_logits",
    lambda keep, x, scale: np.where(keep, x * scale, -np.inf),
    Typing(masks=1),
)
_BIASED_LOGITS = Pointwise("attention_biased_logits", lambda bias, x, scale: x * scale + bias, ANY)
# A row with nothing to attend to has a peak of -inf and a total of 0. It gets weights of 0.
EXPONENTIALS = Pointwise(
    "attention_exp", lambda x, peak: np.exp(x - np.where(peak == -np.inf, 0, peak)), ANY
)
SHARES = Pointwise("attention_shares", lambda e, total: e / np.where(total == 0, 1, total), ANY)
LOGIT_GRAD = Pointwise(
    "attention_backward",
    lambda g, weights, mean, scale: (g - mean) * weights * scale,
    ANY,
    lambda weights, scale: weights * scale,
    lambda g, mean, scale: (g - mean) * scale,
    lambda weights, scale: weights * -scale,
    None,
)


def _along_rows(x: Tensor) -> dict[str, Any]:
    return {"dims": (x._layout.ndim - 1,), "keepdim": True, "dtype": x._dtype}


def logits_of(scores: Tensor, mask: Tensor | None, scale: float) -> Tensor:
    if mask is None:
        return scores * scale
    return (_KEPT_LOGITS if mask._dtype is dtypes.bool else _BIASED_LOGITS)(mask, scores, scale)


def _weights(scores: Tensor, mask: Tensor | None, *, scale: float) -> Tensor:
    logits = logits_of(scores, mask, scale)
    exponentials = EXPONENTIALS(logits, AMAX(logits, **_along_rows(logits)))
    return SHARES(exponentials, SUM(exponentials, **_along_rows(logits)))


def scores_grad(grad: Tensor, out: Tensor, scale: float) -> Tensor:
    return LOGIT_GRAD(grad, out, SUM(grad * out, **_along_rows(out)), scale)


_WEIGHTS = FusedOp(
    "attention_weights", _weights, [scores_grad, lambda grad, out: scores_grad(grad, out, 1.0)]
)


def within(mask: Tensor | None, allowed: Tensor) -> Tensor:
    if mask is None:
        return allowed
    return mask & allowed if mask._dtype is dtypes.bool else mask.where(allowed, -math.inf)


_PAST = Factory("causal_mask", lambda *, shape: np.tri(*shape, dtype=bool), (), shape=mask_of)


def weights_of(scores: Tensor, mask: Tensor | None, scale: float, is_causal: bool) -> Tensor:
    if is_causal:
        mask = within(mask, _PAST(shape=scores._layout.shape[-2:], device=scores._layout.device))
    return _WEIGHTS(scores, mask, scale=scale)
