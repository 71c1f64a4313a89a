import pytest

import autobit
from autobit import nn
from autobit.testing import assert_close


@pytest.mark.parametrize("norm_first", [False, True])
def test_masked_positions_have_no_effect(norm_first):
    model = nn.Transformer(4, 2, 1, 1, 8, batch_first=True, norm_first=norm_first).eval()
    src, tgt = autobit.randn(1, 3, 4), autobit.randn(1, 3, 4)
    padding = autobit.tensor([[False, False, True]])
    causal = model.generate_square_subsequent_mask(3)
    masked = model(
        src, tgt, tgt_mask=causal, src_key_padding_mask=padding, memory_key_padding_mask=padding
    )
    assert_close(masked[:, :2], model(src[:, :2], tgt[:, :2], tgt_mask=causal[:2, :2]))


def test_appended_keys_are_never_masked():
    layer = nn.MultiheadAttention(4, 2, add_bias_kv=True, add_zero_attn=True, kdim=3, vdim=3)
    keys = autobit.randn(2, 3)
    _, weights = layer(autobit.randn(1, 4), keys, keys, autobit.tensor([True, True]))
    assert (weights > 0).tolist() == [[False, False, True, True]]


def test_complex_attention_is_refused():
    z = autobit.randn(3, 1, 4, dtype=autobit.complex64)
    attention = nn.MultiheadAttention(4, 2, dtype=z.dtype)
    for call in (
        lambda: nn.functional.scaled_dot_product_attention(z, z, z),
        lambda: attention(z, z, z),
        lambda: attention(z, z, z, need_weights=False),
        lambda: nn.TransformerEncoderLayer(4, 2, 4, dtype=z.dtype)(z),
    ):
        with pytest.raises(RuntimeError, match="complex64"):
            call()
