"""The multi-head attention layer."""

from __future__ import annotations

from autobit.core import dtypes
from autobit.core.device import DeviceLike
from autobit.nn import init
from autobit.nn.functional.multihead import multi_head_attention_forward
from autobit.nn.modules.linear import NonDynamicallyQuantizableLinear
from autobit.nn.modules.module import Module
from autobit.nn.parameter import Parameter
from autobit.ops.creation.filled import empty
from autobit.tensor import Tensor

__all__ = ["MultiheadAttention"]


class MultiheadAttention(Module):
    """Projects queries, keys and values, attends with each head, and projects the joined heads.

    `add_bias_kv` appends one learnt key and value, and `add_zero_attn` one of zeros. In a call, a
    bool mask is True where attention is forbidden, and a float one is added to the scores.
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: DeviceLike = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        super().__init__()
        if (smallest := min(embed_dim, num_heads)) <= 0 or embed_dim % num_heads:
            raise (ValueError if smallest <= 0 else AssertionError)(
                f"MultiheadAttention: got embed_dim={embed_dim} and num_heads={num_heads}; "
                "both must be positive, and embed_dim must be divisible by num_heads"
            )
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim, self.vdim = (embed_dim if size is None else size for size in (kdim, vdim))
        self.dropout, self.add_zero_attn, self.batch_first = dropout, add_zero_attn, batch_first
        self._qkv_same_embed_dim = joint = self.kdim == self.vdim == embed_dim

        def add(name: str, present: bool, *shape: int) -> None:
            self.register_parameter(
                name, Parameter(empty(shape, dtype=dtype, device=device)) if present else None
            )

        add("in_proj_weight", joint, 3 * embed_dim, embed_dim)
        for letter, width in zip("qkv", (embed_dim, self.kdim, self.vdim)):
            add(f"{letter}_proj_weight", not joint, embed_dim, width)
        add("in_proj_bias", bias, 3 * embed_dim)
        add("bias_k", add_bias_kv, 1, 1, embed_dim)
        add("bias_v", add_bias_kv, 1, 1, embed_dim)
        self.out_proj = NonDynamicallyQuantizableLinear(embed_dim, embed_dim, bias, device, dtype)
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        for fill, parameters in (
            (
                init.xavier_uniform_,
                (self.in_proj_weight, self.q_proj_weight, self.k_proj_weight, self.v_proj_weight),
            ),
            (init.zeros_, (self.in_proj_bias, self.out_proj.bias)),
            (init.xavier_normal_, (self.bias_k, self.bias_v)),
        ):
            for parameter in parameters:
                if parameter is not None:
                    fill(parameter)

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        swapped = self.batch_first and query.ndim == 3
        if swapped:
            query, key, value = (x.transpose(0, 1) for x in (query, key, value))
        output, weights = multi_head_attention_forward(
            query,
            key,
            value,
            self.embed_dim,
            self.num_heads,
            self.in_proj_weight,
            self.in_proj_bias,
            self.bias_k,
            self.bias_v,
            self.add_zero_attn,
            self.dropout,
            self.out_proj.weight,
            self.out_proj.bias,
            self.training,
            key_padding_mask,
            need_weights,
            attn_mask,
            not self._qkv_same_embed_dim,
            self.q_proj_weight,
            self.k_proj_weight,
            self.v_proj_weight,
            average_attn_weights=average_attn_weights,
            is_causal=is_causal,
        )
        return output.transpose(0, 1) if swapped else output, weights
