"""LoRA and other adapters on a tiny language model: trained, saved, loaded and merged."""

import copy

import peft
import torch
import transformers as T
from harness import report, train

sizes = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}
base = T.LlamaForCausalLM(T.LlamaConfig(vocab_size=40, num_hidden_layers=1, **sizes))
tokens = torch.randint(3, 40, (4, 10))
on = {"task_type": "CAUSAL_LM", "target_modules": ["q_proj", "v_proj"]}
adapters = {
    "loss": peft.LoraConfig(r=4, lora_dropout=0.1, **on),
    "dora": peft.LoraConfig(r=4, use_dora=True, init_lora_weights="gaussian", **on),
    "ia3": peft.IA3Config(feedforward_modules=[], **on),
    "loha": peft.LoHaConfig(r=2, **on),
    "lokr": peft.LoKrConfig(r=2, **on),
    "oft": peft.OFTConfig(oft_block_size=4, **on),
    "vera": peft.VeraConfig(r=4, **on),
    "fourier": peft.FourierFTConfig(n_frequency=20, scaling=1.0, **on),
    "prefix": peft.PrefixTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=3),
}


def adapt(series, config):
    model = peft.get_peft_model(copy.deepcopy(base), config)
    optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], 3e-3)
    train(optimizer, lambda: model(input_ids=tokens, labels=tokens).loss, series)
    model.save_pretrained(series)
    loaded = peft.PeftModel.from_pretrained(copy.deepcopy(base), series)
    report(loaded(input_ids=tokens).logits[0, -1], f"{series}, loaded")
    if not config.is_prompt_learning:
        report(loaded.merge_and_unload()(tokens).logits[0, -1], f"{series}, merged")


for series, config in adapters.items():
    adapt(series, config)
