"""A loop under an Accelerator, and transformers' Trainer, each resumed from a checkpoint."""

import torch
import transformers as T
from accelerate import Accelerator, init_empty_weights, load_checkpoint_and_dispatch
from harness import STEPS, report
from torch import nn


def network():
    return nn.Sequential(nn.Linear(6, 16), nn.GELU(), nn.Dropout(0.1), nn.Linear(16, 1))


def fit(steps, series):
    for _ in range(steps // len(loader)):
        for inputs, targets in loader:
            with accelerator.accumulate(model):
                loss = nn.functional.mse_loss(model(inputs), targets)
                accelerator.backward(loss)
                if accelerator.sync_gradients:
                    accelerator.clip_grad_norm_(model.parameters(), 1.0)
                optimizer.step()
                schedule.step()
                optimizer.zero_grad()
            report(accelerator.gather(loss.detach()), series)


x, model = torch.randn(64, 6), network()
data = torch.utils.data.TensorDataset(x, x.sum(1, keepdim=True).sin())
optimizer = torch.optim.AdamW(model.parameters(), 3e-3)
accelerator = Accelerator(cpu=True, gradient_accumulation_steps=2)
model, optimizer, loader, schedule = accelerator.prepare(
    model,
    optimizer,
    torch.utils.data.DataLoader(data, 16, shuffle=True),
    torch.optim.lr_scheduler.StepLR(optimizer, 10, 0.8),
)
fit(STEPS, "loss")
accelerator.save_state("state")
fit(4, "continued")
accelerator.load_state("state")
fit(4, "resumed")
accelerator.save_model(model, "weights")
with init_empty_weights():
    empty = network()
places = {"0": "cpu", "3": "disk"}
offloaded = load_checkpoint_and_dispatch(empty, "weights", places, offload_folder="offloaded")
report(offloaded.eval()(x[:4]), "offloaded")

rows = [{"input_ids": row, "labels": row} for row in torch.randint(40, (32, 10))]
config = T.GPT2Config(vocab_size=40, n_positions=16, n_embd=16, n_layer=1, n_head=2)
arguments = T.TrainingArguments(
    "run", max_steps=6, save_steps=3, logging_steps=1, learning_rate=3e-3, use_cpu=True
)
for checkpoint in None, "run/checkpoint-3":
    trainer = T.Trainer(T.GPT2LMHeadModel(config), arguments, None, rows, rows[:8])
    trainer.train(resume_from_checkpoint=checkpoint)
    report([entry["loss"] for entry in trainer.state.log_history if "loss" in entry], "trainer")
    report(trainer.evaluate()["eval_loss"], "evaluated")
