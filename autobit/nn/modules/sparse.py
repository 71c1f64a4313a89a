"""Embedding tables."""

from __future__ import annotations

from typing import ClassVar, Self

from autobit.core import dtypes
from autobit.core.base import layout_of
from autobit.core.device import DeviceLike
from autobit.core.loaded_weights import is_loaded_bfloat16
from autobit.nn import init
from autobit.nn.functional.bags import embedding_bag
from autobit.nn.functional.lookup import embedding, padding_row
from autobit.nn.modules.module import Module
from autobit.nn.parameter import Parameter
from autobit.ops.creation.filled import empty
from autobit.tensor import Tensor

__all__ = ["Embedding", "EmbeddingBag"]

_DEFAULTS = {"padding_idx": None, "max_norm": None, "norm_type": 2, "scale_grad_by_freq": False}


class _Table(Module):
    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Tensor | None = None,
        _freeze: bool = False,
        device: DeviceLike = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        super().__init__()
        name = self._get_name()
        self.num_embeddings, self.embedding_dim = shape = num_embeddings, embedding_dim
        self.padding_idx = padding_row(name, padding_idx, num_embeddings)
        self.max_norm, self.norm_type = max_norm, norm_type
        self.scale_grad_by_freq, self.sparse = scale_grad_by_freq, sparse
        if _weight is None:
            self.weight = Parameter(empty(shape, dtype=dtype, device=device), not _freeze)
            self.reset_parameters()
        elif layout_of(name, _weight).shape == shape:
            self.weight = Parameter(_weight, not _freeze)
        else:
            raise AssertionError(
                f"{name}: the weight has shape {list(_weight.shape)}; pass {list(shape)}"
            )

    def reset_parameters(self) -> None:
        """Draw the vectors from the standard normal distribution. That of the padding is zero."""
        init.normal_(self.weight)
        self._fill_padding_idx_with_zero()

    def _fill_padding_idx_with_zero(self) -> None:
        if self.padding_idx is not None:
            self.weight.detach()[self.padding_idx].zero_()

    def extra_repr(self) -> str:
        changed = [name for name, default in _DEFAULTS.items() if getattr(self, name) != default]
        settings = "".join(f", {name}={getattr(self, name)}" for name in changed)
        return f"{self.num_embeddings}, {self.embedding_dim}{settings}"


def _table_shape(embeddings: Tensor) -> tuple[int, int]:
    shape = layout_of("from_pretrained", embeddings).shape
    if len(shape) != 2:
        raise AssertionError(f"from_pretrained: got shape {list(shape)}; pass a matrix")
    return shape[0], shape[1]


class Embedding(_Table):
    """A trainable vector for each index. `functional.embedding` explains the arguments."""

    __constants__: ClassVar[list[str]] = [
        "num_embeddings",
        "embedding_dim",
        "padding_idx",
        "max_norm",
        "norm_type",
        "scale_grad_by_freq",
        "sparse",
    ]

    @classmethod
    def from_pretrained(
        cls,
        embeddings: Tensor,
        freeze: bool = True,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
    ) -> Self:
        """A table on the memory of a matrix, with one row for each index."""
        settings = padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse
        rows, width = _table_shape(embeddings)
        embeddings = embeddings.float() if is_loaded_bfloat16(embeddings) else embeddings
        return cls(rows, width, *settings, _weight=embeddings, _freeze=freeze)

    def forward(self, input: Tensor) -> Tensor:
        return embedding(
            input,
            self.weight,
            self.padding_idx,
            self.max_norm,
            self.norm_type,
            self.scale_grad_by_freq,
            self.sparse,
        )


class EmbeddingBag(_Table):
    """Pools the vectors of each bag of indices. `functional.embedding_bag` has the arguments."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "mean",
        sparse: bool = False,
        _weight: Tensor | None = None,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
        device: DeviceLike = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        settings = padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse
        super().__init__(num_embeddings, embedding_dim, *settings, _weight, False, device, dtype)
        self.mode, self.include_last_offset = mode, include_last_offset

    @classmethod
    def from_pretrained(
        cls,
        embeddings: Tensor,
        freeze: bool = True,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "mean",
        sparse: bool = False,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
    ) -> Self:
        """A table on the memory of a matrix, with one row for each index."""
        settings = max_norm, norm_type, scale_grad_by_freq, mode, sparse
        rows, width = _table_shape(embeddings)
        embeddings = embeddings.float() if is_loaded_bfloat16(embeddings) else embeddings
        table = cls(rows, width, *settings, embeddings, include_last_offset, padding_idx)
        return table.requires_grad_(not freeze)

    def forward(
        self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        lookup = self.max_norm, self.norm_type, self.scale_grad_by_freq, self.mode, self.sparse
        pooling = per_sample_weights, self.include_last_offset, self.padding_idx
        return embedding_bag(input, self.weight, offsets, *lookup, *pooling)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, mode={self.mode!r}"
