"""What libraries build checkpoints of their own from, and the settings of PyTorch's."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

from autobit.core.events import warn
from autobit.tensor import Tensor


def detach_variable(inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    """Each tensor as a new leaf, which requires grad if the tensor does."""
    if not isinstance(inputs, tuple):
        raise RuntimeError(f"detach_variable: got a {type(inputs).__name__}; pass a tuple")
    return tuple(
        x.detach().requires_grad_(x.requires_grad) if isinstance(x, Tensor) else x for x in inputs
    )


def check_backward_validity(inputs: Iterable[Any]) -> None:
    """Warn unless one of the tensors requires grad."""
    if not any(isinstance(x, Tensor) and x.requires_grad for x in inputs):
        warn("check_backward_validity: no input requires grad, so none will get a gradient")


def get_device_states(*args: Any) -> tuple[list[int], list[Tensor]]:
    """The accelerators that these tensors are on, and their generators' states: there are none."""
    return [], []


def set_device_states(
    devices: Sequence[int], states: Sequence[Tensor], *, device_type: str | None = None
) -> None:
    """Put back what `get_device_states` gave."""
    if devices:
        raise RuntimeError(f"set_device_states: there are no devices {list(devices)}; pass none")


class DefaultDeviceType:
    """The kind of accelerator whose generator is kept when the arguments name none."""

    _default_device_type = "cuda"

    @staticmethod
    def set_device_type(device: str = "cuda") -> None:
        """Choose it."""
        DefaultDeviceType._default_device_type = device

    @staticmethod
    def get_device_type() -> str:
        """The one that was chosen."""
        return DefaultDeviceType._default_device_type


def noop_context_fn() -> tuple[nullcontext[None], nullcontext[None]]:
    """The `context_fn` that changes nothing."""
    return nullcontext(), nullcontext()


def set_checkpoint_early_stop(enable: bool) -> nullcontext[None]:
    """A block for `checkpoint`'s `early_stop`. Either way, the whole call is repeated."""
    return nullcontext()


def set_checkpoint_debug_enabled(enabled: bool | None) -> nullcontext[None]:
    """A block for `checkpoint`'s `debug`. Either way, the repetition is checked."""
    return nullcontext()


class CheckpointPolicy(enum.Enum):
    """Whether a selective checkpoint should keep an op's result or compute it again."""

    MUST_SAVE, PREFER_SAVE, MUST_RECOMPUTE, PREFER_RECOMPUTE = range(4)
    MUST_CPU_OFFLOAD, PREFER_CPU_OFFLOAD = 4, 5


@dataclass(kw_only=True)
class SelectiveCheckpointContext:
    """What a policy is told."""

    is_recompute: bool
    op_output: Any = None


def create_selective_checkpoint_contexts(
    policy_fn_or_list: Callable[..., Any] | list[Any], allow_cache_entry_mutation: bool = False
) -> tuple[nullcontext[None], nullcontext[None]]:
    """A policy names ops of PyTorch, so this warns that all are computed again, to equal values."""
    if not (callable(policy_fn_or_list) or isinstance(policy_fn_or_list, list)):
        raise TypeError(
            f"create_selective_checkpoint_contexts: got a {type(policy_fn_or_list).__name__}; "
            "pass a function or a list of ops"
        )
    warn("create_selective_checkpoint_contexts: the policy is not asked; every op is repeated")
    return noop_context_fn()
