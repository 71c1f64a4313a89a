"""Batch normalization layers."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

from autobit.core import dtypes
from autobit.core.base import layout_of
from autobit.core.device import CPU, DeviceLike
from autobit.core.loading import load_module

# So that the lazy layers are found here too, where PyTorch has them.
from autobit.nn.modules import __getattr__ as __getattr__
from autobit.nn.modules.module import Module
from autobit.nn.modules.normalization import Affine
from autobit.ops.creation.filled import empty
from autobit.ops.layers.normalization import batch_norm
from autobit.tensor import Tensor

if TYPE_CHECKING:
    from autobit.distributed import ProcessGroup

__all__ = ["BatchNorm1d", "BatchNorm2d", "BatchNorm3d", "SyncBatchNorm"]


class _NormBase(Affine):
    """The parameters and the running statistics of a norm that treats each channel on its own."""

    __constants__: ClassVar[list[str]] = [
        "track_running_stats",
        "momentum",
        "eps",
        "num_features",
        "affine",
    ]
    _version = 2  # the first with `num_batches_tracked`
    _input_ndims: ClassVar[tuple[int, ...]]
    running_mean: Tensor | None
    running_var: Tensor | None
    num_batches_tracked: Tensor | None

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: DeviceLike = None,
        dtype: dtypes.dtype | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__()
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        self._allocate(bias, device, dtype)
        self.reset_parameters()

    def _allocate(self, bias: bool, device: DeviceLike, dtype: dtypes.dtype | None) -> None:
        self._register_affine((self.num_features,), self.affine, bias, device, dtype)
        for name, buffer in [
            ("running_mean", empty(self.num_features, dtype=dtype, device=device)),
            ("running_var", empty(self.num_features, dtype=dtype, device=device)),
            ("num_batches_tracked", empty((), dtype=dtypes.int64, device=device)),
        ]:
            self.register_buffer(name, buffer if self.track_running_stats else None)

    def reset_running_stats(self) -> None:
        """Forget the batches seen so far."""
        starts = (self.running_mean, 0), (self.running_var, 1), (self.num_batches_tracked, 0)
        for buffer, start in starts:
            if buffer is not None:
                buffer.fill_(start)

    def reset_parameters(self) -> None:
        """Forget the batches seen so far, and set the weight to one and the bias to zero."""
        self.reset_running_stats()
        super().reset_parameters()

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        *args: Any,
        **kwargs: Any,
    ) -> None:
        if (local_metadata.get("version") or 1) < 2 and self.num_batches_tracked is not None:
            count = self.num_batches_tracked
            kept = count.new_zeros((), device=CPU) if count.is_meta else count
            state_dict.setdefault(f"{prefix}num_batches_tracked", kept)
        super()._load_from_state_dict(state_dict, prefix, local_metadata, *args, **kwargs)

    def _check_input_dim(self, input: Tensor) -> None:
        op = self._get_name()
        if layout_of(op, input).ndim not in self._input_ndims:
            expected = " or ".join(f"{ndim}D" for ndim in self._input_ndims)
            raise ValueError(
                f"{op}: expected {expected} input, got shape {list(input.shape)}; pass a batch "
                "with the channels in dimension 1"
            )

    def extra_repr(self) -> str:
        return (
            f"{self.num_features}, eps={self.eps}, momentum={self.momentum}, affine={self.affine}, "
            f"bias={self.bias is not None}, track_running_stats={self.track_running_stats}"
        )


class _BatchNorm(_NormBase):
    """Standardizes each channel: by the batch in training, by running statistics in evaluation.

    With `momentum=None` the running statistics are the plain average over all batches. Without
    `track_running_stats` there are none, and evaluation uses the batch too.
    """

    _normalize: Callable[..., Tensor] = staticmethod(batch_norm)

    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        mean, variance = self.running_mean, self.running_var
        if self.training and not self.track_running_stats:
            mean = variance = None
        batches = self.num_batches_tracked if self.training and self.track_running_stats else None
        momentum: Tensor | float | None = self.momentum
        if momentum is None:
            momentum = 0.0 if batches is None else 1 / (batches + 1).double()
        by_batch = self.training or (mean is None and variance is None)
        result = self._normalize(
            input, mean, variance, self.weight, self.bias, by_batch, momentum, self.eps
        )
        # Counted last, so that a refused input leaves no trace.
        if batches is not None:
            batches.add_(1)
        return result


class BatchNorm1d(_BatchNorm):
    """Standardizes each channel of (N, C) or (N, C, L), and keeps running statistics for `eval`."""

    _input_ndims = (2, 3)


class BatchNorm2d(_BatchNorm):
    """Standardizes each channel of (N, C, H, W), and keeps running statistics for `eval`."""

    _input_ndims = (4,)


class BatchNorm3d(_BatchNorm):
    """Standardizes each channel of (N, C, D, H, W), and keeps running statistics for `eval`."""

    _input_ndims = (5,)


class SyncBatchNorm(_BatchNorm):
    """Batch norm of (N, C, ...) that trains on the statistics of all the ranks' batches."""

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        process_group: ProcessGroup | None = None,
        device: DeviceLike = None,
        dtype: dtypes.dtype | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(
            num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias
        )
        self.process_group = process_group

    def _check_input_dim(self, input: Tensor) -> None:
        if layout_of(op := self._get_name(), input).ndim < 2:
            raise ValueError(
                f"{op}: expected at least 2D input, got shape {list(input.shape)}; pass a batch "
                "with the channels in dimension 1"
            )

    def _normalize(self, *arguments: Any) -> Tensor:
        if not self.training:
            return batch_norm(*arguments)
        across_ranks = load_module("autobit.nn.parallel.batch_statistics")
        return across_ranks.joint_batch_norm(self.process_group, *arguments)

    @classmethod
    def convert_sync_batchnorm(
        cls, module: Module, process_group: ProcessGroup | None = None
    ) -> Module:
        """The module, with each batch norm replaced by one of these on the same tensors."""
        result = module
        if (
            isinstance(module, _BatchNorm)
            and module._normalize is not batch_norm
            and not isinstance(module, cls)
        ):
            raise TypeError(
                f"convert_sync_batchnorm: {module._get_name()} normalizes in a way of its own; "
                "convert only the other parts of the model"
            )
        if isinstance(module, _BatchNorm):
            flags = module.affine, module.track_running_stats
            result = cls(module.num_features, module.eps, module.momentum, *flags, process_group)
            for name in ("weight", "bias", "running_mean", "running_var", "num_batches_tracked"):
                setattr(result, name, getattr(module, name))
            result.training = module.training
        for name, child in list(module.named_children()):
            result.add_module(name, cls.convert_sync_batchnorm(child, process_group))
        return result
