"""A decoder with rotary positions that generates, variants of attention, and a translator."""

import torch
import x_transformers as X
from harness import report, train

tokens, sizes = torch.randint(20, (4, 9)), {"dim": 16, "depth": 1, "heads": 2}
variants = {
    "loss": {"rotary_pos_emb": True, "ff_glu": True, "use_rmsnorm": True, "attn_flash": True},
    "alibi": {"alibi_pos_bias": True, "attn_num_mem_kv": 2},
    "relative": {"rel_pos_bias": True, "macaron": True, "attn_qk_norm": True},
    "gated": {"gate_residual": True, "shift_tokens": 1, "attn_sparse_topk": 3, "attn_kv_heads": 1},
}


def fit(series, options):
    layers = X.Decoder(**sizes, **options)
    network = X.TransformerWrapper(num_tokens=20, max_seq_len=16, attn_layers=layers)
    model = X.AutoregressiveWrapper(network)
    train(torch.optim.Adam(model.parameters(), 1e-3), lambda: model(tokens), series)
    report(model.generate(tokens[:2, :3], 5), f"{series}, generated")


for series, options in variants.items():
    fit(series, options)

side = {"num_tokens": 20, "depth": 1, "heads": 2, "max_seq_len": 16}
sides = {f"{name}_{key}": value for name in ("enc", "dec") for key, value in side.items()}
model, mask = X.XTransformer(dim=16, **sides), torch.arange(9).expand(4, 9) < 7
train(torch.optim.Adam(model.parameters()), lambda: model(tokens, tokens, mask=mask), "translator")
vision = X.ViTransformerWrapper(
    image_size=8, patch_size=4, num_classes=3, attn_layers=X.Encoder(**sizes)
)
report(vision(torch.randn(2, 3, 8, 8)), "vision")
