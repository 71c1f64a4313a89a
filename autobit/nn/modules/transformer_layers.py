"""One layer of a Transformer's encoder, and one of its decoder."""

from __future__ import annotations

from collections.abc import Callable

from autobit.core import dtypes
from autobit.core.device import DeviceLike
from autobit.nn.functional import gelu, relu
from autobit.nn.modules.attention import MultiheadAttention
from autobit.nn.modules.dropout import Dropout
from autobit.nn.modules.linear import Linear
from autobit.nn.modules.module import Module
from autobit.nn.modules.normalization import LayerNorm
from autobit.tensor import Tensor

Block = Callable[[Tensor], Tensor]
Mask = Tensor | None

_ACTIVATIONS: dict[str, Block] = {"relu": relu, "gelu": gelu}


def _get_activation_fn(activation: str) -> Block:
    if activation not in _ACTIVATIONS:
        raise RuntimeError(
            f"Transformer: activation is {activation!r}; pass relu, gelu or a function"
        )
    return _ACTIVATIONS[activation]


class _Layer(Module):
    """Some attention blocks and then a feed-forward block, each with a norm and a dropout."""

    _ATTENTIONS: tuple[str, ...]

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | Block = relu,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: DeviceLike = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        super().__init__()
        function = _get_activation_fn(activation) if isinstance(activation, str) else activation
        for name in self._ATTENTIONS:
            attention = MultiheadAttention(
                d_model, nhead, dropout, bias, batch_first=batch_first, device=device, dtype=dtype
            )
            self.add_module(name, attention)
        self.linear1 = Linear(d_model, dim_feedforward, bias, device, dtype)
        self.dropout = Dropout(dropout)
        self.linear2 = Linear(dim_feedforward, d_model, bias, device, dtype)
        blocks = range(1, len(self._ATTENTIONS) + 2)
        for n in blocks:
            self.add_module(
                f"norm{n}", LayerNorm(d_model, layer_norm_eps, True, bias, device, dtype)
            )
        for n in blocks:
            self.add_module(f"dropout{n}", Dropout(dropout))
        self.norm_first = norm_first
        self.activation = function

    def _residual(self, x: Tensor, norm: Block, block: Block) -> Tensor:
        return x + block(norm(x)) if self.norm_first else norm(x + block(x))

    def _sa_block(
        self, x: Tensor, attn_mask: Mask, key_padding_mask: Mask, is_causal: bool = False
    ) -> Tensor:
        return self.dropout1(_attend(self.self_attn, x, x, attn_mask, key_padding_mask, is_causal))

    def _feed_forward(self, x: Tensor) -> Tensor:
        return self.linear2(self.dropout(self.activation(self.linear1(x))))


def _attend(
    layer: Module, x: Tensor, source: Tensor, mask: Mask, padding: Mask, is_causal: bool
) -> Tensor:
    masks = {"attn_mask": mask, "key_padding_mask": padding, "is_causal": is_causal}
    return layer(x, source, source, need_weights=False, **masks)[0]


class TransformerEncoderLayer(_Layer):
    """Self-attention, then a feed-forward block. With `norm_first`, norms precede the blocks."""

    _ATTENTIONS = ("self_attn",)

    def forward(
        self,
        src: Tensor,
        src_mask: Mask = None,
        src_key_padding_mask: Mask = None,
        is_causal: bool = False,
    ) -> Tensor:
        x = self._residual(
            src, self.norm1, lambda x: self._sa_block(x, src_mask, src_key_padding_mask, is_causal)
        )
        return self._residual(x, self.norm2, self._ff_block)

    def _ff_block(self, x: Tensor) -> Tensor:
        return self.dropout2(self._feed_forward(x))


class TransformerDecoderLayer(_Layer):
    """Self-attention, attention to the encoder's output `memory`, then a feed-forward block."""

    _ATTENTIONS = ("self_attn", "multihead_attn")

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Mask = None,
        memory_mask: Mask = None,
        tgt_key_padding_mask: Mask = None,
        memory_key_padding_mask: Mask = None,
        tgt_is_causal: bool = False,
        memory_is_causal: bool = False,
    ) -> Tensor:
        own = tgt_mask, tgt_key_padding_mask, tgt_is_causal
        cross = memory_mask, memory_key_padding_mask, memory_is_causal
        x = self._residual(tgt, self.norm1, lambda x: self._sa_block(x, *own))
        x = self._residual(x, self.norm2, lambda x: self._mha_block(x, memory, *cross))
        return self._residual(x, self.norm3, self._ff_block)

    def _mha_block(
        self,
        x: Tensor,
        mem: Tensor,
        attn_mask: Mask,
        key_padding_mask: Mask,
        is_causal: bool = False,
    ) -> Tensor:
        return self.dropout2(
            _attend(self.multihead_attn, x, mem, attn_mask, key_padding_mask, is_causal)
        )

    def _ff_block(self, x: Tensor) -> Tensor:
        return self.dropout3(self._feed_forward(x))
