"""GPT-2, BERT and Llama from a config; distilgpt2's published weights; `generate`."""

import torch
import transformers as T
from harness import report, train

tokens = torch.randint(3, 100, (8, 24))
mask = torch.ones_like(tokens)
mask[::2, -5:] = 0
sizes = {"vocab_size": 100, "hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
ends = {"bos_token_id": 1, "eos_token_id": 2}


def fit(model, series, **inputs):
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
    train(optimizer, lambda: model(tokens, labels=tokens, **inputs).loss, series)
    return model.eval()


gpt = fit(T.GPT2LMHeadModel(T.GPT2Config(**sizes, **ends, n_positions=64)), "loss")
fit(T.BertForMaskedLM(T.BertConfig(**sizes, intermediate_size=128)), "bert", attention_mask=mask)
config = T.LlamaConfig(**sizes, **ends, intermediate_size=128, num_key_value_heads=2)
llama = fit(T.LlamaForCausalLM(config), "llama", attention_mask=mask)
report(llama.generate(tokens[:2, :4], max_new_tokens=6, num_beams=3), "beams")

gpt.save_pretrained("gpt")
report(T.AutoModelForCausalLM.from_pretrained("gpt")(tokens).logits[0, -1], "saved and loaded")

name = "distilbert/distilgpt2"
model = T.AutoModelForCausalLM.from_pretrained(name)
prompt = T.AutoTokenizer.from_pretrained(name)("The quick brown fox", return_tensors="pt")
report(model(**prompt).logits[0, -1, :500], "published logits")
report(model.generate(**prompt, max_new_tokens=8), "greedy")
torch.manual_seed(1)
report(model.generate(**prompt, max_new_tokens=8, do_sample=True, top_k=20, top_p=0.9), "sampled")
