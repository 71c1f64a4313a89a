"""Embedding sentences with a tiny BERT: contrastive training, search, saving and loading."""

import sentence_transformers as S
import torch
import transformers as T
from harness import report, train
from sentence_transformers.sentence_transformer import losses

questions = ["where is the cat", "what do dogs eat", "who wrote this book", "is it cold"]
answers = ["the cat is on a mat", "dogs eat meat", "a poet wrote it", "it is warm"]
words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
words += sorted(set(" ".join(questions + answers).split()))
T.BertTokenizer({word: index for index, word in enumerate(words)}).save_pretrained("bert")
sizes = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}
config = T.BertConfig(vocab_size=len(words), num_hidden_layers=1, **sizes)
T.BertModel(config).save_pretrained("bert")

model = S.SentenceTransformer("bert", device="cpu").train()
objective = losses.MultipleNegativesRankingLoss(model)
features = [model.preprocess(texts) for texts in (questions, answers)]
optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
train(optimizer, lambda: objective([dict(x) for x in features], None))
cached = losses.CachedMultipleNegativesRankingLoss(model, mini_batch_size=2)
train(optimizer, lambda: cached([dict(x) for x in features], None), "cached")

model.save("model", create_model_card=False)
model = S.SentenceTransformer("model", device="cpu")
asked, known = model.encode(questions), model.encode(answers, convert_to_tensor=True)
report(asked, "embeddings")
report(model.similarity(asked, known), "similarity")
report([hit["score"] for hits in S.util.semantic_search(asked, known) for hit in hits], "search")
report([pair[0] for pair in S.util.paraphrase_mining(model, answers)], "paraphrases")
