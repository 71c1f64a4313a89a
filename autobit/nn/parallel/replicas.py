"""Keeping the ranks' copies of a module equal: its state is broadcast, its gradients averaged."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Sequence

from autobit.core import dtypes
from autobit.core.grad_mode import no_grad
from autobit.core.promotion import promote_types
from autobit.distributed.job import group_for, is_initialized
from autobit.distributed.process_group import Intent, ProcessGroup, ReduceOp
from autobit.distributed.transfers import ALL_REDUCE, BROADCAST
from autobit.nn.modules.module import Module
from autobit.ops.copies.joining import cat
from autobit.ops.creation.filled import empty_like, full, zeros_like
from autobit.ops.views.bit_views import complex
from autobit.tensor import Tensor

NAME = "DistributedDataParallel"
Named = Sequence[tuple[str, Tensor]]


def _described(tensors: Named) -> Intent:
    return tuple([f"`{name}`, {x.dtype} of shape {list(x.shape)}," for name, x in tensors])


def copy_from_first_rank(tensors: Named, group: ProcessGroup) -> None:
    """Give the tensors the values that they have on rank 0, in one transfer for each dtype."""
    intent = (f"{NAME}'s broadcast", *_described(tensors))
    for dtype in dict.fromkeys(x.dtype for _, x in tensors):
        # Not counted as a write: an earlier forward pass may have saved a constant buffer.
        alike = [x.data for _, x in tensors if x.dtype is dtype]
        flat = BROADCAST(cat([x.reshape(-1) for x in alike]), group=group, intent=intent, source=0)
        if group.rank():
            for target, values in zip(alike, flat.split([x.numel() for x in alike])):
                # An expanded buffer can be written only without its repeats.
                once = tuple([slice(None if stride else 1) for stride in target.stride()])
                target[once].copy_(values.view(target.shape)[once])


def _averaged(tensors: Sequence[Tensor], group: ProcessGroup, intent: Intent) -> list[Tensor]:
    """The mean of each over the ranks. They travel as one vector of reals, in the widest dtype."""
    reals = [part for x in tensors for part in ((x.real, x.imag) if x.is_complex() else (x,))]
    dtype = functools.reduce(promote_types, [x.dtype for x in reals], dtypes.float32)
    flat = cat([x.reshape(-1).to(dtype) for x in reals])
    mean = ALL_REDUCE(flat, group=group, intent=intent, op=ReduceOp.AVG)
    parts = iter(mean.split([x.numel() for x in reals]))
    return [
        (complex(next(parts), next(parts)) if x.is_complex() else next(parts)).view(x.shape)
        for x in tensors
    ]


def _means_of_all_ranks(named: Named, group: ProcessGroup) -> list[tuple[Tensor, Tensor]]:
    """The means of the gradients, which every rank must have for the same parameters."""
    missing = "no gradient for `{}` (which needs find_unused_parameters=True)"
    entries = [
        missing.format(name) if x.grad is None else entry
        for entry, (name, x) in zip(_described(named), named)
    ]
    used = [(x, x.grad) for _, x in named if x.grad is not None]
    means = _averaged([grad for _, grad in used], group, (f"{NAME}'s backward", *entries))
    return [(x, mean) for (x, _), mean in zip(used, means)]


def _means_of_any_rank(named: Named, group: ProcessGroup) -> list[tuple[Tensor, Tensor]]:
    """The means of the gradients that some rank has. A missing one counts as zero."""
    grads = [zeros_like(x) if x.grad is None else x.grad for _, x in named]
    flags = cat(
        [full((1,), x.grad is not None, dtype=dtypes.float32, device=x.device) for _, x in named]
    )
    intent = (f"{NAME}'s backward", *_described(named))
    *means, users = _averaged([*grads, flags], group, intent)
    # Values are read only if they must be, since that rules out `compile`.
    return [
        (x, mean)
        for (_, x), mean, share in zip(named, means, users)
        if x.grad is not None or share > 0
    ]


class Averager:
    """Averages a module's gradients at the end of each backward pass, for as long as it lives.

    The engine fills every `.grad` before it calls any hook that follows accumulation, so the first
    such hook does all the work. The hooks on arriving gradients tell one pass from the next.
    """

    def __init__(self, module: Module, group: ProcessGroup | None, finds_unused: bool) -> None:
        self.enabled = True
        self._module, self._group, self._finds_unused = module, group, finds_unused
        self._due = False
        self._watched: dict[int, Tensor] = {}
        self.watch_new_parameters()

    def watch_new_parameters(self) -> None:
        """Parameters may be unfrozen or replaced at any time."""
        for parameter in self._module.parameters():
            if parameter.requires_grad and id(parameter) not in self._watched:
                self._watch(parameter)

    def _watch(self, parameter: Tensor) -> None:
        reference = weakref.ref(self)

        def arrived(grad: Tensor) -> None:
            if averager := reference():
                averager._due = True

        def accumulated(parameter: Tensor) -> None:
            if (averager := reference()) and averager._due:
                averager._due = False
                if averager.enabled and (averager._group or is_initialized()):
                    averager._average()

        self._watched[id(parameter)] = parameter
        weakref.finalize(self, parameter.register_hook(arrived).remove)
        weakref.finalize(self, parameter.register_post_accumulate_grad_hook(accumulated).remove)

    def _average(self) -> None:
        group = group_for(NAME, self._group)
        named = [(name, x) for name, x in self._module.named_parameters() if x.requires_grad]
        means_of = _means_of_any_rank if self._finds_unused else _means_of_all_ranks
        with no_grad():
            for parameter, mean in means_of(named, group):
                # One that is on the tape has the history of this rank alone, so it is replaced.
                if parameter.grad is None or parameter.grad.requires_grad:
                    parameter.grad = empty_like(parameter)
                parameter.grad.copy_(mean)
