"""A tiny diffusion model: trained with an average of its weights, saved, and sampled."""

import diffusers as D
import torch
from diffusers.training_utils import EMAModel
from harness import STEPS, report

model = D.UNet2DModel(
    sample_size=8,
    in_channels=1,
    out_channels=1,
    layers_per_block=1,
    block_out_channels=(8, 16),
    norm_num_groups=4,
    down_block_types=("DownBlock2D", "AttnDownBlock2D"),
    up_block_types=("AttnUpBlock2D", "UpBlock2D"),
)
noising, average = D.DDPMScheduler(100), EMAModel(model.parameters())
images, optimizer = torch.rand(4, 1, 8, 8), torch.optim.AdamW(model.parameters(), 3e-4)
for _ in range(STEPS):
    noise, times = torch.randn_like(images), torch.randint(100, (4,))
    predicted = model(noising.add_noise(images, noise, times), times).sample
    loss = torch.nn.functional.mse_loss(predicted, noise)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    average.step(model.parameters())
    report(loss)

average.copy_to(model.parameters())
D.DDPMPipeline(model, noising).save_pretrained("pipeline")
pipeline = D.DDPMPipeline.from_pretrained("pipeline")
report(pipeline(1, torch.manual_seed(1), 4, output_type="np").images, "pipeline")
for name in "DDIM", "PNDM", "EulerAncestralDiscrete", "DPMSolverMultistep", "UniPCMultistep":
    scheduler = getattr(D, f"{name}Scheduler").from_config(noising.config)
    scheduler.set_timesteps(5)
    sample = torch.randn(1, 1, 8, 8) * scheduler.init_noise_sigma
    for time in scheduler.timesteps:
        with torch.no_grad():
            predicted = model(scheduler.scale_model_input(sample, time), time).sample
        sample = scheduler.step(predicted, time, sample).prev_sample
    report(sample, name)
coder = D.AutoencoderKL(1, 1, block_out_channels=(8,), norm_num_groups=4)
report(coder(images, sample_posterior=True).sample[0], "autoencoder")
