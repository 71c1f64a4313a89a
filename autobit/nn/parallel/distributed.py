"""A copy of one model on each rank, kept equal by averaging the gradients."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from autobit.core.device import DeviceLike, device
from autobit.core.grad_mode import is_grad_enabled
from autobit.distributed.job import group_for
from autobit.distributed.process_group import ProcessGroup
from autobit.nn.modules.module import Module
from autobit.nn.parallel.replicas import NAME, Averager, copy_from_first_rank

__all__ = ["DistributedDataParallel"]


class DistributedDataParallel(Module):
    """Calls `module`, and ends each backward pass by averaging its gradients over the ranks.

    The parameters and buffers start as rank 0's, unless `init_sync` is off. With
    `broadcast_buffers` the buffers are rank 0's again at the forward pass that follows a training
    one. `find_unused_parameters` lets a parameter have a gradient on some ranks only.
    `bucket_cap_mb`, `gradient_as_bucket_view` and `static_graph` tune PyTorch's transfers and never
    change a result; here there is one flat buffer. The keys of `state_dict` start with `module.`.
    """

    def __init__(
        self,
        module: Module,
        device_ids: Sequence[DeviceLike] | None = None,
        output_device: DeviceLike = None,
        dim: int = 0,
        broadcast_buffers: bool = True,
        init_sync: bool = True,
        process_group: ProcessGroup | None = None,
        bucket_cap_mb: float | None = None,
        find_unused_parameters: bool = False,
        *,
        gradient_as_bucket_view: bool = False,
        static_graph: bool = False,
    ) -> None:
        super().__init__()
        group = group_for(NAME, process_group)
        if not isinstance(module, Module):
            raise TypeError(f"{NAME}: module is a {type(module).__name__}; pass a Module")
        for place in (*(device_ids or ()), output_device):
            if isinstance(place, int) or (place is not None and device(place).type != "cpu"):
                raise ValueError(
                    f"{NAME}: got the device {place!r}, but it works on the CPU only; leave "
                    "out device_ids and output_device"
                )
        if not any(parameter.requires_grad for parameter in module.parameters()):
            raise RuntimeError(f"{NAME}: no parameter requires a gradient; use the module itself")
        self.module, self.process_group = module, process_group
        self.device_ids = None
        self.broadcast_buffers = broadcast_buffers
        # PyTorch's static graph may also leave a parameter out on some ranks.
        self.find_unused_parameters = find_unused_parameters or static_graph
        self.require_forward_param_sync = True
        if init_sync:
            buffers = module.named_buffers() if broadcast_buffers else ()
            copy_from_first_rank([*module.named_parameters(), *buffers], group)
        self._attach()

    def _attach(self) -> None:
        self._averager = Averager(self.module, self.process_group, self.find_unused_parameters)

    def __getstate__(self) -> dict[str, Any]:
        """A copy has hooks of its own, and belongs to the default group."""
        return {**super().__getstate__(), "_averager": None, "process_group": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._attach()

    @property
    def require_backward_grad_sync(self) -> bool:
        """Whether a backward pass averages the gradients. `no_sync` turns it off."""
        return self._averager.enabled

    @require_backward_grad_sync.setter
    def require_backward_grad_sync(self, enabled: bool) -> None:
        self._averager.enabled = bool(enabled)

    @contextmanager
    def no_sync(self) -> Iterator[None]:
        """Backward passes in this block add to the rank's own gradients, and send nothing.

        The first one after it averages all that has been added up.
        """
        before, self.require_backward_grad_sync = self.require_backward_grad_sync, False
        try:
            yield
        finally:
            self.require_backward_grad_sync = before

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        """The result of the wrapped module."""
        group = group_for(NAME, self.process_group)
        if self.broadcast_buffers and self.require_forward_param_sync:
            copy_from_first_rank(list(self.module.named_buffers()), group)
        self._averager.watch_new_parameters()
        self.require_forward_param_sync = is_grad_enabled() and self.require_backward_grad_sync
        return self.module(*inputs, **kwargs)
