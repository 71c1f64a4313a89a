"""The loss of connectionist temporal classification."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from autobit.core import dtypes
from autobit.core.autocast import in_float32
from autobit.core.base import layout_of
from autobit.core.layout import Layout
from autobit.core.modes import autocasting
from autobit.core.shapes import as_int
from autobit.dispatch import Op
from autobit.nn.functional.loss_reduction import chosen_reduction, reduced
from autobit.ops.creation.from_data import as_tensor
from autobit.ops.shape_rules import row_major
from autobit.targets.numpy import ctc
from autobit.tensor import Tensor

__all__ = ["ctc_loss"]


def _alignment_rule(grads: Any, out: tuple[Tensor, Tensor]) -> list[Tensor | None]:
    if grads[1] is not None:
        raise NotImplementedError("ctc_loss has no second derivative; detach its gradient")
    return [grads[0][:, None] * out[1], None, None, None]


def _alignment_layouts(log_probs: Layout, *others: Layout, **params: Any) -> tuple[Layout, Layout]:
    return Layout.dense(log_probs.dtype, log_probs.shape[1:2]), row_major(log_probs)


ALIGN = Op("ctc_loss", ctc.align, joint=_alignment_rule, shape=_alignment_layouts)


def _lengths(name: str, given: Tensor | Sequence[int], x: Tensor) -> Tensor:
    lengths, samples = as_tensor(given, device=x.device), x._layout.shape[1]
    if lengths._dtype._category != dtypes.INTEGER or lengths._layout.size != samples:
        raise RuntimeError(
            f"ctc_loss: {name} is {lengths._dtype} of shape {list(lengths.shape)}; pass one "
            f"integer for each of the {samples} samples"
        )
    return lengths.long().reshape(samples)


def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Tensor | Sequence[int],
    target_lengths: Tensor | Sequence[int],
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """The negative log-probability of each label sequence, over all its alignments in time.

    `log_probs` (T, [N,] C) must come from `log_softmax`: as in PyTorch, the gradient is right only
    once it has passed through that. `targets` is (N, S), or all sequences joined. "mean" first
    divides each loss by its number of labels. `zero_infinity` skips sequences that cannot fit.
    """
    if autocasting:
        log_probs, targets = in_float32(log_probs, targets)
    op = "ctc_loss"
    reduction = chosen_reduction(op, None, None, reduction)
    shape, labels = layout_of(op, log_probs).shape, layout_of(op, targets).shape
    if len(shape) not in (2, 3) or 0 in shape or not log_probs._dtype.is_floating_point:
        raise RuntimeError(
            f"{op}: got {log_probs._dtype} of shape {list(shape)}; pass real floating-point "
            "log-probabilities (T, [N,] C) that are not empty"
        )
    x = log_probs if len(shape) == 3 else log_probs[:, None]
    samples, blank = x._layout.shape[1], as_int(op, "blank", blank)
    if not 0 <= blank < shape[-1]:
        raise RuntimeError(f"{op}: blank is {blank}; pass a class in [0, {shape[-1] - 1}]")
    if not labels or labels[:-1] not in ((), (samples,)):
        raise RuntimeError(
            f"{op}: the targets have shape {list(labels)}; pass ({samples}, S) or 1D"
        )
    if len(shape) == 2:
        targets = targets.view(1, labels[-1])
    times = _lengths("input_lengths", input_lengths, x)
    counts = _lengths("target_lengths", target_lengths, x)
    losses, _ = ALIGN.results(
        x,
        targets.to(x.device).long(),
        times,
        counts,
        blank=blank,
        zero_infinity=bool(zero_infinity),
    )
    # The op saves its result, so the caller gets other memory, which it may change.
    losses = losses / counts.clamp_min(1) if reduction == "mean" else losses.clone()
    return reduced(losses.view(shape[1:-1]), reduction)
